"""Records the searches that an agent is likely to make, and finds out which spellings of a query are one."""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from urllib.parse import parse_qs, urlsplit

from weblica.core.exchange import Exchange, Request, without
from weblica.core.traffic import Difference
from weblica.http.fields import request_fields
from weblica.http.findings import Ignored, Search
from weblica.http.rules import endpoint
from weblica.http.spellings import to_bytes, to_text
from weblica.http.texts import is_marked, marked, plain_query, query_markers, show
from weblica.recorder.lab.comparer import Answer
from weblica.recorder.lab.lab import ReadKey
from weblica.recorder.lab.pages import Form, Link, Page
from weblica.recorder.lab.state import KnownState, may_open
from weblica.recorder.rules.probe import with_change

NONSENSE = "qwzxvk"
MOST_RESULTS = 3
"""How many of a search's results are opened, if they lead to addresses that are not known."""
MOST_LABELS = 30
"""A link may name a category whose page has no heading."""
MOST_PROSE_WORDS = 100
_MOST_TRIALS = 3
_MOST_CONSIDERED = 20
_LONGEST_TITLE = 60

LinkSort = tuple[str, frozenset[str]]
"""A link's name and the names in its query, which stay the same from one search to another."""


@dataclass
class SearchBox:
    """A request that searches for `query`, which stands in the field `name`."""

    request: Request
    name: str
    query: str
    pages: list[str] = field(default_factory=list)
    """The pages that have the box."""
    as_you_type: bool = False
    ms: int = 0

    def asking(self, query: str) -> Request:
        return with_change(self.request, Difference(field=self.name, recorded=self.query, asked=query))


def boxes_of_forms(state: KnownState, pages: Sequence[Page]) -> list[SearchBox]:
    """The search forms that send one line of text by GET."""
    boxes: dict[str, SearchBox] = {}
    for page in pages:
        for form in filter(_searches, page.forms):
            url = form.address(form.texts[0], NONSENSE, by_enter=True)
            box = SearchBox(state.reader.page_request(url), f"query.{form.texts[0]}", NONSENSE)
            boxes.setdefault(url, box).pages.append(page.url)
    return list(boxes.values())


def boxes_of_addresses(state: KnownState, urls: Sequence[str], page: str) -> list[SearchBox]:
    """The boxes on a page that lead to these addresses for nonsense. A script may have drawn their forms."""
    named = (
        (url, name) for url in urls for name, values in parse_qs(urlsplit(url).query).items() if NONSENSE in values
    )
    return [SearchBox(state.reader.page_request(url), f"query.{name}", NONSENSE, [page]) for url, name in named]


def _searches(form: Form) -> bool:
    return form.method == "GET" and len(form.texts) == 1 and form.is_search and not form.is_personal


def boxes_of_reads(reads: Sequence[Exchange], typed: str, page: str) -> list[SearchBox]:
    """The reads that carried what a flow had typed on `page`."""
    boxes = []
    for read in reads:
        fields = [each for each in request_fields(read.request) if not each[0].startswith(("header.", "path."))]
        if name := next((name for name, value in fields if value == typed), None):
            earlier = [dict(request_fields(e.request)).get(name) for e in reads if e is not read]
            as_you_type = any(value and value != typed and typed.startswith(value) for value in earlier)
            request = replace(read.request, headers=without(read.request.headers, "referer"))
            boxes.append(SearchBox(request, name, typed, [page], as_you_type, read.asked.ms))
    return boxes


