"""Page time. The exact clock moves it in slices; between them it stands still while the world catches up."""

import asyncio
import base64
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
"""Tells the cache the page time, and returns what it sent on hearing that."""

STEP_MS = 1000
QUIET_MS = 500
"""A step goes on until no request has been made for this long..."""
POLLING_MS = 1000
"""...unless that makes it this much longer, as a page that polls would..."""
LOADING_MS = 10_000
"""...and a page that is still loading without a pause gets this much more."""

# Times are whole microseconds. Frames must fall on their document's 0.1 ms grid, or Chromium's timer jitter moves animations.
_SLICES_US = (16_700, 16_700, 66_700, 200_200, 200_200, 500_200)
_PAST_ROUND_US = 5_300  # carets blink at round times after an action, and a screenshot must not tie with them
_BUSY_FRAME_US = 100_000
_ROUND_UP_MS = 0.0004  # Chromium truncates to microseconds, and float error must not cost one
_FIRST_FRAME_PAUSES_S = (0, 0.002, 0.01, 0.05, 0.25)
_PNG = {"format": "png", "optimizeForSpeed": True}


class Clock(ABC):
    def __init__(self, window: Window, send_tick: SendTick) -> None:
        self._window, self._network, self._send_tick = window, window.network, send_tick

    @property
    @abstractmethod
    def ms(self) -> int:
        """Page time since the episode began."""

    @abstractmethod
    async def start(self, clock: float) -> None: ...

    @abstractmethod
    async def advance_frame(self) -> None:
        """Lets the page draw about one frame, in the middle of an action."""

    @abstractmethod
    async def settle(self, wait_ms: int = 0, screenshot: bool = True) -> bytes:
        """Lets the page react, for at least `wait_ms`, and returns a PNG of it.

        Without `screenshot`, the exact clock rasterizes and encodes no frame, and the result is empty.
        """


