"""Holds the bodies of an import in one file that has no name, so that not even a kill leaves secrets behind."""

import hashlib
import io
import os
from collections.abc import Iterable
from typing import IO

from weblica.core.exchange import Body
from weblica.snapshots.format.bodies import CHUNK_BYTES, FileSlice

EMPTY = Body(hashlib.sha256().hexdigest(), 0)


class BodyStore:
    """The bodies of an import, each once, in a file that has no name, so that not even a kill leaves secrets."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._end = file, 0
        self._offsets: dict[str, int] = {}

    def add(self, chunks: Iterable[bytes]) -> Body:
        """Appends a body. If `chunks` raises, or the body is here already, the next one overwrites it."""
        running, size = hashlib.sha256(), 0
        self._file.seek(self._end)
        for chunk in chunks:
            running.update(chunk)
            size += self._file.write(chunk)
        self._file.flush()
        digest = running.hexdigest()
        if digest not in self._offsets:
            self._offsets[digest] = self._end
            self._end += size
        return Body(digest, size) if size else EMPTY

    def open(self, body: Body) -> IO[bytes]:
        offset = self._offsets[body.digest] if body.size else 0
        if body.size <= CHUNK_BYTES:
            return io.BytesIO(os.pread(self._file.fileno(), body.size, offset))
        return io.BufferedReader(FileSlice(self._file.fileno(), offset, offset + body.size))
