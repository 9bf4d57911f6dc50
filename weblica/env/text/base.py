"""What every text environment is."""

import random
from abc import ABC, abstractmethod
from typing import Any, Self

TextTransition = tuple[str, float, bool, bool, dict[str, Any]]


class TextEnv(ABC):
    """An action is a model's whole reply. `truncated` is only for limits, and a last step sets `info["success"]`."""

    def __init__(self) -> None:
        self.chance = random.Random(0)
        """Its own, so that environments in other threads cannot disturb it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def reset(self, *, seed: int | None = None) -> tuple[str, dict[str, Any]]:
        """With no seed, the generator goes on, and gives another problem."""
        if seed is not None:
            self.chance = random.Random(seed)
        return self.begin()

    @abstractmethod
    def begin(self) -> tuple[str, dict[str, Any]]:
        """Draws a problem from `chance`, and returns the first observation and `info`."""

    @abstractmethod
    def step(self, action: str) -> TextTransition:
        """Returns the observation, the reward, `terminated`, `truncated` and `info`."""

    def close(self) -> None:
        return None
