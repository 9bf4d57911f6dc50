"""Compares a replayed screen with the one seen while recording."""

import io
from collections.abc import Iterable
from functools import reduce

from PIL import Image, ImageChops

_TILE = 16
_FAINT = 24
"""A change of a colour by less than this, out of 255, is not counted."""
_FEW_TILES = 8
"""Room for a caret, a spinner, or the dots of a password's stand-in."""
_WIDER_TILES = 3
"""How many tiles wider, to either side, another random value may be drawn."""
MOST_CHANGED = 0.1
"""The largest `changed_share` at which a screen still counts as the recorded one."""


def changed_share(recorded: bytes, replayed: bytes, redrawn: Iterable[bytes] = ()) -> float:
    """The share of 16-pixel tiles that differ. Tiles that are blank in both screens do not count.

    `redrawn` are replays of the screen with other random values. The tiles that differ among them are left out.
    """
    if recorded == replayed:
        return 0
    first, second = _picture(recorded), _picture(replayed)
    if first.size != second.size:
        return 1
    random_tiles = {tile for other in redrawn for tile in _differing_tiles(second, _picture(other))}
    ignored = {tile + offset for tile in random_tiles for offset in range(-_WIDER_TILES, _WIDER_TILES + 1)}
    changed = _differing_tiles(first, second) - ignored
    drawn = (changed | _drawn_tiles(first) | _drawn_tiles(second)) - ignored
    return len(changed) / len(drawn) if len(changed) > _FEW_TILES else 0


def _picture(png: bytes) -> Image.Image:
    return Image.open(io.BytesIO(png)).convert("RGB")


def _drawn_tiles(picture: Image.Image) -> set[int]:
    """The tiles that are not blank: they change when the picture is shifted by a pixel."""
    return _differing_tiles(picture, ImageChops.offset(picture, 1, 1))


def _differing_tiles(one: Image.Image, other: Image.Image) -> set[int]:
    largest_change = reduce(ImageChops.lighter, ImageChops.difference(one, other).split())
    strong = largest_change.point(lambda level: 255 if level >= _FAINT else 0)
    return {tile for tile, level in enumerate(strong.reduce(_TILE).tobytes()) if level}
