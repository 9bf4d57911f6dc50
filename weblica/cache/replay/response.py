"""A recorded answer, made fit for the request that it now answers."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from weblica.cache.proxy.relay import Head
from weblica.cache.replay.differences import for_report, random_fields, volatile_differences
from weblica.cache.replay.echo import Echo
from weblica.cache.replay.headers import for_browser, with_cookie_lifetimes
from weblica.cache.replay.matcher import Match, Matcher
from weblica.cache.replay.variants import cookie_differences
from weblica.core.exchange import Headers, Request, without
from weblica.core.traffic import Difference, Inexact
from weblica.http.fields import names_item, names_visitor
from weblica.http.roles import is_static
from weblica.http.rules import Signature, Treatment
from weblica.http.values import SHORTEST_ID
from weblica.snapshots.format.entries import Entry


@dataclass(frozen=True)
class ReplayResponse:
    request: Request
    signature: Signature
    ms: int
    match: Match
    matcher: Matcher
    in_browser: bool
    paired: list[Difference] = field(default_factory=list)
    """What a lenient line overlooked."""

    @cached_property
    def differences(self) -> list[Difference]:
        if not self.signature.loose:
            return self.paired
        recorded = self.matcher.cache.signature(self.match.entry.exchange.request)
        return self.paired + volatile_differences(recorded, self.signature)

    @cached_property
    def echo(self) -> Echo:
        visit = self.match.entry.exchange.visit
        echoed = [difference for difference in self.differences if self._treat(difference) not in ("time", "elapsed")]
        return Echo(echoed, self.matcher.nonces.in_visit(visit), self.matcher.item_ids.in_visit(visit))

    def remember_ids(self, learning: bool = False) -> None:
        """Remembers what this request made up, since later requests and answers speak of it too.

        While rules are being learned, most later requests are not mended by it. They then get rules of their own,
        and match in an episode that never made this request.
        """
        if not self.paired and not any(field.treat == "random" for field in self.signature.loose):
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
        """For each visit that made this request, its values beside this episode's. Items are followed apart."""
        entry, cache = self.match.entry, self.matcher.cache
        nearest: dict[int, Entry] = {}
        for candidate in sorted(
            self.match.candidates, key=lambda candidate: (candidate.id != entry.id, self.matcher.repeat_gap(candidate))
        ):
            nearest.setdefault(candidate.exchange.visit, candidate)
        found = {}
        for visit, candidate in nearest.items():
            pairs = random_fields(cache.signature(candidate.exchange.request), self.signature)
            pairs += self.paired if candidate.id == entry.id else []
            found[visit] = [pair for pair in pairs if not self._names_item(pair)]
        return found

    def _names_item(self, difference: Difference) -> bool:
        return self.match.entry.role == "write" and self.request.method != "SEND" and names_item(difference["field"])

    def caveat(self) -> Inexact | None:
        """How the answer falls short of a recording of these very bytes in this very state."""
        request, exchange = self.request, self.match.entry.exchange
        asset = is_static(request, exchange.status, exchange.headers)
        choices = [] if asset else cookie_differences(request, exchange)
        why = self.match.caveat or ("approximate" if choices else "rule" if self.differences else None)
        shown = for_report(self.differences + choices)
        return Inexact(method=request.method, url=request.url, why=why, differences=shown) if why else None

    def _treat(self, difference: Difference) -> Treatment | None:
        return next((field.treat for field in self.signature.loose if field.name == difference["field"]), None)

    def with_entry(self, entry: Entry) -> Self:
        return replace(self, match=replace(self.match, entry=entry))

    def head(self) -> Head:
        exchange = self.match.entry.exchange
        return Head(exchange.status or 502, self.fit(exchange.status, exchange.headers))

    def fit(self, status: int, headers: Headers) -> Headers:
        """These headers without a length, which depends on the bytes that are sent in the end."""
        headers = with_cookie_lifetimes(headers, self.matcher.cache.asked_at(self.match.entry))
        headers = self.echo.headers(headers if self.request.method == "HEAD" else without(headers, "content-length"))
        return for_browser(self.request, status, headers) if self.in_browser else headers
