"""Pages and steps, in words for a model. Whatever comes from a page is quoted."""

import json
import re

from weblica.agent.policy import View
from weblica.core.actions import Scroll, action_json
from weblica.core.observation import Observation

MAX_MARKS = 200

_SENTENCE = re.compile(r"^[ *#]*Action\**:\** *(\S.*)", re.MULTILINE)


def quoted(text: str, most: int = 200) -> str:
    return json.dumps(_inert(text[:most]), ensure_ascii=False)


def page_line(observation: Observation) -> str:
    return f"Page: {quoted(observation.title)} at {quoted(observation.url, 300)}"


def screens(view: View) -> list[Observation]:
    """Number n is the one on which step n was decided, or is to be."""
    return [*(past.observation for past in view.history), view.observation]


def page_as_text(view: View, step: int, characters: int) -> str:
    """The controls on that step's screen, and a part of the page's text."""
    observation = screens(view)[step]
    marks = observation.marks or ()
    lines = ["Controls on the screen:" if marks else "There are no controls on the screen."]
    lines += [f"[{mark.number}] {_role(mark.role)} {quoted(mark.name, 120)}" for mark in marks[:MAX_MARKS]]
    lines += [f"... and {len(marks) - MAX_MARKS} more"] * (len(marks) > MAX_MARKS)

    part, parts = _part(view, step, characters), _parts(observation, characters)
    lines.append(
        f"Text of the page, part {part + 1} of {parts} (scroll for others):" if parts > 1 else "Text of the page:"
    )
    text = _inert(observation.text[part * characters : (part + 1) * characters])
    return "\n".join([*lines, *(f"> {line}" for line in text.splitlines() if line.strip())])


def older_steps(view: View, steps: int) -> list[str]:
    """One line for each of the first `steps`."""
    lines, seen = [], screens(view)
    for step, past in enumerate(view.history[:steps]):
        sentence = _SENTENCE.search(past.decision.reply)
        said = sentence[1] if sentence else " ".join(json.dumps(action_json(one)) for one in past.decision.actions[:1])
        changed = "The page changed." if seen[step].screenshot != seen[step + 1].screenshot else "Nothing changed."
        if (output := seen[step + 1].tool_output) is not None:
            changed = f"The tool gave {quoted(output, 400)}"
        outcome = f"Error: {quoted(past.error)}" if past.error else changed
        lines.append(
            f"{step + 1}. On {quoted(past.observation.title, 80)}: {_inert(said[:200].strip()) or '-'} {outcome}"
        )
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
    return ["The tool gave:", *(f"> {line}" for line in _inert(observation.tool_output).splitlines())]


def _inert(text: str) -> str:
    """A tag such as <|im_end|> or <tool_call> would become a token of the chat template."""
    return re.sub(r"<(?=[^\s\d=])", "&lt;", text)


def _role(role: str) -> str:
    return role if re.fullmatch(r"[a-z]{1,20}", role) else "control"


def _parts(observation: Observation, characters: int) -> int:
    return max(-(-len(observation.text) // characters), 1)


def _part(view: View, step: int, characters: int) -> int:
    """Each scroll on a page turns to the next part or the one before, so that all of a long text can be read."""
    part, seen = 0, screens(view)
    for past, after in zip(view.history[:step], seen[1:], strict=False):
        for action in past.decision.actions:
            part += {"down": 1, "up": -1}.get(action.direction, 0) if isinstance(action, Scroll) else 0
        part = min(max(part, 0), _parts(after, characters) - 1) if after.url == past.observation.url else 0
    return part
