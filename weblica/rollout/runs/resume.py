"""Starts a run in a folder, or resumes the one that is there. Episodes of different settings never share a run."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import JsonValue

from weblica.core.progress import Progress
from weblica.core.task import Task
from weblica.env.make import Options
from weblica.env.tools.toolbox import tool_names
from weblica.rollout.redaction.redactor import RunRedactor, TaskKey, match_stand_ins
from weblica.rollout.runs.benchmarks import Benchmarks
from weblica.rollout.runs.store import Run, RunFolder, RunSettings, WritableRun
from weblica.snapshots.redaction import Mask

Tasks = Mapping[TaskKey, Task]

_FREE_TO_CHANGE = ("rate", "timeout", "miss_log", "ca", "proxy")
_SECRET = ("storage_state", "headers")


def stored_options(options: Options) -> dict[str, JsonValue]:
    """The options that bear on a score, as a run stores them. One that may hold a secret is stored only as `True`."""
    given = {**options, "tools": tool_names(options.get("tools", ()))}
    given["no_screenshots"] = not given.pop("screenshots", True)
    return {
        name: True if name in _SECRET or value is True else Mask().text(str(value))
        for name, value in sorted(given.items())
        if value and name not in _FREE_TO_CHANGE
    }


def open_run(
    folder: RunFolder, settings: RunSettings, tasks: Tasks, redactor: RunRedactor, progress: Progress
) -> WritableRun:
    """Creates or resumes a run. Resuming refuses any change of settings but more attempts, or a first judge."""
    if not folder.is_begun:
        return _create(folder.path, settings, tasks, redactor)
    with Run(folder.path) as run:
        old, stored = run.settings, run.tasks
    stand_ins = _match_stand_ins(stored, tasks, old.stand_ins)
    other_tasks = _tasks_then(stored, tasks) if stand_ins is None else None
    if difference := next(_differences(old, settings, other_tasks), None):
        folder.refuse_change(difference)
    redactor.recall(stand_ins or {})
    if old.fingerprint not in ({}, settings.fingerprint):
        progress("The browser or the fonts are not those that the run began with, so its screens may differ.")
    grown = {"attempts": max(old.attempts, settings.attempts), "judge": settings.judge}
    moved = {key: stored[key].model_copy(update={"snapshot": task.snapshot}) for key, task in tasks.items()}
    return _create(folder.path, old.model_copy(update=grown), moved, redactor)


def _create(folder: Path, settings: RunSettings, tasks: Tasks, redactor: RunRedactor) -> WritableRun:
    """Writes the run's settings, and its tasks without the secrets that are known so far."""
    hidden = redactor.tasks(tasks, redactor.text_redactor(every=True))
    stand_ins = redactor.stand_ins_in(task for key, task in hidden.items() if task is not tasks[key])
    benchmarks: Benchmarks = {name: [] for name in settings.benchmarks}
    for (name, _), task in hidden.items():
        benchmarks[name].append(task)
    changes = {"stand_ins": sorted({*settings.stand_ins, *stand_ins})}
    return WritableRun.create(folder, settings.model_copy(update=changes), benchmarks)


def _match_stand_ins(stored: Tasks, tasks: Tasks, stand_ins: list[str]) -> dict[str, str] | None:
    """The stand-ins that the stored tasks have for the passwords in `tasks`. None if they are other tasks."""
    if stored.keys() != tasks.keys():
        return None
    found: dict[str, str] = {}
    for key, task in tasks.items():
        if (matched := match_stand_ins(stored[key], task, stand_ins)) is None:
            return None
        found |= matched
    return found


def _tasks_then(stored: Tasks, tasks: Tasks) -> str:
    most, now = (max(Counter(name for name, _ in keys).values(), default=0) for keys in (stored, tasks))
    return "with other tasks" if most == now else f"with other tasks, as many as --limit {most} gives"


def _differences(old: RunSettings, new: RunSettings, other_tasks: str | None) -> Iterator[str]:
    """How the run began, wherever that differs from `new`, in phrases such as "with --seed 1"."""
    if old.policy != new.policy:
        yield _policy_then(old.policy, new.policy)
    if old.max_steps != new.max_steps:
        caps = list(map(str, old.max_steps.values()))
        yield _flag("max_steps", ",".join(caps[:1] if len(set(caps)) == 1 else caps) or None)
    if old.seed != new.seed:
        yield _flag("seed", old.seed)
    if old.judge and old.judge != new.judge:
        yield f"with the judge {old.judge}"
    if other_tasks:
        yield other_tasks
    for name in sorted(old.options | new.options):
        if old.options.get(name) != new.options.get(name):
            yield _flag("tool" if name == "tools" else name, old.options.get(name))


def _policy_then(old: Mapping[str, object], new: Mapping[str, object]) -> str:
    if "dialect" not in old:  # only a served model has one, and flags for its settings
        suffix = ", set otherwise" if old.get("name") == new.get("name") else ""
        return f"with the policy {old.get('name')}{suffix}"
    name = next((name for name in old if old[name] != new.get(name)), "name")
    if name == "memory":
        return _flag("no_memory", not old[name])
    return _flag("model" if name == "name" else name, old[name])


def _flag(name: str, value: object) -> str:
    flag = f"--{name.replace('_', '-')}"
    if value is None or value is False:
        return f"without {flag}"
    return f"with {flag}" if value is True else f"with {flag} {value}"
