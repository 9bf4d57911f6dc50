"""The folder of a `synth` run: its snapshots, its task file, and the notes from which it resumes."""

import filecmp
import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self

from PIL import Image
from pydantic import BaseModel, ValidationError

from weblica.core.errors import InputError
from weblica.core.io.files import fresh_path, read_json, write_whole
from weblica.core.io.job_folder import JobFolder
from weblica.core.io.versions import read_versioned
from weblica.core.task import Task
from weblica.synth.task_file import TaskFileUpdater
from weblica.synth.writers.description.rewrite import is_small_model
from weblica.tasks.files import FILE_NAME, task_from_json

FOLDER_VERSION = 1

WriterName = Literal["code", "description", "generator"]


class SynthSettings(BaseModel):
    """What a run's sites depend on. It resumes only under the same."""

    version: int = FOLDER_VERSION
    skills: list[str]
    seed: int
    writer: WriterName
    model: str | None = None
    like: str | None = None
    """A snapshot's digest."""

    @property
    def method(self) -> str:
        if self.writer == "description" and is_small_model(self.model or ""):
            return f"{self.model} is small, so it only rewrites names and some copy of the generator's sites"
        return {
            "code": f"{self.model} writes the sites' code",
            "description": f"{self.model} describes the sites, and the kit builds them",
            "generator": "No model is used: a seeded generator describes the sites, and the kit builds them",
        }[self.writer]


class Rejected(BaseModel):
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
    """Its file's name. A site that was given up has none, and a `failure`."""
    failure: str | None = None
    tries: int = 0
    restarts: int = 0
    """How many earlier runs gave it up."""
    tasks: list[dict[str, Any]] = []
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
    def working(cls, path: Path, settings: SynthSettings) -> Iterator[Self]:
        """However the block ends, the task file has then been given the tasks of every finished site."""
        folder = cls(path)
        with folder.claim():
            if folder.is_begun:
                folder._refuse_other(settings)
            if not folder.is_begun or folder.settings != settings:
                write_whole(folder.settings_file, settings.model_dump_json(indent=2).encode())
            listing = TaskFileUpdater(folder.task_file, path / "sites" / "listed.json")
            listing.begin([note.tasks for note in folder._all_notes()], was_killed=folder.scratch.exists())
            folder.scratch.mkdir(parents=True, exist_ok=True)
            try:
                yield folder
            finally:
                shutil.rmtree(folder.scratch, ignore_errors=True)
                listing.update([task for note in folder.notes() for task in note.tasks])

    @property
    def settings(self) -> SynthSettings:
        remedy = "Choose another folder."
        return read_versioned(self.settings_file, SynthSettings, FOLDER_VERSION, "settings file", remedy)

    def notes(self) -> list[SiteNote]:
        """In order. A site whose snapshot is gone counts as not made."""
        return [note for note in self._all_notes() if not note.snapshot or (self.path / note.snapshot).is_file()]

    def tasks_of(self, note: SiteNote) -> list[Task]:
        return [task_from_json(task, str(self._beside(note, ".json")), self.path) for task in note.tasks]

    def picture_of(self, note: SiteNote) -> Path:
        return self._beside(note, ".jpg")

    def name_for(self, snapshot: Path, stem: str) -> str:
        """A file that has this name stays, unless it is the same snapshot, which a killed run left without its note."""
        wanted = self.path / f"{stem}.wacz"
        if wanted.is_file() and filecmp.cmp(wanted, snapshot, shallow=False):
            return wanted.name
        return fresh_path(str(self.path / stem), ".wacz").name

    def keep(self, note: SiteNote, snapshot: Path | None = None, screen: bytes | None = None) -> None:
        """The note comes last, since it marks the site as finished."""
        if screen:
            Image.open(io.BytesIO(screen)).convert("RGB").save(picture := io.BytesIO(), "JPEG", quality=80)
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
        """Until there is a site, a mistake such as a wrong model's name can be put right."""
        changed = [(name, old) for name, old in self.settings if old != getattr(settings, name)]
        if changed and any(note.snapshot for note in self.notes()):
            name, old = changed[0]
            was = f"no --{name}" if old is None else f"--{name} {','.join(old) if isinstance(old, list) else old}"
            self.refuse_change(f"with {was}")

    def _beside(self, note: SiteNote, suffix: str) -> Path:
        return self.path / "sites" / f"{note.number:04}{suffix}"
