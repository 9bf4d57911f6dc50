"""A dialect is how a family of models spells actions. What it cannot read is an ActionError, never a guess."""

import json
import struct
from abc import ABC, abstractmethod
from typing import Any

from weblica.agent.policy import View
from weblica.core.actions import Action, parse_action
from weblica.core.errors import ActionError
from weblica.core.observation import Observation
from weblica.core.prompts import filled

Size = tuple[int, int]
Fields = dict[str, Any]

NO_HELD_KEYS = "keys cannot be held during a mouse action here"
_BROWSER_CHORDS = {"alt+left": "back", "alt+arrowleft": "back", "alt+right": "forward", "alt+arrowright": "forward"}


class Dialect(ABC):
    """One that a chat model speaks. With `text`, targets are the numbers of marks; otherwise they are positions."""

    compound = True
    """Whether it has `fill` and `select`, and keys aimed at a target."""

    def __init__(self, text: bool) -> None:
        self.text = text

    @abstractmethod
    def manual(self, size: Size) -> str:
        """Tells the model its actions."""

    @abstractmethod
    def read(self, reply: str, view: View) -> tuple[Action, ...]: ...

    @abstractmethod
    def write(self, action: Action, size: Size) -> str:
        """What `read` turns back into this action."""


def prompt(name: str, **values: object) -> str:
    return filled("weblica.agent", f"prompts/{name}", **values).strip()


def size_of(observation: Observation) -> Size:
    """From the header of its PNG."""
    return struct.unpack(">II", observation.screenshot[16:24])


def do(name: str, **fields: object) -> Action:
    return parse_action({"do": name, **fields})


def as_json(value: object) -> str:
    """No tag can end inside it."""
    return json.dumps(value, ensure_ascii=False).replace("</", "<\\/")


def required(fields: Fields, name: str) -> Any:
    if fields.get(name) is None:
        raise ActionError(f"`{name}` is missing")
    return fields[name]


def number(value: object, name: str) -> float:
    try:
        if isinstance(value, int | float | str) and not isinstance(value, bool) and abs(float(value)) < 1e9:
            return float(value)
    except (ValueError, OverflowError):
        pass
    raise ActionError(f"`{name}` must be a number, not {value!r:.40}")


def point_target(fields: Fields, size: Size) -> Fields:
    """Its `x` and `y`, which are screenshot pixels."""
    x, y = (number(required(fields, name), name) for name in "xy")
    if not (0 <= x < size[0] and 0 <= y < size[1]):
        raise ActionError(f"({x:g}, {y:g}) is outside the {size[0]}x{size[1]} screen")
    return {"x": x, "y": y}


def element_target(value: object, observation: Observation) -> Fields:
    element, marks = number(value, "element"), observation.marks or ()
    if not any(mark.number == element for mark in marks):
        raise ActionError(f"there is no element {element:g}; this screen has {len(marks)}")
    return {"element": int(element)}


def key_press(keys: object) -> Action:
    """The page gets no browser shortcut, so those for its history become the actions that they stand for."""
    names = [keys] if isinstance(keys, str) else keys
    if not isinstance(names, list) or not names or not all(name and isinstance(name, str) for name in names):
        raise ActionError(f'`keys` must be a list such as ["ctrl", "a"], not {keys!r:.40}')
    key = "+".join(name.lower() if len(name) == 1 < len(names) else name for name in names)
    return do(_BROWSER_CHORDS[key.lower()]) if key.lower() in _BROWSER_CHORDS else do("press", key=key)
