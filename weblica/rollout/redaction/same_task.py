"""Tells whether a run's copy of a task is the user's task but for its secrets, though the run does not know those."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import zip_longest

from weblica.core.task import Task
from weblica.env.web.password_fields import typed_text
from weblica.http.spellings import spellings, to_text
from weblica.rollout.runs.limits import texts_in, with_texts
from weblica.snapshots.redaction import MASK


def hidden_in(stored: Task, given: Task, stand_ins: Collection[str]) -> dict[str, str] | None:
    """The stand-in for each password that `given` has as it is typed. None if they differ in anything but secrets."""
    ours, theirs = _content(stored), _content(given)
    if ours == theirs:
        return {}
    if with_texts(ours, lambda _: "") != with_texts(theirs, lambda _: ""):
        return None
    found: dict[str, str] = {}
    for text, real in zip_longest(texts_in(ours), texts_in(theirs), fillvalue=""):
        if text == real:
            continue
        choices = [re.escape(form) for form in _spelled(frozenset(stand_ins)) if form in text]
        parts = re.split(f"({'|'.join(choices)})", text) if choices else [text]
        if not (match := re.fullmatch("(.+?)".join(map(re.escape, parts[::2])), real, re.DOTALL)):
            if choices and text == ours["typed"]:  # a password that was corrected as it was typed is in no one piece
                continue
            return None
        for stand_in, password in zip(parts[1::2], match.groups(), strict=True):
            if stand_in in stand_ins and len(password) == len(stand_in) and password != stand_in:
                found[password] = stand_in
    return found


def task_texts(task: Task) -> Iterator[str]:
    return texts_in(_content(task))


@lru_cache(maxsize=1)
def _spelled(stand_ins: frozenset[str]) -> list[str]:
    """The longest first."""
    forms = {to_text(form) for one in (*stand_ins, MASK) for form in spellings(one, one)}
    return sorted(forms, key=len, reverse=True)


def _content(task: Task) -> dict[str, object]:
    """What its solution types is one text, since a password may be typed in pieces. A snapshot may have moved."""
    content = task.model_dump(mode="json", exclude={"snapshot": {"path"}})
    for action, fields in zip(task.solution or (), content["solution"] or (), strict=True):
        if typed := typed_text(action):
            fields["key" if "key" in fields else "text"] = len(typed)
    return content | {"typed": "".join(map(typed_text, task.solution or ()))}
