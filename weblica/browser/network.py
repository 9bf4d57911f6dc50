"""Follows an episode's requests and sockets through DevTools' events.

In exact mode it is also the *gate*: each request is paused in the browser until the clock lets it go, with page time
stopped and in a fixed order, so that no response races with another or with a timer.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from weblica.browser.process.devtools import CdpSession, Params
from weblica.core.traffic import GRACE_S, Sent

# How long a request may be silent before page time goes on without it.
REPLAY_PATIENCE_S = 10
LIVE_PATIENCE_S = 15
LIVE_SCRIPT_PATIENCE_S = 5
LIVE_TRICKLE_PATIENCE_S = 2
PAGE_PATIENCE_S = 30

POLL_LIKE_S = 0.25
"""A script's live request that takes longer may be a long poll."""
ASKED_AGAIN_US = 200_000
"""A long poll is sent again within this much page time of its response."""
LATE_REPORT_S = 0.5
"""How long a navigation waits for the page to report the requests that came before it."""
SHORTEST_LOAD_US = 10_000
"""A load that ends sooner makes Chromium move the clock on, at a point that races with the page's handlers."""


@dataclass(eq=False)
class TrackedRequest:
    """An open request or socket, as far as the browser has reported it."""

    url: str
    kind: str
    """Chromium's resource type, or WebSocket."""
    cdp: CdpSession
    frame: str = ""
    loader: str = ""
    created_us: int = 0
    """On Chromium's clock, as is `responded_us`."""
    responded_us: int = 0
    streak: int = 0
    """How many slow responses in a row came just before it on its path, as they do in a long poll."""
    released: bool = False
    """It has passed the gate."""
    held: bool = False
    """It is a stream: its response comes over page time, so the clock does not wait for it."""
    ungated: bool = False
    responded: bool = False
    done: bool = False
    committed: bool = False
    """It is a document, and its frame now shows it."""
    received: int = 0
    expected: int = 0
    """The bytes, or a socket's messages, that the cache says it has sent on this stream."""
    expects_response: bool = False
    expects_end: bool = False
    began: float = field(default_factory=time.monotonic)
    last_event: float = field(default_factory=time.monotonic)

    @property
    def by_script(self) -> bool:
        return self.kind in ("XHR", "Fetch", "EventSource", "Ping")

    @property
    def settled(self) -> bool:
        """Whether it has come as far as it can with time paused. A document's body is read only while tasks run."""
        return self.done or self.held or self.committed or self.url.startswith("blob:")

    @property
    def arriving(self) -> bool:
        """Whether something is on its way that the page must have before its clock moves on."""
        if not self.held:
            return self.released
        return self.expects_end or self.received < self.expected or (self.expects_response and not self.responded)


