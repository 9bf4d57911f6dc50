"""Tells which pages need no browser: those that look like pages which fetched nothing but what their HTML names."""

from collections import Counter
from collections.abc import Iterable

from weblica.cache.guards.writes import get_may_write
from weblica.http.intent import signs_out
from weblica.http.kinds import page_address, page_kind, template_of
from weblica.recorder.explore.controls import Control
from weblica.recorder.lab.lab import Lab
from weblica.recorder.lab.pages import Link, Page

QUIET_PAGES = 2
"""How many pages of a template are rendered before any is only fetched."""


class Looks:
    """What the browser has shown about the site's kinds of element and of link."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._quiet: set[str] = set()
        """The looks that occurred on quiet pages."""
        self._doubts: Counter[frozenset[str]] = Counter()
        """By all the looks of a page that was not quiet, how many quiet ones must follow. A first may fetch for all."""
        self._quiet_pages: Counter[str] = Counter()
        """By template."""
        self._risky_links: dict[tuple[str, str], bool] = {}
        """For each kind of link, whether one of them may write though its address does not say so."""
        self._risky_urls: dict[str, bool] = {}
        """The same for each address that the browser has shown. A script may have given its link another look."""

    def is_worth_fetching(self, url: str) -> bool:
        return self._quiet_pages[template_of(url)] >= QUIET_PAGES

    def is_quiet(self, page: Page) -> bool:
        """Whether the browser would find nothing on this page that its HTML does not tell."""
        links = (Control.of_link(link) for link in page.links if self._lab.policy.is_on_site(link.url))
        knows_links = all(_kind(link) in self._risky_links for link in links)
        return knows_links and page.looks <= self._quiet and self._doubts[page.looks] <= 0

    def judged_links(self, page: Page) -> list[Control]:
        """The links of a page whose kinds can be judged by their addresses and names alone."""
        return [link for link in map(Control.of_link, page.links) if self._risky_links.get(_kind(link)) is False]

    def is_safe(self, link: Link) -> bool:
        control = Control.of_link(link)
        is_risky = self._risky_urls.get(link.url, self._risky_links.get(_kind(control), True))
        return not is_risky and not control.may_write(self._lab.site)

    def learn_link(self, link: Control, may_write: bool) -> None:
        is_hidden_risk = may_write and not signs_out(link.url) and not get_may_write(link.url, as_page=True)
        self._risky_links[_kind(link)] = self._risky_links.get(_kind(link), False) or is_hidden_risk
        self._risky_urls[link.url] = self._risky_urls.get(link.url, False) or is_hidden_risk

    def learn_page(self, page: Page, shown: Iterable[Control], fetched: bool) -> None:
        """Takes a rendered page, the controls that it showed at first, and whether it fetched anything of its own."""
        in_html = {page.url, *(link.url for link in page.links)}
        links = (link.url for link in shown if link.routable and self._lab.policy.is_on_site(link.url))
        if fetched or any(page_address(url) not in in_html for url in links):
            self._doubts[page.looks] = max(self._doubts[page.looks], 0) + QUIET_PAGES
            return
        self._doubts[page.looks] -= 1
        self._quiet |= page.looks
        self._quiet_pages[template_of(page.url)] += 1
        for link in page.links:  # one that a script has removed is never followed
            self._risky_links.setdefault(_kind(Control.of_link(link)), self._risky_urls.get(link.url, True))


def _kind(link: Control) -> tuple[str, str]:
    return page_kind(page_address(link.url)), link.general_look
