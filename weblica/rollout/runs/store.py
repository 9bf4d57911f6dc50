"""A run's folder: its settings, its tasks, its episodes in SQLite, and each screenshot once, by hash."""

import json
import re
import sqlite3
import threading
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, JsonValue, TypeAdapter, ValidationError

from weblica.core.episode import Episode
from weblica.core.errors import InputError, WeblicaError
from weblica.core.io.files import StrPath, write_whole
from weblica.core.io.job_folder import LOCK, JobFolder
from weblica.core.io.versions import read_versioned
from weblica.core.observation import Observation
from weblica.core.task import Task
from weblica.rollout.runs.limits import bounded_episode, bounded_texts
from weblica.rollout.runs.privacy import holds_private, keep_private
from weblica.tasks.files import read_stored_tasks, save_tasks

RUN_VERSION = 2
SETTINGS = "run.json"
MAX_RECORD_BYTES = 1 << 30
"""Of one episode, or of its pages, unpacked. Nothing within the bounds on a run's texts comes to more."""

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
_DAMAGE = (sqlite3.DatabaseError, zlib.error, ValueError, TypeError, RecursionError)
_CHUNK_BYTES = 1 << 20


class DamagedEpisode(InputError):
    """What it saw cannot be read. The run's other episodes may well be whole."""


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
    stand_ins: list[str] = Field([], exclude_if=lambda stand_ins: not stand_ins)
    """Those that its tasks have in the place of passwords."""
    any_password: bool = Field(False, exclude_if=lambda is_set: not is_set)
    """It was begun at version 1, where any password signed in. That still holds for episodes without stand-ins."""

    def step_cap(self, task: Task) -> int:
        return self.max_steps.get(task.band or "medium", task.step_cap)


class RunFolder(JobFolder):
    """The output folder of `weblica eval`."""

    kind = "a run"
    settings_name = SETTINGS

    def foreign_names(self, names: set[str]) -> set[str]:
        """A kill at the very start leaves the lock and the tasks, but no settings."""
        return names - {LOCK, "tasks"} if LOCK in names else names


