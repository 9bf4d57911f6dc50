"""The lookups in a snapshot that replay repeats, kept in memory."""

from collections import Counter
from functools import lru_cache

from cachetools import LRUCache, cached

from weblica.core.exchange import Body
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.entries import Entry
from weblica.snapshots.format.reader import Snapshot

CACHED_BYTES = 96 << 20

# A body is named by its hash, so all snapshots share one budget. Each costs a kilobyte more than its length, which
# bounds the number of small ones. One that exceeds the budget is kept alone.
_bodies: LRUCache[Body, bytes] = LRUCache(CACHED_BYTES, lambda content: min(len(content) + 1024, CACHED_BYTES))


class SnapshotCache:
    """An open snapshot with memoized lookups. All episodes of that snapshot share one, so it holds no episode's state."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.started = snapshot.manifest.started.timestamp()
        self.signature = lru_cache(maxsize=2048)(snapshot.rules.signature)
        self.with_key = lru_cache(maxsize=2048)(snapshot.index.with_key)
        self.in_visit = lru_cache(maxsize=4)(snapshot.index.in_visit)
        self.writes = lru_cache(maxsize=1024)(snapshot.index.writes)
        self.state = lru_cache(maxsize=2048)(self._state)

    def _state(self, visit: int, count: int) -> Counter[str]:
        """The first `count` writes of a visit."""
        return Counter(self.writes(visit)[:count])

    def state_of(self, entry: Entry) -> Counter[str]:
        """The writes that its visit had made before this recording."""
        return self.state(entry.exchange.visit, entry.state)

    def name_of(self, write: Entry) -> str:
        """The name under which a recorded write is added to the state."""
        return self.writes(write.exchange.visit)[write.state]

    def began_at(self, entry: Entry) -> float:
        """The page's clock at the start of the recording's visit, in seconds since 1970."""
        return self.snapshot.manifest.setting_of(entry.exchange.visit).started.timestamp()

    def asked_at(self, entry: Entry) -> float:
        """The page's clock when the request was recorded, in seconds since 1970."""
        return self.began_at(entry) + entry.exchange.asked.ms / 1000

    @cached(_bodies, key=lambda self, body: body)
    def body(self, body: Body) -> bytes:
        return read_body(self.snapshot, body)