class NetworkTracker:
    """The open requests of all of a window's tabs and workers. If `gated`, each waits until `drain` lets it go."""

    def __init__(self, gated: bool, live: bool) -> None:
        self._gated = gated
        self._live = live
        self.open: dict[str, TrackedRequest] = {}
        self._paused: dict[str, tuple[CdpSession, str]] = {}
        """For each request at the gate, its DevTools session and its id in the Fetch domain."""
        self._slow_paths: dict[str, tuple[int, int]] = {}
        """The streak of each path, and the time of its latest response."""
        self._changed = asyncio.Event()
        self.request_count = self.messages_sent = 0
        self.clock_moved = False
        """Chromium may have moved the clock by itself."""
        self.next_is_blocking = False
        """The page has signalled a synchronous XMLHttpRequest, which cannot wait at the gate."""
        self.on_document: Callable[[TrackedRequest, str, Params], None] = lambda request, event, params: None

    @property
    def streams(self) -> list[TrackedRequest]:
        return [request for request in self.open.values() if request.held]

    @property
    def pending(self) -> list[TrackedRequest]:
        return [request for request in self.open.values() if not request.held]

    def is_arriving(self) -> bool:
        return any(request.arriving for request in self.open.values())

    def wake(self) -> None:
        """Has `until` test its condition again."""
        self._changed.set()

    async def until(self, condition: Callable[[], object], seconds: float) -> bool:
        """Waits for a condition that only the browser's events can change. Returns False if the time runs out."""
        if not condition():
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while not condition():
                        self._changed.clear()
                        await self._changed.wait()
        return bool(condition())

    async def drain(self, now_us: int | None = None) -> None:
        """Releases the requests made so far, and waits for them. Any that they set off wait for the next call.

        Scripts get their responses one by one, in the order they asked. Documents come last, since they cancel the
        rest. With `now_us`, requests that are too young to finish without moving the clock stay at the gate.
        """
        await self.until(self._knows_all_before_pages, LATE_REPORT_S)
        waiting = [
            request
            for request in self.pending
            if now_us is None or request.kind == "Document" or request.created_us + SHORTEST_LOAD_US <= now_us
        ]
        self.clock_moved |= now_us is None
        for request in [request for request in waiting if request.by_script]:
            await self._complete([request])
        await self._complete([request for request in waiting if not request.by_script and request.kind != "Document"])
        documents = [request for request in waiting if request.kind == "Document" and not request.committed]
        for request in documents if now_us is None else documents[:1]:  # two that are parsed at once would race
            await self._complete([request])

    def release_strays(self) -> None:
        """Releases downloads, and requests whose page has gone, such as its parting beacon."""
        for request_id in [request_id for request_id in self._paused if request_id not in self.open]:
            self._continue(request_id)

    def give_up_on_silent(self) -> None:
        """Turns each request that has been silent for too long into a stream, so that page time goes on."""
        for request in list(self.open.values()):
            if request.arriving and self._deadline(request) <= time.monotonic():
                request.held = True
                request.expected = request.received
                request.expects_response = request.expects_end = False
                if request.kind == "Document" and not request.responded:
                    self.on_document(request, "timeout", {})

    def hold(self, url: str) -> None:
        """Marks a request as a stream, since the cache will respond to it later in page time."""
        if request := next((t for t in self.pending if t.url == url and t.released), None):
            request.held = True
            self.wake()

    def expect(self, sent: Sent) -> None:
        """Notes what the cache has just sent on a stream, so that the clock waits for it to arrive."""
        streams = [t for t in self.streams if t.url == sent.url and (t.kind == "WebSocket") == sent.socket]
        opening = sent.socket and not sent.amount
        if streams:
            request = next((stream for stream in streams if stream.responded != opening), streams[0])
            request.expected += sent.amount
            request.expects_response = True
            request.expects_end = sent.ended
            request.last_event = time.monotonic()

    def committed(self, frame: str, loader: str) -> None:
        """Notes that a frame shows a new document. Chromium reports no more on the old one's requests."""
        self.forget(lambda t: t.frame == frame and t.loader != loader and (t.kind != "Document" or t.committed))
        if request := self.open.get(loader):
            request.committed = True

    def on_event(self, cdp: CdpSession, event: str, params: Params, in_worker: bool = False) -> None:
        request_id = params.get("requestId", "")
        if event == "Fetch.requestPaused":
            self._on_paused(cdp, params)
        elif event == "Network.requestWillBeSent":
            self._on_request(cdp, params, in_worker)
        elif event == "Network.webSocketCreated":
            self.open[request_id] = TrackedRequest(
                "http" + params["url"][2:], "WebSocket", cdp, released=True, held=True
            )
        elif event == "Network.webSocketFrameSent":
            self.messages_sent += 1
        elif request := self.open.get(request_id):
            self._on_progress(request_id, request, event, params)
        else:
            self.clock_moved |= event in ("Network.loadingFinished", "Network.loadingFailed")
            return
        self.wake()

    def forget(self, gone: Callable[[TrackedRequest], bool]) -> None:
        for request_id in [request_id for request_id, request in self.open.items() if gone(request)]:
            self._finish(request_id)
        self.wake()

    def _knows_all_before_pages(self) -> bool:
        """Whether each waiting navigation is at the gate, and each request at the gate has been reported.

        The browser reports a navigation sooner than the page reports what it asked for just before that.
        """
        pages = [
            request_id for request_id, t in self.open.items() if t.kind == "Document" and not (t.released or t.settled)
        ]
        return not pages or set(pages) <= self._paused.keys() <= self.open.keys()

    async def _complete(self, batch: list[TrackedRequest]) -> None:
        """Releases these requests together, and waits until all have settled."""
        for request_id, request in list(self.open.items()):
            if request in batch and not request.released:
                self._release(request_id, request)
        while not all(request.settled for request in batch):
            await self.until(lambda: all(request.settled for request in batch), 0.25)
            self.give_up_on_silent()

    def _release(self, request_id: str, request: TrackedRequest) -> None:
        request.released = True
        request.began = request.last_event = time.monotonic()
        streak, responded_us = self._slow_paths.get(_path(request.url), (0, 0))
        request.streak = streak if streak >= 2 or request.created_us - responded_us < ASKED_AGAIN_US else 0
        polling = "transport=polling" in request.url or request.streak >= 2
        request.held = self._live and request.by_script and polling
        self._continue(request_id)

    def _continue(self, request_id: str) -> None:
        if paused := self._paused.pop(request_id, None):
            paused[0].send("Fetch.continueRequest", requestId=paused[1])

    def _deadline(self, request: TrackedRequest) -> float:
        """The real time at which the clock stops waiting for this request."""
        if request.held:
            return request.last_event + GRACE_S
        if request.kind == "Document" and not request.responded:
            return request.last_event + PAGE_PATIENCE_S
        if not self._live:
            return request.last_event + REPLAY_PATIENCE_S
        if not request.by_script:
            return request.last_event + (LIVE_SCRIPT_PATIENCE_S if request.responded else LIVE_PATIENCE_S)
        if not request.responded:
            return request.began + LIVE_SCRIPT_PATIENCE_S
        return request.began + LIVE_TRICKLE_PATIENCE_S + request.received / 100_000

    def _on_paused(self, cdp: CdpSession, params: Params) -> None:
        request_id = params.get("networkId") or params["requestId"]
        request = self.open.get(request_id)
        free = not self._gated or "networkId" not in params or (request and request.released)
        if free or params["request"]["method"] == "OPTIONS":
            cdp.send("Fetch.continueRequest", requestId=params["requestId"])
        else:
            self._paused[request_id] = cdp, params["requestId"]

    def _on_request(self, cdp: CdpSession, params: Params, in_worker: bool) -> None:
        url = params["request"]["url"]
        kind = params.get("type", "Other")
        if request := self.open.get(params["requestId"]):  # a redirect
            request.url = url
            request.last_event = time.monotonic()
        elif url.startswith(("http", "blob:")) and kind != "Preflight":
            request = self.open[params["requestId"]] = TrackedRequest(
                url, kind, cdp, params.get("frameId", ""), params["loaderId"], round(1e6 * params["timestamp"])
            )
            self.request_count += 1
            blocking = self.next_is_blocking and kind == "XHR"
            self.next_is_blocking &= not blocking
            # A worker runs beside the page's clock; it is what it posts that waits.
            request.ungated = (
                not self._gated or in_worker or blocking or not params["loaderId"] or url.startswith("blob:")
            )
            if request.ungated:
                self._release(params["requestId"], request)

    def _on_progress(self, request_id: str, request: TrackedRequest, event: str, params: Params) -> None:
        request.last_event = time.monotonic()
        if request.kind == "Document":
            self.on_document(request, event, params)
        if event in ("Network.responseReceived", "Network.webSocketHandshakeResponseReceived"):
            request.responded = True
            request.responded_us = round(1e6 * params["timestamp"])
            if request.kind == "Media":  # a player reads at its own pace
                self._finish(request_id)
            request.held |= self._live and params["response"].get("mimeType") == "text/event-stream"
        elif event in ("Network.dataReceived", "Network.webSocketFrameReceived"):
            request.received += params.get("dataLength", 1)
        elif event in ("Network.loadingFinished", "Network.loadingFailed", "Network.webSocketClosed"):
            self._finish(request_id)

    def _finish(self, request_id: str) -> None:
        request = self.open.pop(request_id)
        request.done = True
        self.clock_moved |= request.kind == "Document" or request.ungated or not request.released
        self._continue(request_id)
        if self._live and request.by_script and request.released:
            streak = request.streak + 1 if time.monotonic() - request.began > POLL_LIKE_S else 0
            self._slow_paths[_path(request.url)] = streak, request.responded_us


def _path(url: str) -> str:
    return url.partition("?")[0]
