"""What vectors and adapters are given to play: tasks, task files, snapshots or registered ids, and seeds."""

import hashlib
import os
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path

from weblica.core.errors import InputError
from weblica.core.io.files import StrPath
from weblica.core.task import Task
from weblica.env.registry import is_env_id
from weblica.tasks.files import load_tasks

Source = StrPath | Task
Sources = Source | Iterable[Source]


def listed(sources: Sources) -> list[Source]:
    """One source or several, as a list that is not empty."""
    one = isinstance(sources, str | os.PathLike | Task) or not isinstance(sources, Iterable)
    if not (given := [sources] if one else list(sources)):  # type: ignore[arg-type]
        raise InputError("There is nothing to play. Give at least one task, snapshot or id.")
    return given  # type: ignore[return-value]


def expanded(source: Source) -> list[Source]:
    """A task file's tasks, or else the source alone."""
    if isinstance(source, Task) or not is_file(source):
        return [source]
    return listed(load_tasks(source)) if Path(source).suffix.lower() == ".jsonl" or Path(source).is_dir() else [source]


def is_file(source: object) -> bool:
    """Whether the source is a path, and not a task, a URL or an id such as `math:sums.jsonl`."""
    return not (is_env_id(source) or "://" in source) if isinstance(source, str) else isinstance(source, os.PathLike)


class Seeds:
    """A series of seeds that starts with `first`. The rest are hashed from it, so series n and n + 1 do not overlap."""

    def __init__(self, first: int = 0) -> None:
        self._first, self._drawn = whole_seed(first), 0

    def draw(self, first: int | None = None) -> int:
        """The next seed. With `first`, the series begins again from there."""
        if first is not None:
            self._first, self._drawn = whole_seed(first), 0
        digest = hashlib.sha256(f"{self._first} {self._drawn}".encode()).digest()
        self._drawn += 1
        return self._first if self._drawn == 1 else int.from_bytes(digest[:4]) >> 1


def whole_seed(seed: object) -> int:
    """The seed as an `int`. NumPy's integers are accepted."""
    if not isinstance(seed, Integral):
        raise InputError(f"The seed must be a whole number, not {seed!r:.40}.")
    return int(seed)
