"""Qwen's `computer_use` function, with WebGym's additions to it. Positions are on a grid of 0 to 1000.

Qwen3-VL writes a call as JSON, and Qwen3.5 as tags. Both dialects parse either.
"""

import json
import re
from contextlib import suppress

from weblica.agent.dialects.base import (
    NO_HELD_KEYS,
    Dialect,
    Fields,
    Size,
    as_json,
    do,
    element_target,
    key_press,
    number,
    prompt,
    required,
    screenshot_size,
)
from weblica.agent.policy import View
from weblica.core import actions
from weblica.core.actions import Action, Target
from weblica.core.errors import ActionError

GRID = 1000

_FUNCTIONS = ("computer_use", "web_interaction")  # by position, and by mark
_CLICKS = {
    "left_click": ("left", 1),
    "right_click": ("right", 1),
    "middle_click": ("middle", 1),
    "double_click": ("left", 2),
    "triple_click": ("left", 3),
}
_SYNONYMS = {"click": "left_click", "hover": "mouse_move"}
_MODIFIER = re.compile(r"\W*(?:(?:ctrl|control|shift|alt|option|meta|cmd|command|super|win)\b\W*)+", re.IGNORECASE)
_SCROLL_OVERLAP = 50
_WAIT_SECONDS = 2
_OPENING = re.compile(r"<tool_call>\s*(?:```(?:json)?\s*)?(?=\{)|<function=([^>\n]{0,100})>")
_PARAMETER = re.compile(r"\s*<parameter=([^>\n]{0,100})>(?:\r?\n)?(.*?)(?:\r?\n)?</parameter>", re.DOTALL)
_CLOSING = re.compile(r"\s*</function>")
_ENCODED = ("coordinate", "start_coordinate", "keys")


def to_pixels(point: object, size: Size) -> Fields:
    if not isinstance(point, list) or len(point) != 2:
        raise ActionError(f"a coordinate must be [x, y], not {point!r:.40}")
    x, y = (number(value, "coordinate") for value in point)
    if not (0 <= x <= GRID and 0 <= y <= GRID):
        raise ActionError(f"[{x:g}, {y:g}] is off the screen, on which x and y go from 0 to {GRID}")
    return {"x": min(round(size[0] * x / GRID), size[0] - 1), "y": min(round(size[1] * y / GRID), size[1] - 1)}


def json_call(name: str, arguments: Fields) -> str:
    return f"<tool_call>\n{as_json({'name': name, 'arguments': arguments})}\n</tool_call>"


