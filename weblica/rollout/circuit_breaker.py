"""Stops a long job in which nothing works any more."""

from collections.abc import Hashable

from weblica.core.errors import WeblicaError

ERRORS_IN_A_ROW = 20


class TooManyErrors(WeblicaError):
    pass


class CircuitBreaker:
    """Errors in a row. Those that name the same source count once, so that one dead site does not stop the others."""

    def __init__(self, what: str) -> None:
        self._what, self._sources = what, set[Hashable]()

    def end(self) -> None:
        self._sources.clear()

    def add(self, source: Hashable, reason: str) -> None:
        self._sources.add(source)
        if len(self._sources) >= ERRORS_IN_A_ROW:
            raise TooManyErrors(f"{ERRORS_IN_A_ROW} {self._what}. The last: {reason}")
