"""Explores a site in one state: follows its links, and on each page scrolls and tries the menus and tabs.

It also makes logged misses again, each in its own page, so that they are recorded.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from urllib.parse import urlsplit

from weblica.cache.guards import control_signs
from weblica.cache.guards.writes import get_may_write
from weblica.core.actions import Action, Click, Scroll
from weblica.core.exchange import Request
from weblica.core.trigger import Trigger
from weblica.env.web.miss_log import LoggedMiss
from weblica.http.intent import names_object, signs_out
from weblica.recorder.explore.crawl_policy import CrawlPolicy
from weblica.recorder.explore.frontier import Frontier, FrontierEntry, kind_of, page_address
from weblica.recorder.explore.visitor import Control, Visitor
from weblica.recorder.job import RecordingJob
from weblica.snapshots.format.reader import Snapshot

MOST_SCROLLS = 12
MOST_CLICKS = 20
"""The limit for one page."""
MOST_REPEATS = 3
"""How often one button on one page is clicked, such as "more"."""
IDLE_TRIES = 2
"""A control or link that came to nothing this often is not tried again."""
REVEALING_TRIES = 16
"""The same for a control that only shows more links."""
PLAIN_LINKS = 5
"""After this many links that just load their page, and none that does not, it is not a single-page app."""

_LARGE_FILE = re.compile(r"\.(zip|gz|tgz|bz2|xz|zst|7z|rar|tar|iso|dmg|exe|msi|deb|rpm|apk|whl|mp4|mkv|mov|avi)$")


class Explorer:
    """A crawl of the site in one state. It can go on in any visit that has made no writes."""

    def __init__(self, job: RecordingJob, policy: CrawlPolicy, recorded: Container[str] = ()) -> None:
        """Pages that are `recorded` already are only passed through, and cost nothing."""
        self._job = job
        self._policy = policy
        self._recorded = recorded
        self.frontier = Frontier()
        self.pages = 0
        self._done: set[str] = set()
        self._idle: dict[tuple[str, str], float] = defaultdict(float)
        self._plain_links: Counter[str] = Counter()
        self._single_page = False
        self._controls: list[Control] = []
        """The controls of the page on the screen."""
        self._writers: dict[tuple[str, str], tuple[str, Control]] = {}
        self._families: dict[str, str] = {}
        """For each queued link that names an item, what it has in common with the links for other items."""
        self._asks_first: dict[str, bool] = {}
        """For each family of which a link was clicked, whether the page then asked for a confirmation."""
        self._left_alone: set[str] = set()
        """The addresses of the links that were not followed because they may write."""

    @property
    def left_alone(self) -> set[str]:
        """The addresses that were left alone because they may write, and that no other link led to."""
        return {url for url in self._left_alone if page_address(url) not in self._done}

    async def start_from(self, visitor: Visitor, url: str) -> None:
        """Takes up the links of the page on the screen, and the page itself if it can be opened again."""
        visitor.url = url
        response = visitor.session.page.response
        if response and visitor.session.may_reopen(response.url):
            self._queue_unless_it_writes(url, FrontierEntry(url))
        await self._queue_links(visitor, FrontierEntry(url))

    async def explore(self, visitor: Visitor, budget: int) -> None:
        """Opens up to `budget` new pages, and on each scrolls and tries the controls."""
        goal = self.pages + budget
        self._controls = []
        while self.frontier and self.pages < goal and not visitor.unwelcome:
            entry = self.frontier.take()
            if entry.url in self._done or (entry.depth and not await self._policy.allows(entry.url)):
                continue
            known = entry.url in self._recorded
            if not known and not await self._is_plain(visitor, entry):
                self._left_alone.add(entry.url)
                continue
            self.pages += not known
            self._job.progress(f"Exploring page {budget - goal + self.pages} of up to {budget}: {entry.url}")
            self._controls = []
            if await visitor.open(entry.url) and visitor.url not in self._done:
                self._done.add(visitor.url)
                await self._queue_links(visitor, entry)
                if not known:
                    await self._scroll(visitor, entry)
                    await self._try_controls(visitor, entry)

    async def write(self, visitor: Visitor, budget: int) -> None:
        """Uses up to `budget` of the controls that were left alone because they may write."""
        for page, control in list(self._writers.values())[:budget]:
            if control.url and not await self._policy.allows(control.url):
                continue
            self._job.progress(f"Trying {control.name or control.url!r} on {page}")
            if not visitor.unwelcome and await visitor.open(page):
                same = [c for c in await visitor.survey() if c.selector == control.selector and c.name == control.name]
                if same:
                    visitor.session.limit_writes("new")
                    self._left_alone.discard(control.url)
                    await visitor.do(Click(selector=control.selector))
                    visitor.session.limit_writes("none")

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
        kind = _template(entry)
        if not entry.parent or (self._plain_links[kind] >= IDLE_TRIES and not insist):
            return None
        if not self._link_to(entry.url):
            plain = not self._single_page and self._plain_links.total() >= PLAIN_LINKS
            if (plain and not insist) or not await visitor.open(entry.parent):
                return None
            self._controls = await visitor.survey()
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
        self._controls = await visitor.survey()
        for control in self._controls:
            if control.consent or _signs_out(control) or (control.url and not self._policy.is_on_site(control.url)):
                continue
            if self._is_risky(control):
                if control.url:
                    self._left_alone.add(control.url)
                if control.shown:
                    self._writers.setdefault((control.name, control.url or visitor.url), (visitor.url, control))
            elif control.url:
                self._queue(control.url, entry, visitor.url if control.routable else None)
                if names_object(control.url):
                    self._families.setdefault(page_address(control.url), _family(control))

    def _queue(self, url: str, source: FrontierEntry, parent: str | None = None) -> None:
        if self._policy.is_on_site(url) and not _LARGE_FILE.search(urlsplit(url).path.lower()):
            self.frontier.add(FrontierEntry(page_address(url), source.depth + 1, parent))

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
        key = "scroll", _template(entry)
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

    async def _try_controls(self, visitor: Visitor, entry: FrontierEntry) -> None:
        """Clicks the buttons that look safe, to record what menus and tabs fetch and to find more links."""
        here = visitor.url
        clicks: Counter[str] = Counter()
        spent: set[str] = set()
        while clicks.total() < MOST_CLICKS:
            fresh = [
                control
                for control in self._controls
                if not (control.url or control.consent or control.selector in spent or self._is_risky(control))
                and self._idle[control.name, control.look] < IDLE_TRIES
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


def _template(entry: FrontierEntry) -> str:
    """A page's kind without its query, since pages that differ only in that behave alike."""
    return kind_of(entry.url).partition("?")[0]


