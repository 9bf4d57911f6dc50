"""Starts the cache process, and calls it from the parent."""

import asyncio
import itertools
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from weblica.cache.proxy.protocol import ChannelConfig, Report, Tick, Upstream
from weblica.core.errors import EnvError, InputError
from weblica.core.traffic import Sent

DEADLINE_S = 120
_JSON: TypeAdapter[Any] = TypeAdapter(Any)
_REPORT = TypeAdapter(Report)


class CacheClient:
    """The parent's handle on one proxy process, which ends when its standard input closes and so never outlives it."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process
        self._numbers = itertools.count(1)
        self._calls: dict[int, asyncio.Future[Any]] = {}
        self._channels: dict[int, ChannelClient] = {}
        self._reader = asyncio.create_task(self._read())

    @classmethod
    async def start(cls, upstream: Upstream, keys: Path) -> Self:
        command = [sys.executable, "-P", "-m", "weblica.cache.proxy.server", str(keys)]
        # A session of its own keeps Ctrl-C from it, so that the parent can still save what was recorded.
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            limit=1 << 28,
            start_new_session=True,
        )
        cache = cls(process)
        cache._send(upstream)
        return cache

    @property
    def alive(self) -> bool:
        return not self._reader.done()

    async def open(self, config: ChannelConfig) -> "ChannelClient":
        channel = ChannelClient(self, await self.call("open", 0, config), config.spool)
        self._channels[channel.port] = channel
        return channel

    async def call(self, name: str, port: int, argument: Any = None) -> Any:
        """Sends a command for the channel on `port`, and waits for its result. A process that hangs is killed."""
        if not self.alive:
            raise EnvError("The proxy process has ended. Reset to start another.")
        number = next(self._numbers)
        self._calls[number] = asyncio.get_running_loop().create_future()
        self._send([number, name, port, argument])
        try:
            async with asyncio.timeout(DEADLINE_S):
                return await self._calls[number]
        except TimeoutError:
            self._process.kill()
            raise EnvError("The proxy process stopped answering. Reset to start another.") from None
        finally:
            del self._calls[number]

    async def close(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        try:
            await asyncio.wait_for(self._process.wait(), 5)
        except TimeoutError:
            self._process.kill()
            await self._process.wait()
        await self._reader

    def _send(self, message: Any) -> None:
        assert self._process.stdin
        self._process.stdin.write(_JSON.dump_json(message) + b"\n")

    async def _read(self) -> None:
        assert self._process.stdout
        async for text in self._process.stdout:
            kind, number, value = json.loads(text)
            if kind == "held":
                if channel := self._channels.get(number):
                    channel.on_held(value)
            elif (call := self._calls.get(number)) and not call.done():
                if kind == "done":
                    call.set_result(value)
                else:
                    call.set_exception((InputError if kind == "bad input" else EnvError)(value))
        for call in self._calls.values():
            if not call.done():
                call.set_exception(EnvError("The proxy process has ended. Reset to start another."))


@dataclass(eq=False)
class ChannelClient:
    """The parent's handle on one channel."""

    _cache: CacheClient
    port: int
    _spool: Path | None
    on_held: Callable[[str], None] = lambda url: None
    """Called with the URL of a request whose response is due later in page time."""

    async def tick(self, tick: Tick) -> Sent | None:
        """Sets the channel's clock, and lets it send what is due on one stream."""
        sent = await self._cache.call("tick", self.port, tick)
        return Sent(**sent) if sent else None

    async def report(self) -> Report:
        """What happened since the last call. Raises the OSError with which the proxy failed to store a response."""
        report = _REPORT.validate_json(await self._cache.call("report", self.port))
        if report.write_error:
            raise OSError(report.write_error, os.strerror(report.write_error), str(self._spool))
        return report

    async def close(self) -> None:
        """When this returns, everything that the channel recorded is in its spool."""
        if self._cache._channels.pop(self.port, None):
            with suppress(EnvError):
                await self._cache.call("close", self.port)
