"""The floor: Chromium on virtual time with frame control, with no proxy and no observation but the screenshot."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from playwright.async_api import Browser, BrowserContext

FLAGS = [
    "--deterministic-mode",
    "--disable-partial-raster",
    "--disable-smooth-scrolling",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
]
_STEP_US = 1_500_200


class BareEnv:
    """Each step is one budget of page time and then one frame."""

    def __init__(self, browser: Browser, url: str) -> None:
        self._browser, self._url = browser, url
        self._context: BrowserContext | None = None

    @property
    def url(self) -> str:
        return self._context.pages[0].url

    async def close_episode(self) -> None:
        if self._context:
            await self._context.close()
        self._context = None

    async def reset(self) -> str:
        self._context = await self._browser.new_context(viewport={"width": 1280, "height": 720})
        self._devtools = await self._context.new_cdp_session(await self._context.new_page())
        start = {"policy": "pause", "initialVirtualTime": 1_750_000_000}
        self._base_ms = (await self._devtools.send("Emulation.setVirtualTimePolicy", start))["virtualTimeTicksBase"]
        self._us = 0
        await self._devtools.send("Page.navigate", {"url": self._url})
        return await self._advance(_STEP_US + 100)

    async def step(self, click: Mapping[str, Any]) -> str:
        mouse = {"x": click["x"], "y": click["y"], "button": "left", "clickCount": 1}
        mouse["timestamp"] = time.time() + 86_400  # a click dated before its page was loaded crashes the renderer
        await self._devtools.send("Input.dispatchMouseEvent", mouse | {"type": "mousePressed"})
        await self._devtools.send("Input.dispatchMouseEvent", mouse | {"type": "mouseReleased"})
        return await self._advance(_STEP_US)

    async def _advance(self, us: int) -> str:
        spent = asyncio.get_running_loop().create_future()
        self._devtools.once("Emulation.virtualTimeBudgetExpired", spent.set_result)
        budget = {"policy": "pauseIfNetworkFetchesPending", "budget": us / 1000}
        await self._devtools.send("Emulation.setVirtualTimePolicy", budget)
        await spent
        self._us += us
        frame = {
            "frameTimeTicks": self._base_ms + (self._us + 0.4) / 1000,  # Chromium rounds down to microseconds
            "screenshot": {"format": "png", "optimizeForSpeed": True},
        }
        drawn = await self._devtools.send("HeadlessExperimental.beginFrame", frame)
        return drawn.get("screenshotData") or await self._advance(_STEP_US)  # a new document was not ready yet