class ExactClock(Clock):
    def __init__(self, window: Window, send_tick: SendTick) -> None:
        super().__init__(window, send_tick)
        self._us = self._drawn_us = 0
        self._base_ms = 0.0
        window.before_requests = self._sync_cache

    @property
    def ms(self) -> int:
        return self._us // 1000

    async def start(self, clock: float) -> None:
        paused = await self._send("Emulation.setVirtualTimePolicy", policy="pause", initialVirtualTime=clock)
        self._base_ms = paused["virtualTimeTicksBase"]

    async def advance_frame(self) -> None:
        await self._drain_tasks(has_work=True)
        await self._slice(_SLICES_US[0])
        await self._draw()

    async def settle(self, wait_ms: int = 0, screenshot: bool = True) -> bytes:
        least_us = self._us + 1000 * max(wait_ms, STEP_MS)
        quiet_us, idle_slices, requests = self._us, 0, self._network.request_count
        await self._run(1)  # the tasks that the action posted, so that a navigation among them is known
        first = True
        while True:
            if requests != (requests := self._network.request_count):
                quiet_us = self._us + 1000 * QUIET_MS
            # How far a new page has come by the first pass is a matter of real time, and must not decide on a frame.
            busy, first = await self._deliver() or first, False
            await self._drain_tasks(has_work=busy)
            idle_slices = 0 if busy or self._network.pending else idle_slices
            end_us = max(least_us, min(quiet_us, least_us + 1000 * POLLING_MS))
            loading = self._network.pending or quiet_us - self._us > 1000 * QUIET_MS - 2 * _SLICES_US[0]
            if self._us >= (least_us + 1000 * LOADING_MS if loading else end_us):
                if (image := await self._draw(screenshot)) is not None:
                    return image
                if self._us > least_us + 3000 * LOADING_MS:
                    raise self._window.stuck()
            elif self._us - self._drawn_us > (_BUSY_FRAME_US if busy else _SLICES_US[0] // 2):
                await self._draw()
            left_us = max(end_us - self._us // 100 * 100 + _PAST_ROUND_US, _SLICES_US[0])
            await self._slice(min(_SLICES_US[min(idle_slices, len(_SLICES_US) - 1)], left_us))
            idle_slices += 1

    async def _deliver(self) -> bool:
        """With time paused, gives the page whatever it is waiting for. Returns whether there was anything."""
        tabs, network = self._window.tabs, self._network
        if not await network.until(lambda: not any(tab.tabs_coming or tab.workers_coming for tab in tabs), GRACE_S):
            for tab in tabs:
                tab.tabs_coming = tab.workers_coming = 0
        network.release_strays()
        if busy := bool(network.pending):
            await self._sync_cache()
            await network.drain(None if self._window.is_navigating() else round(1000 * self._base_ms) + self._us)
        elif network.streams and (sent := await self._send_tick(self.ms)):
            network.expect(sent)
            busy = True
        for worker in [worker for tab in tabs for worker in tab.workers]:
            with suppress(CommandError):
                caught_up = worker.send("Runtime.evaluate", expression="__weblica.catchUp()", awaitPromise=True)
                busy |= (await self._window.guard(caught_up))["result"].get("value") is True
        return busy or any(tab.pending_tasks for tab in tabs)

    async def _slice(self, length_us: int) -> None:
        if self._window.live and self._network.streams:  # a live server speaks in real time
            await asyncio.sleep(length_us / 1e6)
        await self._run((self._us + length_us) // 100 * 100 - self._us)

    def _is_arriving(self) -> bool:
        return any(t.arriving for t in self._network.open.values()) or any(
            tab.pending_tasks for tab in self._window.tabs
        )

    async def _drain_tasks(self, has_work: bool) -> None:
        """Lets the page take in what it was given, which must race with neither a frame nor the next slice.

        That needs its tasks to run. Budgets of a microsecond run them, and leave the time as good as it was.
        """
        network, began = self._network, time.monotonic()
        while has_work or self._is_arriving() or self._window.is_navigating():
            await self._run(1)
            has_work = any(tab.pending_tasks for tab in self._window.tabs)
            await self._release_pending_tasks(give_up=time.monotonic() - began > GRACE_S)
            await network.until(
                lambda: not any(t.arriving for t in network.open.values()), 0.002 + (time.monotonic() - began) / 4
            )
            network.give_up_on_silent()
            if time.monotonic() - began > HANG_S:  # a page that trickles for ever
                for request in network.pending:
                    request.held |= request.released
                break
        await self._check_time()

    async def _release_pending_tasks(self, give_up: bool) -> None:
        script = f"({str(give_up).lower()} || __weblica.tasksDone()) && __weblica.releaseTasks() >= 0"
        for tab in self._window.tabs:
            for context in sorted(tab.pending_tasks):
                tab.pending_tasks.discard(context)
                with suppress(CommandError):
                    if not await self._window.guard(tab.evaluate(script, context)):
                        tab.pending_tasks.add(context)

    async def _run(self, budget_us: int) -> None:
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

    async def _check_time(self) -> None:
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
        """A new document signs up for frames in real time. If one came too soon, its animations would start late.

        With requests open it may just be waiting for a style sheet, so it gets less patience.
        """
        for pause_s in _FIRST_FRAME_PAUSES_S[: 2 if self._network.open else None]:
            tab.undrawn = bool(await self._window.guard(tab.evaluate("globalThis.__weblica?.undrawn")))
            if not tab.undrawn:
                return
            await asyncio.sleep(pause_s)
            await self._frame(tab)
        tab.undrawn = bool(self._network.open)

    async def _sync_cache(self) -> None:
        if sent := await self._send_tick(self.ms):
            self._network.expect(sent)

    async def _send(self, method: str, **params: object) -> Params:
        return await self._window.guard(self._window.tab.cdp.send(method, **params))


class RealClock(Clock):
    """Portable mode: time passes as it will, and a step waits until the page has been quiet for a while."""

    _QUIET_S, _LONGEST_S = 0.4, 2

    def __init__(self, window: Window, send_tick: SendTick) -> None:
        super().__init__(window, send_tick)
        self._began = time.monotonic()

    @property
    def ms(self) -> int:
        return round(1000 * (time.monotonic() - self._began))

    async def start(self, clock: float) -> None:
        await self._window.guard(self._window.tab.evaluate("0"))

    async def advance_frame(self) -> None:
        await asyncio.sleep(0.02)

    async def settle(self, wait_ms: int = 0, screenshot: bool = True) -> bytes:
        network, told = self._network, self._cause()
        least = quiet = time.monotonic() + max(wait_ms / 1000, self._QUIET_S)
        requests = network.request_count
        while (now := time.monotonic()) < min(quiet, least + self._LONGEST_S) or (
            network.pending and now < least + 3 * LOADING_MS / 1000
        ):
            await network.until(lambda: told != self._cause(), 0.02)
            if told != (told := self._cause()):
                await self._send_tick(self.ms)
            network.give_up_on_silent()
            if network.pending or requests != (requests := network.request_count):
                quiet = max(quiet, now + self._QUIET_S)
        for _ in range(5):
            with suppress(CommandError):  # between two documents
                tab = self._window.tab
                tab.cdp.send("Page.bringToFront")
                return base64.b64decode(
                    (await self._window.guard(tab.cdp.send("Page.captureScreenshot", **_PNG)))["data"]
                )
            await asyncio.sleep(0.2)
        raise self._window.stuck()

    def _cause(self) -> tuple[bool, Trigger]:
        """What the cache must hear of at once, since no gate holds requests until it has."""
        return self._window.acting, self._window.trigger
