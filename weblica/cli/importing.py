"""`weblica import`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from weblica.cli.common import count, progress, report, reports

if TYPE_CHECKING:
    from weblica.snapshots.importing import Imported


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="X.wacz", help="Where to save. Default: named after the first file.")
@click.option("--start", metavar="URL", help="The page that episodes start on. Default: the archive's first.")
@click.option("--keep-secrets", is_flag=True, help="Keep passwords, cookies and tokens in clear.")
@reports
def import_(files: tuple[str, ...], output: str | None, start: str | None, keep_secrets: bool) -> None:
    """Make a snapshot from WARC, WACZ, HAR or mitmproxy files."""
    from weblica.snapshots.importing import import_archives

    with progress() as say:
        imported = import_archives(files, output, start=start, keep_secrets=keep_secrets, progress=say)
    report(imported, _lines)


def _lines(imported: "Imported") -> Iterator[str]:
    found = {"response": imported.responses, "revisit": imported.revisits, "resource": imported.resources}
    yield f"Read {', '.join(count(number, kind) for kind, number in found.items() if number)}."
    yield from (f"Skipped {count(number, 'record')}: {reason}." for reason, number in imported.skipped.items())
    yield from (f"Warning: {warning}" for warning in imported.warnings)
    yield f"Saved {imported.path}: {count(imported.stored, 'response')}, {count(imported.rules, 'rule')}."
    yield f"It starts at {imported.start_url}"
