"""One episode's environment, which lives in a worker."""

import asyncio
import itertools
import math
from contextlib import suppress
from typing import Any, Self, cast

from weblica.core.actions import Action, Goto, Stop, Wait
from weblica.core.observation import Observation
from weblica.core.password_entry import Typing
from weblica.core.step_info import StepInfo, Transition
from weblica.core.task import Task
from weblica.env.make import AGENT_RATE, Options
from weblica.env.session import SessionConfig
from weblica.env.web.password_fields import unsure_entries
from weblica.env.web.rate_limit import PACE, host_for
from weblica.rollout.workers.pool import WorkerPool
from weblica.rollout.workers.worker import WorkerLink, WorkerLost

TIMEOUTS_A_CALL = 4
"""A call's deadline, in multiples of `timeout`, which is for one page. It catches a worker that hangs."""

_numbers = itertools.count()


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
        async with self._link.queues[name, not self._task.snapshot]:
            result, sent = await self._ask(name, argument, extra=action.seconds if isinstance(action, Wait) else 0)
        if self._rate:
            PACE.charge(sent, self._rate)
        return result

    async def _ask(self, name: str, *arguments: object, extra: float = 0) -> Any:
        """Runs a call to its end even if the episode is cancelled: half a frame would harm the browser's other pages."""
        self._call = self._pool.background(self._link.call(self._seconds + extra, name, self._number, *arguments))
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
