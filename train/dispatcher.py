"""Keeps rollouts running ahead of the learner, by no more than the bound on staleness.

Groups are numbered. Each is trained on, or counted as rejected or stale, or is pending and played again after a stop.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Self

from weblica.core.errors import WeblicaError
from weblica.core.progress import Progress, quiet
from weblica.train.algorithms.batch import Group
from weblica.train.config import AlgorithmSettings

REJECTED_IN_A_ROW = 200
_REJECTED_TO_TELL = 10


def capacity(batch: int, staleness: int, version: int, accepted: int, running: int) -> int:
    """How many groups may start, after AReaL. `accepted` counts from the start of the run."""
    return max((version + staleness + 1) * batch - accepted - running, 0)


@dataclass
class DispatcherState:
    """Where the drawing of groups stands."""

    version: int = 0
    drawn: int = 0
    pending: list[int] = field(default_factory=list)


class Dispatcher:
    def __init__(
        self,
        play: Callable[[int], Awaitable[Group]],
        accepts: Callable[[Group], bool],
        settings: AlgorithmSettings,
        position: DispatcherState,
        progress: Progress = quiet,
    ) -> None:
        self._play, self._accepts, self._settings, self._progress = play, accepts, settings, progress
        self._version, self._drawn, self._again = position.version, position.drawn, list(position.pending)
        self._accepted, self._rejected_in_a_row = position.version * settings.groups, 0
        self._running: dict[asyncio.Future[Group], int] = {}
        self._ready: dict[int, Group] = {}
        self._changed = asyncio.Event()
        self._failure: BaseException | None = None
        self.counts = Counter[str]()

    async def __aenter__(self) -> Self:
        self._start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._failure = self._failure or asyncio.CancelledError()
        for running in self._running:
            running.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    @property
    def position(self) -> DispatcherState:
        return DispatcherState(
            self._version, self._drawn, sorted([*self._again, *self._running.values(), *self._ready])
        )

    @property
    def ready(self) -> int:
        return len(self._ready)

    async def next_batch(self) -> list[Group]:
        """The oldest first. A rollout's own error is raised here."""
        while True:
            if self._failure:
                raise self._failure
            stale = [
                number for number, group in self._ready.items() if self.staleness(group) > self._settings.staleness
            ]
            for number in stale:
                del self._ready[number]
                self._accepted -= 1
                self.counts["stale"] += 1
            self._start()
            if len(self._ready) >= self._settings.groups:
                return [self._ready.pop(number) for number in sorted(self._ready)[: self._settings.groups]]
            self._changed.clear()
            await self._changed.wait()

    def advance(self) -> None:
        """Call it once the sampler has the next weights."""
        self._version += 1
        self._start()

    def staleness(self, group: Group) -> int:
        return self._version - min(sample.version for episode in group for sample in episode.samples)

    def _start(self) -> None:
        settings = self._settings
        for _ in range(
            capacity(settings.groups, settings.staleness, self._version, self._accepted, len(self._running))
        ):
            number = self._again.pop(0) if self._again else self._drawn
            self._drawn = max(self._drawn, number + 1)
            running = asyncio.ensure_future(self._play(number))
            self._running[running] = number
            running.add_done_callback(self._ended)

    def _ended(self, running: asyncio.Future[Group]) -> None:
        if self._failure or running.cancelled():
            return
        self._changed.set()
        if error := running.exception():
            self._failure = error
            return
        number = self._running.pop(running)
        if self._accepts(group := running.result()):
            self._ready[number], self._accepted, self._rejected_in_a_row = group, self._accepted + 1, 0
            return
        self.counts["rejected"] += 1
        self._rejected_in_a_row += 1
        if (run := self._rejected_in_a_row) < REJECTED_IN_A_ROW:
            if run % _REJECTED_TO_TELL == 0:
                self._progress(f"Waiting for rewards that differ: {run} groups in a row had nothing to learn from")
            return self._start()
        self._failure = WeblicaError(
            f"In {REJECTED_IN_A_ROW} groups in a row, no two episodes got different rewards, so there is nothing to "
            "learn from. If all fail, set warm_start.episodes or give easier tasks. If all succeed, give harder ones."
        )
