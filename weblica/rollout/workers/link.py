"""The near side of one worker: its queues, its deadlines, and whether it is still there."""

import asyncio
from abc import ABC, abstractmethod
from typing import Any

from weblica.core.errors import EnvError
from weblica.core.task import Task
from weblica.env.make import Options
from weblica.rollout.workers.worker import Worker

RESETS_A_CORE, STEPS_A_CORE = 2, 4
"""Enough to fill a core. More at once would only bring each nearer to its deadline."""
LIVE_FACTOR = 16
"""Live pages mostly wait for their origins, so their queues are apart, and this much wider."""
ENDING_S = 30


class WorkerLost(EnvError):
    def __init__(self, how: str = "has ended") -> None:
        super().__init__(f"The worker that held the browser {how}. Check that its machine has memory to spare.")


class WorkerLink(ABC):
    def __init__(self, cores: int) -> None:
        self.cores, self.alive = cores, True
        self.load = 0
        """How many environments it has."""
        self.queues = {
            (name, live): asyncio.Semaphore(cores * size * (LIVE_FACTOR if live else 1))
            for name, size in (("reset", RESETS_A_CORE), ("step", STEPS_A_CORE))
            for live in (False, True)
        }

    async def call(self, seconds: float, name: str, *arguments: Any) -> Any:
        """A method of `Worker`. One that overruns its deadline is given up for lost, with the whole worker."""
        try:
            if not self.alive:
                raise WorkerLost
            async with asyncio.timeout(seconds):
                answer = await self._ask(name, *arguments)
        except (TimeoutError, WorkerLost) as error:
            self.alive = False
            self._abandon()
            raise (
                error if isinstance(error, WorkerLost) else WorkerLost(f"gave no answer in {seconds:g} seconds")
            ) from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def start(self) -> None:
        return None

    async def localize(self, task: Task, options: Options) -> tuple[Task, Options]:
        """The same, with files that the worker can open."""
        return task, options

    @abstractmethod
    async def end(self) -> None:
        """Leaves no process behind, whatever state the worker is in."""

    @abstractmethod
    async def _ask(self, name: str, *arguments: Any) -> Any: ...

    def _abandon(self) -> None:
        """Makes its other calls fail now."""
        return


class OwnProcess(WorkerLink):
    def __init__(self, cores: int) -> None:
        super().__init__(cores)
        self._worker = Worker()

    async def end(self) -> None:
        await self._worker.end()

    async def _ask(self, name: str, *arguments: Any) -> Any:
        return await getattr(self._worker, name)(*arguments)
