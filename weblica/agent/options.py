"""The valid actions on a screen, each by a short label. They come from what an agent sees, and nothing else."""

import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise

from weblica.agent.policy import View
from weblica.core.actions import Action, Back, Click, Fill, Press, Say, Scroll, Select, Stop
from weblica.core.observation import Observation

MOST_MARKS = MOST_ANSWERS = 200
STOP, ENTER = "stop", "enter"

_QUOTED = re.compile(r'"([^"]+)"|“([^”]+)”|(?<!\w)\'([^\']+)\'(?!\w)')
_NAME = re.compile(r"(?<=[\w,:] )[A-Z\d][\w.@/-]*\w(?: [A-Z\d][\w.@/-]*\w)*")
_PAIR = re.compile(r"([^\t:]{2,40})(?:\t|: )\s*([^\t]{1,40}?)\.?")
_FIGURE = re.compile(r"((?:[a-z]+ ){1,3})(?:is|was|of) (\S*\d(?:[^.,;]|[.,] ?\d){0,30})", re.IGNORECASE)


def options(view: View) -> dict[str, Action]:
    """What was already done on this very screen is left out. In a text environment, they are the replies that it lists."""
    if view.observation.is_text:
        return {choice: Say(text=choice) for choice in view.observation.choices}
    found: dict[str, Action] = {STOP: Stop()}
    for label, action in chain(_moves(view), _controls(view), islice(_answers(view.observation), MOST_ANSWERS)):
        label, number = plain(label), 1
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


def plain(text: str, most_words: int = 14) -> str:
    return " ".join(text.replace('"', " ").split()[:most_words])[:120]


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
    marks = (view.observation.marks or ())[:MOST_MARKS]
    several = sum(mark.role in ("textbox", "searchbox") for mark in marks) > 1
    links = set()
    for mark in marks:
        name = plain(mark.name, 6) or mark.role
        name = name.capitalize() if name.isupper() else name  # a style sheet's capitals would be other tokens
        if mark.url and (name, mark.url) in links:
            continue
        links.add((name, mark.url))
        if mark.role in ("textbox", "searchbox", "combobox"):
            where = f" into {name}" if several or mark.role == "combobox" else ""
            yield from (
                (f"type {text}{where}", Fill(element=mark.number, text=text)) for text in phrases(view.instruction)
            )
        if mark.role == "combobox":
            values = phrases(view.instruction, every=True)
            yield from ((f"choose {value} in {name}", Select(element=mark.number, value=value)) for value in values)
        if mark.role not in ("textbox", "searchbox"):
            yield name, Click(element=mark.number)


def _answers(seen: Observation) -> Iterator[tuple[str, Action]]:
    """Each short value on the page, after the words that name it. A model that knows the name need not read the page."""
    lines, controls = (
        [line.strip() for line in seen.text.splitlines() if line.strip()],
        {m.name for m in seen.marks or ()},
    )
    for line, following in pairwise([*lines, ""]):
        if pair := _PAIR.fullmatch(line):
            named = [(pair[1], pair[2])]
        elif len(line) > 40:
            named = _FIGURE.findall(line)
        else:
            named = [(line, following)] * (0 < len(following) <= 40 and line[0].isalpha() and line not in controls)
        yield from ((f"answer {name.strip().lower()}: {value}", Stop(answer=value.strip())) for name, value in named)
