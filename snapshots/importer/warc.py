"""Reads any writer's WARC: splits it into records, pairs requests with responses, and gives revisits their bodies.

warcio is not used for this: it sets no limits, and takes a record that is cut short for a whole one.
"""

import base64
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from weblica.core.exchange import Headers, Request, header, without
from weblica.http.spellings import to_text
from weblica.snapshots.format.bodies import CHUNK_BYTES, chunks_of
from weblica.snapshots.importer.captures import (
    HEAD_TOO_LONG,
    ONLY_START,
    Capture,
    ImportState,
    Source,
    clean_headers,
    clean_method,
    clean_time,
    clean_url,
    text_header,
)
from weblica.snapshots.importer.limits import HEADER_WEIGHT, MAX_HEAD_BYTES, Unreadable, Unusable
from weblica.snapshots.importer.unpack import BadEncoding, joined, store_body, unchunked, with_body

_STATUS_LINE = re.compile(rb"\s*HTTP/\S* +([1-9]\d\d)\b")
_REQUEST_LINE = re.compile(rb"([A-Za-z-]+) ")
_LARGEST_IN_MEMORY = 8 << 20
_MOST_BLANK_LINES = 1000
_HEX_DIGITS = {"md5": 32, "sha1": 40, "sha256": 64}


class _Half(NamedTuple):
    """A request or a response that may have the other in another record."""

    item: Request | Capture | Unusable
    url: str
    id: str
    link: str


def read_warc(source: Source, file: IO[bytes], check_digests: bool) -> None:
    halves: list[_Half] = []
    try:
        for fields, block in warc_records(file):
            with source.record():
                if item := _item(source, fields, block):
                    url = item.request.url if isinstance(item, Capture) else clean_url(_target(fields))
                    links = (fields.get(name, "").strip("<>") for name in ("warc-record-id", "warc-concurrent-to"))
                    halves.append(_Half(item, url, *links))
                    is_whole = isinstance(item, Capture) and not item.original and item.outcome == "complete"
                    if check_digests and is_whole and fails_digest(fields, block):
                        source.suspects.append(url.partition("?")[0])  # a query may hold secrets
    finally:
        requests = {response: halves[request].item for response, request in _pairs(halves)}
        for place, (capture, *_) in enumerate(halves):
            if isinstance(request := requests.get(place), Unusable):
                source.state.skipped[str(request)] += 1
            elif isinstance(capture, Capture):
                capture.request = request if isinstance(request, Request) else capture.request
                source.captures.append(capture)


def resolve_revisits(state: ImportState, captures: Iterable[Capture]) -> Iterator[Capture]:
    """Gives each revisit the body of its original. Call it once every file has been read."""
    for capture in captures:
        if capture.original:
            if not (original := next(filter(None, map(state.originals.get, capture.original)), None)):
                state.skipped["it is a revisit whose original is in none of the files"] += 1
                continue
            if capture.status in (0, 304):
                capture.status, capture.headers = original.status, original.headers
            coding = tuple(pair for pair in original.headers if pair[0].lower() == "content-encoding")
            capture.headers = without(capture.headers, "content-encoding", "transfer-encoding") + coding
            capture.body, capture.original = original.body, ()
            if capture.outcome == "complete":
                capture.outcome, capture.note = original.outcome, original.note
        yield capture


def _target(fields: dict[str, str]) -> str:
    return fields.get("warc-target-uri", "").strip("<>")


