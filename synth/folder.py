"""The folder of a `synth` run: its snapshots, its task file, and the notes from which it resumes."""

import filecmp
import hashlib
import io
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from PIL import Image
from pydantic import BaseModel, TypeAdapter, ValidationError

from weblica.core.errors import InputError
from weblica.core.io.files import fresh_path, read_json, read_text, write_whole
from weblica.core.io.job_folder import JobFolder
from weblica.core.io.versions import read_versioned
from weblica.core.task import Task
from weblica.synth.writers.description.write import is_small_model
from weblica.tasks.files import FILE_NAME, task_from_json

FOLDER_VERSION = 1

WriterName = Literal["code", "description", "generator"]
TaskJson = dict[str, Any]

_MAX_TASK_FILE_BYTES = 4 << 30


class SynthSettings(BaseModel):
    """What a run's sites depend on. A run resumes only with the same settings."""

    version: int = FOLDER_VERSION
    skills: list[str]
    seed: int
    writer: WriterName
    model: str | None = None
    like: str | None = None
    """The digest of the snapshot that the sites are to resemble."""

    @property
    def method(self) -> str:
        """A sentence for the user on who writes the sites."""
        if self.writer == "description" and is_small_model(self.model or ""):
            return f"{self.model} is small, so it only rewrites names and some copy of the generator's sites"
        return {
            "code": f"{self.model} writes the sites' code",
            "description": f"{self.model} describes the sites, and the kit builds them",
            "generator": "No model is used: a seeded generator describes the sites, and the kit builds them",
        }[self.writer]


class Rejected(BaseModel):
    """A draft that failed its proof, and why."""

    instruction: str
    reason: str
    detail: str


class SiteNote(BaseModel):
    """How one site turned out."""

    number: int
    skills: list[str]
    name: str = ""
    category: str = ""
    style: str = ""
    snapshot: str | None = None
    """The name of its snapshot's file. A site that was given up has a `failure` instead."""
    failure: str | None = None
    tries: int = 0
    restarts: int = 0
    """How many earlier runs gave it up."""
    tasks: list[TaskJson] = []
    rejected: list[Rejected] = []
    faults: list[str] = []


class SiteFolder(JobFolder):
    """The output folder of `weblica synth`."""

    kind = "a folder of synthesized sites"
    settings_name = "synth.json"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.task_file = path / FILE_NAME
        self.scratch = path / "sites" / "unfinished"

    def foreign_names(self, names: set[str]) -> set[str]:
        """Other files may share the folder, since none of them is ever replaced."""
        return names & {FILE_NAME, "sites"}

    @classmethod
    @contextmanager
    def claimed_for_run(cls, path: Path, settings: SynthSettings) -> Iterator[Self]:
        """Claims the folder for a run. However the block ends, the task file gets every finished site's tasks."""
        folder = cls(path)
        with folder.claim():
            if folder.is_begun:
                folder._refuse_other(settings)
            if not folder.is_begun or folder.settings != settings:
                write_whole(folder.settings_file, settings.model_dump_json(indent=2).encode())
            updater = TaskFileUpdater(folder.task_file, path / "sites" / "listed.json")
            updater.begin([note.tasks for note in folder._all_notes()], was_killed=folder.scratch.exists())
            folder.scratch.mkdir(parents=True, exist_ok=True)
            try:
                yield folder
            finally:
                shutil.rmtree(folder.scratch, ignore_errors=True)
                updater.update([task for note in folder.notes() for task in note.tasks])

    @property
    def settings(self) -> SynthSettings:
        remedy = "Choose another folder."
        return read_versioned(self.settings_file, SynthSettings, FOLDER_VERSION, "settings file", remedy)

    def notes(self) -> list[SiteNote]:
        """The sites' notes, in order. A site whose snapshot is gone counts as not made."""
        return [note for note in self._all_notes() if not note.snapshot or (self.path / note.snapshot).is_file()]

    def tasks_of(self, note: SiteNote) -> list[Task]:
        return [task_from_json(task, str(self._beside(note, ".json")), self.path) for task in note.tasks]

    def picture_of(self, note: SiteNote) -> Path:
        return self._beside(note, ".jpg")

    def name_for(self, snapshot: Path, stem: str) -> str:
        """A free file name for the snapshot, or that of an equal one which a killed run left without its note."""
        wanted = self.path / f"{stem}.wacz"
        if wanted.is_file() and filecmp.cmp(wanted, snapshot, shallow=False):
            return wanted.name
        return fresh_path(str(self.path / stem), ".wacz").name

    def store(self, note: SiteNote, snapshot: Path | None = None, screen: bytes | None = None) -> None:
        """Stores a site. Its note is written last, since that marks the site as finished."""
        if screen:
            picture = io.BytesIO()
            Image.open(io.BytesIO(screen)).convert("RGB").save(picture, "JPEG", quality=80)
            write_whole(self.picture_of(note), picture.getvalue())
        if snapshot and note.snapshot:
            os.replace(snapshot, self.path / note.snapshot)
        write_whole(self._beside(note, ".json"), note.model_dump_json(exclude_defaults=True).encode())

    def _all_notes(self) -> list[SiteNote]:
        notes = []
        for path in self.path.glob("sites/[0-9]*.json"):
            try:
                notes.append(SiteNote.model_validate(read_json(path, "note")))
            except ValidationError:
                raise InputError(f"{path} is damaged. Delete it, and its site is made again.") from None
        return sorted(notes, key=lambda note: note.number)

    def _refuse_other(self, settings: SynthSettings) -> None:
        """Refuses changed settings once there is a site. Until then, a mistake such as a model's name can be mended."""
        changed = [(name, old) for name, old in self.settings if old != getattr(settings, name)]
        if changed and any(note.snapshot for note in self.notes()):
            name, old = changed[0]
            value = ",".join(old) if isinstance(old, list) else old
            self.refuse_change(f"with no --{name}" if old is None else f"with --{name} {value}")

    def _beside(self, note: SiteNote, suffix: str) -> Path:
        return self.path / "sites" / f"{note.number:04}{suffix}"


