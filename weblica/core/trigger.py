"""What sets off a page's requests. The browser describes it, and the write guard weighs it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class TextField:
    """A field that takes text, or a file."""

    kind: Literal["text", "search", "textarea", "personal"]
    """Read from its markup. `personal` is for a password, an email address, a card, a file and the like."""
    name: str = ""
    hint: str = ""
    """Its label, placeholder and id."""
    value: str = ""
    used: bool = False
    """Whether the action was aimed at it."""


@dataclass(frozen=True)
class Trigger:
    """The loading of a page, or an input together with the control that took it."""

    kind: Literal["start", "load", "input"] = "load"
    """`start` is the start page's own load, before anything was done on it."""
    serial: int = 0
    """Tells two uses of one control apart."""
    label: str = ""
    look: str = ""
    """The id, name and classes of the control and of its icon."""
    link: str = ""
    """Where the control leads, if it is a link."""
    marked: bool = False
    """Its markup gives a link another method, or says that the page will ask first."""
    nofollow: bool = False
    only_shows: bool = False
    """The control is a tab, an expander, an option or a headline, whose label names what will be shown."""
    submits: bool = False
    in_search: bool = False
    """The control is in a part of the page whose role is `search`."""
    fields: tuple[TextField, ...] = ()
    """The fields of the control's form, or else those beside it."""
    typed: str = ""
    question: str = ""
    """The text of the dialog or banner that holds the control."""
    confirmed: bool = False
    """The page has since asked, with `confirm` or `prompt`, and was told yes."""
