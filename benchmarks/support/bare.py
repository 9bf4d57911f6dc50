"""The floor: Chromium on virtual time with frame control, with no proxy and no observation but the screenshot."""

import asyncio
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web
from playwright.async_api import Browser, BrowserContext, Playwright

from weblica.browser.process.chromium import _FEATURES_OFF
from weblica.browser.process.find import find_browser
from weblica.core.exchange import without
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.reader import Snapshot

sys.path.append(str(Path(__file__).parents[2]))
from tests.support.secure_origin import self_signed

_FLAGS = [
    "--deterministic-mode",
    "--disable-partial-raster",
    "--disable-smooth-scrolling",
    "--disable-background-networking",
    "--ignore-certificate-errors",
    f"--disable-features={_FEATURES_OFF}",  # or after a click, page time would stop until the next frame
]
_STEP_US = 1_005_600
"""About the least page time that Weblica gives a step."""
_PATIENCE_S = 120


@dataclass
class Mirror:
    """Two ports on loopback that answer with a snapshot's responses, whatever the host."""

    plain: int
    secure: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.plain}"


@asynccontextmanager
async def mirroring(path: Path | str) -> AsyncIterator[Mirror]:
    """From memory and uncompressed, so that no application's time counts. It has no state, and its sockets are silent."""
    answers = {}
    with Snapshot(Path(path)) as site:
        for one in site.exchanges():
            headers = without(one.headers, "content-encoding", "content-length", "transfer-encoding", "connection")
            answer = {"status": one.status, "headers": headers, "body": read_body(site, one.body)}
            url = urlsplit(one.request.url)
            for query in (url.query, None) if one.outcome == "complete" else ():
                answers.setdefault((one.request.method, url.path, query), answer)

    async def respond(request: web.BaseRequest) -> web.StreamResponse:
        if (socket := web.WebSocketResponse()).can_prepare(request):
            await socket.prepare(request)
            async for _ in socket:
                pass
            return socket
        key = request.method, request.rel_url.raw_path
        found = answers.get((*key, request.rel_url.raw_query_string)) or answers.get((*key, None))
        return web.Response(**found or {"status": 404})

    await (runner := web.ServerRunner(web.Server(respond), shutdown_timeout=0.1)).setup()
    try:
        with tempfile.TemporaryDirectory() as folder:
            for context in (None, self_signed(Path(folder))[0]):
                await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
        yield Mirror(*(port for _, port in runner.addresses))
    finally:
        await runner.cleanup()


async def launch(playwright: Playwright, mirror: Mirror | None = None) -> Browser:
    """With a mirror, every address leads there. Without, only loopback can be reached."""
    rules = "MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"
    if mirror:
        rules = f"MAP *:443 127.0.0.1:{mirror.secure} , MAP * 127.0.0.1:{mirror.plain}"
    flags = [*_FLAGS, "--no-proxy-server", f"--host-resolver-rules={rules}"]
    return await playwright.chromium.launch(executable_path=find_browser(), args=flags)


class BareEnv:
    """A step is a second of page time, which stands still while a request is open, and ends with a screenshot.

    It has `frames` frames at even distances, of which only the last is painted.
    """

    def __init__(self, browser: Browser, url: str, frames: int = 1, clock: float = 1_750_000_000) -> None:
        self._browser, self._url, self._frames, self._clock = browser, url, frames, clock
        self._context: BrowserContext | None = None

    @property
    def url(self) -> str:
        return self._context.pages[0].url

    async def close_episode(self) -> None:
        if self._context:
            await self._context.close()
        self._context = None

    async def reset(self) -> str:
        """Returns the screenshot in base64, as `step` does."""
        self._context = await self._browser.new_context(viewport={"width": 1280, "height": 720})
        self._devtools = await self._context.new_cdp_session(await self._context.new_page())
        start = {"policy": "pause", "initialVirtualTime": self._clock}
        self._base_ms = (await self._devtools.send("Emulation.setVirtualTimePolicy", start))["virtualTimeTicksBase"]
        self._us = 0
        await self._devtools.send("Page.navigate", {"url": self._url})
        return await self._advance()

    async def step(self, click: Mapping[str, Any]) -> str:
        for number in range(1, click.get("count", 1) + 1):
            mouse = {"x": click["x"], "y": click["y"], "button": "left", "clickCount": number}
            mouse["timestamp"] = time.time() + 86_400  # a click dated before its page was loaded crashes the renderer
            await self._devtools.send("Input.dispatchMouseEvent", mouse | {"type": "mousePressed"})
            await self._devtools.send("Input.dispatchMouseEvent", mouse | {"type": "mouseReleased"})
        return await self._advance()

    async def _advance(self) -> str:
        async with asyncio.timeout(_PATIENCE_S):
            for _ in range(self._frames - 1):
                await self._slice(noDisplayUpdates=True)
            while "screenshotData" not in (
                drawn := await self._slice(screenshot={"format": "png", "optimizeForSpeed": True})
            ):
                pass  # a new document was not ready yet
        return drawn["screenshotData"]

    async def _slice(self, **frame: Any) -> dict[str, Any]:
        us, spent = _STEP_US // self._frames // 100 * 100, asyncio.get_running_loop().create_future()
        self._devtools.once("Emulation.virtualTimeBudgetExpired", spent.set_result)
        budget = {"policy": "pauseIfNetworkFetchesPending", "budget": us / 1000}
        await self._devtools.send("Emulation.setVirtualTimePolicy", budget)
        await spent
        self._us += us
        ticks = self._base_ms + (self._us + 0.4) / 1000  # Chromium rounds down to microseconds
        return await self._devtools.send("HeadlessExperimental.beginFrame", {"frameTimeTicks": ticks, **frame})
