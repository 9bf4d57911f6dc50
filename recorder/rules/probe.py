"""Probing: repeats a read on the live site with one field changed, to see whether the response depends on it."""

import json
import re
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial
from socket import AF_INET, AddressFamily
from typing import Literal
from urllib.parse import urljoin

import aiohttp
from aiohttp.abc import ResolveResult
from yarl import URL

from weblica.cache.guards.private_addresses import PRIVATE, PrivateAddressGuard
from weblica.cache.guards.writes import ReadLog, may_be_probed
from weblica.cache.proxy.certificates import trusted_authorities
from weblica.cache.replay.echo import echo_anywhere, echo_in_protocol
from weblica.core.exchange import Exchange, Request, header, without
from weblica.core.traffic import Difference
from weblica.core.urls import is_at_origin
from weblica.env.session import SessionConfig
from weblica.http.rules import Rules
from weblica.http.spellings import pick

Finding = Literal["same", "differs", "unknown"]

_SPELLINGS = pick("plain", "form", "percent", "percent_but_brackets", "percent_but_punctuation")
_LARGEST = 8 << 20
_DEADLINE = aiohttp.ClientTimeout(total=10)


class _GuardedResolver(aiohttp.ThreadedResolver):
    """Refuses private addresses, since a name that an agent's episode could reach may lead elsewhere by now."""

    def __init__(self, guard: PrivateAddressGuard) -> None:
        super().__init__()
        self._guard = guard

    async def resolve(self, host: str, port: int = 0, family: AddressFamily = AF_INET) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        if not all(self._guard.admits(host, port, each["host"]) for each in found):
            raise OSError(PRIVATE)
        return found


class Prober(AbstractAsyncContextManager["Prober"]):
    """Sends probes straight to the site, with the headers, proxy and guards of the `live` session."""

    def __init__(self, live: SessionConfig) -> None:
        self._config = live.channel
        self._reads = ReadLog(self._config.spool).names() if self._config.spool else None
        is_guarded = self._config.guards and not self._config.guards.allow_private and not live.upstream.proxy
        resolver = _GuardedResolver(PrivateAddressGuard(self._config.start_url)) if is_guarded else None
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trusted_authorities(live.upstream.ca), resolver=resolver),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=_DEADLINE,
            proxy=live.upstream.proxy,
        )

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def compare(self, exchange: Exchange, change: Difference, *, echoed: bool) -> Finding:
        """Whether the site gives the same response with this change.

        The changed request goes between two unchanged ones, which show what differs from call to call anyway. With
        `echoed`, a response may repeat the value anywhere and still be the same.
        """
        request = exchange.request
        changed = _with_change(request, change)
        if not self.may_repeat(exchange) or changed == request:
            return "unknown"
        try:
            before, other, after = [await self._send(each) for each in (request, changed, request)]
        except (aiohttp.ClientError, TimeoutError, ValueError):
            return "unknown"
        if not before[0] == after[0] == exchange.status:  # signed out, say, and now every response is alike
            return "unknown"
        if other[0] != before[0]:
            return "differs"
        echo = partial(echo_anywhere if echoed else echo_in_protocol, differences=[change])
        return _compare(*(_compact(body) for body in (echo(before[1]), other[1], echo(after[1]))))

    async def compare_each(self, exchange: Exchange, changed: list[Request]) -> Finding:
        """Whether the site gives the same response to each of these variations. It stops at the first that differs."""
        if not self.may_repeat(exchange):
            return "unknown"
        try:
            before, after = await self._send(exchange.request), None
            if before[0] != exchange.status:
                return "unknown"
            for request in changed:
                if (other := await self._send_as_corrected(request)) == before:
                    continue
                after = after or await self._send(exchange.request)
                if other[0] != before[0]:
                    return "differs"
                if (finding := _compare(*(_compact(body) for _, body in (before, other, after)))) != "same":
                    return finding
        except (aiohttp.ClientError, TimeoutError, ValueError):
            return "unknown"
        return "same"

    async def read_range(self, exchange: Exchange, first: int, end: int) -> bytes:
        """These bytes of the file that was recorded, or as many as the site gives. Empty if the file has changed."""
        if not self.is_read(exchange):
            return b""
        tag = header(exchange.headers, "etag")
        version = tag if tag.startswith('"') else header(exchange.headers, "last-modified")  # a weak tag never matches
        headers = (*without(exchange.request.headers, "range", "if-range"), ("Range", f"bytes={first}-{end - 1}"))
        headers += (("If-Range", version),) if version else ()
        try:
            status, content = await self._send(replace(exchange.request, headers=headers))
        except (aiohttp.ClientError, TimeoutError, ValueError):
            return b""
        return content if status == 206 and len(content) <= end - first else b""

    def may_repeat(self, exchange: Exchange) -> bool:
        return self.is_read(exchange) and not exchange.pieces and exchange.outcome == "complete"

    async def _send_as_corrected(self, request: Request) -> tuple[int, bytes]:
        """Follows a bare redirect to the same request, by which a site corrects a hash of the headers in the query."""
        status, content = await self._send(request)
        if status in (307, 308):
            corrected = replace(request, url=urljoin(request.url, content.decode("latin-1")))
            if Rules().signature(corrected).key == Rules().signature(request).key:
                return await self._send(corrected)
        return status, content

    def is_read(self, exchange: Exchange) -> bool:
        """Whether it is safe to repeat: also by the verdict of the recording's guard, which saw what set it off."""
        was_read = self._reads is None or ReadLog.name(exchange) in self._reads
        return was_read and may_be_probed(exchange.request, self._config.start_url)

    async def _send(self, request: Request) -> tuple[int, bytes]:
        """The status, and the body followed by the `Location` header."""
        headers = without(request.headers, "host", "content-length", "accept-encoding", "cookie")
        if cookie := "; ".join(value for name, value in request.headers if name.lower() == "cookie"):
            headers += (("Cookie", cookie),)
        if is_at_origin(request.url, self._config.start_url):
            headers += self._config.headers
        body = bytearray()
        async with self._client.request(
            request.method,
            URL(request.url, encoded=True),
            headers=headers,
            data=request.body or None,
            allow_redirects=False,
        ) as response:
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > _LARGEST:
                    break
        return response.status, bytes(body[:_LARGEST]) + response.headers.get("location", "").encode(errors="replace")


