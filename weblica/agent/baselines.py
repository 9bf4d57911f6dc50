"""The policies that a score is read against, and a user's own by name."""

import asyncio
import os
import pkgutil
import re
import sys
from collections.abc import Sequence

from weblica.agent.constrained.options import ENTER, STOP, options, words
from weblica.agent.policy import Act, Decision, FunctionPolicy, Policy, View
from weblica.core.actions import Action, Click, Say, Scroll, Stop
from weblica.core.errors import InputError
from weblica.core.task import EnvRef, Task
from weblica.env.text.replies import boxed
from weblica.env.text.tasks import solution_of

_SCROLL_SHARE = 0.15


class Idle(Policy):
    async def act(self, view: View) -> Decision:
        return Decision((Stop(),))


class Random(Policy):
    """Clicks any control on the screen, or now and then scrolls. Its last step is a stop, so that luck is paid.

    In a text environment it gives any valid reply, and where none are listed, any word that it was shown.
    """

    marks = True

    async def act(self, view: View) -> Decision:
        chance, marks = view.chance, view.observation.marks
        if (seen := view.observation).is_text:
            replies = seen.choices or [boxed(word) for word in re.findall(r"\w+", seen.text)] or [""]
            return Decision((Say(text=chance.choice(replies)),))
        if view.steps_left == 1:
            return Decision((Stop(),))
        if not marks or chance.random() < _SCROLL_SHARE:
            return Decision((Scroll(direction="down" if chance.random() < 0.7 else "up"),))
        mark = chance.choice(marks)
        return Decision((Click(x=mark.x + mark.width // 2, y=mark.y + mark.height // 2),))


class Script(Policy):
    def __init__(self, actions: Sequence[Action]) -> None:
        self._actions = actions

    async def act(self, view: View) -> Decision:
        return Decision((self._actions[len(view.history)],))


class _Solving(Script):
    """Gives up once an action fails, or a broken solution would still be paid for the answer at its end."""

    async def act(self, view: View) -> Decision:
        return Decision((Stop(),)) if view.history and view.history[-1].error else await super().act(view)


class _Solver(Policy):
    """A text environment's own, for one episode."""

    def __init__(self, problem: EnvRef) -> None:
        self._problem, self._replies = problem, list[str]()

    async def act(self, view: View) -> Decision:
        self._replies = self._replies or await asyncio.to_thread(solution_of, self._problem)
        turn = len(view.history)
        return Decision((Say(text=self._replies[turn]) if turn < len(self._replies) else Stop(),))


class Solution(Idle):
    """Stands for each task's own solution, which no view holds."""


def policy_for(policy: Policy, task: Task) -> Policy:
    if not isinstance(policy, Solution):
        return policy
    if task.env:
        return _Solver(task.env)
    if not task.solution:
        raise InputError(f"The task {task.id} has no solution. Choose another policy.")
    return _Solving(task.solution)


def as_policy(given: str | Policy | Act) -> Policy:
    """From a baseline's name, from `module:name`, from a function, or from a policy or its class."""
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
    """It takes no option twice, presses Enter after typing, and stops when no label has a word of the task."""

    marks = True

    async def act(self, view: View) -> Decision:
        found, wanted = options(view), words(view.instruction)
        taken = {past.decision.reply for past in view.history}
        unused = wanted.difference(*map(words, taken))

        def fit(label: str) -> tuple[float, bool]:
            """An answer counts only after a first step, and by the words that no step has used."""
            if _is_answer(found[label]):
                return _likeness(words(_subject(label).partition(":")[0]), unused) * bool(taken), False
            return _likeness(words(_subject(label)), wanted), isinstance(found[label], Click)

        best = max((label for label in found if label not in taken), key=fit, default=STOP)
        label = ENTER if ENTER in found else best if best in found and fit(best)[0] >= 1 else STOP
        label = label if view.steps_left > 1 else STOP
        return Decision((found.get(label, Stop()),), label)


def _subject(label: str) -> str:
    return label.partition(" ")[2].partition('" into "')[0]


def _is_answer(action: Action) -> bool:
    return isinstance(action, Stop) and action.answer is not None


def _likeness(label: set[str], wanted: set[str]) -> float:
    """The shared words, times the share of the label that they are."""
    return len(label & wanted) ** 2 / max(len(label), 1)
