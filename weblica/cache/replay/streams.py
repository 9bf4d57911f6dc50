"""Answers that come over page time: slow ones, long polls, event streams and WebSockets."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from weblica.cache.proxy.protocol import Tick
from weblica.cache.proxy.relay import Head, Pipe
from weblica.cache.replay.echo import Echo
from weblica.cache.replay.headers import cors_headers
from weblica.cache.replay.matcher import Matcher
from weblica.cache.replay.response import ReplayResponse
from weblica.core.exchange import Request, header
from weblica.core.traffic import GRACE_S, Sent
from weblica.snapshots.format.entries import Delivery, Entry

WALL_TICK_S = 0.01
ENGINE_IO_PING_MS = 25_000
MOST_REFUSALS = 5
_PONGS = {b"2": "3", b"2probe": "3probe", b"ping": "pong"}

Find = Callable[[Request], ReplayResponse | None]
"""Looks a request up, and notes it if it is a miss."""
Progress = Counter[frozenset[tuple[str, int]]]
"""How many pieces were sent under each state, so that a change to another visit's recording repeats none."""


@dataclass(frozen=True, slots=True)
class _QueuedDelivery:
    entry: Entry
    delivery: Delivery
    asked_ms: int
    echo: Echo


def is_poll(request: Request, candidates: list[Entry]) -> bool:
    """Whether the page repeats this request for news: it asked again unprompted, and was still waiting in the end."""
    if request.method == "GET" and "EIO=" in request.url and "sid=" in request.url:
        return True
    exchanges = [candidate.exchange for candidate in candidates]
    return all(exchange.outcome == "unanswered" for exchange in exchanges) or any(
        (after.visit, after.outcome) == (before.visit, "unanswered")
        and (after.asked.step == before.answered.step or before.answered.step > before.asked.step)
        for before, after in pairwise(exchanges)
    )


class Heartbeat:
    """What keeps a line's connections calm. socket.io hangs up unless it is pinged, however long the episode lasts."""

    def __init__(self) -> None:
        self.interval_ms = ENGINE_IO_PING_MS
        self.refused_sockets = 0
        self.upgrading = False
        """The page moves from polling to a socket, which it does only once its poll has been answered."""

    def observe(self, body: bytes) -> None:
        if found := re.match(rb'0\{.*?"pingInterval":\s*(\d{1,9})', body):
            self.interval_ms, self.upgrading = int(found[1]), False
        self.upgrading |= body == b"3probe"


class Stream(ABC):
    """One held request."""

    def __init__(self, request: Request, matcher: Matcher, heartbeat: Heartbeat, ms: int) -> None:
        self.request, self.url, self.socket = request, request.url, request.is_socket
        self.pipe, self.ended = Pipe(), False
        self._matcher, self._cache, self._heartbeat = matcher, matcher.cache, heartbeat
        self._asked_ms = self._pinged_ms = ms

    @abstractmethod
    def pump(self, ms: int) -> Sent | None:
        """Sends what page time and the episode's writes have made due."""

    def _is_due(self, entry: Entry, first: int, state: int, delay: int, asked_ms: int, ms: int) -> bool:
        """It needs the writes that its visit made from number `first` up to `state`, and then its delay."""
        visit = entry.exchange.visit
        whole, before = self._cache.state(visit, state), self._cache.state(visit, min(first, state))
        reached = self._matcher.state.reached_at(Counter({name: whole[name] for name in whole - before}))
        return reached is not None and ms >= max(reached, asked_ms) + delay

    def _label(self, entry: Entry, state: int) -> frozenset[tuple[str, int]]:
        return frozenset(self._cache.state(entry.exchange.visit, state).items())

    def _depth(self, entry: Entry) -> int:
        return self._matcher.state.depth(self._cache.writes(entry.exchange.visit))

    def _wants_ping(self, ms: int) -> bool:
        if "EIO=4" not in self.url or ms - self._pinged_ms < self._heartbeat.interval_ms:
            return False
        self._pinged_ms = ms
        return True

    def _end(self) -> None:
        self.ended = True
        self.pipe.send(None)


class Poll(Stream):
    """A request that the page repeats for news. Each recorded answer is given once; after the last, none comes."""

    def __init__(self, response: ReplayResponse, heartbeat: Heartbeat, progress: Progress) -> None:
        super().__init__(response.request, response.matcher, heartbeat, response.ms)
        self._response, self._candidates, self._progress = response, response.match.candidates, progress

    def pump(self, ms: int) -> Sent | None:
        entry = next(self._unsent(), None)
        if entry and self._is_due(entry, 0, entry.state, entry.delay, self._asked_ms, ms):
            self._progress[self._label(entry, entry.state)] += 1
            response = self._response.with_entry(entry)
            head, body = response.head(), response.echo.body(self._cache.body(entry.exchange.body))
        elif (noop := self._heartbeat.upgrading and "EIO=" in self.url) or self._wants_ping(ms):
            head, body = (
                Head(200, (("Content-Type", "text/plain"), *cors_headers(self.request))),
                b"6" if noop else b"2",
            )
        else:
            return None
        self.pipe.send(head)
        self.pipe.send(body)
        self._end()
        return Sent(self.url, False, len(body), ended=True)

    def _unsent(self) -> Iterator[Entry]:
        visits = {entry.exchange.visit: entry for entry in self._candidates}
        visit = max(visits, key=lambda visit: (self._depth(visits[visit]), -visit))
        passed = Progress()
        for entry in self._candidates:
            if entry.exchange.visit == visit and entry.exchange.outcome == "complete":
                passed[label := self._label(entry, entry.state)] += 1
                if passed[label] > self._progress[label]:
                    yield entry


