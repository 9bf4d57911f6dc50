"""Writes a snapshot as a WARC, a copy, or a HAR 1.2 that Playwright replays, one body at a time."""

import base64
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from http.client import responses
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import IO, Any
from urllib.parse import parse_qsl, urlsplit

from w3lib.encoding import http_content_type_encoding

from weblica.core.errors import InputError
from weblica.core.exchange import Exchange, Headers, Request, header, without
from weblica.core.io.files import StrPath, creating, fresh_path
from weblica.core.progress import Progress, quiet
from weblica.snapshots.format.contents import Contents, read_body
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.warc import WarcWriter
from weblica.snapshots.library.find import find_snapshot
from weblica.snapshots.library.library import copy_file, name_of
from weblica.snapshots.verify import require_sound

SUFFIXES = (".warc", ".warc.gz", ".har", ".wacz")
_LARGEST_HAR = 500 << 20
"""Playwright reads a HAR into one JavaScript string."""
_PROGRESS_EVERY = 5000

_LARGEST_TEXT = 4 << 20
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufeff]")


@dataclass
class Exported:
    """The result of `export`."""

    path: str
    format: str
    responses: int
    warnings: list[str]


def export(source: StrPath, output: StrPath | None = None, *, progress: Progress = quiet) -> Exported:
    """Writes a new file in the format that `output`'s suffix names, by default a gzipped WARC."""
    origin = find_snapshot(source)
    path = Path(output) if output is not None else fresh_path(name_of(origin), ".warc.gz")
    if not (suffix := next((each for each in SUFFIXES if path.name.lower().endswith(each)), None)):
        raise InputError(f"The name {path} does not say which format to write. End it in one of {', '.join(SUFFIXES)}.")
    counts = Counter[str]()
    with creating(path) as temporary, Snapshot(origin) as snapshot:
        require_sound(origin, progress)
        exchanges = _answered(snapshot, counts, progress)
        if suffix == ".wacz":
            copy_file(origin, temporary)
            counts["responses"] = sum(bool(exchange.status) for exchange in snapshot.exchanges())
        else:
            with temporary.open("wb") as file:
                if suffix == ".har":
                    write_har(file, snapshot, exchanges)
                else:
                    _write_warc(file, snapshot, exchanges, gzipped=suffix == ".warc.gz")
        if not snapshot.manifest.redacted:
            temporary.chmod(0o600)
        warnings = list(_warnings(snapshot, suffix, counts, temporary.stat().st_size))
    return Exported(str(path), suffix[1:], counts["responses"], warnings)


def _answered(snapshot: Snapshot, counts: Counter[str], progress: Progress) -> Iterator[Exchange]:
    """The exchanges that got a response. Another tool would serve the others as if they had, or wait for ever."""
    for exchange in snapshot.exchanges():
        counts["unanswered"] += not exchange.status
        counts["sockets"] += exchange.status == 101
        if exchange.status:
            counts["cut"] += exchange.outcome == "cut"
            if counts["responses"] % _PROGRESS_EVERY == 0:
                progress(f"Writing response {counts['responses'] + 1:,}")
            counts["responses"] += 1
            yield exchange


def _write_warc(file: IO[bytes], snapshot: Snapshot, exchanges: Iterable[Exchange], gzipped: bool) -> None:
    warc = WarcWriter(file, gzipped)
    for exchange in exchanges:
        with snapshot.open_body(exchange.body) as body:
            warc.add(exchange, body, snapshot.manifest.time_of(exchange))


def _warnings(snapshot: Snapshot, suffix: str, counts: Counter[str], size: int) -> Iterator[str]:
    if not snapshot.manifest.redacted:
        yield "It holds the recording's secrets in clear."
    has_experiments = any(snapshot.rules.findings.each()) or any(visit.after for visit in snapshot.manifest.visits)
    if has_experiments and suffix != ".wacz":
        yield "Findings, and the state in which each visit began, are left out. Only a .wacz keeps them."
    if counts["unanswered"]:
        yield f"Requests that got no answer are left out ({counts['unanswered']:,})."
    if counts["cut"]:
        yield f"Bodies that are missing or cut short ({counts['cut']:,}) are marked, but other tools may serve them."
    if counts["sockets"] and suffix != ".har":
        yield "A WARC has a WebSocket's messages in a row, without their boundaries. A HAR keeps them apart."
    if suffix == ".har" and size > _LARGEST_HAR:
        yield f"Playwright cannot read a HAR of more than about {_LARGEST_HAR >> 20} MB."