class Searcher:
    """Searches in one state, for the site's own titles and words."""

    def __init__(self, state: KnownState) -> None:
        self._state = state
        self._lab = state.lab
        self._budget = 0
        self.result_pages: list[str] = []

    async def run(self, boxes: Sequence[SearchBox], budget: int) -> int:
        """Makes about `budget` searches, of which the first boxes get the most. Returns how many are left."""
        self._budget = budget
        boxes = [box for box in boxes if self._lab.may_repeat(box.request)]
        boxes = [box for box in boxes if await may_open(self._lab, box.request.url)]
        pages = dict(self._state.known_pages())
        titles, known = _titles(pages), set(self._state.known_reads())
        queries = [_queries(box, pages, titles) for box in boxes]
        turns = [
            ((place + 1) * (number + 1) ** 0.5, number, query)
            for number, listed in enumerate(queries)
            for place, query in enumerate(listed[:budget])
        ]
        settled: dict[int, tuple[tuple[Ignored, ...], set[LinkSort]]] = {}
        for _, number, query in sorted(turns):
            if self._budget <= 0:
                break
            box = boxes[number]
            if number not in settled:
                left = self._budget
                settled[number] = await self._settle(box, queries[number])
                self._budget = left if number == 0 else self._budget  # or a small budget would go on this alone
            ignored, usual_links = settled[number]
            for read in await self._search(box, query, ignored, known):
                await self._state.keep(read)
                await self._open_results(box, read.request.url, usual_links)
        return max(0, self._budget)

    async def _search(
        self, box: SearchBox, query: str, ignored: tuple[Ignored, ...], known: set[ReadKey]
    ) -> list[Exchange]:
        """The responses to record for a query. One to its marker serves for all spellings, so it is checked."""
        marker = plain_query(query, ignored)
        is_marker = bool(ignored) and is_marked(marker)
        spellings = [marker, query] if is_marker else [query, query.capitalize() if query.islower() else query.lower()]
        keys = {spelling: self._lab.key(box.asking(spelling)) for spelling in spellings}
        if keys[spellings[0]] in known:
            return []
        known.update(keys.values())
        self._budget += len(keys) - 1  # they count as one search
        reads = [read for spelling in keys if (read := await self._fetch(box, box.asking(spelling)))]
        if not is_marker:
            return reads
        return reads[:1] if len(reads) == 2 and self._agree(reads[0], marker, reads[1], query) else reads[1:]

    async def _fetch(self, box: SearchBox, request: Request) -> Exchange | None:
        self._budget -= 1
        self._lab.job.progress(f"Searching: {request.url}")
        return await self._state.reader.fetch(request, box.ms)

    async def _open_results(self, box: SearchBox, url: str, usual_links: set[LinkSort]) -> None:
        if page := self._state.pages.get(url):
            self.result_pages.append(url)
            new = (link for link in page.links if link.name and _sort_of(link) not in usual_links)
            results = [link.url for link in new if box.name.removeprefix("query.") not in _sort_of(link)[1]]
            for result in [url for url in results if not self._state.has_page(url)][:MOST_RESULTS]:
                await self._state.add_page(result)
                self._budget -= 1

    async def _settle(self, box: SearchBox, queries: list[str]) -> tuple[tuple[Ignored, ...], set[LinkSort]]:
        """What the box ignores, and the links that it shows whatever it finds."""
        if not (empty := await self._fetch(box, box.asking(marked(NONSENSE)))):
            return (), set()
        usual_links = set(map(_sort_of, page.links)) if (page := self._lab.page(empty)) else set()
        name = endpoint(box.request)
        for search in self._lab.findings.searches:
            if (search.endpoint, search.field) == (name, box.name):
                return search.ignores, usual_links
        self._lab.tried_searches[name, box.name] += 1
        if self._lab.tried_searches[name, box.name] > _MOST_TRIALS:
            return (), usual_links
        trials = [query for query in queries[:_MOST_CONSIDERED] if is_marked(marked(query)) and query != NONSENSE]
        phrases, words = ([query for query in trials if (" " in query) == has_space] for has_space in (True, False))
        for query in [*phrases[:_MOST_TRIALS], *words[:_MOST_TRIALS]]:
            found = await self._fetch(box, box.asking(marked(query)))
            if found and await self._has_results(box, found, query):
                if ignored := await self._ignored(box, query, found):
                    why = f"other spellings of {query!r} gave the same results"
                    self._lab.find(searches=[Search(endpoint=name, field=box.name, ignores=ignored, why=why)])
                return ignored, usual_links
        return (), usual_links

    async def _has_results(self, box: SearchBox, found: Exchange, query: str) -> bool:
        """Whether the response differs by more than the words from that for as many words of nonsense."""
        words = query.split()
        if not (empty := await self._fetch(box, box.asking(marked(" ".join([NONSENSE] * len(words)))))):
            return False
        either = re.compile(b"|".join(re.escape(to_bytes(word)) for word in (NONSENSE, *words)), re.IGNORECASE)
        answers = (unescaped(self._lab.answer(each)) for each in (empty, found))
        blanked = (replace(answer, body=either.sub(b"", answer.body)) for answer in answers)
        return not self._lab.comparer.same(*blanked)

    async def _ignored(self, box: SearchBox, query: str, found: Exchange) -> tuple[Ignored, ...]:
        """Queries are recorded in a case of their own, so a search that heeds case ignores nothing."""
        words = query.split(" ")
        spellings: dict[Ignored, list[str]] = {
            "case": [query.lower(), query.title()],
            "spacing": [f" {'  '.join(words)} "],
            "order": [" ".join(words[::-1])] if len(words) > 1 else [],
            "punctuation": [f"{query}?", f"{query}."],
        }
        ignored: list[Ignored] = []
        for difference, others in spellings.items():
            answers = [(other, await self._fetch(box, box.asking(other))) for other in others]
            if answers and all(now and self._agree(found, marked(query), now, other) for other, now in answers):
                ignored.append(difference)
            elif difference == "case":
                break
        return tuple(ignored)

    def _agree(self, recorded: Exchange, marker: str, other: Exchange, query: str) -> bool:
        """Whether replay would give `other`, if it showed the query in place of the marker."""
        texts = query_markers(query, marker)
        before, after = self._lab.answer(recorded), self._lab.answer(other)
        shown = replace(before, head=to_text(show(to_bytes(before.head), texts)), body=show(before.body, texts))
        return self._lab.comparer.same(unescaped(shown), unescaped(after))


