"""The digests in a WARC record's header, which writers spell in many ways."""

import base64
import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import IO

from weblica.snapshots.importer.body_store import chunks_of
from weblica.snapshots.importer.limits import MAX_HEAD_BYTES
from weblica.snapshots.importer.unpack import BadEncoding, unchunked
from weblica.snapshots.importer.warc_records import read_head

_HEX_DIGITS = {"md5": 32, "sha1": 40, "sha256": 64}


def in_hex(label: str) -> str:
    """Without its algorithm."""
    value = label.rpartition(":")[2].strip().rstrip("=")
    if len(value) in (26, 32, 52) and not re.fullmatch(r"[0-9a-f]+", value):
        with suppress(ValueError):
            return base64.b32decode(value + "=" * (-len(value) % 8), casefold=True).hex()
    return value.lower()


def fails_digest(fields: dict[str, str], block: IO[bytes]) -> bool:
    """For a response or a resource. Writers disagree on whether a payload's digest covers its chunking."""
    block.seek(0)
    if "warc-block-digest" in fields:
        return _contradicts(fields["warc-block-digest"], chunks_of(block))
    if fields["warc-type"].lower() == "response":
        block.readline(MAX_HEAD_BYTES)
        read_head(block)
    label, start = fields.get("warc-payload-digest", ""), block.tell()
    if not _contradicts(label, chunks_of(block)):
        return False
    block.seek(start)
    try:
        return _contradicts(label, unchunked(block))
    except BadEncoding:
        return True


def _contradicts(label: str, chunks: Iterable[bytes]) -> bool:
    """A label that cannot be read says nothing."""
    algorithm, expected = label.partition(":")[0].lower().replace("-", ""), in_hex(label)
    if len(expected) != _HEX_DIGITS.get(algorithm):
        return False
    running = hashlib.new(algorithm, usedforsecurity=False)
    for chunk in chunks:
        running.update(chunk)
    return running.hexdigest() != expected
