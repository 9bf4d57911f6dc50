"""Undoes `Content-Encoding` as the chunks come."""

import zlib
from collections.abc import Callable

import brotli
import zstandard

Inflate = Callable[[bytes], bytes]

_ERRORS = (zlib.error, brotli.error, zstandard.ZstdError)


class _Members:
    """gzip and zstd allow several compressed members in a row."""

    def __init__(self, make: Callable[[], "zlib._Decompress | zstandard.ZstdDecompressionObj"]) -> None:
        self._make, self._member = make, make()

    def __call__(self, chunk: bytes) -> bytes:
        plain = b""
        while chunk.strip(b"\0") if self._member.eof else chunk:
            if self._member.eof:
                self._member = self._make()
            plain += self._member.decompress(chunk)
            chunk = self._member.unused_data if self._member.eof else b""
        return plain


class _Deflate:
    def __init__(self) -> None:
        self._inflate: Inflate | None = None

    def __call__(self, chunk: bytes) -> bytes:
        if chunk and not self._inflate:
            self._inflate = zlib.decompressobj(15 if chunk[0] & 15 == 8 else -15).decompress
        return self._inflate(chunk) if self._inflate else b""


_CODINGS: dict[str, Callable[[], Inflate]] = {
    "gzip": lambda: _Members(lambda: zlib.decompressobj(31)),
    "x-gzip": lambda: _Members(lambda: zlib.decompressobj(31)),
    "deflate": _Deflate,
    "br": lambda: brotli.Decompressor().process,
    "zstd": lambda: _Members(lambda: zstandard.ZstdDecompressor().decompressobj()),
    "identity": lambda: bytes,
}


class Decoder:
    """A body that turns out not to be what its label says passes as it came, and `problem` says so."""

    def __init__(self, encoding: str) -> None:
        names = encoding.lower().replace(",", " ").split()
        self.understood = all(name in _CODINGS for name in names)
        self.problem = "" if self.understood else f"its encoding {encoding} is unknown, so it is kept as it came"
        self._encoding = encoding
        self._stages = [_CODINGS[name]() for name in reversed(names)] if self.understood else []
        self._unproven: bytes | None = b""

    def feed(self, chunk: bytes) -> bytes:
        """An empty chunk ends the body."""
        if not self._stages:
            return chunk
        if self._unproven is not None:
            self._unproven += chunk
        plain = chunk
        try:
            for stage in self._stages:
                plain = stage(plain) if plain else b""
        except _ERRORS:
            self._stages, self.problem = [], f"it is not valid {self._encoding}, so it is kept as it came"
            return chunk if self._unproven is None else self._unproven
        if plain:
            self._unproven = None
        return plain
