"""What is inside a snapshot, for `inspect`."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from weblica.core.exchange import media_type
from weblica.core.urls import origin_of
from weblica.http.findings import Effect, Finding, Join
from weblica.http.rules import endpoint
from weblica.snapshots.format.manifest import Manifest
from weblica.snapshots.format.reader import Snapshot

_Writes = Mapping[int, list[tuple[int, str]]]
"""By visit, the step and the endpoint of each write."""


def summary(snapshot: Snapshot, with_requests: bool = False) -> dict[str, Any]:
    """The manifest and counts of the traffic as plain data, and with `with_requests` a row for each request."""
    manifest = snapshot.manifest
    hosts, kinds, counts = Counter[str](), Counter[str](), Counter[str]()
    bodies, pages = set(), set()
    requests = []
    writes: dict[int, list[tuple[int, str]]] = defaultdict(list)
    for entry in snapshot.index.entries():
        exchange, request = entry.exchange, entry.exchange.request
        counts["writes"] += entry.role == "write"
        if entry.role == "write":
            writes[exchange.visit].append((exchange.asked.step, endpoint(request)))
        if with_requests:
            place = {"visit": exchange.visit, "step": exchange.asked.step, "role": entry.role, "state": entry.state}
            response = {"status": exchange.status, "bytes": exchange.body.size, "outcome": exchange.outcome}
            requests.append({"method": request.method, "url": request.url, **place, **response})
        if request.method == "SEND":
            continue
        counts["responses" if exchange.status else "unanswered"] += 1
        counts["streams"] += bool(exchange.pieces) or request.is_socket
        hosts[urlsplit(request.url).netloc] += 1
        kinds[media_type(exchange.headers) or "none"] += 1
        bodies.add(exchange.body)
        if request.is_navigation and exchange.status == 200:
            pages.add(request.url)
    return {
        "path": str(snapshot.path),
        "digest": snapshot.digest,
        **manifest.model_dump(mode="json", exclude={"visits", "profile"}),
        "parents": list(manifest.parents),
        "viewport": [manifest.profile.width, manifest.profile.height],
        "locale": manifest.profile.locale,
        "timezone": manifest.profile.timezone,
        "signed_in_start": manifest.profile.storage is not None,
        **{name: counts[name] for name in ("responses", "unanswered", "writes", "streams")},
        "pages": len(pages),
        "bytes": sum(body.size for body in bodies),
        "hosts": dict(hosts.most_common()),
        "types": dict(kinds.most_common()),
        "flows": [visit.flow.model_dump(mode="json") for visit in manifest.visits if visit.flow],
        "rules": snapshot.rules.to_json()["rules"],
        "findings": [_finding(name, found, manifest, writes) for name, found in snapshot.rules.findings.each()],
    } | ({"requests": requests} if with_requests else {})


def _finding(name: str, found: Finding, manifest: Manifest, writes: _Writes) -> dict[str, Any]:
    """A finding in words. Addresses on the site lose their origin, which would fill half of each line."""

    def short(text: str) -> str:
        return text.replace(f"{origin_of(manifest.start_url)}/", "/")

    visit = found.visit if isinstance(found, Effect | Join) else None
    return {
        "list": name,
        "finding": short(found.describe()),
        "why": short(found.why),
        "details": [*map(short, found.details())],
        "visit": visit,
        "after": [] if visit is None else [*map(short, _writes_until_end(visit, manifest, writes))],
    }


def _writes_until_end(visit: int, manifest: Manifest, writes: _Writes) -> list[str]:
    """The writes that lead to the state in which a visit ends."""
    found = [name for _, name in writes.get(visit, ())]
    for later in manifest.lineage(visit)[:-1]:
        earlier, last_step = manifest.visits[later].after or (0, 0)
        found[:0] = [name for step, name in writes.get(earlier, ()) if step <= last_step]
    return found
