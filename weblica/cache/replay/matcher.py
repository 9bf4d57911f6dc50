"""Chooses the recorded answer for a request in a state, or says why there is none."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from weblica.cache.replay.headers import deleted_cookies
from weblica.cache.replay.id_map import IdMap, MappedRequest, NonceMap
from weblica.cache.replay.leaks import shows_other_choice
from weblica.cache.replay.passwords import WRONG_PASSWORD, Passwords
from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.cache.replay.state import State
from weblica.cache.replay.times import Period, time_gap
from weblica.cache.replay.variants import acceptable, distance, fault
from weblica.core.exchange import Request, cookies
from weblica.http.roles import is_static
from weblica.http.rules import Signature, is_callback
from weblica.snapshots.format.entries import Entry


@dataclass(frozen=True, slots=True)
class Match:
    entry: Entry
    candidates: list[Entry]
    """Every recording of this request, in whatever state."""
    caveat: Literal["stale", "approximate"] | None = None


class NoMatch(Exception):
    def __init__(self, reason: str, nearest: Entry | None = None) -> None:
        self.reason, self.nearest = reason, nearest


class Matcher:
    """One episode's view of a snapshot."""

    def __init__(
        self, cache: SnapshotCache, clock: float, passwords: Collection[str] | None = None, *, in_browser: bool = True
    ) -> None:
        self._passwords = Passwords(cache, passwords)
        self.cache, self.state, self.item_ids, self._clock = cache, State(), IdMap(), clock
        self.nonces, self._in_browser = NonceMap(), in_browser
        self._instant, self._repeats = -1, Counter[str]()
        self._revoked: set[str] = set()
        """The cookies that this episode's writes have deleted."""

    def find(self, request: Request, ms: int) -> tuple[MappedRequest, Signature, Match]:
        """Raises NoMatch. A matching write changes the state only once it is passed to `commit`."""
        found, refusals = [], []
        for mapped, signature in self.map_request(request):
            try:
                found.append((mapped, signature, self._match(mapped, signature, ms)))
            except NoMatch as why:
                refusals.append(why)
        if not found:
            raise refusals[0]
        return min(found, key=lambda option: (option[2].caveat == "stale", -option[2].entry.state))

    def map_request(self, request: Request, first: int | None = None) -> list[tuple[MappedRequest, Signature]]:
        """The request with the ids that each visit made up in place of this episode's, that of visit `first` first."""
        found: dict[MappedRequest, Signature] = {}
        by_items = self.item_ids.map_request(request)
        for mapped in sorted(by_items, key=lambda mapped: first not in (mapped.visits or ())):
            signature = self.cache.rules.signature(mapped.request)
            by_visit = self.nonces.as_recorded(mapped.request, signature)
            if not by_visit:
                found[mapped] = signature
            for visit in sorted(by_visit, key=lambda visit: visit != first):
                if (said := replace(mapped, request=by_visit[visit])) not in found:
                    found[said] = self.cache.rules.signature(said.request)
        return list(found.items())

    def commit(self, mapped: MappedRequest, signature: Signature, match: Match, ms: int) -> None:
        """Adds a write to the state, and notes what each visit calls the items that it made."""
        if match.entry.role != "write":
            return
        for candidate in match.candidates:
            if (
                candidate.role == "write"
                and not self.repeat_gap(candidate)
                and candidate.exchange.request.method != "SEND"
            ):
                theirs = self.cache.signature(candidate.exchange.request).loose
                for mine, recorded in zip(signature.loose, theirs, strict=False):
                    if mine.is_item_id and mine.value not in mapped.ids:
                        self.item_ids.bind(candidate.exchange.visit, recorded.value, mine.value)
        self._revoked |= deleted_cookies(match.entry.exchange.headers, self.cache.asked_at(match.entry))
        self.state.add(self.cache.name_of(match.entry), ms)

    def _match(self, mapped: MappedRequest, signature: Signature, ms: int) -> Match:
        request, recorded = mapped.request, self.cache.with_key(signature.key)
        if not recorded:
            raise NoMatch("it was never recorded")
        if not (candidates := [entry for entry in recorded if self._same_items(mapped, signature, entry)]):
            raise NoMatch("it was recorded for another item", recorded[0])
        if not (candidates := self._nearest_in_time(request, signature, candidates, ms)):
            raise NoMatch("it was recorded for another time", recorded[0])
        if not (candidates := acceptable(request, candidates)):
            raise NoMatch("it was recorded only with other Accept, Authorization or If- headers", recorded[0])
        if not (candidates := self._passwords.fitting(request, signature, candidates)):
            raise NoMatch(WRONG_PASSWORD, recorded[0])
        if any(entry.role == "write" for entry in candidates):
            tries = [entry for entry in candidates if entry.role == "write" or self._is_refusal_here(entry)]
            entry = min(tries, key=lambda entry: self._write_rank(request, entry))
        else:
            entry = self._choose_fitting(request, signature, candidates, ms)
        if not _is_asset(entry, signature) and entry.role != "beacon" and not self._is_current(entry):
            return Match(entry, candidates, "stale")
        theirs = self.cache.signature(entry.exchange.request).loose if signature.loose else ()
        shifted = any(field.treat == "time" and field not in theirs for field in signature.loose)
        return Match(entry, candidates, "approximate" if shifted else None)

    def _same_items(self, mapped: MappedRequest, signature: Signature, entry: Entry) -> bool:
        """A rule lets any new id through, but the id of an item that exists already stands for that item alone."""
        visit, request = entry.exchange.visit, entry.exchange.request
        if mapped.visits is not None and visit not in mapped.visits:
            return False
        if request.method == "SEND" or not any(field.is_item_id for field in signature.loose):
            return True
        taken = self.item_ids.in_visit(visit) if entry.role == "write" and "#" in self.cache.name_of(entry) else {}
        return not any(
            mine.value != theirs.value and (mine.value in mapped.ids or theirs.value in taken)
            for mine, theirs in zip(signature.loose, self.cache.signature(request).loose, strict=True)
            if mine.is_item_id
        )

    def _nearest_in_time(self, request: Request, signature: Signature, candidates: list[Entry], ms: int) -> list[Entry]:
        if not any(field.times or field.treat in ("time", "clock", "elapsed") for field in signature.loose):
            return candidates
        is_plain_read = request.method == "GET" and all(candidate.role != "write" for candidate in candidates)
        strict = self._in_browser and not is_plain_read
        cache, episode = self.cache, Period(self._clock, self._clock + ms / 1000)
        recorded = (
            (cache.signature(e.exchange.request), Period(cache.began_at(e), cache.asked_at(e))) for e in candidates
        )
        gaps = [time_gap(signature, episode, *theirs, strict=strict) for theirs in recorded]
        least = min((gap for gap in gaps if gap is not None), default=-1)
        return [entry for entry, gap in zip(candidates, gaps, strict=True) if gap == least]

    def _is_current(self, entry: Entry) -> bool:
        """Whether it was recorded after exactly this episode's writes, in their order."""
        order = self.state.order
        return entry.state == len(order) and self.cache.writes(entry.exchange.visit)[: entry.state] == order

    def _is_refusal_here(self, entry: Entry) -> bool:
        return 400 <= entry.exchange.status < 500 and self.state.has(self.cache.state_of(entry))

    def repeat_gap(self, entry: Entry) -> int:
        """0 if its visit had made this same write as often as the episode has."""
        name = self.cache.name_of(entry) if entry.role == "write" else entry.key
        return abs(self.cache.state_of(entry)[name] - self.state.writes[name])

    def _write_rank(self, request: Request, entry: Entry) -> tuple[int, ...]:
        needed, made = self.cache.state_of(entry), self.state.writes
        gaps = self.repeat_gap(entry), (needed - made).total(), (made - needed).total()
        nearness = entry.role != "write", not self._is_current(entry), *distance(request, entry.exchange)
        return fault(entry.exchange), *gaps, *nearness, entry.id

    def _choose_fitting(self, request: Request, signature: Signature, candidates: list[Entry], ms: int) -> Entry:
        """Passes over the recordings that owe their answer to a cookie which this request lacks."""
        gone = self._revoked - cookies(request.headers).keys()
        left = [
            e
            for e in candidates
            if not gone or _is_asset(e, signature) or not gone & cookies(e.exchange.request.headers).keys()
        ]
        if not left:
            raise NoMatch(
                "it was recorded only with a cookie that this episode has given up, as by signing out", candidates[0]
            )
        while shows_other_choice(self.cache, request, entry := self._choose_read(request, signature, left, ms)):
            if not (left := [other for other in left if other.exchange.body != entry.exchange.body]):
                raise NoMatch("it was recorded only with a cookie that its answer shows", entry)
        return entry

    def _choose_read(self, request: Request, signature: Signature, candidates: list[Entry], ms: int) -> Entry:
        reachable = [entry for entry in candidates if self.state.has(self.cache.state_of(entry))]
        usable = reachable or [entry for entry in candidates if _is_asset(entry, signature) or _waits(entry)]
        if not usable:
            raise NoMatch("it was recorded only after writes that this episode has not made", candidates[0])
        ranks = [
            (fault(e.exchange), -e.state if reachable else 0, not self._is_current(e), *distance(request, e.exchange))
            for e in usable
        ]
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
    jsonp = any(is_callback(field.name, field.value) for field in signature.loose)
    return is_static(exchange.request, exchange.status, exchange.headers) and not jsonp


def _waits(entry: Entry) -> bool:
    """Asking reveals nothing: a report's receipt, or a socket or long poll whose news will wait for its state."""
    exchange = entry.exchange
    return (
        entry.role == "beacon"
        or exchange.request.is_socket
        or (
            exchange.answered.ms > exchange.asked.ms
            and exchange.answered.step > exchange.asked.step
            and not exchange.request.is_navigation
        )
    )
