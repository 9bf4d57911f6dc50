"""Reads a mitmproxy dump, of any version that mitmproxy can upgrade."""

import re
from io import BytesIO
from typing import IO

from mitmproxy import http
from mitmproxy.io import FlowReader
from mitmproxy.websocket import WebSocketData

from weblica.core.errors import InputError
from weblica.core.exchange import Headers, Request, without
from weblica.http.spellings import to_bytes
from weblica.snapshots.importer.bodies import store_body, with_body
from weblica.snapshots.importer.captures import (
    NOT_SAVED,
    Capture,
    Message,
    Source,
    clean_headers,
    clean_method,
    clean_time,
    clean_url,
    has_body,
)
from weblica.snapshots.importer.limits import MAX_ENTRY_BYTES, Unreadable, Unusable

_MALFORMED = (AttributeError, TypeError, ValueError, LookupError, OverflowError)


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
        with source.record():
            if not isinstance(flow, http.HTTPFlow):
                raise Unusable("it is not HTTP")
            try:
                source.captures.append(_capture(source, flow))
            except InputError:
                raise
            except _MALFORMED:
                raise Unusable("it is not a well-formed flow") from None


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
    source.harvest.responses += 1
    if not (200 <= (status := int(response.status_code)) <= 999 or status == 101):
        raise ValueError(status)
    request = Request(clean_method(asked.method), clean_url(asked.pretty_url), _headers(asked))
    request = with_body(request, asked.raw_content or b"", source.allowance)
    capture = Capture(request, clean_time(asked.timestamp_start), status, _headers(response))
    if flow.websocket:
        _add_messages(source, capture, flow.websocket)
    elif response.raw_content is not None:
        store_body(source, capture, BytesIO(response.raw_content))
    elif has_body(request.method, status) and not 300 <= status < 400:
        capture.outcome, capture.note = "cut", NOT_SAVED
    return capture


def _headers(message: http.Message) -> Headers:
    pairs = ((name.decode("latin-1"), value.decode("latin-1")) for name, value in message.headers.fields)
    return without(clean_headers(pairs), "transfer-encoding")


def _add_messages(source: Source, capture: Capture, socket: WebSocketData) -> None:
    contents, messages, time = [], [], capture.time or 0
    for message in (message for message in socket.messages if not message.dropped):
        content: bytes | str = message.content  # text, in an old dump
        contents.append(to_bytes(content) if isinstance(content, str) else content)
        time = clean_time(message.timestamp) or time
        sent = bool(message.from_client)
        messages.append(Message(time, len(contents[-1]), "text" if message.is_text else "binary", sent))
    if socket.closed_by_client is False:
        messages.append(Message(clean_time(socket.timestamp_end) or time, 0, "close", False))
    capture.body, capture.messages = source.harvest.store.add(contents), tuple(messages)
