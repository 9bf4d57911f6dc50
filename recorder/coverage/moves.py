"""Lists what a task could do next on a page, as the requests that it would send."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal
from urllib.parse import urlencode, urlsplit

from selectolax.lexbor import LexborHTMLParser

from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.core.actions import Fill, Type
from weblica.core.exchange import Request, header, media_type, without
from weblica.core.traffic import Difference
from weblica.core.urls import same_site
from weblica.http.fields import request_fields
from weblica.http.kinds import operation_of, template_of
from weblica.http.roles import is_static
from weblica.http.rules import PASSWORD_WHY
from weblica.recorder.coverage.visitor import page_request
from weblica.recorder.lab.lab import spread
from weblica.recorder.lab.pages import Form, Page
from weblica.recorder.reading.choices import is_view_of
from weblica.recorder.rules.probe import with_change
from weblica.snapshots.format.entries import Entry

Kind = Literal["link", "search", "choice", "write"]
"""A `choice` sorts, filters or turns the page."""

OWN_TEXT = "Water the young beans"
"""Stands for whatever an agent writes."""
_TITLES = 6
_MOST_CHOICES = 20
_SHORTEST_TOKEN = 20
_SIGN_IN_FIELD = re.compile(r"pass|pwd", re.IGNORECASE)
_AROUND_CONTENT = ":is(nav, header, footer, aside, form, [role=navigation], .sidebar) *"


@dataclass(frozen=True)
class Move:
    """One thing to do. It holds if one of its requests gets a response."""

    kind: Kind
    name: str
    requests: tuple[Request, ...]
    address: str = ""
    """Where a link leads, if a script fetches that in place of the browser."""


class Moves:
    """The moves on a snapshot's pages. Their HTML shows links and forms, and the recording shows what scripts send."""

    def __init__(self, cache: SnapshotCache) -> None:
        self._manifest, self._rules = cache.snapshot.manifest, cache.snapshot.rules
        self._queries: list[str] = []
        actions = (step.action for visit in self._manifest.visits if visit.flow for step in visit.flow.steps)
        self._typed = {action.text for action in actions if isinstance(action, Fill | Type) and action.text}
        self._sent_from: dict[str, list[Entry]] = defaultdict(list)
        """By page, its writes and its scripts' reads."""
        self._writes_to: dict[str, Request] = {}
        self._by_template: dict[str, dict[str, Request]] = defaultdict(dict)
        """By the template of a page and by operation, a request that a script sent when a flow used that page."""
        opened = []
        for entry in cache.snapshot.index.entries():
            if entry.exchange.request.is_navigation and media_type(entry.exchange.headers) == "text/html":
                opened.append(entry)
            if self._is_data(entry):
                self._note(entry)
        self._routed: dict[str, list[Request]] = defaultdict(list)
        """By the address of a page, the requests by which a script followed a link to it."""
        for entry in self._routed_clicks(opened):
            self._routed[_address(entry.exchange.request.url)].append(entry.exchange.request)

    def choose_queries(self, pages: Iterable[str]) -> None:
        """Takes what an agent may search for from the HTML of these pages: some titles, and a word of each."""
        titles = spread([*dict.fromkeys(title for html in pages for title in _titles(html))], _TITLES)
        queries = (query for title in titles for query in (title, max(title.lower().split(), key=len)))
        self._queries = [*dict.fromkeys(queries)] or [OWN_TEXT]

    def on(self, page: Page) -> list[Move]:
        """The moves that stay on the site."""
        found = [self._link(page, url) for url in dict.fromkeys(link.url for link in page.links)]
        for form in page.forms:
            found += self._by_get(page, form) if form.method == "GET" else [self._by_post(page, form)]
        found += self._by_script(page)
        own = (move for move in found if same_site(move.requests[0].url, self._manifest.start_url))
        return [*{move.name: move for move in own}.values()]

    def loaded_by(self, url: str) -> list[Request]:
        """What the page fetched by itself, the first time that it was shown."""
        unprompted = [e.exchange for e in self._sent_from.get(url, ()) if not e.exchange.asked.acting]
        reads = [each for each in unprompted if each.request.method == "GET" and not each.request.is_navigation]
        return [e.request for e in reads if (e.visit, e.asked.step) == (reads[0].visit, reads[0].asked.step)]

    def _is_data(self, entry: Entry) -> bool:
        exchange = entry.exchange
        is_own = same_site(exchange.request.url, self._manifest.start_url) and exchange.request.method != "SEND"
        return is_own and entry.role != "beacon" and not is_static(exchange.request, exchange.status, exchange.headers)

    def _note(self, entry: Entry) -> None:
        request = entry.exchange.request
        page = _referrer(request)
        if entry.role == "write" or not request.is_navigation:
            self._sent_from[page].append(entry)
        if entry.role == "write":
            self._writes_to.setdefault(_address(request.url), request)
        by_flow = entry.exchange.asked.acting and self._manifest.has_flow(entry.exchange.visit)
        if by_flow and page and not request.is_navigation and (entry.role == "write" or self._typed_fields(request)):
            self._by_template[template_of(page)].setdefault(operation_of(request), request)

    def _routed_clicks(self, opened: list[Entry]) -> list[Entry]:
        """The clicks for which a script fetched a page. None, unless the flows had more of those than of others."""
        pages = {_address(entry.exchange.request.url) for entry in opened}
        by_script = chain.from_iterable(self._sent_from.values())
        routed = [e for e in by_script if _is_click(e) and _address(e.exchange.request.url) in pages]
        by_router, by_browser = (
            sum(self._manifest.has_flow(entry.exchange.visit) for entry in listed if _is_click(entry))
            for listed in (routed, opened)
        )
        return routed if by_router > by_browser else []

    def _link(self, page: Page, url: str) -> Move:
        kind: Kind = "choice" if is_view_of(url, page.url) else "link"
        if not self._routed:
            return Move(kind, url, (page_request(url, page.url),))
        # The site has a router, so a page that was only opened by its address is of no use to a click.
        recorded = self._routed.get(_address(url)) or next(iter(self._routed.values()))[:1]
        requests = dict.fromkeys(_from_page(replace(request, url=url), page.url) for request in recorded)
        return Move(kind, url, (*requests,), address=url)

    def _by_get(self, page: Page, form: Form) -> Iterator[Move]:
        if form.is_personal or len(form.texts) > 1:
            return
        for query in self._queries if form.texts else ():
            url = form.address(form.texts[0], query, by_enter=True)
            yield Move("search", f"GET {url}", (page_request(url, page.url),))
        for name, value in spread(form.choices, _MOST_CHOICES):
            url = form.address(name, value)
            yield Move("choice", f"GET {url}", (page_request(url, page.url),))

    def _by_post(self, page: Page, form: Form) -> Move:
        """The form as it stands, but with the agent's own text wherever a flow typed any."""
        recorded = self._recorded_writes(page.url, _address(form.action))
        like = self._writes_to.get(_address(form.action))
        filled = self._filled(like, form, page) if like else Request("POST", form.action)
        requests = (*(self._with_own_text(each) for each in recorded if _agrees(each, form)), filled)
        hidden = " ".join(_item_values(form))
        return Move("write", f"POST {form.action} {hidden}".rstrip(), requests)

    def _filled(self, like: Request, form: Form, page: Page) -> Request:
        """A recorded write with this form's values. It keeps the headers and fields that a script may have added."""
        typed = self._typed_fields(like)
        fields = [(name, value) for name, value in request_fields(self._with_own_text(like)) if name[:5] == "form."]
        given = {f"form.{name}": value for name, value in form.values if value or name in form.hidden}
        values = {name: value for name, value in given.items() if name not in typed}
        body = urlencode([(name[5:], values.get(name, value)) for name, value in fields], errors="replace")
        kind = "Content-Type", "application/x-www-form-urlencoded"
        headers = (*without(like.headers, "content-type", "referer"), kind, ("Referer", page.url))
        return Request(like.method, form.action, headers, body.encode())

    def _recorded_writes(self, page: str, address: str) -> list[Request]:
        writes = (entry.exchange.request for entry in self._sent_from.get(page, ()) if entry.role == "write")
        return [*dict.fromkeys(request for request in writes if _address(request.url) == address)]

    def _by_script(self, page: Page) -> Iterator[Move]:
        """What a flow made a script send on a page like this one."""
        actions = {_address(form.action) for form in page.forms if form.method != "GET"}
        sent_here = [entry.exchange.request for entry in self._sent_from.get(page.url, ())]
        for operation, like in self._by_template.get(template_of(page.url), {}).items():
            here = [*dict.fromkeys(request for request in sent_here if operation_of(request) == operation)]
            if like.method == "GET":
                field, typed = next(iter(self._typed_fields(like).items()), ("", ""))
                for query in self._queries if field else ():
                    request = with_change(like, Difference(field=field, recorded=typed, asked=query))
                    yield Move("search", f"GET {request.url}", (request,))
            elif _address(like.url) not in actions:
                unknown = replace(like, body=OWN_TEXT.encode())  # for another item, whose fields only its script knows
                requests = tuple(map(self._with_own_text, here)) or (unknown,)
                yield Move("write", f"{like.method} {_address(like.url)}", requests)

    def _typed_fields(self, request: Request) -> dict[str, str]:
        """The fields that hold what a flow typed."""
        fields = request_fields(request)
        return {name: value for name, value in fields if value in self._typed and not name.startswith("path.")}

    def _with_own_text(self, request: Request) -> Request:
        """A task gives its agent the recorded login, but leaves other texts open."""
        passwords = {rule.field for rule in self._rules.covering(request) if rule.why == PASSWORD_WHY}
        if any(name in passwords or _SIGN_IN_FIELD.search(name) for name, _ in request_fields(request)):
            return request
        for field, typed in self._typed_fields(request).items():
            request = with_change(request, Difference(field=field, recorded=typed, asked=OWN_TEXT))
        return request


