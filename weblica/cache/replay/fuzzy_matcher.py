"""While rules are being learned, a near miss is answered as if it matched, so that the flow can go on."""

import re
from collections.abc import Callable
from dataclasses import replace

from weblica.cache.proxy.protocol import Pairing
from weblica.cache.replay.differences import differences
from weblica.cache.replay.matcher import Match
from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.core.exchange import Request
from weblica.core.traffic import Difference
from weblica.core.urls import origin_of
from weblica.http.rules import Signature
from weblica.http.spellings import to_bytes, to_text
from weblica.http.value_encodings import is_binary
from weblica.http.value_parts import WHOLE, PartChange, changes
from weblica.http.values import as_time, could_be_random, was_sent
from weblica.snapshots.format.entries import Entry


class FuzzyMatcher:
    def __init__(self, cache: SnapshotCache, visit: int) -> None:
        self._cache, self._visit = cache, visit
        self._served: dict[int, Entry] = {}

    def served(self, entry: Entry) -> None:
        self._served[entry.id] = entry

    def pair(self, request: Request, signature: Signature, step: int) -> tuple[Match, list[Difference]] | None:
        found = counterpart(self._cache, request, signature, self._visit, step, set(self._served))
        return found and (Match(found[0], [found[0]]), found[1])

    def evidence(self, match: Match, differences: list[Difference], now: float) -> Pairing:
        values = {value for d in differences for value in (d["recorded"], d["asked"]) if value}
        exchanges = [entry.exchange for entry in self._served.values()]
        served = [value for value in values if was_sent(value, exchanges, self._cache.body)]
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


def counterpart(
    cache: SnapshotCache, request: Request, signature: Signature, visit: int, step: int, used: set[int]
) -> tuple[Entry, list[Difference]] | None:
    """The request that this visit made at about this step, if only stamps and ids set the two apart."""
    options = []
    for entry in cache.in_visit(visit):
        recorded = entry.exchange.request
        if recorded.method == request.method and origin_of(recorded.url) == origin_of(request.url):
            found = differences(cache.signature(recorded).fixed, signature.fixed)
            if found and all(_could_vary(difference) for difference in found):
                moved = any(difference["field"].startswith("path.") for difference in found)
                away = abs(entry.exchange.asked.step - step)
                if not moved or (away <= 1 and entry.id not in used):
                    options.append(((moved, entry.id in used, away, len(found), entry.id), entry, found))
    return min(options, key=lambda option: option[0])[1:] if options else None


def _could_vary(difference: Difference) -> bool:
    recorded, asked = difference["recorded"], difference["asked"]
    found = changes(recorded, asked) if recorded and asked else None
    return found is not None and all(map(_could_be_drawn, found))


def _could_be_drawn(change: PartChange) -> bool:
    part, recorded, asked = change
    if as_time(recorded) is not None and as_time(asked) is not None:
        return True
    if all(re.fullmatch(r"-?[\d.:]+", value) for value in (recorded, asked)):
        return True
    if could_be_random(recorded) or could_be_random(asked) or is_binary(recorded + asked):
        return True
    is_in_text = part != WHOLE and "/" in part  # there, two words of one length are just other words
    return len(recorded) == len(asked) and not is_in_text
