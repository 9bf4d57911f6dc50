"""Coverage: the chance that a task of three moves, begun on one of the flows' screens, meets no miss."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from statistics import fmean
from typing import NamedTuple

from weblica.cache.replay.matcher import Match, NoMatch
from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.core.exchange import Body, media_type
from weblica.core.observation import Mark
from weblica.core.traffic import Miss
from weblica.http.values import LARGEST_SEARCHED
from weblica.recorder.coverage.moves import Kind, Move, Moves
from weblica.recorder.coverage.visitor import OfflineVisitor, page_request
from weblica.recorder.lab.lab import spread
from weblica.recorder.lab.pages import Link, Page, read_page
from weblica.snapshots.format.entries import Entry, count_writes
from weblica.snapshots.format.reader import Snapshot

MOVES = 3
LINK_SHARE = 2 / 3
"""How many of a task's moves follow a link, on a page that offers more. The other kinds share the rest."""
_ASKED = 12
"""How many moves of each kind are looked up on a page beyond the flows' screens."""
_FOLLOWED = 3
"""How many moves of each kind are followed to their page."""


class Screen(NamedTuple):
    """What a flow showed after one step."""

    url: str
    html: str
    marks: Sequence[Mark]
    misses: Sequence[Miss]


@dataclass
class PageCoverage:
    """What one page of the flows offers, and which of that misses in a state in which a flow showed it."""

    url: str
    links: int = 0
    """The number of distinct addresses on the site that it links to."""
    missing_links: list[str] = field(default_factory=list)
    missing_requests: list[str] = field(default_factory=list)
    """The page's own requests that missed."""
    other_controls: int = 0
    """The number of buttons and fields on its screens."""
    actions: int = 0
    """The number of searches, choices and writes that were looked up."""
    missing_actions: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    """Why each missing link and action misses."""
    after_writes: int = 0
    """The fewest writes after which the snapshot has this page."""


@dataclass(frozen=True)
class _Arrival:
    """Where a move has led. A response that is no page ends the task."""

    visitor: OfflineVisitor
    page: Callable[[], Page | None]
    """Few pages are followed, so each is read only then."""


