"""Undoes gzip around a file, and chunking and content encodings around a body, in steps of bounded size.

A body is stored as the page got it, whatever its headers claim about chunks, encoding and length.
"""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

from zlib_ng import zlib_ng

from weblica.core.exchange import Headers, Request, header, without
from weblica.http.content_encoding import DEFLATE_STEP_BYTES, STEP_BYTES, ContentDecoder
from weblica.snapshots.format.bodies import CHUNK_BYTES, chunks_of
from weblica.snapshots.importer.captures import Capture, Source
from weblica.snapshots.importer.limits import MAX_ENTRY_BYTES, MAX_REQUEST_BYTES, Allowance, Unreadable, Unusable

_COMPRESSED_STARTS = (b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd")
_MOST_CODINGS = 4
GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_SIZE = re.compile(rb"\s*([0-9a-fA-F]{1,15})[ \t]*(;.*)?\r?\n")


def store_body(source: Source, capture: Capture, raw: IO[bytes]) -> None:
    """Stores a response's body, decoded. `raw` can seek, and holds it as it was sent or as the archiver left it."""
    start = raw.tell()
    chunked = _is_chunked(capture.headers, raw)
    codings = _codings(header(capture.headers, "content-encoding")) if capture.status != 206 else None
    undone = ["transfer-encoding"] if codings is None else ["transfer-encoding", "content-encoding"]
    capture.headers = without(capture.headers, *undone)

    def sent() -> Iterator[bytes]:
        raw.seek(start)
        return unchunked(raw) if chunked else chunks_of(raw)

    try:
        capture.body = source.state.store.add(_undone(sent(), codings or [], source.allowance))
    except BadEncoding:
        capture.body = source.state.store.add(sent())
        if next(sent(), b"").startswith(_COMPRESSED_STARTS):  # so the label was true
            capture.outcome, capture.note = "cut", "its compressed body is damaged or cut short"


def with_body(request: Request, raw: bytes, allowance: Allowance) -> Request:
    """The request with `raw` as its body, unchunked and decoded."""
    headers = without(request.headers, "transfer-encoding")
    body = b"".join(unchunked(io.BytesIO(raw))) if _is_chunked(request.headers, io.BytesIO(raw)) else raw
    if codings := _codings(header(headers, "content-encoding")):
        with suppress(BadEncoding):
            body = joined(_undone([body], codings, allowance))
            headers = without(headers, "content-encoding", "content-length")
    return replace(request, headers=headers, body=joined([body]))


def joined(chunks: Iterable[bytes]) -> bytes:
    """A request's body from its chunks. Raises Unusable if it is too large."""
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            raise Unusable(f"its request is larger than {MAX_REQUEST_BYTES >> 20} MB")
    return bytes(body)


def _is_chunked(headers: Headers, raw: IO[bytes]) -> bool:
    if "chunked" not in header(headers, "transfer-encoding").lower():
        return False
    start = raw.tell()
    try:
        return sum(map(len, unchunked(raw))) > 0 or raw.tell() - start > 2
    except BadEncoding:
        return False
    finally:
        raw.seek(start)


def _codings(label: str) -> list[str] | None:
    """The content codings, in the order in which to undo them. None if they cannot be undone here."""
    names = [name for name in label.lower().replace(",", " ").split() if name != "identity"]
    return names[::-1] if len(names) <= _MOST_CODINGS and ContentDecoder(label).understood else None


def _undone(chunks: Iterable[bytes], codings: list[str], allowance: Allowance) -> Iterable[bytes]:
    for coding in codings:
        chunks = decoded(chunks, coding, allowance)
    return chunks


class BadEncoding(Exception):
    """A body is not what its headers say."""


class _TrailingJunk(Unreadable):
    """Bytes after a whole gzip member that start no other. Browsers overlook them."""


def stream_of(chunks: Iterable[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Chunks(chunks), 1 << 16)


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._rest = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def counted(chunks: Iterable[bytes], allowance: Allowance) -> Iterator[bytes]:
    for chunk in chunks:
        allowance.unpack(len(chunk))
        yield chunk


def gunzipped(file: IO[bytes], allowance: Allowance) -> Iterator[bytes]:
    """Unpacks any number of gzip members. The end of each is held back until its checksum has passed."""
    packed, is_first = b"", True
    while packed := packed or file.read(1 << 15):
        if not (packed := packed.lstrip(b"\0")):
            continue
        if not is_first and not GZIP_MAGIC.startswith(packed[:2]):
            raise _TrailingJunk("its gzip data is corrupt")
        is_first = False
        allowance.unpack(1024)  # or empty members would be free
        member, held = zlib_ng.decompressobj(31), b""
        while not member.eof:
            fed = packed or file.read(1 << 15)
            try:
                plain = member.decompress(fed, CHUNK_BYTES)
            except zlib_ng.error:  # type: ignore[misc]
                raise Unreadable("its gzip data is corrupt") from None
            if not (fed or plain or member.eof):
                yield held
                raise Unreadable("it is cut short")
            packed = member.unused_data if member.eof else member.unconsumed_tail
            allowance.unpack(len(plain))
            if len(plain) > 16:
                yield held
                held = b""
            held += plain
        yield held


def unchunked(file: IO[bytes]) -> Iterator[bytes]:
    """Undoes chunked transfer encoding. Some writers leave out the last, empty chunk."""
    while line := file.readline(1024):
        if not (found := _CHUNK_SIZE.fullmatch(line)):
            raise BadEncoding
        if not (left := int(found[1], 16)):
            return
        while left:
            if not (chunk := file.read(min(left, CHUNK_BYTES))):
                raise BadEncoding
            left -= len(chunk)
            yield chunk
        if file.readline(2) not in (b"\r\n", b"\n", b""):
            raise BadEncoding


def decoded(chunks: Iterable[bytes], coding: str, allowance: Allowance) -> Iterator[bytes]:
    size = 0
    parts = _gzip_body(chunks, allowance) if coding == "gzip" else counted(_stepwise(chunks, coding), allowance)
    for plain in parts:
        size += len(plain)
        if size > MAX_ENTRY_BYTES:
            raise Unusable(f"its body unpacks to more than {MAX_ENTRY_BYTES >> 20} MB")
        yield plain


def _gzip_body(chunks: Iterable[bytes], allowance: Allowance) -> Iterator[bytes]:
    file = stream_of(chunks)
    try:
        if not file.peek(1).startswith(GZIP_MAGIC[:1]):
            raise BadEncoding
        yield from gunzipped(file, allowance)
    except _TrailingJunk:
        return
    except Unreadable:
        raise BadEncoding from None


def _stepwise(chunks: Iterable[bytes], coding: str) -> Iterator[bytes]:
    decoder, step = ContentDecoder(coding), STEP_BYTES.get(coding, DEFLATE_STEP_BYTES)
    for chunk in chunks:
        parts, held = [], 0
        for start in range(0, len(chunk), step):
            plain = decoder.feed(chunk[start : start + step])
            if decoder.problem:
                raise BadEncoding
            parts.append(plain)
            held += len(plain)
            if held >= CHUNK_BYTES or start + step >= len(chunk):
                yield b"".join(parts)
                parts, held = [], 0
    if not decoder.ended:
        raise BadEncoding
