"""The progress of a job that makes a task file: a hidden folder beside that file, with a file for each work item."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel, JsonValue

from weblica.core.errors import InputError
from weblica.core.io.files import write_whole
from weblica.core.io.job_folder import lock_folder
from weblica.core.io.versions import read_versioned
from weblica.core.task import Task
from weblica.tasks.files import load_tasks, save_tasks, task_from_json, task_json

PROGRESS_VERSION = 1

_RUNNING = ".running"
"""While this is in the folder, the task file may lack tasks that are finished."""


@dataclass(frozen=True)
class Drop:
    """Something that a job left out, and why."""

    what: str
    reason: str
    detail: str = ""


@dataclass(frozen=True)
class ProgressEntry:
    """The result of one work item."""

    kept: Task | None = None
    drafts: tuple[Task, ...] = ()
    """Tasks that are yet to be tried."""
    drops: tuple[Drop, ...] = ()
    stamp: str = ""
    """A hash of the item's inputs. The work is done again when that changes."""


class _ProgressFile(BaseModel):
    name: str
    stamp: str
    kept: dict[str, JsonValue] | None
    drafts: list[dict[str, JsonValue]]
    drops: tuple[Drop, ...]


def stamp_of(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:16]


class ProgressStore:
    """A job's finished entries, from which it writes the task file. With `private`, only the owner can read that."""

    def __init__(self, file: Path, private: bool = False) -> None:
        self._private = private
        self.file = file
        self._base = file.absolute().parent
        self._folder = _folder_of(file)
        self.entries = dict(map(self._read, sorted(self._folder.glob("*.json"))))

    @classmethod
    @contextmanager
    def opened(cls, file: Path, private: bool = False) -> Iterator[Self]:
        """Locks the store, and writes the task file on entry and on exit. Refuses a file whose edits would be lost."""
        folder = _folder_of(file)
        if file.is_dir() or (file.exists() and not folder.is_dir()):
            raise InputError(f"{file} exists, and was not made by this command. Choose another place with -o.")
        with lock_folder(folder, private=True, output=file):  # its stamps are hashes of tasks, which may hold passwords
            store = cls(file, private)
            running = folder / _RUNNING
            if file.exists():
                store._require_unedited(was_killed=running.exists())
            running.touch()
            store.save()
            try:
                yield store
            finally:
                store.save()
                running.unlink()

    @property
    def tasks(self) -> list[Task]:
        """The kept tasks, sorted by id."""
        return sorted((entry.kept for entry in self.entries.values() if entry.kept), key=lambda task: task.id)

    def save(self) -> None:
        save_tasks(self.file, self.tasks)
        if self._private:
            self.file.chmod(0o600)

    def add(self, name: str, entry: ProgressEntry) -> None:
        stored = {
            "version": PROGRESS_VERSION,
            "name": name,
            "stamp": entry.stamp,
            "kept": entry.kept and task_json(entry.kept, self._base),
            "drafts": [task_json(draft, self._base) for draft in entry.drafts],
            "drops": list(map(asdict, entry.drops)),
        }
        write_whole(self._folder / f"{stamp_of(name)}.json", json.dumps(stored) + "\n")
        earlier = self.entries.get(name)
        self.entries[name] = entry
        if earlier and earlier.kept:  # or after a kill, the file's older task would look like an edit
            self.save()

    def _require_unedited(self, was_killed: bool) -> None:
        kept = {task.id: task for task in self.tasks}
        listed = load_tasks(self.file)
        if odd := [task for task in listed if kept.get(task.id) != task]:
            raise InputError(f"The task {odd[0].id} in {self.file} has been edited. Rename the file, then go on.")
        if not was_killed and (gone := kept.keys() - {task.id for task in listed}):
            raise InputError(
                f"The task {min(gone)} was removed from {self.file}, and would come back. Rename the file, then go on."
            )

    def _read(self, path: Path) -> tuple[str, ProgressEntry]:
        remedy = "Delete it, and that piece of work is done again."
        stored = read_versioned(path, _ProgressFile, PROGRESS_VERSION, "note of progress", remedy)
        kept = task_from_json(stored.kept, str(path), self._base) if stored.kept else None
        drafts = tuple(task_from_json(draft, str(path), self._base) for draft in stored.drafts)
        return stored.name, ProgressEntry(kept, drafts, stored.drops, stored.stamp)


def _folder_of(file: Path) -> Path:
    return file.parent / f".{file.name}.progress"
