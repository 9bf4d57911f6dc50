"""What an agent sees."""

from dataclasses import dataclass, field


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
        from weblica.core.marks import draw_marks

        return None if self.marks is None or not self.screenshot else draw_marks(self.screenshot, self.marks)

    @property
    def is_text(self) -> bool:
        """It comes from a text environment, so it has no picture and no address."""
        return not self.url and not self.screenshot
