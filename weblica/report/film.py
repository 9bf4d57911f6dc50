"""A film strip: screens in a row, each with the action that was taken on it. `film.html` draws one."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from PIL import Image

from weblica.core import actions

Box = tuple[float, float, float, float]
"""Left, top, width and height, in screenshot pixels."""
Point = tuple[float, float]

MAX_PIXELS = 8192 * 8192
_MAX_SIDE = 1600
_KEY_SIGNS = {code: chr(0x2400 + code) for code in range(32)} | str.maketrans("\n\r\t", "⏎⏎⇥")
"""A page would draw these characters as a space, or not at all."""
_SCROLLS = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}


@dataclass(frozen=True)
class Frame:
    """One screen of a strip."""

    screen: bytes | None
    """A PNG."""
    action: actions.Action | None = None
    """What was done next. The last screen has none."""
    target: Box | None = None
    """Where the action's selector or element was. An action with x and y needs none."""
    url: str = ""
    flags: tuple[str, ...] = ()
    """A few words each, on what is amiss here."""
    recorded: bytes | None = None
    """The PNG of the recording, if `screen` is a replay that should have been the same."""


@dataclass(frozen=True)
class Strip:
    """The screens of one flow or episode, in order."""

    title: str
    frames: Sequence[Frame]
    error: str | None = None


class Picture(NamedTuple):
    """An image's URI, and the size of the screen that it shows. The image itself may be smaller."""

    uri: str
    width: int
    height: int


class Drawing(NamedTuple):
    """What is drawn over a screen for an action: a box, a point or an arrow."""

    box: Box | None = None
    point: Point | None = None
    end: Point | None = None
    """The tip of an arrow from `point`."""

    @property
    def arrow(self) -> list[Point]:
        """The arrow's outline: that of one along the x axis, turned and moved as complex numbers."""
        assert self.point and self.end
        shaft = complex(*self.end) - complex(*self.point)
        direction = shaft / abs(shaft) if shaft else 1
        neck = abs(shaft) - 36
        outline = 2j, neck + 2j, neck + 20j, abs(shaft), neck - 20j, neck - 2j, -2j
        corners = (complex(*self.point) + direction * corner for corner in outline)
        return [(round(corner.real, 1), round(corner.imag, 1)) for corner in corners]


def picture(png: bytes | None) -> Picture | None:
    """A PNG as a data URI, or None. Encoded anew, so it is small and no byte of a stranger's file reaches the page."""
    try:
        with Image.open(io.BytesIO(png or b""), formats=["PNG"]) as image:
            if image.width * image.height > MAX_PIXELS:
                return None
            small = image.convert("RGB")
        encoded = io.BytesIO()
        small.thumbnail((_MAX_SIDE, _MAX_SIDE))
        small.save(encoded, "WEBP", quality=82, method=1)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    return Picture(f"data:image/webp;base64,{base64.b64encode(encoded.getvalue()).decode()}", *image.size)


def caption(action: actions.Action) -> tuple[str, str, str]:
    """What was done, with what, and where."""
    fields = actions.action_json(action)
    where = _place(action) if isinstance(action, actions.Target) else ""
    match action:
        case actions.Drag():
            return action.do, "", f"{where} → {_place(action.to)}"
        case actions.Scroll():
            return action.do, action.direction, where
        case actions.Wait():
            return action.do, f"{action.seconds:g} s", where
        case actions.Press() if action.key == " ":
            return action.do, "Space", where
    quoted = [f"“{fields[name]}”" for name in ("name", "text", "value", "answer") if name in fields]
    bare = [fields[name] for name in ("key", "url", "path") if name in fields]
    return action.do, next(iter(quoted + bare), "").translate(_KEY_SIGNS), where


def typed(action: actions.Action) -> str:
    """What the keyboard did, which a mark cannot show."""
    is_keyed = isinstance(action, actions.Fill | actions.Type | actions.Press | actions.Select)
    return caption(action)[1] if is_keyed else ""


def drawing(
    action: actions.Action | None, screen: Picture, box: Box | None = None, landed: Sequence[Point] = ()
) -> Drawing:
    """The drawing of an action. A target without x and y is placed by its `box`, or by where the action `landed`."""
    if not isinstance(action, actions.Target):
        return Drawing()
    start, end = [*landed, None, None][:2]
    point = _point(action) or start or (box and (box[0] + box[2] / 2, box[1] + box[3] / 2))
    if isinstance(action, actions.Scroll):
        x, y = point or (screen.width / 2, screen.height / 2)
        right, down = _SCROLLS[action.direction]
        length = screen.height / 4
        x, y = _with_room(x, right * length, screen.width), _with_room(y, down * length, screen.height)
        return Drawing(None, (x, y), (x + right * length, y + down * length))
    if isinstance(action, actions.Drag):
        return Drawing(box, point, point and (_point(action.to) or end))
    return Drawing(box, None if box else point)


def drawings(taken: Sequence[actions.Action], points: Sequence[Point], screen: Picture) -> list[Drawing]:
    """The drawings of a turn's actions. `points` has those of all the actions, in a row."""
    remaining = iter(points)
    return [drawing(action, screen, None, list(islice(remaining, _point_count(action)))) for action in taken]


def _point_count(action: actions.Action) -> int:
    """How many of a turn's points belong to an action. The keyboard reaches a selector without the mouse."""
    if isinstance(action, actions.Drag):
        return 2
    if isinstance(action, actions.Aimed | actions.Scroll):
        return 1
    return int(isinstance(action, actions.Target) and action.has_target and action.selector is None)


def _with_room(start: float, reach: float, extent: int) -> float:
    """Moves an arrow's start just so far that its head is on the screen."""
    return min(max(start + reach, 0), extent) - reach


def _point(target: actions.Target) -> Point | None:
    return None if target.x is None or target.y is None else (target.x, target.y)


def _place(target: actions.Target) -> str:
    if point := _point(target):
        return f"{point[0]:g}, {point[1]:g}"
    return target.selector or ("" if target.element is None else f"element {target.element}")
