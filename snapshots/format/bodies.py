"""Streams that read part of a snapshot: one body out of the WARC, checked against its hash."""

import gzip
import hashlib
import io
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

from weblica.core.exchange import Body
from weblica.snapshots.format import limits
from weblica.snapshots.format.container import Container, reading

CHUNK_BYTES = 1 << 20


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK_BYTES), b"")


class BodyReader(io.RawIOBase):
    """The payload of one WARC record. It can seek, slowly, since the record is compressed."""

    def __init__(self, container: Container, body: Body, locate: Callable[[Body], tuple[int, int]]) -> None:
        self._container, self._body, self._locate = container, body, locate
        self._rewind()

    def _rewind(self) -> None:
        self._record: gzip.GzipFile | None = None
        self._position = 0
        self._hash = hashlib.sha256()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        goal = min(offset + (0, self._position, self._body.size)[whence], self._body.size)
        if goal < self._position:
            self._rewind()
        while self._position < goal:
            self._next(min(CHUNK_BYTES, goal - self._position))
        return goal

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._next(16 << 20), b""))

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _next(self, most: int) -> bytes:
        wanted = min(most, self._body.size - self._position)
        with reading(self._container.path, f"the body {self._body.digest[:12]}"):
            self._record = self._record or self._open_record()
            data = self._record.read(wanted)
            self._hash.update(data)
            self._position += len(data)
            at_end = self._position == self._body.size
            if len(data) < wanted or (at_end and self._hash.hexdigest() != self._body.digest):
                raise ValueError("wrong bytes")
        return data

    def _open_record(self) -> gzip.GzipFile:
        """Opens the record and skips to its payload, past the WARC headers and the HTTP headers."""
        record = gzip.GzipFile(fileobj=FileSlice(self._container.descriptor, *self._locate(self._body)), mode="rb")
        blank_lines = 0
        room = limits.MAX_HEAD_BYTES
        for _ in range(limits.MAX_HEAD_LINES):
            line = record.readline(room)
            room -= len(line)
            blank_lines += line == b"\r\n"
            if blank_lines == 2:
                return record
            if not line:
                break
        raise ValueError("the headers do not end")


@dataclass(eq=False)
class FileSlice(io.RawIOBase):
    """A range of an open file, as a stream. Each has its own position, so any number may share a descriptor."""

    descriptor: int
    position: int
    end: int

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = os.preadv(self.descriptor, [memoryview(buffer)[: max(0, self.end - self.position)]], self.position)
        self.position += size
        return size
