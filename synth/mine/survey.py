"""Walks a snapshot as one visitor would, and notes each page with the clicks that lead to it."""

import re
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from itertools import zip_longest
from urllib.parse import parse_qsl, urlsplit

from weblica.cache.guards.writes import get_may_write
from weblica.core.actions import Action, Fill, Goto, Press, Select
from weblica.core.checks import RequestPattern
from weblica.core.errors import EnvError
from weblica.core.progress import Progress
from weblica.core.task import Task
from weblica.http.kinds import page_address, page_kind, template_of
from weblica.rollout.proof.outcome import write_of
from weblica.rollout.proof.walkthrough import Walkthrough
from weblica.snapshots.format.reader import Snapshot
from weblica.synth.mine.outline import Link, Outline, read_outline

DEEPEST = 4
"""How many links from the start."""
MOST_BOXES = 5
MOST_OPTIONS = 5
_DRAWN = re.compile(r"\d{9}|[0-9a-f]{16}")
_WORD = re.compile(r"[^\W\d_]{4,}")


@dataclass(frozen=True)
class Recorded:
    """What a snapshot has in any state. Nothing else is worth trying."""

    urls: frozenset[str]
    words: frozenset[str]
    """The values in its requests' queries, in lower case."""
    written_from: frozenset[str]
    """The pages on which writes were made."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Recorded":
        urls, words, written_from = set[str](), set[str](), set[str]()
        for entry in snapshot.index.entries():
            request = entry.exchange.request
            if entry.role == "write":
                written_from.update(value for name, value in request.headers if name.lower() == "referer")
            elif request.method == "GET":
                urls.add(request.url)
                words.update(value.lower() for _, value in parse_qsl(urlsplit(request.url).query))
        return cls(frozenset(urls), frozenset(words), frozenset(written_from))


@dataclass(frozen=True, eq=False)
class Place:
    """A page, and the way to it from the visitor's start."""

    url: str
    outline: Outline
    route: tuple[Action, ...] = ()
    parent: "Place | None" = None
    label: str = ""
    """That of the link or the option that leads here from the parent."""
    query: str = ""
    """What was searched for on the parent."""
    depth: int = 0


