"""A line to the live web. With a spool, it keeps every exchange as it passes."""

import errno
import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from mitmproxy import http, websocket

from weblica.cache.fence import PRIVATE
from weblica.cache.heads import for_browser
from weblica.cache.line import LineBase, make_headers, make_response, read_headers, read_request
from weblica.cache.protocol import LineSetup
from weblica.cache.restraint import explorer_writes, kept_from_agent
from weblica.core.exchange import Exchange, Headers, Moment, Outcome, Piece, Request, header, media_type, without
from weblica.core.traffic import Refusal
from weblica.core.urls import host_of, same_site
from weblica.snapshots.decoding import Decoder
from weblica.snapshots.spool import BodyWriter, Spool

MAX_STREAM_BYTES = 64 << 20
MAX_PIECES = 50_000
SLOW_MS = 2000
"""On a wall clock every answer takes a while. Only one slower than this is replayed with its delay."""


@dataclass
class _Passing:
    request: Request
    asked: Moment
    answered: Moment | None = None
    status: int = 0
    headers: Headers = ()
    body: BodyWriter | None = None
    decoder: Decoder = field(default_factory=lambda: Decoder(""))
    pieces: list[Piece] = field(default_factory=list)
    overflowed: bool = False


class Recording(LineBase):
    reaches_origin = True

    def __init__(self, setup: LineSetup) -> None:
        super().__init__(setup)
        self._spool = Spool(setup.spool) if setup.spool else None
        self._orders = itertools.count()
        self._passing: dict[str, _Passing] = {}

    def request(self, flow: http.HTTPFlow) -> None:
        if self._spool:  # an answer is stored whole, never as "you have it already"
            for name in ("if-none-match", "if-modified-since", "if-range") if flow.request.method == "GET" else ():
                flow.request.headers.pop(name, None)
        request = read_request(flow)
        if status := self._refusal(request):
            flow.response = make_response(status, (("Content-Length", "0"),), b"")
            return
        if self.setup.guards:
            host = host_of(request.url)
            self.report.sent[host] = self.report.sent.get(host, 0) + 1
        if "accept-encoding" in flow.request.headers:  # not the dictionary codings, which only the browser could undo
            flow.request.headers["accept-encoding"] = re.sub(r",\s*dc[bz]", "", flow.request.headers["accept-encoding"])
        if same_site(request.url, self.setup.start_url):
            flow.request.headers.update(self.setup.headers)
        self._passing[flow.id] = _Passing(request, self._moment())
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
        has_body = passing.request.method != "HEAD" and response.status_code not in (204, 304)
        if has_body and response.status_code != 206:
            passing.decoder = Decoder(header(passing.headers, "content-encoding"))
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
        response.stream = self._tap(passing)

    def message(self, flow: http.HTTPFlow, message: websocket.WebSocketMessage) -> None:
        if not (passing := self._passing.get(flow.id)):
            return
        if message.from_client:
            message.dropped = True  # first, since mitmproxy sends it on if this hook raises
            message.dropped = bool(self._refusal(Request("SEND", passing.request.url, (), message.content)))
        if not message.dropped:
            self._keep(passing, message.content, "text" if message.is_text else "binary", message.from_client)

    def finished(self, flow: http.HTTPFlow) -> None:
        if not (passing := self._passing.pop(flow.id, None)):
            return
        if flow.websocket and flow.websocket.closed_by_client is False:
            self._keep(passing, b"", "close")
        problem = flow.error.msg if flow.error else ""
        if passing.answered:
            self._store(passing, "cut" if problem or passing.overflowed else "complete", passing.decoder.problem)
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
            self._store(passing, "cut" if passing.answered else "unanswered")
            passing.overflowed = True  # chunks may still come, but have nowhere to go
        self._passing.clear()
        super().close()

    def _refusal(self, request: Request) -> int | None:
        """The status with which to answer a request that must not be sent. A 204 leaves the page as it is."""
        guards, start = self.setup.guards, self.setup.start_url
        if guards and not guards.allow_writes and (kept := kept_from_agent(request, start, self.page)):
            if kept == "write":
                self.report.refused.append(Refusal(method=request.method, url=request.url, why="write"))
            return 204 if kept == "beacon" or request.is_navigation else 403  # no script must take it for done
        return 204 if self.page.read_only and explorer_writes(request, start, self.page) else None

    def _moment(self) -> Moment:
        return Moment(next(self._orders), self.page.step, self.ms, self.page.acting)

    def _tap(self, passing: _Passing) -> Callable[[bytes], list[bytes]]:
        def tap(chunk: bytes) -> list[bytes]:
            if plain := passing.decoder.feed(chunk):
                self._keep(passing, plain, "chunk")
            return [plain] if plain else []  # an empty chunk would end a chunked body

        return tap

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
            self._file(Exchange(request, status, headers, body, visit, asked, answered, pieces, outcome, note))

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
