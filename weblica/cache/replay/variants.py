"""Recordings of one request differ in their headers and cookies, and some of them broke. This says which fit best."""

import re

from weblica.cache.replay.differences import differences
from weblica.core.exchange import Exchange, Request, cookies, header, media_type
from weblica.core.traffic import Difference
from weblica.http.roles import is_static
from weblica.http.values import looks_random
from weblica.snapshots.format.entries import Entry

_SELECTING_HEADERS = ("accept", "accept-language", "authorization", "origin", "referer")
_CONSENT_COOKIE = re.compile(r"consent|gdpr|cookie|optanon", re.IGNORECASE)


def acceptable(request: Request, entries: list[Entry]) -> list[Entry]:
    """Where the very form that is asked for was recorded, no other will do, not even from a later state."""
    fitting = [entry for entry in entries if _may_answer(request, entry.exchange)]
    exact = [e.exchange for e in fitting if _wanted(e.exchange.request) == _wanted(request) and e.exchange.status]
    kinds = {media_type(exchange.headers) for exchange in exact}
    return [
        entry
        for entry in fitting
        if not exact
        or _wanted(entry.exchange.request) == _wanted(request)
        or media_type(entry.exchange.headers) in kinds
    ]


def fault(exchange: Exchange) -> int:
    """A broken answer is served only if no better one was recorded."""
    if exchange.outcome in ("failed", "unanswered"):
        return 2
    return int((exchange.outcome == "cut" and not exchange.pieces) or exchange.status >= 500 or exchange.status == 429)


def distance(request: Request, exchange: Exchange) -> tuple[int, ...]:
    """Headers and cookies that state a choice count most, then the visit: the earliest is the least touched."""
    recorded = exchange.request
    mine, theirs = cookies(request.headers), cookies(recorded.headers)
    accept, language, authorization, origin, referer = (
        header(request.headers, name) != header(recorded.headers, name) for name in _SELECTING_HEADERS
    )
    stated = accept, language + authorization + origin, len(cookie_differences(request, exchange))
    return *stated, len(mine.keys() ^ theirs.keys()), exchange.visit, len(mine.items() ^ theirs.items()), referer


def cookie_differences(request: Request, exchange: Exchange) -> list[Difference]:
    """The cookies, such as a language or a theme, in which a request differs from a recorded one."""
    theirs, mine = (
        [(f"cookie.{name}", value) for name, value in cookies(side.headers).items() if not looks_random(value)]
        for side in (exchange.request, request)
    )
    return differences(theirs, mine)


def may_show_other_cookies(request: Request, exchange: Exchange) -> bool:
    """Whether a cookie in which they differ could have changed the answer. One that the answer itself sets did not."""
    set_here = {value.partition(";")[0].strip() for name, value in exchange.headers if name.lower() == "set-cookie"}
    for choice in cookie_differences(request, exchange):
        name = choice["field"].removeprefix("cookie.")
        if f"{name}={choice['asked']}" not in set_here and not _CONSENT_COOKIE.search(name):
            return True
    return False


def _may_answer(request: Request, exchange: Exchange) -> bool:
    recorded = exchange.request
    if header(recorded.headers, "authorization") and not header(request.headers, "authorization"):
        return False
    if exchange.status == 304:
        return _validators(request) == _validators(recorded) and any(_validators(request))
    asked, had, kind = _wanted(request), _wanted(recorded), media_type(exchange.headers)
    if is_static(recorded, exchange.status, exchange.headers):
        return True
    if _asks_other_language(request, recorded):
        return False
    negotiated = "accept" in header(exchange.headers, "vary").lower().replace(",", " ").split()
    return (
        asked in (had, kind) or not kind or (not negotiated and (300 <= exchange.status < 400 or "*/*" in (asked, had)))
    )


def _asks_other_language(request: Request, recorded: Request) -> bool:
    """A script names one language. A browser sends its own list, and another browser is no reason to miss."""
    mine, theirs = (header(side.headers, "accept-language") for side in (request, recorded))
    return not request.is_navigation and bool(mine and theirs) and mine != theirs and "," not in mine + theirs


def _wanted(request: Request) -> str:
    return header(request.headers, "accept").partition(",")[0].strip() or "*/*"


def _validators(request: Request) -> tuple[str, str]:
    return header(request.headers, "if-none-match"), header(request.headers, "if-modified-since")
