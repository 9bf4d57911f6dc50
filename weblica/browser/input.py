"""Carries out actions, and describes the control that each is about to use.

Nothing here may wait for a frame, since in exact mode none comes by itself.
"""

import asyncio
import json
import mimetypes
import re
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urljoin

from playwright.async_api import Error as PlaywrightError, FilePayload, Locator
from pydantic import TypeAdapter, ValidationError

from weblica.browser import scripts
from weblica.browser.clock import Clock
from weblica.browser.custom_list import CustomList
from weblica.browser.locate import NotYet, Point, find, node_at, point_of
from weblica.browser.process.devtools import CommandError
from weblica.browser.tab import Tab
from weblica.browser.window import Window, first_line
from weblica.core import actions
from weblica.core.errors import ActionError, InputError
from weblica.core.trigger import Trigger
from weblica.core.urls import origin_of, web_url

SCROLL_FRACTION = 0.8
DRAG_MOVES = 5
_OPENING_FRAMES = 20
_TIMEOUT_MS = 15_000
_CHOOSER_S = 2
_KEYS_AT_ONCE = 100
_TYPED_SHOWN = 120
_KEY_NAMES = (
    "Control Shift Alt Meta Enter Escape Tab Space Backspace Delete Insert Home End PageUp PageDown "
    "ArrowUp ArrowDown ArrowLeft ArrowRight F1 F2 F3 F4 F5 F6 F7 F8 F9 F10 F11 F12"
)
_KEYS = {name.lower(): name for name in _KEY_NAMES.split()} | {
    "ctrl": "Control", "cmd": "Control", "command": "Control", "option": "Alt", "return": "Enter", "esc": "Escape",
    "del": "Delete", "up": "ArrowUp", "down": "ArrowDown", "left": "ArrowLeft", "right": "ArrowRight",
}  # fmt: skip
_BUTTON_BITS = {"left": 1, "right": 2, "middle": 4}
_TRIGGER = TypeAdapter(Trigger)
_FOCUSED = """(() => {
  let focused = document.hasFocus() ? document.activeElement : null;
  while (focused?.shadowRoot?.activeElement) focused = focused.shadowRoot.activeElement;
  return focused?.matches("iframe, frame, body") ? null : focused;
})()"""


