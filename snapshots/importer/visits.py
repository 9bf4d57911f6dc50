"""Turns one session's captures into a visit's exchanges: what a browser would send, when, and if the user acted."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from weblica.core.exchange import Body, Exchange, Headers, Moment, Piece, Request, header, media_type, without
from weblica.core.urls import same_site
from weblica.http.fields import is_browser_header, request_fields
from weblica.http.roles import SAFE_METHODS, is_analytics, is_static
from weblica.http.spellings import to_bytes
from weblica.snapshots.importer.captures import Capture, has_body
from weblica.snapshots.redaction.search import own_name
from weblica.snapshots.redaction.secrecy import names_password

# Archiving tools and other browsers add these. Replay would take them for the page's choice, and so never match.
_TOOL_HEADERS = re.compile(
    r"from|warcprox-.+|x-(warcprox|pywb|wombat|archive|devtools|playwright|browser|chrome|edge|firephp)-.+|x-moz"
    r"|alt-used|x-purpose|http2-settings|postman-token|available-dictionary|attribution-reporting-.+|x-do-not-track"
)
_REREAD_S = 10
_GREETING_S = 1
_LARGEST_RECEIPT = 256 << 10


def visit_exchanges(
    captures: Sequence[Capture], visit: int, started: float, start_url: str, read: Callable[[Body], bytes]
) -> Iterator[Exchange]:
    """`captures` are in order of time. Responses come at once, since the archive's delays were its network's."""
    added = _added_headers(captures)
    changes = _followed_by_change(captures, start_url)
    events = [(capture.time or started, place, -1) for place, capture in enumerate(captures)]
    for place, capture in enumerate(captures):
        time = capture.time or started
        for n, message in enumerate(capture.messages):
            time = max(time, message.time)
            events.append((time, place, n))
    moments = {
        (place, n): Moment(2 * order, 0, round(1000 * (time - started)))
        for order, (time, place, n) in enumerate(sorted(events))
    }
    for place, capture in enumerate(captures):
        request = _as_browser_sends(capture, added, start_url)
        asked = moments.pop((place, -1))
        own = (request.method not in SAFE_METHODS or request.is_socket) and is_first_party(request, start_url)
        if own and not request.is_socket and (place in changes or _shows_intent(capture, read)):
            asked = replace(asked, acting=True)
        pieces = []
        for n, message in enumerate(capture.messages):
            moment = moments.pop((place, n))
            acting = own and message.from_page and moment.ms - asked.ms > 1000 * _GREETING_S
            pieces.append(Piece(message.size, replace(moment, acting=acting), message.kind, message.from_page))
        yield Exchange(
            request=request,
            status=capture.status,
            headers=_true_length(capture),
            body=capture.body,
            visit=visit,
            asked=asked,
            answered=replace(asked, order=asked.order + 1),
            pieces=tuple(pieces),
            outcome=capture.outcome,
            note=capture.note,
        )


def is_first_party(request: Request, start_url: str) -> bool:
    """Whether it goes to the start page's site, or opens a page on another."""
    return same_site(request.url, start_url) or (
        request.is_navigation and header(request.headers, "sec-fetch-dest") in ("", "document")
    )


def _added_headers(captures: Sequence[Capture]) -> set[str]:
    """The names of the headers that the archiving tool added. No page can put one on a navigation."""
    opened = (capture.request for capture in captures if capture.request.is_navigation)
    return {name for request in opened for name in _chosen_headers(request.headers)}


def _chosen_headers(headers: Headers) -> Iterator[str]:
    return (name.lower() for name, _ in headers if not is_browser_header(name))


def _as_browser_sends(capture: Capture, added: set[str], start_url: str) -> Request:
    request = capture.request
    chosen = set(_chosen_headers(request.headers))
    unwanted = {name for name in chosen if name in added or name == "upgrade" or _TOOL_HEADERS.fullmatch(name)}
    headers = without(request.headers, *unwanted) if unwanted else request.headers
    if capture.status == 101 and (capture.messages or request.is_socket):
        headers += (("upgrade", "websocket"),)
    elif chosen <= unwanted and _is_unmarked_page(capture, start_url):
        headers += (("Upgrade-Insecure-Requests", "1"),)
    return request if headers is request.headers else replace(request, headers=headers)


def _is_unmarked_page(capture: Capture, start_url: str) -> bool:
    """Whether it opens a page without the headers that say so, as a crawler's request does."""
    headers = capture.request.headers
    if capture.request.method != "GET" or media_type(capture.headers) != "text/html" or capture.request.is_navigation:
        return False
    by_browser = "Gecko" in header(headers, "user-agent")
    accepted = header(headers, "accept") or ("text/html" if capture.request.url == start_url else "")
    return not header(headers, "sec-fetch-mode") and (not by_browser or "text/html" in accepted)


def _true_length(capture: Capture) -> Headers:
    """The headers with the stored body's length. A partial body gets none, or it might pass for whole."""
    size = str(capture.body.size)
    if not has_body(capture.request.method, capture.status):
        return capture.headers
    if capture.outcome != "complete":
        return without(capture.headers, "content-length")
    if header(capture.headers, "content-length") in ("", size):
        return capture.headers
    return (*without(capture.headers, "content-length"), ("Content-Length", size))


def _followed_by_change(captures: Sequence[Capture], start_url: str) -> set[int]:
    """The places of the requests soon after which something was read again, and had changed."""
    places: set[int] = set()
    seen: dict[str, tuple[int, Body]] = {}
    latest = -1
    for place, capture in enumerate(captures):
        request = capture.request
        if request.method not in SAFE_METHODS:
            if is_first_party(request, start_url) and not is_analytics(request, start_url):
                latest = place
        elif request.method == "GET" and capture.status == 200 and capture.outcome == "complete":
            url = re.sub(r"[?&]\w+=(\d{13}|0\.\d{8,})\b", "", request.url)  # cache busters
            before, body = seen.get(url, (place, capture.body))
            changed = before < latest and body != capture.body and not is_static(request, 200, capture.headers)
            if changed and (capture.time or 0) - (captures[latest].time or 0) <= _REREAD_S:
                places.add(latest)
            seen[url] = place, capture.body
    return places


def _shows_intent(capture: Capture, read: Callable[[Body], bytes]) -> bool:
    """Whether the user seems to have caused it. A script's report, taken for a write, would hide all after it."""
    request = capture.request
    if request.method != "POST" or request.is_navigation or capture.status in (201, 302, 303):
        return True
    fields = [(name, value) for name, value in request_fields(request) if name.startswith(("form.", "json."))]
    if any(names_password(own_name(name)) or value.lstrip().startswith("mutation") for name, value in fields):
        return True
    texts = [to_bytes(value) for name, value in fields if not name.endswith("=") and re.search(r"[^\W\d]{3}", value)]
    receipt = read(capture.body) if texts and capture.body.size <= _LARGEST_RECEIPT else b""
    return any(text in receipt for text in texts[:100])
