"""Chooses the recorded response for a request in an episode's state, or says why there is none.

There is one rule. A response serves the state in which it was recorded. It serves a later one only where an experiment
has shown that the writes between them leave it the same, or change it by one known edit.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from weblica.cache.replay.cookies import may_matter, untested_cookies
from weblica.cache.replay.growth import Tiers
from weblica.cache.replay.id_map import IdMap, MappedRequest, NonceMap
from weblica.cache.replay.own_words import AS_SENT, OwnWords, Wording
from weblica.cache.replay.passwords import WRONG_PASSWORD, Passwords
from weblica.cache.replay.races import Autosaves, LatestWrites, waits_until
from weblica.cache.replay.redirects import leads_back_elsewhere
from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.cache.replay.state import State
from weblica.cache.replay.times import Period, time_gap
from weblica.cache.replay.variants import acceptable, distance, fault
from weblica.core.exchange import Request, header, media_type, set_cookies
from weblica.core.traffic import REFRESH, Difference
from weblica.http.findings import Effect, edited
from weblica.http.kinds import kind_of
from weblica.http.roles import is_static
from weblica.http.rules import Signature, is_callback
from weblica.http.values import LARGEST_SEARCHED
from weblica.snapshots.format.entries import Entry, uses_made_up_id

_UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Match:
    """The recording that was chosen for a request, and how the request was read to find it."""

    mapped: MappedRequest
    signature: Signature
    entry: Entry
    candidates: list[Entry]
    """Every recording that fits this request, in whatever state."""
    state: State
    wording: Wording = AS_SENT
    effect: Effect | None = None
    """The evidence, if it was recorded in an earlier state."""
    cookies: list[Difference] = field(default_factory=list)
    """The differing cookies that no experiment has tested."""
    is_stateless: bool = False
    """Whether it fits any state, as a static file or the answer to a beacon does."""


@dataclass(eq=False)
class NoMatch(Exception):
    """A miss: why no recording will do, and the one that came nearest."""

    reason: str
    nearest: Entry | None = None
    in_other_states: Sequence[Entry] = ()
    """The recordings that fit in all but their state."""


class Matcher:
    """Matches one episode's requests against a snapshot, and keeps that episode's state and id maps."""

    def __init__(
        self,
        cache: SnapshotCache,
        clock: float,
        passwords: Passwords | None = None,
        tiers: Tiers | None = None,
        *,
        in_browser: bool = True,
    ) -> None:
        self.cache = cache
        self._tiers = tiers or Tiers(cache)
        self._states = [State()]
        """More than one after a write that was recorded both with its very text and with a marker."""
        self.item_ids = IdMap()
        self.nonces = NonceMap()
        self._own_words = OwnWords(cache.snapshot.rules.findings)
        self._clock = clock
        self._passwords = passwords or Passwords(cache)
        self.in_browser = in_browser
        self._instant, self._repeats = -1, Counter[str]()
        """The page time of the latest read, and how often each key was read at that time."""
        self.written_cookies: set[str] = set()
        """The names of the cookies that the episode's writes have set."""
        self._latest_writes = LatestWrites()
        self._autosaves = Autosaves()
        self._page_data: set[str] = set()
        """The keys of the data that the present page has been given, and that it was recorded to fetch unprompted."""

    @property
    def state(self) -> State:
        return self._states[0]

    def reached_at(self, name: str) -> int | None:
        """The page time at which the episode came to this state, if it has."""
        return next((state.reached[name] for state in self._states if name in state.reached), None)

    def find(self, request: Request, ms: int, with_key: Callable[[str], list[Entry]] | None = None) -> list[Match]:
        """The recordings that are true at page time `ms`. The first is served, and all are passed to `commit`.

        A read that was recorded with other cookies is served only if no visit has it with these.
        `with_key` looks up other recordings than the index's. Raises NoMatch.
        """
        found: list[Match] = []
        doubtful: list[Match] = []
        refusals = []
        for look_up in [lambda key, _: with_key(key)] if with_key else self._tiers.lookups:
            for state, wording, mapped, signature in self._readings(request):
                try:
                    match = self._match(mapped, signature, look_up(signature.key, state), state, ms)
                    is_doubtful = not match.entry.changes_state and may_matter(match.entry.exchange, match.cookies)
                    (doubtful if is_doubtful else found).append(replace(match, wording=wording))
                except NoMatch as why:
                    refusals.append(why)
                if found and not found[0].entry.changes_state:
                    return found
        if not found and not doubtful:
            raise next((why for why in refusals if why.nearest), refusals[0])
        return found or doubtful[:1]

    def is_early(self, why: NoMatch, asked_ms: int, ms: int) -> bool:
        """Whether the writes that this miss lacks may be just about to come."""
        return any(ms < waits_until(self.cache, why.in_other_states, state, asked_ms) for state in self._states)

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

    def commit(self, matches: list[Match], ms: int) -> None:
        """Moves on to the state after a write, and binds the ids of the items that it created."""
        self._autosaves.note(matches[0].entry)
        self._note_page_data(matches[0])
        if not matches[0].entry.changes_state:
            return
        states: dict[str, State] = {}
        for match in (match for match in matches if match.entry.changes_state):
            for write in self._ways_on(match):
                name = self.cache.state_after(write)
                states.setdefault(name, match.state.after(name, ms, match.wording.texts, self.cache.joins_by(write)))
            self._bind_ids(match)
            self._latest_writes.add(self._writes_here(match), ms)
        self._states = list(states.values())
        if matches[0].entry.role == "write":
            self.written_cookies |= set_cookies(matches[0].entry.exchange.headers).keys()

    def lose_track(self, ms: int) -> None:
        """Moves on to a state in which nothing was recorded."""
        self._states = [self.state.after(_UNKNOWN, ms, {}, frozenset())]

    def _note_page_data(self, match: Match) -> None:
        if match.mapped.request.is_navigation:
            self._page_data.clear()
        elif match.entry.role == "read" and not all(entry.exchange.asked.acting for entry in match.candidates):
            self._page_data.add(match.entry.key)

    def _ways_on(self, match: Match) -> list[Entry]:
        """The recording that was served, and those of the same write that were found to end in another's state."""
        return [match.entry, *filter(self.cache.joins_by, self._writes_here(match))]

    def _writes_here(self, match: Match) -> list[Entry]:
        """Each recording of this write in this state."""
        here = self.cache.state_of(match.entry)
        return [entry for entry in match.candidates if entry.changes_state and self.cache.state_of(entry) == here]

    def _readings(self, request: Request) -> Iterator[tuple[State, Wording, MappedRequest, Signature]]:
        rules = self.cache.snapshot.rules
        forms = self.map_request(request)
        for state in self._states:
            for mapped, signature in forms:
                for wording in self._own_words.wordings(mapped.request, state.texts):
                    worded = rules.signature(mapped.request, wording.values) if wording.values else signature
                    yield state, wording, mapped, worded

    def _bind_ids(self, match: Match) -> None:
        for entry in self._writes_here(match):
            if entry.role == "write" and entry.exchange.request.method != "SEND":
                recorded_fields = self.cache.signature(entry.exchange.request).volatile
                for asked, recorded in zip(match.signature.volatile, recorded_fields, strict=False):
                    if asked.is_item_id and asked.value not in match.mapped.ids:
                        self.item_ids.bind(self.cache.visitor_of(entry), recorded.value, asked.value)

    def _match(
        self, mapped: MappedRequest, signature: Signature, recorded: list[Entry], state: State, ms: int
    ) -> Match:
        """Narrows the recordings of this key by item, time, headers, password, state and cookies."""
        request = mapped.request
        if not recorded:
            raise NoMatch("it was never recorded")
        if not (candidates := [entry for entry in recorded if self._same_items(mapped, signature, entry)]):
            raise NoMatch("it was recorded for another item", recorded[0])
        if not (candidates := self._nearest_in_time(request, signature, candidates, ms)):
            raise NoMatch("it was recorded for another time", recorded[0])
        if not (candidates := acceptable(request, candidates)):
            raise NoMatch("it was recorded only with other Accept, Authorization or If- headers", recorded[0])
        is_repeated = self._tiers.is_own(candidates[0])  # then the app has judged this very password
        if not is_repeated and not (candidates := self._passwords.fitting(request, signature, candidates)):
            raise NoMatch(WRONG_PASSWORD, recorded[0])
        sound = [entry for entry in candidates if not fault(entry.exchange)]
        if _is_asset((sound or candidates)[0], signature) or candidates[0].role == "beacon":
            here = [entry for entry in sound if self.cache.state_of(entry) == state.name]
            entry = self._nearest(request, here or candidates, state, ms)
            return Match(mapped, signature, entry, candidates, state, is_stateless=True)
        repeated = self._autosaves.repeated_by(request, signature.key)
        if repeated and not self.cache.snapshot.rules.role(request):
            return Match(mapped, signature, repeated, [repeated], state, is_stateless=True)
        shown_origin = self.cache.snapshot.rules.findings.origin_that_shows
        if not (candidates := [e for e in candidates if shown_origin(e.exchange.request) == shown_origin(request)]):
            raise NoMatch("it was recorded only from another kind of page, which changes it", recorded[0])
        usable, effect = self._in_state(candidates, state, ms)
        if not (fitting := [entry for entry in usable if not leads_back_elsewhere(request, entry)]):
            raise NoMatch("it was recorded only with another page to return to", usable[0])
        cookies = {e.id: untested_cookies(self.cache, request, e.exchange, self.written_cookies) for e in fitting}
        if not (fitting := [entry for entry in fitting if cookies[entry.id] is not None]):
            raise NoMatch("it was recorded only with other cookies, which change it", usable[0])
        entry = self._nearest(request, fitting, state, ms)
        if effect and effect.edit and not self._takes_edit(request, entry, effect):
            raise NoMatch("this episode's writes change it in a way that was not recorded", entry)
        return Match(mapped, signature, entry, candidates, state, effect=effect, cookies=cookies[entry.id] or [])

    def _takes_edit(self, request: Request, entry: Entry, effect: Effect) -> bool:
        """Whether the body has each passage once, and is sent in one piece, so that no passage is cut in two."""
        is_split = header(request.headers, "range") or (entry.deliveries and not request.is_navigation)
        if is_split or entry.exchange.body.size > LARGEST_SEARCHED:
            return False
        return edited(self.cache.body(entry.exchange.body), effect.edit) is not None

    def _in_state(self, candidates: list[Entry], state: State, ms: int) -> tuple[list[Entry], Effect | None]:
        """The recordings that are true in this state, with the evidence if they were made in an earlier one."""
        by_state: dict[str, list[Entry]] = {}
        for entry in candidates:
            by_state.setdefault(self.cache.state_of(entry), []).append(entry)
        if state.name in by_state:
            return by_state[state.name], None
        if waiting := [entry for entry in candidates if self._can_wait(entry, state)]:
            return waiting, None
        for earlier in reversed(state.reached):
            reads = [entry for entry in by_state.get(earlier, ()) if not entry.changes_state]
            for request in dict.fromkeys(read.exchange.request for read in reads):
                for effect in self.cache.effects.get((state.name, earlier, kind_of(request)), ()):
                    if not effect.only or request.url in effect.only:
                        return reads, effect
        if overtaken := self._latest_writes.overtaken(candidates, ms):
            return overtaken, None
        raise NoMatch(self._why_not_in_state(candidates, state), candidates[0], candidates)

    def _why_not_in_state(self, candidates: list[Entry], state: State) -> str:
        if candidates[0].key in self._page_data and all(entry.role == "read" for entry in candidates):
            return REFRESH
        if any(self.cache.state_of(entry) in state.reached for entry in candidates):
            return "it was recorded only before writes of this episode, which may change it"
        return "it was recorded only after writes that this episode has not made"

    def _can_wait(self, entry: Entry, state: State) -> bool:
        """Whether it is a stream or long poll whose data will wait for its state, on a path that the episode is on."""
        exchange = entry.exchange
        is_slow = exchange.answered.ms > exchange.asked.ms and exchange.answered.step > exchange.asked.step
        is_stream = exchange.request.is_socket or media_type(exchange.headers) == "text/event-stream"
        if entry.role != "read" or exchange.request.is_navigation or not (is_stream or is_slow):
            return False
        if not entry.deliveries and not exchange.body.size:
            return True
        return state.name in self.cache.states(exchange.visit)[: None if is_stream else entry.state + 1]

    def _same_items(self, mapped: MappedRequest, signature: Signature, entry: Entry) -> bool:
        """Whether both requests are about the same items. A rule lets any new id match, but not one that is bound."""
        visitor = self.cache.visitor_of(entry)
        if mapped.visits is not None and visitor not in mapped.visits:
            return False
        if entry.exchange.request.method == "SEND" or not any(field.is_item_id for field in signature.volatile):
            return True
        names_made_item = entry.role == "write" and uses_made_up_id(self.cache.state_after(entry))
        taken = self.item_ids.in_visit(visitor) if names_made_item else {}
        return not any(
            asked.value != recorded.value and (asked.value in mapped.ids or recorded.value in taken)
            for asked, recorded in zip(
                signature.volatile, self.cache.signature(entry.exchange.request).volatile, strict=True
            )
            if asked.is_item_id
        )

    def _nearest_in_time(self, request: Request, signature: Signature, candidates: list[Entry], ms: int) -> list[Entry]:
        """The candidates whose timestamps agree best with the request's, in each state. All, if it has none."""
        if not any(field.times or field.treat in ("time", "clock", "elapsed") for field in signature.volatile):
            return candidates
        is_plain_read = request.method == "GET" and all(entry.role != "write" for entry in candidates)
        strict = self.in_browser and not is_plain_read
        episode = Period(self._clock, self._clock + ms / 1000)
        gaps: dict[int, int] = {}
        least: dict[str, int] = {}
        for entry in candidates:
            visit = Period(self.cache.began_at(entry), self.cache.asked_at(entry))
            gap = time_gap(signature, episode, self.cache.signature(entry.exchange.request), visit, strict)
            if gap is not None:
                gaps[entry.id] = gap
                least[self.cache.state_of(entry)] = min(gap, least.get(self.cache.state_of(entry), gap))
        return [e for e in candidates if e.id in gaps and gaps[e.id] == least[self.cache.state_of(e)]]

    def _nearest(self, request: Request, entries: list[Entry], state: State, ms: int) -> Entry:
        """Of recordings that are all true, a sound one that is nearest in headers and then in time."""
        if len(entries) == 1:
            return entries[0]
        ranks = [(fault(e.exchange), e.role != "write", *distance(request, e.exchange)) for e in entries]
        least = min(ranks)
        best = [entry for entry, rank in zip(entries, ranks, strict=True) if rank == least]
        if self.cache.state_of(best[0]) != state.name:
            return best[-1] if self.cache.state_of(best[0]) in state.reached else best[0]
        # The response of this moment, or the last before it. Several of one instant come in their recorded order.
        since = max((entry.since for entry in best if entry.since <= ms - state.changed_ms), default=best[0].since)
        tied = [entry for entry in best if entry.since == since]
        if ms != self._instant:
            self._instant, self._repeats = ms, Counter()
        self._repeats[best[0].key] += 1
        return tied[min(self._repeats[best[0].key], len(tied)) - 1]


def _is_asset(entry: Entry, signature: Signature) -> bool:
    """Whether the response is static, and so fits any state. A script that is asked for as JSONP is data."""
    exchange = entry.exchange
    jsonp = any(is_callback(field.name, field.value) for field in signature.volatile)
    return is_static(exchange.request, exchange.status, exchange.headers) and not jsonp and entry.role != "write"
