"""What a request gets when the snapshot has no answer, and what the user is told about it."""

import html
from importlib.resources import files
from string import Template
from urllib.parse import urlsplit

from weblica.cache.proxy.protocol import OnMiss
from weblica.cache.replay.differences import differences, for_report, volatile_differences
from weblica.cache.replay.headers import cors_headers
from weblica.cache.replay.matcher import NoMatch
from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.cache.replay.variants import cookie_differences
from weblica.core.exchange import Headers, Request
from weblica.core.traffic import Miss
from weblica.core.urls import origin_of, same_site
from weblica.http.rules import Role, Signature
from weblica.snapshots.format.entries import Entry

_NEIGHBOURS = 25
MISS_HEADER = "X-Weblica"

_PAGE = Template((files(__package__) / "not_recorded.html").read_text())


def describe(cache: SnapshotCache, request: Request, signature: Signature, role: Role, why: NoMatch) -> Miss:
    entry = why.nearest or nearest(cache, request, signature)
    found = []
    if entry:
        recorded = cache.signature(entry.exchange.request)
        found = differences(recorded.fixed, signature.fixed) or volatile_differences(recorded, signature)
        found = found or cookie_differences(request, entry.exchange)
    return Miss(
        method=request.method,
        url=request.url,
        kind="write" if role == "write" else "page" if request.is_navigation else "read",
        same_site=same_site(request.url, cache.snapshot.manifest.start_url),
        reason=why.reason,
        nearest=f"{entry.exchange.request.method} {entry.exchange.request.url}" if entry else None,
        differences=for_report(found),
    )


def is_familiar(miss: Miss) -> bool:
    """Whether its endpoint was recorded, if only for another item: with another last segment."""
    method, _, nearest_url = (miss["nearest"] or "").partition(" ")
    asked, recorded = (urlsplit(url).path.rstrip("/") for url in (miss["url"], nearest_url))
    parent = asked.rpartition("/")[0]
    other_item = parent == recorded.rpartition("/")[0] and parent not in ("", "/api")
    return method == miss["method"] and (asked == recorded or other_item)


def miss_response(request: Request, on_miss: OnMiss) -> tuple[int, Headers, bytes]:
    headers = (("Cache-Control", "no-store"), (MISS_HEADER, "miss"), *cors_headers(request))
    if not request.is_navigation:
        return 404, (*headers, ("Content-Type", "text/plain")), b"Not recorded"
    if on_miss == "stay":
        return 204, headers, b""
    page = _PAGE.substitute(url=html.escape(request.url))
    return 404, (*headers, ("Content-Type", "text/html; charset=utf-8")), page.encode()


def harmless_response(request: Request) -> tuple[int, Headers, bytes]:
    """For a preflight, a ping or analytics: nothing, in a form that upsets no page."""
    headers = (("Cache-Control", "no-store"), *cors_headers(request))
    if "EIO=" in request.url and request.method == "POST":
        return 200, (*headers, ("Content-Type", "text/plain")), b"ok"
    return (
        (200, (*headers, ("Content-Type", "text/javascript")), b"") if request.method == "GET" else (204, headers, b"")
    )


def nearest(cache: SnapshotCache, request: Request, signature: Signature) -> Entry | None:
    def gap(entry: Entry) -> tuple[int, int, int]:
        recorded = entry.exchange.request
        found = differences(cache.signature(recorded).fixed, signature.fixed)
        other_path = any(difference["field"].startswith("path.") for difference in found)
        return other_path, recorded.method != request.method, len(found)

    origin = origin_of(request.url)
    around = cache.index.around(request.url, _NEIGHBOURS)
    return min((entry for entry in around if origin_of(entry.exchange.request.url) == origin), key=gap, default=None)
