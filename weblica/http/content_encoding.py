"""Decodes `Content-Encoding` chunk by chunk, within a bound on memory."""

import math
import zlib
from collections.abc import Callable

import brotli
import zstandard

_ERRORS = (zlib.error, brotli.error, zstandard.ZstdError)

STEP_BYTES = {"br": 32, "zstd": 512}
"""How much a decoder is fed at once. Not every one can limit its output, and 13 bytes of Brotli can hold 16 MB."""
DEFLATE_STEP_BYTES = 1 << 14


class TooLarge(Exception):
    """One chunk unpacks to more than was allowed."""


class _Members:
    """Decodes gzip or zstd, which allow several compressed members in a row."""

    def __init__(self, make: Callable[[], "zlib._Decompress | zstandard.ZstdDecompressionObj"]) -> None:
        self._make = make
        self._member = make()

    @property
    def ended(self) -> bool:
        return self._member.eof

    def __call__(self, chunk: bytes) -> bytes:
        plain = b""
        while chunk.strip(b"\0") if self._member.eof else chunk:
            if self._member.eof:
                self._member = self._make()
            plain += self._member.decompress(chunk)
            chunk = self._member.unused_data if self._member.eof else b""
        return plain


class _Deflate:
    """Decodes deflate, with the zlib header that the standard asks for or without it."""

    def __init__(self) -> None:
        self._member: zlib._Decompress | None = None

    @property
    def ended(self) -> bool:
        return bool(self._member and self._member.eof)

    def __call__(self, chunk: bytes) -> bytes:
        self._member = self._member or zlib.decompressobj(15 if chunk[0] & 15 == 8 else -15)
        return self._member.decompress(chunk)


class _Brotli:
    def __init__(self) -> None:
        self._decompressor = brotli.Decompressor()

    @property
    def ended(self) -> bool:
        return bool(self._decompressor.is_finished())

    def __call__(self, chunk: bytes) -> bytes:
        return bytes(self._decompressor.process(chunk))


_CODINGS: dict[str, Callable[[], _Members | _Deflate | _Brotli]] = {
    "gzip": lambda: _Members(lambda: zlib.decompressobj(31)),
    "x-gzip": lambda: _Members(lambda: zlib.decompressobj(31)),
    "deflate": _Deflate,
    "br": _Brotli,
    "zstd": lambda: _Members(lambda: zstandard.ZstdDecompressor().decompressobj()),
}


class ContentDecoder:
    """Decodes one body. If it is not what its header says, it passes unchanged, and `problem` says so."""

    def __init__(self, encoding: str, most: float = math.inf) -> None:
        """With `most`, `feed` raises TooLarge for a chunk that unpacks to more bytes than that."""
        names = [name for name in encoding.lower().replace(",", " ").split() if name != "identity"]
        self.understood = all(name in _CODINGS for name in names)
        self.problem = "" if self.understood else f"its encoding {encoding} is unknown, so it is kept as it came"
        self._encoding = encoding
        self._stages = [_CODINGS[name]() for name in reversed(names)] if self.understood else []
        self._steps = [STEP_BYTES.get(name, DEFLATE_STEP_BYTES) for name in reversed(names)]
        self._most = most
        self._unproven: bytearray | None = bytearray()
        """The input so far, which is kept until some output shows that the header is right."""

    @property
    def ended(self) -> bool:
        """Whether the encoded data came to its proper end."""
        return not self.problem and all(stage.ended for stage in self._stages)

    def feed(self, chunk: bytes) -> bytes:
        """Decodes the next chunk. An empty one ends the body."""
        if not self._stages:
            return chunk
        if not chunk:  # a body too short to be refuted, such as `1`, has given nothing so far
            return self._give_up(self._unproven) if self._unproven and not self._stages[0].ended else b""
        if self._unproven is not None:
            self._unproven += chunk
        plain = chunk
        try:
            for stage, step in zip(self._stages, self._steps, strict=True):
                plain = self._unpack(stage, plain, step)
        except _ERRORS:
            return self._give_up(chunk if self._unproven is None else self._unproven)
        if plain:
            self._unproven = None
        return plain

    def _unpack(self, stage: Callable[[bytes], bytes], packed: bytes, step: int) -> bytes:
        plain = bytearray()
        for start in range(0, len(packed), step):
            plain += stage(packed[start : start + step])
            if len(plain) > self._most:
                raise TooLarge
        return bytes(plain)

    def _give_up(self, as_it_came: bytes | bytearray) -> bytes:
        self._stages = []
        self.problem = f"it is not valid {self._encoding}, so it is kept as it came"
        return bytes(as_it_came)
