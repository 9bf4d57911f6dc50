"""Prompts for a model that is too small to write an action, and picks among the valid ones instead.

The prompt is a log that only grows, so each step costs the model a few new tokens. The options are not in it: they
constrain the reply.
"""

from dataclasses import dataclass, replace

from weblica.agent.constrained.options import NAMED, alike, options, plain, title_parts, words
from weblica.agent.page_text import screens
from weblica.agent.policy import Decision, Past, View
from weblica.agent.prompt import Prompting, Said
from weblica.core.actions import Action, Click, Fill, Stop
from weblica.core.errors import ActionError
from weblica.core.observation import Observation


@dataclass(frozen=True)
class ConstrainedPrompting:
    """How a view becomes a conversation, and the replies among which the model then chooses."""

    text: bool = True
    """If false, the model also sees the current screenshot."""
    window: int = 30

    def conversation(self, view: View) -> list[Said]:
        """On the web, the last message is the assistant's log of steps, which the reply continues."""
        if view.observation.is_text:
            return Prompting(turns=self.window).conversation(view)
        steps = list(zip(view.history, screens(view)[1:], strict=True))[max(len(view.history) - self.window, 0) :]
        log = "Start" + "".join(f" {past.decision.reply}\n{_outcome(past, after)}" for past, after in steps)
        shown = (view.instruction,) if self.text else (view.instruction, view.observation.screenshot)
        return [Said("user", shown), Said("assistant", (log,))]

    def replies(self, view: View) -> dict[str, Decision]:
        """The decision that each option stands for, by the text that the model would write."""
        space = "" if view.observation.is_text else " "
        return {space + label: Decision((action,), label) for label, action in options(view).items()}

    def shorter(self, view: View) -> "ConstrainedPrompting | None":
        return replace(self, window=shown // 2) if (shown := min(self.window, len(view.history))) else None


def _outcome(past: Past, after: Observation) -> str:
    """A step's result in the log. Its last word gives the kind of result, which a small model learns to heed first."""
    before = past.observation
    if not past.error and any(isinstance(action, Fill) for action in past.decision.actions):
        return "Written"
    if past.error or alike(before, after):
        return "Nothing"
    if (before.url, before.title) == (after.url, after.title):
        return "Changed" if past.decision.reply.startswith(NAMED) else "Shown"
    return "There" if past.decision.reply.startswith("pick") else f"At {plain(title_parts(after)[0], 6)}\nNew"


def as_choice(view: View, action: Action) -> Decision:
    """The option that does the labels as an action whose target is a mark. Raises ActionError if there is none."""
    available = options(view)
    marks = view.observation.marks or ()
    links: dict[Action, object] = {Click(element=one.number): (plain(one.name), one.url) for one in marks if one.url}
    labels = [label for label, option in available.items() if links.get(option, option) == links.get(action, action)]
    if isinstance(action, Stop) and action.answer:
        containing = [
            label for label, one in available.items() if isinstance(one, Stop) and action.answer in (one.answer or "")
        ]
        labels = sorted(
            labels or containing, key=lambda label: -len(words(label.partition(":")[0]) & words(view.instruction))
        )
    if not labels:
        raise ActionError(f"its {action.do} is not among the options")
    return Decision((available[labels[0]],), labels[0])
