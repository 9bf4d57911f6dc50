"""The base class of text environments, with its wrapper and its async form."""

import asyncio
import random
from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import Any, Self

from weblica.core.errors import InputError, WeblicaError
from weblica.core.parallel import off_the_loop
from weblica.env.seeds import whole_seed

TextTransition = tuple[str, float, bool, bool, dict[str, Any]]

FORMAT_ERROR_REWARD = -0.1
"""GEM's reward for a reply that cannot be parsed."""
MAX_TURNS = 10_000


class TextEnv(ABC):
    """An environment whose observations and actions are text. A subclass writes `begin` and `respond`.

    `truncated` is only for limits, and a last step sets `info["success"]`. `info` may also have `choices` (the valid
    replies), `error` (why a reply could not be parsed) and `reason` (why the episode was lost; no model sees it).
    """

    max_turns = 1
    """The number of turns after which an episode ends by itself."""
    runs_code = False
    """Whether replies are run as code. Such episodes are never rerun, since a stored run may be a stranger's."""
    _is_running = False

    @cached_property
    def chance(self) -> random.Random:
        """The environment's own random generator, which environments in other threads cannot disturb."""
        return random.Random(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def reset(self, *, seed: int | None = None) -> tuple[str, dict[str, Any]]:
        """Starts an episode. With no seed, the generator goes on, and gives another problem."""
        if seed is not None:
            self.chance.seed(whole_seed(seed))
        self._is_running = False
        first = self.begin()
        self._require_form(first, "begin", "text", "info")
        self._is_running = True
        return first

    def step(self, action: str) -> TextTransition:
        """Takes one turn. The action is a model's whole reply."""
        if not self._is_running:
            raise WeblicaError("No episode is running. Call reset() first.")
        if not isinstance(action, str):
            raise InputError(f"An action in a text environment is a reply. Give a text, not {action!r:.40}.")
        result = self.respond(action)
        self._require_form(result, "respond", "text", "reward", "terminated", "truncated", "info")
        self._is_running = not any(result[2:4])
        return result

    @abstractmethod
    def begin(self) -> tuple[str, dict[str, Any]]:
        """Draws a problem from `chance`, and returns the first observation and `info`."""

    @abstractmethod
    def respond(self, reply: str) -> TextTransition:
        """Returns the observation, the reward, `terminated`, `truncated` and `info`."""

    def solve(self) -> str:
        """A scripted solver's next reply."""
        raise InputError(f"{type(self).__name__} has no scripted solver. Choose another policy.")

    def close(self) -> None:
        self._is_running = False

    def _require_form(self, result: object, method: str, *parts: str) -> None:
        match result:
            case (str(), *middle, dict()) if len(middle) == len(parts) - 2:
                return
        form = f"({', '.join(parts)}), with a dict as info"
        raise InputError(f"{type(self).__name__}.{method} returned {result!r:.80}. It must return {form}.")


class Wrapper(TextEnv):
    """An environment around `inner`. The two share a generator, so wrapping does not change a seed's problem."""

    def __init__(self, inner: TextEnv) -> None:
        self.inner = inner
        self.chance, self.max_turns = inner.chance, inner.max_turns

    def solve(self) -> str:
        return self.inner.solve()

    def close(self) -> None:
        super().close()
        self.inner.close()


class AsyncTextEnv(AbstractAsyncContextManager["AsyncTextEnv"]):
    """A text environment as `weblica.make_async` gives it. Each method is that of `inner`, run in a thread."""

    def __init__(self, inner: TextEnv) -> None:
        self.inner = inner

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def reset(self, *, seed: int | None = None) -> tuple[str, dict[str, Any]]:
        return await asyncio.to_thread(self.inner.reset, seed=seed)

    async def step(self, action: str) -> TextTransition:
        return await asyncio.to_thread(self.inner.step, action)

    async def close(self) -> None:
        await off_the_loop(self.inner.close)


def format_error(missing: str, reward: float = FORMAT_ERROR_REWARD) -> TextTransition:
    """The end of an episode whose last reply cannot be parsed."""
    error = f"The reply has no {missing}."
    return error, reward, True, False, {"success": False, "error": error}


def checked_int(name: str, value: int, low: int, high: int) -> int:
    """The option's value, which must be a whole number from `low` to `high`."""
    if type(value) is not int or not low <= value <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r:.40}.")
    return value
