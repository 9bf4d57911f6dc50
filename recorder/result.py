"""What a recording reports of its snapshot: its size, its check, and what may be amiss."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from weblica.core.exchange import Exchange, header
from weblica.core.urls import host_of, same_site
from weblica.http.roles import is_analytics
from weblica.recorder.check import Check
from weblica.snapshots.format.reader import Snapshot


@dataclass
class RecordResult:
    """The result of `record`: the snapshot's file, its size in responses and rules, and its check."""

    path: str
    digest: str
    responses: int
    rules: int
    warnings: list[str]
    check: Check | None
    """None if the recording was cut short."""
    start_status: int | None = None
    """The HTTP status of the first page, after its redirects."""
    explored: int = 0
    blocked: list[str] = field(default_factory=list)
    """The pages on which the site blocked the explorer."""


def summarize(path: Path, check: Check | None = None, remarks: Iterable[str] = ()) -> RecordResult:
    """Describes the snapshot at `path`. `remarks` are warnings about this run, which the snapshot does not keep."""
    with Snapshot(path) as snapshot:
        exchanges = list(snapshot.exchanges())
        answered = [exchange for exchange in exchanges if exchange.status]
        warnings = list(snapshot.manifest.warnings)
        warnings += [f"{e.request.url}: {e.note}." for e in exchanges if e.note and e.outcome != "failed"]
        refused = {e.request.url for e in answered if e.status == 429}
        refused -= {e.request.url for e in answered if e.status != 429}
        if limited := [url for url in refused if same_site(url, snapshot.manifest.start_url)]:
            warnings.append(f"A rate limit (429) blocked {len(limited)} of the requests, such as {min(limited)}.")
        warnings += _warn_other_hosts(exchanges, snapshot.manifest.start_url)
        first = _first_page(answered)
        if first and first.status >= 400:
            warnings.append(f"The first page, {first.request.url}, answered with status {first.status}.")
        return RecordResult(
            path=str(path),
            digest=snapshot.digest,
            responses=len(answered),
            rules=len(snapshot.rules.all),
            warnings=[*warnings, *remarks],
            check=check,
            start_status=first.status if first else None,
        )


def _warn_other_hosts(exchanges: list[Exchange], start_url: str) -> list[str]:
    """A warning, if requests to other hosts got no response or a server's error, so that pages may lack their parts."""
    elsewhere = [e for e in exchanges if host_of(e.request.url) != host_of(start_url)]
    failed = {e.request.url for e in elsewhere if e.outcome == "failed" or e.status >= 500}
    failed -= {e.request.url for e in elsewhere if 0 < e.status < 500 or is_analytics(e.request, start_url)}
    hosts = ", ".join(f"{number} to {host}" for host, number in Counter(map(host_of, sorted(failed))).most_common(5))
    remedy = "Pages may lack what they load from there. Record again where those hosts can be reached."
    return [f"{len(failed)} of the requests to other hosts failed ({hosts}). {remedy}"] if failed else []


def _first_page(answered: list[Exchange]) -> Exchange | None:
    """The first page's response. A browser sends a URL's login only after a 401, so then the next one counts."""
    pages = [e for e in answered if e.request.is_navigation and e.status != 429 and e.status // 100 != 3]
    if len(pages) > 1 and pages[0].status == 401 and header(pages[1].request.headers, "authorization"):
        return pages[1]
    return pages[0] if pages else None
