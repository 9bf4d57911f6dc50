"""The flags that say where, and how many at once, episodes are played."""

from collections.abc import Callable

import click

_FLAGS = (
    click.option("--envs", type=click.IntRange(min=1), metavar="N", help="Episodes at once."),
    click.option(
        "--workers", type=click.IntRange(min=0), metavar="N", help="Processes that hold the browsers; 0 is this one."
    ),
    click.option("--ray", metavar="ADDRESS", help="Run the browsers on this Ray cluster: HOST:PORT, or auto."),
)


def worker_options(command: Callable[..., None]) -> Callable[..., None]:
    for flag in reversed(_FLAGS):
        command = flag(command)
    return command
