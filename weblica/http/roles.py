"""Whether a request reads, writes, or only reports.

A read taken for a write costs a miss; a write taken for a read could show work that was not done. So doubt means write.
"""

import re
from collections.abc import Callable
from urllib.parse import unquote_plus, urljoin, urlsplit

from weblica.core.exchange import Body, Exchange, Headers, Request, header, media_type
from weblica.core.urls import origin_of, same_site
from weblica.http import intent
from weblica.http.fields import request_fields
from weblica.http.rules import Role
from weblica.http.vocabulary import says

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")

_ANALYTICS_HOSTS = re.compile(
    r"(^|\.)(google-analytics\.com|analytics\.google\.com|googletagmanager\.com|doubleclick\.net|googlesyndication\.com"
    r"|googleadservices\.com|connect\.facebook\.net|hotjar\.(com|io)|segment\.(io|com)|mixpanel\.com|amplitude\.com"
    r"|clarity\.ms|bat\.bing\.com|sentry\.io|nr-data\.net|plausible\.io|scorecardresearch\.com|fullstory\.com"
    r"|cloudflareinsights\.com|posthog\.com|quantserve\.com|criteo\.(com|net)|browser-intake-datadoghq\.com)$"
)
_ANALYTICS_PATHS = re.compile(
    r"/(g/collect|telemetry|rum|pageview|heartbeat|(matomo|piwik)\.php|pixel\.gif|csp-report"
    r"|(analytics|tracking|metrics|stats)/(events?|collect|track|beacon|pixel))/?$"
)
# These words may also name what a visitor does, as in /rewards/collect, so nothing but an API's prefix may come first.
_REPORTING_PATHS = re.compile(r"(/_*(api|v\d+|[a-z]))*/_*(collect|beacon|pixel)/?")
_REPORTING_POSTS = re.compile(r"(/_*(api|v\d+|[a-z]))*/_*(analytics|track|tracking|ping|keepalive|metrics|vitals)/?")
_SESSION_PINGS = re.compile(
    r"(sessions?|presence)(/[\w-]*\d[\w-]*)?[/_-](ping|heartbeat|keep[_-]?alive)(/|$)", re.IGNORECASE
)
"""Elsewhere in a long path, a ping may be what a visitor orders, as in /monitors/7/ping."""
_EVENT_PATHS = re.compile(r"(/_*(api|v\d+|[a-z]))*/_*events?/?")
_EVENT_NAME = re.compile(r"json(\.events)?(\.\d+)?\.event")
_EVENT_KEEPALIVE = re.compile(rb"\s*+(:.*+\s*+|event: ?(ping|heartbeat)\s++(data:.*+\s*+)?)*+")
_KEEPALIVE = re.compile(
    rb'[2356](probe)?|"?(ping|pong)"?|(\{\s*"\w+"\s*:|(42\d*)?\[)\s*"(ping|pong|heartbeat|ack)".{0,160}[}\]]',
    re.IGNORECASE,
)


def is_analytics(request: Request, start_url: str) -> bool:
    """Whether the request only reports on the visit, judged by its host and path."""
    if request.is_navigation:
        return False
    parts = urlsplit(request.url)
    if header(request.headers, "ping-to"):
        return True
    if _ANALYTICS_HOSTS.search(parts.hostname or "") and not same_site(request.url, start_url):
        return True
    if request.method in ("PUT", "PATCH", "DELETE") or not _has_reporting_path(request):
        return False
    return not intent.has_field(request, "contact_fields") and not intent.has_secret(request)


def records_consent(request: Request) -> bool:
    """Whether it tells the site of a choice in a cookie banner, which changes nothing that a task could be about."""
    name = intent.names(request)[-1]
    return request.method != "GET" and says(name, "consent") and not intent.has_field(request, "given_fields")


def is_keepalive(request: Request) -> bool:
    """Whether it is a ping, a pong or an acknowledgement, on a socket or in socket.io's long polling."""
    may_be = is_engine_io(request) or (request.method == "SEND" and not request.body.isdigit())
    return may_be and bool(_KEEPALIVE.fullmatch(request.body))


def is_engine_io(request: Request) -> bool:
    """Whether it belongs to the protocol under socket.io, whose pings are bare digits."""
    return "EIO=" in request.url


def last_push(stream: Exchange, read: Callable[[Body], bytes]) -> int:
    """The last step in which the server sent news on a socket or an event stream. -1 if it never did."""
    is_stream = stream.status == 101 or media_type(stream.headers) == "text/event-stream"
    content, offset, last = read(stream.body) if is_stream and stream.pieces else b"", 0, -1
    for piece in stream.pieces if content else ():
        data, offset = content[offset : offset + piece.size], offset + piece.size
        if not piece.from_page and not _KEEPALIVE.fullmatch(data) and not _EVENT_KEEPALIVE.fullmatch(data):
            last = piece.moment.step
    return last


