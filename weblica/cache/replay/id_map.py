"""Maps the random values that a page makes up in this episode to those that it made up while it was recorded.

`IdMap` follows the ids of items, and `NonceMap` all other such values.
"""

from collections import defaultdict, deque
from dataclasses import dataclass, field

from weblica.cache.replay.echo import echo_pairs, spelled_pairs, swap_request
from weblica.core.exchange import Request
from weblica.core.traffic import Difference
from weblica.http.rules import Signature
from weblica.http.spellings import to_bytes, to_text
from weblica.http.value_encodings import unwrap
from weblica.http.values import as_time

SHORTEST_FOLLOWED = 8
MOST_TRANSIENT = 32
"""For how many of a script's latest reads the nonces are kept. A nonce that the page sends again is kept for good.

Most are only cache busters, and each one that is kept is searched for in every response.
"""
_IN_BASE64 = ("eyJ", "AAAA")
"""How JSON and gRPC-web begin in base64."""


@dataclass(frozen=True, slots=True)
class MappedRequest:
    """A request, with this episode's ids replaced by the recorded ones."""

    request: Request
    visits: frozenset[int] | None = None
    """The visits that know its items by these ids, or None if it names no item."""
    ids: frozenset[str] = frozenset()
    """The recorded ids that were put in."""


@dataclass
class IdMap:
    """The ids that the page made up for the items that it created, such as a note or a row of a list.

    Two visits may have different ids for one item, or one id for different items, so each visit has its own table.
    """

    _asked: dict[int, dict[str, str]] = field(default_factory=dict)

    def bind(self, visit: int, recorded: str, asked: str) -> None:
        """Notes that the item which `visit` called `recorded` is called `asked` in this episode."""
        self._asked.setdefault(visit, {}).setdefault(recorded, asked)

    def in_visit(self, visit: int) -> dict[str, str]:
        """Maps each id of this visit to this episode's."""
        return self._asked.get(visit, {})

    def map_request(self, request: Request) -> list[MappedRequest]:
        """The request as each visit that knows its items would have sent it, or unchanged if it names none."""
        found: dict[tuple[Request, frozenset[str]], set[int]] = defaultdict(set)
        text = request.url.encode() + b" " + request.body if self._asked else b""
        for visit, table in self._asked.items():
            named = {
                asked: recorded
                for recorded, asked in table.items()
                if any(spelled in text for spelled in spelled_pairs({asked: recorded}))
            }
            if named:
                found[swap_request(request, spelled_pairs(named)), frozenset(named.values())].add(visit)
        mapped = [MappedRequest(swapped, frozenset(visits), ids) for (swapped, ids), visits in found.items()]
        return mapped or [MappedRequest(request)]


@dataclass
class NonceMap:
    """The values that the page made up and that name no item, such as a session's id or the `state` of a sign-in.

    Each recorded visit drew values of its own, so each has its own table.
    """

    _asked: dict[int, dict[bytes, bytes]] = field(default_factory=lambda: defaultdict(dict))
    """By visit and recorded value, this episode's."""
    _recorded: dict[bytes, dict[int, bytes]] = field(default_factory=lambda: defaultdict(dict))
    """By this episode's value and visit, the recorded one."""
    _lasting: set[bytes] = field(default_factory=set)
    _transient: deque[dict[int, dict[bytes, bytes]]] = field(default_factory=deque)

    def learn(self, by_visit: dict[int, list[Difference]], *, lasting: bool, in_requests: bool) -> None:
        """Notes the values of one request, so that later responses get this episode's in place of the recorded ones.

        With `in_requests`, they are also mapped back in later requests. Unless `lasting`, newer values push them out.
        """
        pairs = {visit: _followed(differences) for visit, differences in by_visit.items()}
        self._lasting |= {asked for table in pairs.values() for asked in table.values() if asked in self._recorded}
        changed = False
        for visit, table in pairs.items():
            for recorded, asked in table.items():
                changed |= self._asked[visit].get(recorded) != asked
                self._asked[visit][recorded] = asked
                if lasting:
                    self._lasting.add(asked)
                if in_requests:
                    self._recorded[asked].setdefault(visit, recorded)
        if changed and not lasting:
            self._transient.append(pairs)
            if len(self._transient) > MOST_TRANSIENT:
                self._forget(self._transient.popleft())

    def in_visit(self, visit: int) -> dict[bytes, bytes]:
        """Maps each value of this visit to this episode's."""
        return self._asked[visit]

    def as_recorded(self, request: Request, signature: Signature) -> dict[int, Request]:
        """By visit, the request with that visit's nonces in place of this episode's.

        Only a nonce in a field that no rule covers calls for that, since any other matches as it is.
        """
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
