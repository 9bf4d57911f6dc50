"""Serves near misses while rules are being learned, so that the flow can go on and show all that varies."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from weblica.cache.proxy.protocol import Pairing
from weblica.cache.replay.matcher import Match
from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.cache.replay.variants import differences
from weblica.core.exchange import Request
from weblica.core.traffic import Difference
from weblica.core.urls import origin_of
from weblica.http.rules import Signature
from weblica.http.spellings import to_bytes, to_text
from weblica.http.value_encodings import is_binary
from weblica.http.value_parts import WHOLE, PartChange, changes
from weblica.http.values import as_time, could_be_random, was_sent
from weblica.snapshots.format.entries import Entry


@dataclass
class FuzzyMatcher:
    """Pairs a miss with the request of one visit that differs from it only in timestamps and ids."""

    cache: SnapshotCache
    visit: int
    served: dict[int, Entry] = field(default_factory=dict)
    """The recordings that this episode has been served, by id."""

    def pair(self, request: Request, signature: Signature, step: int) -> tuple[Entry, list[Difference]] | None:
        """The likeliest counterpart, preferably unserved and of about this step, and the fields that differ."""
        options = []
        for entry in self.cache.in_visit(self.visit):
            recorded = entry.exchange.request
            if recorded.method != request.method or origin_of(recorded.url) != origin_of(request.url):
                continue
            found = differences(self.cache.signature(recorded).fixed, signature.fixed)
            if all(map(_could_vary, found)):
                other_path = any(difference["field"].startswith("path.") for difference in found)
                steps_away = abs(entry.exchange.asked.step - step)
                was_served = entry.id in self.served
                if not other_path or (steps_away <= 1 and not was_served):
                    rank = other_path, was_served, steps_away, len(found), entry.id
                    options.append((rank, entry, found))
        return min(options, key=lambda option: option[0])[1:] if options else None

    def evidence(self, match: Match, found: list[Difference], now: float) -> Pairing:
        """The pairing for the report. JSON cannot carry arbitrary bytes, so its values travel as Latin-1."""
        values = {value for each in found for value in (each["recorded"], each["asked"]) if value}
        exchanges = [entry.exchange for entry in self.served.values()]
        served = [value for value in values if was_sent(value, exchanges, self.cache.body)]
        pairing = Pairing(match.entry.exchange, match.entry.role, found, now, served)
        return _recoded(pairing, lambda value: to_bytes(value).decode("latin-1"))


def decode_pairing(pairing: Pairing) -> Pairing:
    """Restores the values of a pairing that came from the cache process as Latin-1."""
    return _recoded(pairing, lambda value: to_text(value.encode("latin-1")))


def _recoded(pairing: Pairing, recode: Callable[[str], str]) -> Pairing:
    differences = [
        Difference(field=d["field"], recorded=recode(d["recorded"] or ""), asked=recode(d["asked"] or ""))
        for d in pairing.differences
    ]
    return replace(pairing, differences=differences, served=[recode(value) for value in pairing.served])


def _could_vary(difference: Difference) -> bool:
    recorded, asked = difference["recorded"], difference["asked"]
    found = changes(recorded, asked) if recorded and asked else None
    return found is not None and all(map(_could_be_drawn, found))


def _could_be_drawn(change: PartChange) -> bool:
    """Whether the two versions of a part could be two timestamps or two random draws."""
    part, recorded, asked = change
    if as_time(recorded) is not None and as_time(asked) is not None:
        return True
    if all(re.fullmatch(r"-?[\d.:]+", value) for value in (recorded, asked)):
        return True
    if could_be_random(recorded) or could_be_random(asked) or is_binary(recorded + asked):
        return True
    is_in_text = part != WHOLE and "/" in part  # there, two words of one length are just other words
    return len(recorded) == len(asked) and not is_in_text