def write_har(file: IO[bytes], contents: Contents, exchanges: Iterable[Exchange]) -> None:
    """Each visit is a HAR page."""
    manifest = contents.manifest
    pages: dict[int, dict[str, Any]] = {}
    file.write(b'{"log": {"version": "1.2", "creator": ' + _json({"name": "Weblica", "version": version("weblica")}))
    file.write(b', "entries": [')
    for number, exchange in enumerate(exchanges):
        started = manifest.setting_of(exchange.visit).started
        if exchange.visit not in pages:
            title = exchange.request.url if pages else manifest.start_url
            pages[exchange.visit] = {
                "id": f"visit-{exchange.visit}",
                "title": title,
                "startedDateTime": _date(started, 0),
            }
        file.write(b",\n" if number else b"\n")
        file.writelines(_entry(contents, exchange, started))
    file.write(b'\n], "pages": ' + _json([page | {"pageTimings": {}} for page in pages.values()]) + b"}}\n")


def _entry(contents: Contents, exchange: Exchange, started: datetime) -> Iterator[bytes]:
    """One HAR entry, in pieces, since a large body is streamed."""
    is_socket = exchange.status == 101
    size = 0 if is_socket else exchange.body.size
    wait = max(0, exchange.answered.ms - exchange.asked.ms)
    headers = exchange.headers
    if exchange.request.method != "HEAD" and header(headers, "content-length"):
        headers = (*without(headers, "content-length"), ("Content-Length", str(size)))
    content: dict[str, Any] = {"size": size, "mimeType": _unicode(header(headers, "content-type"))}
    if exchange.outcome == "cut" and not is_socket:
        content["_cut"] = True
    entry: dict[str, Any] = {
        "pageref": f"visit-{exchange.visit}",
        "startedDateTime": _date(started, exchange.asked.ms),
        "time": wait,
        "timings": {"send": 0, "wait": wait, "receive": 0},
        "cache": {},
        "request": _request(exchange.request, is_socket),
        **(_socket_fields(contents, exchange, started) if is_socket else {}),
        "response": {
            "status": exchange.status,
            "statusText": responses.get(exchange.status, ""),
            **_message(headers, size),
            "redirectURL": _unicode(header(headers, "location")),
            "content": content,
        },
    }
    if size <= _LARGEST_TEXT:
        content |= _text(read_body(contents, exchange.body) if size else b"", headers)
        yield _json(entry)
        return
    content |= {"encoding": "base64", "text": ""}
    opening, _, closing = _json(entry).rpartition(b'"')  # the body's text is the entry's last string
    yield opening
    with contents.open_body(exchange.body) as body:
        while chunk := body.read(3 << 18):
            yield base64.b64encode(chunk)
    yield b'"' + closing


def _request(request: Request, is_socket: bool) -> dict[str, Any]:
    query = parse_qsl(urlsplit(request.url).query, keep_blank_values=True)
    posted = {"mimeType": _unicode(header(request.headers, "content-type")), **_text(request.body, request.headers)}
    return {
        "method": request.method,
        "url": re.sub("^http", "ws", request.url) if is_socket else request.url,
        **_message(request.headers, len(request.body)),
        "queryString": [{"name": name, "value": value} for name, value in query],
        **({"postData": posted} if request.body else {}),
    }


def _message(headers: Headers, size: int) -> dict[str, Any]:
    listed = [{"name": name, "value": _unicode(value)} for name, value in headers]
    return {"httpVersion": "HTTP/1.1", "cookies": [], "headers": listed, "headersSize": -1, "bodySize": size}


def _text(body: bytes, headers: Headers) -> dict[str, str]:
    """The body as a HAR's `text`.

    Readers encode that text as UTF-8, and may relabel it so. Base64 is for any body whose bytes or charset that would
    change, and so for one that only looks like UTF-8.
    """
    content_type = header(headers, "content-type").lower()
    if "charset" in content_type:
        is_utf8 = http_content_type_encoding(content_type) == "utf-8"
    else:
        is_utf8 = "json" in content_type or body.isascii()
    text = _utf8(body) if is_utf8 or not body else None
    if text is None or _CONTROLS.search(text):
        return {"encoding": "base64", "text": base64.b64encode(body).decode()}
    return {"text": text}


def _socket_fields(contents: Contents, exchange: Exchange, started: datetime) -> dict[str, Any]:
    """A WebSocket's messages, in the fields that Chrome's DevTools add to a HAR."""
    content = BytesIO(read_body(contents, exchange.body) if exchange.pieces else b"")
    frames = []
    for piece in exchange.pieces:
        data = content.read(piece.size)
        text = _utf8(data) if piece.kind == "text" else None
        if piece.kind != "close":
            frames.append(
                {
                    "type": "send" if piece.from_page else "receive",
                    "time": started.timestamp() + piece.moment.ms / 1000,
                    "opcode": 2 if text is None else 1,
                    "data": base64.b64encode(data).decode() if text is None else text,
                }
            )
    return {"_resourceType": "websocket", "_webSocketMessages": frames}


def _utf8(data: bytes) -> str | None:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


def _unicode(value: str) -> str:
    """A header's value, which is held as Latin-1, as UTF-8 if it is that."""
    return _utf8(value.encode("latin-1")) or value


def _date(started: datetime, ms: int) -> str:
    return (started + timedelta(milliseconds=ms)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _json(content: Any) -> bytes:
    return json.dumps(content, ensure_ascii=False).encode()
