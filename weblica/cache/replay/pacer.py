"""Decides when each open stream may send, so that the page gets their data at the same times in every episode."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from weblica.cache.proxy.protocol import Tick
from weblica.cache.replay.streams import Socket, Stream
from weblica.core.traffic import GRACE_S, Sent

WALL_TICK_S = 0.01
MOST_OPEN = 5
"""Chromium makes six connections to a host."""


@dataclass
class Pacer:
    """Pumps a channel's streams: at each tick of the page, or by the `wall_clock` for a client that has no ticks."""

    _wall_clock: Callable[[], int] | None
    _streams: list[Stream] = field(default_factory=list)
    _inbox: deque[tuple[Socket, bytes]] = field(default_factory=deque)
    _received: int = 0
    """How many of the page's messages have left the inbox."""
    _activity: asyncio.Event = field(default_factory=asyncio.Event)
    _ticker: asyncio.Task[None] | None = None

    @property
    def has_room(self) -> bool:
        """Whether one more request can be left open, and the browser still have a connection for the others."""
        return sum(not (each.is_socket or each.ended or each.pipe.gone) for each in self._streams) < MOST_OPEN

    def add(self, stream: Stream) -> None:
        self._streams.append(stream)
        if isinstance(stream, Socket):
            stream.pipe.on_message = partial(self._on_message, stream)
        self._activity.set()
        if self._wall_clock and (not self._ticker or self._ticker.done()):
            self._ticker = asyncio.create_task(self._run(self._wall_clock))

    async def tick(self, tick: Tick) -> Sent | None:
        """Lets at most one stream send, so that the page gets their data in a fixed order."""
        if self._wall_clock or not (tick.streams or self._streams):
            return None
        self._streams = [stream for stream in self._streams if not stream.ended and not stream.pipe.gone]
        with suppress(TimeoutError):
            async with asyncio.timeout(GRACE_S):
                while self._is_behind(tick):
                    self._activity.clear()
                    await self._activity.wait()
        for _ in range(min(len(self._inbox), tick.messages - self._received)):
            socket, message = self._inbox.popleft()
            socket.receive(message, tick.ms)
        self._received = max(self._received, tick.messages)
        by_url = sorted(self._listed(Counter(tick.streams)), key=lambda stream: stream.request.url)
        return next(filter(None, (stream.pump(tick.ms) for stream in by_url)), None)

    def close(self) -> None:
        for stream in self._streams:
            stream.pipe.send(None)
        self._streams.clear()

    def _on_message(self, socket: Socket, message: bytes) -> None:
        if self._wall_clock:
            socket.receive(message, self._wall_clock())
        else:
            self._inbox.append((socket, message))
            self._activity.set()

    def _is_behind(self, tick: Tick) -> bool:
        """Whether a handshake or a message of the page has yet to arrive. The browser opens sockets one at a time."""
        in_handshake = any(stream.is_socket and not stream.pipe.head for stream in self._streams)
        has_open_socket = any(stream.is_socket and stream.pipe.head for stream in self._streams)
        return (tick.connecting > 0 and not in_handshake) or (
            has_open_socket and self._received + len(self._inbox) < tick.messages
        )

    def _listed(self, still_open: Counter[str]) -> list[Stream]:
        """The newest streams of each URL, as many as the page still has open. It may have just dropped the others."""
        listed = []
        for stream in reversed(self._streams):
            still_open[stream.request.url] -= 1
            if stream.is_socket or still_open[stream.request.url] >= 0:
                listed.append(stream)
        return listed[::-1]

    async def _run(self, wall_clock: Callable[[], int]) -> None:
        while self._streams:
            for stream in self._streams:
                if not stream.pipe.gone:
                    stream.pump(wall_clock())
            self._streams = [stream for stream in self._streams if not stream.ended and not stream.pipe.gone]
            await asyncio.sleep(WALL_TICK_S)
