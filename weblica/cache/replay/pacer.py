"""Decides when a line's streams speak: at the page's ticks, or for any other client by the wall clock."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from weblica.cache.proxy.protocol import Tick
from weblica.cache.replay.streams import Socket, Stream
from weblica.core.traffic import GRACE_S, Sent

WALL_TICK_S = 0.01


class Pacer:
    def __init__(self, wall_clock: Callable[[], int] | None) -> None:
        self._wall_clock = wall_clock
        self._streams: list[Stream] = []
        self._inbox: deque[tuple[Socket, bytes]] = deque()
        self._heard = 0
        """How many of the page's messages have left the inbox."""
        self._news = asyncio.Event()
        self._ticker: asyncio.Task[None] | None = None

    def add(self, stream: Stream) -> None:
        self._streams.append(stream)
        if isinstance(stream, Socket):
            stream.pipe.on_message = partial(self._receive, stream)
        self._news.set()
        if self._wall_clock and (not self._ticker or self._ticker.done()):
            self._ticker = asyncio.create_task(self._run(self._wall_clock))

    async def tick(self, tick: Tick) -> Sent | None:
        """Lets one stream speak, so that the page hears them in a fixed order."""
        if self._wall_clock or not (tick.streams or self._streams):
            return None
        self._streams = [stream for stream in self._streams if not stream.ended and not stream.pipe.gone]
        with suppress(TimeoutError):
            async with asyncio.timeout(GRACE_S):
                while self._is_behind(tick):
                    self._news.clear()
                    await self._news.wait()
        for _ in range(min(len(self._inbox), tick.messages - self._heard)):
            socket, message = self._inbox.popleft()
            socket.hear(message)
        self._heard = max(self._heard, tick.messages)
        by_url = sorted(self._listed(Counter(tick.streams)), key=lambda stream: stream.url)
        return next(filter(None, (stream.pump(tick.ms) for stream in by_url)), None)

    def close(self) -> None:
        for stream in self._streams:
            stream.pipe.send(None)
        self._streams.clear()

    def _receive(self, socket: Socket, message: bytes) -> None:
        if self._wall_clock:
            socket.hear(message)
        else:
            self._inbox.append((socket, message))
            self._news.set()

    def _is_behind(self, tick: Tick) -> bool:
        """The browser opens sockets one by one, so one handshake is all that can be waited for."""
        shaking = any(stream.socket and not stream.pipe.head for stream in self._streams)
        listening = any(stream.socket and stream.pipe.head for stream in self._streams)
        return (tick.connecting > 0 and not shaking) or (listening and self._heard + len(self._inbox) < tick.messages)

    def _listed(self, still_open: Counter[str]) -> list[Stream]:
        """The newest of each URL, as many as the page still has open. It may have dropped the others just now."""
        listed = []
        for stream in reversed(self._streams):
            still_open[stream.url] -= 1
            if stream.socket or still_open[stream.url] >= 0:
                listed.append(stream)
        return listed[::-1]

    async def _run(self, wall_clock: Callable[[], int]) -> None:
        while self._streams:
            for stream in self._streams:
                if not stream.pipe.gone:
                    stream.pump(wall_clock())
            self._streams = [stream for stream in self._streams if not stream.ended and not stream.pipe.gone]
            await asyncio.sleep(WALL_TICK_S)