def _item(source: Source, fields: dict[str, str], block: IO[bytes]) -> Request | Capture | Unusable | None:
    """What a record holds. An unusable request gives the reason, so that its response does not pass for a GET's."""
    kind, target = fields.get("warc-type", "").lower(), _target(fields)
    is_web = target.lower().startswith(("http:", "https:"))
    if kind == "request" and is_web:
        try:
            return _request(source, clean_url(target), block)
        except Unusable as reason:
            return Unusable(*reason.args)  # without the traceback, which holds the body
    if kind == "continuation":
        raise Unusable("it continues a record that was split")
    if kind not in ("response", "revisit") and (kind != "resource" or not is_web):
        return None  # a tool's notes
    source.state.responses += is_web and kind == "response"
    source.state.revisits += kind == "revisit"
    source.state.resources += kind == "resource"
    capture = Capture(Request("GET", clean_url(target)), clean_time(fields.get("warc-date")))
    if kind == "resource":
        capture.status = 200
        capture.headers = text_header("Content-Type", fields.get("content-type", "application/octet-stream"))
    else:
        capture.status, capture.headers = _response_head(block)
    if kind == "revisit":
        capture.original = _names_of_original(fields, capture)
        if fields.get("warc-truncated", "length") != "length":  # which only says that its body is elsewhere
            capture.outcome, capture.note = "cut", ONLY_START
        return capture
    if not capture.status:
        raise Unusable("it holds no HTTP response")
    store_body(source, capture, block)
    if "warc-truncated" in fields or "warc-segment-number" in fields:
        capture.outcome, capture.note = "cut", ONLY_START
    url = capture.request.url
    names = [
        fields.get("warc-record-id", "").strip("<>"),
        f"{url} {int(capture.time or 0)}",
        in_hex(fields.get("warc-payload-digest", "")),
    ]
    for name in filter(None, [*names, url if capture.status == 200 else ""]):
        source.state.originals.setdefault(name, capture)
    return capture


def _response_head(block: IO[bytes]) -> tuple[int, Headers]:
    while found := _STATUS_LINE.match(block.readline(MAX_HEAD_BYTES)):
        if (pairs := read_head(block)) is None:
            raise Unusable(HEAD_TOO_LONG)
        if (status := int(found[1])) >= 200 or status == 101:
            return status, clean_headers(pairs)
    return 0, ()


def _request(source: Source, url: str, block: IO[bytes]) -> Request:
    line = _REQUEST_LINE.match(block.readline(MAX_HEAD_BYTES))
    request = Request(clean_method(line[1].decode()) if line else "GET", url, clean_headers(read_head(block) or ()))
    body = joined(chunks_of(block))
    padding = request.method == "GET" and not body.strip() and not header(request.headers, "content-length")
    return with_body(request, body, source.allowance) if body and not padding else request


def _names_of_original(fields: dict[str, str], revisit: Capture) -> tuple[str, ...]:
    """The names by which to find a revisit's original, the surest first.

    A server that said "not modified" meant the same address, whenever that was captured.
    """
    url = revisit.request.url
    with suppress(Unusable):
        url = clean_url(fields.get("warc-refers-to-target-uri", "").strip("<>"))
    when = clean_time(fields.get("warc-refers-to-date"))
    names = [
        fields.get("warc-refers-to", "").strip("<>"),
        in_hex(fields.get("warc-payload-digest", "")),
        f"{url} {int(when or -1)}",
    ]
    if fields.get("warc-profile", "").endswith("server-not-modified"):
        names = [names[0], names[2], url]
    return tuple(filter(None, names))


def _pairs(halves: list[_Half]) -> Iterator[tuple[int, int]]:
    """The indexes of each response and its request: by a link either way, or else the nearest free for that URL."""
    places = {half.id: place for place, half in enumerate(halves) if half.id}
    free = [True] * len(halves)

    def fit(one: int, other: int) -> bool:
        kinds_differ = isinstance(halves[one].item, Capture) != isinstance(halves[other].item, Capture)
        return free[one] and free[other] and kinds_differ and halves[one].url == halves[other].url

    def take(one: int, other: int) -> tuple[int, int]:
        free[one] = free[other] = False
        return (one, other) if isinstance(halves[one].item, Capture) else (other, one)

    for place, half in enumerate(halves):
        if half.link in places and fit(place, places[half.link]):
            yield take(place, places[half.link])
    waiting: dict[str, list[int]] = defaultdict(list)
    for place, half in enumerate(halves):
        if free[place] and (earlier := waiting[half.url]) and fit(place, earlier[-1]):
            yield take(place, earlier.pop())
        elif free[place]:
            waiting[half.url].append(place)


