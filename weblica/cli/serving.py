"""`weblica serve`."""

import click

from weblica.cli.common import count, plain, report, reports, run


@click.command()
@click.argument("sources", nargs=-1, required=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs WEBLICA_TOKEN set.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes any.")
@click.option("--capacity", type=click.IntRange(1), default=32, show_default=True, help="Sessions at once.")
@click.option(
    "--lease", type=click.IntRange(1, 10**7), default=600, show_default=True, help="Seconds that a session may idle."
)
@reports
def serve(sources: tuple[str, ...], host: str, port: int, capacity: int, lease: int) -> None:
    """Offer environments to other programs, over OpenEnv's protocol.

    SOURCES are task files, snapshots and ids of text environments.
    """
    from weblica.adapters.serving import serve

    served = run(serve(sources, host, port, capacity, lease, lambda message: click.echo(plain(message), err=True)))
    report(served, lambda _: iter([f"Stopped after {count(served.episodes, 'episode')}."]))
