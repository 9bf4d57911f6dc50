"""A part of an open file, as a stream."""

import io
import os
from typing import Any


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
