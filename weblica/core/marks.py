"""Draws the marks on a screenshot."""

import io
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw, ImageFont

if TYPE_CHECKING:
    from weblica.core.observation import Mark

_MARK_COLOURS = ("#d81b60", "#1e66d0", "#00796b", "#6a1b9a", "#bf4b00")


def draw_marks(screenshot: bytes, marks: tuple["Mark", ...]) -> bytes:
    picture, font = Image.open(io.BytesIO(screenshot)).convert("RGB"), ImageFont.load_default(13)
    pen = ImageDraw.Draw(picture)
    for mark in marks:
        colour, top = _MARK_COLOURS[mark.number % len(_MARK_COLOURS)], max(0, mark.y - 14)
        pen.rectangle((mark.x, mark.y, mark.x + mark.width, mark.y + mark.height), outline=colour, width=2)
        pen.rectangle((mark.x, top, mark.x + font.getlength(str(mark.number)) + 4, top + 14), fill=colour)
        pen.text((mark.x + 2, top - 1), str(mark.number), fill="white", font=font)
    picture.save(result := io.BytesIO(), "PNG", compress_level=1)
    return result.getvalue()
