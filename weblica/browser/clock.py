"""The clock that a page sees, and the rule for when a step is over.

`ExactClock` advances Chromium's virtual time in slices. Between slices time is paused while responses are delivered and
frames are drawn, so nothing races with a timer. `RealClock` is the fallback, on which time simply passes.
"""

import asyncio
import base64
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress

from weblica.browser.process.devtools import CommandError, Params
from weblica.browser.tab import Tab
from weblica.browser.window import HANG_S, Window
from weblica.core.traffic import GRACE_S, Sent
from weblica.core.trigger import Trigger

SendTick = Callable[[int], Awaitable[Sent | None]]
"""Tells the cache the page time in ms. Returns what the cache then sent on an open stream, if anything."""

STEP_MS = 1000
"""The least page time that a step takes."""
QUIET_MS = 500
"""A step goes on until no request has been made for this long."""
REPLY_S = 0.15
"""In a hurried window, the real time that a live server has to reply on a stream."""
POLLING_MS = 1000
"""The most that waiting for quiet adds to a step, since a page that polls is never quiet."""
LOADING_MS = 10_000
"""The most that is added for a page that keeps loading without a pause."""

# Times are whole microseconds. Frames must fall on their document's 0.1 ms grid, or Chromium's timer
# jitter moves animations.
_SLICES_US = (16_700, 16_700, 66_700, 200_200, 200_200, 500_200)
_PAST_ROUND_US = 5_300  # carets blink at round times after an action, and a screenshot must not tie with them
_BUSY_FRAME_US = 100_000
_ROUND_UP_MS = 0.0004  # Chromium truncates to microseconds, and float error must not cost one
_FIRST_FRAME_PAUSES_S = (0, 0.002, 0.01, 0.05, 0.25)
_REAL_QUIET_S = 0.4
_REAL_POLLING_S = 2
_PNG = {"format": "png", "optimizeForSpeed": True}


class Clock(ABC):
    """Moves one window's page time, and decides when its page has settled."""

    def __init__(self, window: Window, send_tick: SendTick) -> None:
        self._window = window
        self._network = window.network
        self._send_tick = send_tick

    @property
    @abstractmethod
    def ms(self) -> int:
        """Page time since the episode began."""

    @abstractmethod
    async def start(self, clock: float) -> None:
        """Begins page time, at `clock` seconds since 1970. Call it before anything else."""

    @abstractmethod
    async def advance_frame(self) -> None:
        """Lets the page draw about one frame, in the middle of an action."""

    @abstractmethod
    async def settle(self, wait_ms: int = 0, screenshot: bool = True) -> bytes:
        """Lets the page react, for at least `wait_ms`, and returns a PNG of it.

        Without `screenshot`, the exact clock rasterizes and encodes no frame, and the result is empty.
        """

    async def _send(self, method: str, **params: object) -> Params:
        return await self._window.guard(self._window.tab.cdp.send(method, **params))


