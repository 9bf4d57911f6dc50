"""Stores a body as the page got it, whatever its headers claim about chunks, encoding and length."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from typing import IO

from weblica.core.exchange import Headers, Request, header, without
from weblica.http.content_encoding import ContentDecoder
from weblica.snapshots.format.bodies import chunks_of
from weblica.snapshots.importer.captures import Capture, Source
from weblica.snapshots.importer.limits import MAX_REQUEST_BYTES, Allowance, Unusable
from weblica.snapshots.importer.unpack import BadEncoding, decoded, unchunked

_MAGIC = (b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd")
_MOST_CODINGS = 4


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
        if next(sent(), b"").startswith(_MAGIC):  # so the label was true
            capture.outcome, capture.note = "cut", "its compressed body is damaged or cut short"


def with_body(request: Request, raw: bytes, allowance: Allowance) -> Request:
    """The request with `raw` as its body, unchunked and decoded."""
    headers = without(request.headers, "transfer-encoding")
    body = b"".join(unchunked(BytesIO(raw))) if _is_chunked(request.headers, BytesIO(raw)) else raw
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
