"""A baseline with no model: it takes the option whose label is most like the task's words."""

from weblica.agent.constrained.options import ENTER, STOP, options, words
from weblica.agent.policy import Decision, Policy, View
from weblica.core.actions import Action, Click, Stop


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
