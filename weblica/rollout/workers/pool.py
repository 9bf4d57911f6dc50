"""The pool of workers behind a collector, and the environments that episodes lease from it."""

import asyncio
import itertools
import logging
import math
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Self, TypeVar, cast

from weblica.core.actions import Action, Goto, Stop, Wait
from weblica.core.errors import EnvError
from weblica.core.observation import Observation
from weblica.core.password_entry import Typing
from weblica.core.profile import Fingerprint
from weblica.core.step_info import StepInfo, Transition
from weblica.core.task import Task
from weblica.env.make import AGENT_RATE, Options, has_app
from weblica.env.session import SessionConfig
from weblica.env.web.password_fields import unsure_entries
from weblica.env.web.rate_limit import PACE, host_for
from weblica.rollout.workers.worker import WorkerLink, WorkerLost

T = TypeVar("T")

START_S = 180
STARTS = 3
"""How many starts in a row may fail, with no worker left, before the pool gives up."""
TIMEOUTS_A_CALL = 4
"""A call's deadline, in multiples of `timeout`, which is for one page. It catches a worker that hangs."""

_numbers = itertools.count()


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


class LeasedEnv:
    """An `Env` that forwards its calls to an environment in one of the pool's workers.

    It limits the rate to live hosts itself, so that the limit holds over all workers and no wait fills a queue's slot.
    """

    _link: WorkerLink

    def __init__(self, pool: WorkerPool, task: Task, options: Options) -> None:
        self._pool = pool
        self._task = task
        self._number = next(_numbers)
        self._rate = None if task.snapshot else options.get("rate", AGENT_RATE)
        self._options = options | Options(rate=math.inf) if self._rate else options
        self._seconds = TIMEOUTS_A_CALL * options.get("timeout", SessionConfig.timeout)
        self._has_app = has_app(options)
        self._call: asyncio.Task[Any] | None = None
        self._last: Observation | None = None
        self.digest = task.snapshot.digest if task.snapshot else None
        self.lost = False
        """Whether its renderer, its browser, the proxy or the worker died. It is set on closing."""

    async def __aenter__(self) -> Self:
        self._link = await self._pool.take()
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        closing = self._pool.background(self._close())
        if not error:
            await asyncio.shield(closing)

    async def reset(self, *, seed: int | None = None) -> tuple[Observation, StepInfo]:
        self.digest = await self._ask("make", *await self._link.localize(self._task, self._options))
        self._last, info = await self._act("reset", seed, Goto(url=self._task.url or "/"))
        return cast(Observation, self._last), info

    async def step(self, action: Action) -> Transition:
        assert self._last
        try:
            transition: Transition = await self._act("step", action, action)
        except WorkerLost as error:
            info: StepInfo = {"error": None, "env_error": str(error), "misses": [], "refused": [], "points": []}
            return self._last, 0.0, False, True, info | {"typing": Typing(unsure_entries(action))}
        self._last = transition[0]
        return transition

    async def _act(self, name: str, argument: object, action: Action) -> Any:
        if self._rate and not isinstance(action, Stop):
            await PACE.wait_turn(host_for(action, self._task.url or "", self._last), self._rate)
        async with self._link.queues[name, not self._task.snapshot or self._has_app]:
            result, sent = await self._ask(name, argument, extra=action.seconds if isinstance(action, Wait) else 0)
        if self._rate:
            PACE.charge(sent, self._rate)
        return result

    async def _ask(self, name: str, *arguments: object, extra: float = 0) -> Any:
        """Finishes a call even if the episode is cancelled: half a frame would harm the browser's other pages."""
        seconds = None if self._has_app else self._seconds + extra
        self._call = self._pool.background(self._link.call(seconds, name, self._number, *arguments))
        # The wait for an instance has no bound, so the deadline is then for the worker's signs of life.
        while self._has_app and not (await asyncio.wait([self._call], timeout=self._seconds))[0]:
            await self._link.call(self._seconds, "ping")
        return await asyncio.shield(self._call)

    async def _close(self) -> None:
        self.lost = True
        try:
            if self._call:
                await asyncio.wait([self._call])
            with suppress(WorkerLost):
                self.lost = await self._link.call(self._seconds, "close", self._number)
        finally:
            self._pool.give_back(self._link)
