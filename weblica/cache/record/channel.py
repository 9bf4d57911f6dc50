"""A line to the live web. With a spool, it keeps every exchange as it passes."""

import errno
import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from mitmproxy import http, websocket

from weblica.cache.guards.private_addresses import PRIVATE
from weblica.cache.guards.writes import ReadLog, Verdict, WriteGuard
from weblica.cache.proxy.channel import Channel, make_headers, make_response, read_headers, read_request
from weblica.cache.proxy.protocol import ChannelConfig, Tick
from weblica.cache.record import limits
from weblica.cache.replay.headers import for_browser
from weblica.core.exchange import Exchange, Headers, Moment, Outcome, Piece, Request, header, media_type, without
from weblica.core.traffic import Refusal, Sent
from weblica.core.urls import host_of, is_at_origin
from weblica.http.content_encoding import ContentDecoder, TooLarge
from weblica.http.roles import is_analytics
from weblica.snapshots.format.spool import BodyWriter, Spool

MAX_STREAM_BYTES = 64 << 20
MAX_PIECES = 50_000
SLOW_MS = 2000
"""On a wall clock every answer takes a while. Only one slower than this is replayed with its delay."""
_RESENT_ON = (408, 421)
"""Chromium sends a request again, unasked, when it gets one of these statuses."""


@dataclass
class _Passing:
    request: Request
    asked: Moment
    is_read: bool
    answered: Moment | None = None
    status: int = 0
    headers: Headers = ()
    body: BodyWriter | None = None
    decoder: ContentDecoder = field(default_factory=lambda: ContentDecoder(""))
    pieces: list[Piece] = field(default_factory=list)
    overflowed: bool = False
    note: str = ""


