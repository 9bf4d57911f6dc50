"""An open snapshot, with what all of its episodes look up again and again."""

from collections import Counter
from functools import lru_cache

from cachetools import LRUCache

from weblica.core.exchange import Body
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.entries import Entry
from weblica.snapshots.format.reader import Snapshot

CACHED_BYTES = 96 << 20

# A body is named by its hash, so all snapshots share one budget. Each costs a kilobyte more than its length, which
# bounds the number of small ones. One that exceeds the budget is kept alone.
_bodies: LRUCache[Body, bytes] = LRUCache(CACHED_BYTES, lambda content: min(len(content) + 1024, CACHED_BYTES))


class SnapshotCache:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.rules, self.index = snapshot, snapshot.rules, snapshot.index
        self.started = snapshot.manifest.started.timestamp()
        self.signature = lru_cache(maxsize=2048)(self.rules.signature)
        self.with_key = lru_cache(maxsize=2048)(self.index.with_key)
        self.in_visit = lru_cache(maxsize=4)(self.index.in_visit)
        self.writes = lru_cache(maxsize=1024)(self.index.writes)
        self.state = lru_cache(maxsize=2048)(self._state)

    def _state(self, visit: int, count: int) -> Counter[str]:
        """The first `count` writes of a visit."""
        return Counter(self.writes(visit)[:count])

    def state_of(self, entry: Entry) -> Counter[str]:
        return self.state(entry.exchange.visit, entry.state)

    def name_of(self, write: Entry) -> str:
        """What a write adds to the state."""
        return self.writes(write.exchange.visit)[write.state]

    def began_at(self, entry: Entry) -> float:
        """What the page's clock showed at the start of its visit."""
        return self.snapshot.manifest.setting_of(entry.exchange.visit).started.timestamp()

    def asked_at(self, entry: Entry) -> float:
        """What the page's clock showed when the request was recorded."""
        return self.began_at(entry) + entry.exchange.asked.ms / 1000

    def body(self, body: Body) -> bytes:
        try:
            return _bodies[body]
        except KeyError:
            _bodies[body] = read_body(self.snapshot, body)
            return _bodies[body]
