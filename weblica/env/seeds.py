"""The seeds of episodes that follow one another."""

import hashlib
from numbers import Integral

from weblica.core.errors import InputError


class Seeds:
    """A series of seeds that starts with `first`. The rest are hashed from it, so series n and n + 1 do not overlap."""

    def __init__(self, first: int = 0) -> None:
        self._first, self._drawn = whole_seed(first), 0

    def draw(self, first: int | None = None) -> int:
        """The next seed. With `first`, the series begins again from there."""
        if first is not None:
            self._first, self._drawn = whole_seed(first), 0
        digest = hashlib.sha256(f"{self._first} {self._drawn}".encode()).digest()
        self._drawn += 1
        return self._first if self._drawn == 1 else int.from_bytes(digest[:4]) >> 1


def whole_seed(seed: object) -> int:
    """The seed as an `int`. NumPy's integers are accepted."""
    if not isinstance(seed, Integral):
        raise InputError(f"The seed must be a whole number, not {seed!r:.40}.")
    return int(seed)
