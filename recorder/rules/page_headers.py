"""Rules for the headers that only say which page a request came from, as those of Next.js's router and of htmx do.

They agree in every trial, but not for an agent that takes the same link from another page. Some do choose the response,
as for a picture that opens in a dialog from its gallery alone, so each is probed.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from weblica.core.exchange import Exchange, Request, header, without
from weblica.http.fields import general_name, is_browser_header
from weblica.http.intent import names_operation
from weblica.http.rules import Rule, Rules, endpoint
from weblica.recorder.rules.probe import Prober

MOST_PROBES = 100
"""How many changed requests one recording may try. The endpoints that were requested most come first."""

_OTHER_PAGES = 2
_OTHER_PAGES_IF_VARIED = 8
"""For a response whose `Vary` says that the header may matter."""
_LEAST_SIBLINGS = 3
_WHY = "it names the page that the request came from; the origin gave the same answer for other pages, and without it"


async def page_header_rules(exchanges: list[Exchange], rules: Rules, prober: Prober) -> list[Rule]:
    """An `ignore` rule for each endpoint and header whose every variant was answered alike from other pages."""
    headers = _PageHeaders(exchanges, rules)
    found, budget = [], MOST_PROBES
    for (name, field), uses in sorted(headers.uses().items(), key=lambda item: -len(item[1])):
        probes = [headers.probe_for(variant, field, prober) for variant in headers.variants(uses)]
        if sum(len(changed) for _, changed in probes) > budget or not all(changed for _, changed in probes):
            continue
        for exchange, changed in probes:
            budget -= len(changed)
            if await prober.compare_each(exchange, changed) != "same":
                break
        else:
            found.append(Rule(endpoint=name, field=f"header.{field}", treat="ignore", why=_WHY))
    return found


def tells_its_page(request: Request) -> bool:
    """Whether a script has put the path of the page that sent it into a header."""
    return any(_holds_own_page(request, value) for name, value in request.headers if not is_browser_header(name))


class _PageHeaders:
    """Finds such headers in a recording, and chooses the few probes that can speak for all their requests."""

    def __init__(self, exchanges: list[Exchange], rules: Rules) -> None:
        self._exchanges = [exchange for exchange in exchanges if exchange.outcome == "complete"]
        self._fixed = {exchange.request: rules.signature(exchange.request).fixed for exchange in self._exchanges}
        pages = {_page_of(request) for request in self._fixed} - {""}
        self._addresses = [pages, {urlsplit(page).path for page in pages}]
        """The pages, in each form in which a header may give them."""
        sent = [(request, *pair) for request in self._fixed for pair in self._keyed_headers(request)]
        names = {name for request, name, value in sent if self._names_page(request, value)}
        self._values = {name: {value for _, other, value in sent if other == name} for name in names}

    def uses(self) -> dict[tuple[str, str], list[Exchange]]:
        """The exchanges that have such a header in their key, by a rule's endpoint and the header's name."""
        found = [
            (exchange, name)
            for exchange in self._exchanges
            for name, _ in self._keyed_headers(exchange.request)
            if name in self._values
        ]
        starred = _starred({endpoint(exchange.request) for exchange, _ in found})
        uses = defaultdict(list)
        for exchange, name in found:
            uses[starred[endpoint(exchange.request)], name].append(exchange)
        return uses

    def variants(self, uses: list[Exchange]) -> list[list[Exchange]]:
        """Sorts one endpoint's exchanges by what they ask for, such as a prefetch or a whole page."""
        found: dict[Hashable, list[Exchange]] = defaultdict(list)
        for exchange in uses:
            asks = frozenset(
                (general_name(name), value if self._says_what_for(name) else "")
                for name, value in self._fixed[exchange.request]
            )
            found[asks, exchange.status, header(exchange.headers, "vary")].append(exchange)
        return list(found.values())

    def probe_for(self, variant: list[Exchange], name: str, prober: Prober) -> tuple[Exchange, list[Request]]:
        """One exchange, and its request from other pages and with no such header. None, if it cannot be probed."""
        repeats: dict[Hashable, list[Exchange]] = defaultdict(list)
        for exchange in filter(prober.may_repeat, variant):
            fields = self._fixed[exchange.request]
            repeats[tuple(field for field in fields if field[0] != f"header.{name}")].append(exchange)
        if not repeats:
            return variant[0], []
        # The request whose recorded answers differ most is the likeliest to depend on the page.
        *earlier, exchange = max(repeats.values(), key=lambda same: (len({e.body.size for e in same}), len(same)))
        if not (others := self._other_values(exchange, earlier, name)):
            return exchange, []
        bare = without(exchange.request.headers, name)
        changed = [*((*bare, (name, value)) for value in others), bare]
        return exchange, [replace(exchange.request, headers=headers) for headers in changed]

    def _other_values(self, exchange: Exchange, repeats: list[Exchange], name: str) -> list[str]:
        """A value for each of a few other kinds of page, the likeliest to get another answer first."""
        own = header(exchange.request.headers, name)
        values = self._values[name].union(*(form for form in self._addresses if own in form)) - {own}
        suspects = {header(e.request.headers, name) for e in repeats if e.body.size != exchange.body.size}
        target = _words(urlsplit(exchange.request.url).path)  # a page of the same section may share its layout
        by_kind: dict[str, str] = {}
        for value in sorted(values, key=lambda value: (value not in suspects, -len(target & _words(value)), value)):
            by_kind.setdefault(value if value in suspects else re.sub(r"\d+", "", unquote(value)), value)
        is_varied = name in _words(header(exchange.headers, "vary").lower())
        return [*by_kind.values()][: _OTHER_PAGES_IF_VARIED if is_varied else _OTHER_PAGES]

    def _keyed_headers(self, request: Request) -> Iterator[tuple[str, str]]:
        for name, value in request.headers:
            if not is_browser_header(name) and (f"header.{name.lower()}", value) in self._fixed[request]:
                yield name.lower(), value

    def _names_page(self, request: Request, value: str) -> bool:
        """Whether the value is a page's address, or holds the whole path of the page that sent it."""
        return any(value in form for form in self._addresses) or _holds_own_page(request, value)

    def _says_what_for(self, field: str) -> bool:
        if field.startswith("header."):
            return field.removeprefix("header.") not in self._values
        return names_operation(field) or field.endswith(".operationName")


def _holds_own_page(request: Request, value: str) -> bool:
    path = _words(urlsplit(_page_of(request)).path)
    return bool(path and path <= _words(value))


def _page_of(request: Request) -> str:
    return request.url if request.is_navigation else header(request.headers, "referer")


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\w.~-]+", unquote(text)))


def _starred(endpoints: set[str]) -> dict[str, str]:
    """Each endpoint with `*` for its ids, and for its last segment if it is one of several below a section."""
    by_id = {name: re.sub(r"(?<=[^/]/)(?!v\d+(/|$))[^/]*\d[^/]*", "*", name) for name in endpoints}
    siblings = Counter(name.rpartition("/")[0] for name in set(by_id.values()))
    sections = {parent for parent, count in siblings.items() if count >= _LEAST_SIBLINGS and parent.count("/") > 2}
    return {
        name: f"{parent}/*" if (parent := starred.rpartition("/")[0]) in sections else starred
        for name, starred in by_id.items()
    }
