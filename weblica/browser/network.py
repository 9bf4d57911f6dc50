"""Follows an episode's requests and sockets. In exact mode it is also the gate at which requests wait for their turn."""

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
LATE_REPORT_S = 0.5
ASKED_AGAIN_US = 200_000
SHORTEST_LOAD_US = 10_000
"""A load that ends sooner makes Chromium move the clock on, at a point that races with the page's handlers."""


@dataclass(eq=False)
class TrackedRequest:
    url: str
    kind: str
    """Chromium's resource type, or WebSocket."""
    session: CdpSession
    frame: str = ""
    loader: str = ""
    asked_us: int = 0
    """On Chromium's clock."""
    answered_us: int = 0
    streak: int = 0
    """How many slow answers in a row came just before it on its path, as they do in a long poll."""
    released: bool = False
    held: bool = False
    """Its answer comes over page time, so nobody waits for it."""
    ungated: bool = False
    answered: bool = False
    done: bool = False
    committed: bool = False
    received: int = 0
    expected: int = 0
    expects_answer: bool = False
    expects_end: bool = False
    began: float = field(default_factory=time.monotonic)
    heard: float = field(default_factory=time.monotonic)

    @property
    def by_script(self) -> bool:
        return self.kind in ("XHR", "Fetch", "EventSource", "Ping")

    @property
    def settled(self) -> bool:
        """The rest needs the page's tasks to run: a document's body is not read while time is paused."""
        return self.done or self.held or self.committed or self.url.startswith("blob:")

    @property
    def arriving(self) -> bool:
        """Something is on its way that the page must have before its clock moves on."""
        if not self.held:
            return self.released
        return self.expects_end or self.received < self.expected or (self.expects_answer and not self.answered)


