"""The passwords that the user gives and that actions type, which must be kept out of all that is stored."""

import os
import re
from dataclasses import dataclass
from typing import NamedTuple

PASSWORD_VARIABLE = "WEBLICA_PASSWORD"
"""The environment variable with a password that signs in, in any task. `WEBLICA_PASSWORD_ADA` has that of one user."""


def given_passwords() -> dict[str, str]:
    """The passwords in the environment, by their users' names in capitals. The one for anybody is under ""."""
    named = ((re.fullmatch(rf"{PASSWORD_VARIABLE}(?:_(\w+))?", name), value) for name, value in os.environ.items())
    return {(found[1] or "").upper(): password for found, password in named if found and password}


def as_variable(user: str) -> str:
    """A user's name as it stands in a variable's: ada@example.com is ADA_EXAMPLE_COM."""
    return re.sub(r"\W", "_", user[:200].strip(), flags=re.ASCII).upper()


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