def is_static(request: Request, status: int, headers: Headers) -> bool:
    """Whether the response is a style sheet, script, picture, font or other asset."""
    kind = media_type(headers)
    asset = kind.startswith(("image/", "font/", "audio/", "video/")) or re.search("css|javascript|font|wasm", kind)
    by_script = header(request.headers, "sec-fetch-dest") == "empty" or header(request.headers, "x-requested-with")
    data = by_script and "javascript" in kind  # many shops send their cart so
    return request.method == "GET" and status in (200, 206) and bool(asset) and not data


def guess_role(request: Request, start_url: str, *, acting: bool = True, exchange: Exchange | None = None) -> Role:
    """The role of a request that no rule covers. Its recorded exchange, if there is one, sharpens the guess."""
    if is_analytics(request, start_url) or is_keepalive(request):
        return "beacon"
    if request.method in SAFE_METHODS:
        by_user = acting or (request.is_navigation and exchange and exchange.asked.step)
        return (
            "write" if by_user and exchange and _link_writes(exchange) and same_site(request.url, start_url) else "read"
        )
    if role := intent.graphql_role(request):
        return role if acting else "read"
    if (acting or request.method == "POST") and intent.names_change(request) and not intent.names_search(request):
        return "write"
    if is_sent_blind(request):
        return "beacon"
    if not acting:
        return "read"
    answered_in_place = exchange is None or exchange.status in (200, 101)
    asks = request.method in ("POST", "SEND") and intent.only_asks(request)
    return "read" if asks and answered_in_place else "write"


def is_sent_blind(request: Request) -> bool:
    """Whether it is a POST whose response the page cannot read, as `sendBeacon` makes."""
    return request.method == "POST" and header(request.headers, "sec-fetch-mode") == "no-cors"


def _has_reporting_path(request: Request) -> bool:
    path = urlsplit(request.url).path
    if _ANALYTICS_PATHS.search(path) or _REPORTING_PATHS.fullmatch(path):
        return True
    if request.method != "POST":
        return False
    if _EVENT_PATHS.fullmatch(path):  # a calendar has these too, and its `event` is no plain name
        return any(_EVENT_NAME.fullmatch(name) for name, _ in request_fields(request))
    return bool(_REPORTING_POSTS.fullmatch(path) or _SESSION_PINGS.search(path))


def _swallows_arguments(request: Request, target: str) -> bool:
    """Whether a redirect leaves all the request's ids and values behind. In any language, they were for doing."""
    if urlsplit(target).path == urlsplit(request.url).path:
        return False
    values = [value for name, value in request_fields(request) if name.startswith("query.") or value.isdecimal()]
    values = [value.casefold() for value in values if value]
    kept = unquote_plus(target.removeprefix(origin_of(request.url))).casefold()
    return bool(values) and not intent.names_search(request) and not any(value in kept for value in values)


def _link_writes(exchange: Exchange) -> bool:
    """Whether a GET wrote, as `/cart/add?id=7` does: its URL names a change, and its response is more than a form."""
    request = exchange.request
    if request.method != "GET" or is_static(request, exchange.status, exchange.headers):
        return False
    if exchange.status in (200, 201, 204):
        if media_type(exchange.headers) != "text/html":
            return intent.gives_order(request.url, as_page=False)
        # A bare `/posts/7/delete` only asks whether to, unless it sets a cookie.
        last = request.url.rstrip("/").rpartition("/")[2]
        if "?" not in request.url and not re.search(r"\d$", last) and (intent.says_act(last) or says(last, "changes")):
            return bool(header(exchange.headers, "set-cookie")) and intent.gives_order(request.url, as_page=True)
        return intent.gives_order(request.url, as_page=True)
    if exchange.status not in (302, 303, 307):
        return False
    says_so = intent.names_change(request) or intent.gives_order(request.url, as_page=False)
    try:
        target = urljoin(request.url, header(exchange.headers, "location"))
    except ValueError:  # no address, so only the request's own words tell
        return says_so
    if not says_so and not (exchange.asked.acting and _swallows_arguments(request, target)):
        return False
    to_sign_in = re.search("log_?in|sign_?in", urlsplit(target).path)
    only_redirects = target.rstrip("/") == request.url.rstrip("/") or to_sign_in
    return intent.signs_out(request.url) or not only_redirects