class NetworkTracker:
    def __init__(self, gated: bool, live: bool) -> None:
        self._gated, self._live = gated, live
        self.open: dict[str, TrackedRequest] = {}
        self._paused: dict[str, tuple[CdpSession, str]] = {}
        self._slow_paths: dict[str, tuple[int, int]] = {}
        """The streak of each path, and when it was last answered."""
        self._news = asyncio.Event()
        self.messages_sent = 0
        self.requests = 0
        self.clock_moved = False
        """Chromium may have moved the clock by itself."""
        self.next_is_blocking = False
        self.on_document: Callable[[TrackedRequest, str, Params], None] = lambda transfer, event, params: None

    @property
    def streams(self) -> list[TrackedRequest]:
        return [transfer for transfer in self.open.values() if transfer.held]

    @property
    def pending(self) -> list[TrackedRequest]:
        return [transfer for transfer in self.open.values() if not transfer.held]

    def wake(self) -> None:
        self._news.set()

    async def until(self, condition: Callable[[], object], seconds: float) -> bool:
        """Waits for a condition that only the browser's events can change."""
        if not condition():
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while not condition():
                        self._news.clear()
                        await self._news.wait()
        return bool(condition())

    async def drain(self, now_us: int | None = None) -> None:
        """Lets through what has been asked for so far, and waits for it. What that sets off waits for the next call.

        Scripts get their answers one by one, in the order they asked. Pages come last, since they cancel the rest.
        Given the time, it leaves out the requests that are too young to finish without moving the clock.
        """
        await self.until(self._knows_all_before_pages, LATE_REPORT_S)
        waiting = [
            transfer
            for transfer in self.pending
            if now_us is None or transfer.kind == "Document" or transfer.asked_us + SHORTEST_LOAD_US <= now_us
        ]
        self.clock_moved |= now_us is None
        for transfer in [transfer for transfer in waiting if transfer.by_script]:
            await self._complete([transfer])
        await self._complete([t for t in waiting if not t.by_script and t.kind != "Document"])
        documents = [transfer for transfer in waiting if transfer.kind == "Document" and not transfer.committed]
        for transfer in documents if now_us is None else documents[:1]:  # two that are parsed at once would race
            await self._complete([transfer])

    def release_strays(self) -> None:
        """Requests that belong to no page any more, such as its parting beacon, and downloads."""
        for name in [name for name in self._paused if name not in self.open]:
            self._continue(name)

    def give_up_on_silent(self) -> None:
        for transfer in list(self.open.values()):
            if transfer.arriving and self._patience_left(transfer) <= 0:
                transfer.held, transfer.expected = True, transfer.received
                transfer.expects_answer = transfer.expects_end = False
                if transfer.kind == "Document" and not transfer.answered:
                    self.on_document(transfer, "timeout", {})

    def hold(self, url: str) -> None:
        """The cache will answer this request later in page time."""
        if transfer := next((t for t in self.pending if t.url == url and t.released), None):
            transfer.held = True
            self.wake()

    def expect(self, sent: Sent) -> None:
        """Notes what the cache just sent."""
        streams = [t for t in self.streams if t.url == sent.url and (t.kind == "WebSocket") == sent.socket]
        opening = sent.socket and not sent.amount
        if transfer := next((t for t in streams if t.answered != opening), streams[0] if streams else None):
            transfer.expected += sent.amount
            transfer.expects_answer, transfer.expects_end, transfer.heard = True, sent.ended, time.monotonic()

    def committed(self, frame: str, loader: str) -> None:
        """A frame shows a new document, and the old one's requests are no longer reported."""
        self.forget(lambda t: t.frame == frame and t.loader != loader and (t.kind != "Document" or t.committed))
        if transfer := self.open.get(loader):
            transfer.committed = True

    def on_event(self, session: CdpSession, event: str, params: Params, in_worker: bool = False) -> None:
        name = params.get("requestId", "")
        if event == "Fetch.requestPaused":
            self._on_paused(session, params)
        elif event == "Network.requestWillBeSent":
            self._on_request(session, params, in_worker)
        elif event == "Network.webSocketCreated":
            self.open[name] = TrackedRequest("http" + params["url"][2:], "WebSocket", session, released=True, held=True)
        elif event == "Network.webSocketFrameSent":
            self.messages_sent += 1
        elif transfer := self.open.get(name):
            self._on_progress(name, transfer, event, params)
        else:
            self.clock_moved |= event in ("Network.loadingFinished", "Network.loadingFailed")
            return
        self.wake()

    def forget(self, gone: Callable[[TrackedRequest], bool]) -> None:
        for name in [name for name, transfer in self.open.items() if gone(transfer)]:
            self._finish(name)
        self.wake()

    def _knows_all_before_pages(self) -> bool:
        """The browser reports a navigation sooner than the page reports what it asked for just before that."""
        pages = [name for name, t in self.open.items() if t.kind == "Document" and not (t.released or t.settled)]
        return not pages or set(pages) <= self._paused.keys() <= self.open.keys()

    async def _complete(self, batch: list[TrackedRequest]) -> None:
        for name, transfer in list(self.open.items()):
            if transfer in batch and not transfer.released:
                self._release(name, transfer)
        while not all(transfer.settled for transfer in batch):
            await self.until(lambda: all(transfer.settled for transfer in batch), 0.25)
            self.give_up_on_silent()

    def _release(self, name: str, transfer: TrackedRequest) -> None:
        transfer.released, transfer.began, transfer.heard = True, time.monotonic(), time.monotonic()
        streak, answered_us = self._slow_paths.get(_path(transfer.url), (0, 0))
        transfer.streak = streak if streak >= 2 or transfer.asked_us - answered_us < ASKED_AGAIN_US else 0
        polling = "transport=polling" in transfer.url or transfer.streak >= 2
        transfer.held = self._live and transfer.by_script and polling
        self._continue(name)

    def _continue(self, name: str) -> None:
        if paused := self._paused.pop(name, None):
            paused[0].send("Fetch.continueRequest", requestId=paused[1])

    def _patience_left(self, transfer: TrackedRequest) -> float:
        if transfer.held:
            return transfer.heard + GRACE_S - time.monotonic()
        if transfer.kind == "Document" and not transfer.answered:
            return transfer.heard + PAGE_PATIENCE_S - time.monotonic()
        if not self._live:
            return transfer.heard + REPLAY_PATIENCE_S - time.monotonic()
        if not transfer.by_script:
            return (
                transfer.heard + (LIVE_SCRIPT_PATIENCE_S if transfer.answered else LIVE_PATIENCE_S) - time.monotonic()
            )
        if not transfer.answered:
            return transfer.began + LIVE_SCRIPT_PATIENCE_S - time.monotonic()
        return transfer.began + LIVE_TRICKLE_PATIENCE_S + transfer.received / 100_000 - time.monotonic()

    def _on_paused(self, session: CdpSession, params: Params) -> None:
        name = params.get("networkId") or params["requestId"]
        transfer = self.open.get(name)
        free = not self._gated or "networkId" not in params or (transfer and transfer.released)
        if free or params["request"]["method"] == "OPTIONS":
            session.send("Fetch.continueRequest", requestId=params["requestId"])
        else:
            self._paused[name] = session, params["requestId"]

    def _on_request(self, session: CdpSession, params: Params, in_worker: bool) -> None:
        name, url, kind = params["requestId"], params["request"]["url"], params.get("type", "Other")
        if transfer := self.open.get(name):  # a redirect
            transfer.url, transfer.heard = url, time.monotonic()
        elif url.startswith(("http", "blob:")) and kind != "Preflight":
            transfer = self.open[name] = TrackedRequest(
                url, kind, session, params.get("frameId", ""), params["loaderId"]
            )
            transfer.asked_us = round(1e6 * params["timestamp"])
            self.requests += 1
            blocking = self.next_is_blocking and kind == "XHR"
            self.next_is_blocking &= not blocking
            # A worker runs beside the page's clock; it is what it posts that waits.
            transfer.ungated = not self._gated or in_worker or blocking or not params["loaderId"] or url[0] == "b"
            if transfer.ungated:
                self._release(name, transfer)

    def _on_progress(self, name: str, transfer: TrackedRequest, event: str, params: Params) -> None:
        transfer.heard = time.monotonic()
        if transfer.kind == "Document":
            self.on_document(transfer, event, params)
        if event in ("Network.responseReceived", "Network.webSocketHandshakeResponseReceived"):
            transfer.answered, transfer.answered_us = True, round(1e6 * params["timestamp"])
            if transfer.kind == "Media":  # a player reads at its own pace
                self._finish(name)
            transfer.held |= self._live and params["response"].get("mimeType") == "text/event-stream"
        elif event in ("Network.dataReceived", "Network.webSocketFrameReceived"):
            transfer.received += params.get("dataLength", 1)
        elif event in ("Network.loadingFinished", "Network.loadingFailed", "Network.webSocketClosed"):
            self._finish(name)

    def _finish(self, name: str) -> None:
        transfer = self.open.pop(name)
        transfer.done = True
        self.clock_moved |= transfer.kind == "Document" or transfer.ungated or not transfer.released
        self._continue(name)
        if self._live and transfer.by_script and transfer.released:
            slow, path = time.monotonic() - transfer.began > POLL_LIKE_S, _path(transfer.url)
            self._slow_paths[path] = transfer.streak + 1 if slow else 0, transfer.answered_us


def _path(url: str) -> str:
    return url.partition("?")[0]
