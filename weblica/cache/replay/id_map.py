"""Items whose ids the page made up: what each recorded visit calls them, and what this episode does."""

from collections import defaultdict, deque
from dataclasses import dataclass

from weblica.cache.replay.echo import echo_pairs, spelled_pairs, swap_request
from weblica.core.exchange import Request
from weblica.core.traffic import Difference
from weblica.http.rules import Signature
from weblica.http.spellings import to_bytes, to_text
from weblica.http.value_encodings import unwrap
from weblica.http.values import as_time

SHORTEST_FOLLOWED = 8
MOST_TRANSIENT = 32
"""Most values in a script's reads only get past a cache, and each one that is kept is searched for in every answer.

One that the page sends a second time is kept for good.
"""
_IN_BASE64 = ("eyJ", "AAAA")
"""How JSON and gRPC-web begin there."""


@dataclass(frozen=True, slots=True)
class MappedRequest:
    """A request in the words of some visits."""

    request: Request
    visits: frozenset[int] | None = None
    """Those that know the items it names, or None if it names none."""
    ids: frozenset[str] = frozenset()


class IdMap:
    """Two visits may have other ids for one item, or one id for different items. Hence each has its own table."""

    def __init__(self) -> None:
        self._asked: dict[int, dict[str, str]] = defaultdict(dict)

    def bind(self, visit: int, recorded: str, asked: str) -> None:
        self._asked[visit].setdefault(recorded, asked)

    def in_visit(self, visit: int) -> dict[str, str]:
        """From each recorded id to this episode's."""
        return self._asked.get(visit, {})

    def map_request(self, request: Request) -> list[MappedRequest]:
        found: dict[tuple[Request, frozenset[str]], set[int]] = defaultdict(set)
        text = request.url.encode() + b" " + request.body if self._asked else b""
        for visit, table in self._asked.items():
            named = {a: r for r, a in table.items() if any(spelled in text for spelled in spelled_pairs({a: r}))}
            if named:
                found[swap_request(request, spelled_pairs(named)), frozenset(named.values())].add(visit)
        return [MappedRequest(mapped, frozenset(visits), ids) for (mapped, ids), visits in found.items()] or [
            MappedRequest(request)
        ]


class NonceMap:
    """Each recorded visit drew values of its own, so each has its own table."""

    def __init__(self) -> None:
        self._asked: dict[int, dict[bytes, bytes]] = defaultdict(dict)
        self._recorded: dict[bytes, dict[int, bytes]] = defaultdict(dict)
        self._lasting: set[bytes] = set()
        self._transient: deque[dict[int, dict[bytes, bytes]]] = deque()

    def learn(self, by_visit: dict[int, list[Difference]], *, lasting: bool, in_requests: bool) -> None:
        """Later answers get this episode's values. With `in_requests`, later requests may also bring them."""
        pairs = {visit: _followed(differences) for visit, differences in by_visit.items()}
        repeated = {asked for table in pairs.values() for asked in table.values() if asked in self._recorded}
        self._lasting |= repeated
        news = False
        for visit, table in pairs.items():
            for recorded, asked in table.items():
                news |= self._asked[visit].get(recorded) != asked
                self._asked[visit][recorded] = asked
                if lasting:
                    self._lasting.add(asked)
                if in_requests:
                    self._recorded[asked].setdefault(visit, recorded)
        if news and not lasting:
            self._transient.append(pairs)
            if len(self._transient) > MOST_TRANSIENT:
                self._forget(self._transient.popleft())

    def in_visit(self, visit: int) -> dict[bytes, bytes]:
        """From each recorded value to this episode's."""
        return self._asked[visit]

    def as_recorded(self, request: Request, signature: Signature) -> dict[int, Request]:
        """The request in the words of each visit that knows a value which it brings, and which no rule lets through."""
        if not self._recorded:
            return {}
        values = [value for _, value in signature.fixed]
        values += [inner for value in values if value.startswith(_IN_BASE64) for _, inner in unwrap(value)]
        fixed = to_bytes(" ".join(values))
        tables: dict[int, dict[bytes, bytes]] = defaultdict(dict)
        for asked, by_visit in self._recorded.items():
            if asked in fixed:
                self._lasting.add(asked)
                for visit, recorded in by_visit.items():
                    tables[visit] |= spelled_pairs({to_text(asked): to_text(recorded)})
        return {visit: swap_request(request, table) for visit, table in sorted(tables.items())}

    def _forget(self, pairs: dict[int, dict[bytes, bytes]]) -> None:
        for visit, table in pairs.items():
            for recorded, asked in table.items():
                if asked in self._lasting:
                    continue
                self._recorded.pop(asked, None)
                if self._asked[visit].get(recorded) == asked:
                    del self._asked[visit][recorded]


def _followed(differences: list[Difference]) -> dict[bytes, bytes]:
    return {
        recorded: asked
        for recorded, asked in echo_pairs(differences).items()
        if len(recorded) >= SHORTEST_FOLLOWED and as_time(to_text(recorded)) is None
    }
