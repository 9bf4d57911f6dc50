"""Decides whether a recording that was made with other cookies may serve a request."""

import re
from collections.abc import Collection
from urllib.parse import unquote

from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.cache.replay.variants import cookie_differences
from weblica.core.exchange import Exchange, Request
from weblica.core.traffic import Difference
from weblica.http.findings import Cookie
from weblica.http.kinds import kind_of
from weblica.http.values import LARGEST_SEARCHED

_CONSENT_COOKIE = re.compile(r"consent|gdpr|cookie|optanon", re.IGNORECASE)
_SWITCHES = ("true", "false", "yes", "off", "all", "none", "null", "accept", "accepted", "allow", "deny", "seen")


def untested_cookies(
    cache: SnapshotCache, request: Request, exchange: Exchange, of_state: Collection[str]
) -> list[Difference] | None:
    """The differing cookies about which nothing is known, or None if one of them changes the response.

    Those `of_state` were set by the episode's writes, so the state accounts for them.
    """
    untested = []
    for difference in cookie_differences(request, exchange):
        name = difference["field"].removeprefix("cookie.")
        if name in of_state:
            continue
        if not (found := cache.cookies.get(name)):
            if _is_new_choice(exchange, difference) or _shows(cache, exchange, difference):
                return None
            untested.append(difference)
        elif found.does == "history" and difference["recorded"] is not None:
            return None  # it would show what somebody else has read
        elif found.does == "chooses" and kind_of(exchange.request) not in found.same:
            return None
    return untested


def tested_cookies(
    cache: SnapshotCache, request: Request, exchange: Exchange, of_state: Collection[str]
) -> list[Cookie]:
    """The findings by which a recording with other cookies serves this request."""
    if not cache.cookies:
        return []
    names = (difference["field"].removeprefix("cookie.") for difference in cookie_differences(request, exchange))
    return [cache.cookies[name] for name in names if name in cache.cookies and name not in of_state]


def may_matter(exchange: Exchange, untested: list[Difference]) -> bool:
    """Whether one of these could have changed the response. A cookie that the response itself sets could not."""
    set_here = {value.partition(";")[0].strip() for name, value in exchange.headers if name.lower() == "set-cookie"}
    pairs = ((each["field"].removeprefix("cookie."), each["asked"]) for each in untested)
    return any(f"{name}={value}" not in set_here and not _CONSENT_COOKIE.search(name) for name, value in pairs)


def _is_new_choice(exchange: Exchange, difference: Difference) -> bool:
    """Whether the request's cookie is a word, such as a language or a currency, by which a page may be chosen."""
    word = difference["asked"] or ""
    is_word = bool(re.fullmatch(r"[A-Za-z]{2,}([_-][A-Za-z]+)?", word)) and word.lower() not in _SWITCHES
    return is_word and exchange.request.is_navigation and may_matter(exchange, [difference])


def _shows(cache: SnapshotCache, exchange: Exchange, difference: Difference) -> bool:
    """Whether the response repeats a word that only the recorded cookie has, as with a cart kept in a cookie."""
    recorded, asked = (re.split(r'[,|+"\[\] ]', unquote(difference[side] or "")) for side in ("recorded", "asked"))
    words = [word for word in {*recorded} - {*asked} if word.isalpha() and len(word) > 2]
    words = [word for word in words if word.lower() not in _SWITCHES]
    if not words or not may_matter(exchange, [difference]) or exchange.body.size > LARGEST_SEARCHED:
        return False
    return bool(re.search(rf"\b({'|'.join(words)})\b".encode(), cache.body(exchange.body)))
