"""Compares a replayed screen with the one seen while recording."""

import io
from collections.abc import Iterable

from PIL import Image, ImageChops

_TILE = 16
_FAINT = 24
"""A change of a colour by less than this, out of 255, is not counted."""
_FEW_TILES = 8
"""Room for a caret, a spinner, or the dots of a password's stand-in."""
_WIDER_TILES = 3
"""How much more room on its line another random value may take."""
MOST_CHANGED = 0.1


def changed_share(recorded: bytes, replayed: bytes, redrawn: Iterable[bytes] = ()) -> float:
    """Of the 16-pixel tiles that show anything in either screen, the share that differ. So blank space never helps.

    `redrawn` are replayed screens with other random values. The tiles that differ among them are left out.
    """
    if recorded == replayed:
        return 0
    first, second = _picture(recorded), _picture(replayed)
    if first.size != second.size:
        return 1
    changed = _tiles(ImageChops.difference(first, second))
    drawn = changed.union(*(_tiles(ImageChops.difference(p, ImageChops.offset(p, 1, 1))) for p in (first, second)))
    for other in map(_picture, redrawn):
        random_tiles = _tiles(ImageChops.difference(second, other))
        around = {tile + offset for tile in random_tiles for offset in range(-_WIDER_TILES, _WIDER_TILES + 1)}
        changed, drawn = changed - around, drawn - around
    return len(changed) / len(drawn) if len(changed) > _FEW_TILES else 0


def _picture(png: bytes) -> Image.Image:
    return Image.open(io.BytesIO(png)).convert("RGB")


def _tiles(difference: Image.Image) -> set[int]:
    red, green, blue = difference.split()
    strong = ImageChops.lighter(ImageChops.lighter(red, green), blue).point(lambda level: 255 * (level >= _FAINT))
    return {place for place, level in enumerate(strong.reduce(_TILE).tobytes()) if level}
