"""A policy is one function, from a view of the episode so far to a decision."""

import asyncio
import inspect
import random
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from weblica.core.actions import Action, parse_action, parse_reply
from weblica.core.errors import ActionError
from weblica.core.observation import Observation


@dataclass(frozen=True)
class Decision:
    """Actions to take in a row, as one step. With none, `error` says why the reply could not be read."""

    actions: tuple[Action, ...] = ()
    reply: str = ""
    reasoning: str = ""
    error: str | None = None
    tokens_in: int = 0
    tokens_out: int = 0
    state: Any = None
    """Whatever the policy wants back in later views. It is not stored."""


@dataclass(frozen=True)
class Past:
    observation: Observation
    decision: Decision
    error: str | None
    """The decision's own, or why one of its actions could not be done."""


@dataclass(frozen=True)
class View:
    """All that an agent may know. A task's checks, rubric and solution are not in it."""

    instruction: str
    observation: Observation
    history: Sequence[Past]
    steps_left: int
    seed: int
    """The same for every step of an attempt at a task, and different for every attempt."""

    @property
    def chance(self) -> random.Random:
        """For this step."""
        return random.Random(f"{self.seed} {len(self.history)}")


class Policy(ABC):
    """It serves many episodes at once, so it keeps nothing about any: the view has the history."""

    marks = False
    tree = False
    """Whether its observations must have these."""
    at_once = 0
    """How many episodes it takes to keep it busy, if that is more than keep the cores busy."""

    @property
    def settings(self) -> dict[str, Any]:
        """A run stores these, and goes on only under the same."""
        return {"name": type(self).__name__.lower()}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        return None

    @abstractmethod
    async def act(self, view: View) -> Decision: ...


Reply = Decision | Action | Mapping[str, Any] | str
Act = Callable[[View], Reply | Awaitable[Reply]]


class FunctionPolicy(Policy):
    """A user's function, which may return a bare action, or to a text environment its reply. One that is not async runs in a thread."""

    marks = True

    def __init__(self, function: Act) -> None:
        self._function = function

    @property
    def settings(self) -> dict[str, Any]:
        return {"name": getattr(self._function, "__name__", type(self._function).__name__)}

    async def act(self, view: View) -> Decision:
        given = await asyncio.to_thread(self._function, view)
        reply = await given if inspect.isawaitable(given) else given
        parse = parse_reply if view.observation.is_text or view.observation.tools else parse_action
        try:
            return reply if isinstance(reply, Decision) else Decision((parse(reply),))
        except ActionError as error:
            return Decision(error=str(error))
