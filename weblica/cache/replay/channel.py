"""The channel that serves an episode from a snapshot."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from mitmproxy import http, websocket

from weblica.cache.guards.writes import get_may_write
from weblica.cache.proxy.channel import MAX_REPORTED, Channel, make_headers, make_response, read_request
from weblica.cache.proxy.protocol import ChannelConfig, Report, Tick
from weblica.cache.proxy.relay import Head, Pipe, Relay
from weblica.cache.record.on_miss import FetchChannel
from weblica.cache.replay.cookies import may_matter
from weblica.cache.replay.fallbacks.fuzzy_matcher import FuzzyMatcher
from weblica.cache.replay.fallbacks.https_upgrade import find_by_either_scheme
from weblica.cache.replay.fallbacks.regroup import regrouped
from weblica.cache.replay.growth import Tiers
from weblica.cache.replay.matcher import Match, Matcher, NoMatch
from weblica.cache.replay.misses import (
    MISS_HEADER,
    MissResponse,
    describe,
    harmless_response,
    is_familiar,
    miss_response,
)
from weblica.cache.replay.pacer import Pacer
from weblica.cache.replay.passwords import WRONG_PASSWORD, Passwords
from weblica.cache.replay.ranges import Span, range_response
from weblica.cache.replay.response import ReplayResponse
from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.cache.replay.streams import (
    Deferred,
    Feed,
    Find,
    Heartbeat,
    Poll,
    Progress,
    Socket,
    Stream,
    TooEarly,
    is_poll,
)
from weblica.core.errors import InputError
from weblica.core.exchange import Headers, Request, header, media_type
from weblica.core.traffic import REFRESH, Difference, Fate, Sent
from weblica.core.urls import same_site
from weblica.http.roles import guess_role, is_engine_io, is_keepalive, is_static
from weblica.http.rules import Role
from weblica.snapshots.format.entries import START

LARGEST_IN_MEMORY = 16 << 20
"""A larger body is streamed from the snapshot, through the relay."""
_PIPE = "weblica.pipe"


class ReplayChannel(Channel):
    """Finds a recording for each request and serves it, or else reports a miss.

    It reaches the origin only with `on_miss="record"`, and then by way of a `FetchChannel`.
    """

    def __init__(self, config: ChannelConfig, cache: SnapshotCache, relay: Relay) -> None:
        super().__init__(config)
        self._cache = cache
        self._relay = relay
        self._tiers = Tiers(cache, config.follows, config.only_visits)
        passwords = Passwords(cache, config.passwords, config.misplaced_passwords)
        self._matcher = Matcher(cache, config.clock, passwords, self._tiers, in_browser=bool(config.browser))
        self._heartbeat = Heartbeat()
        self._pacer = Pacer(None if config.browser == "exact" else lambda: self.ms)
        self._fuzzy_matcher = FuzzyMatcher(cache, config.fuzzy_visit) if config.fuzzy_visit is not None else None
        self._fetcher = (
            FetchChannel(config, cache.snapshot.manifest, self._miss) if config.on_miss == "record" else None
        )
        self._polled: dict[str, Progress] = defaultdict(Counter)
        """How far each long poll has come, by its key."""

    async def tick(self, tick: Tick) -> Sent | None:
        self.page = tick
        if self._fetcher:
            await self._fetcher.tick(replace(tick, acting=False))
        return await self._pacer.tick(tick)

    def take_report(self) -> Report:
        if self._fetcher:
            self.report.write_error = self._fetcher.take_report().write_error
        return super().take_report()

    def close(self) -> None:
        self._pacer.close()
        if self._fetcher:
            self._fetcher.close()
        super().close()

    def watch(self, flow: http.HTTPFlow) -> None:
        """Does nothing: on replay, a request is reported as soon as it is looked up."""

    def note_outcome(self, flow: http.HTTPFlow, held_back: bool = False) -> None:
        """Reports a fetch from the live site, unless it became a miss and was reported as that."""
        if not (flow.response and MISS_HEADER in flow.response.headers):
            super().note_outcome(flow, held_back)

    def request(self, flow: http.HTTPFlow) -> None:
        request = read_request(flow)
        if request.method == "OPTIONS" and header(request.headers, "access-control-request-method"):
            return self._respond(flow, *harmless_response(request))  # a preflight; the call itself matches or misses
        if request.is_socket:
            return self._hold(flow, Socket(request, self._heartbeat, self._find_or_report))
        try:
            self._answer(flow, request)
        except NoMatch as why:
            is_fetched = self._fetcher and self._role(request) == "read"
            if not is_fetched and (find := self._later_lookup(why)):
                miss = miss_response(request, self.config.on_miss)
                self._hold(flow, Deferred(request, self._heartbeat, find, self.ms, miss))
            elif not self._fetcher:
                self._respond(flow, *self._miss(request, why))
            elif is_fetched and not self._fetcher.write_guard.may_write(request):
                super().watch(flow)
                self._fetcher.fetch(flow, why, after_writes=self._matcher.state.name != START)
            else:
                unsent = NoMatch(f"{why.reason}, and it is not fetched, since it may write", why.nearest)
                self._respond(flow, *self._miss(request, unsent))
        except InputError as error:
            self.report.damage = str(error)

    def response_head(self, flow: http.HTTPFlow) -> None:
        """Puts the recorded status and headers in place of the relay's."""
        pipe = flow.metadata.pop(_PIPE, None)
        if pipe and pipe.head and flow.response:
            if pipe.head.status != 101:
                framed = header(pipe.head.headers, "content-length") or flow.client_conn.alpn == b"h2"
                chunked: Headers = () if framed else (("Transfer-Encoding", "chunked"),)
                flow.response.status_code = pipe.head.status
                flow.response.headers = make_headers(pipe.head.headers + chunked)
                flow.response.stream = True
        elif self._fetcher:
            self._fetcher.response_head(flow)

    def message(self, flow: http.HTTPFlow, message: websocket.WebSocketMessage) -> None:
        """Does nothing: a socket's messages reach it through the relay."""

    def finished(self, flow: http.HTTPFlow) -> None:
        if self._fetcher:
            self._fetcher.finished(flow)

    def keep_up(self, request: Request) -> Match | None:
        """Follows a request that the app answers, so that what other hosts are asked is looked up in the right state.

        Returns the recording that replay would have served.
        """
        try:
            matches = self._matcher.find(request, self.ms)
        except NoMatch:
            if self._role(request) == "write":
                self._matcher.lose_track(self.ms)
            return None
        self._matcher.commit(matches, self.ms)
        return matches[0]

    def _answer(self, flow: http.HTTPFlow, request: Request) -> None:
        """Serves the request's own recording, or else those of the GraphQL queries in it. Raises NoMatch."""
        try:
            self._serve(flow, self._find(request))
        except NoMatch:
            if not (batch := regrouped(request, self._matcher, self.ms)):
                raise
            self._accept(batch.response)
            self._respond(flow, 200, batch.response.head().headers, batch.body)

    def _find(self, request: Request) -> ReplayResponse:
        """Matches the request, adds it to the state if it is a write, and reports it. Raises NoMatch."""
        ms = self.ms
        paired: list[Difference] = []
        try:
            matches = find_by_either_scheme(request, self._matcher, ms)
        except NoMatch:
            if not self._fuzzy_matcher:
                raise
            mapped, signature = self._matcher.map_request(request, self.config.fuzzy_visit)[0]
            if not (found := self._fuzzy_matcher.pair(mapped.request, signature, self.page.step)):
                raise
            entry, paired = found
            matches = [Match(mapped, signature, entry, [entry], self._matcher.state)]
            self.report.pairings.append(self._fuzzy_matcher.evidence(matches[0], paired, self.config.clock + ms / 1000))
        self._matcher.commit(matches, ms)
        response = ReplayResponse(request, ms, matches[0], self._matcher, paired)
        response.remember_ids(learning=bool(self._fuzzy_matcher))
        self._accept(response)
        return response

    def _accept(self, response: ReplayResponse) -> None:
        """Reports a match."""
        entry = response.match.entry
        grown = self._cache.manifest.grown_of(entry.exchange.visit)
        if grown and entry.exchange.visit != self._tiers.followed and grown.name not in self.report.visits:
            self.report.visits.append(grown.name)
        if self._fuzzy_matcher:
            self._fuzzy_matcher.served[entry.id] = entry
        if self._fetcher:
            self._fetcher.identity.observe(
                response.request, entry.exchange.status, entry.exchange.headers, at_start=self.page.step == 0
            )
        if entry.role == "read" and same_site(response.request.url, self.config.start_url):
            self.report.site_reads += 1
        caveat = response.caveat()
        if caveat and len(self.report.inexact) < MAX_REPORTED:
            self.report.inexact.append(caveat)
        self.note_request(response.request, entry.role, _fate(response), entry.exchange.status)

    def _role(self, request: Request) -> Role:
        return self._cache.snapshot.rules.role(request) or guess_role(
            request, self.config.start_url, acting=self.page.acting
        )

    def _miss(self, request: Request, why: NoMatch) -> MissResponse:
        """Reports a miss, and returns the response to give for it. A beacon is only counted."""
        role = self._role(request)
        if is_keepalive(request) and self.page.acting and not is_engine_io(request):
            role = "write"  # no timer was seen to send it, so it may be what the agent has typed
        if role == "beacon":
            self.report.analytics += 0 if is_keepalive(request) else 1
            self.note_request(request, role, "missed", 204)
            return harmless_response(request)
        status, headers, body = miss_response(request, self.config.on_miss)
        if len(self.report.misses) < MAX_REPORTED:
            _, signature = self._matcher.map_request(request)[0]
            miss = describe(self._cache, request, signature, role, why)
            self.report.misses.append(miss)
            if role == "read" and miss["same_site"]:
                self.report.site_reads += 1
            fate: Fate = "wrong password" if why.reason == WRONG_PASSWORD else "missed"
            is_get = request.method == "GET" and miss["same_site"]
            link_writes = is_get and get_may_write(request.url, as_page=request.is_navigation)
            self.note_request(request, "write" if link_writes else role, fate, status, is_familiar=is_familiar(miss))
        return status, headers, body

    def _serve(self, flow: http.HTTPFlow, response: ReplayResponse) -> None:
        """Sends the response: as a stream if it came over page time, and otherwise at once."""
        request = response.request
        exchange = response.match.entry.exchange
        is_asset = is_static(request, exchange.status, exchange.headers)
        may_stream = not request.is_navigation and not is_asset and exchange.body.size <= 4 * LARGEST_IN_MEMORY
        if may_stream and (stream := self._as_stream(response)):
            return self._hold(flow, stream)
        if exchange.outcome in ("failed", "unanswered"):
            self.report.failures[request.url] = f"it failed while recording too ({exchange.note or 'no answer came'})"
            return self._respond(flow, 502, (("Cache-Control", "no-store"),), b"")
        if not (ranged := range_response(request, exchange, [entry.exchange for entry in response.match.candidates])):
            raise NoMatch("this part of the file was not recorded", response.match.entry)
        status, headers, spans = ranged
        if any(span.body.size > LARGEST_IN_MEMORY for span in spans):
            return self._serve_large(flow, status, response.fit(status, headers), spans)
        body = b"".join(self._cache.body(span.body)[span.offset : span.offset + span.size] for span in spans)
        self._heartbeat.observe(body)
        # An asset may have an integrity hash, so only a script that was asked for with new values is rewritten.
        echoed = status != 206 and (not is_asset or (response.differences and "script" in media_type(headers)))
        self._respond(flow, status, response.fit(status, headers), response.fit_body(body) if echoed else body)

    def _as_stream(self, response: ReplayResponse) -> Stream | None:
        """The stream for a long poll, or for a response that came late or in pieces. None for any other."""
        entry = response.match.entry
        if entry.role == "read" and is_poll(response.request, response.match.candidates):
            return Poll(response, self._heartbeat, Pipe(), self._polled[entry.key])
        endless = entry.exchange.outcome != "complete" and media_type(entry.exchange.headers) == "text/event-stream"
        late = entry.delay or (entry.role == "read" and self._cache.state_of(entry) not in response.match.state.reached)
        return Feed(response, self._heartbeat, Pipe()) if entry.deliveries or endless or late else None

    def _serve_large(self, flow: http.HTTPFlow, status: int, headers: Headers, spans: list[Span]) -> None:
        for span in spans:  # now, while damage can still be reported
            self._cache.check_body(span.body)
        headers += (("Content-Length", str(sum(span.size for span in spans))),)
        pipe = Pipe()
        pipe.send(Head(status, headers), self._chunks(spans), None)
        self._pass_to_relay(flow, pipe)

    def _later_lookup(self, why: NoMatch) -> Find | None:
        """How to look up a request again at each tick, if it may wait for a state in which it was recorded."""
        if why.reason == REFRESH and self.config.browser and self._pacer.has_room:
            return self._patient_lookup()
        return self._find_or_report if self._matcher.is_early(why, self.ms, self.ms) else None

    def _patient_lookup(self) -> Find:
        """Reports the miss once, but never gives up. A 404 would tell the page that what it shows is gone."""
        is_reported = False

        def find(request: Request, asked_ms: int) -> ReplayResponse:
            nonlocal is_reported
            with suppress(NoMatch):
                if response := self._find(request) if is_reported else self._find_or_report(request, asked_ms):
                    return response
            is_reported = True
            raise TooEarly

        return find

    def _find_or_report(self, request: Request, asked_ms: int) -> ReplayResponse | None:
        try:
            return self._find(request)
        except NoMatch as why:
            if self._matcher.is_early(why, asked_ms, self.ms):
                raise TooEarly from None
            self._miss(request, why)
            return None

    def _chunks(self, spans: list[Span]) -> Iterator[bytes]:
        for span in spans:
            with self._cache.open_body(span.body) as body:
                body.seek(span.offset)
                for start in range(0, span.size, 1 << 18):
                    yield body.read(min(1 << 18, span.size - start))

    def _respond(self, flow: http.HTTPFlow, status: int, headers: Headers, body: bytes) -> None:
        if flow.request.method == "HEAD":
            body = b""
        elif status not in (204, 304):
            headers += (("Content-Length", str(len(body))),)
        flow.response = make_response(status, headers, body)

    def _hold(self, flow: http.HTTPFlow, stream: Stream) -> None:
        """Leaves the request open for the pacer to serve, and tells the browser not to wait for it."""
        self._pacer.add(stream)
        self._pass_to_relay(flow, stream.pipe)
        if not stream.is_socket:
            self.on_held(stream.request.url)

    def _pass_to_relay(self, flow: http.HTTPFlow, pipe: Pipe) -> None:
        """Rewrites the request so that mitmproxy fetches its response from the relay."""
        request = flow.request
        kept = [(name, value) for name, value in request.headers.fields if name.lower().startswith(b"sec-websocket")]
        upgrade = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")] if kept else []
        request.headers = http.Headers([(b"Host", b"relay"), *upgrade, *kept])
        request.raw_content = b""
        request.method, request.scheme, request.path = "GET", "http", self._relay.path_to(pipe)
        request.host, request.port = self._relay.address
        flow.metadata[_PIPE] = pipe
        flow.response = None


def _fate(response: ReplayResponse) -> Fate:
    """What became of a matched request, as rewards see it."""
    match = response.match
    if match.entry.exchange.outcome == "failed":
        return "failed"
    is_stream = response.request.is_socket or is_poll(response.request, match.candidates)
    return "other cookies" if not is_stream and may_matter(match.entry.exchange, match.cookies) else "answered"
