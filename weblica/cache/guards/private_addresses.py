"""The private-address guard: keeps an agent on the live web from reaching the local network."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from typing import Any, NamedTuple
from urllib.parse import urlsplit

PRIVATE = "it is a private address, and not the task's own"
LOOK_UP_S = 2

Resolver = Callable[[str], Awaitable[Iterable[str]]]

_CARRY_IPV4 = [IPv6Network(prefix) for prefix in ("::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96")]
_LOCAL_TRANSLATION = IPv6Network("64:ff9b:1::/48")


def as_address(host: str) -> IPv4Address | IPv6Address | None:
    """The host as an IP address, in any notation that a resolver takes, such as `0x7f.1`. None for a name."""
    bare = host.strip("[]").partition("%")[0].removesuffix(".")
    with suppress(ValueError):
        return ip_address(bare)
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(bare))
    return None


def is_private(host: str) -> bool:
    """Whether the host is localhost, or an IP address outside the public internet. No name is looked up."""
    if (address := as_address(host)) is None:
        return _plain(host).rpartition(".")[2] == "localhost"
    if isinstance(address, IPv6Address):
        if any(address in network for network in _CARRY_IPV4):
            address = IPv4Address(address.packed[-4:])
        elif address.is_site_local or address in _LOCAL_TRANSLATION:
            return True
        else:
            address = address.sixtofour or address
    return not address.is_global or address.is_multicast


async def look_up(host: str) -> list[str]:
    """The addresses of a name. Empty if this machine cannot resolve it."""
    with suppress(OSError, UnicodeError):
        async with asyncio.timeout(LOOK_UP_S):
            return [str(found[4][0]) for found in await asyncio.get_running_loop().getaddrinfo(host, None)]
    return []


class PrivateAddressGuard:
    """Refuses private addresses, except the host and port of the task's own start URL."""

    def __init__(self, start_url: str, resolve: Resolver = look_up) -> None:
        parts = urlsplit(start_url)
        self._host = _plain(parts.hostname or "")
        self._port = parts.port or (443 if parts.scheme == "https" else 80)
        self._resolve = resolve
        self._found: dict[str, list[str]] = {}
        self._own: set[str] = set()
        """The private addresses to which the task's own host has led."""
        self._is_public = False

    def admits(self, host: str, port: int, address: str) -> bool:
        """Whether `host` may be reached at the `address` that its name led to.

        Once the task's own name has led to a public address, it may not turn to a private one.
        """
        own = _plain(host) == self._host
        if not is_private(address):
            self._is_public |= own
            return True
        if own and not self._is_public:
            self._own.add(_plain(address))
        return port == self._port and _plain(address) in self._own

    async def admits_name(self, host: str, port: int) -> bool:
        """Judges a name by what it resolves to here. Behind an upstream proxy, which resolves it anew, that is all that
        can be done.
        """
        if host not in self._found:
            self._found[host] = [host] if as_address(host) or is_private(host) else list(await self._resolve(host))
        return all(self.admits(host, port, address) for address in self._found[host])


class Connecting(NamedTuple):
    """The connection that an asyncio task is about to make."""

    guard: PrivateAddressGuard | None
    host: str
    """The name that was asked for."""
    ports: Mapping[int, int]
    """The ports that stand for others. Changing one here leaves `Host` and the proxy's bookkeeping as they are."""


connecting_for: ContextVar[Connecting | None] = ContextVar("connecting_for", default=None)


class GuardedLoop(asyncio.SelectorEventLoop):
    """An event loop that checks the very address to which a socket connects, so that DNS rebinding cannot pass."""

    async def sock_connect(self, sock: socket.socket, address: Any) -> None:
        if connecting := connecting_for.get():
            guard, host, ports = connecting
            if guard and not guard.admits(host, port=address[1], address=address[0]):
                raise OSError(PRIVATE)
            address = address[0], ports.get(address[1], address[1]), *address[2:]
        await super().sock_connect(sock, address)


def _plain(host: str) -> str:
    """The host in one canonical form, for comparing."""
    if address := as_address(host):
        return str(address)
    with suppress(UnicodeError):
        host = host.encode("idna").decode()
    return host.lower().removesuffix(".")
