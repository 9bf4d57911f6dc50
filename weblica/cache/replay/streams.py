"""Replays the responses that come over page time: slow ones, long polls, event streams and WebSockets.

Each is a `Stream`, which sends through the relay whatever is due when the `Pacer` pumps it.
"""

import re
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from weblica.cache.proxy.relay import Head, Pipe
from weblica.cache.replay.headers import cors_headers
from weblica.cache.replay.misses import MissResponse
from weblica.cache.replay.response import ReplayResponse
from weblica.core.exchange import Request, header
from weblica.core.traffic import Sent
from weblica.http.roles import is_engine_io
from weblica.snapshots.format.entries import START, Delivery, Entry

ENGINE_IO_PING_MS = 25_000
MOST_REFUSALS = 5
_ENGINE_IO_PONGS = {b"2": "3", b"2probe": "3probe"}
"""That protocol prescribes them. Any other site's answer to a ping must have been recorded."""

Find = Callable[[Request, int], ReplayResponse | None]
"""Looks up a request that came at this page time. If it is a miss, reports that and returns None. Raises TooEarly."""
Progress = Counter[str]
"""How many pieces were sent in each state, so that a switch to another visit's recording repeats none."""


class TooEarly(Exception):
    """The request needs writes that may still come, so it should be looked up again at the next tick."""


class _QueuedDelivery(NamedTuple):
    """A piece of a recorded body that is not yet due."""

    entry: Entry
    delivery: Delivery
    asked_ms: int
    fit: Callable[[bytes], bytes]


def is_poll(request: Request, candidates: list[Entry]) -> bool:
    """Whether this is a long poll: the page asked again unprompted, and was still waiting when the visit ended."""
    if request.method == "GET" and is_engine_io(request) and "sid=" in request.url:
        return True
    exchanges = [candidate.exchange for candidate in candidates]
    return all(exchange.outcome == "unanswered" for exchange in exchanges) or any(
        (after.visit, after.outcome) == (before.visit, "unanswered")
        and (after.asked.step == before.answered.step or before.answered.step > before.asked.step)
        for before, after in pairwise(exchanges)
    )


@dataclass
class Heartbeat:
    """The keep-alive state that a channel's streams share. socket.io hangs up unless it is pinged."""

    interval_ms: int = ENGINE_IO_PING_MS
    refused_sockets: int = 0
    upgrading: bool = False
    """The page is moving from polling to a socket, which it completes only once its open poll has ended."""

    def observe(self, body: bytes) -> None:
        """Follows the Engine.IO handshake and upgrade in what is sent to the page."""
        if handshake := re.match(rb'0\{.*?"pingInterval":\s*(\d{1,9})', body):
            self.interval_ms = int(handshake[1])
            self.upgrading = False
        self.upgrading |= body == b"3probe"


class Stream(ABC):
    """A request that is held open, and whose response is sent as it becomes due."""

    def __init__(self, request: Request, heartbeat: Heartbeat, pipe: Pipe) -> None:
        self.request = request
        self.is_socket = request.is_socket
        self.pipe = pipe
        self.ended = False
        self._heartbeat = heartbeat

    @abstractmethod
    def pump(self, ms: int) -> Sent | None:
        """Sends what page time and the episode's writes have made due."""

    def _end(self) -> None:
        self.ended = True
        self.pipe.send(None)


class _MatchedStream(Stream):
    """A stream whose request has a match, and which plays the recordings as the episode's state allows."""

    def __init__(self, response: ReplayResponse, heartbeat: Heartbeat, pipe: Pipe, progress: Progress) -> None:
        super().__init__(response.request, heartbeat, pipe)
        self._response = response
        self._matcher = response.matcher
        self._progress = progress
        self._pinged_ms = response.ms

    def _is_due(self, entry: Entry, first: int, state: int, delay: int, asked_ms: int, ms: int) -> bool:
        """Whether the episode has made the visit's writes from number `first` up to `state`, and `delay` has passed."""
        awaited = self._label(entry, state) if state > first else START
        reached = self._matcher.reached_at(awaited)
        return reached is not None and ms >= max(reached, asked_ms) + delay

    def _label(self, entry: Entry, state: int) -> str:
        """The name of the state after so many writes of the entry's visit."""
        return self._matcher.cache.states(entry.exchange.visit)[state]

    def _is_unsent(self, entry: Entry, state: int, seen: Progress) -> bool:
        """Counts one more piece of this state in `seen`, and tells whether fewer than that have been sent."""
        label = self._label(entry, state)
        seen[label] += 1
        return seen[label] > self._progress[label]

    def _depth(self, entry: Entry) -> int:
        return self._matcher.state.depth(self._matcher.cache.states(entry.exchange.visit))

    def _wants_ping(self, ms: int) -> bool:
        if "EIO=4" not in self.request.url or ms - self._pinged_ms < self._heartbeat.interval_ms:
            return False
        self._pinged_ms = ms
        return True


