"""What is inside a snapshot, for `inspect`."""

from collections import Counter
from typing import Any
from urllib.parse import urlsplit

from weblica.core.exchange import media_type
from weblica.snapshots.format.reader import Snapshot


def summary(snapshot: Snapshot, with_requests: bool = False) -> dict[str, Any]:
    """The manifest and counts of the traffic as plain data, and with `with_requests` a row for each request."""
    manifest = snapshot.manifest
    hosts, kinds, counts = Counter[str](), Counter[str](), Counter[str]()
    bodies, pages = set(), set()
    requests = []
    for entry in snapshot.index.entries():
        exchange, request = entry.exchange, entry.exchange.request
        counts["writes"] += entry.role == "write"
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
    } | ({"requests": requests} if with_requests else {})
