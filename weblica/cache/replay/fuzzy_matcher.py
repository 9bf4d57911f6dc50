"""While rules are being learned, a near miss is answered as if it matched, so that the flow can go on."""

from collections.abc import Callable
from dataclasses import replace

from weblica.cache.proxy.protocol import Pairing
from weblica.cache.replay.matcher import Match
from weblica.cache.replay.nearest import counterpart
from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.core.exchange import Request
from weblica.core.traffic import Difference
from weblica.http.rules import Signature
from weblica.http.spellings import to_bytes, to_text
from weblica.http.values import was_sent
from weblica.snapshots.format.entries import Entry


class FuzzyMatcher:
    def __init__(self, shelf: SnapshotCache, visit: int) -> None:
        self._shelf, self._visit = shelf, visit
        self._served: dict[int, Entry] = {}

    def served(self, entry: Entry) -> None:
        self._served[entry.id] = entry

    def pair(self, request: Request, signature: Signature, step: int) -> tuple[Match, list[Difference]] | None:
        found = counterpart(self._shelf, request, signature, self._visit, step, set(self._served))
        return found and (Match(found[0], [found[0]]), found[1])

    def evidence(self, match: Match, differences: list[Difference], now: float) -> Pairing:
        values = {value for d in differences for value in (d["recorded"], d["asked"]) if value}
        exchanges = [entry.exchange for entry in self._served.values()]
        served = [value for value in values if was_sent(value, exchanges, self._shelf.body)]
        return _respelled(Pairing(match.entry.exchange, match.entry.role, differences, now, served), _as_latin_1)


def received(pairing: Pairing) -> Pairing:
    """With its values as they were. JSON cannot carry bytes that are no text, so they travel as Latin-1."""
    return _respelled(pairing, lambda value: to_text(value.encode("latin-1")))


def _as_latin_1(value: str) -> str:
    return to_bytes(value).decode("latin-1")


def _respelled(pairing: Pairing, spell: Callable[[str], str]) -> Pairing:
    differences = [
        Difference(field=d["field"], recorded=spell(d["recorded"] or ""), asked=spell(d["asked"] or ""))
        for d in pairing.differences
    ]
    return replace(pairing, differences=differences, served=[spell(value) for value in pairing.served])
