"""What each recorded screen showed, which traffic alone cannot tell, and so which steps of a flow enter a password.

Sightings stay in the spool and are never packed.
"""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from weblica.core.actions import Action, Fill, Press, Type
from weblica.core.flow import Flow, Step
from weblica.snapshots.format.contents import Contents
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.redaction.rewrite import Rewriter
from weblica.snapshots.redaction.secrecy import names_password

_FILE = "sightings.jsonl"


class Sighting(BaseModel):
    """The text and the password fields of one recorded screen."""

    visit: int
    step: int
    text: str
    """The page's text, with that of its fields."""
    passwords: list[tuple[str, str]]
    """The name and value of each password field that is filled in."""


def add_sighting(spool: Spool, sighting: Sighting) -> None:
    with (spool.folder / _FILE).open("ab") as log:
        log.write(sighting.model_dump_json().encode() + b"\n")


def read_sightings(contents: Contents) -> dict[tuple[int, int], Sighting]:
    """The sightings by visit and step. Only a spool has any."""
    sightings = {}
    if isinstance(contents, Spool) and (path := contents.folder / _FILE).exists():
        for line in path.read_bytes().splitlines():
            with suppress(ValidationError):  # the recorder was killed in this line
                sighting = Sighting.model_validate_json(line)
                sightings[sighting.visit, sighting.step] = sighting
    return sightings


def typed_passwords(contents: Contents) -> tuple[str, ...]:
    return tuple({value: None for seen in read_sightings(contents).values() for _, value in seen.passwords})


def password_steps(
    flow: Flow, visit: int, sightings: Mapping[tuple[int, int], Sighting], known: Collection[str]
) -> dict[int, str]:
    """The password that each step enters, by the step's number from 1. `known` are those that the traffic shows."""
    entered = {number: text for number, step in enumerate(flow.steps, 1) if (text := _entered(step.action))}
    shown = {step: seen.passwords for (its_visit, step), seen in sightings.items() if its_visit == visit}
    found = {}
    for number, text in entered.items():
        before, after = shown.get(number - 1, []), shown.get(number, [])
        changed = [value for name, value in after if (name, value) not in before]
        was_entered = any(text in value or text.startswith(value) for value in changed)  # maxlength may cut it short
        if was_entered or _aims_at_password(flow.steps[number - 1].action):
            found[number] = text
    for number, text in reversed(entered.items()):  # a user's name may be the same word, and comes first
        if text in known and text not in found.values():
            found[number] = text
    return found


def redacted_flow(flow: Flow, passwords: Mapping[int, str], rewriter: Rewriter) -> Flow:
    """The flow with stand-ins. `passwords` has the stand-in for each step that enters a password."""
    steps = []
    for number, step in enumerate(flow.steps, 1):
        action = step.action
        texts = {name: rewriter.text(value) for name, value in action if isinstance(value, str) and name != "do"}
        if number in passwords and isinstance(action, Fill | Type):
            texts["text"] = passwords[number] + action.text[len(action.text.rstrip("\r\n\t")) :]
        elif number in passwords:
            texts["key"] = passwords[number][-1]
        steps.append(Step(action=action.model_copy(update=texts), expect=step.expect and rewriter.text(step.expect)))
    start = flow.start and rewriter.text(flow.start)
    return flow.model_copy(update={"name": rewriter.text(flow.name), "start": start, "steps": tuple(steps)})


def _entered(action: Action) -> str:
    if isinstance(action, Press):
        return action.key if len(action.key) == 1 else ""
    return action.text.rstrip("\r\n\t") if isinstance(action, Fill | Type) else ""


def _aims_at_password(action: Action) -> bool:
    selector = action.selector if isinstance(action, Fill | Type) else None
    return bool(selector and names_password(re.split(r"[\s>]+", selector.strip())[-1]))
