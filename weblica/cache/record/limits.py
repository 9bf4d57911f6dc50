"""Limits the size of the bodies that pass to or from a live site."""

import math

from mitmproxy import ctx, http
from mitmproxy.proxy import layer
from mitmproxy.proxy.layers.http import HttpStream

from weblica.core.exchange import Headers, header, media_type

MAX_UNSIZED_BYTES = 128 << 20
"""The limit for a response without a `Content-Length`."""
MAX_SIZED_BYTES = 8 << 30
MAX_REQUEST_BYTES = 256 << 20
_PACKING_RATIO = 10


def most_bytes(headers: Headers) -> float:
    """The decoded size at which a response is cut. An event stream is never cut; only its recording ends."""
    length = header(headers, "content-length")
    is_packed = bool(header(headers, "content-encoding"))
    if media_type(headers) == "text/event-stream" and not is_packed:
        return math.inf
    if not length.isdecimal() or int(length[:20]) > MAX_SIZED_BYTES:
        return MAX_UNSIZED_BYTES
    promised = int(length) * (_PACKING_RATIO if is_packed else 1)
    return min(max(promised, MAX_UNSIZED_BYTES), MAX_SIZED_BYTES)


def hang_up(flow: http.HTTPFlow) -> None:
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