class ExactClock(Clock):
    """Exact mode: virtual time, and frames drawn on request, so that the same actions give the same pixels."""

    _us = _drawn_us = 0
    """Page time now, and at the latest frame."""

    @property
    def ms(self) -> int:
        return self._us // 1000

    async def start(self, clock: float) -> None:
        self._window.before_requests = self._sync_cache
        paused = await self._send("Emulation.setVirtualTimePolicy", policy="pause", initialVirtualTime=clock)
        self._base_ms: float = paused["virtualTimeTicksBase"]
        self._last_sent, self._replies_due = (0, 0), 0.0

    async def advance_frame(self) -> None:
        await self._drain_tasks(has_work=True)
        await self._slice(_SLICES_US[0])
        await self._draw()

    async def settle(self, wait_ms: int = 0, screenshot: bool = True) -> bytes:
        earliest_us = self._us + 1000 * max(wait_ms, STEP_MS)
        quiet_us = self._us  # when the page counts as quiet, unless it makes another request
        request_count = self._network.request_count
        await self._run(1)  # the tasks that the action posted, so that a navigation among them is known
        idle_slices = 0
        first_pass = True
        while True:
            if self._network.request_count != request_count:
                request_count = self._network.request_count
                quiet_us = self._us + 1000 * QUIET_MS
            delivered = await self._deliver()
            # How far a new page has come by the first pass is a matter of real time, and must not decide on a frame.
            busy = delivered or first_pass
            first_pass = False
            await self._drain_tasks(has_work=busy)
            if busy or self._network.pending:
                idle_slices = 0
            end_us = max(earliest_us, min(quiet_us, earliest_us + 1000 * POLLING_MS))
            since_request_us = self._us - (quiet_us - 1000 * QUIET_MS)
            loading = self._network.pending or since_request_us < 2 * _SLICES_US[0]
            if self._us >= (earliest_us + 1000 * LOADING_MS if loading else end_us):
                if (image := await self._draw(screenshot)) is not None:
                    return image
                if self._us > earliest_us + 3000 * LOADING_MS:
                    raise self._window.stuck()
            elif self._us - self._drawn_us > (_BUSY_FRAME_US if busy else _SLICES_US[0] // 2):
                await self._draw()
            left_us = max(end_us - self._us // 100 * 100 + _PAST_ROUND_US, _SLICES_US[0])
            slice_us = _SLICES_US[min(idle_slices, len(_SLICES_US) - 1)]  # longer while idle
            await self._slice(min(slice_us, left_us))
            idle_slices += 1

    async def _deliver(self) -> bool:
        """With time paused, gives the page what it waits for: new tabs, responses, messages and its workers' posts.

        Returns whether there was anything.
        """
        tabs = self._window.tabs
        if not await self._network.until(
            lambda: not any(tab.tabs_coming or tab.workers_coming for tab in tabs), GRACE_S
        ):
            for tab in tabs:
                tab.tabs_coming = tab.workers_coming = 0
        self._network.release_strays()
        busy = bool(self._network.pending)
        if busy:
            await self._sync_cache()
            await self._network.drain(None if self._window.is_navigating() else round(1000 * self._base_ms) + self._us)
        elif self._network.streams:
            busy = await self._sync_cache()
        for worker in [worker for tab in tabs for worker in tab.workers]:
            with suppress(CommandError):
                caught_up = worker.send("Runtime.evaluate", expression="__weblica.catchUp()", awaitPromise=True)
                busy |= (await self._window.guard(caught_up))["result"].get("value") is True
        return busy or self._has_pending_tasks()

    async def _slice(self, length_us: int) -> None:
        if self._window.live and self._network.streams:  # a live server speaks in real time
            await asyncio.sleep(min(length_us / 1e6, self._time_for_replies()))
        await self._run((self._us + length_us) // 100 * 100 - self._us)

    def _time_for_replies(self) -> float:
        """The real time for which a server's streams are still waited for."""
        if not self._window.hurried:
            return math.inf
        if (sent := (self._network.request_count, self._network.messages_sent)) != self._last_sent:
            self._last_sent, self._replies_due = sent, time.monotonic() + REPLY_S
        return max(0, self._replies_due - time.monotonic())

    def _has_pending_tasks(self) -> bool:
        return any(tab.pending_tasks for tab in self._window.tabs)

    async def _drain_tasks(self, has_work: bool) -> None:
        """Runs the page's tasks until it has taken in what was delivered, so that this races with no frame or slice.

        Tasks run only while virtual time advances. Budgets of one microsecond run them, and hardly move the time.
        """
        network = self._network
        began = time.monotonic()
        while has_work or network.is_arriving() or self._has_pending_tasks() or self._window.is_navigating():
            # A load that ends after this budget has run out moves the clock only with the next one.
            was_loading = network.is_arriving() or self._window.is_navigating()
            await self._run(1)
            has_work = was_loading or self._has_pending_tasks()
            await self._release_pending_tasks(give_up=time.monotonic() - began > GRACE_S)
            await network.until(lambda: not network.is_arriving(), 0.002 + (time.monotonic() - began) / 4)
            network.give_up_on_silent()
            if time.monotonic() - began > HANG_S:  # a response that trickles for ever
                for request in network.pending:
                    request.held |= request.released
                break
        await self._resync_time()

    async def _release_pending_tasks(self, give_up: bool) -> None:
        """Hands each frame the results of its work on other threads, once all of it is done. See lockstep.js."""
        script = f"({str(give_up).lower()} || __weblica.tasksDone()) && __weblica.releaseTasks() >= 0"
        for tab in self._window.tabs:
            for context in sorted(tab.pending_tasks):
                tab.pending_tasks.discard(context)
                with suppress(CommandError):
                    if not await self._window.guard(tab.evaluate(script, context)):
                        tab.pending_tasks.add(context)

    async def _run(self, budget_us: int) -> None:
        """Advances virtual time by the budget, and leaves it paused."""
        tab = self._window.tab
        tab.expired = False
        with suppress(CommandError):  # the tab closed itself
            await self._send("Emulation.setVirtualTimePolicy", policy="advance", budget=budget_us / 1000 + _ROUND_UP_MS)
            if not await self._network.until(lambda: tab.expired or tab.crashed or tab.cdp.closed, HANG_S):
                raise self._window.stuck()
        self._us += budget_us
        if not tab.expired:
            await self._send("Emulation.setVirtualTimePolicy", policy="pause")
            self._network.clock_moved = True

    async def _resync_time(self) -> None:
        """Reads page time back from Chromium, if that may have moved it by itself."""
        if not self._network.clock_moved:
            return
        self._network.clock_moved = False
        metrics = {
            metric["name"]: metric["value"] for metric in (await self._send("Performance.getMetrics"))["metrics"]
        }
        self._us = max(self._drawn_us, round(1e6 * metrics["Timestamp"] - 1e3 * self._base_ms))
        # Animations count from the document's origin, which after `goto` or `back` is a moment of real time.
        self._window.tab.grid_us = (round(1e6 * metrics["NavigationStart"] - 1e3 * self._base_ms) + 50) % 100 - 50

    async def _draw(self, screenshot: bool = False) -> bytes | None:
        """Draws a frame. Returns its PNG (empty without `screenshot`), or None if it failed or the page changed."""
        self._drawn_us = self._us
        tab = self._window.tab
        documents = tab.documents
        with suppress(CommandError):
            drawn = await self._frame(tab, screenshot)
            if tab.undrawn and not screenshot:
                await self._repeat_lost_frame(tab)
            if ("screenshotData" in drawn or not screenshot) and tab is self._window.tab and documents == tab.documents:
                return base64.b64decode(drawn.get("screenshotData", ""))
        return None

    async def _frame(self, tab: Tab, screenshot: bool = False) -> Params:
        options = {"screenshot": _PNG} if screenshot else {"noDisplayUpdates": True}
        # Chromium never answers a frame that is no later than one it has taken, so a repeat must leave the grid.
        tab.frame_us = max(self._us // 100 * 100 + tab.grid_us, tab.frame_us + 1)
        ticks = self._base_ms + tab.frame_us / 1000 + _ROUND_UP_MS
        async with self._window.chromium.drawing:
            return await self._send("HeadlessExperimental.beginFrame", frameTimeTicks=ticks, **options)

    async def _repeat_lost_frame(self, tab: Tab) -> None:
        """Draws again until a new document has had its first frame, or else its animations would start late.

        A document subscribes to frames in real time, so it can miss one. With requests open it may just be waiting for
        a style sheet, so it gets fewer tries.
        """
        for pause_s in _FIRST_FRAME_PAUSES_S[: 2 if self._network.open else None]:
            tab.undrawn = bool(await self._window.guard(tab.evaluate("globalThis.__weblica?.undrawn")))
            if not tab.undrawn:
                return
            await asyncio.sleep(pause_s)
            await self._frame(tab)
        tab.undrawn = bool(self._network.open)

    async def _sync_cache(self) -> bool:
        """Tells the cache the page time. Returns whether it then sent anything on a stream."""
        if sent := await self._send_tick(self.ms):
            self._network.expect(sent)
        return sent is not None


class RealClock(Clock):
    """Portable mode: time passes as it will, and a step waits until the page has been quiet for a while."""

    @property
    def ms(self) -> int:
        return round(1000 * (time.monotonic() - self._began))

    async def start(self, clock: float) -> None:
        self._began: float = time.monotonic()
        await self._window.guard(self._window.tab.evaluate("0"))

    async def advance_frame(self) -> None:
        await asyncio.sleep(0.02)

    async def settle(self, wait_ms: int = 0, screenshot: bool = True) -> bytes:
        network = self._network
        cause = self._cause()
        earliest = quiet = time.monotonic() + max(wait_ms / 1000, _REAL_QUIET_S)
        request_count = network.request_count
        while (now := time.monotonic()) < min(quiet, earliest + _REAL_POLLING_S) or (
            network.pending and now < earliest + 3 * LOADING_MS / 1000
        ):
            await network.until(lambda: self._cause() != cause, 0.02)  # noqa: B023 - it is used up within this pass
            if self._cause() != cause:
                cause = self._cause()
                await self._send_tick(self.ms)
            network.give_up_on_silent()
            if network.pending or network.request_count != request_count:
                quiet = max(quiet, now + _REAL_QUIET_S)
            if not network.pending:
                request_count = network.request_count
        for _ in range(5):
            with suppress(CommandError):  # between two documents
                self._window.tab.cdp.send("Page.bringToFront")
                return base64.b64decode((await self._send("Page.captureScreenshot", **_PNG))["data"])
            await asyncio.sleep(0.2)
        raise self._window.stuck()

    def _cause(self) -> tuple[bool, Trigger]:
        """What sets off requests now. The cache must learn of a change at once, since no gate holds them back."""
        return self._window.acting, self._window.trigger
