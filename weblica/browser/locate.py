"""Finds an action's target on the page: as an element, as a point to click, or as a scroll that leads to it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from playwright.async_api import Error as PlaywrightError, Locator

from weblica.browser import scripts
from weblica.browser.observe import read_marks
from weblica.browser.process.devtools import CommandError
from weblica.browser.tab import Tab
from weblica.browser.window import Window, first_line
from weblica.core.actions import Scroll, Target
from weblica.core.errors import ActionError

Point = tuple[float, float]
Box = tuple[float, float, float, float]
"""Left, top, width and height."""


class NotYet(ActionError):
    """The target is absent, disabled or covered. Unlike other errors, this one may pass with time."""


async def find(window: Window, selector: str, visible: bool = True) -> Locator:
    """The first match, in the main frame or else in any other."""
    for frame in (await window.page()).frames:
        matches = frame.locator(selector).filter(visible=True) if visible else frame.locator(selector)
        try:
            if await matches.count():
                return matches.first
        except PlaywrightError as error:
            if "selector" in str(error).lower() and not frame.parent_frame:
                raise ActionError(f"{selector!r} is not a valid selector: {first_line(error)}") from None
    raise NotYet(f"nothing visible matches {selector!r}")


async def point_of(window: Window, target: Target) -> Point:
    """Where to point at the target, which is scrolled into view if need be. With no target, the screen's middle."""
    if target.selector is not None:
        aim, (left, top) = await _examine(window, target.selector, "aim")
        if "problem" in aim:
            raise NotYet(f"{target.selector!r} {aim['problem']}")
        return left + aim["x"], top + aim["y"]
    if target.element is not None:
        marks = await read_marks(window)
        if not 1 <= target.element <= len(marks):
            raise ActionError(f"there is no element {target.element}; this screen has {len(marks)}")
        mark = marks[target.element - 1]
        return mark.x + mark.width / 2, mark.y + mark.height / 2
    width, height = window.profile.width, window.profile.height
    if target.x is None or target.y is None:
        return width / 2, height / 2
    if not (0 <= target.x < width and 0 <= target.y < height):
        raise ActionError(f"({target.x:g}, {target.y:g}) is outside the {width}x{height} screen")
    return target.x, target.y


async def node_at(tab: Tab, point: Point) -> dict[str, Any]:
    """The `backendNodeId` and `frameId` of what is drawn at this point of the screen."""
    view = (await tab.cdp.send("Page.getLayoutMetrics"))["cssVisualViewport"]
    x, y = round(point[0] + view["pageX"]), round(point[1] + view["pageY"])
    return await tab.cdp.send("DOM.getNodeForLocation", x=x, y=y)


async def _examine(window: Window, selector: str, script: str) -> tuple[Any, Point]:
    """Runs a script on the first visible match. Returns its result, and where the element's corner then is.

    Plain CSS takes one command. Playwright would first load its own script into the page, which costs more than a step.
    """
    tab = window.tab
    with suppress(CommandError, KeyError):
        query = f"({scripts.source('query')}\n)({json.dumps(selector)}, {scripts.source(script)}\n)"
        if found := await tab.evaluate(query, tab.worlds[tab.target]):
            return found["result"], (found["x"], found["y"])
    element = await find(window, selector)
    result = await element.evaluate(scripts.source(script))
    box = await element.bounding_box()
    if not box:
        raise NotYet(f"{selector!r} is not visible")
    return result, (box["x"], box["y"])


@dataclass(frozen=True)
class Spot:
    """A point at which an element can be hit on the present screen, and what the element holds."""

    x: int
    y: int
    focused: bool
    empty: bool
    labels: dict[str, str]
    """The labels of a native list's options, by value."""
    text: str


async def locate(window: Window, selector: str) -> Spot | Scroll:
    """Where the element can be hit now, or a scroll that brings it nearer. Unlike `point_of`, this scrolls nothing."""
    try:
        found, (left, top) = await _examine(window, selector, "locate")
    except PlaywrightError as error:
        raise ActionError(first_line(error)) from None
    if "problem" in found:
        raise ActionError(f"{selector!r} {found['problem']}")
    x, y = int(left + found["x"]), int(top + found["y"])
    height = window.profile.height
    if not 0 <= y < height:  # its frame is out of view
        found = {"away": (0, y - height / 2), "page": True}
    if "away" not in found:
        return Spot(x, y, found["focused"], found["empty"], dict(found["labels"]), found["text"])
    across, down = map(round, found["away"])
    if not across and not down:
        raise ActionError(f"{selector!r} is covered")
    if across:
        towards = Scroll(direction="right" if across > 0 else "left")
    else:
        towards = Scroll(direction="down" if down > 0 else "up")
    if found.get("page") and abs(down) > height / 2:
        return towards  # how far it is cannot be seen
    return towards.model_copy(update={"amount": abs(across + down)} | ({} if found.get("page") else {"x": x, "y": y}))


async def box_of(window: Window, target: Target) -> Box | None:
    """The box of a target given by selector or number, if it is there. Nothing is scrolled into view."""
    try:
        if target.selector is not None:
            box = await (await find(window, target.selector)).bounding_box(timeout=5000)
            return (box["x"], box["y"], box["width"], box["height"]) if box else None
        marks = await read_marks(window) if target.element is not None else ()
    except (ActionError, PlaywrightError):
        return None
    return next(((mark.x, mark.y, mark.width, mark.height) for mark in marks if mark.number == target.element), None)
