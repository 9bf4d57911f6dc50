"""What vectors and adapters are given to play: tasks, task files, snapshots and registered ids."""

import os
from collections.abc import Iterable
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
