"""The channel to the live web, which records every exchange as it passes, within limits on the size of bodies."""

import errno
import itertools
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

from mitmproxy import ctx, http, websocket
from mitmproxy.proxy import layer
from mitmproxy.proxy.layers.http import HttpStream

from weblica.cache.guards.private_addresses import PRIVATE
from weblica.cache.guards.writes import ReadLog, Verdict, WriteGuard
from weblica.cache.proxy.channel import Channel, make_headers, make_response, read_headers, read_request
from weblica.cache.proxy.protocol import ChannelConfig, Tick
from weblica.cache.replay.headers import for_browser
from weblica.core.exchange import Exchange, Headers, Moment, Outcome, Piece, Request, header, media_type, without
from weblica.core.traffic import Refusal, Sent
from weblica.core.urls import host_of, is_at_app, is_at_origin
from weblica.http.content_encoding import ContentDecoder, TooLarge
from weblica.http.roles import is_analytics
from weblica.snapshots.format.spool import BodyWriter, Spool

MAX_UNSIZED_BYTES = 128 << 20
"""The limit for a response without a `Content-Length`."""
MAX_SIZED_BYTES = 8 << 30
MAX_REQUEST_BYTES = 256 << 20
_PACKING_RATIO = 10
MAX_STREAM_BYTES = 64 << 20
MAX_PIECES = 50_000
SLOW_MS = 2000
"""On a real clock every response takes a while. Only one slower than this is replayed with its delay."""
_RESENT_ON = (408, 421)
"""Chromium sends a request again, unasked, when it gets one of these statuses."""


@dataclass
class PendingExchange:
    """An exchange whose response has not yet ended."""

    request: Request
    asked: Moment
    is_read: bool
    answered: Moment | None = None
    status: int = 0
    headers: Headers = ()
    body: BodyWriter | None = None
    decoder: ContentDecoder = field(default_factory=lambda: ContentDecoder(""))
    rewrite: Callable[[bytes, bool], bytes] | None = None
    """Changes each decoded chunk, and is told whether it is the last."""
    pieces: list[Piece] = field(default_factory=list)
    overflowed: bool = False
    note: str = ""


