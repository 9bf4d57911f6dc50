"""Fits a recorded response to the request that it now serves."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from weblica.cache.proxy.relay import Head
from weblica.cache.replay.echo import Echo
from weblica.cache.replay.headers import for_browser, with_cookie_lifetimes
from weblica.cache.replay.matcher import Match, Matcher
from weblica.cache.replay.variants import cookie_differences, for_report, random_fields, volatile_differences
from weblica.core.exchange import Headers, Request, without
from weblica.core.traffic import Difference, Inexact
from weblica.http.fields import names_item, names_visitor
from weblica.http.roles import is_static
from weblica.http.rules import Signature, Treatment
from weblica.http.values import SHORTEST_ID
from weblica.snapshots.format.entries import Entry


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
