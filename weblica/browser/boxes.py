"""Where an action's target is on the screen. Unlike acting, this scrolls nothing into view."""

from playwright.async_api import Error as PlaywrightError

from weblica.browser.observe import read_marks
from weblica.browser.targets import find
from weblica.browser.window import Window
from weblica.core.actions import Target
from weblica.core.errors import ActionError

_TIMEOUT_MS = 5000


async def box_of(window: Window, target: Target) -> tuple[float, float, float, float] | None:
    """Left, top, width and height of a selector or an element, if it is there."""
    try:
        if target.selector is not None:
            box = await (await find(window, target.selector)).bounding_box(timeout=_TIMEOUT_MS)
            return (box["x"], box["y"], box["width"], box["height"]) if box else None
        marks = await read_marks(window) if target.element is not None else ()
    except (ActionError, PlaywrightError):
        return None
    return next(((mark.x, mark.y, mark.width, mark.height) for mark in marks if mark.number == target.element), None)
