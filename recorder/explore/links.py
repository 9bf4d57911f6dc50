"""Clicks links before their pages are opened, since only a click shows what a script does with one."""

import re
from collections import Counter
from urllib.parse import urlsplit

from weblica.http.intent import names_object
from weblica.http.kinds import page_address, template_of
from weblica.recorder.explore.controls import Control
from weblica.recorder.explore.frontier import FrontierEntry
from weblica.recorder.explore.visitor import Visitor
from weblica.recorder.rules.page_headers import tells_its_page

PLAIN_OF_A_TEMPLATE = 2
"""After this many links to one template that just load their page, no more of them are clicked."""
PLAIN_LINKS = 5
"""After this many links that just load their page, and none that does not, it is not a single-page app."""
MOST_SIBLING_CLICKS = 40
"""For one template."""


class LinkClicker:
    """Learns which links a script opens in place, and which ask for a confirmation."""

    def __init__(self, site: str) -> None:
        self._site = site
        self._plain: Counter[str] = Counter()
        self._in_place: set[str] = set()
        self._sibling_clicks: Counter[str] = Counter()
        self._families: dict[str, str] = {}
        """For each link that names an item, what it has in common with the links for other items."""
        self._asks_first: dict[str, bool] = {}
        """For each family of which a link was clicked, whether the page then asked for a confirmation."""

    def opens_in_place(self, url: str) -> bool:
        """Whether a script has opened a page like this one, and so may fetch other things for it."""
        return template_of(url) in self._in_place

    def note(self, link: Control) -> None:
        if names_object(link.url):
            self._families.setdefault(page_address(link.url), _family(link))

    async def is_plain(self, visitor: Visitor, entry: FrontierEntry) -> bool:
        """Whether a link opens with no confirmation. One of each family is clicked to find out."""
        family = self._families.get(entry.url, "")
        if self._asks_first.get(family):
            return False
        link = await self._click_through(visitor, entry, insist=bool(family) and family not in self._asks_first)
        asked = link is not None and visitor.session.trigger.confirmed
        if link and family:
            self._asks_first[family] = asked
        return not asked

    async def click_siblings(self, visitor: Visitor) -> None:
        """Follows the page's links to its like, if a router tells the site which page it is on.

        Such a router asks for less of a page that shares its layout.
        """
        here, template, controls = visitor.url, template_of(visitor.url), visitor.controls
        links = {page_address(link.url): link for link in controls if link.shown and link.routable}
        for url, link in links.items():
            if not self.opens_in_place(here) or self._sibling_clicks[template] >= MOST_SIBLING_CLICKS:
                return
            if template_of(url) != template or link.may_write(self._site) or self._may_ask_first(url):
                continue
            before = len(visitor.exchanges)
            await visitor.click_link(link)
            is_told = url == here or any(tells_its_page(each.request) for each in visitor.exchanges[before:])
            self._sibling_clicks[template] += 1 if is_told else MOST_SIBLING_CLICKS
            if not await visitor.open(here):
                return
            visitor.controls = controls

    def _may_ask_first(self, url: str) -> bool:
        return url in self._families and self._asks_first.get(self._families[url], True)

    async def _click_through(self, visitor: Visitor, entry: FrontierEntry, insist: bool) -> Control | None:
        """Clicks the link to a page and returns it, unless that is known to show nothing new."""
        template = template_of(entry.url)
        if not entry.parent or (self._plain[template] >= PLAIN_OF_A_TEMPLATE and not insist):
            return None
        if not self._link_to(visitor, entry.url):
            is_plain_site = not self._in_place and self._plain.total() >= PLAIN_LINKS
            if (is_plain_site and not insist) or not await visitor.open(entry.parent):
                return None
            await visitor.look()
        if link := self._link_to(visitor, entry.url):
            here = visitor.url
            await visitor.click_link(link)
            if not visitor.left_for and (visitor.fetched or visitor.url != here):
                self._in_place.add(template)
            else:
                self._plain[template] += 1
        return link

    def _link_to(self, visitor: Visitor, url: str) -> Control | None:
        links = (link for link in visitor.controls if link.routable and page_address(link.url) == url)
        return max(
            (link for link in links if not link.may_write(self._site)), key=lambda link: link.shown, default=None
        )


def _family(link: Control) -> str:
    parts = urlsplit(link.url)
    path = re.sub(r"[^/]*\d[^/]*", "*", parts.path)
    return f"{path}?{re.sub(r'=[^&]*', '', parts.query)} {link.general_look}"
