"""Explores a site: follows its links, and on each page scrolls and tries the menus and tabs.

Once the browser has shown that pages of some look fetch nothing but what their HTML names, their like are fetched
without it.
"""

import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from weblica.cache.guards import control_signs
from weblica.cache.guards.writes import get_may_write
from weblica.core.actions import Click, Fill, Press, Scroll, Select
from weblica.core.exchange import Exchange, Request
from weblica.core.trigger import Trigger
from weblica.http.findings import Operation
from weblica.http.intent import names_object, shows_form, signs_out
from weblica.http.kinds import kind_of, template_of
from weblica.recorder.experiments.choices import is_view_of
from weblica.recorder.experiments.lab import Lab
from weblica.recorder.experiments.pages import Link, Page
from weblica.recorder.experiments.searches import NONSENSE, SearchBox, boxes_of_reads
from weblica.recorder.experiments.state import KnownState
from weblica.recorder.experiments.traces import Witness
from weblica.recorder.explore.companions import Companions
from weblica.recorder.explore.frontier import Frontier, FrontierEntry, page_address, page_kind
from weblica.recorder.explore.visitor import Control, Visitor, survey

MOST_SCROLLS = 12
MOST_CLICKS = 20
"""The limit for one page."""
MOST_REPEATS = 3
"""How often one button on one page is clicked, such as "more"."""
IDLE_TRIES = 2
"""A control or link that came to nothing this often is not tried again."""
IDLE_LOOKS = 6
"""The same for controls that look alike, whatever they say, if they came to nothing in a row."""
REVEALING_TRIES = 16
"""The same for one control that only shows more links."""
QUIET_PAGES = 2
"""How many pages of a template are rendered before any is only fetched."""
WATCHED_PAGES = 2
"""On somebody else's site, how many pages of a template are followed by a look at whether they changed anything."""
PLAIN_LINKS = 5
"""After this many links that just load their page, and none that does not, it is not a single-page app."""

_DETOUR = 3
"""How many levels deeper an unlikely page counts."""
_FOR_MACHINES = re.compile(r"[./](rss|atom|xml|json|txt|patch|diff|bundle|ics|csv)(/|$)")
_LARGE_FILE = re.compile(r"\.(zip|gz|tgz|bz2|xz|zst|7z|rar|tar|iso|dmg|exe|msi|deb|rpm|apk|whl|mp4|mkv|mov|avi)$")


@dataclass(eq=False)
class Disturbed(Exception):
    """Reading one address has changed another."""

    cause: str
    changed: str


@dataclass(frozen=True)
class Writer:
    """A control that was left alone because it may write."""

    state: KnownState
    page: str
    control: Control

    @property
    def signs_out(self) -> bool:
        return _signs_out(self.control)


