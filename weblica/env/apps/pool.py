"""Clean instances of one app, started ahead and bounded in number. Each serves one episode, and is then thrown away."""

import asyncio
import hashlib
import os
import random
import socket
import tempfile
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from weblica.core.io.scratch import try_lock
from weblica.core.urls import port_of
from weblica.env.apps.commands import App, AppFailed, ResetApp, StartedApp

INSTANCES = 8
LEAST_PATIENCE_S = 2
"""An episode may hold an instance idle for this long, or for two starts, while another waits for it."""

_PORTS = range(20_000, 32_000)  # below those that the system gives out by itself
_POLL_S = 0.02
_LISTEN_S = 0.25


@dataclass(frozen=True)
class AppConfig:
    """The command that starts an app, or else that `resets` one which runs by itself."""

    command: str = field(repr=False)
    resets: bool = False
    instances: int = INSTANCES

    @property
    def takes_port(self) -> bool:
        return not self.resets and "{port}" in self.command

    @property
    def runs_in_parallel(self) -> bool:
        """Two instances need a port and a folder each, or they would share their state."""
        return self.takes_port and "{dir}" in self.command


@dataclass(eq=False)
class Instance:
    """An app in its seed state, which listens on `port`."""

    app: App
    port: int
    ending: AsyncExitStack
    idle_since: float | None = None
    """When its episode's latest step ended. None during a step."""
    vacate: Callable[[], Awaitable[None]] | None = None
    """Has the episode give it back."""


class AppPool:
    """The instances of the app whose snapshot has the address `url`."""

    def __init__(self, url: str, config: AppConfig) -> None:
        self._url = url
        self._config = config
        self._most = config.instances if config.runs_in_parallel else 1
        self._count = 0
        """The instances that are starting, waiting, in use or ending."""
        self._spares: deque[asyncio.Task[Instance]] = deque()
        self._taken: set[Instance] = set()
        self._ending: set[asyncio.Task[None]] = set()
        self._queue = asyncio.Lock()
        self._patience = float(LEAST_PATIENCE_S)
        self._reset_app = ResetApp(config.command, url) if config.resets else None

    def start_ahead(self) -> None:
        """Has one instance wait for the next episode. An app that runs only once would keep other processes out."""
        if self._config.runs_in_parallel and not self._spares and self._count < self._most:
            self._spares.append(self._begin())

    async def take(self) -> Instance:
        """Waits in turn for a clean instance. Pass it to `give_back` afterwards. Raises AppFailed."""
        async with self._queue:
            while not self._spares and self._count >= self._most:
                await self._vacate_idle()
                await asyncio.sleep(_POLL_S)
            starting = self._spares.popleft() if self._spares else self._begin()
        try:
            instance = await asyncio.shield(starting)
        except asyncio.CancelledError:
            self._spares.append(starting)
            raise
        self._taken.add(instance)
        self.start_ahead()
        return instance

    def give_back(self, instance: Instance) -> None:
        self._taken.discard(instance)
        ending = asyncio.create_task(self._end(instance))
        self._ending.add(ending)
        ending.add_done_callback(self._ending.discard)

    async def close(self) -> None:
        """Ends every instance, and leaves an app that runs by itself in its seed state."""
        self._most = 0
        for starting in self._spares:
            starting.cancel()
        started = await asyncio.gather(*self._spares, return_exceptions=True)
        self._spares.clear()
        for instance in [*self._taken, *(each for each in started if isinstance(each, Instance))]:
            self.give_back(instance)
        await asyncio.gather(*self._ending)
        if self._reset_app and self._reset_app.has_been_used:
            async with _turn(self._config.command, self._vacate_idle):
                await self._reset_app.clean()

    def _begin(self) -> "asyncio.Task[Instance]":
        self._count += 1
        return asyncio.create_task(self._start())

    async def _start(self) -> Instance:
        config = self._config
        async with AsyncExitStack() as stack:
            stack.callback(self._count_down)
            if not config.runs_in_parallel:
                await stack.enter_async_context(_turn(config.command, self._vacate_idle))
            port = stack.enter_context(_free_port()) if config.takes_port else port_of(self._url)
            app: App = self._reset_app or StartedApp(config.command, _at(self._url, port))
            if not config.resets:
                await stack.enter_async_context(app)
            began = time.monotonic()
            await app.clean()
            self._patience = max(LEAST_PATIENCE_S, 2 * (time.monotonic() - began))
            return Instance(app, port, stack.pop_all())

    def _count_down(self) -> None:
        self._count -= 1

    async def _end(self, instance: Instance) -> None:
        await instance.ending.aclose()
        if not self._queue.locked():
            self.start_ahead()

    async def _vacate_idle(self) -> None:
        """Without this, environments that step together would wait for each other for ever."""
        idle = {each: each.idle_since for each in self._taken if each.idle_since is not None}
        longest = min(idle, key=idle.__getitem__, default=None)
        if longest and longest.vacate and not self._ending and time.monotonic() - idle[longest] > self._patience:
            await longest.vacate()


@asynccontextmanager
async def _turn(command: str, when_wanted: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Keeps this user's other pools and processes from the app that this command starts or resets.

    One that waits keeps touching the lock's file, and the holder's `when_wanted` is then called.
    """
    name = f"weblica-app-{os.geteuid()}-{hashlib.sha256(os.fsencode(command)).hexdigest()[:16]}.lock"
    folder = Path("/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir())  # a worker has a TMPDIR of its own

    async def listen(lock: int) -> None:
        while True:
            await asyncio.sleep(_LISTEN_S)
            if time.time() - os.fstat(lock).st_mtime < _LISTEN_S:
                await asyncio.shield(when_wanted())

    with os.fdopen(os.open(folder / name, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600), "wb") as lock:
        while not try_lock(lock):
            os.utime(lock.fileno())
            await asyncio.sleep(_POLL_S)
        listening = asyncio.create_task(listen(lock.fileno()))
        try:
            yield
        finally:
            listening.cancel()


@contextmanager
def _free_port() -> Iterator[int]:
    """A port that nothing listens on. Holding the same number for UDP keeps other pools from choosing it too."""
    for port in random.SystemRandom().sample(_PORTS, 100):
        with socket.socket(type=socket.SOCK_DGRAM) as claim:
            try:
                claim.bind(("127.0.0.1", port))
                socket.create_server(("127.0.0.1", port)).close()
            except OSError:
                continue
            yield port
            return
    raise AppFailed(f"No port from {_PORTS.start} to {_PORTS.stop} is free for the app. End some other servers.")


def _at(url: str, port: int) -> str:
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].removesuffix(f":{parts.port}")
    return parts._replace(netloc=f"{host}:{port}").geturl()
