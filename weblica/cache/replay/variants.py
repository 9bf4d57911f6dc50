"""Compares a request with recorded ones: which fit its headers and cookies best, and in which fields they differ."""

import re
from collections import Counter
from collections.abc import Iterable

from weblica.core.exchange import Exchange, Request, cookies, header, media_type
from weblica.core.traffic import Difference
from weblica.http.roles import is_static
from weblica.http.rules import Signature
from weblica.http.values import looks_random
from weblica.snapshots.format.entries import Entry

_SELECTING_HEADERS = ("accept", "accept-language", "authorization", "origin", "referer")

_SHOWN_CHARACTERS = 200
_PRIVATE = re.compile(r"pass|pwd|secret|token|key|auth", re.IGNORECASE)


def acceptable(request: Request, entries: list[Entry]) -> list[Entry]:
    """The recordings that fit the request's `Accept`, `Accept-Language`, `Authorization` and `If-` headers.

    If one was recorded with the very media type that is asked for, no other type will do, even from a later state.
    """
    fitting = [entry for entry in entries if _may_serve(request, entry.exchange)]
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
    """0 for a sound response, 1 for a cut one, a 5xx or a 429, and 2 for none. The lowest is served."""
    if exchange.outcome in ("failed", "unanswered"):
        return 2
    return int((exchange.outcome == "cut" and not exchange.pieces) or exchange.status >= 500 or exchange.status == 429)


def distance(request: Request, exchange: Exchange) -> tuple[int, ...]:
    """A sort key for how far a recorded request is from this one.

    Headers and cookies that state a preference count most, and then the visit: the earliest has changed the site least.
    """
    new, old = cookies(request.headers), cookies(exchange.request.headers)
    accept, language, authorization, origin, referer = (
        header(request.headers, name) != header(exchange.request.headers, name) for name in _SELECTING_HEADERS
    )
    stated = accept, language + authorization + origin, len(cookie_differences(request, exchange))
    return *stated, len(new.keys() ^ old.keys()), exchange.visit, len(new.items() ^ old.items()), referer


def cookie_differences(request: Request, exchange: Exchange) -> list[Difference]:
    """The preference cookies, such as a language or a theme, in which a request differs from a recorded one."""
    old, new = (
        [(f"cookie.{name}", value) for name, value in cookies(side.headers).items() if not looks_random(value)]
        for side in (exchange.request, request)
    )
    return differences(old, new)


def _may_serve(request: Request, exchange: Exchange) -> bool:
    recorded = exchange.request
    if header(recorded.headers, "authorization") and not header(request.headers, "authorization"):
        return False
    if exchange.status == 304:
        return _validators(request) == _validators(recorded) and any(_validators(request))
    if is_static(recorded, exchange.status, exchange.headers):
        return True
    if _asks_other_language(request, recorded):
        return False
    asked, had = _wanted(request), _wanted(recorded)
    kind = media_type(exchange.headers)
    negotiated = "accept" in header(exchange.headers, "vary").lower().replace(",", " ").split()
    return (
        asked in (had, kind) or not kind or (not negotiated and (300 <= exchange.status < 400 or "*/*" in (asked, had)))
    )


def _asks_other_language(request: Request, recorded: Request) -> bool:
    """Whether a script asks for another single language. A browser's own list is no reason to miss."""
    new, old = (header(side.headers, "accept-language") for side in (request, recorded))
    return not request.is_navigation and bool(new and old) and new != old and "," not in new + old


def _wanted(request: Request) -> str:
    return header(request.headers, "accept").partition(",")[0].strip() or "*/*"


def _validators(request: Request) -> tuple[str, str]:
    return header(request.headers, "if-none-match"), header(request.headers, "if-modified-since")


def differences(recorded: Iterable[tuple[str, str]], asked: Iterable[tuple[str, str]]) -> list[Difference]:
    """The fields whose values differ. Repeats of a name are compared in order, and a missing field is None."""
    old, new = _numbered(recorded), _numbered(asked)
    return [
        Difference(field=place[0], recorded=old.get(place), asked=new.get(place))
        for place in sorted(old.keys() | new.keys())
        if old.get(place) != new.get(place)
    ]


def random_fields(recorded: Signature, asked: Signature) -> list[Difference]:
    """For two requests with one key: the fields that a `random` rule covers, even where the values are equal."""
    pairs = zip(recorded.volatile, asked.volatile, strict=False)
    return [
        Difference(field=new.name, recorded=old.value, asked=new.value)
        for old, new in pairs
        if new.treat == "random" and new.name == old.name
    ]


def volatile_differences(recorded: Signature, asked: Signature) -> list[Difference]:
    return differences((field[:2] for field in recorded.volatile), (field[:2] for field in asked.volatile))


def for_report(found: list[Difference]) -> list[Difference]:
    """The differences, shortened, and without anything that may be a secret: reports end up in logs."""
    return [
        Difference(
            field=_shown("", each["field"]) or "",
            recorded=_shown(each["field"], each["recorded"]),
            asked=_shown(each["field"], each["asked"]),
        )
        for each in found[:20]
    ]


def _shown(field: str, value: str | None) -> str | None:
    if value and _PRIVATE.search(field):
        return "(hidden)"
    return value and value[:_SHOWN_CHARACTERS].encode("utf-8", "replace").decode()


def _numbered(fields: Iterable[tuple[str, str]]) -> dict[tuple[str, int], str]:
    seen: Counter[str] = Counter()
    numbered = {}
    for name, value in fields:
        numbered[name, seen[name]] = value
        seen[name] += 1
    return numbered
