"""Explores a site: follows its links from state to state, in the browser or, where that is enough, without it."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from urllib.parse import urlsplit

from weblica.cache.guards.writes import get_may_write
from weblica.core.actions import Click
from weblica.http.intent import shows_form
from weblica.http.kinds import page_address, page_kind, template_of
from weblica.recorder.explore.companions import Companions
from weblica.recorder.explore.controls import Control
from weblica.recorder.explore.exercise import Exerciser
from weblica.recorder.explore.frontier import Frontier, FrontierEntry
from weblica.recorder.explore.links import LinkClicker
from weblica.recorder.explore.looks import QUIET_PAGES, Looks
from weblica.recorder.explore.visitor import Visitor
from weblica.recorder.lab.chances import chances
from weblica.recorder.lab.lab import Lab
from weblica.recorder.lab.pages import Link, Page, read_page
from weblica.recorder.lab.state import KnownState
from weblica.recorder.reading.choices import is_view_of
from weblica.recorder.reading.searches import SearchBox, boxes_of_addresses
from weblica.recorder.reading.traces import Disturbed, Witness

WATCHED_PAGES = 2
"""How many pages of a kind are followed by a look at whether they changed anything. On an app, all that are explored."""

_BATCH = 10
"""How many nearby pages are fetched before their own links count."""
_LEAST_CHANCE = 0.002
_SCREEN = -1
"""The depth of a flow's own screen."""
_UNKNOWN_DEPTH = 2
_DETOUR = 3
"""How many levels deeper an unlikely page counts."""
_FOR_MACHINES = re.compile(r"[./](rss|atom|xml|json|txt|patch|diff|bundle|ics|csv)(/|$)")
_LARGE_FILE = re.compile(r"\.(zip|gz|tgz|bz2|xz|zst|7z|rar|tar|iso|dmg|exe|msi|deb|rpm|apk|whl|mp4|mkv|mov|avi)$")


@dataclass(frozen=True)
class Writer:
    """A control that was left alone because it may write."""

    state: KnownState
    page: str
    control: Control


