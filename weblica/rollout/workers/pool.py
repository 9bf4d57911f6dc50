"""The pool of workers behind a collector."""

import asyncio
import logging
import math
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from weblica.core.errors import EnvError
from weblica.core.profile import Fingerprint
from weblica.rollout.workers.worker import WorkerLink, WorkerLost

T = TypeVar("T")

START_S = 180
STARTS = 3
"""How many starts in a row may fail, with no worker left, before the pool gives up."""


class NoWorker(EnvError):
    """No worker is to be had. That ends the job, and is not an episode's outcome."""


class WorkerPool:
    """Starts workers as episodes need them, shares the episodes out evenly, and replaces a worker that is lost."""

    def __init__(self, new_link: Callable[[], WorkerLink], workers: int, envs: int) -> None:
        self._new_link = new_link
        self._most_workers = min(workers, envs)
        self._envs_a_worker = math.ceil(envs / self._most_workers)
        self._links: set[WorkerLink] = set()
        """Every link that must still be ended."""
        self._ready: list[WorkerLink] = []
        self._starting = self._wanted = self._lost_starts = 0
        self._failure: Exception | None = None
        self._changed = asyncio.Event()
        self._tasks: set[asyncio.Task[Any]] = set()
        self.fingerprint: Fingerprint | None = None
        """The first worker's browser and fonts."""

    async def take(self) -> WorkerLink:
        """The least busy worker, for one environment. Pass it to `give_back` afterwards."""
        self._wanted += 1
        try:
            while True:
                self._replenish()
                best = min(self._ready, key=lambda link: link.load, default=None)
                if best and best.load < self._envs_a_worker:
                    best.load += 1
                    return best
                self._changed.clear()
                await self._changed.wait()
        except BaseException:
            self._wanted -= 1
            raise

    def give_back(self, link: WorkerLink) -> None:
        link.load -= 1
        self._wanted -= 1
        self._changed.set()

    def background(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Runs `work` as a task that only the pool's end cancels."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())  # or asyncio logs an unread error
        return task

    async def end(self) -> None:
        self._failure = NoWorker("The collector was closed before this episode had begun.")
        self._changed.set()
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
        await asyncio.gather(*map(self._end, list(self._links)))

    def _replenish(self) -> None:
        """Ends the workers that are lost, and starts as many as are wanted."""
        if self._failure:
            raise self._failure
        for link in [link for link in self._ready if not link.alive]:
            self._ready.remove(link)
            self.background(self._end(link))
        while len(self._ready) + self._starting < min(self._most_workers, self._wanted):
            self._starting += 1
            self.background(self._start())

    async def _start(self) -> None:
        try:
            link = self._new_link()
            self._links.add(link)
            await link.start()
            self._compare(await link.call(START_S, "warm", link.cores))
            self._ready.append(link)
            self._lost_starts = 0
        except WorkerLost:
            self.background(self._end(link))
            self._lost_starts = 0 if any(other.alive for other in self._ready) else self._lost_starts + 1
            if self._lost_starts >= STARTS * self._starting:
                self._failure = NoWorker(
                    f"No worker starts: each dies, or is not ready in {START_S} seconds. "
                    "Check that there is memory to spare, and on Ray a free CPU."
                )
        except Exception as error:  # noqa: BLE001 - those who wait for a worker raise it
            self._failure = NoWorker(str(error)) if isinstance(error, EnvError) else error
        finally:
            self._starting -= 1
            self._changed.set()

    async def _end(self, link: WorkerLink) -> None:
        await link.end()
        self._links.discard(link)

    def _compare(self, fingerprint: Fingerprint) -> None:
        self.fingerprint = self.fingerprint or fingerprint
        if fingerprint != self.fingerprint:
            logging.getLogger(__name__).warning(
                "Warning: one worker has %s and another %s, so screens depend on where an episode runs. "
                "Give all nodes the same browser and fonts.",
                self.fingerprint,
                fingerprint,
            )
