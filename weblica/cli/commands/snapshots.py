"""The commands on snapshot files: `inspect`, `rules`, `import`, `export`, `verify`, `diff` and `merge`."""

import json
import os
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.output import count, progress, report, reports, rest_line

if TYPE_CHECKING:
    from weblica.snapshots.compare.diff import Change, Diff
    from weblica.snapshots.importer.job import Imported
    from weblica.snapshots.verify import Verified

_CHANGES_SHOWN = 40
_COUNTS_SHOWN = 6
_FINDINGS_SHOWN = 5
_LONGEST_LINE = 200


@click.command()
@click.argument("snapshot")
@click.option("--requests", "with_requests", is_flag=True, help="List every request, with its role and state.")
@click.option("--findings", "all_findings", is_flag=True, help="List every finding in full.")
@reports
def inspect(snapshot: str, with_requests: bool, all_findings: bool) -> None:
    """Show what is inside a snapshot."""
    from weblica.snapshots.format.reader import Snapshot
    from weblica.snapshots.library.find import find_snapshot
    from weblica.snapshots.summary import summary

    with Snapshot(find_snapshot(snapshot)) as opened:
        found = summary(opened, with_requests)
    report(found, _summary_lines(found, all_findings))


@click.command()
@click.argument("snapshot")
@click.option("--set", "source", metavar="FILE", help="Replace the rules with those in this file.")
@click.option(
    "--withdraw", "ids", metavar="ID", multiple=True, help="Withdraw a rule, finding or visit that `audit` named."
)
@reports
def rules(snapshot: str, source: str | None, ids: tuple[str, ...]) -> None:
    """Print a snapshot's rules as JSON, replace them, or withdraw some."""
    from weblica.snapshots.format.reader import Snapshot
    from weblica.snapshots.library.find import find_snapshot
    from weblica.snapshots.library.library import SHORT, in_library
    from weblica.snapshots.library.revise import set_rules
    from weblica.snapshots.rule_files import read_rules, withdrawn

    with Snapshot(find_snapshot(snapshot)) as opened:
        if source is None and not ids:
            content = opened.rules.to_json()
            return report(content, [json.dumps(content, indent=2)])
        visits = {visit.grown.name for visit in opened.manifest.visits if visit.grown} & set(ids)
        edited = withdrawn(opened.rules if source is None else read_rules(source, opened), set(ids) - visits)
    path = set_rules(snapshot, edited, visits)
    name = path.stem[:SHORT] if in_library(path) else snapshot
    subject = f"The library's snapshot {name}" if in_library(path) else name
    hint = f"Try them with `weblica check {name} --seed 1 --waits`."
    findings = f" and {count(len([*edited.findings.each()]), 'finding')}" if ids else ""
    report(edited.to_json(), [f"{subject} now has {count(len(edited.all), 'rule')}{findings}. {hint}"])


def _first_counts(counts: dict[str, int]) -> str:
    shown = ", ".join(f"{name} ({number})" for name, number in list(counts.items())[:_COUNTS_SHOWN])
    return f"{shown}, ..." if len(counts) > _COUNTS_SHOWN else shown


def _summary_lines(found: dict[str, Any], all_findings: bool) -> Iterator[str]:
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
        "Hosts": _first_counts(found["hosts"]),
        "Types": _first_counts(found["types"]),
        "Secrets": "replaced by stand-ins" if found["redacted"] else "KEPT IN CLEAR",
        "Flows": ", ".join(
            f"{flow['name'] or 'unnamed'} ({count(len(flow['steps']), 'step')})" for flow in found["flows"]
        ),
        "Rules": str(len(found["rules"])),
    }
    yield from (f"{name:9} {value or 'none'}" for name, value in rows.items())
    for rule in found["rules"]:
        effect = f"{rule['field']} is {rule['treat']}" if "field" in rule else f"is a {rule['role']}"
        why = f"  ({rule['why']})" if rule.get("why") else ""
        yield f"  {rule['endpoint']}  {effect}{why}"
    yield from _finding_lines(found["findings"], all_findings)
    yield from (f"Warning: {warning}" for warning in found["warnings"])
    if "requests" in found:
        yield "\nvisit step role   state status request"
    for request in found.get("requests", ()):
        yield "{visit:5} {step:4} {role:6} {state:5} {status:6} {method} {url}".format(**request)


