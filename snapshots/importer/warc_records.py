"""Splits a WARC into records, and checks their digests, which writers spell in many ways.

warcio is not used for this: it sets no limits, and takes a record that is cut short for a whole one.
"""

import base64
import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from tempfile import TemporaryFile
from typing import IO

from weblica.http.spellings import to_text
from weblica.snapshots.format.bodies import CHUNK_BYTES, chunks_of
from weblica.snapshots.importer.limits import HEADER_WEIGHT, MAX_HEAD_BYTES, Unreadable
from weblica.snapshots.importer.unpack import BadEncoding, unchunked

_LARGEST_IN_MEMORY = 8 << 20
_MOST_BLANK_LINES = 1000
_HEX_DIGITS = {"md5": 32, "sha1": 40, "sha256": 64}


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
    algorithm = label.partition(":")[0].lower().replace("-", "")
    expected = in_hex(label)
    if len(expected) != _HEX_DIGITS.get(algorithm):
        return False
    running = hashlib.new(algorithm, usedforsecurity=False)
    for chunk in chunks:
        running.update(chunk)
    return running.hexdigest() != expected
