"""A visitor with no browser, who asks replay's own matcher what an episode would get."""

from collections.abc import Iterable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import urldefrag, urljoin

from weblica.cache.replay.fallbacks.https_upgrade import find_by_either_scheme
from weblica.cache.replay.matcher import Match, Matcher, NoMatch
from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.cache.replay.variants import fault
from weblica.core.exchange import Exchange, Request, cookies, emptied_cookies, header, set_cookies, without
from weblica.core.urls import same_site
from weblica.snapshots.format.entries import Entry

_MOST_REDIRECTS = 20
_PAGE_HEADERS = ("Upgrade-Insecure-Requests", "1"), ("Accept", "text/html")


def page_request(url: str, referrer: str) -> Request:
    return Request("GET", url, (*_PAGE_HEADERS, ("Referer", referrer)))


@dataclass(frozen=True)
class OfflineVisitor:
    """A state and its cookies. A request leaves the visitor as they are, and gives the one who has made it."""

    matcher: Matcher
    cookies: dict[str, str] = field(default_factory=dict)

    @classmethod
    def fresh(cls, cache: SnapshotCache) -> Self:
        return cls(Matcher(cache, cache.started, in_browser=False))  # recorded times pass, as for another client

    def after(self, entries: Iterable[Entry]) -> Self:
        """The visitor who has sent these recorded requests."""
        visitor = self
        for entry in entries:
            exchange = entry.exchange
            if entry.changes_state:
                with suppress(NoMatch):
                    visitor = visitor._committing(visitor.matcher.find(exchange.request, exchange.asked.ms))
            if exchange.request.method != "SEND" and self._is_own(exchange.request):
                visitor = replace(visitor, cookies=_after_response(cookies(exchange.request.headers), exchange))
        return visitor

    def send(self, request: Request) -> tuple[Self, Match]:
        """Follows redirects, and gives the last match. Raises NoMatch."""
        visitor = self
        for _ in range(_MOST_REDIRECTS):
            matches = find_by_either_scheme(visitor._with_cookies(request), visitor.matcher, 0)
            exchange = matches[0].entry.exchange
            if fault(exchange):
                raise NoMatch("it failed while recording too")
            visitor = replace(visitor._committing(matches), cookies=_after_response(visitor.cookies, exchange))
            if exchange.status // 100 != 3 or not (location := header(exchange.headers, "location")):
                return visitor, matches[0]
            try:
                target = urldefrag(urljoin(request.url, location)).url
            except ValueError:
                break
            request = Request("GET", target, without(request.headers, "content-type", "content-length", "origin"))
        raise NoMatch("its redirects lead nowhere")

    def _committing(self, matches: list[Match]) -> Self:
        if not matches[0].entry.changes_state:
            return self
        matcher = deepcopy(self.matcher, {id(shared): shared for shared in self._shared})
        matcher.commit(matches, 0)
        return replace(self, matcher=matcher)

    @property
    def _shared(self) -> tuple[object, ...]:
        return self.matcher.cache, self.matcher.cache.snapshot.rules.findings

    def _is_own(self, request: Request) -> bool:
        return same_site(request.url, self.matcher.cache.snapshot.manifest.start_url)

    def _with_cookies(self, request: Request) -> Request:
        line = "; ".join(f"{name}={value}" for name, value in self.cookies.items()) if self._is_own(request) else ""
        return replace(request, headers=without(request.headers, "cookie") + ((("Cookie", line),) if line else ()))


def _after_response(held: dict[str, str], exchange: Exchange) -> dict[str, str]:
    both = held | set_cookies(exchange.headers)
    return {name: value for name, value in both.items() if name not in emptied_cookies(exchange.headers)}