class RecordChannel(Channel):
    """Lets through the requests that the guards allow, and writes each exchange to the spool if it has one."""

    def __init__(self, config: ChannelConfig) -> None:
        super().__init__(config)
        self._spool = Spool(config.spool) if config.spool else None
        self._orders = itertools.count()
        self._pending: dict[str, PendingExchange] = {}
        self.write_guard = WriteGuard(config.start_url)
        self._has_opened_page = False

    async def tick(self, tick: Tick) -> Sent | None:
        self.write_guard.follow(tick.trigger)
        return await super().tick(tick)

    def request(self, flow: http.HTTPFlow) -> None:
        if self._spool and flow.request.method == "GET":  # a response is stored whole, never as a 304
            for name in ("if-none-match", "if-modified-since", "if-range"):
                flow.request.headers.pop(name, None)
        request = read_request(flow)
        verdict = self.write_guard.judge(request)
        if not self._admits(request, verdict):
            # A 204 leaves a page as it is, but a script would take it for done.
            status = 204 if request.is_navigation or is_analytics(request, self.config.start_url) else 403
            flow.response = make_response(status, (("Content-Length", "0"),), b"")
            return
        if self.config.guards:
            host = host_of(request.url)
            self.report.sent[host] = self.report.sent.get(host, 0) + 1
        if "accept-encoding" in flow.request.headers:  # not the dictionary codings, which only the browser could undo
            flow.request.headers["accept-encoding"] = re.sub(r",\s*dc[bz]", "", flow.request.headers["accept-encoding"])
        if request.is_navigation:
            self._has_opened_page = True
            self.report.repeatable[request.url] = request.method == "GET" and verdict == "read"
        if is_at_origin(request.url, self.config.start_url):
            flow.request.headers.update(self.config.headers)
        self._pending[flow.id] = PendingExchange(request, self._moment(), verdict == "read")
        flow.response = None

    def response_head(self, flow: http.HTTPFlow) -> None:
        """Notes the status and headers, and streams the body to the page through `_tap`."""
        pending = self._pending.get(flow.id)
        if not pending or not (response := flow.response):
            return
        if response.status_code == 407:  # it is not the site that answered
            problem = "the upstream proxy refused the request: 407"
            self.report.failures[pending.request.url] = problem
            response.status_code = 502
            return self._store(self._pending.pop(flow.id), "failed", problem)
        pending.answered = self._moment()
        pending.status = response.status_code
        pending.headers = without(read_headers(response.headers), "alt-svc")
        if response.status_code == 101:
            return
        if response.status_code in _RESENT_ON and not pending.is_read and self.config.browser:
            response.status_code = 400
        limit = _most_bytes(pending.headers)
        has_body = pending.request.method != "HEAD" and response.status_code not in (204, 304)
        if has_body and response.status_code != 206:
            pending.decoder = ContentDecoder(header(pending.headers, "content-encoding"), MAX_UNSIZED_BYTES)
            if pending.decoder.understood and header(pending.headers, "content-encoding"):
                pending.headers = without(pending.headers, "content-encoding", "content-length")
        self._prepare(pending)
        headers = (
            for_browser(pending.request, pending.status, pending.headers) if self.config.browser else pending.headers
        )
        knows_chunks = flow.request.http_version == "HTTP/1.1" and response.http_version != "HTTP/1.0"
        if has_body and not header(headers, "content-length") and knows_chunks:
            headers += (("Transfer-Encoding", "chunked"),)
        if "close" in response.headers.get("connection", "").lower():
            headers += (("Connection", "close"),)  # or mitmproxy would send the next request on a dying connection
        response.headers = make_headers(headers)
        response.stream = self._tap(flow, pending, limit)

    def message(self, flow: http.HTTPFlow, message: websocket.WebSocketMessage) -> None:
        if not (pending := self._pending.get(flow.id)):
            return
        if message.from_client:
            message.dropped = True  # first, since mitmproxy sends it on if this hook raises
            sent = Request("SEND", pending.request.url, (), message.content)
            verdict = self.write_guard.judge(sent)
            message.dropped = not self._admits(sent, verdict)
            if message.dropped and verdict == "write":
                self.note_request(sent, "write", "held back", 0)
        if not message.dropped:
            self._keep(pending, message.content, "text" if message.is_text else "binary", message.from_client)

    def finished(self, flow: http.HTTPFlow) -> None:
        if not (pending := self._pending.pop(flow.id, None)):
            return
        if flow.websocket and flow.websocket.closed_by_client is False:
            self._keep(pending, b"", "close")
        problem = flow.error.msg if flow.error else ""
        if pending.answered:
            outcome: Outcome = "cut" if problem or pending.overflowed else "complete"
            self._store(pending, outcome, pending.note or pending.decoder.problem)
        elif PRIVATE in problem:
            self.note_private(pending.request)
        elif re.search(
            "client disconnected|cancelled|stream reset by client|connection killed", problem, re.IGNORECASE
        ):
            self._store(pending, "unanswered")
        else:
            self.report.failures[pending.request.url] = problem
            self._store(pending, "failed", problem)

    def close(self) -> None:
        for pending in self._pending.values():
            self._store(pending, "cut" if pending.answered else "unanswered", pending.note)
            pending.overflowed = True  # chunks may still come, but have nowhere to go
        self._pending.clear()
        super().close()

    def _prepare(self, pending: PendingExchange) -> None:
        """Lets a subclass change a response before it is passed on and stored."""

    def _admits(self, request: Request, verdict: Verdict) -> bool:
        """Whether the request may be sent. A refusal is reported."""
        guards = self.config.guards
        writes = "none" if guards and not guards.allow_writes else self.page.writes
        is_start = request.is_navigation and request.method == "GET" and not self._has_opened_page
        is_given = is_start and self.page.trigger.kind == "start"  # the user named this address
        is_own = is_at_app(request.url, self.config.start_url)
        if verdict != "read" and (writes == "none" or (writes == "own" and not is_own)) and not is_given:
            self._refuse(request, verdict)
            return False
        if verdict == "write" and writes == "new" and self.write_guard.has_sent(request):
            self._refuse(request, "repeat")
            return False
        self.write_guard.note_sent(request, verdict)
        return True

    def _refuse(self, request: Request, why: Literal["write", "beacon", "repeat"]) -> None:
        self.report.refused.append(Refusal(method=request.method, url=request.url, why=why))

    def _moment(self) -> Moment:
        return Moment(next(self._orders), self.page.step, self.ms, self.page.acting)

    def _tap(self, flow: http.HTTPFlow, pending: PendingExchange, limit: float) -> Callable[[bytes], list[bytes]]:
        """A `response.stream` function that decodes each chunk, stores it and passes it on, up to `limit` bytes."""
        received = passed = 0

        def tap(chunk: bytes) -> list[bytes]:
            nonlocal received, passed
            if pending.note:  # it has been cut, and this was on its way
                return []
            try:
                plain = pending.decoder.feed(chunk)
            except TooLarge:
                self._cut(flow, pending, MAX_UNSIZED_BYTES)
                return []
            received += len(chunk)
            passed += len(plain)
            if max(received, passed) > limit:
                self._cut(flow, pending, limit)
                return []
            if pending.rewrite:
                plain = pending.rewrite(plain, not chunk)
            if plain:
                self._keep(pending, plain, "chunk")
            return [plain] if plain else []  # an empty chunk would end a chunked body

        return tap

    def _cut(self, flow: http.HTTPFlow, pending: PendingExchange, limit: float) -> None:
        pending.overflowed = True
        pending.note = f"its body goes on past {int(limit) >> 20} MB, so it was cut short"
        _hang_up(flow)

    def _keep(
        self,
        pending: PendingExchange,
        data: bytes,
        kind: Literal["chunk", "text", "binary", "close"],
        from_page: bool = False,
    ) -> None:
        """Appends a chunk or a message to the stored body, and notes when it came if the body has no fixed length."""
        if not self._spool or pending.overflowed:
            return
        endless = kind != "chunk" or media_type(pending.headers) == "text/event-stream"
        if endless and pending.body and (pending.body.size > MAX_STREAM_BYTES or len(pending.pieces) >= MAX_PIECES):
            pending.overflowed = True
            return
        with self._writing():
            pending.body = pending.body or self._spool.new_body()
            pending.body.write(data)
        if endless or not header(pending.headers, "content-length"):
            size = len(data)
            moment = self._moment()
            last = pending.pieces[-1] if pending.pieces else None
            if last and not endless and (last.moment.ms == moment.ms or len(pending.pieces) >= MAX_PIECES):
                size += pending.pieces.pop().size
            pending.pieces.append(Piece(size, moment, kind, from_page))

    def _store(self, pending: PendingExchange, outcome: Outcome, note: str = "") -> None:
        """Writes the exchange to the spool. A prompt response is stored as if it had come at once and whole."""
        if not self._spool:
            return
        answered = pending.answered or self._moment()
        pieces = tuple(pending.pieces)
        took = (pieces[-1].moment if pieces else answered).ms - pending.asked.ms
        streaming = pending.status == 101 or media_type(pending.headers) == "text/event-stream"
        left_open = outcome == "cut" and self.ms > answered.ms and not header(pending.headers, "content-length")
        if not streaming and not left_open and took <= (0 if self.config.browser == "exact" else SLOW_MS):
            answered = replace(pending.asked, order=answered.order)
            pieces = ()
        with self._writing():
            exchange = Exchange(
                request=pending.request,
                status=pending.status,
                headers=pending.headers,
                body=(pending.body or self._spool.new_body()).finish(),
                visit=self.config.visit,
                asked=pending.asked,
                answered=answered,
                pieces=pieces,
                outcome=outcome,
                note=note,
            )
            if pending.is_read:
                ReadLog(self._spool.folder).add(exchange)
            self._add_to_spool(self._spool, exchange)

    def _add_to_spool(self, spool: Spool, exchange: Exchange) -> None:
        spool.add(exchange)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Reports a failed write, and stops recording. mitmproxy would swallow the error and leave a silent gap."""
        try:
            yield
        except OSError as error:
            self._spool = None
            self.report.write_error = error.errno or errno.EIO


def _most_bytes(headers: Headers) -> float:
    """The decoded size at which a response is cut. An event stream is never cut; only its recording ends."""
    length = header(headers, "content-length")
    is_packed = bool(header(headers, "content-encoding"))
    if media_type(headers) == "text/event-stream" and not is_packed:
        return math.inf
    if not length.isdecimal() or int(length[:20]) > MAX_SIZED_BYTES:
        return MAX_UNSIZED_BYTES
    promised = int(length) * (_PACKING_RATIO if is_packed else 1)
    return min(max(promised, MAX_UNSIZED_BYTES), MAX_SIZED_BYTES)


def _hang_up(flow: http.HTTPFlow) -> None:
    """Closes the connection to the origin. mitmproxy heeds `flow.kill` only when a streamed body has ended."""
    handler = ctx.master.addons.get("proxyserver").connections.get(flow.client_conn.id)  # type: ignore[no-untyped-call]
    if handler and flow.server_conn in handler.transports:
        handler.close_connection(flow.server_conn)


def limit_requests() -> None:
    """Limits request bodies, which mitmproxy holds in memory. Its own option would also refuse streamed downloads."""
    ctx.options.body_size_limit = str(MAX_REQUEST_BYTES)
    HttpStream.check_body_size = _check_requests_only  # type: ignore[method-assign]


_check_body_size = HttpStream.check_body_size


def _check_requests_only(self: HttpStream, request: bool) -> layer.CommandGenerator[bool]:
    return request and (yield from _check_body_size(self, request))
