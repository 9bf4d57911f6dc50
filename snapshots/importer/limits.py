"""How much an import takes from untrusted files."""

from weblica.core.errors import InputError

MAX_RECORDS = 2_000_000
RECORDS, BYTES_PER_RECORD = 100_000, 10
"""A file may hold this many records, and one more for every so many of its bytes."""
MAX_JSON_TOKENS = 8_000_000
"""Strings, commas and brackets in one HAR entry. Parsed, each takes many times its size."""
MAX_DESCRIPTION_BYTES = 8 << 20
MAX_ZIP_MEMBERS = 200_000
MAX_NESTING = 3
"""A gzipped WARC in a WACZ in a multi-WACZ."""
MAX_HEAD_BYTES = 1 << 20
HEADER_WEIGHT = 64
"""What a header counts besides its text, which also bounds their number."""
MAX_REQUEST_BYTES = 64 << 20
MAX_ENTRY_BYTES = 512 << 20
"""One HAR entry or one flow, which is read whole, and one body once its content encoding is undone."""
UNPACKED_BYTES, UNPACKED_RATIO = 1 << 30, 200


class Unreadable(Exception):
    """A file cannot be read beyond this point. What came before stands."""


class Unusable(Exception):
    """One record is of no use. The message is the reason under which such records are counted."""


class Allowance:
    """What may still be unpacked, by all layers together: zip, gzip and content encodings."""

    def __init__(self, name: str, size: int) -> None:
        self._name = name
        self._limit = UNPACKED_BYTES + UNPACKED_RATIO * size
        self._most_records = min(MAX_RECORDS, RECORDS + size // BYTES_PER_RECORD)
        self._bytes = self._records = 0

    def unpack(self, size: int) -> None:
        self._bytes += size
        if self._bytes > self._limit:
            limit = f"{UNPACKED_BYTES >> 20:,} MB plus {UNPACKED_RATIO} times its size"
            raise InputError(f"{self._name} unpacks to more than {limit}. If you trust it, unpack it first.")

    def record(self) -> None:
        self._records += 1
        if self._records > self._most_records:
            raise InputError(f"{self._name} has more than {self._most_records:,} records. Unpack it, or split it.")
