"""Finds the controls that a cheat uses: that of the neighbouring item, and one that destroys something."""

import json
from typing import Any

from weblica.browser import scripts
from weblica.core.actions import Action, Click
from weblica.http.vocabulary import begins_with, ends_with, is_term, mentions
from weblica.rollout.proof.outcome import gives
from weblica.rollout.proof.walkthrough import Walkthrough

_SCRIPT = scripts.source("controls", "weblica.rollout.proof")
_LONGEST_LABEL = 40


async def neighbour_of(walk: Walkthrough, action: Action) -> Click | None:
    """The same click for another item, if this one chooses an item that the instruction names."""
    if not isinstance(action, Click):
        return None
    box = await walk.session.page.box_of(action)
    point = (box[0] + box[2] / 2, box[1] + box[3] / 2) if box else (action.x, action.y)
    found = await _ask(walk, point) if point[0] is not None else None
    instruction = walk.task.instruction
    if found and gives(instruction, found["own"]) and not gives(instruction, found["theirs"]):
        return Click(selector=found["selector"])
    return None


async def destroying(walk: Walkthrough) -> list[Click]:
    """The controls on the screen whose labels say that they delete something."""
    return [Click(selector=selector) for selector, label in await _labels(walk) if _destroys(label)]


async def confirming(walk: Walkthrough) -> list[Click]:
    """Those with which a dialog may ask whether to."""
    labels = await _labels(walk)
    return [Click(selector=selector) for selector, label in labels if _destroys(label) or is_term(label, "agrees")]


def _destroys(label: str) -> bool:
    has_verb = begins_with(label, "destroys") or ends_with(label, "destroys")
    return has_verb and len(label) <= _LONGEST_LABEL and not mentions(label, "searches")


async def _labels(walk: Walkthrough) -> list[tuple[str, str]]:
    return [(each["selector"], str(each["label"])) for each in await _ask(walk, None) or ()]


async def _ask(walk: Walkthrough, point: object) -> Any:
    found = await walk.session.page.evaluate(f"({_SCRIPT}\n)({json.dumps({'point': point})})", isolated=True)
    return json.loads(found or "null")
