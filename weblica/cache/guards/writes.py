"""The write guard: a request may change a live site unless something shows that it only reads.

Whatever sends a request that the user did not spell out asks here: live tasks, the explorer, probing, a second try
after a 429, and the fetching of misses.
"""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Literal
from urllib.parse import unquote_plus

from weblica.cache.guards import control_signs
from weblica.core.exchange import Exchange, Request, header
from weblica.core.trigger import Trigger
from weblica.core.urls import same_site
from weblica.http import intent
from weblica.http.fields import request_fields
from weblica.http.roles import is_analytics, is_keepalive, is_sent_blind
from weblica.http.values import as_time, looks_random
from weblica.http.vocabulary import is_term, says

Verdict = Literal["read", "write", "beacon"]
"""A beacon only tells somebody about the visit. It is held back like a write, and is nobody's attempt at one."""

_Evidence = Literal["read", "write", "none"]
_NAVIGATION = (("Sec-Fetch-Mode", "navigate"),)


class WriteGuard:
    """Judges each request of one visit as a read, a write or a beacon, and learns from those that were sent."""

    def __init__(self, start_url: str) -> None:
        self._site = start_url
        self._trigger = Trigger()
        self._spent: int | None = None
        """The serial of a trigger whose write was sent. What follows shows the result."""
        self._reads: set[Hashable] = set()
        self._writes: set[Hashable] = set()
        self._start_shapes: set[Hashable] = set()

    def follow(self, trigger: Trigger) -> None:
        """Takes note of what set off the coming requests: the start page, or the control that the user acted on."""
        self._trigger = Trigger("input") if trigger.serial == self._spent and trigger.kind == "input" else trigger

    def judge(self, request: Request) -> Verdict:
        if request.method == "OPTIONS" or is_keepalive(request):
            return "read"
        is_get = request.method in ("GET", "HEAD")
        if is_analytics(request, self._site) and not is_get:
            return "beacon"
        evidence = self._evidence(request)
        by_third_party = self._trigger.kind != "input" and not same_site(request.url, self._site)
        if evidence == "write":
            return "beacon" if by_third_party and is_get else "write"  # such as the frame of a "Like" button
        if evidence == "read" and not is_sent_blind(request):
            return "read"
        return "beacon" if is_sent_blind(request) or (by_third_party and not request.is_navigation) else "write"

    def may_write(self, request: Request) -> bool:
        return self.judge(request) != "read"

    def has_sent(self, write: Request) -> bool:
        """Whether this same write was sent before."""
        return _identity(write) in self._writes

    def note_sent(self, request: Request, verdict: Verdict) -> None:
        if verdict == "write":
            self._writes.add(_identity(request))
            if request.is_navigation or request.method != "GET":
                self._spent = self._trigger.serial
                self.follow(self._trigger)
        elif request.method == "GET":
            self._reads.add(_identity(request))
        elif verdict == "read" and self._trigger.kind == "start":
            self._start_shapes.add(_shape(request))

    def _evidence(self, request: Request) -> _Evidence:
        has_write_method = request.method not in ("GET", "HEAD", "POST", "SEND")
        if has_write_method or intent.overrides_method(request) or intent.graphql_role(request) == "write":
            return "write"
        if intent.is_graphql_query(request):
            return self._persisted_evidence(request) if intent.is_persisted(request) else "read"
        if request.method in ("GET", "HEAD"):
            return "write" if self._get_writes(request) else "read"
        return self._body_evidence(request)

    def _persisted_evidence(self, request: Request) -> _Evidence:
        """A persisted query comes without its text, and a mutation may have any name. So its name is not enough."""
        if control_signs.insists(self._trigger):
            return "write"
        is_read = request.method == "GET" or self._is_start_data(request) or self._is_the_search(request)
        return "read" if is_read else "none"

    def _get_writes(self, request: Request) -> bool:
        """Whether a GET writes. It does only if its URL, or the control that set it off, says so."""
        trigger = self._trigger
        url = request.url
        as_page = _wants_page(request)
        if self._is_subresource(request) or (is_analytics(request, self._site) and not same_site(url, self._site)):
            return False
        searches = intent.names_search(request) or self._is_the_search(request)
        if searches:  # whose fields hold any word, as `type=buy` does
            if intent.gives_order(url.partition("?")[0], as_page=as_page) or intent.has_order_among_fields(request):
                return True
        elif intent.gives_order(url, as_page=as_page) or intent.has_act_as_value(url):
            return True
        if trigger.kind == "start":
            return False
        if self.has_sent(request) or (control_signs.insists(trigger) and url == trigger.link.partition("#")[0]):
            return True
        if _identity(request) in self._reads:
            return False
        if self._is_ordered(request):
            return True
        if searches or request.is_socket:
            return False
        if intent.has_unknown_operation(url) or intent.has_secret(request):
            return True
        if says(trigger.label, "searches") and trigger.submits:  # even for an email address
            return False
        holds_personal_text = any(text in unquote_plus(url) for text in control_signs.personal_texts(trigger))
        if holds_personal_text or control_signs.hands_over(trigger):
            return True
        if as_page:
            return intent.has_token(url, as_page=not intent.is_asset(url))  # a download's token only lets it be read
        return trigger.kind == "input" and intent.has_token(url, as_page=False) and not intent.names_getter(request)

    def _is_subresource(self, request: Request) -> bool:
        """Whether it is an asset that the page loads. A link or a script may also name a file in order to delete it."""
        if (
            not intent.is_asset(request.url)
            or request.is_navigation
            or request.url == self._trigger.link.partition("#")[0]
        ):
            return False
        return self._trigger.kind != "input" or not intent.gives_order(request.url, as_page=False)

    def _body_evidence(self, request: Request) -> _Evidence:
        """What shows a POST or a socket's message to be a read or a write. With no evidence, it is no read."""
        trigger = self._trigger
        if intent.has_secret(request) or self._is_ordered(request):
            return "write"
        if intent.names_channel(request) and not trigger.submits:
            return "read"
        if self._refreshes_search(request) or (
            intent.is_paging_postback(request) and not control_signs.personal_texts(trigger)
        ):
            return "read"
        if self._is_the_search(request):
            does_more = intent.names_more_than_search(request) or intent.has_order_among_fields(request)
            return "write" if does_more else "read"
        if (intent.names_change(request) and not intent.names_search(request)) or intent.has_sql_write(request):
            return "write"
        if not request.is_navigation and self._is_start_data(request):
            return "read"
        hands_over = control_signs.hands_over(trigger) or intent.has_field(request, "contact_fields", "given_fields")
        if hands_over or intent.has_order_among_fields(request):
            return "write"
        if intent.names_search(request) or intent.has_only_query_fields(request):
            return "read"
        by_form = request.is_navigation or trigger.submits
        return "read" if not by_form and intent.names_getter(request) else "none"

    def _is_ordered(self, request: Request) -> bool:
        """Whether the control that was used says that it writes."""
        if control_signs.insists(self._trigger):
            return True
        is_plain_submit = says(self._trigger.label, "sends")  # the label that browsers give any form
        if (is_plain_submit and intent.names_search(request)) or self._refreshes_search(request):
            return False
        url = request.url if request.method in ("GET", "HEAD") else None
        return control_signs.orders_write(self._trigger, self._site, url)

    def _refreshes_search(self, request: Request) -> bool:
        """Whether it comes from the "Update" button of a form that is sent to a search's address."""
        is_plain_form = self._trigger.submits and not control_signs.personal_texts(self._trigger)
        return is_plain_form and is_term(self._trigger.label, "refreshes") and intent.names_search(request)

    def _is_start_data(self, request: Request) -> bool:
        """Whether the start page sends this call, or one of its shape, by itself, as it does for every visitor."""
        if self._trigger.kind != "start":
            return _shape(request) in self._start_shapes
        is_named_read = intent.names_getter(request) or intent.names_search(request)
        return is_named_read or not intent.has_field(request, "given_fields")

    def _is_the_search(self, request: Request) -> bool:
        """Whether the user set off a search and this is its request, not another of the same moment."""
        if not control_signs.is_search(self._trigger):
            return False
        is_its_page = self._trigger.submits and request.is_navigation
        return is_its_page or intent.carries(request, control_signs.typed_texts(self._trigger))


