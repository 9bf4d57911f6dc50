"""Chooses the recorded answer for a request in a state, or says why there is none."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from weblica.cache.shelf import Shelf
from weblica.cache.state import State
from weblica.core.exchange import Exchange, Request, cookies, header, media_type
from weblica.snapshots.entries import Entry, write_name
from weblica.snapshots.roles import is_static
from weblica.snapshots.rules import Signature
from weblica.snapshots.values import as_time, looks_random

NEVER_RECORDED = "it was never recorded"
_SELECTING_HEADERS = ("accept", "accept-language", "authorization", "origin", "referer")


@dataclass(frozen=True, slots=True)
class Match:
    entry: Entry
    peers: list[Entry]
    """Every recording of this request, in whatever state."""
    caveat: Literal["stale", "approximate"] | None = None


class NoMatch(Exception):
    def __init__(self, reason: str, nearest: Entry | None = None) -> None:
        self.reason, self.nearest = reason, nearest


class Matcher:
    """One episode's view of a snapshot."""

    def __init__(self, shelf: Shelf, clock: float) -> None:
        self.shelf, self.state, self._clock = shelf, State(), clock
        self._instant, self._repeats = -1, Counter[str]()

    def match(self, request: Request, signature: Signature, ms: int) -> Match:
        """Raises NoMatch. A matching write changes the state only once it is passed to `commit`."""
        recorded = self.shelf.with_key(signature.key)
        if not recorded:
            raise NoMatch(NEVER_RECORDED)
        peers = [entry for entry in recorded if self._times_agree(signature, entry, ms)]
        if not peers:
            raise NoMatch("it was recorded for another time", recorded[0])
        if not (peers := [entry for entry in peers if _same_variant(request, entry.exchange)]):
            raise NoMatch("it was recorded only with another Accept or Authorization header", recorded[0])
        if writes := [entry for entry in peers if entry.role == "write"]:
            entry = min(writes, key=lambda entry: self._write_rank(request, entry))
        else:
            entry = self._choose_read(request, signature, peers, ms)
        if (
            not _is_asset(entry, signature)
            and entry.role != "beacon"
            and self.shelf.state_of(entry) != self.state.writes
        ):
            return Match(entry, peers, "stale")
        theirs = self.shelf.signature(entry.exchange.request).loose
        shifted = any(field.treat == "time" and field not in theirs for field in signature.loose)
        return Match(entry, peers, "approximate" if shifted else None)

    def commit(self, entry: Entry, ms: int) -> None:
        if entry.role == "write":
            signature = self.shelf.signature(entry.exchange.request)
            self.state.add(write_name(signature, self.shelf.asked_at(entry)), ms)

    def _times_agree(self, signature: Signature, entry: Entry, ms: int) -> bool:
        """A time means the same if it is as far from the page's clock, as that is now or was at the start."""
        if not any(field.treat == "time" for field in signature.loose):
            return True
        anchors = (self._clock + ms / 1000, self.shelf.asked_at(entry)), (self._clock, self.shelf.started)
        for mine, theirs in zip(signature.loose, self.shelf.signature(entry.exchange.request).loose, strict=True):
            if mine.treat == "time":
                shift = (as_time(mine.value) or 0) - (as_time(theirs.value) or 0)
                if all(abs(shift - (now - then)) > mine.tolerance for now, then in anchors):
                    return False
        return True

    def _write_rank(self, request: Request, entry: Entry) -> tuple[int, ...]:
        needed, made = self.shelf.state_of(entry), self.state.writes
        gaps = (needed - made).total(), (made - needed).total()
        return _fault(entry.exchange), *gaps, *_distance(request, entry.exchange), entry.id

    def _choose_read(self, request: Request, signature: Signature, peers: list[Entry], ms: int) -> Entry:
        reachable = [entry for entry in peers if self.state.has(self.shelf.state_of(entry))]
        usable = reachable or [entry for entry in peers if _is_asset(entry, signature) or _waits(entry)]
        if not usable:
            raise NoMatch("it was recorded only after writes that this episode has not made", peers[0])
        ranks = [(_fault(e.exchange), -e.state if reachable else 0, *_distance(request, e.exchange)) for e in usable]
        least = min(ranks)
        best = [entry for entry, rank in zip(usable, ranks, strict=True) if rank == least]
        if best[0].state < self.state.writes.total():
            return best[-1]
        # The answer of this moment, or the last before it. Several of one instant come in their recorded order.
        since = max((entry.since for entry in best if entry.since <= ms - self.state.changed_ms), default=best[0].since)
        tied = [entry for entry in best if entry.since == since]
        if ms != self._instant:
            self._instant, self._repeats = ms, Counter()
        self._repeats[signature.key] += 1
        return tied[min(self._repeats[signature.key], len(tied)) - 1]


def _is_asset(entry: Entry, signature: Signature) -> bool:
    """A script that is asked for with a callback's name is data."""
    exchange = entry.exchange
    jsonp = any(field.treat == "any" for field in signature.loose) and "script" in media_type(exchange.headers)
    return is_static(exchange.request, exchange.status, exchange.headers) and not jsonp


def _waits(entry: Entry) -> bool:
    """Asking reveals nothing: a report's receipt, or a long poll whose answer will wait for its state."""
    exchange = entry.exchange
    return entry.role == "beacon" or (
        exchange.answered.ms > exchange.asked.ms
        and exchange.answered.step > exchange.asked.step
        and not exchange.request.is_navigation
    )


def _fault(exchange: Exchange) -> int:
    """A broken answer is served only if no better one was recorded."""
    if exchange.outcome in ("failed", "unanswered"):
        return 2
    return int((exchange.outcome == "cut" and not exchange.pieces) or exchange.status >= 500 or exchange.status == 429)


def _distance(request: Request, exchange: Exchange) -> tuple[int, ...]:
    """Cookies that state a choice count most. Then comes the earliest visit, which no other visit's writes had touched."""
    recorded = exchange.request
    differing = cookies(request.headers).items() ^ cookies(recorded.headers).items()
    choices = sum(not looks_random(value) for _, value in differing)
    accept, *others = (header(request.headers, name) != header(recorded.headers, name) for name in _SELECTING_HEADERS)
    return accept, choices, sum(others[:-1]), exchange.visit, len(differing), others[-1]


def _same_variant(request: Request, exchange: Exchange) -> bool:
    recorded = exchange.request
    if header(recorded.headers, "authorization") and not header(request.headers, "authorization"):
        return False
    asked, had = (header(side.headers, "accept").partition(",")[0].strip() or "*/*" for side in (request, recorded))
    kind = media_type(exchange.headers)
    if asked in (had, kind) or not kind or is_static(recorded, exchange.status, exchange.headers):
        return True
    negotiated = "accept" in header(exchange.headers, "vary").lower().replace(",", " ").split()
    return not negotiated and (300 <= exchange.status < 400 or "*/*" in (asked, had))
