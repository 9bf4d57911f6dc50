"""`weblica verify`, `weblica diff` and `weblica merge`."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from weblica.cli.common import count, progress, report, reports, rest_line

if TYPE_CHECKING:
    from weblica.snapshots.comparing.diffing import Change, Diff
    from weblica.snapshots.comparing.merging import Merged
    from weblica.snapshots.verifying import Verified

_MOST_SHOWN = 40


@click.command()
@click.argument("snapshot")
@reports
def verify(snapshot: str) -> None:
    """Check every hash of a snapshot, and name what is damaged."""
    from weblica.snapshots import verifying
    from weblica.snapshots.finding import find_snapshot

    with progress() as say:  # a file is checked as it is, and never imported first
        found = verifying.verify(snapshot if os.path.isfile(snapshot) else find_snapshot(snapshot), progress=say)
    report(found, lambda _: _verified_lines(snapshot, found), found.ok)


@click.command()
@click.argument("old")
@click.argument("new")
@reports
def diff(old: str, new: str) -> None:
    """Show which pages and answers differ between two recordings of a site."""
    from weblica.snapshots.comparing import diffing

    with progress() as say:
        found = diffing.diff(old, new, progress=say)
    report(found, _diff_lines)


@click.command()
@click.argument("snapshots", nargs=-1, required=True)
@click.option("-o", "--output", metavar="X.wacz", help="Where to save. Default: a fresh name.")
@reports
def merge(snapshots: tuple[str, ...], output: str | None) -> None:
    """Join snapshots into one, which starts as the first does."""
    from weblica.snapshots.comparing import merging

    with progress() as say:
        merged = merging.merge(snapshots, output, progress=say)
    report(merged, _merged_lines)


def _verified_lines(name: str, found: "Verified") -> Iterator[str]:
    if found.ok:
        yield f"{name} is sound: members {found.members:,}, bodies {found.bodies:,}."
        yield f"Digest {found.digest}"
    else:
        yield f"{name} is not sound. Copy, pull or record it again."
        yield from (f"  {sentence}" for sentence in found.damage)


def _diff_lines(found: "Diff") -> Iterator[str]:
    kinds = {"changed": found.changed, "added": found.added, "removed": found.removed}
    for kind, changes in kinds.items():
        for change in changes[:_MOST_SHOWN]:
            yield f"{kind:7} {'page' if change.page else 'data'} {_request(change)}"
            yield from (f"    {line}" for line in change.lines)
        yield from rest_line(changes, _MOST_SHOWN)
    tally = ", ".join(f"{len(changes):,} {kind}" for kind, changes in kinds.items())
    yield f"{'No differences' if found.identical else tally}; {count(found.unchanged, 'answer')} unchanged."
    yield from (f"Note: {note}" for note in found.notes)


def _request(change: "Change") -> str:
    after = f"  (after {'..., ' * (len(change.after) > 1)}{change.after[-1][:200]})" if change.after else ""
    return f"{change.method} {change.url[:200]} {' '.join(change.body.split())[:60]}".rstrip() + after


def _merged_lines(merged: "Merged") -> Iterator[str]:
    yield f"Saved {merged.path} with {count(merged.flows, 'flow')} and {count(merged.responses, 'response')}."
    yield from (f"Warning: {warning}" for warning in merged.warnings)
    yield f"Try it with `weblica check {merged.path}`."
