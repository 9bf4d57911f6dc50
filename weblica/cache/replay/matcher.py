"""Chooses the recorded response for a request in an episode's state, or says why there is none."""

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
    """The recording that was chosen for a request."""

    entry: Entry
    candidates: list[Entry]
    """Every recording that fits this request, in whatever state."""
    caveat: Literal["stale", "approximate"] | None = None
    """`stale`: it was recorded after other writes than the episode's. `approximate`: for a shifted time window."""


@dataclass(eq=False)
class NoMatch(Exception):
    """A miss: why no recording will do, and the one that came nearest."""

    reason: str
    nearest: Entry | None = None


class Matcher:
    """Matches one episode's requests against a snapshot, and keeps that episode's state and id maps."""

    def __init__(
        self, cache: SnapshotCache, clock: float, passwords: Collection[str] | None = None, *, in_browser: bool = True
    ) -> None:
        self.cache = cache
        self.state = State()
        self.item_ids = IdMap()
        self.nonces = NonceMap()
        self._clock = clock
        self._passwords = Passwords(cache, passwords)
        self.in_browser = in_browser
        self._instant, self._repeats = -1, Counter[str]()
        """The page time of the latest read, and how often each key was read at that time."""
        self._revoked: set[str] = set()
        """The cookies that this episode's writes have deleted."""

    def find(self, request: Request, ms: int) -> tuple[MappedRequest, Signature, Match]:
        """The best recording at page time `ms`, with the mapped request and the signature that led to it.

        Raises NoMatch. A write changes the state only once the result is passed to `commit`.
        """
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
        """The forms that the request takes with each visit's ids in place of this episode's, and their signatures.

        That of visit `first` comes first.
        """
        found: dict[MappedRequest, Signature] = {}
        by_items = self.item_ids.map_request(request)
        for mapped in sorted(by_items, key=lambda mapped: first not in (mapped.visits or ())):
            signature = self.cache.snapshot.rules.signature(mapped.request)
            by_visit = self.nonces.as_recorded(mapped.request, signature)
            if not by_visit:
                found[mapped] = signature
            for visit in sorted(by_visit, key=lambda visit: visit != first):
                remapped = replace(mapped, request=by_visit[visit])
                if remapped not in found:
                    found[remapped] = self.cache.snapshot.rules.signature(remapped.request)
        return list(found.items())

    def commit(self, mapped: MappedRequest, signature: Signature, match: Match, ms: int) -> None:
        """Adds a write to the state, and binds the ids of the items that it created. A read changes nothing."""
        if match.entry.role != "write":
            return
        for entry in match.candidates:
            if entry.role == "write" and not self.repeat_gap(entry) and entry.exchange.request.method != "SEND":
                recorded_fields = self.cache.signature(entry.exchange.request).volatile
                for asked, recorded in zip(signature.volatile, recorded_fields, strict=False):
                    if asked.is_item_id and asked.value not in mapped.ids:
                        self.item_ids.bind(entry.exchange.visit, recorded.value, asked.value)
        self._revoked |= deleted_cookies(match.entry.exchange.headers, self.cache.asked_at(match.entry))
        self.state.add(self.cache.name_of(match.entry), ms)

    def _match(self, mapped: MappedRequest, signature: Signature, ms: int) -> Match:
        """Narrows the recordings of this key by item, time, headers and password, and then ranks the rest by state."""
        request = mapped.request
        if not (recorded := self.cache.with_key(signature.key)):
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
        recorded_fields = self.cache.signature(entry.exchange.request).volatile if signature.volatile else ()
        shifted = any(field.treat == "time" and field not in recorded_fields for field in signature.volatile)
        return Match(entry, candidates, "approximate" if shifted else None)

    def _same_items(self, mapped: MappedRequest, signature: Signature, entry: Entry) -> bool:
        """Whether both requests are about the same items. A rule lets any new id match, but not one that is bound."""
        visit = entry.exchange.visit
        if mapped.visits is not None and visit not in mapped.visits:
            return False
        if entry.exchange.request.method == "SEND" or not any(field.is_item_id for field in signature.volatile):
            return True
        taken = self.item_ids.in_visit(visit) if entry.role == "write" and "#" in self.cache.name_of(entry) else {}
        return not any(
            asked.value != recorded.value and (asked.value in mapped.ids or recorded.value in taken)
            for asked, recorded in zip(
                signature.volatile, self.cache.signature(entry.exchange.request).volatile, strict=True
            )
            if asked.is_item_id
        )

    def _nearest_in_time(self, request: Request, signature: Signature, candidates: list[Entry], ms: int) -> list[Entry]:
        """The candidates whose timestamps agree best with the request's. All of them, if it has none."""
        if not any(field.times or field.treat in ("time", "clock", "elapsed") for field in signature.volatile):
            return candidates
        is_plain_read = request.method == "GET" and all(entry.role != "write" for entry in candidates)
        strict = self.in_browser and not is_plain_read
        episode = Period(self._clock, self._clock + ms / 1000)
        gaps = []
        for entry in candidates:
            visit = Period(self.cache.began_at(entry), self.cache.asked_at(entry))
            gaps.append(time_gap(signature, episode, self.cache.signature(entry.exchange.request), visit, strict))
        least = min((gap for gap in gaps if gap is not None), default=-1)
        return [entry for entry, gap in zip(candidates, gaps, strict=True) if gap == least]

    def _is_current(self, entry: Entry) -> bool:
        """Whether it was recorded after exactly this episode's writes, in their order."""
        order = self.state.order
        return entry.state == len(order) and self.cache.writes(entry.exchange.visit)[: entry.state] == order

    def _is_refusal_here(self, entry: Entry) -> bool:
        """Whether the site refused this request with a 4xx, in a state that the episode has reached."""
        return 400 <= entry.exchange.status < 500 and self.state.has(self.cache.state_of(entry))

    def repeat_gap(self, entry: Entry) -> int:
        """By how much the recording's visit and the episode differ in how often they had made this same write."""
        name = self.cache.name_of(entry) if entry.role == "write" else entry.key
        return abs(self.cache.state_of(entry)[name] - self.state.writes[name])

    def _write_rank(self, request: Request, entry: Entry) -> tuple[int, ...]:
        """A sort key for the recordings of a write: sound first, then nearest in state, then in headers."""
        needed, made = self.cache.state_of(entry), self.state.writes
        gaps = self.repeat_gap(entry), (needed - made).total(), (made - needed).total()
        nearness = entry.role != "write", not self._is_current(entry), *distance(request, entry.exchange)
        return fault(entry.exchange), *gaps, *nearness, entry.id

    def _choose_fitting(self, request: Request, signature: Signature, candidates: list[Entry], ms: int) -> Entry:
        """Chooses a read, but no recording whose response depends on a cookie that this request lacks."""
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
        while left:
            entry = self._choose_read(request, signature, left, ms)
            if not shows_other_choice(self.cache, request, entry):
                return entry
            left = [other for other in left if other.exchange.body != entry.exchange.body]
        raise NoMatch("it was recorded only with a cookie that its answer shows", entry)

    def _choose_read(self, request: Request, signature: Signature, candidates: list[Entry], ms: int) -> Entry:
        """Chooses a sound recording of the latest state that the episode has reached, nearest in headers and time."""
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
        # The response of this moment, or the last before it. Several of one instant come in their recorded order.
        since = max((entry.since for entry in best if entry.since <= ms - self.state.changed_ms), default=best[0].since)
        tied = [entry for entry in best if entry.since == since]
        if ms != self._instant:
            self._instant, self._repeats = ms, Counter()
        self._repeats[signature.key] += 1
        return tied[min(self._repeats[signature.key], len(tied)) - 1]


def _is_asset(entry: Entry, signature: Signature) -> bool:
    """Whether the response is static, and so fits any state. A script that is asked for as JSONP is data."""
    exchange = entry.exchange
    jsonp = any(is_callback(field.name, field.value) for field in signature.volatile)
    return is_static(exchange.request, exchange.status, exchange.headers) and not jsonp


def _waits(entry: Entry) -> bool:
    """Whether serving it early reveals nothing: a beacon, or a socket or long poll whose data will wait for its state."""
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
