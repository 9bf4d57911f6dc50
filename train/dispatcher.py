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
"""So many rejected groups in a row end the run."""
_REPORT_EVERY = 10


def capacity(batch: int, staleness: int, version: int, accepted: int, running: int) -> int:
    """How many more groups may start, after AReaL. `accepted` counts from the start of the run."""
    return max((version + staleness + 1) * batch - accepted - running, 0)


@dataclass
class DispatcherState:
    """What a dispatcher resumes from. Checkpoints store these fields by name."""

    version: int = 0
    """The policy version, which is the number of steps done."""
    drawn: int = 0
    """The number of the next new group."""
    pending: list[int] = field(default_factory=list)
    """The groups that were started, but neither trained on nor dropped."""


@dataclass
class Dispatcher:
    """Starts groups whenever there is capacity, and hands the accepted ones to the loop in batches."""

    play: Callable[[int], Awaitable[Group]]
    """Plays the group that has this number."""
    accepts: Callable[[Group], bool]
    settings: AlgorithmSettings
    initial: DispatcherState
    progress: Progress = quiet
    counts: Counter[str] = field(default_factory=Counter)
    """The groups that were dropped, as "rejected" or "stale"."""

    def __post_init__(self) -> None:
        self._version = self.initial.version
        self._drawn = self.initial.drawn
        self._pending = list(self.initial.pending)
        self._accepted = self._version * self.settings.groups
        self._rejected_in_a_row = 0
        self._running: dict[asyncio.Future[Group], int] = {}
        self._ready: dict[int, Group] = {}
        self._changed = asyncio.Event()
        self._failure: BaseException | None = None

    async def __aenter__(self) -> Self:
        self._start_groups()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._failure = self._failure or asyncio.CancelledError()
        for rollout in self._running:
            rollout.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    @property
    def position(self) -> DispatcherState:
        pending = sorted([*self._pending, *self._running.values(), *self._ready])
        return DispatcherState(self._version, self._drawn, pending)

    async def next_batch(self) -> list[Group]:
        """Waits for a batch of groups, and returns the oldest. An error in a rollout is raised here."""
        while not self._failure:
            stale = [number for number, group in self._ready.items() if self.staleness(group) > self.settings.staleness]
            for number in stale:
                del self._ready[number]
                self._accepted -= 1
                self.counts["stale"] += 1
            self._start_groups()
            if len(self._ready) >= self.settings.groups:
                return [self._ready.pop(number) for number in sorted(self._ready)[: self.settings.groups]]
            self._changed.clear()
            await self._changed.wait()
        raise self._failure

    def advance(self) -> None:
        """Moves to the next policy version. Call it once the sampler has those weights."""
        self._version += 1
        self._start_groups()

    def staleness(self, group: Group) -> int:
        """How many versions the group's oldest sample is behind."""
        return self._version - min(sample.version for episode in group for sample in episode.samples)

    def _start_groups(self) -> None:
        settings = self.settings
        for _ in range(
            capacity(settings.groups, settings.staleness, self._version, self._accepted, len(self._running))
        ):
            number = self._pending.pop(0) if self._pending else self._drawn
            self._drawn = max(self._drawn, number + 1)
            rollout = asyncio.ensure_future(self.play(number))
            self._running[rollout] = number
            rollout.add_done_callback(self._on_done)

    def _on_done(self, rollout: asyncio.Future[Group]) -> None:
        if self._failure or rollout.cancelled():
            return
        self._changed.set()
        self._failure = rollout.exception()
        if self._failure:
            return
        number = self._running.pop(rollout)
        if self.accepts(rollout.result()):
            self._ready[number] = rollout.result()
            self._accepted += 1
            self._rejected_in_a_row = 0
            return
        self.counts["rejected"] += 1
        self._rejected_in_a_row += 1
        if self._rejected_in_a_row >= REJECTED_IN_A_ROW:
            self._failure = WeblicaError(
                f"In {REJECTED_IN_A_ROW} groups in a row, no two episodes got different rewards, so there is nothing "
                "to learn from. If all fail, set warm_start.episodes or give easier tasks. "
                "If all succeed, give harder ones."
            )
            return
        if self._rejected_in_a_row % _REPORT_EVERY == 0:
            self.progress(
                f"Waiting for rewards that differ: {self._rejected_in_a_row} groups in a row had nothing to learn from"
            )
        self._start_groups()