class Coverage:
    """Looks up the moves on each screen that a check replays, and on the pages behind them. Nothing is clicked."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._cache = SnapshotCache(snapshot)
        self._moves = Moves(self._cache)
        self._read = lru_cache(maxsize=512)(self._read_page)
        self._reach: dict[tuple[str, str, int], float] = {}
        """By address, state and the number of moves to go."""
        self._screens: set[tuple[str, str]] = set()
        """The address and state of each that has been judged."""
        self._chances: list[float] = []
        self._weights: list[float] = []
        self._verdicts: dict[str, dict[tuple[bool, str], str]] = defaultdict(dict)
        """By page, and by whether a move is a link and its name: why it missed on any screen, or else nothing."""
        self._controls: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self._missed: dict[str, set[str]] = defaultdict(set)

    @property
    def share(self) -> float:
        """1 if there is nothing to do."""
        return fmean(self._chances, self._weights) if self._chances else 1.0

    @property
    def pages(self) -> list[PageCoverage]:
        return [self._page(url, verdicts) for url, verdicts in self._verdicts.items()]

    def add(self, visit: int | None, screens: Sequence[Screen]) -> None:
        """Adds the screens of one run of a flow. A flow that is not a stored `visit` is taken to make no writes."""
        by_step: dict[int, list[Entry]] = defaultdict(list)
        for entry in self._cache.in_visit(visit) if visit is not None else ():
            by_step[entry.exchange.asked.step].append(entry)
        self._moves.choose_queries(screen.html for screen in screens)
        visitor = OfflineVisitor.fresh(self._cache)
        shown = set()
        for step, screen in enumerate(screens):
            visitor = visitor.after(by_step[step])
            url = _document(screen.url)
            self._missed[url] |= {f"{miss['method']} {miss['url']}" for miss in screen.misses}
            self._controls[url] |= {(mark.role, mark.name) for mark in screen.marks if not _is_link(mark)}
            shown.add(place := (url, visitor.matcher.state.name))
            if place in self._screens or not url.startswith("http"):
                continue
            self._screens.add(place)
            followed = {_document(later.url) for later in screens[step + 1 :] if not later.misses}
            if (chance := self._from_screen(visitor, _page_of(screen), followed)) is not None:
                self._chances.append(chance)
                self._weights.append(1 / len(shown))  # every task sees the first screen, and few keep to the flow

    def _from_screen(self, visitor: OfflineVisitor, page: Page, followed: set[str]) -> float | None:
        """Looks up every move. A script may show a link's page with no request, as it did for those `followed`."""
        verdicts = self._verdicts[page.url]
        arrivals: dict[Kind, list[_Arrival | None]] = defaultdict(list)
        for move in self._moves.on(page):
            reason, arrival = "", None
            try:
                arrival = self._make(visitor, page, move)
            except NoMatch as why:
                if move.name in followed and not why.nearest:
                    arrival = _Arrival(visitor, lambda: None)
                else:
                    reason = self._reason(why, visitor)
            key = move.name.startswith("http"), move.name
            verdicts[key] = verdicts.get(key) or reason
            arrivals[move.kind].append(arrival)
        return self._chance(arrivals, MOVES - 1) if arrivals else None

    def _chance(self, arrivals: dict[Kind, list[_Arrival | None]], to_go: int) -> float:
        """The chance that one of these moves holds, and `to_go` more after it."""
        chances = {}
        for kind, listed in arrivals.items():
            held = [arrival for arrival in listed if arrival]
            onward = [self._from_page(arrival, to_go) for arrival in spread(held, _FOLLOWED)]
            chances[kind] = len(held) / len(listed) * fmean(onward or [0])
        by_link = chances.pop("link", None)
        if not chances:
            return 1 if by_link is None else by_link
        others = fmean(chances.values())
        return others if by_link is None else LINK_SHARE * by_link + (1 - LINK_SHARE) * others

    def _from_page(self, arrival: _Arrival, to_go: int) -> float:
        visitor = arrival.visitor
        if not to_go or not (page := arrival.page()):
            return 1
        if (place := (page.url, visitor.matcher.state.name, to_go)) not in self._reach:
            by_kind: dict[Kind, list[Move]] = defaultdict(list)
            for move in self._moves.on(page):
                by_kind[move.kind].append(move)
            arrivals = {
                kind: [self._try(visitor, page, move) for move in spread(moves, _ASKED)]
                for kind, moves in by_kind.items()
            }
            self._reach[place] = self._chance(arrivals, to_go - 1)
        return self._reach[place]

    def _try(self, visitor: OfflineVisitor, page: Page, move: Move) -> _Arrival | None:
        with suppress(NoMatch):
            return self._make(visitor, page, move)
        return None

    def _make(self, visitor: OfflineVisitor, page: Page, move: Move) -> _Arrival:
        """Raises NoMatch if the move misses, or if the data of the page that it leads to does."""
        for request in move.requests[:-1]:
            with suppress(NoMatch):
                return self._arrive(*visitor.send(request), page, move)
        return self._arrive(*visitor.send(move.requests[-1]), page, move)

    def _arrive(self, visitor: OfflineVisitor, match: Match, origin: Page, move: Move) -> _Arrival:
        exchange = match.entry.exchange
        if not match.mapped.request.is_navigation:
            return _Arrival(visitor, partial(self._stored_page, move.address) if move.address else lambda: origin)
        for request in self._moves.loaded_by(exchange.request.url):
            try:
                visitor.send(request)
            except NoMatch as why:
                if why.in_other_states:
                    raise NoMatch(f"its data from {request.url} misses in this state", why.nearest) from None
        return _Arrival(visitor, partial(self._html_of, match.entry))

    def _stored_page(self, url: str) -> Page | None:
        """The page at this address in whatever state, which tells what a script would show there."""
        return next(filter(None, map(self._html_of, self._recordings(url))), None)

    def _recordings(self, url: str) -> list[Entry]:
        return self._cache.entries(self._cache.signature(page_request(url, "")).key).recorded

    def _html_of(self, entry: Entry) -> Page | None:
        exchange = entry.exchange
        is_page = media_type(exchange.headers) == "text/html" and exchange.body.size <= LARGEST_SEARCHED
        return self._read(exchange.request.url, exchange.body) if is_page else None

    def _read_page(self, url: str, body: Body) -> Page:
        return read_page(url, self._cache.body(body).decode(errors="replace"))

    def _reason(self, why: NoMatch, visitor: OfflineVisitor) -> str:
        reached = visitor.matcher.state.reached
        if not why.in_other_states or any(self._cache.state_of(entry) in reached for entry in why.in_other_states):
            return why.reason
        writes = min(map(self._writes_before, why.in_other_states))
        return f"it was recorded only after {writes} write{'s' * (writes != 1)} that had not been made"

    def _writes_before(self, entry: Entry) -> int:
        return count_writes(self._cache.states(entry.exchange.visit)[: entry.state + 1])

    def _page(self, url: str, verdicts: dict[tuple[bool, str], str]) -> PageCoverage:
        shown = (entry for entry in self._recordings(url) if entry.exchange.status // 100 == 2)
        return PageCoverage(
            url=url,
            links=sum(is_link for is_link, _ in verdicts),
            missing_links=[name for (is_link, name), reason in verdicts.items() if is_link and reason],
            missing_requests=sorted(self._missed[url]),
            other_controls=len(self._controls[url]),
            actions=sum(not is_link for is_link, _ in verdicts),
            missing_actions=[name for (is_link, name), reason in verdicts.items() if not is_link and reason],
            reasons={name: reason for (_, name), reason in verdicts.items() if reason},
            after_writes=min(map(self._writes_before, shown), default=0),
        )


def _page_of(screen: Screen) -> Page:
    """The screen as a page. Its marks also have the links in frames and shadow trees."""
    page = read_page(_document(screen.url), screen.html)
    marked = (mark for mark in screen.marks if _is_link(mark) and "#" not in (mark.url or ""))
    return replace(page, links=(*page.links, *(Link(mark.url or "", mark.name, "a") for mark in marked)))


def _is_link(mark: Mark) -> bool:
    return bool(mark.url and mark.url.startswith("http") and not mark.url.endswith("#"))


def _document(url: str) -> str:
    return url.partition("#")[0]
