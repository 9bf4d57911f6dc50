"""The valid actions on a screen, each by a short label. They come from what an agent sees, and nothing else.

A label begins with its kind. A control that the task names is of the kind `pick`, and any other of the kind `click`, so
that a model which is held to the labels can tell whether what it seeks is on the screen.
"""

import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise

from weblica.agent.policy import View
from weblica.core.actions import Action, Back, Click, Fill, Press, Say, Scroll, Select, Stop
from weblica.core.observation import Observation

MOST_MARKS = MOST_ANSWERS = 200
STOP, ENTER = "stop", "enter"

_FIELDS = ("textbox", "searchbox")
_QUOTED = re.compile(r'"([^"]+)"|“([^”]+)”|(?<!\w)\'([^\']+)\'(?!\w)')
_NAME = re.compile(r"(?<=[\w,:] )[A-Z\d][\w.@/-]*\w(?: [A-Z\d][\w.@/-]*\w)*")
_PROPER = re.compile(r"(?<=\w )[A-Z][a-z]+")
_PAIR = re.compile(r"([^\t:]{2,40})(?:\t|: )\s*([^\t]{1,40}?)\.?")
_FIGURE = re.compile(r"((?:[a-z]+ ){1,3})(?:is|was|of) (\S*\d(?:[^.,;]|[.,] ?\d){0,30})", re.IGNORECASE)


def options(view: View) -> dict[str, Action]:
    """What was already done on this very screen is left out. In a text environment, they are the replies that it lists."""
    if view.observation.is_text:
        return {choice: Say(text=choice) for choice in view.observation.choices}
    found: dict[str, Action] = {STOP: Stop()}
    for label, action in chain(_moves(view), _controls(view), islice(_answers(view), MOST_ANSWERS)):
        number = 1
        while (name := label if number == 1 else f"{label} {number}") in found and found[name] != action:
            number += 1
        found[name] = action
    tried = {past.decision.reply for past in view.history if alike(past.observation, view.observation)}
    return {label: action for label, action in found.items() if label not in tried}


def alike(one: Observation, other: Observation) -> bool:
    """To an agent that reads."""
    return (one.url, one.marks, one.text) == (other.url, other.marks, other.text)


def phrases(instruction: str, every: bool = False) -> list[str]:
    """What might be typed: what is quoted, else names and numbers, else all of it."""
    quoted, names = ["".join(groups) for groups in _QUOTED.findall(instruction)], _NAME.findall(instruction)
    return list(dict.fromkeys((quoted + names if every else quoted or names) or [instruction]))


def plain(text: str, most_words: int = 8) -> str:
    text = " ".join(text.replace('"', " ").split()[:most_words])[:80]
    return text.capitalize() if text.isupper() and text.replace(" ", "").isalpha() else text  # a style sheet's capitals


def words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.lower())) - {"the", "and", "for", "its"}


def _moves(view: View) -> Iterator[tuple[str, Action]]:
    done = [action for past in view.history for action in past.decision.actions]
    yield "scroll down", Scroll()
    if any(isinstance(action, Scroll) for action in done):
        yield "scroll up", Scroll(direction="up")
    if any(past.observation.url != view.observation.url for past in view.history):
        yield "back", Back()
    if done and isinstance(done[-1], Fill):
        yield ENTER, Press(key="Enter")


def _controls(view: View) -> Iterator[tuple[str, Action]]:
    """Of links that have one name and one address, there is only the first. One to this page is left out, and a phrase is typed once."""
    marks, here, links = (view.observation.marks or ())[:MOST_MARKS], view.observation.url, set()
    typed = {
        one.text for past in view.history if not past.error for one in past.decision.actions if isinstance(one, Fill)
    }
    to_type = [text for text in phrases(view.instruction) if text not in typed]
    several = sum(mark.role in _FIELDS for mark in marks) > 1
    for mark in marks:
        name = plain(mark.name) or mark.role
        if mark.url and ((name, mark.url) in links or (mark.url == here and "#" not in here)):
            continue
        links.add((name, mark.url))
        if mark.role in (*_FIELDS, "combobox"):
            where = f' into "{name}"' if several or mark.role == "combobox" else ""
            for text in to_type:
                yield f'type "{plain(text)}"{where}', Fill(element=mark.number, text=text)
        if mark.role == "combobox":
            for value in phrases(view.instruction, every=True):
                yield f'choose "{plain(value)}" in "{name}"', Select(element=mark.number, value=value)
        if mark.role not in _FIELDS:
            yield (
                f'{"pick" if mark.role != "combobox" and _is_named(name, view) else "click"} "{name}"',
                Click(element=mark.number),
            )


def _is_named(name: str, view: View) -> bool:
    """Each of its words begins one of the task's, as "Pin" does "pinned", or it holds a phrase that the task quotes."""
    own, wanted = words(name), words(view.instruction)
    if own and all(any(word.startswith(part) for word in wanted) for part in own):
        return True
    return any(len(part := words("".join(groups))) > 1 and part <= own for groups in _QUOTED.findall(view.instruction))


def _answers(view: View) -> Iterator[tuple[str, Action]]:
    """Each short value on the page at least half of whose name is words of the task, but for its names."""
    seen, asked = view.observation, words(_PROPER.sub(" ", _QUOTED.sub("x", view.instruction)))
    lines = [line.strip() for line in seen.text.splitlines() if line.strip()]
    controls = {mark.name for mark in seen.marks or ()}
    for line, following in pairwise([*lines, ""]):
        if pair := _PAIR.fullmatch(line):
            named = [(pair[1], pair[2])]
        elif len(line) > 40:
            named = _FIGURE.findall(line)
        else:
            named = [(line, following)] * (0 < len(following) <= 40 and line[0].isalpha() and line not in controls)
        for name, value in named:
            if 2 * len(words(name) & asked) >= max(len(words(name)), 1):
                yield f"answer {plain(name).lower()}: {' '.join(value.split())}", Stop(answer=value.strip())
