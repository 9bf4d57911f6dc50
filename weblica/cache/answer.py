"""A recorded answer, made fit for the request that it now answers."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from weblica.cache.echo import Echo, Ids
from weblica.cache.heads import for_browser, with_cookie_lifetimes
from weblica.cache.matcher import Match, Matcher
from weblica.cache.nearest import loose_differences
from weblica.cache.relay import Head
from weblica.core.exchange import Headers, Request, without
from weblica.core.traffic import Difference
from weblica.snapshots.entries import Entry
from weblica.snapshots.rules import Signature


@dataclass(frozen=True)
class Answer:
    request: Request
    signature: Signature
    ms: int
    match: Match
    matcher: Matcher
    ids: Ids
    in_browser: bool
    paired: list[Difference] = field(default_factory=list)
    """What a lenient line overlooked."""

    @cached_property
    def differences(self) -> list[Difference]:
        if not self.signature.loose:
            return self.paired
        recorded = self.matcher.shelf.signature(self.match.entry.exchange.request)
        return self.paired + loose_differences(recorded, self.signature)

    @cached_property
    def echo(self) -> Echo:
        return Echo(self.ids, self.differences)

    def with_entry(self, entry: Entry) -> Self:
        return replace(self, match=replace(self.match, entry=entry))

    def head(self) -> Head:
        exchange = self.match.entry.exchange
        return Head(exchange.status or 502, self.fit(exchange.status, exchange.headers))

    def fit(self, status: int, headers: Headers) -> Headers:
        """These headers without a length, which depends on the bytes that are sent in the end."""
        headers = with_cookie_lifetimes(headers, self.matcher.shelf.asked_at(self.match.entry))
        headers = self.echo.headers(headers if self.request.method == "HEAD" else without(headers, "content-length"))
        return for_browser(self.request, status, headers) if self.in_browser else headers