class Explorer:
    """A crawl that goes on from state to state. Call `enter` before anything else."""

    _state: KnownState
    _witness: Witness

    def __init__(self, lab: Lab, recorded: Container[str] = ()) -> None:
        """Pages that are `recorded` already are only passed through, and cost nothing."""
        self._lab = lab
        self._recorded = recorded
        self._frontier = Frontier()
        self._clicker = LinkClicker(lab.site)
        self._exerciser = Exerciser(lab)
        self.looks = Looks(lab)
        self.companions = Companions(lab)
        self.pages = 0
        self.writers: dict[tuple[str, str], Writer] = {}
        self.search_boxes: list[SearchBox] = []
        """Those that a script answers, until somebody takes them."""
        self._done: dict[KnownState, set[str]] = defaultdict(set)
        self._starts: set[str] = set()
        self._changed: set[str] = set()
        """Pages that may be known from an earlier state, but are worth rendering in this one."""
        self._rendered_again: Counter[str] = Counter()
        """How many of those have been, by template."""
        self._watched: Counter[str] = Counter()
        self._alarms: Counter[str] = Counter()
        self._disturbing: set[str] = set()
        """The kinds of page whose opening has changed another."""
        self._left_alone: set[str] = set()

    @property
    def left_alone(self) -> set[str]:
        """The addresses that were left alone because they may write, and that no other link led to."""
        return {url for url in self._left_alone if not any(page_address(url) in done for done in self._done.values())}

    def enter(self, state: KnownState, witness: Witness) -> None:
        """Goes on in this state, with every page that was not opened on the way to it."""
        self._state, self._witness = state, witness
        self._changed.clear()
        self._rendered_again.clear()
        self._frontier.start_again()

    def forget(self) -> None:
        """Begins anew, since what was recorded has been taken back."""
        self._done.clear()
        self.pages = 0

    def start_at(self, url: str) -> None:
        """The user has named this page, so robots.txt has no say."""
        self._starts.add(page_address(url))
        self._frontier.add(FrontierEntry(page_address(url)))

    def take_screen(self, url: str, controls: Iterable[Control], may_reopen: bool) -> None:
        """Puts a flow's screen and its links before everything else."""
        entry = FrontierEntry(url, _SCREEN, found_in=self._state)
        if may_reopen:
            self._changed.add(url)
            self._frontier.put_back(entry)
        self._take_controls(controls, url, entry)

    def take_page(self, page: Page) -> None:
        """Takes up a page that has been recorded with no browser."""
        entry = self._frontier.entry_of(page.url)
        if entry and not self.looks.is_quiet(page):
            self._changed.add(page.url)
            self._frontier.put_back(entry)
        self._take_controls(self.looks.judged_links(page), page.url, entry or FrontierEntry(page.url, _UNKNOWN_DEPTH))

    async def explore(self, visitor: Visitor, budget: int, deadline: float) -> None:
        """Opens up to `budget` new pages, and none after the `deadline`. Raises Disturbed."""
        goal, state = self.pages + budget, self._state
        state.note(visitor.take_exchanges())
        while self._frontier and self.pages < goal and not visitor.unwelcome and time.monotonic() < deadline:
            entry = self._frontier.take()
            if not await self._is_due(entry):
                continue
            if self._is_done(entry.url) and entry.depth != _SCREEN:
                self._rendered_again[template_of(entry.url)] += 1
            reads_before, is_recorded = len(state.reads), entry.url in self._recorded
            if is_recorded or await self._clicker.is_plain(visitor, entry):
                self.pages += 0 if is_recorded else 1
                self._frontier.count(entry)
                self._lab.job.progress(f"Exploring page {self.pages}: {entry.url}")
                if not await self._fetch(entry):
                    await self._render(visitor, entry, only_passing=is_recorded)
            else:
                self._left_alone.add(entry.url)
            state.note(visitor.take_exchanges())
            if self._lab.app or self._is_new_kind(entry.url):
                await self._watch(entry, reads_before, [visitor.visit])

    async def fetch_nearby(self, screen: str, budget: int, seconds: float) -> None:
        """Fetches the likeliest pages around a screen that this state lacks, with no browser. Raises Disturbed."""
        state, deadline = self._state, time.monotonic() + seconds
        tried: set[str] = set()
        while len(tried) < budget and (urls := [*islice(self._lacking(screen, tried), _BATCH)]):
            for url in urls:
                if time.monotonic() > deadline:
                    return
                tried.add(url)
                self._lab.job.progress(f"Fetching nearby: {url}")
                reads_before = len(state.reads)
                await state.add_page(url)
                if self._is_new_kind(url):
                    await self._watch(FrontierEntry(url, parent=screen), reads_before, [])

    async def write(self, visitor: Visitor, budget: int) -> None:
        """Uses up to `budget` of the controls that were left alone because they may write."""
        usable = [each for each in self.writers.values() if each.control.shown and not each.control.signs_out]
        for writer in usable[:budget]:
            control = writer.control
            if control.url and not await self._lab.policy.allows(control.url):
                continue
            self._lab.job.progress(f"Trying {control.name or control.url!r} on {writer.page}")
            shown = await visitor.look() if not visitor.unwelcome and await visitor.open(writer.page) else []
            if any((each.selector, each.name) == (control.selector, control.name) for each in shown):
                visitor.session.limit_writes("new")
                self._left_alone.discard(control.url)
                await visitor.do(Click(selector=control.selector))
                visitor.session.limit_writes("none")

    def _lacking(self, screen: str, tried: Container[str]) -> Iterator[str]:
        """The pages near a screen that replay would miss and that are safe to open, the likeliest first."""
        pages = dict(self._state.known_pages())
        links = {link.url: link for page in pages.values() for link in page.links}
        for url, chance in chances(pages, [screen]).items():
            if chance < _LEAST_CHANCE:
                return
            is_page = url in links and self._lab.policy.is_on_site(url) and not _is_large_file(url)
            is_lacking = is_page and url not in tried and not self._state.serves(url)
            is_safe = is_lacking and page_kind(url) not in self._disturbing and self.looks.is_safe(links[url])
            if is_safe and not self._lab.drawn_values(self._state.reader.page_request(url)):
                yield url

    def _is_done(self, url: str) -> bool:
        return any(url in self._done[state] for state in self._state.lineage())

    async def _is_due(self, entry: FrontierEntry) -> bool:
        url = entry.url
        if not self._is_reachable(entry) or (self._is_done(url) and not self._is_worth_another_look(entry)):
            return False
        if url not in self._starts and not await self._lab.policy.allows(url):
            return False
        if page_kind(url) in self._disturbing or self._lab.opening_may_write(url):
            self._leave_alone(entry)
            return False
        return True

    def _is_worth_another_look(self, entry: FrontierEntry) -> bool:
        url = entry.url
        if url not in self._changed or url in self._done[self._state]:
            return False
        page = self._state.known_pages().get(url)
        is_news = not page or not self.looks.is_quiet(page)
        return entry.depth == _SCREEN or (is_news and self._rendered_again[template_of(url)] < QUIET_PAGES)

    def _leave_alone(self, entry: FrontierEntry) -> None:
        self._left_alone.add(entry.url)
        writer = Writer(self._state, entry.parent or self._lab.site, Control.of_link(Link(entry.url, "", "")))
        self.writers.setdefault(("", entry.url), writer)

    async def _fetch(self, entry: FrontierEntry) -> bool:
        """Records a page with no browser, if it is like those that needed none."""
        state, url = self._state, entry.url
        if not self.looks.is_worth_fetching(url) or self._clicker.opens_in_place(url) or url in self._changed:
            return False
        exchange = None if state.has_page(url) else await state.fetch_page(url)
        page = self._lab.page(exchange) if exchange else state.known_pages().get(url)
        if not page or not self.looks.is_quiet(page):
            return False
        if exchange:
            await state.keep(exchange)
        self._done[state].add(url)
        self.take_page(page)
        return True

    async def _render(self, visitor: Visitor, entry: FrontierEntry, only_passing: bool) -> None:
        lab, state = self._lab, self._state
        is_open = await visitor.open(entry.url)
        url = visitor.url
        is_new = is_open and (entry.url in self._changed or not self._is_done(url))
        self._changed.discard(entry.url)
        self._done[state].update([entry.url, url] if is_open else [entry.url])
        if not is_new:
            return
        self._take_controls(shown := await visitor.look(), url, entry)
        drawn = await visitor.session.page.html()
        if not only_passing:
            await self._clicker.click_siblings(visitor)
            found = await self._exerciser.exercise(visitor)
            self._take_controls(found.controls, url, entry)
            self.search_boxes += [*found.search_boxes, *boxes_of_addresses(state, found.search_pages, url)]
            for target, trigger in found.targets:
                if get_may_write(target, as_page=True, trigger=trigger):
                    self._left_alone.add(target)
                else:
                    self._queue(target, entry)
        known, exchanges = state.known_reads(), visitor.take_exchanges()
        calls = [
            e for e in exchanges if lab.is_own(e) and not e.request.is_navigation and lab.key(e.request) not in known
        ]
        state.note(exchanges)
        if page := state.pages.get(url):
            self.looks.learn_page(page, shown, fetched=len(self.companions.learn(calls)) < len(calls))
        if drawn and not (page and self.looks.is_quiet(page)):  # a script's links and words, but not its forms
            as_drawn = read_page(url, drawn)
            state.pages[url] = replace(
                as_drawn, forms=page.forms if page else (), looks=page.looks if page else as_drawn.looks
            )

    def _is_new_kind(self, url: str) -> bool:
        return self._watched[page_kind(url)] < WATCHED_PAGES

    async def _watch(self, entry: FrontierEntry, reads_before: int, visits: list[int]) -> None:
        """Sees whether opening the page has changed another. If so, it is taken back, and its like are left alone."""
        self._watched[kind := page_kind(entry.url)] += 1
        if not (reads := self._state.reads[reads_before:]):
            return
        try:
            await self._witness.check(reads, entry.url)
        except Disturbed:
            if self._lab.app and not self._lab.opening_may_write(entry.url) and not self._tried_twice(entry):
                self._done[self._state].discard(entry.url)
            else:
                self._disturbing.add(kind)
                self._leave_alone(entry)
            self._state.forget(visits, reads_before)
            raise

    def _tried_twice(self, entry: FrontierEntry) -> bool:
        self._alarms[entry.url] += 1
        return self._alarms[entry.url] > 1

    def _take_controls(self, controls: Iterable[Control], page: str, entry: FrontierEntry) -> None:
        for control in controls:
            if control.consent or control.is_field or (control.url and not self._lab.policy.is_on_site(control.url)):
                continue
            may_write = control.may_write(self._lab.site)
            if control.url:
                self.looks.learn_link(control, may_write)
            if control.url and not may_write:
                self._queue(control.url, entry, page if control.routable else None)
                self._clicker.note(control)
            if control.url and may_write and not control.signs_out:
                self._left_alone.add(control.url)
            if may_write and (control.shown or (control.url and control.signs_out)):
                self.writers.setdefault((control.name, control.url or page), Writer(self._state, page, control))

    def _queue(self, url: str, source: FrontierEntry, parent: str | None = None) -> None:
        if self._lab.policy.is_on_site(url) and not _is_large_file(url):
            depth = source.depth + 1 + (_DETOUR if self._is_detour(page_address(url), source.url) else 0)
            entry = FrontierEntry(page_address(url), depth, parent, self._state)
            known = self._frontier.entry_of(entry.url)
            if known and not self._is_reachable(known):
                self._frontier.put_back(entry)
            else:
                self._frontier.add(replace(entry, found_in=known.found_in) if known else entry)

    def _is_reachable(self, entry: FrontierEntry) -> bool:
        """Whether it was found on the way to this state. A link for those who are signed in is of no use to others."""
        return not entry.found_in or entry.found_in in self._state.lineage()

    def _is_detour(self, url: str, page: str) -> bool:
        """Whether tasks seldom lead there: a form, a feed, or a route of another app. Views have their own experiment."""
        is_other_app = "#" in url and urlsplit(url).path != urlsplit(self._lab.site).path
        is_view = is_view_of(url, page) and not self._clicker.opens_in_place(url)
        return is_other_app or is_view or shows_form(url) or bool(_FOR_MACHINES.search(urlsplit(url).path))


def _is_large_file(url: str) -> bool:
    return bool(_LARGE_FILE.search(urlsplit(url).path.lower()))
