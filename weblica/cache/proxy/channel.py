"""The base class of channels, and the conversions between mitmproxy's types and ours."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal
from urllib.parse import quote

from mitmproxy import http, websocket
from mitmproxy.net.http import url as urls

from weblica.cache.guards.private_addresses import PRIVATE, PrivateAddressGuard
from weblica.cache.proxy.protocol import ChannelConfig, Report, Tick
from weblica.core.exchange import Headers, Request, header, well_formed, without
from weblica.core.traffic import Fate, Refusal, Sent, SentRequest
from weblica.core.urls import same_site
from weblica.http.fields import Field, request_fields
from weblica.http.intent import is_asset
from weblica.http.roles import guess_role, records_consent
from weblica.http.rules import Role
from weblica.http.spellings import to_bytes

HOP_BY_HOP = ("connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "transfer-encoding")
MAX_REPORTED = 10_000

_WATCHED = "weblica.watched"


class Channel(ABC):
    """One episode's port on the proxy, with its clock and its report.

    `RouterAddon` calls `request`, `response_head`, `message` and `finished` from the mitmproxy hooks of that port.
    """

    def __init__(self, config: ChannelConfig) -> None:
        self.config = config
        self.reaches_origin = not config.snapshot or config.on_miss == "record" or bool(config.app_port)
        self.ports: dict[int, int] = {}
        """By the port that is asked for, the one to connect to."""
        self.report = Report()
        self.closed = False
        self.on_held: Callable[[str], None] = lambda url: None
        self.page = Tick()
        """The page's state at the latest tick."""
        is_guarded = config.guards and not config.guards.allow_private
        self.address_guard = PrivateAddressGuard(config.start_url) if is_guarded else None
        self._opened = time.monotonic()

    @property
    def ms(self) -> int:
        """Page time in milliseconds. Only an exact browser has a virtual clock; other clients run on real time."""
        return self.page.ms if self.config.browser == "exact" else round(1000 * (time.monotonic() - self._opened))

    async def tick(self, tick: Tick) -> Sent | None:
        """Takes the page's new time and state. Returns what a stream sent in consequence, if any."""
        self.page = tick
        return None

    def take_report(self) -> Report:
        report, self.report = self.report, Report()
        return report

    def watch(self, flow: http.HTTPFlow) -> None:
        """Remembers the request as the page made it, until `note_outcome` knows what became of it."""
        request = read_request(flow)
        flow.metadata[_WATCHED] = request, guess_role(request, self.config.start_url, acting=self.page.acting)

    def correct_role(self, flow: http.HTTPFlow, role: Role) -> None:
        """Replaces the guess that `watch` has made."""
        if watched := flow.metadata.get(_WATCHED):
            flow.metadata[_WATCHED] = watched[0], role

    def note_outcome(self, flow: http.HTTPFlow, held_back: bool = False) -> None:
        """Reports a watched request as held back, answered or failed."""
        if not (watched := flow.metadata.pop(_WATCHED, None)):
            return
        request, role = watched
        status = flow.response.status_code if flow.response else 0
        if held_back:
            refused = Refusal(method=request.method, url=request.url, why="write") in self.report.refused[-1:]
            self.note_request(request, "write" if refused else "beacon", "held back", status)
        elif status:
            self.note_request(request, role, "answered", status)
        elif request.url in self.report.failures:  # otherwise the page withdrew it
            self.note_request(request, role, "failed", status)

    def note_request(self, request: Request, role: Role, fate: Fate, status: int, *, is_familiar: bool = True) -> None:
        """Adds a request to the report if a reward may depend on it: a page, the site's data or a write."""
        fields: tuple[Field, ...] = ()
        if request.method in self.config.watched or (role == "write" and self.config.watched):
            fields = tuple((quote(to_bytes(name)), quote(to_bytes(value))) for name, value in request_fields(request))
        if role == "write" and fate != "answered" and not request.is_navigation and records_consent(request):
            role = "beacon"
        kind = self._kind(request, role, fate, is_familiar)
        if (fields or kind != "other" or role == "write") and len(self.report.requests) < MAX_REPORTED:
            sent = SentRequest(request.method, request.url, kind, role == "write", fate, status, fields, is_familiar)
            self.report.requests.append(sent)

    def note_private(self, request: Request) -> None:
        self.report.failures[request.url] = PRIVATE
        self.report.refused.append(Refusal(method=request.method, url=request.url, why="private"))

    def close(self) -> None:
        self.closed = True

    def _kind(self, request: Request, role: Role, fate: Fate, is_familiar: bool) -> Literal["page", "data", "other"]:
        if role == "beacon" or _is_prefetch(request):
            return "other"
        if request.is_navigation:
            return "page"
        if fate == "other cookies":
            return "data"
        recorded_source = bool(self.config.snapshot) and is_familiar  # such as a search service on another domain
        of_site = recorded_source or same_site(request.url, self.config.start_url)
        return "data" if of_site and _is_by_script(request) else "other"

    @abstractmethod
    def request(self, flow: http.HTTPFlow) -> None:
        """Replaces the refusal in `flow.response` with a response, or with None to let the request go on."""

    @abstractmethod
    def response_head(self, flow: http.HTTPFlow) -> None:
        """Called when the status and headers have come from the origin or the relay, before the body."""

    @abstractmethod
    def message(self, flow: http.HTTPFlow, message: websocket.WebSocketMessage) -> None:
        """Called for each WebSocket message, in either direction."""

    @abstractmethod
    def finished(self, flow: http.HTTPFlow) -> None:
        """Called when the flow has ended, with or without an error."""


def _is_prefetch(request: Request) -> bool:
    purpose = header(request.headers, "sec-purpose") + header(request.headers, "purpose")
    return "prefetch" in purpose or any("prefetch" in name.lower() for name, _ in request.headers)


def _is_by_script(request: Request) -> bool:
    """Whether a script sent it. Plain HTTP carries no `Sec-Fetch-*`, so there `Accept` and the URL must tell."""
    if destination := header(request.headers, "sec-fetch-dest"):
        return destination in ("empty", "websocket")
    return not header(request.headers, "accept").startswith(("image/", "text/css")) and not is_asset(request.url)


def read_headers(headers: http.Headers) -> Headers:
    """The end-to-end headers, repaired as a browser would. `Transfer-Encoding` overrides `Content-Length`."""
    pairs = (well_formed(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers.fields)
    dropped = (*HOP_BY_HOP, "content-length") if "transfer-encoding" in headers else HOP_BY_HOP
    return without(tuple(filter(None, pairs)), *dropped)


def make_headers(headers: Headers) -> http.Headers:
    return http.Headers([(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers])


def read_request(flow: http.HTTPFlow) -> Request:
    """The flow's request, with an ASCII URL and a decoded body."""
    request = flow.request
    host = request.pretty_host.encode("idna").decode()
    authority = urls.hostport(request.scheme, f"[{host}]" if ":" in host else host, request.port)
    path = "".join(chr(byte) if 32 < byte < 127 else f"%{byte:02X}" for byte in request.data.path)
    headers = read_headers(request.headers)
    body = request.get_content(strict=False) or b""
    if body != request.raw_content:
        headers = without(headers, "content-encoding", "content-length")
    return Request(request.method, f"{request.scheme}://{authority}{path}", headers, body)


def make_response(status: int, headers: Headers, body: bytes) -> http.Response:
    """A response with exactly these headers and bytes. `Response.make` would encode the body and set its length."""
    response = http.Response.make(status)
    response.headers = make_headers(headers)
    response.raw_content = body
    return response
