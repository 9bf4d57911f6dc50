"""The flags that give an agent tools."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

_Command = Callable[..., None]


def tool_options(command: _Command) -> _Command:
    """Adds to the `options` of `guard_options`, so it goes below that."""

    @click.option(
        "--tool",
        "tools",
        metavar="TOOL",
        multiple=True,
        help="python, shell, search:PATH_OR_URL or mcp:COMMAND_OR_URL. Repeatable.",
    )
    @click.option(
        "--max-tool-uses", type=click.IntRange(min=1), metavar="N", help="The most in an episode. Default: 10."
    )
    @wraps(command)
    def with_options(options: dict[str, Any], **arguments: Any) -> None:
        given = {name: value for name in ("tools", "max_tool_uses") if (value := arguments.pop(name))}
        command(**arguments, options=options | given)

    return with_options