class Poll(_MatchedStream):
    """A long poll. Each recorded response is given once, and after the last the request stays open."""

    def pump(self, ms: int) -> Sent | None:
        entry = self._next_unsent()
        upgrading = self._heartbeat.upgrading and is_engine_io(self.request)
        if entry and self._is_due(entry, 0, entry.state, entry.delay, self._response.ms, ms):
            self._progress[self._label(entry, entry.state)] += 1
            response = self._response.with_entry(entry)
            head = response.head()
            body = response.fit_body(self._matcher.cache.body(entry.exchange.body))
        elif upgrading or self._wants_ping(ms):
            head = Head(200, (("Content-Type", "text/plain"), *cors_headers(self.request)))
            body = b"6" if upgrading else b"2"  # Engine.IO's noop and ping
        else:
            return None
        self.pipe.send(head, body)
        self._end()
        return Sent(self.request.url, False, len(body), ended=True)

    def _next_unsent(self) -> Entry | None:
        """The next response of the visit whose writes the episode has followed furthest."""
        candidates = self._response.match.candidates
        visits = {entry.exchange.visit: entry for entry in candidates}
        visit = max(visits, key=lambda visit: (self._depth(visits[visit]), -visit))
        complete = (e for e in candidates if e.exchange.visit == visit and e.exchange.outcome == "complete")
        seen = Progress()
        return next((entry for entry in complete if self._is_unsent(entry, entry.state, seen)), None)


class Feed(_MatchedStream):
    """One recorded response or socket, piece by piece. It follows the visit whose writes the episode is closest to."""

    def __init__(self, response: ReplayResponse, heartbeat: Heartbeat, pipe: Pipe) -> None:
        super().__init__(response, heartbeat, pipe, Progress())
        self._entry = response.match.entry
        self._followed = self._matcher.state.name
        """The episode's state when the visit to follow was last chosen."""
        self._own = _pieces(response)
        """What the server sent unprompted."""
        self.replies: list[list[_QueuedDelivery]] = []
        """For each message of the page, what the server sent in return."""
        self.keepalives: list[str] = []

    def pump(self, ms: int) -> Sent | None:
        is_opening = self.pipe.head is None
        if is_opening:
            entry = self._entry
            first = entry.state if entry.role == "write" or self.is_socket else 0
            if entry.exchange.outcome == "unanswered" or not self._is_due(
                entry, first, entry.state, entry.delay, self._response.ms, ms
            ):
                return None
            self.pipe.send(self._response.head())
            if self.is_socket:
                return Sent(self.request.url, True)
        self._follow()
        amount = sum(self._send(queued) for queued in self._take_due(ms))
        if self.is_socket and not self.ended:
            if self._wants_ping(ms):
                self.keepalives.append("2")
            for message in self.keepalives:
                self._heartbeat.observe(message.encode())
                self.pipe.send(message)
                amount += 1
            self.keepalives.clear()
        elif not self.is_socket and not self._own and self._entry.exchange.outcome == "complete":
            self._end()
        return (
            Sent(self.request.url, self.is_socket, amount, self.ended) if is_opening or amount or self.ended else None
        )

    def _follow(self) -> None:
        """After a write, switches to the visit that fits best now, and skips as many pieces as were sent."""
        if self._matcher.state.name == self._followed:
            return
        self._followed = self._matcher.state.name
        opened_before = [e for e in self._response.match.candidates if e.deliveries and e.state <= self._entry.state]
        best = max([self._entry, *opened_before], key=self._depth)
        if best is not self._entry:
            self._entry = best
            seen = Progress()
            pieces = _pieces(self._response.with_entry(best))
            self._own = [queued for queued in pieces if self._is_unsent(best, queued.delivery.state, seen)]

    def _take_due(self, ms: int) -> list[_QueuedDelivery]:
        """Takes what is due from the front of each queue, and returns it in recorded order."""
        due = []
        for queue in (self._own, *self.replies):
            while queue:
                entry, delivery, asked_ms, _ = queue[0]
                # Unprompted data waits for all earlier writes, and a reply only for those made since its request.
                first = 0 if queue is self._own and entry.role != "write" else entry.state + (entry.role == "write")
                if not self._is_due(entry, first, delivery.state, delivery.delay, asked_ms, ms):
                    break
                due.append(queue.pop(0))
                self._progress[self._label(entry, delivery.state)] += 1 if queue is self._own else 0
        self.replies = [queue for queue in self.replies if queue]
        return sorted(due, key=lambda queued: (queued.entry.exchange.visit, queued.delivery.offset))

    def _send(self, queued: _QueuedDelivery) -> int:
        """Returns how much was sent: messages on a socket, and otherwise bytes."""
        entry, delivery, _, fit = queued
        if delivery.kind == "close" and not self.ended:
            self._end()
        if self.ended:
            return 0
        body = self._matcher.cache.body(entry.exchange.body)
        content = fit(body[delivery.offset : delivery.offset + delivery.size])
        self._heartbeat.observe(content)
        if content == b"2" and "EIO=4" in self.request.url and self.is_socket:
            return 0  # the heartbeat's own pings take its place
        self.pipe.send(content.decode("utf-8", "replace") if delivery.kind == "text" else content)
        return 1 if self.is_socket else len(content)


