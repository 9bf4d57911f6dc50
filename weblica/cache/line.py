"""What recording and replaying lines share: a clock, a report, and the translation from and to mitmproxy's types."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from mitmproxy import http, websocket
from mitmproxy.net.http import url as urls

from weblica.cache.fence import PRIVATE, Fence
from weblica.cache.protocol import LineSetup, Report, Tick
from weblica.core.exchange import Headers, Request, well_formed, without
from weblica.core.traffic import Refusal, Sent, SentRequest
from weblica.snapshots.fields import request_fields

HOP_BY_HOP = ("connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "transfer-encoding")


class LineBase(ABC):
    reaches_origin = False

    def __init__(self, setup: LineSetup) -> None:
        self.setup, self.report, self.closed = setup, Report(), False
        self.on_held: Callable[[str], None] = lambda url: None
        self.page = Tick()
        self.fence = Fence(setup.start_url) if setup.guards and not setup.guards.allow_private else None
        self._opened = time.monotonic()

    @property
    def ms(self) -> int:
        """Page time. Only an exact browser has a clock of its own."""
        return self.page.ms if self.setup.browser == "exact" else round(1000 * (time.monotonic() - self._opened))

    async def tick(self, tick: Tick) -> Sent | None:
        self.page = tick
        return None

    def take_report(self) -> Report:
        report, self.report = self.report, Report()
        return report

    def watch(self, flow: http.HTTPFlow) -> None:
        if flow.request.method in self.setup.watched:
            request = read_request(flow)
            fields = tuple((name, value.encode(errors="replace").decode()) for name, value in request_fields(request))
            self.report.requests.append(SentRequest(request.method, request.url, fields))

    def note_private(self, request: Request) -> None:
        self.report.failures[request.url] = PRIVATE
        self.report.refused.append(Refusal(method=request.method, url=request.url, why="private"))

    def close(self) -> None:
        self.closed = True

    @abstractmethod
    def request(self, flow: http.HTTPFlow) -> None:
        """Replaces the refusal in `flow.response` with an answer, or with None to let the request go on."""

    @abstractmethod
    def response_head(self, flow: http.HTTPFlow) -> None: ...

    @abstractmethod
    def message(self, flow: http.HTTPFlow, message: websocket.WebSocketMessage) -> None: ...

    @abstractmethod
    def finished(self, flow: http.HTTPFlow) -> None: ...


def read_headers(headers: http.Headers) -> Headers:
    """As a browser reads them. A length counts for nothing beside a transfer coding."""
    pairs = (well_formed(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers.fields)
    return without(tuple(filter(None, pairs)), *HOP_BY_HOP, *["content-length"] * ("transfer-encoding" in headers))


def make_headers(headers: Headers) -> http.Headers:
    return http.Headers([(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers])


def read_request(flow: http.HTTPFlow) -> Request:
    request = flow.request
    host = request.pretty_host.encode("idna").decode()
    authority = urls.hostport(request.scheme, f"[{host}]" if ":" in host else host, request.port)
    path = "".join(chr(byte) if 32 < byte < 127 else f"%{byte:02X}" for byte in request.data.path)
    body, headers = request.get_content(strict=False) or b"", read_headers(request.headers)
    if body != request.raw_content:
        headers = without(headers, "content-encoding", "content-length")
    return Request(request.method, f"{request.scheme}://{authority}{path}", headers, body)


def make_response(status: int, headers: Headers, body: bytes) -> http.Response:
    response = http.Response.make(status)
    response.headers, response.raw_content = make_headers(headers), body
    return response
