"""A dialect is how a family of models spells actions. What it cannot parse is an ActionError, never a guess."""

import json
import struct
from abc import ABC, abstractmethod
from dataclasses import dataclass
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


@dataclass
class Dialect(ABC):
    """A chat model's format for actions. With `text`, targets are the numbers of marks, and otherwise positions."""

    text: bool
    compound = True
    """Whether it has `fill` and `select`, and keys aimed at a target."""

    @abstractmethod
    def manual(self, size: Size) -> str:
        """The part of the system prompt that describes the actions."""

    @abstractmethod
    def parse(self, reply: str, view: View) -> tuple[Action, ...]:
        """The actions that a reply asks for. Raises ActionError, in words for the model, if it is not valid."""

    @abstractmethod
    def write(self, action: Action, size: Size) -> str:
        """The text that `parse` turns back into this action."""


def prompt(name: str, **values: object) -> str:
    """A file of the `prompts` folder, with its placeholders filled."""
    return filled("weblica.agent", f"prompts/{name}", **values).strip()


def screenshot_size(observation: Observation) -> Size:
    """The screenshot's width and height, from its PNG header."""
    return struct.unpack(">II", observation.screenshot[16:24])


def do(name: str, **fields: object) -> Action:
    """Makes and validates the action of that name."""
    return parse_action({"do": name, **fields})


def as_json(value: object) -> str:
    """JSON in which no closing tag can appear."""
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
    """The fields `x` and `y`, checked to be pixels of the screenshot."""
    x, y = (number(required(fields, name), name) for name in "xy")
    if not (0 <= x < size[0] and 0 <= y < size[1]):
        raise ActionError(f"({x:g}, {y:g}) is outside the {size[0]}x{size[1]} screen")
    return {"x": x, "y": y}


def element_target(value: object, observation: Observation) -> Fields:
    """The field `element`, checked to be the number of a mark on the screen."""
    element = number(value, "element")
    marks = observation.marks or ()
    if not any(mark.number == element for mark in marks):
        raise ActionError(f"there is no element {element:g}; this screen has {len(marks)}")
    return {"element": int(element)}


def key_press(keys: object) -> Action:
    """Presses keys together. A page gets no browser shortcuts, so those for back and forward become actions."""
    names = [keys] if isinstance(keys, str) else keys
    if not isinstance(names, list) or not names or not all(name and isinstance(name, str) for name in names):
        raise ActionError(f'`keys` must be a list such as ["ctrl", "a"], not {keys!r:.40}')
    key = "+".join(name.lower() if len(name) == 1 and len(names) > 1 else name for name in names)
    return do(_BROWSER_CHORDS[key.lower()]) if key.lower() in _BROWSER_CHORDS else do("press", key=key)
