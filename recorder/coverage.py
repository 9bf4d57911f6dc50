"""Measures how many of the links on replayed screens lead to recorded pages. Links are looked up, never clicked."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urljoin

from weblica.core.exchange import Request, header
from weblica.core.observation import Mark
from weblica.env.session import StepResult
from weblica.snapshots.format.entries import Entry
from weblica.snapshots.format.reader import Snapshot

_MOST_REDIRECTS = 20


@dataclass
class PageCoverage:
    """What one page offers, and which of that the snapshot lacks."""

    url: str
    links: int
    """The number of distinct URLs that the page links to."""
    missing_links: list[str]
    missing_requests: list[str]
    """The page's own requests that missed."""
    other_controls: int
    """The number of buttons and fields, whose requests cannot be known without using them."""


class Coverage:
    """Collects the links and misses of each page that a check replays."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._links: dict[str, dict[str, bool]] = {}
        """For each page and each of its links, whether the link was recorded every time that it was seen."""
        self._others: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self._missed: dict[str, set[str]] = defaultdict(set)

    @property
    def pages(self) -> list[PageCoverage]:
        return [
            PageCoverage(
                page,
                len(links),
                [link for link, recorded in links.items() if not recorded],
                sorted(self._missed[page]),
                len(self._others[page]),
            )
            for page, links in self._links.items()
        ]

    @property
    def share(self) -> float:
        """The share of all links that lead to a recorded page, or 1 if there are none."""
        verdicts = [recorded for links in self._links.values() for recorded in links.values()]
        return sum(verdicts) / len(verdicts) if verdicts else 1.0

    def add(self, visit: int | None, results: Sequence[StepResult], marks: Sequence[Sequence[Mark]]) -> None:
        """Adds the screens of one run of a flow. A flow that is not a stored `visit` is taken to make no writes."""
        index = self._snapshot.index
        entries = index.in_visit(visit) if visit is not None and marks else []
        write_steps = [entry.exchange.asked.step for entry in entries if entry.role == "write"]
        writes = index.writes(visit or 0)
        for step, (result, controls) in enumerate(zip(results, marks, strict=False)):
            page = _document(result.observation.url)
            made = Counter(writes[: sum(at <= step for at in write_steps)])
            links = self._links.setdefault(page, {})
            self._missed[page] |= {f"{miss['method']} {miss['url']}" for miss in result.report.misses}
            next_page = _document(results[min(step + 1, len(results) - 1)].observation.url)
            followed = step + 1 < len(results) and not results[step + 1].report.misses
            for control in controls:
                if not control.url or not control.url.startswith("http") or control.url.endswith("#"):
                    self._others[page].add((control.role, control.name))
                    continue
                link = _document(control.url)
                in_page = link == page and "#" in control.url
                recorded = in_page or (followed and link == next_page) or self._is_recorded(link, made)
                links[link] = links.get(link, True) and recorded

    def _is_recorded(self, url: str, made: Counter[str]) -> bool:
        """Whether a click on this link, and its redirects, would get a response after the writes `made`."""
        for _ in range(_MOST_REDIRECTS):
            key = self._snapshot.rules.signature(Request("GET", _document(url))).key
            usable = [entry for entry in self._snapshot.index.with_key(key) if self._serves(entry, made)]
            if not usable:
                return False
            entry = max(usable, key=lambda entry: entry.state)
            location = header(entry.exchange.headers, "location")
            if entry.exchange.status // 100 != 3 or not location or entry.role == "write":
                return True
            if urljoin(url, location) == url:
                return any(entry.exchange.status // 100 != 3 for entry in usable)
            url = urljoin(url, location)
        return False

    def _serves(self, entry: Entry, made: Counter[str]) -> bool:
        if not 0 < entry.exchange.status < 500 or entry.exchange.status == 429:
            return False
        return entry.role == "write" or writes_before(self._snapshot, entry) <= made


def writes_before(snapshot: Snapshot, entry: Entry) -> Counter[str]:
    """The writes that the entry's visit had made when the entry was recorded."""
    return Counter(snapshot.index.writes(entry.exchange.visit)[: entry.state])


def _document(url: str) -> str:
    return url.partition("#")[0]
