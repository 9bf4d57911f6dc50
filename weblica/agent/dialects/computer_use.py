"""OpenAI's computer use, in the Responses API. Each request holds its own history, so the server need keep none."""

import json
from typing import Any

from weblica.agent.dialects.base import (
    NO_HELD_KEYS,
    Fields,
    Size,
    do,
    key_press,
    number,
    point_target,
    prompt,
    required,
    screenshot_size,
)
from weblica.agent.policy import Decision, View
from weblica.agent.prompt import Prompting, error_lines, page_line, screens
from weblica.core.actions import Action, Stop, Wait
from weblica.core.errors import ActionError, WeblicaError
from weblica.llm import CallFailed, image_url
from weblica.llm.messages import encodable

MAX_ACTIONS = 50


class SafetyCheck(WeblicaError):
    """The server wants a person to approve an action. Nobody is there, so it is not taken."""


def request(prompting: Prompting, view: View, model: str) -> Fields:
    """The fields of a request to the Responses API."""
    first = prompting.first_shown(view)
    seen = screens(view)
    opening = _user("\n".join([prompting.opening(view), *error_lines(view, first), page_line(seen[first])]))
    opening["content"].append({"type": "input_image", "image_url": image_url(seen[first].screenshot)})
    items = [opening]
    for step, past in enumerate(view.history[first:], first + 1):
        output = past.decision.state or []
        items += output
        screen = {"type": "computer_screenshot", "image_url": image_url(seen[step].screenshot)}
        items += [
            {"type": "computer_call_output", "call_id": call["call_id"], "output": screen}
            for call in _of_type(output, "computer_call")
        ]
        items += map(_user, error_lines(view, step))
    if prompting.step_budget:
        items.append(_user(prompting.step_line(view, len(view.history))))
    fields = {"input": items, "instructions": prompt("openai.txt"), "tools": [{"type": "computer"}]}
    if "computer-use-preview" in model:
        width, height = screenshot_size(view.observation)
        tool = {"display_width": width, "display_height": height, "environment": "browser"}
        return fields | {"tools": [{"type": "computer_use_preview", **tool}], "truncation": "auto"}
    return fields


def decision(output: list[Any], view: View) -> Decision:
    """Parses the output items, which become the decision's `state`. Raises CallFailed if they refuse or are empty."""
    content = [part for message in _of_type(output, "message") for part in _listed(message.get("content"))]
    if refusal := _texts(content, "refusal", "refusal"):
        raise CallFailed(f"The model refused ({refusal[:200]}). Reword the task or try another model.", "refusal")
    said = _texts(content, "output_text")
    calls = _of_type(output, "computer_call")
    summaries = [part for item in _of_type(output, "reasoning") for part in _listed(item.get("summary"))]
    reasoning = _texts(summaries, "summary_text")
    if not calls and not said:
        raise CallFailed("The model's reply was empty. Try again, or try another model.", "empty")
    if not calls:
        return Decision((Stop(answer=said),), said, reasoning)
    if checks := [check for call in calls for check in _listed(call.get("pending_safety_checks"))]:
        raise SafetyCheck(f"The model's server wants a person to approve the next action: {json.dumps(checks):.300}")

    wanted = [action for call in calls for action in _listed(call.get("actions") or call.get("action"))]
    reply = "\n".join([said, *map(json.dumps, wanted)]).strip()
    if not all(isinstance(call.get("call_id"), str) for call in calls):
        return Decision((), reply, reasoning, "its computer call has no call_id")
    try:
        if not 0 < len(wanted) <= MAX_ACTIONS:
            raise ActionError(f"give 1 to {MAX_ACTIONS} actions at once, not {len(wanted)}")
        actions = tuple(action for fields in wanted for action in _actions(fields, screenshot_size(view.observation)))
    except ActionError as error:
        return Decision((), reply, reasoning, str(error), state=output)
    return Decision(actions or (Wait(seconds=0),), reply, reasoning, state=output)


def _actions(fields: object, size: Size) -> list[Action]:
    if not isinstance(fields, dict):
        raise ActionError(f"an action must be an object, not {fields!r:.40}")
    kind, button = fields.get("type"), fields.get("button") or "left"
    if kind != "keypress" and fields.get("keys"):
        raise ActionError(NO_HELD_KEYS)
    match kind:
        case "click" if button in ("back", "forward"):
            return [do(button)]
        case "click":
            return [do("click", **point_target(fields, size), button="middle" if button == "wheel" else button)]
        case "double_click":
            return [do("click", **point_target(fields, size), count=2)]
        case "move":
            return [do("hover", **point_target(fields, size))]
        case "drag":
            path = _listed(fields.get("path"))
            if len(path) < 2 or not all(isinstance(point, dict) for point in path):
                raise ActionError("`path` must have two points or more")
            return [do("drag", **point_target(path[0], size), to=point_target(path[-1], size))]
        case "scroll":
            return _scrolls(fields, size)
        case "keypress":
            return [key_press(required(fields, "keys"))]
        case "type":
            return [do("type", text=required(fields, "text"))]
        case "wait":
            return [do("wait", seconds=2)]
        case "screenshot":
            return []  # every step ends in one
    raise ActionError(f"there is no action {kind!r:.40}")


def _scrolls(fields: Fields, size: Size) -> list[Action]:
    scrolls = [
        do("scroll", **point_target(fields, size), direction=directions[pixels > 0], amount=abs(pixels))
        for name, directions in (("scroll_x", ("left", "right")), ("scroll_y", ("up", "down")))
        if (pixels := number(fields.get(name) or 0, name))
    ]
    if not scrolls:
        raise ActionError("`scroll_x` and `scroll_y` are both 0")
    return scrolls


def _user(text: str) -> Fields:
    return {"role": "user", "content": [{"type": "input_text", "text": encodable(text)}]}


def _listed(value: object) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value] if value else []


def _of_type(items: list[Any], kind: str) -> list[Fields]:
    return [item for item in items if isinstance(item, dict) and item.get("type") == kind]


def _texts(parts: list[Any], kind: str, field: str = "text") -> str:
    return encodable("\n".join(str(part.get(field) or "") for part in _of_type(parts, kind)).strip())
