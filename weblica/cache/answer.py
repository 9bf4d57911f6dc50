"""A recorded answer, made fit for the request that it now answers."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from weblica.cache.echo import Echo, Ids
from weblica.cache.heads import for_browser, with_cookie_lifetimes
from weblica.cache.matcher import Match, Matcher
from weblica.cache.nearest import for_showing, loose_differences
from weblica.cache.relay import Head
from weblica.cache.variants import other_choices
from weblica.core.exchange import Headers, Request, without
from weblica.core.traffic import Difference, Inexact
from weblica.snapshots.entries import Entry
from weblica.snapshots.fields import names_item
from weblica.snapshots.roles import is_static
from weblica.snapshots.rules import Signature, Treatment
from weblica.snapshots.values import SHORTEST_ID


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
        return Echo(
            self.ids,
            [difference for difference in self.differences if self._treat(difference) != "time"],
            self.matcher.items.in_visit(self.match.entry.exchange.visit),
        )

    def note_ids(self) -> None:
        """Remembers what this request made up, since later requests and answers speak of it too."""
        entry = self.match.entry
        if self.request.method == "GET" and not self.request.is_socket and entry.role != "write":
            return
        for difference in self.differences:
            field, recorded, asked = difference["field"], difference["recorded"] or "", difference["asked"] or ""
            treat = self._treat(difference)
            by_http = entry.role == "write" and self.request.method != "SEND"
            if by_http and names_item(field) and treat != "any":
                if treat is None and len(asked) >= SHORTEST_ID:  # the matcher binds those that a rule covers
                    self.matcher.items.bind(entry.exchange.visit, recorded, asked)
            elif treat not in ("token", "any"):  # a typed password may be any word
                self.ids.learn([difference])

    def caveat(self) -> Inexact | None:
        """How the answer falls short of a recording of these very bytes in this very state."""
        request, exchange = self.request, self.match.entry.exchange
        asset = is_static(request, exchange.status, exchange.headers)
        choices = [] if asset else other_choices(request, exchange)
        why = self.match.caveat or ("approximate" if choices else "rule" if self.differences else None)
        shown = for_showing(self.differences + choices)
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
        headers = with_cookie_lifetimes(headers, self.matcher.shelf.asked_at(self.match.entry))
        headers = self.echo.headers(headers if self.request.method == "HEAD" else without(headers, "content-length"))
        return for_browser(self.request, status, headers) if self.in_browser else headers
