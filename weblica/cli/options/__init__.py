"""The groups of flags that several commands share."""

from collections.abc import Callable, Mapping
from typing import Any

Command = Callable[..., None]
"""A command's function, before `click.command` wraps it."""


def given_flags(values: Mapping[str, Any]) -> dict[str, Any]:
    """Drops the flags that were not given, so that the library's own defaults apply. A 0 counts as given."""
    return {name: value for name, value in values.items() if value is not None and value is not False and value != ()}
