"""Expected failures. Each message names the cause and the remedy, so the command line prints it as it is."""

import re
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from typing import get_args

from pydantic import BaseModel, ValidationError

_PLAINER = {
    "extra_forbidden": "there is no such field",
    "list_type": "it should be a list",
    "model_type": "it should be an object",
    "tuple_type": "it should be a list",
    "sequence_str": "it should be a list",
}
_LOGIN = re.compile(r"""(?<![^\s/'"(])(?!mailto:)([^\s/:@'"]{1,200}):[^\s/]{1,500}@(?=[\w\[])""")
"""The `user:password@` of an address that a message quotes, with or without its scheme."""


class WeblicaError(Exception):
    """A job could not be done."""

    def __str__(self) -> str:
        return _LOGIN.sub(r"\1:REDACTED@", super().__str__())


class InputError(WeblicaError, ValueError):
    """A file, address or argument is not usable."""


class EnvError(WeblicaError):
    """The browser or the proxy failed. This is never the agent's fault, and never a reward of 0."""


class BrokenCheck(EnvError):
    """A task's check can never hold, whatever the agent does."""


class ActionError(WeblicaError):
    """An action cannot be done on this page. The episode goes on."""


def first_problem(error: ValidationError, model: type[BaseModel] | None = None) -> str:
    """One line for the first thing that pydantic objects to. With the `model`, a misspelt field gets its right name."""
    problems = error.errors()
    # A misspelt field is also a missing one, and the spelling is the cause.
    problem = next((each for each in problems if each["type"] == "extra_forbidden"), problems[0])
    place = ".".join(str(part)[:80] for part in problem["loc"])
    message = _PLAINER.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
    if model and problem["type"] == "extra_forbidden":
        *path, name = problem["loc"]
        message = no_such_field(str(name), _fields_at(model, path))
    return f"{place}: {message}" if place else message


def no_such_field(name: str, known: Collection[str]) -> str:
    if near := nearest_name(name, known):
        return f"there is no such field (did you mean {near}?)"
    return f"there is no such field (the fields are {', '.join(known)})"


def nearest_name(name: str, known: Collection[str]) -> str | None:
    """The known name that is spelt most like `name`, or else is a word of it, as `start` is of `start_url`."""
    by_spelling = {each.lower(): each for each in known}
    close = get_close_matches(name[:80].strip().lower(), by_spelling, 1, 0.75)
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name[:80])]
    return next((by_spelling[each] for each in [*close, *words] if each in by_spelling), None)


def _fields_at(model: type[BaseModel], path: Sequence[str | int]) -> list[str]:
    """The fields allowed at pydantic's `path`, whose parts are fields, indices, or the tags of a union's models."""
    models = [model]
    for part in path:
        fields = [each.model_fields[part] for each in models if part in each.model_fields and isinstance(part, str)]
        tagged = [each for each in models if _has_tag(each, part)]
        if tagged:
            models = tagged
        elif fields:
            models = [inner for field in fields for inner in _models_in(field.annotation)]
    return list(dict.fromkeys(name for each in models for name in each.model_fields))


def _has_tag(model: type[BaseModel], tag: str | int) -> bool:
    return any(get_args(field.annotation) == (tag,) for field in model.model_fields.values())


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from _models_in(inner)
