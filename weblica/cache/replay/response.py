"""Fits a recorded response to the request that it now serves."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from weblica.cache.proxy.relay import Head
from weblica.cache.replay.cookies import tested_cookies
from weblica.cache.replay.echo import Echo
from weblica.cache.replay.headers import for_browser, over_https, with_cookie_lifetimes
from weblica.cache.replay.matcher import Match, Matcher
from weblica.cache.replay.variants import for_report, random_fields, volatile_differences
from weblica.core.exchange import Headers, Request, header, media_type, set_cookies, without
from weblica.core.traffic import Difference, Inexact
from weblica.http.fields import names_item, names_visitor
from weblica.http.findings import Finding, History, Referrer, edited, with_least_history, with_referrer
from weblica.http.rules import Signature, Treatment, endpoint
from weblica.http.spellings import to_bytes
from weblica.http.texts import show
from weblica.http.values import LARGEST_SEARCHED, SHORTEST_ID
from weblica.snapshots.format.entries import Entry


@dataclass(frozen=True)
class ReplayResponse:
    """A request with its match. Gives the headers to send, the echo for the body, and the caveat to report."""

    request: Request
    ms: int
    match: Match
    matcher: Matcher
    paired: list[Difference] = field(default_factory=list)
    """The differences that `FuzzyMatcher` overlooked, if it made the match."""

    @property
    def signature(self) -> Signature:
        return self.match.signature

    @cached_property
    def differences(self) -> list[Difference]:
        """The fields in which the request differs from the recorded one."""
        if not self.signature.volatile:
            return self.paired
        recorded = self.matcher.cache.signature(self.match.entry.exchange.request)
        return self.paired + volatile_differences(recorded, self.signature)

    @cached_property
    def echo(self) -> Echo:
        visit = self.matcher.cache.visitor_of(self.match.entry)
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
                self.matcher.item_ids.bind(self.matcher.cache.visitor_of(entry), difference["recorded"] or "", asked)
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
        cache = self.matcher.cache
        here = cache.state_of(chosen)
        for entry in sorted(self.match.candidates, key=lambda e: (e.id != chosen.id, cache.state_of(e) != here)):
            nearest.setdefault(cache.visitor_of(entry), entry)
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
        match = self.match
        evidence = self._evidence()
        if not (evidence or match.cookies or self.differences):
            return None
        shown = for_report(self.differences + match.cookies)
        caveat = Inexact(method=self.request.method, url=self.request.url, why="rule", differences=shown)
        if evidence:
            caveat["why"], caveat["evidence"] = "inferred", "; ".join(evidence)
            caveat["findings"] = [finding.id for finding in (*self._findings, *self._wordings)]
        if match.cookies or any(self._treat(difference) == "time" for difference in self.differences):
            caveat["why"] = "approximate"
        return caveat

    def _evidence(self) -> list[str]:
        """The evidence of each finding that the response rests on."""
        match = self.match
        evidence = [match.wording.why] if match.wording.why else []
        if match.is_stateless:
            return evidence
        if match.state.texts and not evidence:
            evidence.append("it was recorded with markers in place of this episode's text")
        return [*(finding.evidence for finding in self._findings), *evidence]

    @cached_property
    def _findings(self) -> list[Finding]:
        """Those by which it is true in this state, from this page and with these cookies."""
        match, cache = self.match, self.matcher.cache
        if match.is_stateless:
            return []
        joins = sorted(match.state.joins ^ cache.joins_before(match.entry), key=lambda join: join.visit)
        cookies = tested_cookies(cache, match.mapped.request, match.entry.exchange, self.matcher.written_cookies)
        return [finding for finding in (match.effect, self._referrer, *joins, *cookies, *self._histories) if finding]

    @property
    def _wordings(self) -> list[Finding]:
        """The findings by which it has the episode's own words."""
        findings = self.matcher.cache.snapshot.rules.findings
        searches = findings.searches if self.match.wording.queries else ()
        return [
            *(text for text in findings.texts if text.marker in self._texts),
            *(search for search in searches if search.endpoint == endpoint(self.request)),
        ]

    @property
    def _came_from(self) -> tuple[str, str]:
        """The recorded request's referrer, and this one's."""
        return header(self.match.entry.exchange.request.headers, "referer"), header(self.request.headers, "referer")

    @cached_property
    def _referrer(self) -> Referrer | None:
        """The finding by which its links back lead to another page than the recorded one."""
        recorded, asked = self._came_from
        return self.matcher.cache.snapshot.rules.findings.referrer_of(self.request) if recorded != asked else None

    @cached_property
    def _histories(self) -> tuple[History, ...]:
        """The histories to cut short. A flow's own pages keep theirs, so that its screens repeat."""
        cache, exchange = self.matcher.cache, self.match.entry.exchange
        histories = cache.snapshot.rules.findings.histories
        if not histories or cache.snapshot.manifest.has_flow(exchange.visit):
            return ()
        if "html" not in media_type(exchange.headers) or exchange.body.size > LARGEST_SEARCHED:
            return ()
        body = cache.body(exchange.body)
        return tuple(each for each in histories if to_bytes(each.start) in body and to_bytes(each.least) not in body)

    def fit_body(self, body: bytes) -> bytes:
        """The recorded body, or a piece of it, with its edit made and with the episode's own values and words."""
        if self.match.effect and (changed := edited(body, self.match.effect.edit)) is not None:
            body = changed
        body = with_least_history(body, self._histories)
        if self._referrer:
            body = with_referrer(body, *self._came_from)
        return show(self.echo.body(body), self._texts)

    @cached_property
    def _texts(self) -> dict[str, str]:
        return {**self.match.state.texts, **self.match.wording.texts, **self.match.wording.queries}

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
        if self.match.effect:  # from before the episode's writes, whose cookies it must not undo
            headers = tuple(pair for pair in headers if self.matcher.written_cookies.isdisjoint(set_cookies((pair,))))
        headers = with_cookie_lifetimes(headers, self.matcher.cache.asked_at(self.match.entry))
        headers = self.echo.headers(headers if self.request.method == "HEAD" else without(headers, "content-length"))
        if self.request.url.startswith("https:") and self.match.entry.exchange.request.url.startswith("http:"):
            headers = over_https(self.request, headers)
        if self._texts:
            headers = tuple(
                (name, show(value.encode("latin-1"), self._texts).decode("latin-1")) for name, value in headers
            )
        return for_browser(self.request, status, headers) if self.matcher.in_browser else headers
