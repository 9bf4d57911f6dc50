"""`weblica serve`."""

from typing import Any

import click

from weblica.cli.options import given_flags
from weblica.cli.options.episodes import allow_reset_writes, app_options
from weblica.cli.output import count, echo_err, report, reports, run


@click.command()
@click.argument("sources", nargs=-1, required=True)
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="HOST",
    help="Where to listen. Any address but loopback needs WEBLICA_TOKEN. Default: 127.0.0.1.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, metavar="PORT", help="The port. 0 takes any. Default: 8000."
)
@click.option("--capacity", type=click.IntRange(1), default=32, metavar="N", help="Sessions at once. Default: 32.")
@click.option(
    "--lease",
    type=click.IntRange(1, 10**7),
    default=600,
    metavar="SECONDS",
    help="How long a session may idle. Default: 600.",
)
@app_options
@allow_reset_writes
@reports
def serve(
    sources: tuple[str, ...], host: str, port: int, capacity: int, lease: int, options: Any, allow_writes: bool
) -> None:
    """Offer environments to other programs, over OpenEnv's protocol.

    SOURCES are task files, snapshots and ids of text environments.
    """
    from weblica.adapters.server import serve

    served = run(
        serve(sources, host, port, capacity, lease, echo_err, options | given_flags({"allow_writes": allow_writes}))
    )
    report(served, [f"Stopped after {count(served.episodes, 'episode')}."])