def tagged_call(name: str, arguments: Fields) -> str:
    values = {field: value if isinstance(value, str) else as_json(value) for field, value in arguments.items()}
    if any("</parameter>" in value for value in values.values()):
        raise ActionError("this dialect cannot spell </parameter> in a text")
    parameters = "".join(f"<parameter={field}>\n{value}\n</parameter>\n" for field, value in values.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


class Qwen3VL(Dialect):
    """The dialect `qwen3-vl`, which writes its calls as JSON."""

    compound = False
    _call = staticmethod(json_call)

    def manual(self, size: Size) -> str:
        tool = json.loads(prompt("qwen-tool.json"))
        place = "element_id" if self.text else "coordinate"
        for unused in ("coordinate", "start_coordinate") if self.text else ("element_id", "start_element_id"):
            del tool["parameters"]["properties"][unused]
        tool |= {"name": _FUNCTIONS[self.text], "description": prompt("qwen-actions.txt", place=place)}
        example = self.write(do("click", element=3) if self.text else do("click", x=size[0] / 2, y=size[1] / 4), size)
        return prompt("qwen.txt", tool=json.dumps({"type": "function", "function": tool}), example=example)

    def parse(self, reply: str, view: View) -> tuple[Action, ...]:
        function, fields = read_call(reply)
        if function not in _FUNCTIONS:
            raise ActionError(f"there is no function {function!r:.40}; call {_FUNCTIONS[self.text]}")
        name = str(required(fields, "action")).strip().lower()
        if name == "type" and (target := self._target(fields, view)):
            typing = do("type", text=required(fields, "text"))
            return do("click", **target), do("fill", text=""), typing, do("press", key="Enter")
        return (self._action(_SYNONYMS.get(name, name), fields, view),)

    def write(self, action: Action, size: Size) -> str:
        return self._call(_FUNCTIONS[self.text], _arguments(action, size))

    def _action(self, name: str, fields: Fields, view: View) -> Action:
        match name:
            case _ if name in _CLICKS:
                if fields.get("keys") or _MODIFIER.fullmatch(str(fields.get("text"))[:50]):
                    raise ActionError(NO_HELD_KEYS)
                return do(
                    "click", **self._required_target(fields, view), button=_CLICKS[name][0], count=_CLICKS[name][1]
                )
            case "mouse_move":
                return do("hover", **self._required_target(fields, view))
            case "left_click_drag":
                if not (start := self._target(fields, view, "start_") or _cursor(view)):
                    raise ActionError("the mouse is nowhere yet; move it to where the drag starts")
                return do("drag", **start, to=self._required_target(fields, view))
            case "type":
                return do("type", text=required(fields, "text"))
            case "key":
                return key_press(required(fields, "keys"))
            case "scroll" | "hscroll":
                return self._scroll(fields, view, sideways=name == "hscroll")
            case "wait":
                return do("wait", seconds=number(fields.get("time", _WAIT_SECONDS), "time"))
            case "go_back":
                return do("back")
            case "navigate":
                return do("goto", url=str(required(fields, "url")).strip())
            case "answer":
                return do("stop", answer=required(fields, "text"))
            case "terminate":
                return do("stop", answer=fields.get("text"))
        raise ActionError(f"there is no action {name!r:.40}; use one that the function lists")

    def _scroll(self, fields: Fields, view: View, sideways: bool) -> Action:
        target = self._target(fields, view)
        if fields.get("direction") is not None:
            direction = str(fields["direction"]).strip().lower()
            screen = screenshot_size(view.observation)[direction in ("up", "down")] - _SCROLL_OVERLAP
            amount = abs(number(fields.get("pixels", screen), "pixels"))
            return do("scroll", **target, direction=direction, amount=amount)
        if not (pixels := number(required(fields, "pixels"), "pixels")):
            raise ActionError("`pixels` is 0; a negative number scrolls down")
        negative, positive = ("left", "right") if sideways else ("down", "up")
        direction = positive if pixels > 0 else negative
        return do("scroll", **(target or _cursor(view)), direction=direction, amount=abs(pixels))

    def _required_target(self, fields: Fields, view: View) -> Fields:
        if not (target := self._target(fields, view)):
            raise ActionError(f"`{'element_id' if self.text else 'coordinate'}` is missing")
        return target

    def _target(self, fields: Fields, view: View, prefix: str = "") -> Fields:
        if fields.get(f"{prefix}coordinate") is None and fields.get(f"{prefix}element_id") is None:
            return {}
        if self.text:
            return element_target(required(fields, f"{prefix}element_id"), view.observation)
        return to_pixels(required(fields, f"{prefix}coordinate"), screenshot_size(view.observation))


class Qwen35(Qwen3VL):
    """The dialect `qwen3.5`: the same function, with its calls written as tags."""

    _call = staticmethod(tagged_call)


def read_call(reply: str) -> tuple[object, Fields]:
    """The name and the arguments of a reply's one function call, written as JSON or as tags."""
    if not (opening := _OPENING.search(reply)):
        raise ActionError("it has no function call inside <tool_call></tool_call>")
    if opening[1] is None:
        name, arguments, end = _from_json(reply, opening.end())
    else:
        name, arguments, end = _from_tags(reply, opening)
    if _OPENING.search(reply, end):
        raise ActionError("it has several function calls; give exactly one")
    return name, {field: _decoded(value) if field in _ENCODED else value for field, value in arguments.items()}


def _from_json(reply: str, start: int) -> tuple[object, Fields, int]:
    try:
        call, end = json.JSONDecoder(strict=False).raw_decode(reply, start)
    except ValueError as error:
        raise ActionError(f"its function call is not valid JSON ({str(error).partition(':')[0]})") from None
    if not isinstance(arguments := _decoded(call.get("arguments")), dict):
        raise ActionError('its function call needs "name", and "arguments" as an object')
    return call.get("name"), arguments, end


def _from_tags(reply: str, opening: re.Match[str]) -> tuple[object, Fields, int]:
    arguments = {}
    end = opening.end()
    while parameter := _PARAMETER.match(reply, end):
        arguments[parameter[1].strip()] = parameter[2]
        end = parameter.end()
    if not _CLOSING.match(reply, end):
        raise ActionError("write each argument as <parameter=NAME>VALUE</parameter>, and then </function>")
    return opening[1].strip(), arguments, end


def _decoded(value: object) -> object:
    """Parses a list or an object that a model wrote inside a string, even with single quotes."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        for spelling in (value, value.replace("'", '"')):
            with suppress(ValueError):
                return json.loads(spelling)
    return value


def _cursor(view: View) -> Fields:
    """Where the mouse last was, if anywhere."""
    for past in reversed(view.history):
        for action in reversed(past.decision.actions):
            end = action.to if isinstance(action, actions.Drag) else action
            if isinstance(end, Target) and end.x is not None:
                return {"x": end.x, "y": end.y}
    return {}


def _arguments(action: Action, size: Size) -> Fields:
    def place(target: Target, prefix: str = "") -> Fields:
        if target.x is None or target.y is None:
            return {} if target.element is None else {f"{prefix}element_id": target.element}
        return {f"{prefix}coordinate": [round(target.x * GRID / size[0]), round(target.y * GRID / size[1])]}

    clicks = {how: name for name, how in _CLICKS.items()}
    match action:
        case actions.Click() if (action.button, action.count) in clicks:
            return {"action": clicks[action.button, action.count], **place(action)}
        case actions.Hover():
            return {"action": "mouse_move", **place(action)}
        case actions.Drag():
            return {"action": "left_click_drag", **place(action, "start_"), **place(action.to)}
        case actions.Type(has_target=False):
            return {"action": "type", "text": action.text}
        case actions.Press(has_target=False):
            return {"action": "key", "keys": re.split(r"(?<=[^+])\+", action.key)}
        case actions.Scroll():
            pixels = {"pixels": max(round(action.amount), 1)} if action.amount else {}
            return {"action": "scroll", **place(action), "direction": action.direction, **pixels}
        case actions.Goto():
            return {"action": "navigate", "url": action.url or "/" + (action.path or "").lstrip("/")}
        case actions.Back():
            return {"action": "go_back"}
        case actions.Forward():
            return {"action": "key", "keys": ["alt", "right"]}
        case actions.Wait():
            return {"action": "wait", "time": action.seconds}
        case actions.Stop(answer=None):
            return {"action": "terminate", "status": "success"}
        case actions.Stop():
            return {"action": "answer", "text": action.answer}
    raise ActionError(f"Qwen's dialects have no such {action.do}")