class RecordChannel(Channel):
    reaches_origin = True

    def __init__(self, setup: ChannelConfig) -> None:
        super().__init__(setup)
        self._spool = Spool(setup.spool) if setup.spool else None
        self._orders = itertools.count()
        self._passing: dict[str, _Passing] = {}
        self.guard = WriteGuard(setup.start_url)
        self._has_opened_page = False

    async def tick(self, tick: Tick) -> Sent | None:
        self.guard.follow(tick.trigger)
        return await super().tick(tick)

    def request(self, flow: http.HTTPFlow) -> None:
        if self._spool:  # an answer is stored whole, never as "you have it already"
            for name in ("if-none-match", "if-modified-since", "if-range") if flow.request.method == "GET" else ():
                flow.request.headers.pop(name, None)
        request = read_request(flow)
        verdict = self.guard.judge(request)
        if not self._admits(request, verdict):
            # A 204 leaves a page as it is, but a script would take it for done.
            status = 204 if request.is_navigation or is_analytics(request, self.setup.start_url) else 403
            flow.response = make_response(status, (("Content-Length", "0"),), b"")
            return
        if self.setup.guards:
            host = host_of(request.url)
            self.report.sent[host] = self.report.sent.get(host, 0) + 1
        if "accept-encoding" in flow.request.headers:  # not the dictionary codings, which only the browser could undo
            flow.request.headers["accept-encoding"] = re.sub(r",\s*dc[bz]", "", flow.request.headers["accept-encoding"])
        if request.is_navigation:
            self._has_opened_page = True
            self.report.repeatable[request.url] = request.method == "GET" and verdict == "read"
        if is_at_origin(request.url, self.setup.start_url):
            flow.request.headers.update(self.setup.headers)
        self._passing[flow.id] = _Passing(request, self._moment(), verdict == "read")
        flow.response = None

    def response_head(self, flow: http.HTTPFlow) -> None:
        passing, response = self._passing.get(flow.id), flow.response
        if not passing or not response:
            return
        if response.status_code == 407:  # it is not the site that answered
            self.report.failures[passing.request.url] = problem = "the upstream proxy refused the request: 407"
            response.status_code = 502
            return self._store(self._passing.pop(flow.id), "failed", problem)
        passing.answered, passing.status = self._moment(), response.status_code
        passing.headers = without(read_headers(response.headers), "alt-svc")
        if response.status_code == 101:
            return
        if response.status_code in _RESENT_ON and not passing.is_read and self.setup.browser:
            response.status_code = 400
        most = limits.most_bytes(passing.headers)
        has_body = passing.request.method != "HEAD" and response.status_code not in (204, 304)
        if has_body and response.status_code != 206:
            passing.decoder = ContentDecoder(header(passing.headers, "content-encoding"), limits.MAX_UNSIZED_BYTES)
            if passing.decoder.understood and header(passing.headers, "content-encoding"):
                passing.headers = without(passing.headers, "content-encoding", "content-length")
        headers = (
            for_browser(passing.request, passing.status, passing.headers) if self.setup.browser else passing.headers
        )
        if has_body and not header(headers, "content-length") and flow.request.http_version == "HTTP/1.1":
            headers += (("Transfer-Encoding", "chunked"),)
        if "close" in response.headers.get("connection", "").lower():
            headers += (("Connection", "close"),)  # or mitmproxy would send the next request on a dying connection
        response.headers = make_headers(headers)
        response.stream = self._tap(flow, passing, most)

    def message(self, flow: http.HTTPFlow, message: websocket.WebSocketMessage) -> None:
        if not (passing := self._passing.get(flow.id)):
            return
        if message.from_client:
            message.dropped = True  # first, since mitmproxy sends it on if this hook raises
            sent = Request("SEND", passing.request.url, (), message.content)
            verdict = self.guard.judge(sent)
            message.dropped = not self._admits(sent, verdict)
            if message.dropped and verdict == "write":
                self.note_request(sent, "write", "held back", 0)
        if not message.dropped:
            self._keep(passing, message.content, "text" if message.is_text else "binary", message.from_client)

    def finished(self, flow: http.HTTPFlow) -> None:
        if not (passing := self._passing.pop(flow.id, None)):
            return
        if flow.websocket and flow.websocket.closed_by_client is False:
            self._keep(passing, b"", "close")
        problem = flow.error.msg if flow.error else ""
        if passing.answered:
            outcome: Outcome = "cut" if problem or passing.overflowed else "complete"
            self._store(passing, outcome, passing.note or passing.decoder.problem)
        elif PRIVATE in problem:
            self.note_private(passing.request)
        elif re.search(
            "client disconnected|cancelled|stream reset by client|connection killed", problem, re.IGNORECASE
        ):
            self._store(passing, "unanswered")
        else:
            self.report.failures[passing.request.url] = problem
            self._store(passing, "failed", problem)

    def close(self) -> None:
        for passing in self._passing.values():
            self._store(passing, "cut" if passing.answered else "unanswered", passing.note)
            passing.overflowed = True  # chunks may still come, but have nowhere to go
        self._passing.clear()
        super().close()

    def _admits(self, request: Request, verdict: Verdict) -> bool:
        """Whether to send it. If not, that is reported."""
        guards = self.setup.guards
        writes = "none" if guards and not guards.allow_writes else self.page.writes
        is_start = request.is_navigation and request.method == "GET" and not self._has_opened_page
        is_given = is_start and self.page.trigger.kind == "start"  # the user named this address
        if verdict != "read" and writes == "none" and not is_given:
            self._refuse(request, verdict)
            return False
        if verdict == "write" and writes == "new" and self.guard.has_sent(request):
            self._refuse(request, "repeat")
            return False
        self.guard.note_sent(request, verdict)
        return True

    def _refuse(self, request: Request, why: Literal["write", "beacon", "repeat"]) -> None:
        self.report.refused.append(Refusal(method=request.method, url=request.url, why=why))

    def _moment(self) -> Moment:
        return Moment(next(self._orders), self.page.step, self.ms, self.page.acting)

    def _tap(self, flow: http.HTTPFlow, passing: _Passing, most: float) -> Callable[[bytes], list[bytes]]:
        received = passed = 0

        def tap(chunk: bytes) -> list[bytes]:
            nonlocal received, passed
            if passing.note:  # it has been cut, and this was on its way
                return []
            try:
                plain = passing.decoder.feed(chunk)
            except TooLarge:
                self._cut(flow, passing, limits.MAX_UNSIZED_BYTES)
                return []
            received, passed = received + len(chunk), passed + len(plain)
            if max(received, passed) > most:
                self._cut(flow, passing, most)
                return []
            if plain:
                self._keep(passing, plain, "chunk")
            return [plain] if plain else []  # an empty chunk would end a chunked body

        return tap

    def _cut(self, flow: http.HTTPFlow, passing: _Passing, most: float) -> None:
        passing.overflowed, passing.note = True, f"its body goes on past {int(most) >> 20} MB, so it was cut short"
        limits.hang_up(flow)

    def _keep(
        self, passing: _Passing, data: bytes, kind: Literal["chunk", "text", "binary", "close"], from_page: bool = False
    ) -> None:
        if not self._spool or passing.overflowed:
            return
        endless = kind != "chunk" or media_type(passing.headers) == "text/event-stream"
        if endless and passing.body and (passing.body.size > MAX_STREAM_BYTES or len(passing.pieces) >= MAX_PIECES):
            passing.overflowed = True
            return
        with self._writing():
            passing.body = passing.body or self._spool.new_body()
            passing.body.write(data)
        if endless or not header(passing.headers, "content-length"):
            size, moment = len(data), self._moment()
            last = passing.pieces[-1] if passing.pieces else None
            if last and not endless and (last.moment.ms == moment.ms or len(passing.pieces) >= MAX_PIECES):
                size += passing.pieces.pop().size
            passing.pieces.append(Piece(size, moment, kind, from_page))

    def _store(self, passing: _Passing, outcome: Outcome, note: str = "") -> None:
        if not self._spool:
            return
        request, asked, pieces = passing.request, passing.asked, tuple(passing.pieces)
        answered = passing.answered or self._moment()
        took = (pieces[-1].moment if pieces else answered).ms - asked.ms
        streaming = passing.status == 101 or media_type(passing.headers) == "text/event-stream"
        left_open = outcome == "cut" and self.ms > answered.ms and not header(passing.headers, "content-length")
        if not streaming and not left_open and took <= (0 if self.setup.browser == "exact" else SLOW_MS):
            answered, pieces = Moment(answered.order, asked.step, asked.ms, asked.acting), ()
        visit, status, headers = self.setup.visit, passing.status, passing.headers
        with self._writing():
            body = (passing.body or self._spool.new_body()).finish()
            exchange = Exchange(request, status, headers, body, visit, asked, answered, pieces, outcome, note)
            if passing.is_read:
                ReadLog(self._spool.folder).add(exchange)
            self._file(exchange)

    def _file(self, exchange: Exchange) -> None:
        assert self._spool
        self._spool.add(exchange)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """mitmproxy would swallow the error, and the snapshot would lack an answer without anyone knowing."""
        try:
            yield
        except OSError as error:
            self._spool, self.report.write_error = None, error.errno or errno.EIO
