"""A run's folder: its settings, its tasks, its episodes in SQLite, and each screenshot once, by hash."""

import json
import re
import sqlite3
import threading
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, JsonValue, TypeAdapter, ValidationError

from weblica.core.episode import Episode
from weblica.core.errors import InputError, WeblicaError
from weblica.core.files import MAX_TEXT_BYTES, StrPath, read_json, write_whole
from weblica.core.observation import Observation
from weblica.core.task import Task
from weblica.tasks.files import read_tasks, save_tasks

RUN_VERSION = 1
SETTINGS = "run.json"

_SCHEMA = """
create table if not exists episodes (
    benchmark text, task_id text, attempt integer, outcome text, ending text, steps integer, record blob,
    primary key (benchmark, task_id, attempt)
);
create table if not exists pages (
    benchmark text, task_id text, attempt integer, record blob, primary key (benchmark, task_id, attempt)
);
"""
_PUT = "replace into episodes values (?, ?, ?, ?, ?, ?, ?)"
_PAGES = TypeAdapter(list[Observation])
_DAMAGE = (sqlite3.DatabaseError, zlib.error, ValueError, TypeError)


class RunSettings(BaseModel):
    version: int = RUN_VERSION
    benchmarks: list[str]
    policy: dict[str, Any]
    """Its `name`, and whatever else decides how it acts."""
    judge: str | None = None
    attempts: int = Field(1, ge=1)
    max_steps: dict[str, int] = {}
    """By band of difficulty, where the task's own cap is not to hold."""
    seed: int = 0
    options: dict[str, JsonValue] = {}
    """The environment's, such as `allow_writes`."""
    fingerprint: dict[str, str] = {}
    """The browser and the fonts."""

    def step_cap(self, task: Task) -> int:
        return self.max_steps.get(task.band or "medium", task.step_cap)


