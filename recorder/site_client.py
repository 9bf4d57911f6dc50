"""Sends requests straight to the site, with no browser, for probes and experiments."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from socket import AF_INET, AddressFamily

import aiohttp
from aiohttp.abc import ResolveResult
from yarl import URL

from weblica.cache.guards.private_addresses import PRIVATE, PrivateAddressGuard
from weblica.cache.proxy.certificates import trusted_authorities
from weblica.core.exchange import Headers, Request, without
from weblica.core.urls import is_at_origin
from weblica.env.session import SessionConfig

LARGEST = 8 << 20
_DEADLINE = aiohttp.ClientTimeout(total=10)

SEND_ERRORS = (aiohttp.ClientError, TimeoutError, ValueError)


@dataclass(frozen=True)
class Reply:
    """A response with its body decoded."""

    status: int
    headers: Headers
    body: bytes
    is_whole: bool
    """False if the body goes on past `LARGEST`."""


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


class SiteClient(AbstractAsyncContextManager["SiteClient"]):
    """A client with the headers, proxy and guards of the `live` session. It keeps no cookies and follows no redirect."""

    def __init__(self, live: SessionConfig) -> None:
        self._config = live.channel
        self.sent = 0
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

    async def send(self, request: Request) -> Reply:
        """Raises one of `SEND_ERRORS`."""
        headers = without(request.headers, "host", "content-length", "accept-encoding", "cookie", "proxy-connection")
        if cookie := "; ".join(value for name, value in request.headers if name.lower() == "cookie"):
            headers += (("Cookie", cookie),)
        if is_at_origin(request.url, self._config.start_url):
            headers += self._config.headers
        self.sent += 1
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
                if len(body) > LARGEST:
                    break
        received = tuple((name.decode("latin-1"), value.decode("latin-1")) for name, value in response.raw_headers)
        of_transport = "alt-svc", "connection", "content-encoding", "content-length", "keep-alive", "transfer-encoding"
        return Reply(response.status, without(received, *of_transport), bytes(body[:LARGEST]), len(body) <= LARGEST)
