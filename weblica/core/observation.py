"""What an agent sees."""

import io
from dataclasses import dataclass, field

_MARK_COLOURS = ("#d81b60", "#1e66d0", "#00796b", "#6a1b9a", "#bf4b00")


@dataclass(frozen=True, slots=True)
class Mark:
    """A control on the screen. `number` is what an action's `element` names; the box is in screenshot pixels."""

    number: int
    role: str
    name: str
    x: int
    y: int
    width: int
    height: int
    url: str | None = None
    """Where a link leads."""
    choices: tuple[str, ...] = ()
    """The labels in a drop-down list."""


@dataclass(frozen=True, slots=True)
class Observation:
    """What an agent sees after a step: the screen, and the page as text."""

    screenshot: bytes = field(repr=False)
    """A PNG of the viewport."""
    url: str
    title: str
    text: str = field(repr=False)
    """The whole page's visible text, frames included, after a line for each dialog or download of this step."""
    tree: str | None = field(default=None, repr=False)
    marks: tuple[Mark, ...] | None = field(default=None, repr=False)
    choices: tuple[str, ...] = field(default=(), repr=False)
    """The valid replies, where a text environment can list them."""
    tools: str = field(default="", repr=False)
    """On a page, how to call the tools, if there are any."""
    tool_output: str | None = field(default=None, repr=False)
    """On a page, what the tool that this step called gave."""

    @property
    def marked_screenshot(self) -> bytes | None:
        """With `marks`, the screenshot with each one's box and number. It is drawn each time that it is read."""
        if self.marks is None or not self.screenshot:
            return None
        return _draw_marks(self.screenshot, self.marks)

    @property
    def is_text(self) -> bool:
        """Whether it comes from a text environment, and so has no picture and no address."""
        return not self.url and not self.screenshot


def _draw_marks(screenshot: bytes, marks: tuple[Mark, ...]) -> bytes:
    from PIL import Image, ImageDraw, ImageFont  # slow to import, and most programs draw no marks

    picture = Image.open(io.BytesIO(screenshot)).convert("RGB")
    font = ImageFont.load_default(13)
    pen = ImageDraw.Draw(picture)
    for mark in marks:
        colour = _MARK_COLOURS[mark.number % len(_MARK_COLOURS)]
        top = max(0, mark.y - 14)
        pen.rectangle((mark.x, mark.y, mark.x + mark.width, mark.y + mark.height), outline=colour, width=2)
        pen.rectangle((mark.x, top, mark.x + font.getlength(str(mark.number)) + 4, top + 14), fill=colour)
        pen.text((mark.x + 2, top - 1), str(mark.number), fill="white", font=font)
    result = io.BytesIO()
    picture.save(result, "PNG", compress_level=1)
    return result.getvalue()
