"""Reads one body out of a snapshot's WARC, and holds it to its hash."""

import gzip
import hashlib
import io
import os
from collections.abc import Callable
from typing import Any

from weblica.core.exchange import Body
from weblica.snapshots.format import limits
from weblica.snapshots.format.container import Container, reading


class BodyReader(io.RawIOBase):
    """The payload of one WARC record. It can seek, slowly, since the record is compressed."""

    def __init__(self, container: Container, body: Body, locate: Callable[[Body], tuple[int, int]]) -> None:
        self._container, self._body, self._locate = container, body, locate
        self._record: gzip.GzipFile | None = None
        self._position, self._hash = 0, hashlib.sha256()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        goal = min(offset + (0, self._position, self._body.size)[whence], self._body.size)
        if goal < self._position:
            self._record, self._position, self._hash = None, 0, hashlib.sha256()
        while self._position < goal:
            self._next(min(1 << 20, goal - self._position))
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
        record = gzip.GzipFile(fileobj=FileSlice(self._container.descriptor, *self._locate(self._body)), mode="rb")
        heads, room = 2, limits.MAX_HEAD_BYTES  # WARC's, then HTTP's
        for _ in range(limits.MAX_HEAD_LINES):
            line = record.readline(room)
            heads, room = heads - (line == b"\r\n"), room - len(line)
            if not heads:
                return record
            if not line:
                break
        raise ValueError("the headers do not end")


class FileSlice(io.RawIOBase):
    """It has a position of its own, so any number may share the descriptor."""

    def __init__(self, descriptor: int, start: int, end: int) -> None:
        self._descriptor, self._position, self._end = descriptor, start, end

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = os.preadv(self._descriptor, [memoryview(buffer)[: max(0, self._end - self._position)]], self._position)
        self._position += size
        return size
