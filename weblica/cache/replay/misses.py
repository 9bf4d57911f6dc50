"""Handles a request that the snapshot has no response for: what the page gets, and what the user is told."""

import html
from importlib.resources import files
from string import Template
from typing import Literal
from urllib.parse import urlsplit

from weblica.cache.proxy.protocol import OnMiss
from weblica.cache.replay.headers import cors_headers
from weblica.cache.replay.matcher import NoMatch
from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.cache.replay.variants import cookie_differences, differences, for_report, volatile_differences
from weblica.core.exchange import Headers, Request
from weblica.core.traffic import Miss
from weblica.core.urls import origin_of, same_site
from weblica.http.rules import Role, Signature
from weblica.snapshots.format.entries import Entry

MISS_HEADER = "X-Weblica"

MissResponse = tuple[int, Headers, bytes]
"""A status, headers and a body."""

_NEIGHBOURS = 25
_PAGE = Template((files(__package__) / "not_recorded.html").read_text())


def describe(cache: SnapshotCache, request: Request, signature: Signature, role: Role, why: NoMatch) -> Miss:
    """The miss as `info["misses"]` shows it, with the nearest recording and how the request differs from that."""
    entry = why.nearest or _nearest(cache, request, signature)
    found = []
    if entry:
        recorded = cache.signature(entry.exchange.request)
        found = (
            differences(recorded.fixed, signature.fixed)
            or volatile_differences(recorded, signature)
            or cookie_differences(request, entry.exchange)
        )
    read_kind: Literal["page", "read"] = "page" if request.is_navigation else "read"
    return Miss(
        method=request.method,
        url=request.url,
        kind="write" if role == "write" else read_kind,
        same_site=same_site(request.url, cache.snapshot.manifest.start_url),
        reason=why.reason,
        nearest=f"{entry.exchange.request.method} {entry.exchange.request.url}" if entry else None,
        differences=for_report(found),
    )


def is_familiar(miss: Miss) -> bool:
    """Whether the miss's endpoint was recorded, if only with another last segment, as for another item."""
    method, _, nearest_url = (miss["nearest"] or "").partition(" ")
    asked, recorded = (urlsplit(url).path.rstrip("/") for url in (miss["url"], nearest_url))
    parent = asked.rpartition("/")[0]
    other_item = parent == recorded.rpartition("/")[0] and parent not in ("", "/api")
    return method == miss["method"] and (asked == recorded or other_item)


def miss_response(request: Request, on_miss: OnMiss) -> MissResponse:
    """A 404, which for a navigation is the "Not recorded" page. With `stay`, a 204 leaves the current page open."""
    headers = (("Cache-Control", "no-store"), (MISS_HEADER, "miss"), *cors_headers(request))
    if not request.is_navigation:
        return 404, (*headers, ("Content-Type", "text/plain")), b"Not recorded"
    if on_miss == "stay":
        return 204, headers, b""
    page = _PAGE.substitute(url=html.escape(request.url))
    return 404, (*headers, ("Content-Type", "text/html; charset=utf-8")), page.encode()


def harmless_response(request: Request) -> MissResponse:
    """An empty success that upsets no page, for a CORS preflight, a ping or analytics."""
    headers = (("Cache-Control", "no-store"), *cors_headers(request))
    if "EIO=" in request.url and request.method == "POST":
        return 200, (*headers, ("Content-Type", "text/plain")), b"ok"
    if request.method == "GET":
        return 200, (*headers, ("Content-Type", "text/javascript")), b""
    return 204, headers, b""


def _nearest(cache: SnapshotCache, request: Request, signature: Signature) -> Entry | None:
    """Of the recordings beside this URL in the index, the one of the same origin that differs least."""

    def gap(entry: Entry) -> tuple[int, int, int]:
        recorded = entry.exchange.request
        found = differences(cache.signature(recorded).fixed, signature.fixed)
        other_path = any(difference["field"].startswith("path.") for difference in found)
        return other_path, recorded.method != request.method, len(found)

    origin = origin_of(request.url)
    around = cache.snapshot.index.around(request.url, _NEIGHBOURS)
    return min((entry for entry in around if origin_of(entry.exchange.request.url) == origin), key=gap, default=None)
