"""The commands on snapshot files: `inspect`, `rules`, `import`, `export`, `verify`, `diff` and `merge`."""

import json
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.output import count, progress, report, reports, rest_line

if TYPE_CHECKING:
    from weblica.snapshots.compare.diff import Change, Diff
    from weblica.snapshots.compare.merge import MergedSnapshot
    from weblica.snapshots.exporter import Exported
    from weblica.snapshots.importer import Imported
    from weblica.snapshots.verify import Verified


@click.command()
@click.argument("snapshot")
@click.option("--requests", "with_requests", is_flag=True, help="List every request, with its role and state.")
@reports
def inspect(snapshot: str, with_requests: bool) -> None:
    """Show what is inside a snapshot."""
    from weblica.snapshots.format.reader import Snapshot
    from weblica.snapshots.library.find import find_snapshot
    from weblica.snapshots.summary import summary

    with Snapshot(find_snapshot(snapshot)) as opened:
        report(summary(opened, with_requests), _summary_lines)


@click.command()
@click.argument("snapshot")
@click.option("--set", "source", metavar="FILE", help="Replace the rules with those in this file.")
@reports
def rules(snapshot: str, source: str | None) -> None:
    """Print a snapshot's rules as JSON, or replace them."""
    from weblica.snapshots.format.reader import Snapshot
    from weblica.snapshots.library.find import find_snapshot
    from weblica.snapshots.library.library import SHORT, in_library
    from weblica.snapshots.library.revise import set_rules
    from weblica.snapshots.rule_files import read_rules

    with Snapshot(find_snapshot(snapshot)) as opened:
        if source is None:
            return report(opened.rules.to_json(), lambda content: iter([json.dumps(content, indent=2)]))
        edited = read_rules(source, opened)
    path = set_rules(snapshot, edited)
    called = path.stem[:SHORT] if in_library(path) else snapshot
    said = (
        f"{called} now has {count(len(edited.all), 'rule')}. Try them with `weblica check {called} --seed 1 --waits`."
    )
    report(edited.to_json(), lambda _: iter(["The library's snapshot " * in_library(path) + said]))


def _summary_lines(found: dict[str, Any]) -> Iterator[str]:
    def some(counts: dict[str, int]) -> str:
        return ", ".join(f"{name} ({number})" for name, number in list(counts.items())[:6]) + ", ..." * (
            len(counts) > 6
        )

    fingerprint = found["fingerprint"]
    parts = [count(found[f"{name}s"], name) for name in ("response", "page", "write", "stream")]
    rows = {
        "Start": found["start_url"],
        "Digest": found["digest"],
        **({"Made from": ", ".join(found["parents"])} if found["parents"] else {}),
        "Recorded": f"{found['started']}, format {found['format']}",
        "Screen": f"{'x'.join(map(str, found['viewport']))}, {found['locale']}, {found['timezone']}",
        "Browser": f"{fingerprint['browser']}, fonts {fingerprint['fonts']}" if fingerprint else "another client",
        "Content": f"{', '.join(parts)}, {found['bytes'] / 1e6:.1f} MB",
        "Hosts": some(found["hosts"]),
        "Types": some(found["types"]),
        "Secrets": "replaced by stand-ins" if found["redacted"] else "KEPT IN CLEAR",
        "Flows": ", ".join(
            f"{flow['name'] or 'unnamed'} ({count(len(flow['steps']), 'step')})" for flow in found["flows"]
        ),
        "Rules": str(len(found["rules"])),
    }
    yield from (f"{name:9} {value or 'none'}" for name, value in rows.items())
    for rule in found["rules"]:
        effect = f"{rule['field']} is {rule['treat']}" if "field" in rule else f"is a {rule['role']}"
        yield f"  {rule['endpoint']}  {effect}{f'  ({why})' if (why := rule.get('why')) else ''}"
    yield from (f"Warning: {warning}" for warning in found["warnings"])
    if "requests" in found:
        yield "\nvisit step role   state status request"
    for request in found.get("requests", ()):
        yield "{visit:5} {step:4} {role:6} {state:5} {status:6} {method} {url}".format(**request)


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="X.wacz", help="Where to save. Default: named after the first file.")
@click.option("--start", metavar="URL", help="The page that episodes start on. Default: the archive's first.")
@click.option("--keep-secrets", is_flag=True, help="Keep passwords, cookies and tokens in clear.")
@reports
def import_(files: tuple[str, ...], output: str | None, start: str | None, keep_secrets: bool) -> None:
    """Make a snapshot from WARC, WACZ, HAR or mitmproxy files."""
    from weblica.snapshots.importer import import_archives

    with progress() as say:
        imported = import_archives(files, output, start=start, keep_secrets=keep_secrets, progress=say)
    report(imported, _import_lines)


def _import_lines(imported: "Imported") -> Iterator[str]:
    found = {"response": imported.responses, "revisit": imported.revisits, "resource": imported.resources}
    yield f"Read {', '.join(count(number, kind) for kind, number in found.items() if number)}."
    yield from (f"Skipped {count(number, 'record')}: {reason}." for reason, number in imported.skipped.items())
    yield from (f"Warning: {warning}" for warning in imported.warnings)
    yield f"Saved {imported.path}: {count(imported.stored, 'response')}, {count(imported.rules, 'rule')}."
    yield f"It starts at {imported.start_url}"


@click.command()
@click.argument("snapshot")
@click.option("-o", "--output", metavar="FILE", help="Where to save, as .warc, .warc.gz, .har or .wacz.")
@reports
def export(snapshot: str, output: str | None) -> None:
    """Write a snapshot as a WARC, or as a HAR that Playwright replays."""
    from weblica.snapshots import exporter

    with progress() as say:
        exported = exporter.export(snapshot, output, progress=say)
    report(exported, _export_lines)


def _export_lines(exported: "Exported") -> Iterator[str]:
    yield f"Saved {exported.path} with {count(exported.responses, 'response')}."
    yield from (f"Warning: {warning}" for warning in exported.warnings)


_MOST_SHOWN = 40


@click.command()
@click.argument("snapshot")
@reports
def verify(snapshot: str) -> None:
    """Check every hash of a snapshot, and name what is damaged."""
    from weblica.snapshots import verify
    from weblica.snapshots.library.find import find_snapshot

    with progress() as say:  # a file is checked as it is, and never imported first
        found = verify.verify(snapshot if os.path.isfile(snapshot) else find_snapshot(snapshot), progress=say)
    report(found, lambda _: _verified_lines(snapshot, found), found.ok)


@click.command()
@click.argument("old")
@click.argument("new")
@reports
def diff(old: str, new: str) -> None:
    """Show which pages and answers differ between two recordings of a site."""
    from weblica.snapshots.compare import diff

    with progress() as say:
        found = diff.diff(old, new, progress=say)
    report(found, _diff_lines)


@click.command()
@click.argument("snapshots", nargs=-1, required=True)
@click.option("-o", "--output", metavar="X.wacz", help="Where to save. Default: a fresh name.")
@reports
def merge(snapshots: tuple[str, ...], output: str | None) -> None:
    """Join snapshots into one, which starts as the first does."""
    from weblica.snapshots.compare import merge

    with progress() as say:
        merged = merge.merge(snapshots, output, progress=say)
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


def _merged_lines(merged: "MergedSnapshot") -> Iterator[str]:
    yield f"Saved {merged.path} with {count(merged.flows, 'flow')} and {count(merged.responses, 'response')}."
    yield from (f"Warning: {warning}" for warning in merged.warnings)
    yield f"Try it with `weblica check {merged.path}`."