def _sort_of(link: Link) -> LinkSort:
    return link.name, frozenset(parse_qs(urlsplit(link.url).query))


def unescaped(answer: Answer) -> Answer:
    """The answer with one spelling for each character that HTML and URLs can write in several ways."""
    text = re.sub(r"&(#x?\w+|apos);", lambda found: html.unescape(found[0]), to_text(answer.body))
    text = re.sub(r"%(2[17CE]|3[AF])", lambda found: chr(int(found[1], 16)), text, flags=re.IGNORECASE)
    return replace(answer, body=to_bytes(text.replace("%20", " ").replace("+", " ")))


def _titles(pages: dict[str, Page]) -> Counter[str]:
    """The names of links that their target's heading repeats, and how many pages have each such link."""
    return Counter(name for page in pages.values() for name in set(_titles_on(page, pages)))


def _titles_on(page: Page, pages: dict[str, Page]) -> Iterator[str]:
    for link in page.links:
        target = pages.get(link.url)
        is_title = target and link.name.lower() in target.heading.lower() and re.search(r"[^\W\d]{3}", link.name)
        if is_title and len(link.name) <= _LONGEST_TITLE:
            yield link.name


def _queries(box: SearchBox, pages: dict[str, Page], titles: Counter[str]) -> list[str]:
    """Likeliest first: the titles on the box's own pages, the site's other titles, other links, and its prose."""
    own = [pages[url] for url in box.pages if url in pages]
    near = sorted(dict.fromkeys(name for page in own for name in _titles_on(page, pages)), key=titles.__getitem__)
    pages_with = Counter(word for page in pages.values() for word in page.words)
    common = max(1, len(pages) / 2)
    texts = dict.fromkeys(tuple(word for word in page.words if pages_with[word] <= common) for page in pages.values())
    prose = dict.fromkeys(word for words in zip_longest(*texts) for word in words if word)  # each page's in turn
    queries = [box.query, NONSENSE]
    labels = Counter(link.name for page in own for link in page.links if 0 < len(link.name) <= _LONGEST_TITLE)
    for listed in near, sorted(titles, key=titles.__getitem__), [label for label, _ in labels.most_common(MOST_LABELS)]:
        words = dict.fromkeys(word for title in listed for word in re.findall(r"[^\W\d_]{3,}", title.lower()))
        queries += [query for pair in zip_longest(words, listed) for query in pair if query]
    queries += list(prose)[:MOST_PROSE_WORDS]
    if box.as_you_type:
        queries = [query[:size] for query in queries for size in range(1, len(query) + 1)]
    return list(dict.fromkeys(queries))