def _with_change(request: Request, change: Difference) -> Request:
    """The request with the recorded value of one field replaced by the asked one, in the same spelling."""
    old, new = change["recorded"] or "", change["asked"] or ""
    place, _, name = change["field"].partition(".")

    def swap(text: str) -> str:
        for spell in _SPELLINGS:
            value = rf"(?<![\w.-]){re.escape(spell(old))}(?![\w.-])"
            for pattern in (rf"({re.escape(name.rpartition('.')[2])}(?:=|\":\s*\"?)){value}", f"(){value}"):
                if found := re.search(pattern, text):
                    return text[: found.end(1)] + spell(new) + text[found.end() :]
        return text

    if place == "header":
        return replace(request, headers=tuple((k, swap(v) if k.lower() == name else v) for k, v in request.headers))
    if place in ("path", "query"):
        origin, path, query = re.split(r"(?<=[^/:])(/[^?]*)", request.url, maxsplit=1)
        return replace(request, url=origin + (swap(path) + query if place == "path" else path + swap(query)))
    return replace(request, body=swap(request.body.decode("latin-1")).encode("latin-1"))


def _compact(body: bytes) -> bytes:
    """JSON in one layout, since echo may change its spacing. Any other body is unchanged."""
    try:
        return json.dumps(json.loads(body)).encode()
    except (ValueError, RecursionError):
        return body


def _compare(before: bytes, other: bytes, after: bytes) -> Finding:
    """Compares word by word, and ignores the words in which the two unchanged requests' responses differ."""
    first, middle, last = (re.findall(rb"[\w.:+/=-]+|[^\w.:+/=-]+", body) for body in (before, other, after))
    if len(first) != len(last):
        return "unknown"
    if len(middle) != len(first) or any(a == c != b for a, b, c in zip(first, middle, last, strict=True)):
        return "differs"
    return "same"