@dataclass
class TaskFileUpdater:
    """Brings a folder's task file up to date, and keeps whatever the user has done to it.

    Each task is put into the file once, and `record` holds the hash of its line, by id. So a task that the user has
    removed stays out, and a line that they have changed or added is known as theirs.
    """

    file: Path
    record: Path

    def begin(self, sites: list[list[TaskJson]], was_killed: bool) -> None:
        """Takes the tasks of each site so far. A file that cannot be read is refused now, before any work."""
        present = {_id_of(line) for line in self._lines()}
        if self.record.exists():
            self._listed()
            return
        # A folder without a record had its whole file written at the end of each run that was not killed.
        listed = [site for site in sites if not was_killed or any(task["id"] in present for task in site)]
        self.record.parent.mkdir(exist_ok=True)
        self._note([task for site in listed for task in site])

    def update(self, tasks: list[TaskJson]) -> None:
        """Takes the tasks of all finished sites. Those of a site that is gone are dropped, unless they were edited."""
        lines = self._lines()
        listed = self._listed()
        current = {task["id"] for task in tasks}
        if not self.file.exists() or list(map(_hash_of, lines)) == list(listed.values()):
            updated = list(map(_line, tasks))
        else:
            gone = {hash_ for id_, hash_ in listed.items() if id_ not in current}
            known = listed.keys() | set(map(_id_of, lines))
            updated = [line for line in lines if _hash_of(line) not in gone]
            updated += [_line(task) for task in tasks if task["id"] not in known]
        if updated != lines or not self.file.exists():
            text = "".join(f"{line}\n" for line in updated)
            write_whole(self.file.resolve(), text.encode(errors="backslashreplace"))
        self._note(tasks)

    def _lines(self) -> list[str]:
        text = read_text(self.file, "task file", _MAX_TASK_FILE_BYTES) if self.file.exists() else ""
        return text.removesuffix("\n").split("\n") if text else []

    def _listed(self) -> dict[str, str]:
        try:
            return TypeAdapter(dict[str, str]).validate_python(read_json(self.record, "list of tasks"))
        except ValidationError:
            raise InputError(f"{self.record} is damaged. Delete it.") from None

    def _note(self, tasks: list[TaskJson]) -> None:
        write_whole(self.record, json.dumps({task["id"]: _hash_of(_line(task)) for task in tasks}))


def _line(task: TaskJson) -> str:
    return json.dumps(task, ensure_ascii=False)


def _hash_of(line: str) -> str:
    return hashlib.sha256(line.strip().encode(errors="backslashreplace")).hexdigest()[:16]


def _id_of(line: str) -> str | None:
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        return str(json.loads(line)["id"])
    return None
