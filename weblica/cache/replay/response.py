"""Fits a recorded response to the request that it now serves: its body, its dates and its CORS headers."""

import re
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from functools import cached_property
from http.cookiejar import http2time  # type: ignore[attr-defined]
from typing import Self

from weblica.cache.proxy.relay import Head
from weblica.cache.replay.echo import Echo
from weblica.cache.replay.matcher import Match, Matcher
from weblica.cache.replay.variants import cookie_differences, for_report, random_fields, volatile_differences
from weblica.core.exchange import Headers, Request, header, without
from weblica.core.traffic import Difference, Inexact
from weblica.http.fields import names_item, names_visitor
from weblica.http.roles import is_static
from weblica.http.rules import Signature, Treatment
from weblica.http.values import SHORTEST_ID
from weblica.snapshots.format.entries import Entry

_TEN_YEARS = 315_360_000
_SHORTEST_COOKIE_S = 86_400
"""The browser counts a cookie's lifetime in real time, of which a slow agent may use any amount."""


@dataclass(frozen=True)
class ReplayResponse:
    """A request with its match. Gives the headers to send, the echo for the body, and the caveat to report."""

    request: Request
    signature: Signature
    ms: int
    match: Match
    matcher: Matcher
    paired: list[Difference] = field(default_factory=list)
    """The differences that `FuzzyMatcher` overlooked, if it made the match."""

    @cached_property
    def differences(self) -> list[Difference]:
        """The fields in which the request differs from the recorded one."""
        if not self.signature.volatile:
            return self.paired
        recorded = self.matcher.cache.signature(self.match.entry.exchange.request)
        return self.paired + volatile_differences(recorded, self.signature)

    @cached_property
    def echo(self) -> Echo:
        visit = self.match.entry.exchange.visit
        echoed = [difference for difference in self.differences if self._treat(difference) not in ("time", "elapsed")]
        return Echo(echoed, self.matcher.nonces.in_visit(visit), self.matcher.item_ids.in_visit(visit))

    def remember_ids(self, learning: bool = False) -> None:
        """Adds the random values of this request to the id maps, since later requests and responses repeat them.

        While `learning` rules, most of them are not mapped back in later requests. Those then get rules of their own,
        and so match in an episode that never made this request.
        """
        if not self.paired and not any(field.treat == "random" for field in self.signature.volatile):
            return
        entry = self.match.entry
        for difference in filter(self._names_item, self.paired):  # the matcher binds those that a rule covers
            if len(asked := difference["asked"] or "") >= SHORTEST_ID:
                self.matcher.item_ids.bind(entry.exchange.visit, difference["recorded"] or "", asked)
        is_plain_read = self.request.method == "GET" and not self.request.is_socket and entry.role != "write"
        lasting = not is_plain_read or self.request.is_navigation
        made_up = self._made_up()
        if learning:
            self.matcher.nonces.learn(made_up, lasting=lasting, in_requests=False)
            made_up = {
                visit: [pair for pair in pairs if not is_plain_read and not names_visitor(pair["field"])]
                for visit, pairs in made_up.items()
            }
        self.matcher.nonces.learn(made_up, lasting=lasting, in_requests=True)

    def _made_up(self) -> dict[int, list[Difference]]:
        """For each visit that made this request, its nonces beside this episode's. Item ids are left to `IdMap`."""
        chosen = self.match.entry
        nearest: dict[int, Entry] = {}
        for entry in sorted(self.match.candidates, key=lambda e: (e.id != chosen.id, self.matcher.repeat_gap(e))):
            nearest.setdefault(entry.exchange.visit, entry)
        found = {}
        for visit, entry in nearest.items():
            pairs = random_fields(self.matcher.cache.signature(entry.exchange.request), self.signature)
            pairs += self.paired if entry.id == chosen.id else []
            found[visit] = [pair for pair in pairs if not self._names_item(pair)]
        return found

    def _names_item(self, difference: Difference) -> bool:
        return self.match.entry.role == "write" and self.request.method != "SEND" and names_item(difference["field"])

    def caveat(self) -> Inexact | None:
        """The entry for `info["inexact"]`, or None if this very request was recorded in this very state."""
        exchange = self.match.entry.exchange
        is_asset = is_static(self.request, exchange.status, exchange.headers)
        cookies = [] if is_asset else cookie_differences(self.request, exchange)
        if not (self.match.caveat or cookies or self.differences):
            return None
        why = self.match.caveat or ("approximate" if cookies else "rule")
        shown = for_report(self.differences + cookies)
        return Inexact(method=self.request.method, url=self.request.url, why=why, differences=shown)

    def _treat(self, difference: Difference) -> Treatment | None:
        return next((field.treat for field in self.signature.volatile if field.name == difference["field"]), None)

    def with_entry(self, entry: Entry) -> Self:
        return replace(self, match=replace(self.match, entry=entry))

    def head(self) -> Head:
        """The status and headers with which a stream begins."""
        exchange = self.match.entry.exchange
        return Head(exchange.status or 502, self.fit(exchange.status, exchange.headers))

    def fit(self, status: int, headers: Headers) -> Headers:
        """The recorded headers, with values echoed and dates adjusted. They have no length, since echo may change it."""
        headers = with_cookie_lifetimes(headers, self.matcher.cache.asked_at(self.match.entry))
        headers = self.echo.headers(headers if self.request.method == "HEAD" else without(headers, "content-length"))
        return for_browser(self.request, status, headers) if self.matcher.in_browser else headers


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


def with_cookie_lifetimes(headers: Headers, recorded_at: float) -> Headers:
    """Turns each cookie's expiry into a `Max-Age`, so that it lives or is deleted as on the day of the recording."""
    sent = _date(header(headers, "date")) or recorded_at  # the page's clock may have been far from the server's
    return tuple((name, _relative(value, sent) if name.lower() == "set-cookie" else value) for name, value in headers)


def deleted_cookies(headers: Headers, recorded_at: float) -> set[str]:
    """The names of the cookies that a response deletes."""
    lines = (value for name, value in with_cookie_lifetimes(headers, recorded_at) if name.lower() == "set-cookie")
    return {line.partition("=")[0].strip() for line in lines if line.endswith("Max-Age=0")}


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
