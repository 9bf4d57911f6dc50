"""`weblica inspect` and `weblica rules`."""

import json
from collections.abc import Iterator
from typing import Any

import click

from weblica.cli.common import count, report, reports


@click.command()
@click.argument("snapshot")
@click.option("--requests", "with_requests", is_flag=True, help="List every request, with its role and state.")
@reports
def inspect(snapshot: str, with_requests: bool) -> None:
    """Show what is inside a snapshot."""
    from weblica.snapshots.finding import find_snapshot
    from weblica.snapshots.reader import Snapshot
    from weblica.snapshots.summary import summary

    with Snapshot(find_snapshot(snapshot)) as opened:
        report(summary(opened, with_requests), _summary_lines)


@click.command()
@click.argument("snapshot")
@click.option("--set", "source", metavar="FILE", help="Replace the rules with those in this file.")
@reports
def rules(snapshot: str, source: str | None) -> None:
    """Print a snapshot's rules as JSON, or replace them."""
    from weblica.snapshots.finding import find_snapshot
    from weblica.snapshots.library import SHORT, in_library
    from weblica.snapshots.reader import Snapshot
    from weblica.snapshots.revising import set_rules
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
