"""What is known of the site in one state: the reads that were recorded in it, and those that it inherits."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import urldefrag, urljoin

from weblica.cache.guards.writes import get_may_write
from weblica.core.exchange import Exchange, Request, header
from weblica.core.urls import origin_of
from weblica.http.roles import is_analytics
from weblica.recorder.lab.lab import Lab, ReadKey
from weblica.recorder.lab.pages import Page
from weblica.recorder.lab.reader import Reader

EXPLORING = "exploring"
"""The title of the visits that explore the site before any write."""
MOST_REDIRECTS = 5
MOST_ASSETS = 100


@dataclass(eq=False)
class KnownState:
    """A state of the site that is being studied, or has been."""

    lab: Lab
    reader: Reader
    title: str = EXPLORING
    after: tuple[int, int] | None = None
    """The visit and the step that lead here. None for the state before any write."""
    parent: "KnownState | None" = None
    writes: list[Exchange] = field(default_factory=list)
    """All the writes that lead here."""
    reads: list[Exchange] = field(default_factory=list)
    """The reads that the snapshot has in this very state."""
    tested: dict[ReadKey, Exchange] = field(default_factory=dict)
    """What earlier reads gave when they were repeated here, whether that was stored or not."""
    changed: list[Exchange] = field(default_factory=list)
    """Those of them that differed."""
    covered: set[str] = field(default_factory=set)
    """The addresses of the earlier reads for which an effect vouches here."""
    pages: dict[str, Page] = field(default_factory=dict)
    screens: set[str] = field(default_factory=set)
    """The flows' screens from which the explorer has gone on."""
    is_queried: bool = False
    """Whether all its pages have had their searches, sorts and filters tried."""
    _opened: set[str] = field(default_factory=set)
    _by_key: dict[ReadKey, tuple["KnownState", Exchange]] = field(default_factory=dict)
    _key_version: int = 0

    @cached_property
    def visit(self) -> int:
        """The visit that holds what the reader fetched."""
        return self.lab.add_reading_visit(self.title, self.after)

    def lineage(self) -> Iterator["KnownState"]:
        """This state and those before it, the latest first."""
        yield self
        if self.parent:
            yield from self.parent.lineage()

    def known_reads(self) -> Mapping[ReadKey, tuple["KnownState", Exchange]]:
        """Each read with the latest state in which it was recorded, in the order in which they were found."""
        for state in self.lineage():
            if state._key_version != self.lab.key_version:
                state._by_key = {self.lab.key(read.request): (state, read) for read in state.reads}
                state._key_version = self.lab.key_version
        return ChainMap(*(state._by_key for state in self.lineage()))

    def known_pages(self) -> Mapping[str, Page]:
        return ChainMap(*(state.pages for state in self.lineage()))

    def has_page(self, url: str) -> bool:
        return any(url in state._opened for state in self.lineage())

    def serves(self, url: str) -> bool:
        """Whether replay will have the page in this very state."""
        return url in self._opened or url in self.covered

    def note(self, exchanges: Iterable[Exchange]) -> None:
        """Takes note of reads that have been recorded in this state."""
        for exchange in exchanges:
            self.lab.note_assets([exchange])
            if not self.lab.is_content(exchange):
                continue
            self.reads.append(exchange)
            self._by_key[self.lab.key(exchange.request)] = self, exchange
            if exchange.request.is_navigation and exchange.request.method == "GET":
                self._opened.add(exchange.request.url)
                if page := self.lab.page(exchange):
                    self.pages[page.url] = page

    def forget(self, visits: Iterable[int], kept: int = 0) -> None:
        """Takes back all but the first `kept` of the reads, where these visits or the reader made them."""
        own = {self.visit, *visits}
        dropped = {(read.visit, read.asked.order) for read in self.reads[kept:] if read.visit in own}
        self.lab.job.discard(lambda exchange: (exchange.visit, exchange.asked.order) in dropped)
        left = [read for read in self.reads if (read.visit, read.asked.order) not in dropped]
        self.reads, self.pages, self._opened, self._by_key = [], {}, set(), {}
        self.note(left)

    async def keep(self, exchange: Exchange) -> None:
        """Stores a read of the reader's, with the pages that it redirects to and the assets that they name."""
        for _ in range(MOST_REDIRECTS):
            self.lab.store(self.visit, [exchange])
            self.note([replace(exchange, visit=self.visit)])
            target = redirect_of(exchange)
            if not target or self.has_page(target) or not (following := await self.fetch_page(target)):
                break
            exchange = following
        if page := self.pages.get(exchange.request.url):
            self.lab.store(self.visit, await fetch_assets(self.lab, self.reader, page))

    async def fetch_page(self, url: str, referrer: str = "") -> Exchange | None:
        """Fetches a page without storing it, if it may be opened."""
        if not await may_open(self.lab, url):
            return None
        return await self.reader.fetch(self.reader.page_request(url, referrer))

    async def add_page(self, url: str) -> None:
        if exchange := await self.fetch_page(url):
            await self.keep(exchange)


async def may_open(lab: Lab, url: str) -> bool:
    return not lab.opening_may_write(url) and not get_may_write(url, as_page=True) and await lab.policy.allows(url)


def redirect_of(exchange: Exchange) -> str:
    location = header(exchange.headers, "location")
    is_redirect = exchange.request.is_navigation and exchange.status // 100 == 3 and location
    try:
        return urldefrag(urljoin(exchange.request.url, location)).url if is_redirect else ""
    except ValueError:  # no address, so it leads nowhere
        return ""


async def fetch_assets(lab: Lab, reader: Reader, page: Page) -> list[Exchange]:
    """The pictures, scripts and style sheets that the page names and that are not recorded yet."""
    fetched = []
    for url in [url for url in page.assets if url not in lab.assets][:MOST_ASSETS]:
        lab.assets.add(url)
        referrer = page.url if origin_of(url) == origin_of(page.url) else f"{origin_of(page.url)}/"
        request = Request("GET", url, (("Accept", "*/*"), ("Referer", referrer), *reader.identity))
        is_harmless = not is_analytics(request, lab.site) and not get_may_write(url, as_page=False)
        if is_harmless and (exchange := await reader.fetch(request, waits=False)):
            fetched.append(exchange)
    lab.assets -= {exchange.request.url for exchange in fetched}  # until they are stored
    return fetched
