"""The far side: holds environments, and does what it is told. It knows neither the policy nor the judge."""

import asyncio
import traceback
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from weblica.core.actions import Action
from weblica.core.errors import EnvError, WeblicaError
from weblica.core.observation import Observation
from weblica.core.profile import Fingerprint
from weblica.core.step_info import StepInfo, Transition
from weblica.core.task import Task
from weblica.env.make import Options, make_async
from weblica.env.runtime import Runtime
from weblica.env.web.env import AsyncWebEnv, lost_a_process, requests_sent
from weblica.rollout.episode import with_typing

RESETS_A_CORE, STEPS_A_CORE = 2, 4
"""Enough to fill a core. More at once would only bring each nearer to its deadline."""
LIVE_FACTOR = 16
"""Live pages mostly wait for their origins, so their queues are apart, and this much wider."""
ENDING_S = 30


class Worker:
    def __init__(self) -> None:
        self._envs: dict[int, AsyncWebEnv] = {}
        self._runtime: Runtime | None = None

    async def answer(self, name: str, *arguments: Any) -> Any:
        """Calls a method for another process. An error is returned, in a form that can travel."""
        try:
            return await getattr(self, name)(*arguments)
        except WeblicaError as error:
            return error
        except Exception:  # noqa: BLE001 - the caller raises it
            return RuntimeError(f"A worker failed.\n{traceback.format_exc()}")

    async def warm(self, browsers: int) -> Fingerprint:
        self._runtime = Runtime.acquire()
        self._runtime.most_browsers = browsers
        return await self._runtime.fingerprint()

    async def make(self, number: int, task: Task, options: Options) -> str | None:
        """Returns the snapshot's digest."""
        env = make_async(task, **options)
        assert isinstance(env, AsyncWebEnv)
        self._envs[number] = env
        return env.digest

    async def reset(self, number: int, seed: int | None) -> tuple[tuple[Observation, StepInfo], Mapping[str, int]]:
        """This and `step` also return how many requests went to each live host."""
        env = self._envs[number]
        observation, info = await env.reset(seed=seed)
        return (observation, with_typing(env, info)), requests_sent(env)

    async def step(self, number: int, action: Action) -> tuple[Transition, Mapping[str, int]]:
        env = self._envs[number]
        observation, reward, terminated, truncated, info = await env.step(action)
        return (observation, reward, terminated, truncated, with_typing(env, info)), requests_sent(env)

    async def close(self, number: int) -> bool:
        """Returns whether the episode lost one of its processes."""
        if env := self._envs.get(number):
            await env.close()
            del self._envs[number]
        return bool(env and lost_a_process(env))

    async def end(self) -> None:
        await asyncio.gather(*map(self.close, list(self._envs)), return_exceptions=True)
        runtime, self._runtime = self._runtime, None
        if runtime:
            await runtime.release()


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
