"""`weblica record` and `weblica recover`."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.checking import check_lines
from weblica.cli.common import count, progress, report, reports, run

if TYPE_CHECKING:
    from weblica.recorder.batch import Batch
    from weblica.recorder.record import Recorded

_FOR_ONE_SITE = {
    "flows": "--flow",
    "headed": "--headed",
    "listen": "--listen",
    "into": "--into",
    "misses": "--misses",
    "allow_writes": "--allow-writes",
}

_output = click.option(
    "-o", "--output", metavar="X.wacz", help="Where to save. A fresh name is chosen if this is left out."
)
_force = click.option(
    "--force", is_flag=True, help="Replace the output if it exists, once the recording has succeeded."
)
_keep_secrets = click.option("--keep-secrets", is_flag=True, help="Keep passwords, cookies and tokens in clear.")


def _viewport(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"\s*(\d{1,6})\s*[x,×]\s*(\d{1,6})\s*", text, re.IGNORECASE)):
        raise click.BadParameter("give it as 1280x720.")
    return int(found[1]), int(found[2])


def _headers(_context: click.Context, _option: click.Parameter, lines: tuple[str, ...]) -> dict[str, str] | None:
    if not all(":" in line for line in lines):
        raise click.BadParameter("give it as 'Name: value'.")
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)} or None


@click.command()
@click.argument("url", required=False)
@_output
@click.option("--flow", "flows", metavar="FILE", multiple=True, help="Play this flow as a fresh visitor. Repeatable.")
@click.option("--headed", is_flag=True, help="Record what you do in a browser window, until you close it.")
@click.option(
    "--listen",
    metavar="PORT",
    type=click.IntRange(0, 65535),
    help="Record any client that uses this port as its proxy, until Ctrl-C.",
)
@click.option("--explore", metavar="N", type=click.IntRange(min=0), help="Also go through up to N pages, as a visitor.")
@click.option("--rate", type=float, help="Explore at most this many pages a second.  [default: 4]")
@click.option("--allow-writes", is_flag=True, help="Let the explorer use forms and buttons that change the site.")
@click.option("--into", metavar="X.wacz", help="Add to this snapshot. With -o, the result is a new file.")
@click.option("--misses", metavar="FILE", help="With --into, fetch the reads in this miss log.")
@click.option("--urls", metavar="FILE", help="Record each address of this list into the folder given by -o.")
@click.option("--jobs", type=click.IntRange(min=1), help="With --urls, how many at once.  [default: cores, up to 4]")
@click.option(
    "--deadline",
    metavar="SECONDS",
    type=float,
    help="With --urls, the time a site may take.  [default: 300, and 5 a page explored]",
)
@click.option("--storage-state", metavar="FILE", help="Start signed in, from Playwright's storage state.")
@click.option(
    "--header",
    "headers",
    metavar="'NAME: VALUE'",
    multiple=True,
    callback=_headers,
    help="Send this to the site with every request. Repeatable; never stored.",
)
@click.option("--viewport", metavar="WxH", callback=_viewport, help="The screen's size.  [default: 1280x720]")
@click.option("--locale", help="The browser's language.  [default: en-US]")
@click.option("--timezone", help="The browser's time zone.  [default: UTC]")
@click.option("--proxy", metavar="URL", help="Reach the site through this HTTP proxy.")
@click.option("--ca", metavar="FILE", help="Also trust this certificate for the origin.")
@_keep_secrets
@_force
@reports
def record(url: str | None, output: str | None, urls: str | None, **given: Any) -> None:
    """Record a live site into a snapshot, and check that it replays."""
    from weblica.core.errors import InputError
    from weblica.recorder.batch import record_many
    from weblica.recorder.record import record_async

    options = {name: value for name, value in given.items() if value is not None and value is not False and value != ()}
    if urls is None:
        if odd := sorted(options.keys() & {"jobs", "deadline"}):
            raise InputError(f"--{odd[0]} is for a list of sites. Give --urls FILE, or leave it out.")
        with progress() as say:
            result = run(record_async(url, output, progress=say, **options))
        return report(result, recorded_lines)
    if odd := ["An address"] * bool(url) + [flag for name, flag in _FOR_ONE_SITE.items() if name in options]:
        raise InputError(f"{odd[0]} is for one site, and cannot be combined with --urls.")
    with progress() as say:
        batch = run(record_many(urls, output, progress=say, **options))
    report(batch, _batch_lines, batch.ok)


@click.command()
@click.argument("folder")
@_output
@_keep_secrets
@_force
@reports
def recover(folder: str, output: str | None, keep_secrets: bool, force: bool) -> None:
    """Save what a killed recording left in its .partial folder."""
    from weblica.recorder.record import recover

    report(recover(folder, output, keep_secrets=keep_secrets, force=force), recorded_lines)


def recorded_lines(result: "Recorded") -> Iterator[str]:
    explored = f", {count(result.explored, 'page')} explored" if result.explored else ""
    yield f"Saved {result.path}: {count(result.responses, 'response')}, {count(result.rules, 'rule')}{explored}."
    yield from (f"Warning: {warning}" for warning in result.warnings)
    yield from check_lines(result.check) if result.check else [f"It is unchecked. Run `weblica check {result.path}`."]


def _batch_lines(batch: "Batch") -> Iterator[str]:
    for site in batch.sites:
        if site.outcome != "recorded":
            yield f"{site.outcome}: {site.url}\n  {site.reason}"
    earlier = f", {batch.resumed} of them earlier" if batch.resumed else ""
    yield f"Recorded {batch.recorded} of {count(len(batch.sites), 'site')} ({batch.yield_rate:.0%}{earlier}) in {batch.folder}."
    if batch.failures:
        yield f"Failed: {', '.join(f'{number} {reason}' for reason, number in batch.failures.items())}."
