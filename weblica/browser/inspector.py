"""Looks at the page that a window shows. No call here is a step of the episode, and none moves page time."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from playwright.async_api import Error as PlaywrightError, Frame

from weblica.browser import scripts
from weblica.browser.locate import Box, Spot, box_of, locate, point_of
from weblica.browser.observe import read_marks, read_text
from weblica.browser.process.devtools import CommandError, Params
from weblica.browser.window import PageResponse, Window
from weblica.core.actions import Scroll, Target
from weblica.core.observation import Mark
from weblica.core.password_entry import FilledField

_FOCUS_IN_ROOT = "function () { return this.activeElement; }"


@dataclass(frozen=True)
class PageInspector:
    """Reads the front tab of a window. Each call goes through `Window.guard`, so a navigation cannot block it."""

    _window: Window

    @property
    def response(self) -> PageResponse | None:
        """The response to the latest navigation. Each navigation has an object of its own, so `is` tells them apart."""
        return self._window.response

    async def url(self) -> str:
        return (await self._window.guard(read_text(self._window)))[0]

    async def marks(self) -> tuple[Mark, ...]:
        return await self._window.guard(read_marks(self._window))

    async def locate(self, selector: str) -> Spot | Scroll:
        """Where the element can be hit now, or a scroll that brings it nearer."""
        return await self._window.guard(locate(self._window, selector))

    async def box_of(self, target: Target) -> Box | None:
        return await self._window.guard(box_of(self._window, target))

    async def require_reachable(self, selector: str) -> None:
        """Scrolls the element into view as a click would, and raises the ActionError that the click would."""
        await self._window.guard(point_of(self._window, Target(selector=selector)))

    async def filled_fields(self) -> list[FilledField]:
        """The text fields of all frames that hold something."""
        tab = self._window.tab
        fields = []
        for world in list(tab.worlds.values()):
            with suppress(CommandError):  # the frame has gone
                fields += await self._window.guard(tab.evaluate("filledFields()", world))
        return [FilledField(*field) for field in fields]

    async def stored(self, origin: str, area: str, key: str) -> str | None:
        """An item of the origin's `local` or `session` storage. Raises LookupError if no open tab shows that origin."""
        script = f"[origin, {area}Storage.getItem({json.dumps(key)})]"
        for tab in (tab for tab in reversed(self._window.tabs) if not tab.cdp.closed):
            with suppress(CommandError, KeyError):
                shown, value = await self._window.guard(tab.evaluate(script, tab.worlds[tab.target]))
                if shown == origin:
                    return None if value is None else str(value)
        raise LookupError(key)

    async def evaluate(self, expression: str, *, isolated: bool = False) -> Any:
        """The expression's value in the main frame, or None if it fails. `isolated` hides it from the page."""
        tab = self._window.tab
        with suppress(CommandError, KeyError):
            return await self._window.guard(tab.evaluate(expression, tab.worlds[tab.target] if isolated else None))

    async def evaluate_untrusted(self, expression: str, timeout_s: float, **options: bool) -> Params:
        """DevTools' whole reply to `Runtime.evaluate` with these options, or `{}` if it failed or was stopped."""
        send = self._window.tab.cdp.send
        # The command's own timeout would count page time, which stands still.
        alarm = asyncio.get_running_loop().call_later(timeout_s, send, "Runtime.terminateExecution")
        try:
            return await self._window.guard(send("Runtime.evaluate", expression=expression, **options))
        except CommandError:
            return {}
        finally:
            alarm.cancel()

    async def html(self) -> str:
        """The main frame's document as its scripts have left it. Empty if it cannot be read."""
        return await self.evaluate("document.documentElement.outerHTML.toWellFormed()", isolated=True) or ""

    async def cookies(self) -> list[dict[str, Any]]:
        return [dict(cookie) for cookie in await self._window.context.cookies()]

    async def drop_cookie(self, name: str) -> None:
        await self._window.context.clear_cookies(name=name)

    async def add_cookies(self, cookies: list[Any]) -> None:
        await self._window.context.add_cookies(cookies)

    async def run_first(self, script: str) -> None:
        """Runs the script at the start of every later page."""
        await self._window.context.add_init_script(script)

    async def frames(self) -> list[Frame]:
        return (await self._window.page()).frames

    async def call(self, function: str, argument: object = None, frame: Frame | None = None) -> Any:
        """Calls a JavaScript function through Playwright, by default in the main frame. Returns None if it fails."""
        with suppress(PlaywrightError):
            frame = frame or (await self._window.page()).main_frame
            return await self._window.guard(frame.evaluate(function, argument))

    async def watch_digests(self, on_digest: Callable[[str, str, str], None]) -> None:
        """Reports each use of `crypto.subtle` by later pages: the operation, and its input and output in hex."""
        await self._window.context.expose_function("__weblicaDigest", on_digest)
        await self._window.context.add_init_script(scripts.call("digests", "__weblicaDigest"))

    def watch_secret_input(self) -> "SecretInputWatch":
        return SecretInputWatch(self._window)


class SecretInputWatch:
    """Follows input to password fields over one action. It keeps to the tab that was in front, which may close."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._tab = window.tab
        self._documents = self._tab.documents

    @property
    def navigated(self) -> bool:
        return self._tab.documents != self._documents

    def take_reports(self) -> list[dict[str, Any]]:
        """What secret_fields.js has reported, one for each event."""
        reports = [json.loads(report) for report in self._tab.secret_input]
        self._tab.secret_input.clear()
        return reports

    async def focus_is_masked(self) -> bool:
        """Whether a password field has the focus. Unlike a script, DevTools looks into closed shadow trees."""
        return await self._window.guard(self._focus_is_masked())

    async def _focus_is_masked(self) -> bool:
        send = self._tab.cdp.send
        for world in list(self._tab.worlds.values()):
            with suppress(CommandError):  # the frame has gone
                focus = (await send("Runtime.evaluate", expression="document.activeElement", contextId=world))["result"]
                while "objectId" in focus:
                    node = (await send("DOM.describeNode", objectId=focus["objectId"], pierce=True))["node"]
                    if node["localName"] == "input" and "password" in map(str.lower, node["attributes"]):
                        return True
                    if node["localName"] == "input" or not node.get("shadowRoots"):
                        break
                    root = await send("DOM.resolveNode", backendNodeId=node["shadowRoots"][0]["backendNodeId"])
                    call = {"objectId": root["object"]["objectId"], "functionDeclaration": _FOCUS_IN_ROOT}
                    focus = (await send("Runtime.callFunctionOn", **call))["result"]
        return False
