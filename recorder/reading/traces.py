"""Finds the traces that reading leaves: in cookies, in a history that the site keeps, and in the site itself."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from weblica.core.exchange import Exchange, cookies, header, set_cookies
from weblica.core.urls import without_origin
from weblica.http.findings import Cookie, History, Operation, Referrer, element_span, with_referrer
from weblica.http.kinds import kind_of, operation_of, template_of
from weblica.http.spellings import pick, to_bytes, to_text
from weblica.http.values import looks_random
from weblica.recorder.lab.comparer import Diff
from weblica.recorder.lab.lab import spread
from weblica.recorder.lab.pages import Page
from weblica.recorder.lab.state import KnownState

MOST_WITNESSES = 3
MOST_FALSE_ALARMS = 2
"""A witness that has blamed more reads than this, but none of them twice, changes by itself."""
MOST_KINDS = 8
"""How many kinds of read a cookie is tried on."""
MOST_COOKIES = 6
MOST_VALUES = 3
_READS_A_TRY = 2
_LARGEST_HISTORY = 0.25
"""The share of a page that a history can take up."""


@dataclass(eq=False)
class Disturbed(Exception):
    """Reading one address has changed another."""

    cause: str
    changed: str


class Witness:
    """A few reads that are repeated to see whether something else, which looked like a read, has changed the site."""

    def __init__(self, state: KnownState) -> None:
        self._state = state
        self._lab = state.lab
        self._last: list[Exchange] = []

    async def add(self, exchanges: Sequence[Exchange]) -> None:
        """Takes up the reads of a screen. One that differs from call to call can bear no witness."""
        reader, known = self._state.reader, {self._lab.key(each.request) for each in self._last}
        reads = {self._lab.key(e.request): e for e in exchanges if self._lab.is_own(e) and e.status == 200}
        largest = sorted((read for key, read in reads.items() if key not in known), key=lambda read: -read.body.size)
        for read in largest[:2]:
            if (one := await reader.again(read)) and (other := await reader.again(read)):
                self._lab.comparer.learn_noise(self._lab.answer(one), self._lab.answer(other))
                if self._lab.same(one, other):
                    self._last.append(other)
        while len(self._last) > MOST_WITNESSES:
            del self._last[1]  # the first is the state's own screen, and stays

    async def check(self, reads: Sequence[Exchange], cause: str) -> None:
        """Raises Disturbed if the reads, which followed from that of `cause`, have changed the site."""
        if not (changed := await self.changed(reads)):
            return
        if self._lab.app and (read := next((read for read in reads if read.request.url == cause), None)):
            self.blame(read, changed)
        raise Disturbed(cause, changed.request.url)

    def blame(self, read: Exchange, changed: Exchange) -> bool:
        """Finds that the read is a write, and returns whether it did.

        A site also changes by itself, so an app must show the same once more, on a clean instance.
        """
        lab, name = self._lab, operation_of(read.request)
        suspects = lab.suspects[changed.request.url]
        if lab.app and name not in suspects:
            suspects.add(name)
            return False
        suspects.discard(name)
        why = f"{changed.request.url} was different after {read.request.url}"
        lab.find(operations=[Operation(name=name, does="write", why=why)])
        return True

    async def changed(self, since: Sequence[Exchange]) -> Exchange | None:
        """A witness that has changed, unless it only lists the pages that were opened `since`."""
        found = None
        for place, before in enumerate(self._last):
            if not (now := await self._state.reader.again(before)):
                continue
            self._last[place] = now
            if len(self._lab.suspects[before.request.url]) > MOST_FALSE_ALARMS:
                continue
            if await self._state.reader.has_changed(before, now) and not self._found_history(before, now, since):
                found = found or now
        return found

    def _found_history(self, before: Exchange, now: Exchange, since: Sequence[Exchange]) -> bool:
        old, new = self._lab.answer(before), self._lab.answer(now)
        opened = [without_origin(e.request.url) for e in since]
        opened += [url[: cut.start()] for url in opened for cut in re.finditer("[?&]", url)]  # a trail has plain links
        links = [to_bytes(f'{spell(url)}"') for url in opened for spell in pick("plain", "html")]
        for start in _enclosing_tags(self._lab.comparer.diff(old, new)):
            old_span, new_span = (element_span(side.body, to_bytes(start)) for side in (old, new))
            if not old_span or not new_span or old.body.count(to_bytes(start)) != 1:
                continue
            least, grown = old.body[slice(*old_span)], new.body[slice(*new_span)]
            if len(least) > _LARGEST_HISTORY * len(old.body):
                break
            rest = replace(new, body=new.body.replace(grown, least))
            if self._lab.comparer.same(old, rest) and any(link in grown and link not in least for link in links):
                why = f"it alone changed on {now.request.url}, by a link to a page that was opened meanwhile"
                self._lab.find(histories=[History(start=start, least=to_text(least), why=why)])
                return True
        return False


def _enclosing_tags(diff: Diff) -> Iterator[str]:
    """The start tags with a class or an id that come before the first difference, the nearest first."""
    for piece in diff.old[: diff.hunks[0].old.start + 1][::-1] if diff.hunks else ():
        if tag := re.match(r"<[A-Za-z][^<>]*\b(class|id)=[^<>]*>", piece):
            yield tag[0]


async def try_cookies(state: KnownState) -> None:
    """Fetches pages with and without each plain cookie that reading has brought, in each of a few values."""
    lab = state.lab
    brought: dict[str, dict[str, Exchange]] = defaultdict(dict)
    for read in filter(lab.is_own, state.reads):
        for name, value in (cookies(read.request.headers) | set_cookies(read.headers)).items():
            if value and not looks_random(value):
                brought[name].setdefault(value, read)
    settled = {cookie.name for cookie in lab.findings.cookies if cookie.does != "nothing"}
    settled |= {name for write in state.writes for name in set_cookies(write.headers)}
    for name in [name for name in brought if name not in settled][:MOST_COOKIES]:
        tried = sum(other == name for other, _ in lab.tried_cookies)
        values = [value for value in brought[name] if (name, value) not in lab.tried_cookies]
        for value in values[: max(0, MOST_VALUES - tried)]:
            lab.tried_cookies.add((name, value))
            if found := await _try_cookie(state, name, value, [*brought[name].values()]):
                lab.find(cookies=[found])
                if found.does != "nothing":
                    break
    await read_without_history(state)


async def read_without_history(state: KnownState) -> None:
    """Records anew what was read with a cookie that is known to hold a history."""
    lab = state.lab
    latest = {lab.key(read.request): read for read in state.reads}
    for read in latest.values():
        if cookies(read.request.headers).keys() & lab.history_cookies and (now := await state.reader.again(read)):
            await state.keep(now)


async def _try_cookie(state: KnownState, name: str, value: str, bringers: list[Exchange]) -> Cookie | None:
    """`bringers` are the reads that had each of its values first."""
    lab = state.lab
    kinds = {kind_of(read.request): read for read in state.reads if lab.is_own(read) and read.status == 200}
    tried = {kind_of(read.request): read for read in (*spread([*kinds.values()], MOST_KINDS), bringers[-1])}
    same, diffs = [], []
    for kind, read in tried.items():
        bare, with_it = await state.reader.again(read, {name: None}), await state.reader.again(read, {name: value})
        if bare and with_it and lab.same(bare, with_it):
            same.append(kind)
        elif bare and with_it:
            diffs.append(lab.comparer.diff(lab.answer(bare), lab.answer(with_it)))
    why = f"{len(same) + len(diffs)} kinds of page were fetched with and without it, and {len(diffs)} differed"
    if not diffs:
        return Cookie(name=name, does="nothing", why=why) if same else None
    grows = len(bringers) > 1 and all(diff.hunks and diff.only_adds for diff in diffs)
    return Cookie(name=name, does="history" if grows else "chooses", same=tuple(same), why=why)


class Referrers:
    """Finds pages that depend on the page from which they were opened, and records them from there too."""

    def __init__(self) -> None:
        self._tried: set[tuple[str, str]] = set()

    async def run(self, state: KnownState, sources: Sequence[str], budget: int) -> None:
        """Tries up to `budget` links of the pages at `sources`, one for each pair of templates."""
        pages = dict(state.known_pages())
        links = [(link.url, url) for url in sources if url in pages for link in pages[url].links if link.url in pages]
        pairs = {(template_of(url), template_of(source)): (url, source) for url, source in links[::-1] if url != source}
        for pair in [pair for pair in reversed(pairs) if pair not in self._tried][:budget]:
            self._tried.add(pair)
            url, source = pairs[pair]
            other = next((each for each in pages if each != source and template_of(each) == pair[1]), None)
            await self._try(state, url, source, other)
        if state.lab.findings.referrers:
            await self._record(state, pages, _READS_A_TRY * budget)

    async def _try(self, state: KnownState, url: str, source: str, other_source: str | None) -> None:
        lab = state.lab
        referred, plain = await state.fetch_page(url, source), await state.fetch_page(url)
        if not plain or not referred or header(referred.headers, "location") or lab.same(plain, referred):
            return
        if not (again := await state.fetch_page(url, source)) or not lab.same(referred, again):
            return
        only_links_back = False
        if other_source and (other := await state.fetch_page(url, other_source)):
            relinked = replace(lab.answer(referred), body=with_referrer(lab.read(referred.body), source, other_source))
            only_links_back = lab.comparer.same(relinked, lab.answer(other))
        why = f"{url} was the same twice from {source}, and different from nowhere"
        found = Referrer(
            pages=template_of(url), opened_from=template_of(source), only_links_back=only_links_back, why=why
        )
        lab.find(referrers=[found])

    async def _record(self, state: KnownState, pages: dict[str, Page], budget: int) -> None:
        """Records each page that depends on its referrer from those that link to it, and from nowhere."""
        lab, request = state.lab, state.reader.page_request
        links = [(link.url, page.url) for page in pages.values() for link in page.links if link.url in pages]
        wanted = [
            (url, each)
            for url, source in links
            if lab.findings.referrer_of(request(url, source))
            for each in (source, "")
        ]
        by_key = {lab.key(request(*pair)): pair for pair in wanted[::-1]}
        known = state.known_reads()
        for url, referrer in [by_key[key] for key in reversed(by_key) if key not in known][:budget]:
            if read := await state.fetch_page(url, referrer):
                await state.keep(read)
