"""Turns an environment's id into tasks of one problem each, and such a task into an environment for the collector."""

import inspect
import random
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, NoReturn, cast

from pydantic import ValidationError

from weblica.core.actions import Action, Say, Stop, parse_reply
from weblica.core.errors import ActionError, EnvError, InputError, WeblicaError, first_problem
from weblica.core.observation import Observation
from weblica.core.step_info import StepInfo, Transition
from weblica.core.task import EnvRef, Task
from weblica.env.registry import find_entry, split_options
from weblica.env.text.answers import last_boxed, last_tagged
from weblica.env.text.base import AsyncTextEnv, TextEnv
from weblica.env.text.datasets import DatasetEnv

DEFAULT_PROBLEMS = 100
"""How many problems are drawn from an environment that generates them."""

_DEFAULT_INFO: StepInfo = {"error": None, "env_error": None, "misses": (), "refused": (), "points": ()}


def env_tasks(id: str, limit: int | None, seed: int) -> list[Task]:
    """A task for each row of a data set, or for each problem that is generated. `seed` draws up to `limit`."""
    bare, options = split_options(id)
    entry = find_entry(bare)
    rng = random.Random(seed)
    sizes = {name: value for name, value in options.items() if type(value) is int and _is_size(entry.load(), name)}
    with entry.make(**options) as env:

        def task(name: object, instruction: str, **which: Any) -> Task:
            ref = EnvRef(id=entry.id, options=sizes, turns=env.max_turns, **which)
            return Task(id=f"{entry.id}#{name}", instruction=instruction.strip() or entry.id, env=ref)

        if isinstance(env, DatasetEnv):
            rows = list(enumerate(env.problems, 1))
            rows = sorted(rng.sample(rows, min(limit or len(rows), len(rows))), key=lambda row: row[0])
            return [task(place, row.question, problem=row.model_dump(mode="json")) for place, row in rows]
        if other := sorted(options.keys() - sizes.keys()):
            raise InputError(f"A task cannot carry the option {other[0]}. Register an id of your own that has it.")
        seeds = rng.sample(range(1 << 31), limit or DEFAULT_PROBLEMS)
        return [task(drawn, env.reset(seed=drawn)[0], seed=drawn) for drawn in seeds]


def make_task_env(ref: EnvRef) -> TextEnv:
    """The environment of a task. `reset(seed=ref.seed)` gives the task's problem."""
    return find_entry(ref.id).make(**task_env_options(ref))


def task_env_options(ref: EnvRef) -> dict[str, Any]:
    """The options with which to make a task's environment.

    A task may come from a stranger, so it picks among registered ids, sets only sizes, and brings its problem along.
    """
    factory = find_entry(ref.id).load()
    if other := [name for name in ref.options if not _is_size(factory, name)]:
        raise InputError(f"A task on {ref.id} cannot set {other[0]!r:.40}, but only sizes. Leave it out.")
    if isinstance(factory, type) and issubclass(factory, DatasetEnv):
        try:
            return {**ref.options, "source": [factory.problem_type.model_validate(ref.problem or {})]}
        except ValidationError as error:
            raise InputError(f"A task on {ref.id} must have its `problem` in it ({first_problem(error)}).") from None
    return dict(ref.options)


def scripted_replies(ref: EnvRef) -> list[str]:
    """The replies of the environment's scripted solver."""
    replies: list[str] = []
    with make_task_env(ref) as env:
        env.reset(seed=ref.seed)
        for _ in range(env.max_turns):
            replies.append(env.solve())
            if len(replies) == env.max_turns or any(env.step(replies[-1])[2:4]):
                break
    return replies


def _is_size(factory: Callable[..., TextEnv], name: str) -> bool:
    """Whether the factory declares this option as an `int`, by name or as the type of its `**options`."""
    parameters = inspect.signature(factory).parameters
    parameter = parameters.get(name) or next((one for one in parameters.values() if one.kind is one.VAR_KEYWORD), None)
    return parameter is not None and parameter.annotation in (int, "int")


class TextTaskEnv(AbstractAsyncContextManager["TextTaskEnv"]):
    """A text environment on one problem, in the terms of the web one: observations, actions, and the same `info`."""

    digest = None

    def __init__(self, task: Task, inner: TextEnv) -> None:
        self.task = task
        self._inner = AsyncTextEnv(inner)
        self._last: Observation | None = None

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def reset(self, *, seed: int | None = None) -> tuple[Observation, StepInfo]:
        """Every seed gives the task's own problem."""
        assert self.task.env
        text, info = await self._inner.reset(seed=self.task.env.seed)
        self._last = as_observation(text, info)
        return self._last, _step_info(info) | {"instruction": self.task.instruction, "fingerprint": {}}

    async def step(self, action: str | Action | Mapping[str, Any]) -> Transition:
        """An action is a reply, bare or as `Say`. `Stop` gives up."""
        if not (last := self._last):
            raise WeblicaError("No episode is running. Call reset() first.")
        try:
            parsed = parse_reply(action)
            if isinstance(parsed, Stop):
                self._last = None
                return last, 0.0, True, False, _DEFAULT_INFO | {"answer": parsed.answer, "success": False}
            if not isinstance(parsed, Say):
                raise ActionError(f"There is no page to {parsed.do} on. Reply with text.")
            text, reward, terminated, truncated, info = await self._inner.step(parsed.text)
        except ActionError as error:
            return last, 0.0, False, False, _DEFAULT_INFO | {"error": str(error)}
        except EnvError as error:
            self._last = None
            return last, 0.0, False, True, _DEFAULT_INFO | {"env_error": str(error)}
        seen = as_observation(text, info)
        self._last = None if terminated or truncated else seen
        if not terminated:  # the episode's loop would take an `answer` for the end
            return seen, float(reward), False, truncated, _step_info({k: v for k, v in info.items() if k != "answer"})
        if "success" not in info:
            raise InputError(f'{self.task.site} ended without info["success"], which scores count. Make it say so.')
        answer = {"answer": last_tagged(parsed.text) or last_boxed(parsed.text)}
        return seen, float(reward), True, truncated, _step_info(answer | info)

    async def fork(self) -> NoReturn:
        raise WeblicaError("A text environment cannot be forked. Make another, and give it the same replies.")

    async def close(self) -> None:
        await self._inner.close()


def _step_info(info: Mapping[str, Any]) -> StepInfo:
    """A text environment's `info`, with the keys that every step has. Its own keys stay."""
    return _DEFAULT_INFO | cast(StepInfo, info)


def as_observation(seen: Observation | str, info: Mapping[str, Any]) -> Observation:
    """Wraps a text environment's observation. A page's is returned as it is."""
    return Observation(b"", "", "", seen, choices=tuple(info.get("choices", ()))) if isinstance(seen, str) else seen
