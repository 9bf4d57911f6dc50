"""A worker, which holds web environments, and the link through which a collector calls it."""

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
from weblica.env.web.env import AsyncWebEnv, join_job, lost_a_process, requests_sent
from weblica.env.web.resources import Resources
from weblica.rollout.episode import full_info

CALLS_A_CORE = {"reset": 2, "step": 4}
"""How many of each run at once: enough to fill a core. More would only bring each nearer to its deadline."""
LIVE_FACTOR = 16
"""Episodes on live sites or with an app mostly wait for those, so they have queues of their own, this many times as wide."""
ENDING_S = 30


class Worker:
    """Holds environments by number, and runs calls on them. It knows neither the policy nor the judge."""

    def __init__(self) -> None:
        self._envs: dict[int, AsyncWebEnv] = {}
        self._runtime: Runtime | None = None
        self._resources = Resources(leaves_merging=True)

    async def handle(self, name: str, *arguments: Any) -> Any:
        """Calls a method for another process. An error is returned instead of raised, in a form that can be pickled."""
        try:
            return await getattr(self, name)(*arguments)
        except WeblicaError as error:
            return error
        except Exception:  # noqa: BLE001 - the caller raises it
            return RuntimeError(f"A worker failed.\n{traceback.format_exc()}")

    async def warm(self, browsers: int) -> Fingerprint:
        """Starts the runtime, which may open so many browsers, and returns its fingerprint."""
        self._runtime = Runtime.acquire()
        self._runtime.most_browsers = browsers
        return await self._runtime.fingerprint()

    async def make(self, number: int, task: Task, options: Options) -> str | None:
        """Makes the environment with this number, and returns its snapshot's digest."""
        env = make_async(task, **options)
        assert isinstance(env, AsyncWebEnv)
        join_job(env, self._resources)
        self._envs[number] = env
        return env.digest

    async def reset(self, number: int, seed: int | None) -> tuple[tuple[Observation, StepInfo], Mapping[str, int]]:
        """Like `step`, it also returns how many requests went to each live host."""
        env = self._envs[number]
        observation, info = await env.reset(seed=seed)
        return (observation, full_info(env, info)), requests_sent(env)

    async def step(self, number: int, action: Action) -> tuple[Transition, Mapping[str, int]]:
        env = self._envs[number]
        observation, reward, terminated, truncated, info = await env.step(action)
        return (observation, reward, terminated, truncated, full_info(env, info)), requests_sent(env)

    async def close(self, number: int) -> bool:
        """Returns whether the episode lost one of its processes."""
        if env := self._envs.get(number):
            await env.close()
            del self._envs[number]
        return bool(env and lost_a_process(env))

    async def ping(self) -> None:
        """Shows that the worker does not hang."""

    async def end(self) -> None:
        async with self._resources:
            await asyncio.gather(*map(self.close, list(self._envs)), return_exceptions=True)
            runtime, self._runtime = self._runtime, None
            if runtime:
                await runtime.release()


class WorkerLost(EnvError):
    """The worker has died, or missed a deadline."""

    def __init__(self, how: str = "has ended") -> None:
        super().__init__(f"The worker that held the browser {how}. Check that its machine has memory to spare.")


class WorkerLink(ABC):
    """The collector's end of one worker: its queues, its deadlines, and whether it is still alive."""

    def __init__(self, cores: int) -> None:
        self.cores = cores
        self.alive = True
        self.load = 0
        """How many environments the worker holds."""
        self.queues = {
            (name, live): asyncio.Semaphore(cores * size * (LIVE_FACTOR if live else 1))
            for name, size in CALLS_A_CORE.items()
            for live in (False, True)
        }

    async def call(self, seconds: float | None, name: str, *arguments: Any) -> Any:
        """Calls a method of `Worker`. If that takes more than `seconds`, the whole worker is given up for lost."""
        try:
            if not self.alive:
                raise WorkerLost
            async with asyncio.timeout(seconds):
                result = await self._ask(name, *arguments)
        except (TimeoutError, WorkerLost) as error:
            self.alive = False
            self._abandon()
            lost = error if isinstance(error, WorkerLost) else WorkerLost(f"gave no answer in {seconds:g} seconds")
            raise lost from None
        if isinstance(result, Exception):
            raise result
        return result

    async def start(self) -> None:  # noqa: B027 - optional
        """Starts the worker's process, if that is the link's job."""

    async def localize(self, task: Task, options: Options) -> tuple[Task, Options]:
        """The task and the options, changed to name only files that the worker can open."""
        return task, options

    @abstractmethod
    async def end(self) -> None:
        """Ends the worker and leaves no process behind, whatever state it is in."""

    @abstractmethod
    async def _ask(self, name: str, *arguments: Any) -> Any:
        """Carries one call to the worker, and returns its result or its error."""

    def _abandon(self) -> None:  # noqa: B027 - optional
        """Kills the worker, so that its other calls fail now."""


class OwnProcess(WorkerLink):
    """A link to a worker in the collector's own process."""

    def __init__(self, cores: int) -> None:
        super().__init__(cores)
        self._worker = Worker()

    async def end(self) -> None:
        await self._worker.end()

    async def _ask(self, name: str, *arguments: Any) -> Any:
        return await getattr(self._worker, name)(*arguments)
