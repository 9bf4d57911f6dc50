"""Begins a run in a folder, or goes on with the one there. Episodes of other settings never share a run."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import JsonValue

from weblica.core.errors import InputError
from weblica.core.files import StrPath, fresh_path
from weblica.core.progress import Progress
from weblica.core.task import Task
from weblica.env.making import Options
from weblica.env.tools.toolbox import tool_names
from weblica.rollout.benchmarks import Benchmarks
from weblica.rollout.store import Run, RunSettings, WritableRun, is_run

_FREE_TO_CHANGE = ("rate", "timeout", "miss_log", "ca", "proxy")
_SECRET = ("storage_state", "headers")


def run_folder(output: StrPath | None) -> Path:
    folder = Path(output or fresh_path("run"))
    ours = {".lock", "tasks"} if (folder / ".lock").exists() else set()  # what a kill at the very start leaves
    if folder.is_file() or (folder.is_dir() and not is_run(folder) and set(os.listdir(folder)) - ours):
        raise InputError(f"{folder} exists, and is not a run. Choose another folder with -o.")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def stored_options(options: Options) -> dict[str, JsonValue]:
    """Those that bear on a score. Of one that may hold a secret, only that it was given."""
    given = {**options, "tools": tool_names(options.get("tools", ()))}
    given["no_screenshots"] = not given.pop("screenshots", True)
    return {
        name: True if name in _SECRET or value is True else str(value)
        for name, value in sorted(given.items())
        if value and name not in _FREE_TO_CHANGE
    }


def open_run(folder: Path, settings: RunSettings, benchmarks: Benchmarks, progress: Progress) -> WritableRun:
    """A run goes on only as it began. It may get more attempts, and a judge if it had none."""
    if not is_run(folder):
        return WritableRun.create(folder, settings, benchmarks)
    with Run(folder) as run:
        old = run.settings
        if began := next(_differences(run, settings, benchmarks), None):
            raise InputError(f"{folder} was begun {began}. Give the same to go on, or choose another folder.")
    if old.fingerprint not in ({}, settings.fingerprint):
        progress("The browser or the fonts are not those that the run began with, so its screens may differ.")
    grown = {"attempts": max(old.attempts, settings.attempts), "judge": settings.judge}
    return WritableRun.create(folder, old.model_copy(update=grown), benchmarks)


def _differences(run: Run, new: RunSettings, benchmarks: Benchmarks) -> Iterator[str]:
    old, tasks = run.settings, {(name, task.id): task for name, listed in benchmarks.items() for task in listed}
    if old.policy != new.policy:
        yield _policy_then(old.policy, new.policy)
    if old.max_steps != new.max_steps:
        caps = list(map(str, old.max_steps.values()))
        yield _flag("max_steps", ",".join(caps[:1] if len(set(caps)) == 1 else caps) or None)
    if old.seed != new.seed:
        yield _flag("seed", old.seed)
    if old.judge and old.judge != new.judge:
        yield f"with the judge {old.judge}"
    if _unplaced(run.tasks) != _unplaced(tasks):
        most, now = (max(Counter(name for name, _ in keys).values(), default=0) for keys in (run.tasks, tasks))
        yield "with other tasks" + f", as many as --limit {most} gives" * (most != now)
    for name in sorted(old.options | new.options):
        if (then := old.options.get(name)) != new.options.get(name):
            yield _flag("tool" if name == "tools" else name, then)


def _policy_then(old: Mapping[str, object], new: Mapping[str, object]) -> str:
    """Only a served model has a dialect, and flags for its settings."""
    if "dialect" not in old:
        return f"with the policy {old.get('name')}" + ", set otherwise" * (old.get("name") == new.get("name"))
    name = next((name for name in old if old[name] != new.get(name)), "name")
    if name == "memory":
        return _flag("no_memory", not old[name])
    return _flag("model" if name == "name" else name, old[name])


def _flag(name: str, value: object) -> str:
    flag = f"--{name.replace('_', '-')}"
    if value is None or value is False:
        return f"without {flag}"
    return f"with {flag}" if value is True else f"with {flag} {value}"


def _unplaced(tasks: Mapping[tuple[str, str], Task]) -> dict[tuple[str, str], object]:
    return {key: task.model_dump(exclude={"snapshot": {"path"}}) for key, task in tasks.items()}
