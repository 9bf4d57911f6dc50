"""Reads the site as one visitor, with no browser."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from weblica.core.exchange import Exchange, Headers, Moment, Request, emptied_cookies, header, without
from weblica.core.urls import origin_of
from weblica.recorder.lab.lab import Lab
from weblica.recorder.site_client import SEND_ERRORS

_NOT_THE_PAGE = (403, 407, 429)
"""These may be meant for a client that is no browser."""
_OF_ONE_REQUEST = ("cookie", "referer", "origin", "content-type", "content-length", "cache-control", "authorization")


class Reader:
    """Has a visitor's cookies as they were at one moment. It takes no new ones, so its reads leave no history."""

    def __init__(self, lab: Lab, cookies: list[dict[str, Any]], seen: Sequence[Exchange]) -> None:
        """`seen` is what the visitor's browser has exchanged so far."""
        self._lab = lab
        self._cookies = cookies
        requests = [exchange.request for exchange in seen]
        pages = [request for request in requests if request.is_navigation]
        self._page_headers = without(pages[0].headers, *_OF_ONE_REQUEST, "host") if pages else ()
        self._authorizations = {
            (origin_of(request.url), request.is_navigation): header(request.headers, "authorization")
            for request in requests
            if header(request.headers, "authorization")
        }

    @property
    def signs_in_by_header(self) -> bool:
        return any(not is_page for _, is_page in self._authorizations)

    @property
    def identity(self) -> Headers:
        """The headers that the browser sends with every request."""
        return tuple(pair for pair in self._page_headers if pair[0].lower() in ("user-agent", "accept-language"))

    def page_request(self, url: str, referrer: str = "") -> Request:
        return Request("GET", url, self._page_headers + ((("Referer", referrer),) if referrer else ()))

    async def again(self, exchange: Exchange, cookies: Mapping[str, str | None] = {}) -> Exchange | None:
        """Repeats a read. It keeps its page time, by which the times in its fields are understood."""
        if not self._lab.may_repeat(exchange.request):
            return None
        return await self.fetch(exchange.request, exchange.asked.ms, cookies)

    async def has_changed(self, before: Exchange, now: Exchange) -> bool:
        """Whether a read that was repeated has really changed: it differs, and gives the same once more."""
        lab = self._lab
        if lab.same(before, now) or not (control := await self.again(before)):
            return False
        lab.comparer.learn_noise(lab.answer(now), lab.answer(control))
        return lab.same(now, control) and not lab.same(before, now)

    async def fetch(
        self, request: Request, ms: int = 0, cookies: Mapping[str, str | None] = {}, *, waits: bool = True
    ) -> Exchange | None:
        """The site's response, or None if it failed or turned us away. `cookies` are changed for this request alone.

        It `waits` for its turn, unless it is part of a page that has had one.
        """
        lab = self._lab
        if lab.policy.refuses_reads(request.url):
            return None
        headers = without(request.headers, "cookie", "authorization", "range", "if-none-match", "if-modified-since")
        request = replace(request, headers=headers + self._credentials(request, cookies))
        if waits:
            await lab.policy.wait_turn()
            lab.policy.asked_at(time.monotonic())
        try:
            reply = await lab.client.send(request)
        except SEND_ERRORS:
            await lab.policy.note_read(request.url, None)
            return None
        await lab.policy.note_read(request.url, reply)
        if reply.status in _NOT_THE_PAGE or reply.status >= 500 or not reply.is_whole:
            return None
        emptied = emptied_cookies(reply.headers)
        self._cookies = [cookie for cookie in self._cookies if cookie["name"] not in emptied]
        moment = Moment(next(lab.orders), ms=ms)
        body = lab.job.spool.add_body(reply.body)
        return Exchange(request, reply.status, reply.headers, body, asked=moment, answered=moment)

    def _credentials(self, request: Request, changes: Mapping[str, str | None]) -> Headers:
        own = {cookie["name"]: cookie["value"] for cookie in self._cookies if _is_sent(cookie, request.url)}
        cookies = own | dict.fromkeys(self._lab.history_cookies) | dict(changes)
        found = {
            "Cookie": "; ".join(f"{name}={value}" for name, value in cookies.items() if value is not None),
            "Authorization": self._authorizations.get((origin_of(request.url), request.is_navigation), ""),
        }
        return tuple((name, value) for name, value in found.items() if value)


def _is_sent(cookie: Mapping[str, Any], url: str) -> bool:
    """As RFC 6265 has it. Chromium counts the loopback host as secure."""
    parts = urlsplit(url)
    host, domain = parts.hostname or "", cookie["domain"]
    fits_host = f".{host}".endswith(domain) if domain.startswith(".") else host == domain
    fits_path = f"{parts.path}/".startswith(cookie["path"].rstrip("/") + "/")
    is_secure = parts.scheme == "https" or host in ("localhost", "127.0.0.1", "::1")
    return fits_host and fits_path and (is_secure or not cookie["secure"])
