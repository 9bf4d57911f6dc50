"""How likely an agent is to open each page, if it follows links at random. Budgets go to the likeliest first."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from weblica.recorder.lab.pages import Page

MOVES = 4


def chances(pages: Mapping[str, Page], starts: Collection[str]) -> dict[str, float]:
    """By address, how often a walk from one of the `starts` comes there. The likeliest is first."""
    here = {url: 1 / len(starts) for url in starts}
    total = defaultdict(float, here)
    for _ in range(MOVES):
        there: dict[str, float] = defaultdict(float)
        for url, chance in here.items():
            links = pages[url].links if url in pages else ()
            for link in links:
                there[link.url] += chance / len(links)
        for url, chance in there.items():
            total[url] += chance
        here = there
    return dict(sorted(total.items(), key=lambda item: -item[1]))