class Deferred(Stream):
    """A request that waits for a state in which it was recorded. Once `find` has given up, it gets the `miss`."""

    def __init__(self, request: Request, heartbeat: Heartbeat, find: Find, ms: int, miss: MissResponse) -> None:
        super().__init__(request, heartbeat, Pipe())
        self._find, self._asked_ms, self._miss = find, ms, miss
        self._feed: Feed | None = None

    def pump(self, ms: int) -> Sent | None:
        if not self._feed:
            try:
                response = self._find(self.request, self._asked_ms)
            except TooEarly:
                return None
            if not response:
                status, headers, body = self._miss
                self.pipe.send(Head(status, headers), body)
                self._end()
                return Sent(self.request.url, False, len(body), ended=True)
            self._feed = Feed(response, self._heartbeat, self.pipe)
        sent = self._feed.pump(ms)
        self.ended = self._feed.ended
        return sent


class Socket(Stream):
    """A WebSocket. The browser cannot hold one back as it does a request, so it is looked up only at a tick."""

    def __init__(self, request: Request, heartbeat: Heartbeat, find: Find) -> None:
        super().__init__(request, heartbeat, Pipe())
        self._find = find
        self._feed: Feed | None = None
        self._opened_ms: int | None = None
        self._unanswered: deque[tuple[bytes, int]] = deque()
        """The page's messages, with their page times, from the first that came too early."""

    def pump(self, ms: int) -> Sent | None:
        if not self._feed:
            if self.pipe.head:
                return None
            self._opened_ms = ms if self._opened_ms is None else self._opened_ms
            try:
                response = self._find(self.request, self._opened_ms)
            except TooEarly:
                return None
            if not response or response.match.entry.exchange.status not in (0, 101):
                return self._refuse()
            self._feed = Feed(response, self._heartbeat, self.pipe)
        self._answer(self._feed)
        sent = self._feed.pump(ms)
        self.ended = self._feed.ended
        return sent

    def receive(self, message: bytes, ms: int) -> None:
        if self._feed:
            self._unanswered.append((message, ms))
            self._answer(self._feed)

    def _answer(self, feed: Feed) -> None:
        """Matches the page's messages in their order, and queues what the server sent in return."""
        with suppress(TooEarly):
            while self._unanswered:
                message, ms = self._unanswered[0]
                if response := self._find(Request("SEND", self.request.url, (), message), ms):
                    feed.replies.append(_pieces(response))
                elif is_engine_io(self.request) and message in _ENGINE_IO_PONGS:
                    feed.keepalives.append(_ENGINE_IO_PONGS[message])
                self._unanswered.popleft()

    def _refuse(self) -> Sent:
        """Chromium delays each handshake after failed ones, in real time. So a page that insists gets a silent socket."""
        self._heartbeat.refused_sockets += 1
        if self._heartbeat.refused_sockets <= MOST_REFUSALS:
            self._end()
        else:
            protocol = header(self.request.headers, "sec-websocket-protocol").partition(",")[0]
            self.pipe.send(Head(101, (("Sec-WebSocket-Protocol", protocol),)))
        return Sent(self.request.url, True, ended=self.ended)


def _pieces(response: ReplayResponse) -> list[_QueuedDelivery]:
    entry = response.match.entry
    whole = [Delivery(0, entry.exchange.body.size, "chunk", entry.state, 0)] if entry.exchange.status != 101 else []
    return [_QueuedDelivery(entry, delivery, response.ms, response.fit_body) for delivery in entry.deliveries or whole]
