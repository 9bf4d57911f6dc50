"""Reads a mitmproxy dump, of any version that mitmproxy can upgrade."""

import re
from collections.abc import Iterator
from io import BytesIO
from typing import IO

from mitmproxy import http
from mitmproxy.io import FlowReader
from mitmproxy.websocket import WebSocketData

from weblica.core.exchange import Headers, Request, without
from weblica.http.spellings import to_bytes
from weblica.snapshots.importer.captures import (
    NOT_SAVED,
    Capture,
    Frame,
    Source,
    clean_headers,
    clean_method,
    clean_time,
    clean_url,
    has_body,
    parsing,
)
from weblica.snapshots.importer.limits import MAX_ENTRY_BYTES, Unreadable, Unusable
from weblica.snapshots.importer.unpack import store_body, with_body


def read_dump(source: Source, file: IO[bytes]) -> None:
    while start := _length_prefix(file):
        if (size := int(start[:-1]) + 1) > MAX_ENTRY_BYTES:
            raise Unreadable(f"a flow is larger than {MAX_ENTRY_BYTES >> 20} MB")
        if len(rest := file.read(size)) < size:
            raise Unreadable("it is cut short")
        try:
            (flow,) = FlowReader(BytesIO(start + rest)).stream()
        except Exception:  # noqa: BLE001 (mitmproxy checks little, so a damaged flow may raise anything)
            raise Unreadable("a flow is corrupt, or in a format that the installed mitmproxy does not read") from None
        with source.record(), parsing("flow"):
            if not isinstance(flow, http.HTTPFlow):
                raise Unusable("it is not HTTP")
            source.captures.append(_capture(source, flow))


def _length_prefix(file: IO[bytes]) -> bytes:
    start = file.read(1)
    while start.isdigit() and len(start) < 13 and (more := file.read(1)):
        start += more
    if start and not re.fullmatch(rb"\d+:", start):
        raise Unreadable("it is cut short" if start.isdigit() else "a flow does not start where the one before it ends")
    return start


def _capture(source: Source, flow: http.HTTPFlow) -> Capture:
    asked, response = flow.request, flow.response
    if not response:
        raise Unusable("no response came")
    source.state.responses += 1
    status = int(response.status_code)
    if not (200 <= status <= 999 or status == 101):
        raise ValueError(status)
    request = Request(clean_method(asked.method), clean_url(asked.pretty_url), _headers(asked))
    request = with_body(request, asked.raw_content or b"", source.allowance)
    capture = Capture(request, clean_time(asked.timestamp_start), status, _headers(response))
    if flow.websocket:
        source.add_messages(capture, _frames(flow.websocket))
    elif response.raw_content is not None:
        store_body(source, capture, BytesIO(response.raw_content))
    elif has_body(request.method, status) and not 300 <= status < 400:
        capture.outcome, capture.note = "cut", NOT_SAVED
    return capture


def _headers(message: http.Message) -> Headers:
    pairs = ((name.decode("latin-1"), value.decode("latin-1")) for name, value in message.headers.fields)
    return without(clean_headers(pairs), "transfer-encoding")


def _frames(socket: WebSocketData) -> Iterator[Frame]:
    for message in socket.messages:
        if not message.dropped:
            content: bytes | str = message.content  # text, in an old dump
            data = to_bytes(content) if isinstance(content, str) else content
            yield message.timestamp, data, "text" if message.is_text else "binary", bool(message.from_client)
    if socket.closed_by_client is False:
        yield socket.timestamp_end, b"", "close", False
