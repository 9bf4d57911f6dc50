"""Prompts for a model that is too small to write an action, and picks among the valid ones instead.

The prompt is a log that only grows, so each step costs the model a few new tokens. Of the options it names only the
few that echo the task. The rest just constrain the reply.
"""

import re
from dataclasses import dataclass, replace

from weblica.agent.options import alike, name_of, options, plain, words
from weblica.agent.policy import Decision, Past, View
from weblica.agent.prompting import Prompting, Said
from weblica.agent.wording import screens
from weblica.core.actions import Action, Click, Fill, Stop
from weblica.core.errors import ActionError
from weblica.core.observation import Observation

_SIGHTED = 2
_BEFORE_THE_SITE = re.compile(r" [|·–—-] ")


@dataclass(frozen=True)
class Choosing:
    text: bool = True
    """Otherwise it also sees the present screenshot."""
    window: int = 30

    def conversation(self, view: View) -> list[Said]:
        """On the web it ends with the assistant's words, which the reply goes on from."""
        if view.observation.is_text:
            return Prompting(turns=self.window).conversation(view)
        seen, first = screens(view), max(len(view.history) - self.window, 0)
        log = _sighted(view.instruction, seen[first])
        for past, after in zip(view.history[first:], seen[first + 1 :], strict=True):
            log += f'Do "{past.decision.reply}"\n{_outcome(past, after)}{_sighted(view.instruction, after)}'
        shown = (view.instruction,) if self.text else (view.instruction, view.observation.screenshot)
        return [Said("user", shown), Said("assistant", (f'{log}Do "',))]

    def replies(self, view: View) -> dict[str, Decision]:
        """By what the model would write."""
        closing = "" if view.observation.is_text else '"'
        return {label + closing: Decision((action,), label) for label, action in options(view).items()}

    def shorter(self, view: View) -> "Choosing | None":
        return replace(self, window=shown // 2) if (shown := min(self.window, len(view.history))) else None


def _outcome(past: Past, after: Observation) -> str:
    before, typed = past.observation, any(isinstance(action, Fill) for action in past.decision.actions)
    if past.error or (alike(before, after) and not typed):
        return "Nothing\n"
    moved = (before.url, before.title) != (after.url, after.title)
    return f"At {plain(_BEFORE_THE_SITE.split(after.title)[0], 6)}\n" if moved else ""


def _sighted(instruction: str, seen: Observation) -> str:
    """The longest names of controls whose every word begins a word of the task, but for those in the page's title."""
    wanted, title = words(instruction), words(seen.title)
    names = {name: words(name) for name in (name_of(mark) for mark in seen.marks or () if mark.role != "textbox")}
    fitting = [
        name
        for name, own in names.items()
        if own - title and all(any(word.startswith(part) for word in wanted) for part in own)
    ]
    best = sorted(fitting, key=lambda name: -len(names[name]))[:_SIGHTED]
    return "See " + " ".join(f'"{name}"' for name in best) + "\n" if best else ""


def as_choice(view: View, action: Action) -> Decision:
    """The option that does the same as an action whose target is a mark. Raises ActionError if there is none."""
    found = options(view)
    marks = view.observation.marks or ()
    links: dict[Action, object] = {Click(element=mark.number): (mark.name, mark.url) for mark in marks if mark.url}
    same = [label for label, option in found.items() if links.get(option, option) == links.get(action, action)]
    if isinstance(action, Stop) and action.answer:
        holding = [
            label for label, one in found.items() if isinstance(one, Stop) and action.answer in (one.answer or "")
        ]
        same = sorted(same or holding, key=lambda label: -len(words(label.partition(":")[0]) & words(view.instruction)))
    if not same:
        raise ActionError(f"its {action.do} is not among the options")
    return Decision((found[same[0]],), same[0])