@dataclass
class ActionExecutor:
    """Turns actions into input events and navigations in one window."""

    _window: Window
    _clock: Clock
    _start_url: str
    points: list[Point] = field(default_factory=list)
    """Where on the screen the latest action was aimed."""
    scrolled: bool = False
    """Whether the latest action was a scroll that moved anything."""

    async def do(self, action: actions.Action) -> None:
        """Carries out the action, or raises ActionError. The page has yet to settle when this returns."""
        tab = self._window.tab
        self.points = []
        self.scrolled = False
        try:
            if isinstance(action, actions.Drag):
                await self._drag(action)
            elif isinstance(action, actions.Type):
                await self._type(action)
            elif isinstance(action, actions.Select):
                await self._select(action)
            else:
                await self._window.guard(self._do(action))
        except (PlaywrightError, CommandError) as error:
            if self._window.tab is tab:  # or else the action closed its own tab, which is its right
                raise ActionError(first_line(error)) from None

    async def _do(self, action: actions.Action) -> None:
        match action:
            case actions.Click():
                await self._click(await self._point(action), action.button, action.count)
            case actions.Hover():
                await self._move(await self._point(action))
            case actions.Fill():
                control = await self._field(action)
                await self._announce(lambda: _trigger_of(control), action.text)
                await control.fill(action.text, force=True, timeout=_TIMEOUT_MS)
            case actions.Press():
                await self._focus(action)
                await self._announce_key(action.key)
                await self._press(action.key)
            case actions.Scroll():
                await self._scroll(action)
            case actions.Upload():
                await self._upload(action)
            case actions.Goto():
                await self._goto(action)
            case actions.Back():
                await self._go_in_history(-1)
            case actions.Forward():
                await self._go_in_history(1)

    async def _announce(self, examine: Callable[[], Awaitable[Trigger]], typed: str = "") -> None:
        """Describes the control before it is used, since its requests can leave before the action ends."""
        if self._window.announce:
            await self._window.announce(replace(await examine(), kind="input", typed=typed[:_TYPED_SHOWN]))

    async def _announce_key(self, keys: str) -> None:
        """Announces the focused control, unless the key only moves away from it."""
        key = _KEYS.get(keys.rpartition("+")[2].lower(), keys)
        if key in ("Enter", "Space", "Backspace", "Delete") or len(key) == 1:
            typed = key if len(key) == 1 else ""
            await self._announce(lambda: _trigger_in_any_frame(self._window.tab, _FOCUSED, enter=key == "Enter"), typed)

    async def _point(self, target: actions.Target) -> Point:
        self.points.append(await point_of(self._window, target))
        return self.points[-1]

    def _mouse(self, kind: str, point: Point, **details: Any) -> "asyncio.Future[Any]":
        return self._window.tab.cdp.send("Input.dispatchMouseEvent", type=kind, x=point[0], y=point[1], **details)

    async def _click(self, point: Point, button: str = "left", count: int = 1) -> None:
        await self._announce(lambda: _trigger_at(self._window.tab, point))
        self._mouse("mouseMoved", point)
        for number in range(1, count + 1):
            self._mouse("mousePressed", point, button=button, buttons=_BUTTON_BITS[button], clickCount=number)
            await self._mouse("mouseReleased", point, button=button, clickCount=number)

    async def _move(self, point: Point, **details: Any) -> None:
        self._mouse("mouseMoved", point, **details)
        await self._window.tab.cdp.send("Input.dispatchKeyEvent", type="keyUp", key="F24")  # see widgets.js

    async def _drag(self, action: actions.Drag) -> None:
        guard = self._window.guard
        tab = self._window.tab
        start = end = await guard(self._point(action))
        await guard(tab.cdp.send("Input.setInterceptDrags", enabled=True))
        self._mouse("mouseMoved", start)
        await guard(self._mouse("mousePressed", start, button="left", buttons=1, clickCount=1))
        try:
            end = await guard(self._point(action.to))
            for move in range(1, DRAG_MOVES + 1):
                x, y = (near + (far - near) * move / DRAG_MOVES for near, far in zip(start, end, strict=True))
                if not tab.drag:
                    await guard(self._move((x, y), button="left", buttons=1))
                await self._clock.advance_frame()
            if dragged := tab.drag:
                tab.drag = None
                for kind in ("dragEnter", "dragOver", "drop"):
                    await guard(tab.cdp.send("Input.dispatchDragEvent", type=kind, x=end[0], y=end[1], data=dragged))
        finally:
            with suppress(CommandError):
                await guard(self._mouse("mouseReleased", end, button="left", clickCount=1))

    async def _focus(self, target: actions.Target) -> None:
        if target.selector is not None:
            await (await find(self._window, target.selector)).focus(timeout=_TIMEOUT_MS)
        elif target.has_target:
            await self._click(await self._point(target))

    async def _field(self, target: actions.Target) -> Locator:
        if target.selector is not None:
            control = await find(self._window, target.selector)
            if await control.evaluate("field => field.matches(':disabled') || field.readOnly === true"):
                raise NotYet(f"{target.selector!r} is disabled or read-only")
            return control
        await self._focus(target)
        if not (focused := await self._focused()):
            raise ActionError("no field is there" if target.has_target else "no field has the focus")
        return focused

    async def _focused(self) -> Locator | None:
        try:
            return await find(self._window, ":focus:not(iframe):not(:has(:focus))", visible=False)
        except NotYet:
            return None

    async def _type(self, action: actions.Type) -> None:
        """Types in parts, so that the time a long text takes is not mistaken for a page that hangs."""
        guard = self._window.guard
        await guard(self._focus(action))
        keyboard = (await guard(self._window.page())).keyboard
        tab = self._window.tab
        await guard(
            self._announce(lambda: _trigger_in_any_frame(tab, _FOCUSED, enter="\n" in action.text), action.text)
        )
        for start in range(0, len(action.text), _KEYS_AT_ONCE):
            await guard(keyboard.type(action.text[start : start + _KEYS_AT_ONCE]))

    async def _press(self, keys: str) -> None:
        keyboard = (await self._window.page()).keyboard
        async with AsyncExitStack() as held:
            for key in [keys] if len(keys) == 1 else re.split(r"(?<=[^+])\+", keys.replace(" ", "")):
                name = _KEYS.get(key.lower().replace("_", ""), key)
                await keyboard.down(name)
                held.push_async_callback(keyboard.up, name)

    async def _select(self, action: actions.Select) -> None:
        guard = self._window.guard
        by_position = action.has_target and action.selector is None
        if not by_position and await guard(self._select_native(await guard(self._field(action)), action.value)):
            return
        if not action.has_target:
            raise ActionError("what has the focus is not a native list; give the list as the target")
        point = await guard(self._point(action))
        custom = await guard(CustomList.at(self._window.tab, point))
        if not await guard(custom.is_open()):
            await guard(self._click(point))
            focused = await guard(self._focused()) if by_position else None
            if focused is not None and await guard(self._select_native(focused, action.value)):
                return
        await self._select_custom(custom, action.value)

    async def _select_custom(self, custom: CustomList, wanted: str) -> None:
        """Its error is no NotYet, since to try again would click again."""
        guard = self._window.guard
        labels: list[str] = []
        with suppress(CommandError):  # the click has led to another page
            for _ in range(_OPENING_FRAMES):
                await self._clock.advance_frame()
                if point := await guard(custom.point_of(wanted)):
                    self.points.append(point)
                    return await guard(self._click(point))
            labels = await guard(custom.labels())
        if labels:
            raise ActionError(f"the list is open now, but has no option {wanted!r}; it has {_listed(labels)}")
        raise ActionError(f"the target was clicked, but no option {wanted!r} came into view")

    async def _select_native(self, control: Locator, wanted: str) -> bool:
        """False if the control is not a native list."""
        options = await control.evaluate(scripts.source("options"))
        if options is None:
            return False
        folded = " ".join(wanted.casefold().split())
        by_value = [place for place, value, _ in options if value == wanted]
        places = by_value or [place for place, _, label in options if " ".join(label.casefold().split()) == folded]
        if not places:
            raise NotYet(f"the list has no option {wanted!r}; it has {_listed([label for *_, label in options])}")
        await self._announce(lambda: _trigger_of(control))
        await control.select_option(index=places[0], force=True, timeout=_TIMEOUT_MS)
        return True

    async def _scroll(self, action: actions.Scroll) -> None:
        tab = self._window.tab
        point = await self._point(action)
        distance = (action.amount or SCROLL_FRACTION) * (-1 if action.direction in ("up", "left") else 1)
        across, down = (0, distance) if action.direction in ("up", "down") else (distance, 0)
        under = await node_at(tab, point)
        nodes = [under["backendNodeId"]]
        if under["frameId"] != tab.target:  # a frame that cannot scroll passes the wheel on
            nodes.append((await tab.cdp.send("DOM.getFrameOwner", frameId=under["frameId"]))["backendNodeId"])
        for node in nodes:
            handle = (await tab.cdp.send("DOM.resolveNode", backendNodeId=node))["object"]["objectId"]
            moved = await tab.cdp.send(
                "Runtime.callFunctionOn",
                objectId=handle,
                functionDeclaration=scripts.source("scroll"),
                arguments=[{"value": across}, {"value": down}, {"value": action.amount is None}],
            )
            self.scrolled = moved["result"].get("value") is True
            if self.scrolled:
                return

    async def _upload(self, action: actions.Upload) -> None:
        kind = mimetypes.guess_type(action.name)[0] or "application/octet-stream"
        file = FilePayload(name=action.name, mimeType=kind, buffer=action.text.encode())
        if action.selector is not None:
            return await (await find(self._window, action.selector, visible=False)).set_input_files(
                file, timeout=_TIMEOUT_MS
            )
        if action.has_target:
            self._window.chooser = None
            await self._click(await self._point(action))
        await self._window.network.until(lambda: self._window.chooser, _CHOOSER_S)
        if not (chooser := self._window.chooser):
            raise ActionError("no file chooser is open")
        self._window.chooser = None
        await chooser.set_files(file, timeout=_TIMEOUT_MS)

    async def _goto(self, action: actions.Goto) -> None:
        address = (
            action.url if action.path is None else urljoin(origin_of(self._start_url), "/" + action.path.lstrip("/"))
        )
        try:
            url = web_url(urljoin(self._start_url, address) if (address or "").startswith("/") else address or "")
        except (InputError, ValueError):
            raise ActionError(f"only http and https addresses can be opened, not {address!r}") from None
        if self._window.trigger.kind != "start":  # to open a link's address is to follow that link
            link = f"[...document.links].find(link => link.href === {json.dumps(url)})"
            await self._announce(lambda: _trigger_in_any_frame(self._window.tab, link, enter=False))
        await self._window.tab.cdp.send("Page.navigate", url=url)

    async def _go_in_history(self, by: int) -> None:
        tab = self._window.tab
        history = await tab.cdp.send("Page.getNavigationHistory")
        entries = history["entries"]
        place = history["currentIndex"] + by
        if 0 <= place < len(entries) and entries[place]["url"] != "about:blank":
            await tab.cdp.send("Page.navigateToHistoryEntry", entryId=entries[place]["id"])
        elif by < 0 and any(
            not other.cdp.closed and not other.abandoned for other in self._window.tabs if other is not tab
        ):
            await self._window.close_tab(tab)  # the way back from a new tab is the tab that opened it
        else:
            raise ActionError(f"there is no page to go {'back' if by < 0 else 'forward'} to")


