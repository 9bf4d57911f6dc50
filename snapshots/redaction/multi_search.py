"""Finds many byte strings at once, by Aho-Corasick."""

from collections import defaultdict
from collections.abc import Iterable

from ahocorasick_rs import BytesAhoCorasick, Implementation

_PREFIX_BYTES = 32
"""Only this much of each needle enters the automaton, which takes some 30 bytes a byte. A secret may be megabytes."""


class MultiSearch:
    """A set of byte strings to look for. The time of a search does not grow with their number."""

    def __init__(self, needles: Iterable[bytes]) -> None:
        self._needles = {needle for needle in needles if needle}
        self.longest = max(map(len, self._needles), default=0)
        sizes_by_prefix: dict[bytes, set[int]] = defaultdict(set)
        for needle in self._needles:
            sizes_by_prefix[needle[:_PREFIX_BYTES]].add(len(needle))
        self._sizes = list(sizes_by_prefix.values())
        self._prefixes = BytesAhoCorasick(sizes_by_prefix, implementation=Implementation.ContiguousNFA)

    def find(self, data: bytes) -> list[tuple[int, bytes]]:
        """Every match as (offset, needle), overlapping ones too: from left to right, and the longest first."""
        matches = self._prefixes.find_matches_as_indexes(data, overlapping=True)
        candidates = ((start, data[start : start + size]) for index, start, _ in matches for size in self._sizes[index])
        found = {(start, text) for start, text in candidates if text in self._needles}
        return sorted(found, key=lambda match: (match[0], -len(match[1])))