def get_may_write(url: str, as_page: bool, trigger: Trigger | None = None) -> bool:
    """Whether the guard would hold back a first GET of this URL, set off by `trigger`."""
    guard = WriteGuard(url)
    guard.follow(trigger or Trigger())
    return guard.may_write(Request("GET", url.partition("#")[0], _NAVIGATION if as_page else ()))


def may_be_probed(request: Request, start_url: str) -> bool:
    """Whether the request may be repeated with a changed field: only if its very protocol makes it a read."""
    if request.is_socket or WriteGuard(start_url).may_write(request):
        return False
    return intent.is_graphql_query(request) or (request.method in ("GET", "HEAD") and not intent.names_change(request))


class ReadLog:
    """A spool's list of the requests that were judged to be reads. What set them off is not known afterwards."""

    def __init__(self, spool: Path) -> None:
        self._path = spool / "reads.txt"

    def add(self, exchange: Exchange) -> None:
        with self._path.open("a") as listing:
            listing.write(f"{self.name(exchange)}\n")

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)

    def names(self) -> set[str]:
        return set(self._path.read_text().split()) if self._path.exists() else set()

    @staticmethod
    def name(exchange: Exchange) -> str:
        return f"{exchange.visit}.{exchange.asked.order}"


def _wants_page(request: Request) -> bool:
    """Whether it asks for a page, by navigating or, as a single-page app does, by script."""
    by_router = header(request.headers, "rsc") or header(request.headers, "x-inertia")
    return request.is_navigation or bool(by_router) or header(request.headers, "accept").startswith("text/html")


def _identity(request: Request) -> Hashable:
    """A key that is the same for two sendings of one request, which may differ in a timestamp and a token."""
    fields = [(name, value) for name, value in request_fields(request) if not name.startswith("header.")]
    lasting = tuple((name, value) for name, value in fields if not as_time(value) and not intent.is_token(name))
    return hash((request.method, request.url.partition("?")[0], lasting))


def _shape(request: Request) -> Hashable:
    """A key that is the same for two calls of one function, which may ask for different items or parts."""
    fields = []
    for name, value in request_fields(request):
        if not name.startswith("header."):
            is_fixed = name == "body" or intent.names_operation(name) or _is_word(name, value)
            fields.append((name, value if is_fixed else ""))
    return hash((request.method, request.url.partition("?")[0], tuple(fields)))


def _is_word(name: str, value: str) -> bool:
    is_id = bool(re.fullmatch(r'"?[\d.-]+"?', value)) or looks_random(value)
    return not is_id and not intent.is_viewing_field(name.rpartition(".")[2].rstrip("="))
