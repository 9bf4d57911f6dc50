"""Records a list in each of its orders, and with each of its filters and pages, and then with pairs of them."""

import heapq
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import parse_qsl, urlsplit

from weblica.cache.guards.writes import get_may_write
from weblica.core.trigger import Trigger
from weblica.recorder.lab.pages import Link, Page
from weblica.recorder.lab.state import KnownState

MOST_OPTIONS = 40
"""How many choices of one page are tried."""
_SORTS = re.compile(r"[?&]\w*(sort|order)\w*=[^&]", re.IGNORECASE)
_PAIR_COST = 8
"""A pair of choices counts as this many times less likely than one."""
_PAIR_PRICE = 3
"""And it takes this much of the budget, so that pairs, which never run out, leave time for other experiments."""


async def try_choices(state: KnownState, pages: Sequence[Page], budget: int, is_safe: Callable[[Link], bool]) -> None:
    """Fetches up to `budget` views of these pages. The first pages get the most."""
    numbers = itertools.count()
    waiting: list[tuple[float, int, str, bool]] = []

    def offer(page: Page, cost: float, is_pair: bool) -> None:
        views = [url for url in dict.fromkeys(_views(page, is_safe)) if not state.has_page(url)]
        views.sort(key=lambda url: not _SORTS.search(url))  # they are few, and tasks ask for them most
        for place, url in enumerate(views[:MOST_OPTIONS], 1):
            heapq.heappush(waiting, (cost * place**0.5, next(numbers), url, is_pair))

    for place, page in enumerate((page for page in pages if next(_views(page, is_safe), None)), 1):
        offer(page, place, is_pair=False)
    while waiting and budget > 0:
        cost, _, url, is_pair = heapq.heappop(waiting)
        state.lab.job.progress(f"Sorting and filtering: {url}")
        if not state.has_page(url):
            await state.add_page(url)
            budget -= _PAIR_PRICE if is_pair else 1
        if not is_pair and url in state.pages:
            offer(state.pages[url], _PAIR_COST * cost, is_pair=True)


def is_view_of(url: str, page: str) -> bool:
    """Whether the address is that of the page with more in its query."""
    there, here = urlsplit(url), urlsplit(page)
    asked, had = (dict(parse_qsl(parts.query)) for parts in (there, here))
    kept = len(asked.items() & had.items())
    return there[:3] == here[:3] and bool(asked.keys() - had.keys()) and kept == len(had)


def _views(page: Page, is_safe: Callable[[Link], bool]) -> Iterator[str]:
    for form in page.forms:
        if form.method == "GET" and not form.is_personal and urlsplit(form.action)[:3] == urlsplit(page.url)[:3]:
            trigger = Trigger("input", label=form.label, submits=True)
            urls = (form.address(name, value) for name, value in form.choices)
            yield from (url for url in urls if not get_may_write(url, as_page=True, trigger=trigger))
    yield from (link.url for link in page.links if is_view_of(link.url, page.url) and is_safe(link))
