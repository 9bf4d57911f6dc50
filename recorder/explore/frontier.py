"""Decides which page to open next."""

import heapq
import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit


@dataclass(frozen=True)
class FrontierEntry:
    """A page to open, `depth` links from the start."""

    url: str
    depth: int = 0
    parent: str | None = None
    """A page that links to it."""


def page_address(url: str) -> str:
    """The address without its fragment, unless that is a route of a single-page app."""
    address, _, fragment = url.partition("#")
    return url if fragment.startswith(("/", "!")) else address


def kind_of(url: str) -> str:
    """One name for the addresses that probably show one template: `/item/7?page=2` is `/item/*?page`."""
    parts = urlsplit(url)
    segments = [re.sub(r"\d+", "0", each) for each in f"{parts.path}/{parts.fragment}".split("/") if each]
    general = ["*" if place and "0" in each else each for place, each in enumerate(segments)]
    if len(segments) > 1:
        general[-1] = "*" + "".join(re.findall(r"\.[a-z]+$", segments[-1]))
    return f"/{'/'.join(general)}?{'&'.join(sorted({name for name, _ in parse_qsl(parts.query, True)}))}"


class Frontier:
    """The pages still to open. Breadth first, but each doubling of the pages taken from one kind adds a level.

    So a calendar or a product list that never ends cannot use up the budget.
    """

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._waiting: dict[str, list[tuple[int, int, FrontierEntry]]] = defaultdict(list)
        self._taken: Counter[str] = Counter()

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, entry: FrontierEntry) -> None:
        """Queues a page, unless it has been queued before."""
        if entry.url not in self._seen:
            self._seen.add(entry.url)
            heapq.heappush(self._waiting[kind_of(entry.url)], (entry.depth, len(self._seen), entry))

    def take(self) -> FrontierEntry:
        kind = min(self._waiting, key=self._rank)
        entry = heapq.heappop(self._waiting[kind])[2]
        self._taken[kind] += 1
        if not self._waiting[kind]:
            del self._waiting[kind]
        return entry

    def _rank(self, kind: str) -> tuple[float, int]:
        depth, order, _ = self._waiting[kind][0]
        return depth + math.log2(1 + self._taken[kind]), order
