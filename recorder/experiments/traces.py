"""Finds the traces that reading leaves: in cookies, in a history that the site keeps, and in the site itself."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from weblica.core.exchange import Exchange, cookies, header, set_cookies
from weblica.http.findings import Cookie, History, Referrer, element_span
from weblica.http.kinds import kind_of, template_of
from weblica.http.spellings import pick, to_bytes, to_text
from weblica.http.values import looks_random
from weblica.recorder.experiments.comparer import Diff
from weblica.recorder.experiments.effects import spread
from weblica.recorder.experiments.state import KnownState

MOST_WITNESSES = 3
MOST_KINDS = 8
"""How many kinds of read a cookie is tried on."""
MOST_COOKIES = 6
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
        del self._last[1 : 1 - MOST_WITNESSES]  # the first stays: it is the state's own screen

    async def changed(self, since: Sequence[Exchange]) -> Exchange | None:
        """A witness that has changed, unless it only lists the pages that were opened `since`."""
        found = None
        for place, before in enumerate(self._last):
            if not (now := await self._state.reader.again(before)):
                continue
            self._last[place] = now
            if self._lab.same(before, now) or self._found_history(before, now, since):
                continue
            if (control := await self._state.reader.again(before)) and self._lab.same(now, control):  # it stays so
                found = found or now
        return found

    def _found_history(self, before: Exchange, now: Exchange, since: Sequence[Exchange]) -> bool:
        old, new = self._lab.answer(before), self._lab.answer(now)
        opened = [urlsplit(e.request.url)._replace(scheme="", netloc="").geturl() for e in since]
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
    """Fetches pages with and without each cookie that reading has set."""
    lab = state.lab
    given: dict[str, dict[str, Exchange]] = defaultdict(dict)
    for read in filter(lab.is_own, state.reads):
        for name, value in set_cookies(read.headers).items():
            given[name].setdefault(value, read)
    settled = {cookie.name for cookie in lab.findings.cookies}
    settled |= {name for write in state.writes for name in set_cookies(write.headers)}
    plain = [name for name in given if name not in settled and not all(map(looks_random, given[name]))]
    for name in plain[:MOST_COOKIES]:
        if found := await _try_cookie(state, name, given[name]):
            lab.find(cookies=[found])
    await read_without_history(state)


async def read_without_history(state: KnownState) -> None:
    """Records anew what was read with a cookie that is known to hold a history."""
    lab = state.lab
    latest = {lab.key(read.request): read for read in state.reads}
    for read in latest.values():
        if cookies(read.request.headers).keys() & lab.history_cookies and (now := await state.reader.again(read)):
            await state.keep(now)


async def _try_cookie(state: KnownState, name: str, setters: dict[str, Exchange]) -> Cookie | None:
    lab = state.lab
    value = next((value for value in setters if value), "")
    kinds = {kind_of(read.request): read for read in state.reads if lab.is_own(read) and read.status == 200}
    last_setter = [*setters.values()][-1]
    tried = {kind_of(read.request): read for read in (*spread([*kinds.values()], MOST_KINDS), last_setter)}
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
    grows = len(setters) > 1 and all(diff.hunks and diff.only_adds for diff in diffs)
    return Cookie(name=name, does="history" if grows else "chooses", same=tuple(same), why=why)


class Referrers:
    """Finds pages that depend on the page from which they were opened, and records them from there too."""

    def __init__(self) -> None:
        self._tried: set[tuple[str, str]] = set()

    async def run(self, state: KnownState, sources: Sequence[str], budget: int) -> None:
        """Tries the links of the pages at `sources`, one for each pair of templates."""
        lab, pages = state.lab, state.known_pages()
        for source in (pages[url] for url in sources if url in pages):
            for link in (link for link in source.links if link.url in pages and link.url != source.url):
                pair = template_of(link.url), template_of(source.url)
                if pair not in self._tried and budget > 0:
                    self._tried.add(pair)
                    budget -= 2
                    await self._try(state, link.url, source.url)
        known = state.known_reads()
        for page in state.known_pages().values() if lab.findings.referrers else ():
            for link in page.links:
                request = state.reader.page_request(link.url, page.url)
                if not lab.findings.origin_that_shows(request):
                    continue
                for referrer in page.url, "":
                    key = lab.key(state.reader.page_request(link.url, referrer))
                    if key not in known and link.url in pages and (read := await state.fetch_page(link.url, referrer)):
                        known[key] = state, read
                        await state.keep(read)

    async def _try(self, state: KnownState, url: str, source: str) -> None:
        lab = state.lab
        plain, referred = await state.fetch_page(url), await state.fetch_page(url, source)
        if not plain or not referred or lab.same(plain, referred) or header(referred.headers, "location"):
            return
        if (control := await state.fetch_page(url)) and lab.same(plain, control):
            why = f"{url} was fetched from {source}, and twice from nowhere"
            lab.find(referrers=[Referrer(pages=template_of(url), opened_from=template_of(source), why=why)])
