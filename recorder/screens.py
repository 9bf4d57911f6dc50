"""Compares a replayed screen with the one seen while recording."""

import io

from PIL import Image, ImageChops

_TILE = 16
_FAINT = 24
"""A change of a colour by less than this, out of 255, is not counted."""
_FEW_TILES = 8
"""Room for a caret, a spinner, or the dots of a password's stand-in."""
MOST_CHANGED = 0.1


def changed_share(recorded: bytes, replayed: bytes) -> float:
    """Of the 16-pixel tiles that show anything in either screen, the share that differ. So blank space never helps."""
    if recorded == replayed:
        return 0
    first, second = (Image.open(io.BytesIO(png)).convert("RGB") for png in (recorded, replayed))
    if first.size != second.size:
        return 1
    changed = _tiles(ImageChops.difference(first, second))
    drawn = changed.union(*(_tiles(ImageChops.difference(p, ImageChops.offset(p, 1, 1))) for p in (first, second)))
    return len(changed) / len(drawn) if len(changed) > _FEW_TILES else 0


def _tiles(difference: Image.Image) -> set[int]:
    red, green, blue = difference.split()
    strong = ImageChops.lighter(ImageChops.lighter(red, green), blue).point(lambda level: 255 * (level >= _FAINT))
    return {place for place, level in enumerate(strong.reduce(_TILE).tobytes()) if level}
