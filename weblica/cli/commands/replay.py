"""`weblica replay`."""

from typing import TYPE_CHECKING

import click

from weblica.cli.commands.check import miss_lines
from weblica.cli.output import count, plain, report, reports, run

if TYPE_CHECKING:
    from weblica.core.traffic import Miss


@click.command()
@click.argument("snapshot")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="Open no window: serve it as a proxy on this port. 0 takes any.",
)
@reports
def replay(snapshot: str, port: int | None) -> None:
    """Browse a snapshot in a window, or serve it to any client."""
    from weblica.workflows.replay import replay

    def say(message: str) -> None:
        click.echo(plain(message), err=True)

    def show(miss: "Miss") -> None:
        say("\n".join(miss_lines(miss)))

    replayed = run(replay(snapshot, port, say, show))
    report(replayed, lambda _: iter([f"Stopped after {count(replayed.misses, 'miss')}."]))
