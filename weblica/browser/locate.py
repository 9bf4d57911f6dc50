"""Where a selector's element is, for someone who has only the screen. Unlike an action, this scrolls nothing."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from playwright.async_api import Error as PlaywrightError
from playwright.async_api import Locator

from weblica.browser import scripts
from weblica.browser.observe import read_marks
from weblica.browser.process.devtools import CommandError
from weblica.browser.window import Window, first_line
from weblica.core.actions import Scroll, Target
from weblica.core.errors import ActionError

Point = tuple[float, float]
Box = tuple[float, float, float, float]
"""Left, top, width and height."""


class NotYet(ActionError):
    """The target is absent, disabled or covered. Unlike other errors, waiting may mend this one."""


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
    if target.selector is not None:
        return await _aim(window, target.selector)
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


async def examine(window: Window, selector: str, script: str) -> tuple[Any, Point]:
    """What a page script says of the first visible match, and where that element's corner then is on the screen.

    Plain CSS takes one command. Playwright would first load its own script into the page, which costs more than a step.
    """
    tab = window.tab
    with suppress(CommandError, KeyError):
        query = f"({scripts.source('query')}\n)({json.dumps(selector)}, {scripts.source(script)}\n)"
        if found := await tab.evaluate(query, tab.worlds[tab.target]):
            return found["result"], (found["x"], found["y"])
    element = await find(window, selector)
    result, box = await element.evaluate(scripts.source(script)), await element.bounding_box()
    if not box:
        raise NotYet(f"{selector!r} is not visible")
    return result, (box["x"], box["y"])


async def _aim(window: Window, selector: str) -> Point:
    aim, (left, top) = await examine(window, selector, "aim")
    if "problem" in aim:
        raise NotYet(f"{selector!r} {aim['problem']}")
    return left + aim["x"], top + aim["y"]


@dataclass(frozen=True)
class Spot:
    x: int
    y: int
    focused: bool
    empty: bool
    labels: dict[str, str]
    """Of a native list's options, by value."""
    text: str


async def locate(window: Window, selector: str) -> Spot | Scroll:
    """Where it can be hit now, or a scroll that brings it nearer."""
    try:
        found, (left, top) = await examine(window, selector, "locate")
    except PlaywrightError as error:
        raise ActionError(first_line(error)) from None
    if "problem" in found:
        raise ActionError(f"{selector!r} {found['problem']}")
    x, y, height = int(left + found["x"]), int(top + found["y"]), window.profile.height
    if not 0 <= y < height:  # its frame is out of view
        found = {"away": (0, y - height / 2), "page": True}
    if "away" not in found:
        return Spot(x, y, found["focused"], found["empty"], dict(found["labels"]), found["text"])
    across, down = map(round, found["away"])
    if not across and not down:
        raise ActionError(f"{selector!r} is covered")
    towards = Scroll(direction="right" if across > 0 else "left" if across else "down" if down > 0 else "up")
    if found.get("page") and abs(down) > height / 2:
        return towards  # how far it is cannot be seen
    return towards.model_copy(update={"amount": abs(across + down)} | ({} if found.get("page") else {"x": x, "y": y}))


_TIMEOUT_MS = 5000


async def box_of(window: Window, target: Target) -> Box | None:
    """The box of a target given by selector or number, if it is there. Nothing is scrolled into view."""
    try:
        if target.selector is not None:
            box = await (await find(window, target.selector)).bounding_box(timeout=_TIMEOUT_MS)
            return (box["x"], box["y"], box["width"], box["height"]) if box else None
        marks = await read_marks(window) if target.element is not None else ()
    except (ActionError, PlaywrightError):
        return None
    return next(((mark.x, mark.y, mark.width, mark.height) for mark in marks if mark.number == target.element), None)
