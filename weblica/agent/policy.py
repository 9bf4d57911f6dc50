"""A policy is one function, from a view of the episode so far to a decision."""

import asyncio
import hashlib
import inspect
import random
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from weblica.core.actions import Action, parse_action, parse_reply
from weblica.core.errors import ActionError, InputError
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
    """An earlier step of the episode: what the agent saw, and what it decided."""

    observation: Observation
    decision: Decision
    error: str | None
    """The decision's error, or why one of its actions could not be done."""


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
        """A random generator that is seeded by the attempt and the step."""
        return random.Random(f"{self.seed} {len(self.history)}")


class Policy(ABC):
    """Decides each step. One policy serves many episodes at once, so it keeps no state: the view has the history."""

    marks = False
    """Whether its observations must list the numbered controls."""
    tree = False
    """Whether they must have the accessibility tree."""
    at_once = 0
    """How many episodes at once keep it busy, if that is more than the cores would need."""

    @property
    def settings(self) -> dict[str, Any]:
        """What identifies the policy. A run stores this, and resumes only if it is the same."""
        kind = type(self)
        return {"name": kind.__name__.lower() if kind.__module__.startswith("weblica.") else _full_name(kind)}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        return None

    @abstractmethod
    async def act(self, view: View) -> Decision:
        """Decides the next step."""


Reply = Decision | Action | Mapping[str, Any] | str
Act = Callable[[View], Reply | Awaitable[Reply]]


class FunctionPolicy(Policy):
    """A user's function, which may return a bare action, or a reply as text. Unless async, it runs in a thread."""

    marks = True

    def __init__(self, function: Act, name: str | None = None) -> None:
        self._function = function
        self._name = name or _full_name(function)

    @property
    def settings(self) -> dict[str, Any]:
        return {"name": self._name}

    async def act(self, view: View) -> Decision:
        result = await asyncio.to_thread(self._function, view)
        reply = await result if inspect.isawaitable(result) else result
        if reply is None:
            raise InputError(f"The policy {self._name} returned None. Make it return an action or a reply.")
        parse = parse_reply if view.observation.is_text or view.observation.tools else parse_action
        try:
            return reply if isinstance(reply, Decision) else Decision((parse(reply),))
        except ActionError as error:
            return Decision(error=str(error))


def _full_name(policy: Any) -> str:
    """`module:name`. All lambdas have one name, so a digest of its code is added to that."""
    policy = getattr(policy, "func", policy)
    named = policy if hasattr(policy, "__qualname__") else type(policy)
    name = f"{named.__module__}:{named.__qualname__}"
    if not name.endswith("<lambda>"):
        return name
    return f"{name}-{hashlib.sha256(repr(_fingerprint(named.__code__)).encode()).hexdigest()[:8]}"


def _fingerprint(code: object) -> object:
    """The parts of a code object that are the same in every process, wherever in a file it stands."""
    if isinstance(code, frozenset):
        return sorted(map(repr, code))
    return (code.co_code, code.co_names, *map(_fingerprint, code.co_consts)) if inspect.iscode(code) else code
