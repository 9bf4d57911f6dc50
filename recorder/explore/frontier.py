"""Decides which page to open next."""

import heapq
import itertools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from weblica.http.kinds import page_kind
from weblica.recorder.lab.state import KnownState

FEW = 4
"""So many pages of one kind may be a row of tabs rather than a list of items."""


@dataclass(frozen=True)
class FrontierEntry:
    """A page to open, `depth` links from the start."""

    url: str
    depth: int = 0
    parent: str | None = None
    """A page that links to it."""
    found_in: KnownState | None = None
    """The state in which that page did."""


class Frontier:
    """The pages still to open. Breadth first, but after a few, each doubling of the pages taken from one kind adds a level.

    So a calendar or a product list that never ends cannot use up the budget.
    """

    def __init__(self) -> None:
        self._seen: dict[str, FrontierEntry] = {}
        self._numbers = itertools.count()
        self._waiting: dict[str, list[tuple[int, int, FrontierEntry]]] = defaultdict(list)
        self._taken: Counter[str] = Counter()

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, entry: FrontierEntry) -> None:
        """Queues a page, unless it has been queued before and no deeper."""
        if entry.url not in self._seen or entry.depth < self._seen[entry.url].depth:
            self._seen[entry.url] = entry
            heapq.heappush(self._waiting[page_kind(entry.url)], (entry.depth, next(self._numbers), entry))

    def put_back(self, entry: FrontierEntry) -> None:
        """Queues a page, whether it has been taken before or not."""
        self._seen.pop(entry.url, None)
        self.add(entry)

    def entry_of(self, url: str) -> FrontierEntry | None:
        return self._seen.get(url)

    def start_again(self) -> None:
        """Queues every page that was ever queued, for a state in which it may not have been opened."""
        entries, self._seen = self._seen.values(), {}
        self._waiting.clear()
        for entry in entries:
            self.add(entry)

    def count(self, entry: FrontierEntry) -> None:
        """Counts a page that was taken against its kind."""
        self._taken[page_kind(entry.url)] += 1

    def take(self) -> FrontierEntry:
        kind = min(self._waiting, key=self._rank)
        entry = heapq.heappop(self._waiting[kind])[2]
        if not self._waiting[kind]:
            del self._waiting[kind]
        return entry

    def _rank(self, kind: str) -> tuple[float, int]:
        depth, order, _ = self._waiting[kind][0]
        return depth + math.log2(1 + self._taken[kind] / FEW), order
