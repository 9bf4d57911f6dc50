"""The lookups in a snapshot that replay repeats, kept in memory."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import IO

from cachetools import LRUCache, cached

from weblica.core.actions import Fill, Type
from weblica.core.exchange import Body
from weblica.http.batches import batch_of_one, is_batch, queries_in
from weblica.http.findings import Effect, Join
from weblica.snapshots.format.entries import START, Entry
from weblica.snapshots.format.reader import Snapshot

CACHED_BYTES = 96 << 20

# A body is named by its hash, so all snapshots share one budget. Each costs a kilobyte more than its length, which
# bounds the number of small ones. One that exceeds the budget is kept alone.
_bodies: LRUCache[Body, bytes] = LRUCache(CACHED_BYTES, lambda content: min(len(content) + 1024, CACHED_BYTES))


MOST_SHARED = 8
"""How many grown recordings of one request in one state are offered. They differ in little but their referrers."""


@dataclass
class KeyEntries:
    """The recordings with one key, sorted so that no look-up takes longer as the snapshot grows."""

    recorded: list[Entry] = field(default_factory=list)
    by_visit: dict[int, list[Entry]] = field(default_factory=dict)
    """Those of each grown visit."""
    shared: dict[str | None, list[Entry]] = field(default_factory=dict)
    """Those of them that any episode may get, by their state. None is any state."""


class SnapshotCache:
    """An open snapshot with memoized lookups. All episodes of that snapshot share one, so it holds no episode's state."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.manifest = snapshot.manifest
        self.grown = {visit.grown.name: number for number, visit in enumerate(self.manifest.visits) if visit.grown}
        """By its name, the number of each grown visit."""
        self.started = snapshot.manifest.started.timestamp()
        self.signature = lru_cache(maxsize=2048)(snapshot.rules.signature)
        self.entries: Callable[[str], KeyEntries] = lru_cache(maxsize=2048)(self.stored_entries)
        self.in_visit = lru_cache(maxsize=4)(snapshot.index.in_visit)
        self.batched_queries = lru_cache(maxsize=16)(self._batched_queries)
        self.states: Callable[[int], tuple[str, ...]]
        self.states = lru_cache(maxsize=4096)(lambda visit: (START, *snapshot.index.writes(visit)))
        """The names of the states that a visit went through."""
        self.cookies = {cookie.name: cookie for cookie in snapshot.rules.findings.cookies}
        self._joins = {join.visit: join for join in snapshot.rules.findings.joins}

    def stored_entries(self, key: str) -> KeyEntries:
        entries = KeyEntries()
        for entry in self.snapshot.index.with_key(key):
            self.file(entry, entries)
        return entries

    def file(self, entry: Entry, entries: KeyEntries) -> None:
        visit = entry.exchange.visit
        if not self.manifest.grown_of(visit):
            return entries.recorded.append(entry)
        entries.by_visit.setdefault(visit, []).append(entry)
        if self.is_shared(entry):
            alike = entries.shared.setdefault(None if entry.fits_any_state else self.state_of(entry), [])
            if len(alike) < MOST_SHARED or alike[-1].exchange.visit == visit:
                alike.append(entry)

    def is_shared(self, entry: Entry) -> bool:
        """Whether a grown recording may serve an episode that does not follow its visit."""
        grown = self.manifest.grown_of(entry.exchange.visit)
        return bool(
            grown and (grown.shares(entry.exchange.asked.step) or (entry.fits_any_state and not grown.is_private))
        )

    @cached_property
    def typed_texts(self) -> frozenset[str]:
        """All that the flows typed."""
        actions = (step.action for visit in self.manifest.visits if visit.flow for step in visit.flow.steps)
        return frozenset(action.text.strip() for action in actions if isinstance(action, Fill | Type))

    @cached_property
    def effects(self) -> dict[tuple[str, str, str], list[Effect]]:
        """By the state that it is about, the earlier state that it compares with, and the kind of read."""
        found: dict[tuple[str, str, str], list[Effect]] = {}
        for effect in self.snapshot.rules.findings.effects:
            since = START if effect.since is None else self.states(effect.since)[-1]
            for kind in effect.kinds:
                found.setdefault((self.states(effect.visit)[-1], since, kind), []).append(effect)
        return found

    def _batched_queries(self, address: str) -> dict[str, dict[Entry, tuple[int, int]]]:
        """By key, each GraphQL query of a batch to this address as a batch of one, with its place and their number."""
        found: dict[str, dict[Entry, tuple[int, int]]] = {}
        for entry in sorted(self.snapshot.index.at_address(address), key=lambda entry: entry.id):
            is_offered = is_batch(entry.exchange.request) and not self.manifest.grown_of(entry.exchange.visit)
            queries = queries_in(entry.exchange.request) if is_offered else []
            for place, request in enumerate(map(batch_of_one, queries)):
                key = self.snapshot.rules.signature(request).key
                alone = replace(entry, key=key, exchange=replace(entry.exchange, request=request))
                found.setdefault(key, {})[alone] = place, len(queries)
        return found

    def state_of(self, entry: Entry) -> str:
        """The state in which it was recorded."""
        return self.states(entry.exchange.visit)[entry.state]

    def state_after(self, write: Entry) -> str:
        return self.states(write.exchange.visit)[write.state + 1]

    def joins_before(self, entry: Entry) -> frozenset[Join]:
        """The joins on the way to the state in which it was recorded."""
        return self._joins_until(entry.exchange.visit, entry.state)

    def joins_by(self, write: Entry) -> frozenset[Join]:
        return self._joins_until(write.exchange.visit, write.state + 1) - self.joins_before(write)

    def _joins_until(self, visit: int, writes: int) -> frozenset[Join]:
        if not self._joins:
            return frozenset()
        path = self.states(visit)[: writes + 1]
        joined = (earlier for earlier in self.manifest.lineage(visit) if earlier in self._joins)
        return frozenset(self._joins[each] for each in joined if path[: len(self.states(each))] == self.states(each))

    def visitor_of(self, entry: Entry) -> int:
        """The visit whose made-up ids the recording has."""
        return self.manifest.visitor_of(entry.exchange.visit)

    def began_at(self, entry: Entry) -> float:
        """The page's clock at the start of the recording's visit, in seconds since 1970."""
        return self.manifest.setting_of(entry.exchange.visit).started.timestamp()

    def asked_at(self, entry: Entry) -> float:
        """The page's clock when the request was recorded, in seconds since 1970."""
        return self.began_at(entry) + entry.exchange.asked.ms / 1000

    @cached(_bodies, key=lambda self, body: body)
    def body(self, body: Body) -> bytes:
        with self.open_body(body) as file:
            return file.read()

    def open_body(self, body: Body) -> IO[bytes]:
        return self.snapshot.open_body(body)

    def check_body(self, body: Body) -> None:
        self.snapshot.check_body(body)
