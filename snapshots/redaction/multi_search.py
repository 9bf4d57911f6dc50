"""Finds many byte strings at once, in a time that does not grow with their number."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress, count
from typing import Literal

_FEW = 12
"""Up to this many, looking for each in turn is faster than the index."""


class MultiSearch:
    def __init__(self, needles: Iterable[bytes]) -> None:
        everything = set(needles)
        self.longest = max(map(len, everything), default=0)
        self._singly = {needle for needle in everything if needle}
        self._indexes = []
        for width in (8, 4):
            fitting = {needle for needle in self._singly if len(needle) >= 2 * width - 1}
            if len(fitting) > _FEW:
                self._indexes.append(_WordIndex(fitting, width))
                self._singly -= fitting

    def find(self, data: bytes) -> list[tuple[int, bytes]]:
        """Every place where one stands, from left to right, and the longest first."""
        found = [hit for index in self._indexes for hit in index.find(data)]
        for needle in self._singly:
            place = data.find(needle)
            while place >= 0:
                found.append((place, needle))
                place = data.find(needle, place + 1)
        return sorted(found, key=lambda hit: (hit[0], -len(hit[1])))


class _WordIndex:
    """A needle of `2 * width - 1` bytes covers a whole aligned word wherever it stands, so only those are looked up."""

    def __init__(self, needles: set[bytes], width: int) -> None:
        self._needles, self._width = needles, width
        spans: dict[int, set[tuple[int, int]]] = defaultdict(set)
        for needle in needles:
            for offset in range(width):
                spans[int.from_bytes(needle[offset : offset + width], sys.byteorder)].add((offset, len(needle)))
        self._spans = {word: tuple(found) for word, found in spans.items()}

    def find(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        code: Literal["Q", "I"] = "Q" if self._width == 8 else "I"
        words = memoryview(data)[: len(data) - len(data) % self._width].cast(code)
        for place in compress(count(), map(self._spans.__contains__, words)):
            for offset, size in self._spans[words[place]]:
                start = place * self._width - offset
                if start >= 0 and (candidate := data[start : start + size]) in self._needles:
                    yield start, candidate
