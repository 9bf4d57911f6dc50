"""The page for one snapshot."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from weblica.core.exchange import media_type
from weblica.report.film import Strip
from weblica.report.pages import write_page
from weblica.snapshots.format.entries import Entry
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.summary import summary

_LONGEST_URL = 2000
_TITLES = {
    "effects": "What writes change",
    "operations": "What requests do",
    "joins": "Writes that end alike",
    "texts": "Free text",
    "searches": "Searches",
    "cookies": "Cookies",
    "histories": "Histories of reading",
    "referrers": "Pages that show the way back",
}


def write_snapshot_page(
    path: Path,
    name: str,
    snapshot: Snapshot,
    strips: Sequence[Strip],
    check: Mapping[str, Any] | None,
    notes: Sequence[str],
) -> None:
    """`check` is what `weblica check --json` gives, if the snapshot was replayed."""
    facts = summary(snapshot)
    write_page(
        path,
        "snapshot.html",
        private=not snapshot.manifest.redacted,
        name=name,
        facts=facts,
        findings=_grouped(facts["findings"]),
        strips=strips,
        check=check,
        missed_links=_missed_links(check["pages"] if check else ()),
        notes=notes,
        requests=[_row(entry) for entry in snapshot.index.entries()],
    )


def _missed_links(pages: Sequence[Mapping[str, Any]]) -> dict[str, Counter[str]]:
    """For each address, the reasons why links to it miss, with the number of pages on which they do."""
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for page in pages:
        for link in page["missing_links"]:
            reasons[link][page["reasons"][link]] += 1
    return reasons


def _grouped(findings: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The findings by their list, and in it by the visit whose state they are about, if any."""
    lists: dict[str, dict[int | None, list[Mapping[str, Any]]]] = defaultdict(dict)
    for found in findings:
        lists[found["list"]].setdefault(found["visit"], []).append(found)
    return [
        {"title": _TITLES.get(name, name.capitalize()), "size": sum(map(len, by_visit.values())), "by_visit": by_visit}
        for name, by_visit in lists.items()
    ]


def _row(entry: Entry) -> tuple[str | int, ...]:
    """A request's cells, in the order of the table's columns."""
    exchange, request = entry.exchange, entry.exchange.request
    url = f"{request.url[:_LONGEST_URL]}…" if len(request.url) > _LONGEST_URL else request.url
    status = (
        exchange.status if exchange.outcome == "complete" else f"{exchange.status or ''} {exchange.outcome}".strip()
    )
    size = len(request.body) if request.method == "SEND" else exchange.body.size
    kind = media_type(exchange.headers)[:100]
    return request.method, url, status, kind, entry.role, exchange.visit, exchange.asked.step, entry.state, size