def warc_records(file: IO[bytes]) -> Iterator[tuple[dict[str, str], IO[bytes]]]:
    """Each record's fields, by lower-case name, and its block, which can seek and lasts until the next."""
    while version := _next_line(file):
        if not re.fullmatch(rb"WARC/\d+\.\d+\s*", version):
            raise Unreadable("a record does not start where the one before it ends")
        if (pairs := read_head(file)) is None:
            raise Unreadable("a record's header is too long")
        fields = {name.lower(): to_text(value.encode("latin-1")) for name, value in pairs}
        if not re.fullmatch(r"[0-9]{1,18}", fields.get("content-length", "")):
            raise Unreadable("a record has no length" if file.read(1) else "it is cut short")
        with _block(file, int(fields["content-length"])) as block:
            yield fields, block


def read_head(file: IO[bytes]) -> list[tuple[str, str]] | None:
    """The headers up to the blank line, as Latin-1. None if there is no end to them."""
    pairs: list[tuple[str, str]] = []
    left = MAX_HEAD_BYTES
    while line := file.readline(left).rstrip(b"\r\n").decode("latin-1"):
        left -= len(line) + HEADER_WEIGHT
        if left <= 2:
            return None
        if line[0] in " \t" and pairs:
            pairs[-1] = pairs[-1][0], " ".join([pairs[-1][1], line.strip(" \t")])
            continue
        name, colon, value = line.partition(":")
        if colon:
            pairs.append((name.rstrip(" \t"), value.strip(" \t")))
    return pairs


def _next_line(file: IO[bytes]) -> bytes:
    for _ in range(_MOST_BLANK_LINES):
        if not (line := file.readline(256)) or line.strip(b"\r\n \0"):
            return line.removeprefix(b"\xef\xbb\xbf")
    raise Unreadable("it goes on with blank lines")


@contextmanager
def _block(file: IO[bytes], size: int) -> Iterator[IO[bytes]]:
    with BytesIO() if size <= _LARGEST_IN_MEMORY else TemporaryFile() as block:
        while size:
            if not (chunk := file.read(min(size, CHUNK_BYTES))):
                raise Unreadable("it is cut short")
            size -= block.write(chunk)
        block.seek(0)
        yield block


def in_hex(label: str) -> str:
    """A digest's value in hexadecimal, without its algorithm."""
    value = label.rpartition(":")[2].strip().rstrip("=")
    if len(value) in (26, 32, 52) and not re.fullmatch(r"[0-9a-f]+", value):
        with suppress(ValueError):
            return base64.b32decode(value + "=" * (-len(value) % 8), casefold=True).hex()
    return value.lower()


def fails_digest(fields: dict[str, str], block: IO[bytes]) -> bool:
    """Whether a response or a resource contradicts its digest. Writers disagree on whether that covers chunking."""
    block.seek(0)
    if "warc-block-digest" in fields:
        return _contradicts(fields["warc-block-digest"], chunks_of(block))
    if fields["warc-type"].lower() == "response":
        block.readline(MAX_HEAD_BYTES)
        read_head(block)
    label = fields.get("warc-payload-digest", "")
    start = block.tell()
    if not _contradicts(label, chunks_of(block)):
        return False
    block.seek(start)
    try:
        return _contradicts(label, unchunked(block))
    except BadEncoding:
        return True


def _contradicts(label: str, chunks: Iterable[bytes]) -> bool:
    """Whether the bytes have another digest. A label that cannot be read contradicts nothing."""
    algorithm, expected = label.partition(":")[0].lower().replace("-", ""), in_hex(label)
    if len(expected) != _HEX_DIGITS.get(algorithm):
        return False
    running = hashlib.new(algorithm, usedforsecurity=False)
    for chunk in chunks:
        running.update(chunk)
    return running.hexdigest() != expected
