"""What every text environment is."""

import asyncio
import random
from abc import ABC, abstractmethod
from typing import Any, Self

from weblica.core.errors import InputError
from weblica.core.parallel import off_the_loop

TextTransition = tuple[str, float, bool, bool, dict[str, Any]]

UNREADABLE = -0.1
"""GEM's reward for a reply that cannot be parsed."""


class TextEnv(ABC):
    """An action is a model's whole reply. `truncated` is only for limits, and a last step sets `info["success"]`.

    `info` may also have `choices`, the valid replies, and `error`, why a reply could not be parsed.
    """

    max_turns = 1
    """After so many it ends by itself."""
    runs_code = False
    """If so, its stored episodes are never played again, since they may be a stranger's."""

    def __init__(self) -> None:
        self.chance = random.Random(0)
        """Its own, so that environments in other threads cannot disturb it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def reset(self, *, seed: int | None = None) -> tuple[str, dict[str, Any]]:
        """With no seed, the generator goes on, and gives another problem."""
        if not isinstance(seed, int | None):
            raise InputError(f"The seed must be a whole number, not {seed!r}.")
        if seed is not None:
            self.chance = random.Random(seed)
        return self.begin()

    @abstractmethod
    def begin(self) -> tuple[str, dict[str, Any]]:
        """Draws a problem from `chance`, and returns the first observation and `info`."""

    @abstractmethod
    def step(self, action: str) -> TextTransition:
        """Returns the observation, the reward, `terminated`, `truncated` and `info`."""

    def solve(self) -> str:
        """A scripted solver's next reply."""
        raise InputError(f"{type(self).__name__} has no scripted solver. Choose another policy.")

    def close(self) -> None:
        return None


class AsyncTextEnv:
    """Made by `weblica.make_async`. Each method is that of `inner`, run in a thread."""

    def __init__(self, inner: TextEnv) -> None:
        self.inner = inner

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def reset(self, *, seed: int | None = None) -> tuple[str, dict[str, Any]]:
        return await asyncio.to_thread(self.inner.reset, seed=seed)

    async def step(self, action: str) -> TextTransition:
        return await asyncio.to_thread(self.inner.step, action)

    async def close(self) -> None:
        await off_the_loop(self.inner.close)