class Feed(Stream):
    """One recorded answer or socket, piece by piece. It follows whichever visit's writes the episode has come closest to."""

    def __init__(self, response: ReplayResponse, heartbeat: Heartbeat, pipe: Pipe | None = None) -> None:
        super().__init__(response.request, response.matcher, heartbeat, response.ms)
        self.pipe = pipe or self.pipe
        self._response, self._entry, self._candidates = response, response.match.entry, response.match.candidates
        self._progress, self._followed = Progress(), self._matcher.state.writes.total()
        self._own = _pieces(response)
        self._replies: list[list[_QueuedDelivery]] = []
        self._extra: list[str] = []

    def reply(self, response: ReplayResponse) -> None:
        """Queues the answer to a message that the page sent."""
        self._replies.append(_pieces(response))

    def say(self, message: str) -> None:
        self._extra.append(message)

    def pump(self, ms: int) -> Sent | None:
        entry, opened = self._entry, self.pipe.head is None
        if opened:
            first = entry.state if entry.role == "write" or self.socket else 0
            if entry.exchange.outcome == "unanswered" or not self._is_due(
                entry, first, entry.state, entry.delay, self._asked_ms, ms
            ):
                return None
            self.pipe.send(self._response.head())
            if self.socket:
                return Sent(self.url, True)
        self._follow()
        amount = sum(self._send(waiting) for waiting in self._take_due(ms))
        if self.socket and not self.ended:
            for message in self._extra + ["2"] * self._wants_ping(ms):
                self._heartbeat.observe(message.encode())
                self.pipe.send(message)
                amount += 1
            self._extra.clear()
        elif not self.socket and not self._own and self._entry.exchange.outcome == "complete":
            self._end()
        return Sent(self.url, self.socket, amount, self.ended) if opened or amount or self.ended else None

    def _follow(self) -> None:
        if self._followed == (made := self._matcher.state.writes.total()):
            return
        self._followed = made
        opened_before = [
            candidate for candidate in self._candidates if candidate.deliveries and candidate.state <= self._entry.state
        ]
        best = max([self._entry, *opened_before], key=self._depth)
        if best is not self._entry:
            self._entry, self._own, passed = best, [], Progress()
            for waiting in _pieces(self._response.with_entry(best)):
                passed[label := self._label(best, waiting.delivery.state)] += 1
                if passed[label] > self._progress[label]:
                    self._own.append(waiting)

    def _take_due(self, ms: int) -> list[_QueuedDelivery]:
        due = []
        for queue in (self._own, *self._replies):
            while queue:
                entry, delivery = queue[0].entry, queue[0].delivery
                first = 0 if queue is self._own and entry.role != "write" else entry.state + (entry.role == "write")
                if not self._is_due(entry, first, delivery.state, delivery.delay, queue[0].asked_ms, ms):
                    break
                due.append(queue.pop(0))
                self._progress[self._label(entry, delivery.state)] += queue is self._own
        self._replies = [queue for queue in self._replies if queue]
        return sorted(due, key=lambda waiting: (waiting.entry.exchange.visit, waiting.delivery.offset))

    def _send(self, waiting: _QueuedDelivery) -> int:
        delivery = waiting.delivery
        if delivery.kind == "close" and not self.ended:
            self._end()
        if self.ended:
            return 0
        content = self._cache.body(waiting.entry.exchange.body)[delivery.offset : delivery.offset + delivery.size]
        content = waiting.echo.body(content)
        self._heartbeat.observe(content)
        if content == b"2" and "EIO=4" in self.url and self.socket:
            return 0  # the heartbeat's own pings take its place
        self.pipe.send(content.decode("utf-8", "replace") if delivery.kind == "text" else content)
        return 1 if self.socket else len(content)


class Socket(Stream):
    """A WebSocket is no request that the browser can hold back. So it is looked up, or refused, only at a tick."""

    def __init__(self, request: Request, matcher: Matcher, heartbeat: Heartbeat, find: Find) -> None:
        super().__init__(request, matcher, heartbeat, 0)
        self._find = find
        self._feed: Feed | None = None

    def pump(self, ms: int) -> Sent | None:
        if not self._feed:
            if self.pipe.head:
                return None
            if not (response := self._find(self.request)) or response.match.entry.exchange.status not in (0, 101):
                return self._refuse()
            self._feed = Feed(response, self._heartbeat, self.pipe)
        sent = self._feed.pump(ms)
        self.ended = self._feed.ended
        return sent

    def hear(self, message: bytes) -> None:
        response = self._find(Request("SEND", self.url, (), message)) if self._feed else None
        if self._feed and response:
            self._feed.reply(response)
        elif self._feed and message in _PONGS:
            self._feed.say(_PONGS[message])

    def _refuse(self) -> Sent:
        """Chromium delays each handshake after failed ones, in real time. So a page that insists gets a silent socket."""
        self._heartbeat.refused_sockets += 1
        if self._heartbeat.refused_sockets <= MOST_REFUSALS:
            self._end()
        else:
            protocol = header(self.request.headers, "sec-websocket-protocol").partition(",")[0]
            self.pipe.send(Head(101, (("Sec-WebSocket-Protocol", protocol),)))
        return Sent(self.url, True, ended=self.ended)


def _pieces(response: ReplayResponse) -> list[_QueuedDelivery]:
    entry = response.match.entry
    whole = [Delivery(0, entry.exchange.body.size, "chunk", entry.state, 0)] if entry.exchange.status != 101 else []
    return [_QueuedDelivery(entry, delivery, response.ms, response.echo) for delivery in entry.deliveries or whole]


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
