"""What an action typed into password fields, which a run must keep out of what it stores."""

from dataclasses import dataclass
from typing import NamedTuple


class FilledField(NamedTuple):
    """A text field that is filled in. A password field is readable once "show password" is on."""

    name: str
    value: str
    is_secret: bool
    is_readable: bool


@dataclass(frozen=True)
class PasswordEntry:
    """Text that one action put into a password field, between the field's `before` and `after`."""

    text: str
    start: int = 0
    """Its place in the action's own text."""
    name: str = ""
    before: str = ""
    after: str = ""
    longest: int | None = None
    """The field's maxlength."""
    is_sure: bool = True
    """False if the page was lost before it told which field it was."""
    signs_in: bool = False
    """Whether the task accepts `password`. Only the environment's owner can fill that in."""

    @property
    def whole(self) -> str:
        return self.before + self.text + self.after

    @property
    def password(self) -> str:
        """What the site gets."""
        return self.whole[: self.longest]


@dataclass(frozen=True)
class Typing:
    """What one action typed into password fields, and the fields that can be read on the screen after it."""

    entries: tuple[PasswordEntry, ...] = ()
    readable: tuple[FilledField, ...] | None = None
    """None if they were not read, as on a snapshot before any password."""
