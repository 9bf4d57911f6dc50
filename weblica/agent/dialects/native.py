"""Our own dialect: an action's JSON form, as the environment takes it."""

import json
import re
from collections.abc import Iterator
from inspect import getdoc
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from weblica.agent.dialects.base import (
    Dialect,
    Fields,
    Size,
    as_json,
    element_target,
    point_target,
    prompt,
    screenshot_size,
)
from weblica.agent.policy import View
from weblica.core.actions import ACTIONS, SELF_EVIDENT, Action, Aimed, Target, action_json, parse_action
from weblica.core.errors import ActionError

_OBJECT = re.compile(r'\{\s*"')
_ACTION_LINE = re.compile(r"^[ *#]*Action\b", re.MULTILINE)
_MAX_OBJECTS = 500


class Native(Dialect):
    """The dialect `weblica`: a reply ends with one JSON object that has "do"."""

    def manual(self, size: Size) -> str:
        actions = "\n".join(_signature(name, kind) for name, kind in ACTIONS.items())
        if self.text:
            target, example = '"element", the number of a control', '"element": 3'
        else:
            target, example = f'"x" and "y", in pixels of the {size[0]}x{size[1]} screenshot', '"x": 80, "y": 40'
        return prompt("weblica.txt", actions=actions, target=target, example=example)

    def parse(self, reply: str, view: View) -> tuple[Action, ...]:
        line = _ACTION_LINE.search(reply)  # what comes before it is notes, which are JSON too
        found = list(_action_objects(reply[line.start() :] if line else "")) or list(_action_objects(reply))
        if not found:
            raise ActionError('it has no action; end it with one valid JSON object that has "do"')
        if any(other != found[0] for other in found):
            raise ActionError(f"it has {len(found)} actions; give exactly one")
        for target in (found[0], found[0].get("to")):
            if isinstance(target, dict):
                self._check(target, view)
        return (parse_action(found[0]),)

    def write(self, action: Action, size: Size) -> str:
        return as_json(_without_fractions(action_json(action)))

    def _check(self, target: Fields, view: View) -> None:
        """Checks that a target is of the kind that the model was shown, and on the screen."""
        given = {name for name in Target.model_fields if target.get(name) is not None}
        if given - ({"element"} if self.text else {"x", "y"}):
            raise ActionError(f"give the target as {'`element`' if self.text else '`x` and `y`'}")
        if given and self.text:
            element_target(target["element"], view.observation)
        elif given:
            point_target(target, screenshot_size(view.observation))


def _signature(name: str, kind: type[BaseModel]) -> str:
    """An action's line in the manual: its name, its fields and its docstring."""
    fields = []
    if issubclass(kind, Target):
        fields.append("TARGET" if issubclass(kind, Aimed) else "TARGET?")
    for field, info in kind.model_fields.items():
        if field != "do" and field not in Target.model_fields:
            choices = "|".join(get_args(info.annotation)) if get_origin(info.annotation) is Literal else ""
            shape = "{TARGET}" if info.annotation is Target else choices
            label = field if info.is_required() else f"{field}?"
            fields.append(f"{label}: {shape}" if shape else label)
    return f"- {name}({', '.join(fields)}) {'' if kind in SELF_EVIDENT else getdoc(kind)}".rstrip()


def _action_objects(text: str) -> Iterator[Fields]:
    """The JSON objects in a text that have "do"."""
    offset = 0
    for _ in range(_MAX_OBJECTS):
        if not (start := _OBJECT.search(text, offset)):
            return
        try:
            value, offset = json.JSONDecoder(strict=False).raw_decode(text, start.start())
        except ValueError:
            offset = start.end()
            continue
        if "do" in value:
            yield value
    raise ActionError(f"it has more than {_MAX_OBJECTS} JSON objects")


def _without_fractions(value: Any) -> Any:
    """Turns whole floats into ints: 80 rather than 80.0."""
    if isinstance(value, dict):
        return {name: _without_fractions(inner) for name, inner in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value
