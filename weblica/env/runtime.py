"""The processes behind environments. All those of one event loop share them, and the last to close ends them."""

import asyncio
import math
import os
import sys
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import ClassVar, Literal

from playwright.async_api import Playwright, async_playwright

from weblica.browser.process.chromium import Chromium, Kind
from weblica.browser.process.selftest import exact_mode_problem
from weblica.cache.proxy.certificates import ensure_key, key_folder
from weblica.cache.proxy.client import CacheClient
from weblica.cache.proxy.protocol import Upstream
from weblica.core.errors import EnvError
from weblica.core.profile import Fingerprint

Mode = Literal["auto", "exact", "portable", "headed"]

EPISODES_A_BROWSER = 500
"""A browser is replaced after this many episodes, so that whatever leaks in it cannot grow for ever."""


class Runtime:
    """One event loop's pool of browsers and proxies, started on demand and counted by its users."""

    _by_loop: ClassVar[dict[asyncio.AbstractEventLoop, "Runtime"]] = {}

    def __init__(self) -> None:
        self._users = 0
        self._keys = key_folder().absolute()
        """Kept, so that its proxies and browsers agree even if WEBLICA_HOME changes."""
        self._playwright: Playwright | None = None
        self._caches: dict[Upstream, CacheClient] = {}
        self._open: dict[Chromium, int] = {}
        """How many episodes each browser has now."""
        self._served: Counter[Chromium] = Counter()
        self._starting_cache = asyncio.Lock()
        self._starting_browser = asyncio.Lock()
        self._exact_tested = False
        self.why_not_exact: str | None = None
        self.most_browsers = cores()
        """A browser draws one frame at a time, so there may be one for each core that this process can count on."""

    @classmethod
    def acquire(cls) -> "Runtime":
        runtime = cls._by_loop.setdefault(asyncio.get_running_loop(), cls())
        runtime._users += 1
        return runtime

    @classmethod
    @asynccontextmanager
    async def shared(cls) -> AsyncIterator["Runtime"]:
        """Keeps the processes alive from one session to the next."""
        runtime = cls.acquire()
        try:
            yield runtime
        finally:
            await runtime.release()

    async def release(self) -> None:
        self._users -= 1
        if self._users == 0:
            del self._by_loop[asyncio.get_running_loop()]
            await asyncio.gather(*(part.close() for part in (*self._open, *self._caches.values())))  # type: ignore[attr-defined]
            if self._playwright:
                await self._playwright.stop()

    async def cache(self, upstream: Upstream) -> CacheClient:
        async with self._starting_cache:
            if upstream not in self._caches or not self._caches[upstream].alive:
                await asyncio.to_thread(ensure_key, self._keys)
                self._caches[upstream] = await CacheClient.start(upstream, self._keys)
            return self._caches[upstream]

    async def borrow(self, mode: Mode) -> Chromium:
        """A browser for one episode. Pass it to `give_back` afterwards."""
        async with self._starting_browser:
            chromium = await self._browser("exact") if mode in ("auto", "exact") and not self.why_not_exact else None
            if chromium and not self._exact_tested:
                self.why_not_exact = await exact_mode_problem(chromium)
                self._exact_tested = True
                if self.why_not_exact:
                    await self._retire(chromium)
            if mode == "exact" and self.why_not_exact:
                raise EnvError(f"Exact mode does not work here: {self.why_not_exact}. Run `weblica doctor`.")
            if not chromium or self.why_not_exact:
                chromium = await self._browser("headed" if mode == "headed" else "portable")
            self._open[chromium] += 1
            self._served[chromium] += 1
            return chromium

    async def fingerprint(self) -> Fingerprint:
        """The browser's build and fonts. Raises EnvError if no browser starts."""
        chromium = await self.borrow("auto")
        await self.give_back(chromium)
        return chromium.fingerprint

    async def give_back(self, chromium: Chromium) -> None:
        self._open[chromium] -= 1
        if not self._open[chromium] and not self._is_fit(chromium):
            await self._retire(chromium)

    async def _browser(self, kind: Kind) -> Chromium:
        """An idle browser of this kind, or else a new one, or else the least busy."""
        for idle in [chromium for chromium, count in self._open.items() if not count and not self._is_fit(chromium)]:
            await self._retire(idle)
        fit = [chromium for chromium in self._open if chromium.kind == kind and self._is_fit(chromium)]
        best = min(fit, key=self._open.__getitem__, default=None)
        if best and (not self._open[best] or len(fit) >= self.most_browsers):
            return best
        chromium = await Chromium.launch(await self._driver(), kind, await asyncio.to_thread(ensure_key, self._keys))
        self._open[chromium] = 0
        return chromium

    async def _driver(self) -> Playwright:
        if self._playwright:
            with suppress(Exception):  # only a call tells that it has died, and with no error of a narrower kind
                await (await self._playwright.request.new_context()).dispose()
                return self._playwright
        starting = asyncio.ensure_future(async_playwright().start())
        try:
            return await asyncio.shield(starting)
        finally:  # also after a cancel, since only one that has started can be stopped
            self._playwright = await starting

    def _is_fit(self, chromium: Chromium) -> bool:
        return chromium.alive and not chromium.suspect and self._served[chromium] < EPISODES_A_BROWSER

    async def _retire(self, chromium: Chromium) -> None:
        if self._open.pop(chromium, None) is not None:
            del self._served[chromium]
            await chromium.close()


def cores(limit: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """The cores that this process can use. A container sees all of its host's, whatever its CPU quota."""
    seen = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    try:
        quota, period = map(int, limit.read_text().split())
    except (OSError, ValueError):
        return seen
    return min(seen, math.ceil(quota / period))
