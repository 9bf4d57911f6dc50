"""The flags for live tasks: those that lift what protects a site from an agent, and the one that signs in."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

_Command = Callable[..., None]

allow_private = click.option(
    "--allow-private", is_flag=True, help="Let a live task reach private addresses besides its own."
)
storage_state = click.option(
    "--storage-state", metavar="FILE", help="Start signed in, from Playwright's storage state."
)


def guard_options(command: _Command) -> _Command:
    """Hands the command `options`, for `make(task, **options)`. A task on a snapshot ignores them."""

    @click.option("--allow-writes", is_flag=True, help="Let the agent change live sites.")
    @allow_private
    @click.option("--rate", type=float, metavar="R", help="Actions a second on each live host, or inf. Default: 2.")
    @storage_state
    @wraps(command)
    def with_options(**arguments: Any) -> None:
        said = {name: arguments.pop(name) for name in ("allow_writes", "allow_private", "rate", "storage_state")}
        given = {name: value for name, value in said.items() if value is not None and value is not False}
        command(**arguments, options=given)

    return with_options
