"""What a page offers to ask about, as outline.js reads it."""

from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from weblica.browser import scripts
from weblica.core.actions import Action, Click
from weblica.env.session import Session

_SCRIPT = f"({scripts.source('outline', 'weblica.synth.mine')}\n)()"


@dataclass(frozen=True)
class Link:
    """A link that is shown, or that a menu's `opener` shows."""

    url: str
    label: str
    selector: str
    opener: str
    shape: str
    """Equal for the links of one list."""
    is_around: bool
    """Whether it stands in the page's header, footer or navigation."""
    row: str
    """The text of its entry in its list."""

    @property
    def steps(self) -> tuple[Action, ...]:
        return tuple(Click(selector=selector) for selector in (self.opener, self.selector) if selector)


@dataclass(frozen=True)
class Value:
    """A value with its label, or a passage of prose with none."""

    text: str
    selector: str
    label: str = ""


@dataclass(frozen=True)
class TableRow:
    """The texts of a row's cells."""

    cells: tuple[str, ...]
    selector: str


@dataclass(frozen=True)
class Table:
    """The page's largest table."""

    columns: tuple[str, ...]
    rows: tuple[TableRow, ...]


@dataclass(frozen=True)
class ChoiceList:
    """A `<select>` that sends nothing by POST, with the options that are not chosen."""

    selector: str
    options: tuple[str, ...]


@dataclass(frozen=True)
class Outline:
    """One page's."""

    heading: str = ""
    text: str = ""
    """Without the header, the footer and the navigation."""
    links: tuple[Link, ...] = ()
    values: tuple[Value, ...] = ()
    table: Table | None = None
    prose: tuple[Value, ...] = ()
    search_boxes: tuple[str, ...] = ()
    lists: tuple[ChoiceList, ...] = ()


_OUTLINE = TypeAdapter(Outline)


async def read_outline(session: Session) -> Outline:
    try:
        return _OUTLINE.validate_json(str(await session.page.evaluate(_SCRIPT, isolated=True)))
    except ValidationError:  # the page is gone, or is no HTML
        return Outline()
