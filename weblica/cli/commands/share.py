"""`weblica ls`, `rm`, `push` and `pull`."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.output import count, progress, report, reports

if TYPE_CHECKING:
    from weblica.workflows.share import Transfer

_SHORT = 12
_WIDEST_NAME = 40


@click.command()
@click.argument("word", default="")
@click.option("--store", metavar="STORE", help="List this store instead.")
@reports
def ls(word: str, store: str | None) -> None:
    """List the library's snapshots, or those with WORD in their name, site or digest."""
    if store is None:
        from weblica.snapshots.library.library import list_library

        rows = list_library(word)
    else:
        from weblica.snapshots.stores.store import list_store

        rows = list_store(store, word)
    place = "The library" if store is None else "The store"
    nothing = f"{place} has nothing with {word}." if word else f"{place} is empty."
    report({"count": len(rows), "snapshots": rows}, _table_lines(rows) if rows else [nothing])


@click.command()
@click.argument("snapshots", nargs=-1, required=True)
@reports
def rm(snapshots: tuple[str, ...]) -> None:
    """Remove snapshots from the library. Your own files stay."""
    from weblica.snapshots.library.find import remove_snapshots

    removed = [{"digest": listing.digest, "name": listing.name} for listing in remove_snapshots(snapshots)]
    lines = (f"Removed {each['name']} ({each['digest'][:_SHORT]}) from the library." for each in removed)
    report({"removed": removed}, lines)


@click.command()
@click.argument("source")
@click.argument("store")
@click.option("--keep-secrets", is_flag=True, help="Also push a snapshot that keeps its secrets in clear.")
@reports
def push(source: str, store: str, keep_secrets: bool) -> None:
    """Send a snapshot, or a task file and its snapshots, to a store.

    STORE is a folder, or a URL such as s3://bucket/snapshots. The first push makes it.
    """
    from weblica.workflows.share import push

    with progress() as say:
        result = push(source, store, keep_secrets=keep_secrets, progress=say)
    report(result, _pushed_lines(result))


@click.command()
@click.argument("store")
@click.argument("wanted", metavar="DIGEST_OR_NAME")
@click.option("-o", "--output", metavar="PATH", help="Save it here: a folder, X.wacz, or for a task file T.jsonl.")
@reports
def pull(store: str, wanted: str, output: str | None) -> None:
    """Fetch a snapshot into the library, or a task file with its snapshots.

    STORE is a folder, or a URL such as https://example.org/store or s3://bucket/snapshots.
    """
    from weblica.workflows.share import pull

    with progress() as say:
        result = pull(store, wanted, output, progress=say)
    only_in_library = output is None and result.kind == "snapshot"
    place = f"in the library. Try `weblica view {result.name}`" if only_in_library else f"at {result.path}"
    report(result, [f"{_called(result)} is verified, and {place}.", _tally(result, "Fetched")])


def _pushed_lines(result: "Transfer") -> Iterator[str]:
    yield f"{_called(result)} is in {result.store}."
    yield _tally(result, "Sent")
    if result.replaced:
        yield f"The name stood for {result.replaced} until now. The store still has that."
    yield f"Others get it with `weblica pull {shlex.quote(result.store)} {result.digest}`."


def _called(result: "Transfer") -> str:
    return f"The {'task file' if result.kind == 'tasks' else 'snapshot'} {result.name} ({result.digest[:_SHORT]})"


def _tally(result: "Transfer", verb: str) -> str:
    were = "was" if result.skipped == 1 else "were"
    skipped = f"; {result.skipped:,} {were} there already" if result.skipped else ""
    return f"{verb} {count(result.copied, 'file')}{skipped}."


def _table_lines(rows: list[dict[str, Any]]) -> Iterator[str]:
    """A name is in brackets if a newer snapshot has taken it, or if the snapshot was pushed as part of a task file."""
    names = [row["name"] if row["latest"] else f"({row['name']})" for row in rows]
    width = min(max(4, *map(len, names)), _WIDEST_NAME)
    lines = [f"{'DIGEST':{_SHORT}}  {'NAME':{width}}  RECORDED    {'MB':>8}  START"]
    for name, row in zip(names, rows, strict=True):
        start = " ".join(row["start_url"].split()) or "a task file"
        day = "".join(row["recorded"][:10].split())
        lines.append(f"{row['digest'][:_SHORT]}  {name:{width}}  {day:10}  {row['bytes'] / 1e6:8,.2f}  {start}")
    yield "\n".join(lines)  # one write, since a library may have thousands of rows
