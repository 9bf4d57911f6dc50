"""The flags that say how episodes are played: on which workers, under which guards, on which app, and with which tools."""

from functools import wraps
from typing import Any

import click

from weblica.cli.options import Command, given_flags

allow_private = click.option(
    "--allow-private", is_flag=True, help="Let a live task reach private addresses besides its own."
)
allow_reset_writes = click.option(
    "--allow-writes", is_flag=True, help="With --reset, let episodes write to an app that is not on a private address."
)
storage_state = click.option(
    "--storage-state", metavar="FILE", help="Start signed in, from Playwright's storage state."
)

_WORKER_FLAGS = (
    click.option("--envs", type=click.IntRange(min=1), metavar="N", help="Episodes at once."),
    click.option(
        "--workers", type=click.IntRange(min=0), metavar="N", help="Processes that hold the browsers; 0 is this one."
    ),
    click.option("--ray", metavar="ADDRESS", help="Run the browsers on this Ray cluster: HOST:PORT, or auto."),
)


def worker_options(command: Command) -> Command:
    for flag in reversed(_WORKER_FLAGS):
        command = flag(command)
    return command


def guard_options(command: Command) -> Command:
    """Adds the flags for live tasks, and passes them to the command as `options`, for `make(task, **options)`."""

    @click.option("--allow-writes", is_flag=True, help="Let the agent change live sites.")
    @allow_private
    @click.option("--rate", type=float, metavar="R", help="Actions a second on each live host, or inf. Default: 2.")
    @storage_state
    @wraps(command)
    def with_options(**arguments: Any) -> None:
        values = {name: arguments.pop(name) for name in ("allow_writes", "allow_private", "rate", "storage_state")}
        command(**arguments, options=given_flags(values))

    return with_options


def app_options(command: Command) -> Command:
    """Adds the flags for the app behind a snapshot to `options`, so it must stand below `guard_options` if both do."""

    @click.option(
        "--app",
        metavar="'COMMAND'",
        help="Starts the snapshot's app in its seed state. With {port} and {dir} in it, several run at once.",
    )
    @click.option("--reset", metavar="'COMMAND'", help="The same for an app that runs by itself: this puts it back.")
    @click.option("--instances", type=click.IntRange(min=1), metavar="N", help="Instances at once. Default: 8.")
    @wraps(command)
    def with_options(options: dict[str, Any] | None = None, **arguments: Any) -> None:
        values = {name: value for name in ("app", "reset", "instances") if (value := arguments.pop(name)) is not None}
        command(**arguments, options=(options or {}) | values)

    return with_options


def tool_options(command: Command) -> Command:
    """Adds the flags for tools to the `options` of `guard_options`, so it must stand below that decorator."""

    @click.option(
        "--tool",
        "tools",
        metavar="TOOL",
        multiple=True,
        help="python, shell, search:PATH_OR_URL or mcp:COMMAND_OR_URL. Repeatable.",
    )
    @click.option(
        "--max-tool-uses",
        type=click.IntRange(min=1),
        metavar="N",
        help="The most tool calls in an episode. Default: 10.",
    )
    @wraps(command)
    def with_options(options: dict[str, Any], **arguments: Any) -> None:
        values = {name: arguments.pop(name) for name in ("tools", "max_tool_uses")}
        command(**arguments, options=options | given_flags(values))

    return with_options
