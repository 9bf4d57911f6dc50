"""A line that answers from a snapshot."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from mitmproxy import http, websocket

from weblica.cache.guards.writes import get_may_write
from weblica.cache.proxy.channel import MAX_REPORTED, Channel, make_headers, make_response, read_request
from weblica.cache.proxy.protocol import ChannelConfig, Report, Tick
from weblica.cache.proxy.relay import Head, Pipe, Relay
from weblica.cache.record.on_miss import FetchChannel
from weblica.cache.replay.fuzzy_matcher import FuzzyMatcher
from weblica.cache.replay.leaks import shows_unmade_write
from weblica.cache.replay.matcher import Matcher, NoMatch
from weblica.cache.replay.misses import MISS_HEADER, describe, harmless_response, is_familiar, miss_response
from weblica.cache.replay.passwords import WRONG_PASSWORD
from weblica.cache.replay.ranges import Span, range_response
from weblica.cache.replay.response import ReplayResponse
from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.cache.replay.streams import Feed, Heartbeat, Pacer, Poll, Progress, Socket, Stream, is_poll
from weblica.cache.replay.variants import may_show_other_cookies
from weblica.core.errors import InputError
from weblica.core.exchange import Headers, Request, header, media_type
from weblica.core.traffic import Difference, Fate, Inexact, Sent
from weblica.core.urls import same_site
from weblica.http.roles import guess_role, is_keepalive, is_static
from weblica.http.rules import Role

LARGEST_IN_MEMORY = 16 << 20


class ReplayChannel(Channel):
    def __init__(self, config: ChannelConfig, cache: SnapshotCache, relay: Relay) -> None:
        super().__init__(config)
        self._cache, self._relay = cache, relay
        self._matcher = Matcher(cache, config.clock, config.passwords, in_browser=bool(config.browser))
        self._heartbeat = Heartbeat()
        self._pacer = Pacer(None if config.browser == "exact" else lambda: self.ms)
        self._fuzzy_matcher = FuzzyMatcher(cache, config.lenient_visit) if config.lenient_visit is not None else None
        self._fetcher = (
            FetchChannel(config, cache.snapshot.manifest, self._miss) if config.on_miss == "record" else None
        )
        self.reaches_origin = self._fetcher is not None
        self._polled: dict[str, Progress] = defaultdict(Counter)
        self._relayed: dict[str, Pipe] = {}
        self._redirects: Counter[tuple[int, int]] = Counter()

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
        """What becomes of a request is known as soon as it is looked up."""

    def note_outcome(self, flow: http.HTTPFlow, held_back: bool = False) -> None:
        """Of a fetch. One that was turned into a miss has been noted as that."""
        if not (flow.response and MISS_HEADER in flow.response.headers):
            super().note_outcome(flow, held_back)

    def request(self, flow: http.HTTPFlow) -> None:
        request = read_request(flow)
        if request.method == "OPTIONS" and header(request.headers, "access-control-request-method"):
            return self._respond(flow, *harmless_response(request))  # the call itself then matches or misses
        if request.is_socket:
            return self._hold(flow, Socket(request, self._matcher, self._heartbeat, self._find_or_note))
        try:
            self._serve(flow, self._find(request))
        except NoMatch as why:
            if self._fetcher and self._may_fetch(self._fetcher, request):
                super().watch(flow)
                self._fetcher.fetch(flow, why, after_writes=bool(self._matcher.state.writes))
            else:
                held = NoMatch(f"{why.reason}, and it is not fetched, since it may write", why.nearest)
                self._respond(flow, *self._miss(request, held if self._fetcher else why))
        except InputError as error:
            self.report.damage = str(error)

    def response_head(self, flow: http.HTTPFlow) -> None:
        if (pipe := self._relayed.pop(flow.id, None)) and pipe.head and flow.response:
            if pipe.head.status != 101:
                framed = header(pipe.head.headers, "content-length") or flow.client_conn.alpn == b"h2"
                chunked: Headers = () if framed else (("Transfer-Encoding", "chunked"),)
                flow.response.status_code, flow.response.stream = pipe.head.status, True
                flow.response.headers = make_headers(pipe.head.headers + chunked)
        elif self._fetcher:
            self._fetcher.response_head(flow)

    def message(self, flow: http.HTTPFlow, message: websocket.WebSocketMessage) -> None:
        """The relay hears these itself."""

    def finished(self, flow: http.HTTPFlow) -> None:
        self._relayed.pop(flow.id, None)
        if self._fetcher:
            self._fetcher.finished(flow)

    def _find(self, request: Request) -> ReplayResponse:
        ms = self.ms
        paired: list[Difference] = []
        try:
            mapped, signature, match = self._matcher.find(request, ms)
        except NoMatch:
            if not self._fuzzy_matcher:
                raise
            mapped, signature = self._matcher.map_request(request, self.config.lenient_visit)[0]
            if not (found := self._fuzzy_matcher.pair(mapped.request, signature, self.page.step)):
                raise
            match, paired = found
            self.report.pairings.append(self._fuzzy_matcher.evidence(match, paired, self.config.clock + ms / 1000))
        leaks = match.entry.role == "write" and shows_unmade_write(self._cache, self._matcher.state, match.entry)
        self._matcher.commit(mapped, signature, match, ms)
        response = ReplayResponse(
            request, signature, ms, match, self._matcher, in_browser=bool(self.config.browser), paired=paired
        )
        response.remember_ids(learning=bool(self._fuzzy_matcher))
        if leaks and not self._fuzzy_matcher:
            raise NoMatch("it counts as made, but its answer shows a write that this episode has not made", match.entry)
        self._accept(response)
        return response

    def _accept(self, response: ReplayResponse) -> None:
        entry, request = response.match.entry, response.request
        if 300 <= entry.exchange.status < 400 and response.match.caveat == "stale" and entry.role == "read":
            self._redirects[entry.id, response.ms] += 1  # answers from two states can point at each other
            if self._redirects[entry.id, response.ms] > 2:
                raise NoMatch("its redirect was recorded in an earlier state, and now leads in a circle", entry)
        if self._fuzzy_matcher:
            self._fuzzy_matcher.served(entry)
        if self._fetcher:
            self._fetcher.observe(request, entry.exchange.status, entry.exchange.headers)
        self.report.site_reads += entry.role == "read" and same_site(request.url, self.config.start_url)
        caveat = response.caveat()
        if caveat and len(self.report.inexact) < MAX_REPORTED:
            self.report.inexact.append(caveat)
        self.note_request(request, entry.role, _fate(response, caveat), entry.exchange.status)

    def _role(self, request: Request) -> Role:
        return self._cache.rules.role(request) or guess_role(request, self.config.start_url, acting=self.page.acting)

    def _may_fetch(self, fetcher: FetchChannel, request: Request) -> bool:
        return self._role(request) == "read" and not fetcher.write_guard.may_write(request)

    def _miss(self, request: Request, why: NoMatch) -> tuple[int, Headers, bytes]:
        """Reports it, and returns what to answer it with."""
        if self._note_miss(request, why) == "beacon":
            return harmless_response(request)
        return miss_response(request, self.config.on_miss)

    def _note_miss(self, request: Request, why: NoMatch) -> Role:
        if (role := self._role(request)) == "beacon":
            self.report.analytics += not is_keepalive(request)
            self.note_request(request, role, "missed", 204)
        elif len(self.report.misses) < MAX_REPORTED:
            _, signature = self._matcher.map_request(request)[0]
            self.report.misses.append(miss := describe(self._cache, request, signature, role, why))
            self.report.site_reads += role == "read" and miss["same_site"]
            fate: Fate = "wrong password" if why.reason == WRONG_PASSWORD else "missed"
            status = miss_response(request, self.config.on_miss)[0]
            is_get = request.method == "GET" and miss["same_site"]
            is_order = is_get and get_may_write(request.url, as_page=request.is_navigation)
            self.note_request(request, "write" if is_order else role, fate, status, is_familiar=is_familiar(miss))
        return role

    def _serve(self, flow: http.HTTPFlow, response: ReplayResponse) -> None:
        entry, request, candidates = response.match.entry, response.request, response.match.candidates
        exchange = entry.exchange
        asset = is_static(request, exchange.status, exchange.headers)
        if not request.is_navigation and not asset and exchange.body.size <= 4 * LARGEST_IN_MEMORY:
            if entry.role == "read" and is_poll(request, candidates):
                return self._hold(flow, Poll(response, self._heartbeat, self._polled[entry.key]))
            endless = exchange.outcome != "complete" and media_type(exchange.headers) == "text/event-stream"
            late = entry.delay or not self._matcher.state.has(self._cache.state_of(entry)) and entry.role == "read"
            if entry.deliveries or endless or late:
                return self._hold(flow, Feed(response, self._heartbeat))
        if exchange.outcome in ("failed", "unanswered"):
            self.report.failures[request.url] = f"it failed while recording too ({exchange.note or 'no answer came'})"
            return self._respond(flow, 502, (("Cache-Control", "no-store"),), b"")
        if not (ranged := range_response(request, exchange, [candidate.exchange for candidate in candidates])):
            raise NoMatch("this part of the file was not recorded", entry)
        status, headers, spans = ranged
        size = sum(span.size for span in spans)
        if any(span.body.size > LARGEST_IN_MEMORY for span in spans):
            for span in spans:  # now, while damage can still be reported
                self._cache.snapshot.check_body(span.body)
            pipe = Pipe()
            for item in (
                Head(status, (*response.fit(status, headers), ("Content-Length", str(size)))),
                self._chunks(spans),
                None,
            ):
                pipe.send(item)
            return self._pass_to_relay(flow, pipe)
        body = b"".join(self._cache.body(span.body)[span.offset : span.offset + span.size] for span in spans)
        self._heartbeat.observe(body)
        # An asset may be held to a hash, so only a script that was asked for with new values is rewritten.
        echoed = status != 206 and (not asset or (response.differences and "script" in media_type(headers)))
        self._respond(flow, status, response.fit(status, headers), response.echo.body(body) if echoed else body)

    def _find_or_note(self, request: Request) -> ReplayResponse | None:
        try:
            return self._find(request)
        except NoMatch as why:
            self._note_miss(request, why)
            return None

    def _chunks(self, spans: list[Span]) -> Iterator[bytes]:
        for span in spans:
            with self._cache.snapshot.open_body(span.body) as body:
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
        self._pacer.add(stream)
        self._pass_to_relay(flow, stream.pipe)
        if not stream.socket:
            self.on_held(stream.url)

    def _pass_to_relay(self, flow: http.HTTPFlow, pipe: Pipe) -> None:
        request = flow.request
        kept = [(name, value) for name, value in request.headers.fields if name.lower().startswith(b"sec-websocket")]
        upgrade = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")] if kept else []
        request.headers, request.raw_content = http.Headers([(b"Host", b"relay"), *upgrade, *kept]), b""
        request.method, request.scheme, request.path = "GET", "http", self._relay.path_to(pipe)
        request.host, request.port = self._relay.address
        self._relayed[flow.id], flow.response = pipe, None


def _fate(response: ReplayResponse, caveat: Inexact | None) -> Fate:
    exchange = response.match.entry.exchange
    if exchange.outcome == "failed":
        return "failed"
    if not caveat or caveat["why"] == "rule":
        return "answered"
    if response.request.is_socket or is_poll(
        response.request, response.match.candidates
    ):  # its news waits for its own state
        return "answered"
    if caveat["why"] == "stale":
        return "stale"
    return "other cookies" if may_show_other_cookies(response.request, exchange) else "answered"