class Explorer:
    """A crawl that goes on from state to state. Call `enter` before anything else."""

    _state: KnownState
    _witness: Witness

    def __init__(self, lab: Lab, recorded: Container[str] = ()) -> None:
        """Pages that are `recorded` already are only passed through, and cost nothing."""
        self._lab = lab
        self._job = lab.job
        self._policy = lab.policy
        self._recorded = recorded
        self._frontier = Frontier()
        self.pages = 0
        self._done: dict[KnownState, set[str]] = defaultdict(set)
        self._to_render: set[str] = set()
        """Pages that are known, but show something new in this state."""
        self._quiet_looks: set[str] = set()
        """The looks of the rendered pages that fetched nothing but what their HTML names."""
        self._lively: set[frozenset[str]] = set()
        """The looks of each of the others."""
        self._quiet_pages: Counter[str] = Counter()
        """How many of each template there were."""
        self._risky_links: dict[tuple[str, str], bool] = {}
        """For each kind of link that the browser has shown, whether one of them may write."""
        self.search_boxes: list[SearchBox] = []
        """Those that a script answers, until somebody takes them."""
        self.companions = Companions(lab)
        self._rendered_again: Counter[tuple[KnownState, str]] = Counter()
        self._watched: Counter[str] = Counter()
        self._disturbing: set[str] = set()
        """The kinds of page whose opening has changed another."""
        self._idle: dict[tuple[str, str], float] = defaultdict(float)
        self._idle_looks: Counter[str] = Counter()
        self._plain_links: Counter[str] = Counter()
        self._single_page = False
        self._controls: list[Control] = []
        """The controls of the page on the screen."""
        self.writers: dict[tuple[str, str], Writer] = {}
        self._families: dict[str, str] = {}
        """For each queued link that names an item, what it has in common with the links for other items."""
        self._asks_first: dict[str, bool] = {}
        """For each family of which a link was clicked, whether the page then asked for a confirmation."""
        self._left_alone: set[str] = set()
        """The addresses of the links that were not followed because they may write."""

    @property
    def left_alone(self) -> set[str]:
        """The addresses that were left alone because they may write, and that no other link led to."""
        return {url for url in self._left_alone if not any(page_address(url) in done for done in self._done.values())}

    def enter(self, state: KnownState, witness: Witness) -> None:
        """Goes on in this state, with every page that was not opened on the way to it."""
        self._state, self._witness = state, witness
        self._to_render.clear()
        self._frontier.start_again()

    def forget(self) -> None:
        """Begins anew, since what was recorded has been taken back."""
        self._done.clear()
        self.pages = 0

    def start_at(self, url: str) -> None:
        self._frontier.add(FrontierEntry(page_address(url)))

    def take_screen(self, url: str, controls: Sequence[Control], may_reopen: bool) -> None:
        """Puts a flow's screen and its links before everything else."""
        if may_reopen:
            self._to_render.add(url)
            self._frontier.put_back(FrontierEntry(url, depth=-1))
        self._queue_controls(controls, url, FrontierEntry(url, depth=-1))

    def take_links(self, page: Page) -> None:
        """Takes up a page that has been recorded with no browser."""
        entry = self._frontier.entry_of(page.url)
        if entry and not self._is_quiet(page):
            self._to_render.add(page.url)
            self._frontier.put_back(entry)
        controls = [_control(link) for link in page.links if self._risky_links.get(_link_kind(link)) is False]
        self._queue_controls(controls, page.url, entry or FrontierEntry(page.url, depth=2))

    def is_safe(self, link: Link) -> bool:
        """Whether the browser has shown links of this kind, and none that may write."""
        return self._risky_links.get(_link_kind(link)) is False and not self._is_risky(_control(link))

    async def explore(self, visitor: Visitor, budget: int, deadline: float) -> None:
        """Opens up to `budget` new pages, and none after the `deadline`. Raises Disturbed."""
        goal = self.pages + budget
        self._controls = []
        self._state.note(visitor.take_exchanges())
        while self._frontier and self.pages < goal and not visitor.unwelcome and time.monotonic() < deadline:
            entry = self._frontier.take()
            if not await self._is_due(entry):
                continue
            kept, known = len(self._state.reads), entry.url in self._recorded
            if not known and not await self._is_plain(visitor, entry):
                self._left_alone.add(entry.url)
                self._state.note(visitor.take_exchanges())
                continue
            self.pages += not known
            self._frontier.count(entry)
            self._job.progress(f"Exploring page {self.pages}: {entry.url}")
            if not await self._fetch(entry):
                await self._render(visitor, entry, only_passing=known)
            self._state.note(visitor.take_exchanges())
            await self._watch(visitor, entry, kept)

    async def write(self, visitor: Visitor, budget: int) -> None:
        """Uses up to `budget` of the controls that were left alone because they may write."""
        for writer in [each for each in self.writers.values() if each.control.shown and not each.signs_out][:budget]:
            page, control = writer.page, writer.control
            if control.url and not await self._policy.allows(control.url):
                continue
            self._job.progress(f"Trying {control.name or control.url!r} on {page}")
            if not visitor.unwelcome and await visitor.open(page):
                shown = await survey(visitor.session)
                if any(each.selector == control.selector and each.name == control.name for each in shown):
                    visitor.session.limit_writes("new")
                    self._left_alone.discard(control.url)
                    await visitor.do(Click(selector=control.selector))
                    visitor.session.limit_writes("none")

    def _is_done(self, url: str) -> bool:
        return any(url in self._done[state] for state in self._state.lineage())

    async def _is_due(self, entry: FrontierEntry) -> bool:
        url = entry.url
        if url in self._to_render and url not in self._done[self._state]:
            page = self._state.known_pages().get(url)
            is_news = (not page or not self._is_quiet(page)) and self._rendered_again[
                self._state, template_of(url)
            ] < QUIET_PAGES
            if not self._is_done(url) or is_news or entry.depth < 0:
                self._rendered_again[self._state, template_of(url)] += self._is_done(url) and entry.depth >= 0
                return entry.depth <= 0 or await self._policy.allows(url)
        if self._is_done(url) or ((entry.parent or entry.depth) and not await self._policy.allows(url)):
            return False
        if page_kind(url) in self._disturbing or self._lab.rules.role(Request("GET", url)) == "write":
            self._left_alone.add(url)
            self._leave_to_experiments(entry)
            return False
        return True

    def _leave_to_experiments(self, entry: FrontierEntry) -> None:
        control = _control(Link(entry.url, "", ""))
        self.writers.setdefault(("", entry.url), Writer(self._state, entry.parent or self._lab.site, control))

    async def _fetch(self, entry: FrontierEntry) -> bool:
        """Records a page with no browser, if it is like those that needed none."""
        state, url = self._state, entry.url
        if self._quiet_pages[template_of(url)] < QUIET_PAGES or self._single_page or url in self._to_render:
            return False
        exchange = None if state.has_page(url) else await state.fetch_page(url)
        page = self._lab.page(exchange) if exchange else state.known_pages().get(url)
        if not page or not self._is_quiet(page):
            return False
        if exchange:
            await state.keep(exchange)
        self._done[state].add(url)
        self.take_links(page)
        return True

    def _is_quiet(self, page: Page) -> bool:
        return page.looks <= self._quiet_looks and page.looks not in self._lively and self._knows_links(page)

    def _knows_links(self, page: Page) -> bool:
        return all(_link_kind(link) in self._risky_links for link in page.links if self._policy.is_on_site(link.url))

    async def _render(self, visitor: Visitor, entry: FrontierEntry, only_passing: bool) -> None:
        self._controls = []
        again = entry.url in self._to_render
        self._to_render.discard(entry.url)
        earlier = {self._lab.key(read.request) for state in self._state.lineage() for read in state.reads}
        is_open = await visitor.open(entry.url)
        is_new = is_open and (again or not self._is_done(visitor.url))
        self._done[self._state].update([entry.url, visitor.url] if is_open else [entry.url])
        if not is_new:
            return
        url = visitor.url
        await self._queue_links(visitor, entry)
        shown = {control.url for control in self._controls if control.routable}
        if not only_passing:
            await self._scroll(visitor, entry)
            await self._try_fields(visitor, entry)
            await self._try_controls(visitor, entry)
        exchanges = visitor.take_exchanges()
        self._state.note(exchanges)
        if page := self._state.pages.get(url):
            self._learn_look(page, shown, [each for each in exchanges if self._lab.key(each.request) not in earlier])

    def _learn_look(self, page: Page, shown_links: set[str], new: Sequence[Exchange]) -> None:
        """Notes whether the page's HTML held all its links, and whether it fetched anything of its own."""
        in_html = {page.url, *(link.url for link in page.links)}
        foreseeable = self.companions.learn(new)
        fetched = any(
            self._lab.is_own(each) and not each.request.is_navigation and each not in foreseeable for each in new
        )
        if fetched or any(page_address(url) not in in_html for url in shown_links if self._policy.is_on_site(url)):
            self._lively.add(page.looks)
            return
        self._quiet_looks |= page.looks
        self._quiet_pages[template_of(page.url)] += 1
        for link in page.links:  # one that a script has removed is never followed
            self._risky_links.setdefault(_link_kind(link), True)

    async def _watch(self, visitor: Visitor, entry: FrontierEntry, kept: int) -> None:
        """Sees whether opening the page has changed another. If so, it is taken back, and its like are left alone."""
        self._watched[kind := page_kind(entry.url)] += 1
        reads = self._state.reads[kept:]
        if not reads or not (self._lab.app or self._watched[kind] <= WATCHED_PAGES):
            return
        if changed := await self._witness.changed(reads):
            self._disturbing.add(kind)
            self._leave_to_experiments(entry)
            self._state.forget([visitor.visit], kept)
            if self._lab.app and (page := next((r for r in reads if r.request.url == entry.url), None)):
                why = f"{changed.request.url} was different after {entry.url}"
                self._lab.find(operations=[Operation(name=kind_of(page.request), does="write", why=why)])
            raise Disturbed(entry.url, changed.request.url)

    async def _is_plain(self, visitor: Visitor, entry: FrontierEntry) -> bool:
        """Whether a link opens with no confirmation. Only a click tells, so one of each family is clicked."""
        family = self._families.get(entry.url, "")
        if self._asks_first.get(family):
            return False
        link = await self._click_through(visitor, entry, insist=bool(family) and family not in self._asks_first)
        asked = link is not None and visitor.session.trigger.confirmed
        if link and family:
            self._asks_first[family] = asked
        return not asked

    async def _click_through(self, visitor: Visitor, entry: FrontierEntry, insist: bool) -> Control | None:
        """Clicks the link to a page and returns it, since a single-page app fetches other things for a click."""
        kind = template_of(entry.url)
        if not entry.parent or (self._plain_links[kind] >= IDLE_TRIES and not insist):
            return None
        if not self._link_to(entry.url):
            plain = not self._single_page and self._plain_links.total() >= PLAIN_LINKS
            if (plain and not insist) or not await visitor.open(entry.parent):
                return None
            self._controls = await survey(visitor.session)
        if link := self._link_to(entry.url):
            here = visitor.url
            await visitor.click_link(link)
            in_place = not visitor.left_for and (visitor.fetched or visitor.url != here)
            self._single_page |= in_place
            self._plain_links[kind] += not in_place
        return link

    def _link_to(self, url: str) -> Control | None:
        links = [c for c in self._controls if c.routable and page_address(c.url) == url and not self._is_risky(c)]
        return max(links, key=lambda link: link.shown, default=None)

    async def _queue_links(self, visitor: Visitor, entry: FrontierEntry) -> None:
        self._controls = await survey(visitor.session)
        self._queue_controls(self._controls, visitor.url, entry)

    def _queue_controls(self, controls: Sequence[Control], page: str, entry: FrontierEntry) -> None:
        for control in controls:
            if control.consent or control.is_field or (control.url and not self._policy.is_on_site(control.url)):
                continue
            is_risky = _signs_out(control) or self._is_risky(control)
            if control.url:
                kind = _link_kind(Link(page_address(control.url), control.name, control.look))
                self._risky_links[kind] = self._risky_links.get(kind, False) or (is_risky and not _says_so(control.url))
            if is_risky:
                if control.url and not _signs_out(control):
                    self._left_alone.add(control.url)
                if control.shown or (control.url and _signs_out(control)):
                    self.writers.setdefault((control.name, control.url or page), Writer(self._state, page, control))
            elif control.url:
                self._queue(control.url, entry, page if control.routable else None)
                if names_object(control.url):
                    self._families.setdefault(page_address(control.url), _family(control))

    def _queue(self, url: str, source: FrontierEntry, parent: str | None = None) -> None:
        if self._policy.is_on_site(url) and not _LARGE_FILE.search(urlsplit(url).path.lower()):
            depth = source.depth + 1 + (_DETOUR if self._is_detour(page_address(url), source.url) else 0)
            self._frontier.add(FrontierEntry(page_address(url), depth, parent))

    def _is_detour(self, url: str, page: str) -> bool:
        """Whether tasks seldom lead there: a form, a feed, or a route of another app. Views have their own experiment."""
        is_other_app = "#" in url and urlsplit(url).path != urlsplit(self._lab.site).path
        is_view = not self._single_page and is_view_of(url, page)
        return is_other_app or is_view or shows_form(url) or bool(_FOR_MACHINES.search(urlsplit(url).path))

    def _queue_unless_it_writes(self, url: str, source: FrontierEntry, trigger: Trigger | None = None) -> None:
        if get_may_write(url, as_page=True, trigger=trigger):
            self._left_alone.add(url)
        else:
            self._queue(url, source)

    def _is_risky(self, control: Control) -> bool:
        """Whether using a control may write. A link is judged as the guard will judge it, and a button by its looks."""
        trigger = control.trigger
        if control.url:
            return control_signs.sends_stored_text(trigger) or get_may_write(control.url, as_page=True, trigger=trigger)
        return (
            control.posts
            or control_signs.insists(trigger)
            or control_signs.orders_write(trigger, self._job.live.channel.start_url)
        )

    async def _scroll(self, visitor: Visitor, entry: FrontierEntry) -> None:
        key = "scroll", template_of(entry.url)
        scrolled = fetched = False
        if self._idle[key] >= IDLE_TRIES and not await visitor.session.page.call(
            "() => document.querySelector('[loading=lazy], [data-src]') !== null"
        ):
            return
        for _ in range(MOST_SCROLLS):
            result = await visitor.try_out(Scroll())
            fetched |= visitor.fetched
            if result.error or not result.scrolled:
                break
            scrolled = True
        self._idle[key] += scrolled and not fetched
        if fetched:
            await self._queue_links(visitor, entry)

    async def _try_fields(self, visitor: Visitor, entry: FrontierEntry) -> None:
        """Uses the lists and search boxes that a script answers. Those of plain forms need no browser."""
        here = visitor.url
        for field in [control for control in self._controls if control.is_field and not self._is_risky(control)]:
            if self._idle[key := (field.name, field.look)] >= IDLE_TRIES:
                continue
            fetched = await (
                self._search(visitor, field) if field.is_search_box else self._choose(visitor, field, entry)
            )
            self._idle[key] += 1 if fetched and field.is_search_box else IDLE_TRIES * (not fetched)
            if fetched and not await visitor.open(here):
                return

    async def _choose(self, visitor: Visitor, field: Control, entry: FrontierEntry) -> bool:
        """Takes each option in turn, for as long as that fetches something. Returns whether the first did."""
        for place, option in enumerate(field.options[:MOST_CLICKS]):
            await visitor.try_out(Select(selector=field.selector, value=option))
            if not visitor.fetched:
                return bool(place)
            await self._queue_links(visitor, entry)
        return bool(field.options)

    async def _search(self, visitor: Visitor, field: Control) -> bool:
        """Searches once, to see which requests carry the query. Returns whether any did."""
        here, before = visitor.url, len(visitor.exchanges)
        await visitor.try_out(Fill(selector=field.selector, text=NONSENSE))
        await visitor.try_out(Press(selector=field.selector, key="Enter"))
        boxes = boxes_of_reads([each for each in visitor.exchanges[before:] if self._lab.is_own(each)], NONSENSE, here)
        self.search_boxes += boxes
        if not boxes:
            await visitor.try_out(Fill(selector=field.selector, text=""))
        return bool(boxes)

    async def _try_controls(self, visitor: Visitor, entry: FrontierEntry) -> None:
        """Clicks the buttons that look safe, to record what menus and tabs fetch and to find more links."""
        here = visitor.url
        clicks: Counter[str] = Counter()
        spent: set[str] = set()
        while clicks.total() < MOST_CLICKS:
            fresh = [
                control
                for control in self._controls
                if not (
                    control.url
                    or control.consent
                    or control.is_field
                    or control.selector in spent
                    or self._is_risky(control)
                )
                and self._idle[control.name, control.look] < IDLE_TRIES
                and self._idle_looks[_look_of(control)] < IDLE_LOOKS
            ]
            if not fresh:
                return
            control = min(fresh, key=lambda each: clicks[each.selector])
            before = {(each.name, each.url) for each in self._controls}
            result = await visitor.try_out(Click(selector=control.selector))
            fetched = visitor.fetched
            moved = visitor.url != here
            targets = [*visitor.left_for, visitor.url] if moved else visitor.left_for
            clicks[control.selector] += 1
            if not fetched or moved or visitor.session.trigger.confirmed or clicks[control.selector] >= MOST_REPEATS:
                spent.add(control.selector)
            for url in targets:
                self._queue_unless_it_writes(url, entry, visitor.session.trigger)
            covered = result.retry and clicks.total() > 1  # perhaps by what an earlier click opened
            if (moved or covered) and not await visitor.open(here):
                return
            if covered and clicks[control.selector] == 1:
                spent.discard(control.selector)
                continue
            if not result.error:
                await self._queue_links(visitor, entry)
            revealed = any((each.name, each.url) not in before for each in self._controls if each.url)
            if (clicks[control.selector] == 1 or result.error) and not (fetched or targets):
                self._idle[control.name, control.look] += IDLE_TRIES / REVEALING_TRIES if revealed else 1
                self._idle_looks[_look_of(control)] += not revealed
            elif fetched or targets:
                self._idle_looks[_look_of(control)] = 0


def _control(link: Link) -> Control:
    trigger = Trigger("input", label=link.name, link=link.url)
    selector = f"a:text-is({json.dumps(link.name, ensure_ascii=False)})" if link.name else ""
    return Control(selector, link.name, link.url, False, link.look, False, trigger, routable=True, consent=None)


def _link_kind(link: Link) -> tuple[str, str]:
    return page_kind(link.url), _look_of(link)


def _look_of(control: Control | Link) -> str:
    return " ".join(re.sub(r"\d+", "0", control.look).split())


def _says_so(url: str) -> bool:
    """Whether the address alone shows that a link may write, so that its like need not be avoided."""
    return signs_out(url) or get_may_write(url, as_page=True)


def _family(link: Control) -> str:
    parts = urlsplit(link.url)
    path = re.sub(r"[^/]*\d[^/]*", "*", parts.path)
    return f"{path}?{re.sub(r'=[^&]*', '', parts.query)} {re.sub(r'[0-9]+', '', link.look)}"


def _signs_out(control: Control) -> bool:
    return signs_out(control.url) or control_signs.is_sign_out(control.trigger)