def _finding_lines(findings: list[dict[str, Any]], in_full: bool) -> Iterator[str]:
    def line(indent: int, text: str) -> str:
        text = " ".join(text.split())
        return " " * indent + (text if in_full or len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}...")

    yield f"{'Findings':9} {len(findings) or 'none'}"
    for name, group in groupby(findings, itemgetter("list")):
        listed = list(group)
        yield f"  {name.capitalize()} ({len(listed)})"
        for finding in listed if in_full else listed[:_FINDINGS_SHOWN]:
            yield line(4, finding["finding"])
            if finding["after"]:
                yield line(6, f"After: {', '.join(finding['after'])}")
            if finding["why"]:
                yield line(6, f"Evidence: {finding['why']}")
            yield from (line(8, detail) for detail in finding["details"] if in_full)
        if not in_full and listed[_FINDINGS_SHOWN:]:
            yield f"    ... and {len(listed) - _FINDINGS_SHOWN} more; --findings lists them all."


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="X.wacz", help="Where to save. Default: named after the first file.")
@click.option("--start", metavar="URL", help="The page that episodes start on. Default: the archive's first.")
@click.option("--keep-secrets", is_flag=True, help="Keep passwords, cookies and tokens in clear.")
@reports
def import_(files: tuple[str, ...], output: str | None, start: str | None, keep_secrets: bool) -> None:
    """Make a snapshot from WARC, WACZ, HAR or mitmproxy files."""
    from weblica.snapshots.importer.job import import_archives

    with progress() as say:
        imported = import_archives(files, output, start=start, keep_secrets=keep_secrets, progress=say)
    report(imported, _import_lines(imported))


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
    warnings = [f"Warning: {warning}" for warning in exported.warnings]
    report(exported, [f"Saved {exported.path} with {count(exported.responses, 'response')}.", *warnings])


@click.command()
@click.argument("snapshot")
@reports
def verify(snapshot: str) -> None:
    """Check every hash of a snapshot, and name what is damaged."""
    from weblica.snapshots import verify
    from weblica.snapshots.library.find import find_snapshot

    with progress() as say:  # a file is checked as it is, and never imported first
        found = verify.verify(snapshot if os.path.isfile(snapshot) else find_snapshot(snapshot), progress=say)
    report(found, _verified_lines(snapshot, found), found.ok)


@click.command()
@click.argument("old")
@click.argument("new")
@reports
def diff(old: str, new: str) -> None:
    """Show which pages and responses differ between two recordings of a site."""
    from weblica.snapshots.compare import diff

    with progress() as say:
        found = diff.diff(old, new, progress=say)
    report(found, _diff_lines(found))


@click.command()
@click.argument("snapshots", nargs=-1, required=True)
@click.option("-o", "--output", metavar="X.wacz", help="Where to save. Default: a fresh name.")
@reports
def merge(snapshots: tuple[str, ...], output: str | None) -> None:
    """Join snapshots into one, which has the first one's start page."""
    from weblica.snapshots.compare import merge

    with progress() as say:
        merged = merge.merge(snapshots, output, progress=say)
    lines = [
        f"Saved {merged.path} with {count(merged.flows, 'flow')} and {count(merged.responses, 'response')}.",
        *(f"Warning: {warning}" for warning in merged.warnings),
        f"Try it with `weblica check {merged.path}`.",
    ]
    report(merged, lines)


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
        for change in changes[:_CHANGES_SHOWN]:
            yield f"{kind:7} {'page' if change.page else 'data'} {_request(change)}"
            yield from (f"    {line}" for line in change.lines)
        yield from rest_line(changes, _CHANGES_SHOWN)
    tally = ", ".join(f"{len(changes):,} {kind}" for kind, changes in kinds.items())
    yield f"{'No differences' if found.identical else tally}; {count(found.unchanged, 'answer')} unchanged."
    yield from (f"Note: {note}" for note in found.notes)


def _request(change: "Change") -> str:
    earlier = "..., " if len(change.after) > 1 else ""
    after = f"  (after {earlier}{change.after[-1][:200]})" if change.after else ""
    return f"{change.method} {change.url[:200]} {' '.join(change.body.split())[:60]}".rstrip() + after
