"""Reads the values that all formats share, as leniently as their meaning allows."""

import hashlib
import math
from contextlib import suppress
from typing import Any

from weblica.core.errors import InputError
from weblica.core.task import Task
from weblica.core.urls import web_url

Row = dict[str, Any]

_LEAST_OF_BAND = {"easy": 1, "medium": 4, "hard": 7}


def text(value: Any) -> str | None:
    """The value as stripped text, or None if it is blank or NaN, which pandas writes for a missing value."""
    if isinstance(value, dict | list):
        raise ValueError("a list or an object stands where text belongs")  # noqa: TRY004 - bad data, not a bad call
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    return str(value).strip() or None


def difficulty(value: Any) -> int | None:
    """A whole number from 1, or the lowest number of the band easy, medium or hard. None for anything else."""
    given = (text(value) or "").lower().rstrip(".")
    with suppress(ValueError):
        number = float(given.replace(",", "."))
        if number.is_integer() and 1 <= number < 1e6:
            return int(number)
    return _LEAST_OF_BAND.get(given)


def live_task(name: Any, instruction: Any, url: Any, **fields: Any) -> Task:
    """A task from a row's values. Without a `name` its id is a hash of its content, which stays when rows move."""
    instruction = text(instruction)
    if not instruction:
        raise ValueError("it has no instruction")
    url = text(url)
    if not url:
        raise ValueError("it has no start URL")
    try:
        url = web_url(url)
    except InputError:
        raise ValueError("its start URL is not a web address") from None
    name = text(name) or hashlib.sha256(f"{instruction}\n{url}".encode(errors="replace")).hexdigest()[:10]
    return Task(id=name, instruction=instruction, url=url, **fields)


def texts(value: Any) -> list[str]:
    """The texts that are not blank, of a list or of a single value."""
    items = value if isinstance(value, list) else [value]
    return list(filter(None, map(text, items)))