class Run:
    """Use it as a context manager. It may be read while an evaluation adds to it."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        if not is_run(self.path):
            raise InputError(f"{path} is not a run. Give the folder that `weblica eval` made.")
        content = read_json(self.path / SETTINGS, "run's settings")
        if isinstance(content, dict) and content.get("version", RUN_VERSION) != RUN_VERSION:
            raise InputError(f"{path} has a version that this Weblica does not read. Upgrade Weblica.")
        self._turn = threading.RLock()
        with self._guarded():
            self.settings = RunSettings.model_validate(content)
            self._database = sqlite3.connect(self.path / "episodes.sqlite", timeout=60, check_same_thread=False)
            self._database.execute("pragma trusted_schema = off")
            self._database.execute("pragma synchronous = normal")
            self._database.executescript(_SCHEMA)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._turn:
            self._database.close()

    @cached_property
    def tasks(self) -> dict[tuple[str, str], Task]:
        """By benchmark and id, as they were when the run began."""
        names = enumerate(self.settings.benchmarks)
        return {(name, task.id): task for place, name in names for task in read_tasks(_task_file(self.path, place))}

    def task_of(self, episode: Episode) -> Task:
        if not (task := self.tasks.get((episode.benchmark, episode.task_id))):
            raise InputError(f"{self.path} is damaged: it lacks the task {episode.task_id}. Copy it again.")
        return task

    def episodes(self) -> list[Episode]:
        """In the order of the tasks, however they came in."""
        with self._guarded():
            found = [Episode.model_validate(json.loads(_unpacked(row[0]))) for row in self._records("episodes")]
        places = {key: place for place, key in enumerate(self.tasks)}
        return sorted(found, key=lambda episode: (places.get(episode.key[:2], -1), episode.attempt))

    def screen_path(self, hash_: str) -> Path:
        if not re.fullmatch(r"[0-9a-f]{32}", hash_):
            raise InputError(f"{self.path} is damaged: {hash_!r:.40} is no screen's hash. Copy it again.")
        return self.path / "screens" / hash_[:2] / f"{hash_}.png"

    def stored_observations(self, episode: Episode) -> list[Observation]:
        """One for each screen. Those of a snapshot have no text or marks; `rerunning.observations` gives them."""
        with self._guarded():
            rows = self._records("pages", "where (benchmark, task_id, attempt) = (?, ?, ?)", *episode.key)
            words = _PAGES.validate_python(json.loads(_unpacked(rows[0][0]))) if rows else None
        if words and words[0].is_text:
            return words
        words = words or [Observation(b"", screen.url, screen.title, "") for screen in episode.screens]
        try:
            pictures = [self.screen_path(screen.hash).read_bytes() for screen in episode.screens]
        except FileNotFoundError as error:
            raise InputError(f"{error.filename} is missing. Copy the run again, with its screens.") from None
        return [replace(seen, screenshot=png) for seen, png in zip(words, pictures, strict=False)]

    def _records(self, table: str, clause: str = "", *values: object) -> list[tuple[bytes]]:
        return self._database.execute(f"select record from {table} {clause}", values).fetchall()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._turn:
                yield
        except sqlite3.OperationalError as error:
            raise WeblicaError(f"Cannot use the episodes in {self.path}: {error}. Mend that and try again.") from None
        except (*_DAMAGE, ValidationError):
            raise InputError(f"{self.path} is damaged. Copy it again.") from None


class WritableRun(Run):
    """Only Weblica's own jobs change a run, so this is no part of the public interface."""

    @classmethod
    def create(cls, path: Path, settings: RunSettings, benchmarks: Mapping[str, Sequence[Task]]) -> Self:
        """The settings come last, since they mark the folder as a run."""
        (path / "tasks").mkdir(exist_ok=True)
        for place, name in enumerate(settings.benchmarks):
            save_tasks(_task_file(path, place), benchmarks[name])
        _save_settings(path, settings)
        return cls(path)

    def change_settings(self, **changes: Any) -> None:
        self.settings = self.settings.model_copy(update=changes)
        _save_settings(self.path, self.settings)

    def add(self, episode: Episode, seen: Sequence[Observation] = ()) -> None:
        """It takes the place of an earlier one with its key. The screens come first, so that none is ever lacking.

        What a live page or a text environment said in words is kept too. A snapshot can say it again.
        """
        for screen, observation in zip(episode.screens, seen, strict=False):
            if not observation.is_text and not (path := self.screen_path(screen.hash)).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                write_whole(path, observation.screenshot)
        with self._guarded(), self._database as database:
            database.execute(_PUT, _row(episode))
            if seen and not episode.digest:
                words = [replace(observation, choices=(), screenshot=b"") for observation in seen]
                record = _packed(_PAGES.dump_python(words, mode="json"))
                database.execute("replace into pages values (?, ?, ?, ?)", (*episode.key, record))

    def revise(self, episodes: Sequence[Episode]) -> None:
        """Replaces stored episodes, all of them or none."""
        with self._guarded(), self._database as database:
            database.executemany(_PUT, map(_row, episodes))


def is_run(path: Path) -> bool:
    return (path / SETTINGS).is_file()


def _task_file(folder: Path, place: int) -> Path:
    return folder / "tasks" / f"{place}.jsonl"


def _save_settings(folder: Path, settings: RunSettings) -> None:
    write_whole(folder / SETTINGS, settings.model_dump_json(indent=2) + "\n")


def _row(episode: Episode) -> tuple[object, ...]:
    record = _packed(episode.model_dump(mode="json", exclude_defaults=True))
    return *episode.key, episode.verdict.outcome, episode.ending, len(episode.turns), record


def _packed(content: Any) -> bytes:
    return zlib.compress(json.dumps(content, separators=(",", ":")).encode(), 9)


def _unpacked(record: bytes) -> bytes:
    return zlib.decompressobj().decompress(record, MAX_TEXT_BYTES)
