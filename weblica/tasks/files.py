"""The task file: JSON Lines, one task a line, each with its format's version."""

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from weblica.core.checks import AnyCheck, Check, NothingElseCheck, RequestCheck, singles
from weblica.core.errors import InputError, first_problem, nearest_name
from weblica.core.io.documents import require_keys
from weblica.core.io.files import StrPath, open_text, replacing
from weblica.core.io.versions import read_version
from weblica.core.task import EnvRef, Task
from weblica.tasks.answers import expectation_problem
from weblica.tasks.rows import json_rows, open_rows

TASKS_VERSION = 2
FILE_NAME = "tasks.jsonl"


def load_tasks(path: StrPath) -> list[Task]:
    """The tasks of a file, or of a folder's `tasks.jsonl`. Their snapshots' paths are made absolute."""
    file = Path(path, FILE_NAME) if Path(path).is_dir() else Path(path)
    tasks = _tasks_in(json_rows(open_rows(file, "task file")), file)
    for ref in filter(None, (task.env for task in tasks)):
        require_harmless(ref)
    return tasks


def require_harmless(ref: EnvRef) -> None:
    """Refuses the gem-llm environments whose scorers may evaluate a reply here: a file may be a stranger's."""
    if ref.id.lower().startswith("gem:") and not ref.id.lower().startswith("gem:game:"):
        raise InputError(f"{ref.id} may run a reply as code, so no file may ask for it. Give the id to `weblica eval`.")


def read_stored_tasks(file: Path) -> list[Task]:
    """The tasks that a run has stored. Unlike a user's file, this one has no limit on its size."""
    return _tasks_in(json_rows(open_text(file, "task file", sys.maxsize), sys.maxsize), file)


def _tasks_in(rows: Iterable[tuple[int, Any]], file: Path) -> list[Task]:
    tasks = []
    lines: dict[str, int] = {}
    folder = file.absolute().parent
    for number, content in rows:
        task = task_from_json(content, f"{file}, line {number}", folder)
        if task.id in lines:
            raise InputError(f"{file}, line {number}: line {lines[task.id]} has the id {task.id!r} too. Change one.")
        lines[task.id] = number
        tasks.append(task)
    return tasks


def save_tasks(path: StrPath, tasks: Iterable[Task], *, private: bool = False) -> None:
    """Writes a task file, which appears whole or not at all. Only its owner can read a `private` one."""
    folder = Path(path).absolute().parent
    with replacing(Path(path)) as temporary, temporary.open("w", encoding="utf-8", errors="backslashreplace") as lines:
        if private:
            temporary.chmod(0o600)
        for task in tasks:
            lines.write(json.dumps(task_json(task, folder), ensure_ascii=False) + "\n")


def new_file(path: StrPath) -> Path:
    """Makes the folder for a new file, and refuses a name that is taken."""
    if os.path.lexists(path):
        raise InputError(f"{path} exists already. Remove it, or choose another name with -o.")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)


def task_json(task: Task, folder: Path) -> dict[str, Any]:
    """The task as a line of a file in `folder`, to which its snapshot's path is made relative."""
    content = {"version": _least_version(task), **task.model_dump(mode="json", exclude_defaults=True)}
    if task.checks:
        content["checks"] = [_check_json(check) for check in task.checks]
    if task.snapshot:
        content["snapshot"]["path"] = os.path.relpath(task.snapshot.path.resolve(), folder.resolve())
    return content


def task_from_json(content: Any, where: str, folder: Path) -> Task:
    """Validates one line of a task file in `folder`. `where` names the file and line in errors."""
    if isinstance(content, dict) and "instruction" not in content:
        misspelt = [name for name in content if nearest_name(name, ["instruction"])]
        require_keys(misspelt, ["instruction"], where)
    if not isinstance(content, dict) or "instruction" not in content:
        raise InputError(
            f"{where} is not a task: it has no instruction. Other formats need `weblica tasks import`. "
            "A file of questions needs math:, qa:, code: or terminal: before its name."
        )
    read_version(content.get("version"), TASKS_VERSION, where)
    try:
        task = Task.model_validate({name: value for name, value in content.items() if name != "version"})
    except ValidationError as error:
        raise InputError(f"{where}: {first_problem(error, Task)}. Mend it there.") from None
    if problem := expectation_problem(task.checks):
        raise InputError(f"{where}: {problem}. Mend it there.")
    if not task.snapshot:
        return task
    absolute = Path(os.path.normpath(folder.resolve() / task.snapshot.path))
    return task.model_copy(update={"snapshot": task.snapshot.model_copy(update={"path": absolute})})


def _least_version(task: Task) -> int:
    """A task that needs nothing of version 2 can be read by the first release."""
    checks = singles(task.checks)
    names_writes = any(
        isinstance(each, NothingElseCheck) or (isinstance(each, RequestCheck) and (each.count or each.redirects))
        for each in checks
    )
    return 2 if task.setup or task.proof or names_writes else 1


def _check_json(check: Check) -> dict[str, Any]:
    if isinstance(check, AnyCheck):
        return {"kind": check.kind, "of": [_check_json(single) for single in check.of]}
    return {"kind": check.kind, **check.model_dump(mode="json", exclude_defaults=True)}
