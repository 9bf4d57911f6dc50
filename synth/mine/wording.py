"""Puts the steps that make a write into words, by the labels that the page shows."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from weblica.browser import scripts
from weblica.core.actions import Action, Click, Fill, Press, Select, Target, Type
from weblica.rollout.proof.walkthrough import Walkthrough
from weblica.synth.mine.site_map import Name, clean, is_name

_SCRIPT = scripts.source("control", "weblica.synth.mine")
_MOVES_ITEM = re.compile(r"(add|move|save|put|copy) (to|in|into) (?:the |my |your )?(.+)", re.IGNORECASE)


@dataclass(frozen=True)
class Described:
    """An action, and what its control is called."""

    action: Action
    label: str
    role: str = "button"
    """Or "choice", for a link or a box to tick, or "menu"."""


async def describe(walk: Walkthrough, action: Action) -> Described:
    """Call this just before the action is taken."""
    if not isinstance(action, Target):
        return Described(action, "")
    if action.selector:
        await walk.session.page.require_reachable(action.selector)
    box = await walk.session.page.box_of(action)
    point = (box[0] + box[2] / 2, box[1] + box[3] / 2) if box else (action.x, action.y)
    found = json.loads(await walk.session.page.evaluate(f"({_SCRIPT}\n)({json.dumps(point)})", isolated=True) or "{}")
    label = clean(str(found.get("label", "")))
    return Described(action, label if is_name(label) else "", str(found.get("role")))


def instruction_for(page: Name | None, steps: Sequence[Described], writes: Sequence[bool]) -> str | None:
    """`page` is where the steps begin, unless the task starts there. None if a control has no name."""
    needs_name = (step for step, wrote in zip(steps, writes, strict=True) if wrote or step.role != "menu")
    if any(isinstance(step.action, Click) and not step.label for step in needs_name):
        return None
    if page and not page.within and len(steps) == 1 and (found := _MOVES_ITEM.fullmatch(steps[0].label)):
        return f"{found[1].capitalize()} {page} {found[2].lower()} the {found[3].lower()}."
    sentences, clauses = [], [f"Open {page}"] if page else []
    for place, (step, wrote) in enumerate(zip(steps, writes, strict=True)):
        if step.role == "menu" and isinstance(step.action, Click) and not wrote:
            continue  # the agent can find it by itself
        if clause := _clause(step):
            clauses.append(clause)
        if wrote or place == len(steps) - 1:
            sentences.append(_listed(clauses))
            clauses = []
    first, *later = [sentence for sentence in sentences if sentence] or [""]
    if not first:
        return None
    opening = first if page else f"On this page, {first}"
    return " ".join([f"{opening}.", *(f"Then {sentence}." for sentence in later)])


def _clause(step: Described) -> str:
    action, label = step.action, f'"{step.label}"'
    match action:
        case Fill() | Type():
            text = f'"{action.text.strip()}"'
            if not step.label:
                return f"write {text} in the text field"
            is_noun = len(step.label.split()) <= 2  # a longer one may be a hint, such as "Leave a comment"
            return f"enter {text} as {label}" if is_noun else f"enter {text} in the field {label}"
        case Select():
            return f'choose "{action.value}"' + (f" as {label}" if step.label else "")
        case Click() if step.label:
            return f"choose {label}" if step.role == "choice" else f"press {label}"
        case Press():
            return f"press {action.key}"
    return ""


def _listed(clauses: Sequence[str]) -> str:
    """A verb is said once for the clauses that follow each other with it."""
    verbs = [clause.partition(" ")[0] for clause in clauses]
    is_repeated = [verb == "enter" == before for before, verb in pairwise(["", *verbs])]
    *first, last = [each.removeprefix("enter " * again) for each, again in zip(clauses, is_repeated, strict=True)] or [
        ""
    ]
    return f"{', '.join(first)}{',' if len(first) > 1 else ''} and {last}" if first else last
