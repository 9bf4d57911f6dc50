"""Stops a long job once it meets nothing but errors."""

from collections.abc import Hashable

from weblica.core.errors import WeblicaError

ERRORS_IN_A_ROW = 20


class TooManyErrors(WeblicaError):
    """The circuit breaker has tripped, and the job should stop."""


class CircuitBreaker:
    """Raises `TooManyErrors` after a run of errors with no success between them. `what` describes them in its message.

    Errors from the same source count once, so that one dead site does not stop the work on the others.
    """

    def __init__(self, what: str) -> None:
        self._what = what
        self._sources: set[Hashable] = set()

    def reset(self) -> None:
        """Notes a success, which resets the count."""
        self._sources.clear()

    def add_error(self, source: Hashable, reason: str) -> None:
        """Notes an error."""
        self._sources.add(source)
        if len(self._sources) >= ERRORS_IN_A_ROW:
            raise TooManyErrors(f"{ERRORS_IN_A_ROW} {self._what}. The last: {reason}")
