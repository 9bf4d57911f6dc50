"""The seeds of episodes that follow one another."""

import hashlib
from numbers import Integral

from weblica.core.errors import InputError


class Seeds:
    """The first is the one given. The rest follow from it by a hash, so that neighbours never repeat each other's."""

    def __init__(self, first: int = 0) -> None:
        self._first, self._drawn = whole_seed(first), 0

    def draw(self, first: int | None = None) -> int:
        """With `first`, the series begins again from there."""
        if first is not None:
            self._first, self._drawn = whole_seed(first), 0
        drawn, self._drawn = self._drawn, self._drawn + 1
        digest = hashlib.sha256(f"{self._first} {drawn}".encode()).digest()
        return int.from_bytes(digest[:4]) >> 1 if drawn else self._first


def whole_seed(seed: object) -> int:
    """NumPy's integers count."""
    if not isinstance(seed, Integral):
        raise InputError(f"The seed must be a whole number, not {seed!r:.40}.")
    return int(seed)
