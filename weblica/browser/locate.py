"""Where a selector's element is, for someone who has only the screen. Unlike an action, this scrolls nothing."""

from dataclasses import dataclass

from playwright.async_api import Error as PlaywrightError

from weblica.browser.targets import examine
from weblica.browser.window import Window, first_line
from weblica.core.actions import Scroll
from weblica.core.errors import ActionError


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
