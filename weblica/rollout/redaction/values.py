"""Copies of tasks, actions, verdicts and observations, with a change made to each text that could hold a secret."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel

from weblica.core.observation import Observation

Change = Callable[[str], str]
Model = TypeVar("Model", bound=BaseModel)

_OURS = frozenset("id snapshot env parent hash do kind type match area button direction outcome by".split())  # noqa: SIM905
"""Fields that name something, or choose among Weblica's own words."""


def model_with(model: Model, change: Change) -> Model:
    changed = {name: _with(value, change) for name, value in model if name not in _OURS}
    return model.model_copy(update=changed)


def observation_with(seen: Observation, change: Change) -> Observation:
    marks = seen.marks and tuple(
        replace(mark, name=change(mark.name), url=mark.url and change(mark.url), choices=_with(mark.choices, change))
        for mark in seen.marks
    )
    words = {name: _with(getattr(seen, name), change) for name in ("url", "title", "text", "tree", "tool_output")}
    return replace(seen, marks=marks, **words)


def _with(value: Any, change: Change) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, BaseModel):
        return model_with(value, change)
    if isinstance(value, tuple | list):
        return type(value)(_with(item, change) for item in value)
    if isinstance(value, dict):
        return {key: _named(key, item, change) for key, item in value.items()}
    return value


def _named(key: str, value: Any, change: Change) -> Any:
    """The key is shown along with a text, since `form.password` tells what a plain word is."""
    if isinstance(value, str) and (changed := change(f"{key}={value}")).startswith(f"{key}="):
        return changed.removeprefix(f"{key}=")
    return _with(value, change)
