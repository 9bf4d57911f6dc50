"""Tests whether a browser can run exact mode."""

import asyncio

from playwright.async_api import Error as PlaywrightError

from weblica.browser.clock import ExactClock
from weblica.browser.process.chromium import Chromium
from weblica.browser.process.devtools import CommandError
from weblica.browser.window import Window, first_line
from weblica.core.errors import EnvError
from weblica.core.profile import Profile

_EPOCH_S = 1_700_000_000
_NO_PROXY_PORT = 1  # the blank page asks for nothing


async def exact_mode_problem(chromium: Chromium) -> str | None:
    """Moves a blank page's clock and draws a frame. Returns what went wrong."""

    async def no_cache(ms: int) -> None:
        """There is no cache to tell the time."""

    try:
        window = await Window.open(chromium, Profile(), _NO_PROXY_PORT, _EPOCH_S, None, live=False)
        try:
            clock = ExactClock(window, no_cache)
            await clock.start(_EPOCH_S)
            await window.guard(window.tab.cdp.send("HeadlessExperimental.enable"))
            async with asyncio.timeout(30):
                await clock.settle()
            shown_ms = await window.tab.evaluate("Date.now()", window.tab.worlds[window.tab.target])
            if shown_ms != 1000 * _EPOCH_S + clock.ms:
                return "this browser's clock does not follow page time"
        finally:
            await window.close()
    except CommandError:
        return "this browser has no frame control, which only Chromium's headless shell on Linux has"
    except (EnvError, PlaywrightError, TimeoutError) as error:
        return f"this browser did not draw a frame on request ({first_line(error) or 'it timed out'})"
    return None
