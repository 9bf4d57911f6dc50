"""`weblica.make_vec` and `weblica.make_vec_async`: many environments, stepped at once."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, TypeVar, cast

from weblica.core.errors import EnvError, InputError, WeblicaError
from weblica.core.step_info import StepInfo
from weblica.core.task import Task
from weblica.env.blocking import UNCLOSED, run_blocking
from weblica.env.make import Options, make_async, require_one_app
from weblica.env.seeds import Seeds, whole_seed
from weblica.env.sources import Sources, expanded, listed
from weblica.env.web.env import join_job
from weblica.env.web.resources import Resources

T = TypeVar("T")

Actions = Iterable[Any] | Mapping[int, Any]
Step = tuple[Any, float, bool, bool, StepInfo]
Steps = tuple[list[Any], list[float], list[bool], list[bool], list[StepInfo]]
Starts = tuple[list[Any], list[StepInfo]]


def make_vec(sources: Sources, num_envs: int | None = None, *, autoreset: bool = True, **options: Any) -> "VecEnv":
    """An environment for each source, or `num_envs` that take the sources in turn. The options are those of `make`.

    A task file is one source, and each episode's seed chooses among its tasks.
    """
    return VecEnv(make_vec_async(sources, num_envs, autoreset=autoreset, **options))


def make_vec_async(
    sources: Sources, num_envs: int | None = None, *, autoreset: bool = True, **options: Any
) -> "AsyncVecEnv":
    """As `make_vec`, with methods to await."""
    given = [expanded(source) for source in listed(sources)]
    num_envs = len(given) if num_envs is None else num_envs
    if not isinstance(num_envs, int) or num_envs < len(given):
        raise InputError(f"num_envs must be a whole number, and at least that of the sources, {len(given)}.")
    require_one_app([source for listed_sources in given for source in listed_sources], cast(Options, options))
    resources = Resources()

    def make(source: Any) -> Any:
        env = make_async(source, **options)
        join_job(env, resources)
        return env

    return AsyncVecEnv([_SubEnv(given[n % len(given)], make, Seeds(n), autoreset) for n in range(num_envs)], resources)


class AsyncVecEnv(AbstractAsyncContextManager["AsyncVecEnv"]):
    """Environments that step at once, made by `weblica.make_vec_async`. Results are lists, in the order asked for."""

    def __init__(self, sub_envs: list["_SubEnv"], resources: Resources) -> None:
        self._resources = resources
        self._sub_envs = sub_envs
        self._sent: dict[int, asyncio.Task[Step]] = {}
        self._closed = False

    def __len__(self) -> int:
        return len(self._sub_envs)

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def reset(self, *, seed: int | Iterable[int] | None = None, only: Iterable[int] | None = None) -> Starts:
        """Resets all, or `only` some. Number i gets `seed + i`, or its own from a list, or else its next seed."""
        numbers = self._known(range(len(self)) if only is None else only)
        seeds: list[int | None]
        if isinstance(seed, Iterable):
            seeds = [whole_seed(one) for one in seed]
        else:
            seeds = [None if seed is None else whole_seed(seed) + number for number in numbers]
        if len(seeds) != len(numbers):
            raise InputError(f"Give {len(numbers)} seeds, one for each environment, not {len(seeds)}.")
        await self._drop_sent(numbers)
        starts = await _all(self._sub_envs[number].reset(one) for number, one in zip(numbers, seeds, strict=True))
        return [start[0] for start in starts], [start[1] for start in starts]

    async def step(self, actions: Actions) -> Steps:
        """Takes an action for each, or `{number: action}` for some, and waits for them all.

        With autoreset, one that ends returns its reward and flags with the next episode's observation and info. That
        info has the ended episode's as `final_obs` and `final_info`.
        """
        steps = await _all(self._sub_envs[number].step(action) for number, action in self._numbered(actions).items())
        observations, rewards, terminated, truncated, infos = ([step[part] for step in steps] for part in range(5))
        return observations, rewards, terminated, truncated, infos  # type: ignore[return-value]

    async def send(self, actions: Actions) -> None:
        """Begins these steps and returns at once."""
        for number, action in self._numbered(actions).items():
            self._sent[number] = asyncio.create_task(self._sub_envs[number].step(action))

    async def receive(self) -> dict[int, Step]:
        """Waits for the first of the steps that were sent, and returns all that are over, by number."""
        if not self._sent:
            raise WeblicaError("No step is under way. Call send() first.")
        await asyncio.wait(self._sent.values(), return_when=asyncio.FIRST_COMPLETED)
        over = sorted(number for number, step in self._sent.items() if step.done())
        failed = [number for number in over if self._sent[number].exception()]
        return {number: self._sent.pop(number).result() for number in failed or over}  # a failure loses no other

    async def close(self) -> None:
        self._closed = True
        await self._drop_sent(range(len(self)))
        async with self._resources:
            await _all(sub_env.env.close() for sub_env in self._sub_envs)

    async def _drop_sent(self, numbers: Iterable[int]) -> None:
        """Discards steps that were sent. They finish first, so that later seeds do not depend on how far they got."""
        steps = [self._sent.pop(number) for number in numbers if number in self._sent]
        await asyncio.gather(*steps, return_exceptions=True)

    def _numbered(self, actions: Actions) -> dict[int, Any]:
        """The actions by environment. Everything is checked here, before any environment moves."""
        if isinstance(actions, Mapping) and "do" not in actions:
            numbered = dict(zip(self._known(actions), actions.values(), strict=True))
        elif isinstance(actions, str | Mapping) or not isinstance(actions, Iterable):
            raise InputError("Give a list with an action for each environment, or {number: action} for some.")
        elif len(numbered := dict(enumerate(actions))) != len(self):
            raise InputError(f"Give {len(self)} actions, not {len(numbered)}, or {{number: action}} to step some.")
        for number in self._known(numbered):
            if number in self._sent:
                raise WeblicaError(f"Environment {number} has a step under way. Call receive() first.")
            if not self._sub_envs[number].running:
                raise WeblicaError(f"No episode is running in environment {number}. Call reset() first.")
        return numbered

    def _known(self, given: Iterable[Any]) -> list[int]:
        if self._closed:
            raise WeblicaError("These environments are closed. Make others.")
        numbers = list(given)
        if unknown := [number for number in numbers if number not in range(len(self))]:
            raise InputError(f"There is no environment {unknown[0]!r:.40}. They are numbered 0 to {len(self) - 1}.")
        if len(set(numbers)) < len(numbers):
            raise InputError("Name each environment once.")
        return [int(number) for number in numbers]


class VecEnv(AbstractContextManager["VecEnv"]):
    """Environments that step at once, made by `weblica.make_vec`. Each method is that of `AsyncVecEnv`, and blocks."""

    def __init__(self, inner: AsyncVecEnv) -> None:
        self._inner = inner
        UNCLOSED.add(self)

    def __len__(self) -> int:
        return len(self._inner)

    def __exit__(self, *_: object) -> None:
        self.close()

    def reset(self, *, seed: int | Iterable[int] | None = None, only: Iterable[int] | None = None) -> Starts:
        return run_blocking(self._inner.reset(seed=seed, only=only))

    def step(self, actions: Actions) -> Steps:
        return run_blocking(self._inner.step(actions))

    def send(self, actions: Actions) -> None:
        run_blocking(self._inner.send(actions))

    def receive(self) -> dict[int, Step]:
        return run_blocking(self._inner.receive())

    def close(self) -> None:
        run_blocking(self._inner.close())
        UNCLOSED.discard(self)


class _SubEnv:
    """One environment of a vector, through all its episodes."""

    def __init__(self, sources: list[Any], make: Callable[[Any], Any], seeds: Seeds, autoreset: bool) -> None:
        self._sources = sources
        self._make = make
        self._seeds = seeds
        self._autoreset = autoreset
        self._source = sources[0]
        self.env = make(self._source)
        self.running = False
        self._never_began: Step | None = None
        """After an autoreset that failed, what the next step returns: an episode cut short by that failure."""

    async def reset(self, first: int | None = None) -> tuple[Any, StepInfo]:
        self.running = False
        self._never_began = None
        seed = self._seeds.draw(first)
        source = self._sources[seed % len(self._sources)]
        before = self.env
        if source is not self._source:
            self.env = self._make(source)
            self._source = source
        try:
            observation, info = await self.env.reset(seed=seed)
        finally:
            if before is not self.env:
                await before.close()  # only now, or the browser would end with it
        self.running = True
        return observation, info | {"seed": seed} | ({"task": source.id} if isinstance(source, Task) else {})

    async def step(self, action: Any) -> Step:
        last, reward, terminated, truncated, last_info = self._never_began or await self.env.step(action)
        self.running = not (terminated or truncated)
        if self.running or not self._autoreset:
            return last, reward, terminated, truncated, last_info
        try:
            observation, info = await self.reset()
        except EnvError as error:  # raising would lose the reward, and those of the others
            observation = last
            info = {"env_error": str(error)}
            self.running = True
            self._never_began = last, 0.0, False, True, info
        return observation, reward, terminated, truncated, info | {"final_obs": last, "final_info": last_info}


async def _all(work: Iterable[Awaitable[T]]) -> list[T]:
    """As `asyncio.gather`, but the first error is raised only when all have ended."""
    steps = [asyncio.ensure_future(one) for one in work]
    await asyncio.gather(*steps, return_exceptions=True)
    return [step.result() for step in steps]