def _family(link: Control) -> str:
    parts = urlsplit(link.url)
    path = re.sub(r"[^/]*\d[^/]*", "*", parts.path)
    return f"{path}?{re.sub(r'=[^&]*', '', parts.query)} {re.sub(r'[0-9]+', '', link.look)}"


def _signs_out(control: Control) -> bool:
    return signs_out(control.url) or control_signs.is_sign_out(control.trigger)


def is_safe(miss: LoggedMiss) -> bool:
    """Whether a miss may be repeated on the live site. The log has no bodies, so the guard judges those when sent."""
    if miss.kind == "write" or miss.may_write:
        return False
    return miss.method != "GET" or not get_may_write(miss.url, as_page=miss.kind == "page")


def needs_writes(snapshot: Snapshot, miss: LoggedMiss) -> bool:
    """Whether it was recorded only after writes. The live site may still show them to a visitor who made none."""
    entries = snapshot.index.with_key(snapshot.rules.signature(Request(miss.method, miss.url)).key)
    return bool(entries) and all(entry.state for entry in entries)


async def remake(job: RecordingJob, visitor: Visitor, policy: CrawlPolicy, misses: Iterable[LoggedMiss]) -> None:
    """Opens each miss's page and takes its actions. A read that they do not cause is then fetched directly."""
    routes: dict[tuple[str, tuple[Action, ...]], list[LoggedMiss]] = defaultdict(list)
    for miss in misses:
        if miss.kind == "page" and miss.method == "GET":
            routes[miss.url, ()].append(miss)
        else:
            routes[miss.page or job.live.channel.start_url, miss.actions].append(miss)
    for number, ((page, actions), wanted) in enumerate(routes.items(), 1):
        wanted = [miss for miss in wanted if miss.method != "GET" or not _is_made(miss, visitor)]
        if not wanted or visitor.unwelcome or get_may_write(page, as_page=True) or not await policy.allows(page):
            continue
        job.progress(f"Fetching what was missed ({number} of {len(routes)}): {page}")
        if not await visitor.open(page):
            continue
        for place, action in enumerate(actions, 1):
            sends_form = place == len(actions) and any(miss.kind == "page" for miss in wanted)
            await (visitor.do(action) if sends_form else visitor.try_out(action))
        for miss in wanted:
            if (
                (miss.method, miss.kind) == ("GET", "read")
                and not _is_made(miss, visitor)
                and (miss.method, miss.url) not in visitor.held_back
                and await policy.allows(miss.url)
            ):
                await visitor.fetch(miss.url)


def _is_made(miss: LoggedMiss, visitor: Visitor) -> bool:
    return (miss.url, miss.kind == "page") in visitor.asked
