"""Pages and steps, in words for a model. Whatever comes from a page is quoted."""

import json
import math
import re

from weblica.agent.policy import View
from weblica.core.actions import Scroll, action_json
from weblica.core.observation import Observation

MAX_MARKS = 200

_SENTENCE = re.compile(r"^[ *#]*Action\**:\** *(\S.*)", re.MULTILINE)


def quoted(text: str, most: int = 200) -> str:
    """The start of an untrusted text, as a JSON string."""
    return json.dumps(_escape_tags(text[:most]), ensure_ascii=False)


def page_line(observation: Observation) -> str:
    return f"Page: {quoted(observation.title)} at {quoted(observation.url, 300)}"


def screens(view: View) -> list[Observation]:
    """All of the episode's observations: number n is the one on which step n is decided."""
    return [*(past.observation for past in view.history), view.observation]


def page_as_text(view: View, step: int, characters: int) -> str:
    """The controls on that step's screen, and a part of the page's text."""
    observation = screens(view)[step]
    marks = observation.marks or ()
    lines = ["Controls on the screen:" if marks else "There are no controls on the screen."]
    lines += [f"[{mark.number}] {_role(mark.role)} {quoted(mark.name, 120)}" for mark in marks[:MAX_MARKS]]
    if len(marks) > MAX_MARKS:
        lines.append(f"... and {len(marks) - MAX_MARKS} more")

    part, parts = _current_part(view, step, characters), _part_count(observation, characters)
    lines.append(
        f"Text of the page, part {part + 1} of {parts} (scroll for others):" if parts > 1 else "Text of the page:"
    )
    text = _escape_tags(observation.text[part * characters : (part + 1) * characters])
    return "\n".join([*lines, *(f"> {line}" for line in text.splitlines() if line.strip())])


def older_steps(view: View, steps: int) -> list[str]:
    """One line for each of the first `steps`."""
    lines = []
    for number, (past, after) in enumerate(zip(view.history[:steps], screens(view)[1:], strict=False), 1):
        sentence = _SENTENCE.search(past.decision.reply)
        action = sentence[1] if sentence else "".join(json.dumps(action_json(one)) for one in past.decision.actions[:1])
        if past.error:
            outcome = f"Error: {quoted(past.error)}"
        elif after.tool_output is not None:
            outcome = f"The tool gave {quoted(after.tool_output, 400)}"
        else:
            outcome = "The page changed." if past.observation.screenshot != after.screenshot else "Nothing changed."
        title = quoted(past.observation.title, 80)
        lines.append(f"{number}. On {title}: {_escape_tags(action[:200].strip()) or '-'} {outcome}")
    return lines


def error_lines(view: View, step: int) -> list[str]:
    """What went wrong in the step before, if anything."""
    if not step or not (past := view.history[step - 1]).error:
        return []
    what = "Your last action failed" if past.decision.actions else "Nothing was done, as your last reply was not valid"
    return [f"{what}: {quoted(past.error, 600)}"]


def tool_lines(observation: Observation) -> list[str]:
    if observation.tool_output is None:
        return []
    return ["The tool gave:", *(f"> {line}" for line in _escape_tags(observation.tool_output).splitlines())]


def _escape_tags(text: str) -> str:
    """Escapes tags such as <|im_end|> and <tool_call>, which would become special tokens of the chat template."""
    return re.sub(r"<(?=[^\s\d=])", "&lt;", text)


def _role(role: str) -> str:
    return role if re.fullmatch(r"[a-z]{1,20}", role) else "control"


def _part_count(observation: Observation, characters: int) -> int:
    return max(math.ceil(len(observation.text) / characters), 1)


def _current_part(view: View, step: int, characters: int) -> int:
    """Which part of a long text to show. Each scroll turns to the next or the one before, so that all can be read."""
    part = 0
    for past, after in zip(view.history[:step], screens(view)[1:], strict=False):
        directions = [action.direction for action in past.decision.actions if isinstance(action, Scroll)]
        part += directions.count("down") - directions.count("up")
        part = min(max(part, 0), _part_count(after, characters) - 1) if after.url == past.observation.url else 0
    return part
