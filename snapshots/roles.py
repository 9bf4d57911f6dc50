"""Whether a request reads, writes, or only reports.

A read taken for a write costs a miss; a write taken for a read could show work that was not done. So doubt means write.
"""

import re
from urllib.parse import urljoin, urlsplit

from weblica.core.exchange import Exchange, Headers, Request, header, media_type
from weblica.core.urls import same_site
from weblica.snapshots.fields import request_fields
from weblica.snapshots.rules import Role

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_WRITING = _words(
    "add append approve archive buy cancel checkout clear complete confirm create delete destroy dislike empty "
    "favorite follow insert like logoff logout mark move order pay place publish purchase put remove rename reset "
    "save send set signout star store submit subscribe toggle unfollow unsubscribe update upvote vote write"
)
_READING = _words(
    "autocomplete count fetch filter find get list lookup msearch preview qsearch queries query read search "
    "suggest suggestions typeahead validate"
)
_QUERY_FIELDS = _words("q query search term terms keyword keywords filter filters page offset cursor after sort")
_QUERY_EXTRAS = _words("limit size per per_page perpage pagesize page_size order dir direction category lang locale")
_OPERATION_FIELDS = re.compile(r"(query|form|json)\.(action|do|op|cmd|call|method|type|event)|json\.0")
_ANALYTICS_HOSTS = re.compile(
    r"(^|\.)(google-analytics\.com|analytics\.google\.com|googletagmanager\.com|doubleclick\.net|googlesyndication\.com"
    r"|googleadservices\.com|connect\.facebook\.net|hotjar\.(com|io)|segment\.(io|com)|mixpanel\.com|amplitude\.com"
    r"|clarity\.ms|bat\.bing\.com|sentry\.io|nr-data\.net|plausible\.io|scorecardresearch\.com|fullstory\.com"
    r"|cloudflareinsights\.com|posthog\.com|quantserve\.com|criteo\.(com|net)|browser-intake-datadoghq\.com)$"
)
_ANALYTICS_PATHS = re.compile(
    r"/(g/collect|collect|beacon|telemetry|rum|pageview|heartbeat|(matomo|piwik)\.php|pixel(\.gif)?|csp-report)/?$"
)
_REPORTING_PATHS = re.compile(r"/(analytics|track|tracking|ping|keepalive|metrics|vitals)(/(events?|collect))?/?$")
_KEEPALIVE = re.compile(rb'[2356](probe)?|"?(ping|pong)"?|\{\s*"\w+"\s*:\s*"(ping|pong|heartbeat)".{0,80}\}', re.IGNORECASE)


def is_analytics(request: Request, start_url: str) -> bool:
    if request.is_navigation:
        return False
    parts = urlsplit(request.url)
    if header(request.headers, "ping-to") or _ANALYTICS_PATHS.search(parts.path):
        return True
    if request.method == "POST" and _REPORTING_PATHS.search(parts.path):
        return True
    return bool(_ANALYTICS_HOSTS.search(parts.hostname or "")) and not same_site(request.url, start_url)


def is_keepalive(request: Request) -> bool:
    """A ping or pong, on a socket or in the long-polling form of socket.io."""
    return (request.method == "SEND" or "EIO=" in request.url) and bool(_KEEPALIVE.fullmatch(request.body))


def is_static(request: Request, status: int, headers: Headers) -> bool:
    """Whether this answer is a style sheet, script, picture, font or other asset."""
    kind = media_type(headers)
    asset = kind.startswith(("image/", "font/", "audio/", "video/")) or re.search("css|javascript|font|wasm", kind)
    return request.method == "GET" and status in (200, 206) and bool(asset)


def is_surely_read(request: Request) -> bool:
    """Safe to send to the origin once more."""
    if request.method in SAFE_METHODS:
        return not request.is_socket and not _verbs(request) & _WRITING
    return request.method == "POST" and _graphql(request) == "read"


def guess_role(request: Request, start_url: str, *, acting: bool = True, answer: Exchange | None = None) -> Role:
    """The role of a request that no rule covers. Its recorded answer, if there is one, sharpens the guess."""
    if is_analytics(request, start_url) or is_keepalive(request):
        return "beacon"
    if request.method in SAFE_METHODS:
        return "write" if acting and answer and _link_acts(answer) and same_site(request.url, start_url) else "read"
    if role := _graphql(request):
        return role if acting else "read"
    verbs = _verbs(request)
    if verbs & _WRITING and (acting or request.method == "POST"):
        return "write"
    if not acting:
        return "read"
    answered_in_place = answer is None or answer.status in (200, 101)
    asks = request.method in ("POST", "SEND") and (verbs & _READING or _has_only_query_fields(request))
    return "read" if asks and answered_in_place else "write"


def _link_acts(exchange: Exchange) -> bool:
    """A link such as `/cart/add?id=7` or `/logout`: it names a change, and sends the visitor on."""
    request = exchange.request
    if request.method != "GET" or exchange.status not in (302, 303) or not (verbs := _verbs(request)) & _WRITING:
        return False
    target = urljoin(request.url, header(exchange.headers, "location"))
    only_redirects = target.rstrip("/") == request.url.rstrip("/") or re.search(
        "log_?in|sign_?in", urlsplit(target).path
    )
    return bool(verbs & {"logout", "logoff", "signout"}) or not only_redirects


def _verbs(request: Request) -> set[str]:
    """The words of the last named path segment and of fields that name an operation."""
    path = "" if request.method == "SEND" else urlsplit(request.url).path
    names = [segment for segment in path.split("/") if segment and not re.search(r"\d", segment)][-1:]
    names += [value[:80] for name, value in request_fields(request) if _OPERATION_FIELDS.fullmatch(name)]
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", " ".join(names)).lower()
    return set(re.findall(r"[a-z]+", re.sub(r"(log|sign)[\W_]out", r"\1out", spaced)))


def _has_only_query_fields(request: Request) -> bool:
    names = {
        name.split(".")[1].rstrip("=").lower() for name, _ in request_fields(request) if name[:5] in ("form.", "json.")
    }
    return bool(names & _QUERY_FIELDS) and names <= _QUERY_FIELDS | _QUERY_EXTRAS


def _graphql(request: Request) -> Role | None:
    fields = request_fields(request)
    documents = [value for name, value in fields if re.fullmatch(r"(json|form)(\.\d+|\.payload)?\.query|body", name)]
    documents = [re.sub(r'"(?:[^"\\]|\\.)*"|#.*', "", document).strip() for document in documents]
    if not documents or not all(re.match(r"\{|(query|mutation|subscription|fragment)\b[^{]*\{", d) for d in documents):
        return None
    mutations = [name for document in documents for name in re.findall(r"(?:^|\})\s*mutation\b\s*(\w*)", document)]
    chosen = {value for name, value in fields if name.endswith(".operationName")}
    only_others = len(documents) == 1 and chosen and all(mutations) and not chosen & set(mutations)
    return "write" if mutations and not only_others else "read"
