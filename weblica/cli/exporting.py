"""`weblica export`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from weblica.cli.common import count, progress, report, reports

if TYPE_CHECKING:
    from weblica.snapshots.exporting import Exported


@click.command()
@click.argument("snapshot")
@click.option("-o", "--output", metavar="FILE", help="Where to save, as .warc, .warc.gz, .har or .wacz.")
@reports
def export(snapshot: str, output: str | None) -> None:
    """Write a snapshot as a WARC, or as a HAR that Playwright replays."""
    from weblica.snapshots import exporting

    with progress() as say:
        exported = exporting.export(snapshot, output, progress=say)
    report(exported, _lines)


def _lines(exported: "Exported") -> Iterator[str]:
    yield f"Saved {exported.path} with {count(exported.responses, 'response')}."
    yield from (f"Warning: {warning}" for warning in exported.warnings)