def _agrees(request: Request, form: Form) -> bool:
    """Whether a write that was recorded from this page is this form's, and not that of another item in its list."""
    sent = {value for _, value in request_fields(request)}
    return sent.issuperset(_item_values(form))


def _item_values(form: Form) -> list[str]:
    """The hidden values that tell a form from its like. Long ones are tokens."""
    return [value for value in form.hidden.values() if 0 < len(value) < _SHORTEST_TOKEN]


def _titles(html: str) -> list[str]:
    """The headings and the names of links in a page's content."""
    tree = LexborHTMLParser(html)
    around = {node.mem_id for node in tree.css(_AROUND_CONTENT)}
    names = (" ".join(node.text().split()) for node in tree.css("h1, h2, h3, a[href]") if node.mem_id not in around)
    return [name for name in names if re.fullmatch(r"[^\W\d_]{3}[\w ]{2,40}", name)]


def _address(url: str) -> str:
    return url.partition("?")[0]


def _referrer(request: Request) -> str:
    """Empty if it is no address, as it may not be in an imported archive."""
    try:
        return urlsplit(header(request.headers, "referer")).geturl()
    except ValueError:
        return ""


def _from_page(request: Request, page: str) -> Request:
    """The request with this page in each header that names the one it was sent from."""
    old = _referrer(request)
    swaps = {old: page, urlsplit(old).path: urlsplit(page).path} if old else {}
    return replace(request, headers=tuple((name, swaps.get(value, value)) for name, value in request.headers))


def _is_click(entry: Entry) -> bool:
    request = entry.exchange.request
    is_prefetch = any("prefetch" in f"{name} {value}".lower() for name, value in request.headers)
    return request.method == "GET" and entry.role == "read" and entry.exchange.asked.acting and not is_prefetch
