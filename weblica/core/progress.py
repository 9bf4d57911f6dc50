"""Progress messages from long jobs."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass

Progress = Callable[[str], None]

FIRST_COUNTS = 50
SECONDS_APART = 10


def quiet(message: str) -> None:
    pass


@dataclass
class Thinned:
    """A `Progress` for log files. Of a long series of counts such as "7 of 9000", it passes on only a few."""

    say: Progress
    clock: Callable[[], float] = time.monotonic
    _words: str = ""
    _in_a_row: int = 0
    _said_at: float = 0.0
    _held: str | None = None

    def __call__(self, message: str) -> None:
        words = re.sub(r"[\d,.]", "", message)
        if words != self._words or not re.search(r"\d of \d", message):
            self.flush()
            self._words = words
            self._in_a_row = 0
        self._held = message
        self._in_a_row += 1
        if self._in_a_row <= FIRST_COUNTS or self.clock() - self._said_at >= SECONDS_APART:
            self.flush()

    def flush(self) -> None:
        if self._held is not None:
            self._said_at = self.clock()
            self.say(self._held)
            self._held = None
