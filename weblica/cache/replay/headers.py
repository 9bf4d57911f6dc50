"""Rewrites the response headers that would tie an episode to the real clock, and writes those for CORS."""

import re
from email.utils import parsedate_to_datetime
from http.cookiejar import http2time  # type: ignore[attr-defined]

from weblica.core.exchange import Headers, Request, header, without
from weblica.http.roles import is_static

_TEN_YEARS = 315_360_000
_SHORTEST_COOKIE_S = 86_400
"""The browser counts a cookie's lifetime in real time, of which a slow agent may use any amount."""


def for_browser(request: Request, status: int, headers: Headers) -> Headers:
    """Sets `Cache-Control` so that a cacheable asset lasts the episode, and all else is requested each time."""
    control = header(headers, "cache-control").lower()
    cacheable = "max-age" in control or header(headers, "last-modified") or header(headers, "expires")
    if "no-store" in control:
        control = "no-store"
    elif cacheable and is_static(request, status, headers) and not re.search(r"no-cache|max-age=0\b", control):
        control = f"max-age={_TEN_YEARS}"
    else:
        control = "no-cache"
    # Reports and hints would make the browser send requests at times of its own choosing.
    dropped = ("cache-control", "expires", "pragma", "age", "nel", "report-to", "reporting-endpoints")
    return (*without(headers, *dropped), ("Cache-Control", control))


def over_https(request: Request, headers: Headers) -> Headers:
    """The headers of a response that was recorded over plain HTTP, for a request that came by HTTPS."""
    origin = header(request.headers, "origin")
    if origin and header(headers, "access-control-allow-origin") == origin.replace("https:", "http:", 1):
        headers = (*without(headers, "access-control-allow-origin"), ("Access-Control-Allow-Origin", origin))
    # Otherwise the page's `http://` scripts and styles would be blocked as mixed content.
    return (*headers, ("Content-Security-Policy", "upgrade-insecure-requests"))


def with_cookie_lifetimes(headers: Headers, recorded_at: float) -> Headers:
    """Turns each cookie's expiry into a `Max-Age`, so that it lives or is deleted as on the day of the recording."""
    sent = _date(header(headers, "date")) or recorded_at  # the page's clock may have been far from the server's
    return tuple((name, _relative(value, sent) if name.lower() == "set-cookie" else value) for name, value in headers)


def _relative(cookie: str, recorded_at: float) -> str:
    first, *attributes = cookie.split(";")
    found = {name.strip().lower(): value.strip() for name, _, value in (part.partition("=") for part in attributes)}
    if re.fullmatch(r"-?\d{1,18}", found.get("max-age", "")):
        lifetime = float(found["max-age"])
    elif (expires := _date(found.get("expires", ""))) is not None:
        lifetime = expires - recorded_at
    else:
        return cookie
    kept = [part for part in attributes if part.partition("=")[0].strip().lower() not in ("expires", "max-age")]
    max_age = max(round(lifetime), _SHORTEST_COOKIE_S) if lifetime > 0 else 0
    return ";".join([first, *kept, f" Max-Age={max_age}"])


def _date(text: str) -> float | None:
    try:
        return float(http2time(text) or parsedate_to_datetime(text).timestamp())
    except (ValueError, OverflowError):
        return None


def cors_headers(request: Request) -> Headers:
    """Lets the page read a response that the cache made up. A recorded response keeps its own CORS headers."""
    if not (origin := header(request.headers, "origin")):
        return ()
    headers = [("Access-Control-Allow-Origin", origin), ("Access-Control-Allow-Credentials", "true")]
    for asked, allowed in (("method", "Methods"), ("headers", "Headers")):
        if value := header(request.headers, f"access-control-request-{asked}"):
            headers.append((f"Access-Control-Allow-{allowed}", value))
    return tuple(headers)