class Run:
    """Use it as a context manager. It may be read while an evaluation adds to it."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        if not is_run(self.path):
            raise InputError(f"{path} is not a run. Give the folder that `weblica eval` made.")
        self.settings = read_versioned(
            self.path / SETTINGS, RunSettings, RUN_VERSION, "run's settings file", "Copy it again."
        )
        if self.settings.version == 1:
            self.settings = self.settings.model_copy(update={"version": RUN_VERSION, "any_password": True})
        self._turn = threading.RLock()
        with self._guarded():
            self._database = sqlite3.connect(self.path / "episodes.sqlite", timeout=60, check_same_thread=False)
            self._database.execute("pragma trusted_schema = off")
            self._database.execute("pragma synchronous = normal")
            # A record is replaced when it turns out to hold a secret.
            self._database.execute("pragma secure_delete = on")
            self._database.executescript(_SCHEMA)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._turn:
            self._database.close()

    @cached_property
    def tasks(self) -> dict[tuple[str, str], Task]:
        """By benchmark and id, as they were when the run began."""
        files = {name: _task_file(self.path, place) for place, name in enumerate(self.settings.benchmarks)}
        return {(name, task.id): task for name, file in files.items() for task in read_stored_tasks(file)}

    def task_of(self, episode: Episode) -> Task:
        if not (task := self.tasks.get((episode.benchmark, episode.task_id))):
            raise InputError(f"{self.path} is damaged: it lacks the task {episode.task_id}. Copy it again.")
        return task

    def episodes(self) -> list[Episode]:
        """In the order of the tasks, however they came in. A damaged one is left out, with a warning."""
        found, damaged = [], []
        with self._guarded():
            for task_id, record in self._database.execute("select task_id, record from episodes"):
                try:
                    found.append(Episode.model_validate(_unpacked(record)))
                except _DAMAGE:
                    damaged.append(task_id)
        if damaged:
            warnings.warn(
                f"{self.path} has damaged episodes, which are left out: {len(damaged)}, such as of {damaged[0]!r:.80}. "
                "The command that made the run plays them again.",
                stacklevel=2,
            )
        places = {key: place for place, key in enumerate(self.tasks)}
        return sorted(found, key=lambda episode: (places.get(episode.key[:2], -1), episode.attempt))

    def screen_path(self, hash_: str) -> Path:
        if not re.fullmatch(r"[0-9a-f]{32}", hash_):
            raise InputError(f"{self.path} is damaged: {hash_!r:.40} is no screen's hash. Copy it again.")
        return self.path / "screens" / hash_[:2] / f"{hash_}.png"

    def stored_observations(self, episode: Episode) -> list[Observation]:
        """One for each screen. Those of a snapshot have no text or marks; `rerunning.observations` gives them."""
        words = self._stored_words(episode)
        if words and words[0].is_text:
            return words
        words = words or [Observation(b"", screen.url, screen.title, "") for screen in episode.screens]
        try:
            pictures = [self.screen_path(screen.hash).read_bytes() for screen in episode.screens]
        except FileNotFoundError as error:
            raise DamagedEpisode(f"{error.filename} is missing. Copy the run again, with its screens.") from None
        return [replace(seen, screenshot=png) for seen, png in zip(words, pictures, strict=False)]

    def _stored_words(self, episode: Episode) -> list[Observation]:
        with self._guarded():
            query = "select record from pages where (benchmark, task_id, attempt) = (?, ?, ?)"
            row = self._database.execute(query, episode.key).fetchone()
        try:
            return _PAGES.validate_python(_unpacked(row[0])) if row else []
        except _DAMAGE:
            raise DamagedEpisode(f"The pages of {episode.task_id} in {self.path} are damaged. Copy it again.") from None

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
        if holds_private(task for tasks in benchmarks.values() for task in tasks):
            path.chmod(0o700)
        (path / "tasks").mkdir(exist_ok=True)
        for place, name in enumerate(settings.benchmarks):
            save_tasks(_task_file(path, place), benchmarks[name])
        _save_settings(path, settings)
        return cls(path)

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if not self.path.stat().st_mode & 0o077:  # so that a file which is moved out of the folder stays private
            keep_private(self.path)

    def change_tasks(self, changed: Mapping[tuple[str, str], Task]) -> None:
        self.tasks.update(changed)
        for name in {benchmark for benchmark, _ in changed}:
            tasks = [task for (benchmark, _), task in self.tasks.items() if benchmark == name]
            save_tasks(_task_file(self.path, self.settings.benchmarks.index(name)), tasks)

    def change_settings(self, **changes: Any) -> None:
        self.settings = self.settings.model_copy(update=changes)
        _save_settings(self.path, self.settings)

    def add(self, episode: Episode, seen: Sequence[Observation] = ()) -> None:
        """It takes the place of an earlier one with its key. The screens come first, so that none is ever lacking.

        What a live page or a text environment said in words is kept too. A snapshot can say it again, so its
        words are kept only where they must stand in for a picture.
        """
        for screen, observation in zip(episode.screens, seen, strict=False):
            if not observation.is_text and not (path := self.screen_path(screen.hash)).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                write_whole(path, observation.screenshot)
        with self._guarded(), self._database as database:
            database.execute(_PUT, _row(episode))
            if seen and (not episode.digest or any(screen.withheld for screen in episode.screens)):
                words = [replace(observation, choices=(), screenshot=b"") for observation in seen]
                record = _packed(bounded_texts(_PAGES.dump_python(words, mode="json")))
                database.execute("replace into pages values (?, ?, ?, ?)", (*episode.key, record))
            elif seen:
                database.execute("delete from pages where (benchmark, task_id, attempt) = (?, ?, ?)", episode.key)

    def stored_words(self, episode: Episode) -> list[Observation]:
        """Its observations without their screenshots, if the run has them."""
        with suppress(DamagedEpisode):
            return self._stored_words(episode)
        return []

    def remove_screens(self, hashes: Iterable[str]) -> None:
        for hash_ in hashes:
            self.screen_path(hash_).unlink(missing_ok=True)

    def revise(self, episodes: Sequence[Episode]) -> None:
        """Replaces stored episodes, all of them or none."""
        with self._guarded(), self._database as database:
            database.executemany(_PUT, map(_row, episodes))


def is_run(path: Path) -> bool:
    return RunFolder(path).is_begun


def is_private(run: Run) -> bool:
    """Whether whatever is made of it is for its owner alone."""
    return not run.path.stat().st_mode & 0o077 or holds_private(run.tasks.values())


def _task_file(folder: Path, place: int) -> Path:
    return folder / "tasks" / f"{place}.jsonl"


def _save_settings(folder: Path, settings: RunSettings) -> None:
    write_whole(folder / SETTINGS, settings.model_dump_json(indent=2) + "\n")


def _row(episode: Episode) -> tuple[object, ...]:
    record = _packed(bounded_episode(episode))
    return *episode.key, episode.verdict.outcome, episode.ending, len(episode.turns), record


def _packed(content: Any) -> bytes:
    return zlib.compress(json.dumps(content, separators=(",", ":")).encode(), 9)


def _unpacked(record: bytes) -> Any:
    """It is measured first, so that a stranger's record cannot fill the memory."""
    stream, size, rest = zlib.decompressobj(), 0, record
    while rest and not stream.eof:
        size += len(stream.decompress(rest, max(_CHUNK_BYTES, len(record))))
        rest = stream.unconsumed_tail
        if size > MAX_RECORD_BYTES:
            raise ValueError("it is too large")
    return json.loads(zlib.decompress(record))
