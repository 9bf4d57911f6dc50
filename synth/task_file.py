"""Brings the task file of a `synth` folder up to date, and keeps whatever the user has done to it."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from weblica.core.errors import InputError
from weblica.core.io.files import read_json, read_text, write_whole

TaskJson = dict[str, Any]

_MAX_BYTES = 4 << 30
_HASHES = TypeAdapter(dict[str, str])


class TaskFileUpdater:
    """Each task is put into the file once. `record` has the hash of each that was, by id.

    So a task that the user has removed stays out, and a line that they have changed or added is known as theirs.
    """

    def __init__(self, file: Path, record: Path) -> None:
        self._file, self._record = file, record

    def begin(self, sites: list[list[TaskJson]], was_killed: bool) -> None:
        """Takes the tasks of each site so far. A file that cannot be read is refused now, before any work."""
        present = {_id_of(line) for line in self._lines()}
        if self._record.exists():
            self._listed()
            return
        # A folder without a record had its whole file written at the end of each run that was not killed.
        listed = [site for site in sites if not was_killed or any(task["id"] in present for task in site)]
        self._record.parent.mkdir(exist_ok=True)
        self._note([task for site in listed for task in site])

    def update(self, tasks: list[TaskJson]) -> None:
        """Takes the tasks of all finished sites. Those of a site that is gone are dropped, unless they were edited."""
        lines, listed = self._lines(), self._listed()
        current = {task["id"] for task in tasks}
        if not self._file.exists() or list(map(_hash_of, lines)) == list(listed.values()):
            updated = list(map(_line, tasks))
        else:
            gone = {hash_ for id_, hash_ in listed.items() if id_ not in current}
            known = listed.keys() | set(map(_id_of, lines))
            updated = [line for line in lines if _hash_of(line) not in gone]
            updated += [_line(task) for task in tasks if task["id"] not in known]
        if updated != lines or not self._file.exists():
            text = "".join(f"{line}\n" for line in updated)
            write_whole(self._file.resolve(), text.encode(errors="backslashreplace"))
        self._note(tasks)

    def _lines(self) -> list[str]:
        text = read_text(self._file, "task file", _MAX_BYTES) if self._file.exists() else ""
        return text.removesuffix("\n").split("\n") if text else []

    def _listed(self) -> dict[str, str]:
        try:
            return _HASHES.validate_python(read_json(self._record, "list of tasks"))
        except ValidationError:
            raise InputError(f"{self._record} is damaged. Delete it.") from None

    def _note(self, tasks: list[TaskJson]) -> None:
        write_whole(self._record, json.dumps({task["id"]: _hash_of(_line(task)) for task in tasks}))


def _line(task: TaskJson) -> str:
    return json.dumps(task, ensure_ascii=False)


def _hash_of(line: str) -> str:
    return hashlib.sha256(line.strip().encode(errors="backslashreplace")).hexdigest()[:16]


def _id_of(line: str) -> str | None:
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        return str(json.loads(line)["id"])
    return None
