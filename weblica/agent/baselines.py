"""Baseline policies that need no model, and the lookup of any policy by name."""

import asyncio
import os
import pkgutil
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from weblica.agent.constrained import ENTER, STOP, options, words
from weblica.agent.policy import Act, Decision, FunctionPolicy, Policy, View
from weblica.core.actions import Action, Click, Say, Scroll, Stop
from weblica.core.errors import InputError
from weblica.core.task import EnvRef, Task
from weblica.env.text.answers import boxed
from weblica.env.text.tasks import scripted_replies

_SCROLL_SHARE = 0.15


class Idle(Policy):
    """Stops at once. A task that it passes is passed by doing nothing."""

    async def act(self, view: View) -> Decision:
        return Decision((Stop(),))


class Random(Policy):
    """Clicks any control on the screen, or now and then scrolls. Its last step is a stop, so that luck counts.

    In a text environment it gives any valid reply, and where none are listed, any word that it was shown.
    """

    marks = True

    async def act(self, view: View) -> Decision:
        rng = view.chance
        if view.observation.is_text:
            shown = [boxed(word) for word in re.findall(r"\w+", view.observation.text)]
            return Decision((Say(text=rng.choice(view.observation.choices or shown or [""])),))
        if view.steps_left == 1:
            return Decision((Stop(),))
        if not view.observation.marks or rng.random() < _SCROLL_SHARE:
            return Decision((Scroll(direction="down" if rng.random() < 0.7 else "up"),))
        mark = rng.choice(view.observation.marks)
        return Decision((Click(x=mark.x + mark.width // 2, y=mark.y + mark.height // 2),))


@dataclass(eq=False)
class Script(Policy):
    """Takes the given actions in order, one a step."""

    actions: Sequence[Action]

    async def act(self, view: View) -> Decision:
        return Decision((self.actions[len(view.history)],))


class _WebSolution(Script):
    """A web task's solution. It stops once an action fails, or a broken one would still pass by its final answer."""

    async def act(self, view: View) -> Decision:
        return Decision((Stop(),)) if view.history and view.history[-1].error else await super().act(view)


@dataclass(eq=False)
class _TextSolver(Policy):
    """A text environment's own solver, for one episode."""

    problem: EnvRef
    replies: Sequence[str] = ()

    async def act(self, view: View) -> Decision:
        self.replies = self.replies or await asyncio.to_thread(scripted_replies, self.problem)
        turn = len(view.history)
        return Decision((Say(text=self.replies[turn]) if turn < len(self.replies) else Stop(),))


class Solution(Idle):
    """Stands for each task's own solution. No view holds that, so `policy_for` swaps in the real policy."""


def policy_for(policy: Policy, task: Task) -> Policy:
    """The policy that plays this task: the given one, unless that is `Solution`."""
    if not isinstance(policy, Solution):
        return policy
    if task.env:
        return _TextSolver(task.env)
    if not task.solution:
        raise InputError(f"The task {task.id} has no solution. Choose another policy.")
    return _WebSolution(task.solution)


def as_policy(given: str | Policy | Act) -> Policy:
    """Makes a policy of a baseline's name, a `module:name`, a function, or a policy's class."""
    found = _named(given) if isinstance(given, str) else given
    if isinstance(found, type) and issubclass(found, Policy):
        return found()
    if isinstance(found, Policy):
        return found
    if callable(found):
        return FunctionPolicy(found, given.replace(".py:", ":") if isinstance(given, str) else None)
    raise InputError(f"{given!r} is no policy. Give a function that takes a view and returns an action.")


def _named(name: str) -> object:
    baselines = {"solution": Solution, "random": Random, "overlap": Overlap, "idle": Idle}
    if ":" not in name:
        if name.lower() not in baselines:
            raise InputError(f"There is no policy {name!r}. Give {', '.join(baselines)}, or your own as module:name.")
        return baselines[name.lower()]
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return pkgutil.resolve_name(name.replace(".py:", ":"))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot load the policy {name}: {error}. Its module must be installed, or here.") from None


class Overlap(Policy):
    """Takes the constrained option whose label shares the most words with the task.

    It takes no option twice, presses Enter after typing, and stops when no label has a word of the task.
    """

    marks = True

    async def act(self, view: View) -> Decision:
        available = options(view)
        task_words = words(view.instruction)
        taken = {past.decision.reply for past in view.history}

        def score(label: str) -> tuple[float, bool]:
            """An answer counts only after a first step, and by the words that no step has used. Clicks win ties."""
            action = available[label]
            subject = label.partition(" ")[2].partition('" into "')[0]
            if isinstance(action, Stop) and action.answer is not None:
                unused = task_words.difference(*map(words, taken))
                return _overlap(words(subject.partition(":")[0]), unused) if taken else 0, False
            return _overlap(words(subject), task_words), isinstance(action, Click)

        if view.steps_left <= 1:
            label = STOP
        elif ENTER in available:
            label = ENTER
        else:
            label = max(
                (label for label in available if label not in taken and score(label)[0] >= 1), key=score, default=STOP
            )
        return Decision((available.get(label, Stop()),), label)


def _overlap(label: set[str], wanted: set[str]) -> float:
    """The number of shared words, times the share of the label that they are."""
    return len(label & wanted) ** 2 / max(len(label), 1)