def _listed(labels: list[str]) -> str:
    return ", ".join(map(repr, labels[:20]))


async def _trigger_at(tab: Tab, point: Point) -> Trigger:
    with suppress(CommandError, KeyError):
        node = await node_at(tab, point)
        world = tab.worlds[node["frameId"]]
        found = await tab.cdp.send("DOM.resolveNode", backendNodeId=node["backendNodeId"], executionContextId=world)
        described = await tab.cdp.send(
            "Runtime.callFunctionOn",
            objectId=found["object"]["objectId"],
            functionDeclaration=f"function () {{ return ({scripts.source('trigger')}\n)(this) }}",
            returnByValue=True,
        )
        return _parse_trigger(described["result"]["value"])
    return Trigger()


async def _trigger_of(control: Locator) -> Trigger:
    return _parse_trigger(await control.evaluate(scripts.source("trigger")))


async def _trigger_in_any_frame(tab: Tab, element: str, *, enter: bool) -> Trigger:
    """The trigger of the element that the JavaScript `element` finds. With `enter`, a field stands for its form."""
    script = f"(element => element && ({scripts.source('trigger')}\n)(element, {json.dumps(enter)}))({element})"
    for world in list(tab.worlds.values()):
        with suppress(CommandError):
            if described := await tab.evaluate(script, world):
                return _parse_trigger(described)
    return Trigger()


def _parse_trigger(described: object) -> Trigger:
    try:
        return _TRIGGER.validate_python(described)
    except ValidationError:  # the page has replaced what the script needs
        return Trigger()
