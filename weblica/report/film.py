"""A film strip: screens in a row, each with the action that was taken on it. `film.html` draws one."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from PIL import Image

from weblica.core import actions
from weblica.core.actions import Action, action_json

Box = tuple[float, float, float, float]
"""Left, top, width and height, in screenshot pixels."""
Point = tuple[float, float]

MAX_PIXELS = 8192 * 8192
_MAX_SIDE = 1600
_SCROLLS = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}


@dataclass(frozen=True)
class Frame:
    screen: bytes | None
    """A PNG."""
    action: Action | None = None
    """What was done next. The last screen has none."""
    target: Box | None = None
    """Where the action's selector or element was. An action with x and y needs none."""
    url: str = ""
    flags: tuple[str, ...] = ()
    """A few words each, on what is amiss here."""


@dataclass(frozen=True)
class Strip:
    title: str
    frames: Sequence[Frame]
    error: str | None = None


class Picture(NamedTuple):
    uri: str
    width: int
    height: int
    """Of the screen, which the picture may be smaller than."""


class Drawing(NamedTuple):
    box: Box | None = None
    point: Point | None = None
    end: Point | None = None
    """Of an arrow from the point."""

    @property
    def arrow(self) -> list[Point]:
        """Its outline."""
        assert self.point and self.end
        start, way = complex(*self.point), complex(*self.end) - complex(*self.point)
        turn, neck = way / abs(way) if way else 1, abs(way) - 36
        corners = (
            start + turn * corner for corner in (2j, neck + 2j, neck + 20j, abs(way), neck - 20j, neck - 2j, -2j)
        )
        return [(round(corner.real, 1), round(corner.imag, 1)) for corner in corners]


def picture(png: bytes | None) -> Picture | None:
    """Encoded anew, so that it is small and no byte of a stranger's file reaches the page. None if it is no PNG."""
    try:
        with Image.open(io.BytesIO(png or b""), formats=["PNG"]) as image:
            if image.width * image.height > MAX_PIXELS:
                return None
            (width, height), small, encoded = image.size, image.convert("RGB"), io.BytesIO()
        small.thumbnail((_MAX_SIDE, _MAX_SIDE))
        small.save(encoded, "WEBP", quality=82, method=1)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    return Picture(f"data:image/webp;base64,{base64.b64encode(encoded.getvalue()).decode()}", width, height)


def caption(action: Action) -> tuple[str, str, str]:
    """What was done, with what, and where."""
    fields = action_json(action)
    where = _place(action) if isinstance(action, actions.Target) else ""
    match action:
        case actions.Drag():
            what, where = "", f"{where} → {_place(action.to)}"
        case actions.Scroll():
            what = action.direction
        case actions.Wait():
            what = f"{action.seconds:g} s"
        case _:
            quoted = [f"“{fields[name]}”" for name in ("name", "text", "value", "answer") if name in fields]
            what = [*quoted, *(fields[name] for name in ("key", "url", "path") if name in fields), ""][0]
    return action.do, what, where


def typed(action: Action) -> str:
    """What the keyboard did, which a mark cannot show."""
    is_keyed = isinstance(action, actions.Fill | actions.Type | actions.Press | actions.Select)
    return caption(action)[1] if is_keyed else ""


def drawing(action: Action | None, screen: Picture, box: Box | None = None, landed: Sequence[Point] = ()) -> Drawing:
    """A target without x and y is placed by its `box`, or by the points where the action `landed`."""
    if not isinstance(action, actions.Target):
        return Drawing()
    start, end = [*landed, None, None][:2]
    point = _point(action) or start or (box and (box[0] + box[2] / 2, box[1] + box[3] / 2))
    if isinstance(action, actions.Scroll):
        (x, y), (right, down) = point or (screen.width / 2, screen.height / 2), _SCROLLS[action.direction]
        length = screen.height / 4
        x, y = _with_room(x, right * length, screen.width), _with_room(y, down * length, screen.height)
        return Drawing(None, (x, y), (x + right * length, y + down * length))
    if isinstance(action, actions.Drag):
        return Drawing(box, point, point and (_point(action.to) or end))
    return Drawing(box, None if box else point)


def drawings(taken: Sequence[Action], points: Sequence[Point], screen: Picture) -> list[Drawing]:
    """Of a turn, whose points are those of all its actions in a row."""
    remaining = iter(points)
    return [drawing(action, screen, None, list(islice(remaining, _point_count(action)))) for action in taken]


def _point_count(action: Action) -> int:
    """How many points it leaves. The keyboard reaches a selector without the mouse."""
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