@dataclass
class Survey:
    """The pages of a visitor who starts as the task `start` does. Its size follows from the `count` of tasks."""

    start: Task
    recorded: Recorded
    count: int
    progress: Progress
    places: dict[str, Place] = field(default_factory=dict)
    """By address, the start first."""
    searches: list[Place] = field(default_factory=list)
    harmless: dict[str, RequestPattern] = field(default_factory=dict)
    """The POSTs that these pages sent only to read."""
    _walk: Walkthrough | None = None
    _open: AsyncExitStack = field(default_factory=AsyncExitStack)

    async def run(self) -> None:
        """Raises EnvError if the start page or the setup fails."""
        async with self._open:
            walk = await self._begin()
            first = Place(page_address(walk.seen.url), await read_outline(walk.session))
            self.places[first.url] = first
            await self._follow_links(first)
            await self._choose_options()
            await self._search()

    async def _follow_links(self, first: Place) -> None:
        """Breadth first, and only so many of each kind of page."""
        waiting, tried, kinds = deque([first]), {first.url}, Counter[str]()
        while waiting and len(self.places) < max(60, 2 * self.count):
            parent = waiting.popleft()
            for link in parent.outline.links:
                url = page_address(link.url)
                if url in tried or kinds[page_kind(url)] >= max(8, self.count // 3) or not self._may_follow(link):
                    continue
                tried.add(url)
                place = await self._visit([Goto(url=url)], parent, link.steps, link.label)
                if place and place.url not in self.places:
                    kinds[page_kind(url)] += 1
                    self.places[place.url] = place
                    waiting += [place] if place.depth < DEEPEST else []

    def _may_follow(self, link: Link) -> bool:
        is_recorded = link.url.partition("#")[0] in self.recorded.urls
        is_stable = not _DRAWN.search(link.url)  # or another instance of the site would not have it
        return bool(link.label) and is_recorded and is_stable and not get_may_write(link.url, as_page=True)

    async def _choose_options(self) -> None:
        with_lists = [place for place in self.places.values() if place.outline.lists]
        for parent in with_lists[: max(4, self.count // 8)]:
            for choices in parent.outline.lists[:2]:
                for option in choices.options[:MOST_OPTIONS]:
                    steps = [Select(selector=choices.selector, value=option)]
                    place = await self._visit([Goto(url=parent.url), *steps], parent, steps, option)
                    if not place or place.url == parent.url:
                        break
                    self.places.setdefault(place.url, place)

    async def _search(self) -> None:
        boxes: dict[tuple[str, str], tuple[Place, str]] = {}
        for place in self.places.values():
            for box in place.outline.search_boxes:
                if not place.parent or box not in place.parent.outline.search_boxes:
                    boxes.setdefault((box, template_of(place.url)), (place, box))
        for number, (parent, box) in enumerate(list(boxes.values())[:MOST_BOXES], 1):
            for query in self._queries(parent)[: max(4, self.count // 3 // number)]:
                steps: list[Action] = [Fill(selector=box, text=query), Press(key="Enter")]
                if results := await self._visit([Goto(url=parent.url), *steps], parent, steps, query=query):
                    self.searches.append(results)

    def _queries(self, parent: Place) -> list[str]:
        """Words of the site's titles and of its prose, in turn, whose searches are recorded."""
        places = [parent, *self.places.values()]
        labels = ([link.label for link in place.outline.links if link.row] for place in places)
        titles = (label for listed in labels for label in sorted(listed, key=len, reverse=True))
        cells = (
            cell for place in places if place.outline.table for row in place.outline.table.rows for cell in row.cells
        )
        items_first = sorted(places, key=lambda place: place.label.casefold() not in place.outline.heading.casefold())
        prose = (passage.text for place in items_first for passage in place.outline.prose)
        lists = [
            dict.fromkeys(word for text in texts for word in _WORD.findall(text.lower()))
            for texts in (cells, titles, prose)
        ]
        known = [[word for word in words if word in self.recorded.words] for words in lists]
        return list(dict.fromkeys(word for words in zip_longest(*known) for word in words if word))

    async def _visit(
        self, actions: Sequence[Action], parent: Place, steps: Sequence[Action], label: str = "", query: str = ""
    ) -> Place | None:
        """The page that the actions lead to, if replay shows it whole. A task gets there by the `steps`."""
        walk = self._walk or await self._begin()
        del walk.moments[1:], walk.taken[:]
        try:
            errors = [await walk.attempt(action) for action in actions]
        except EnvError:  # the page hangs or crashes
            await self._end()
            return None
        self.progress(f"Surveying page {len(self.places) + len(self.searches)}: {walk.seen.url}")
        if any(moment.writes for moment in walk.moments[1:]):
            await self._end()
            return None
        fidelity = walk.session.fidelity
        if any(errors) or any(moment.has_left_snapshot for moment in walk.moments[1:]) or fidelity.status >= 400:
            return None
        for sent in (sent for moment in walk.moments[1:] for sent in moment.result.report.requests):
            if sent.method != "GET" and sent.kind != "other":
                pattern = write_of(sent, walk).without_texts().pattern()
                self.harmless[pattern.model_dump_json()] = pattern
        outline = await read_outline(walk.session)
        url, route = page_address(walk.seen.url), (*parent.route, *steps)
        is_page = bool(outline.links)  # and no file that the browser merely shows
        return Place(url, outline, route, parent, label, query, parent.depth + 1) if is_page else None

    async def _end(self) -> None:
        self._walk = None
        await self._open.aclose()

    async def _begin(self) -> Walkthrough:
        self._walk = await self._open.enter_async_context(Walkthrough.begin(self.start))
        return self._walk
