"""Loads the tasks of an evaluation from files or environment ids, and pins each to its snapshot's digest."""

import os
import random
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from weblica.core.errors import InputError
from weblica.core.io.files import StrPath
from weblica.core.task import SnapshotRef, Task
from weblica.env.registry import is_env_id
from weblica.env.text.tasks import env_tasks, task_env_options
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_referred
from weblica.tasks.files import FILE_NAME, load_tasks
from weblica.tasks.placeholders import require_sites

Benchmarks = dict[str, list[Task]]


def load_benchmarks(given: StrPath | Iterable[StrPath] | Iterable[Task], limit: int | None, seed: int) -> Benchmarks:
    """One benchmark for each task file or text environment's id, and one named "tasks" for `Task` objects.

    With `limit`, each has at most so many tasks, drawn by the seed.
    """
    sources: list[StrPath | Task] = [given] if isinstance(given, str | os.PathLike) else list(given)
    loose = [task for task in sources if isinstance(task, Task)]
    if len({task.id for task in loose}) < len(loose):
        raise InputError("Two of the tasks have the same id. Change one.")
    benchmarks = {"tasks": loose} if loose else {}
    named = (source for source in sources if not isinstance(source, Task))
    for source in dict.fromkeys(str(name) if is_env_id(name) else Path(os.path.abspath(name)) for name in named):
        if isinstance(source, str):
            benchmarks[source] = env_tasks(source, limit, seed)
        elif tasks := load_tasks(source):
            stem = source.parent.name if source.name == FILE_NAME else source.stem
            names = (stem if number == 1 else f"{stem}-{number}" for number in range(1, len(benchmarks) + 2))
            benchmarks[next(name for name in names if name not in benchmarks)] = tasks
        else:
            raise InputError(f"{source} has no task in it. Check that it is the right file.")
    if not benchmarks or (limit is not None and limit < 1):
        raise InputError("There is no task to run. Give a task file.")
    pin = cache(_pin_snapshot)

    def ready(task: Task) -> Task:
        require_sites(task)
        if task.env:
            task_env_options(task.env)
        return task.model_copy(update={"snapshot": task.snapshot and pin(task.snapshot)})

    return {name: [ready(task) for task in _sample(tasks, limit, seed)] for name, tasks in benchmarks.items()}


def _sample(tasks: list[Task], limit: int | None, seed: int) -> list[Task]:
    indices = random.Random(seed).sample(range(len(tasks)), min(limit or len(tasks), len(tasks)))
    return [tasks[index] for index in sorted(indices)]


def _pin_snapshot(reference: SnapshotRef) -> SnapshotRef:
    path = find_referred(reference)
    with Snapshot(path) as snapshot:
        return SnapshotRef(path=path.absolute(), digest=snapshot.digest)
