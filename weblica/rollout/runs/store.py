"""The run store: a folder with a run's settings, its tasks, its episodes in SQLite, and its screenshots by hash.

Long texts are cut as they are stored, so that no page and no reply can make an episode too large to read back.
"""

import json
import re
import sqlite3
import threading
import warnings
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, JsonValue, TypeAdapter

from weblica.core.episode import Episode, Screen
from weblica.core.errors import InputError, WeblicaError
from weblica.core.io.documents import map_texts, texts_in
from weblica.core.io.files import StrPath, write_whole
from weblica.core.io.job_folder import LOCK, JobFolder
from weblica.core.io.versions import read_versioned
from weblica.core.observation import Observation
from weblica.core.task import SnapshotRef, Task
from weblica.judge.evidence import fair_share
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_referred
from weblica.tasks.files import read_stored_tasks, save_tasks

RUN_VERSION = 2
SETTINGS = "run.json"
MAX_RECORD_BYTES = 1 << 30
"""The most that one episode, or its pages, may unpack to. A record within the bounds below is always smaller."""

_SETUP = """
pragma trusted_schema = off;
pragma synchronous = normal;
pragma secure_delete = on;  -- a record is replaced when it turns out to hold a secret
create table if not exists episodes (
    benchmark text, task_id text, attempt integer, outcome text, ending text, steps integer, record blob,
    primary key (benchmark, task_id, attempt)
);
create table if not exists pages (
    benchmark text, task_id text, attempt integer, record blob, primary key (benchmark, task_id, attempt)
);
"""
_BY_KEY = "(benchmark, task_id, attempt) = (?, ?, ?)"
_PAGES = TypeAdapter(list[Observation])
_DAMAGE = (sqlite3.DatabaseError, zlib.error, ValueError, TypeError, RecursionError)
_CHUNK_BYTES = 1 << 20
LONGEST_TEXT = 1_000_000
ALL_TEXTS = 16_000_000
"""The most characters in an episode's pages, and again in its replies, reasoning and tool output."""
ALL_ACTIONS = 64_000_000
LONGEST_URL = 2000

_LONGEST_TITLE = 200
_LONGEST_REQUEST = 160
_NEVER_CUT = 1000
"""No text is cut below this length, so ids and the names of actions stay whole."""


class DamagedEpisode(InputError):
    """One episode's observations cannot be read. The run's other episodes may well be whole."""


class RunSettings(BaseModel):
    """The content of `run.json`: how the run's episodes were played and judged."""

    version: int = RUN_VERSION
    benchmarks: list[str]
    policy: dict[str, Any]
    """The policy's `name`, and whatever else decides how it acts."""
    judge: str | None = None
    attempts: int = Field(1, ge=1)
    max_steps: dict[str, int] = {}
    """Step caps by band of difficulty. They override the tasks' own."""
    seed: int = 0
    options: dict[str, JsonValue] = {}
    """The environment's options, such as `allow_writes`."""
    fingerprint: dict[str, str] = {}
    """The browser and the fonts."""
    stand_ins: list[str] = Field([], exclude_if=lambda stand_ins: not stand_ins)
    """The stand-ins that replace passwords in the stored tasks."""
    any_password: bool = Field(False, exclude_if=lambda is_set: not is_set)
    """The run began at version 1, where any password signed in. That still holds for episodes without stand-ins."""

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
    """A stored run, opened for reading, even while an evaluation adds to it. Use it as a context manager."""

    def __init__(self, path: StrPath) -> None:
        from sqlite_utils.db import Database, Table  # slow to load: it imports numpy and pandas if they are installed

        self.path = Path(path)
        if not is_run(self.path):
            raise InputError(f"{path} is not a run. Give the folder that `weblica eval` made.")
        self.settings = read_versioned(
            self.path / SETTINGS, RunSettings, RUN_VERSION, "run's settings file", "Copy it again."
        )
        if self.settings.version == 1:
            self.settings = self.settings.model_copy(update={"version": RUN_VERSION, "any_password": True})
        self._lock = threading.RLock()
        with self._guarded():
            connection = sqlite3.connect(self.path / "episodes.sqlite", timeout=60, check_same_thread=False)
            self._database = Database(connection, execute_plugins=False, recursive_triggers=False)
            self._database.executescript(_SETUP)
        self._episodes = Table(self._database, "episodes")
        self._pages = Table(self._database, "pages")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._database.close()

    @cached_property
    def tasks(self) -> dict[tuple[str, str], Task]:
        """The tasks by benchmark and id, as they were when the run began."""
        files = {name: _task_file(self.path, index) for index, name in enumerate(self.settings.benchmarks)}
        return {(name, task.id): task for name, file in files.items() for task in read_stored_tasks(file)}

    def task_of(self, episode: Episode) -> Task:
        if not (task := self.tasks.get((episode.benchmark, episode.task_id))):
            raise InputError(f"{self.path} is damaged: it lacks the task {episode.task_id}. Copy it again.")
        return task

    def episodes(self) -> list[Episode]:
        """All episodes, in the order of their tasks and attempts. A damaged one is left out, with a warning."""
        found, damaged = [], []
        with self._guarded():
            for row in self._episodes.rows_where(select="task_id, record"):
                try:
                    found.append(Episode.model_validate(_unpack(row["record"])))
                except _DAMAGE:
                    damaged.append(row["task_id"])
        if damaged:
            warnings.warn(
                f"{self.path} has damaged episodes, which are left out: {len(damaged)}, such as of {damaged[0]!r:.80}. "
                "The command that made the run plays them again.",
                stacklevel=2,
            )
        task_order = {key: index for index, key in enumerate(self.tasks)}
        return sorted(found, key=lambda episode: (task_order.get(episode.key[:2], -1), episode.attempt))

    def screen_path(self, hash_: str) -> Path:
        if not re.fullmatch(r"[0-9a-f]{32}", hash_):
            raise InputError(f"{self.path} is damaged: {hash_!r:.40} is no screen's hash. Copy it again.")
        return self.path / "screens" / hash_[:2] / f"{hash_}.png"

    def stored_observations(self, episode: Episode) -> list[Observation]:
        """One observation for each screen. On a snapshot they lack text and marks, which `rerun.observations` adds."""
        pages = self._read_pages(episode)
        if pages and pages[0].is_text:
            return pages
        pages = pages or [Observation(b"", screen.url, screen.title, "") for screen in episode.screens]
        try:
            screenshots = [self.screen_path(screen.hash).read_bytes() for screen in episode.screens]
        except FileNotFoundError as error:
            raise DamagedEpisode(f"{error.filename} is missing. Copy the run again, with its screens.") from None
        return [replace(page, screenshot=png) for page, png in zip(pages, screenshots, strict=False)]

    def _read_pages(self, episode: Episode) -> list[Observation]:
        with self._guarded():
            rows = list(self._pages.rows_where(_BY_KEY, episode.key, select="record"))
        try:
            return _PAGES.validate_python(_unpack(rows[0]["record"])) if rows else []
        except _DAMAGE:
            raise DamagedEpisode(f"The pages of {episode.task_id} in {self.path} are damaged. Copy it again.") from None

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Lets one thread use the connection at a time, and turns its errors into ones that name a remedy."""
        try:
            with self._lock:
                yield
        except sqlite3.OperationalError as error:
            raise WeblicaError(f"Cannot use the episodes in {self.path}: {error}. Mend that and try again.") from None
        except _DAMAGE:
            raise InputError(f"{self.path} is damaged. Copy it again.") from None


class WritableRun(Run):
    """A run that can be changed. Only Weblica's own jobs do that, so this is no part of the public interface."""

    @classmethod
    def create(cls, path: Path, settings: RunSettings, benchmarks: Mapping[str, Sequence[Task]]) -> Self:
        """Writes the tasks and then the settings, which mark the folder as a run."""
        has_app = settings.options.keys() & {"app", "reset"}  # whose screens are not redacted
        if has_app or holds_private([task for tasks in benchmarks.values() for task in tasks]):
            path.chmod(0o700)
        (path / "tasks").mkdir(exist_ok=True)
        for index, name in enumerate(settings.benchmarks):
            save_tasks(_task_file(path, index), benchmarks[name])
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
        """Stores an episode, replacing any with the same key. Screenshots are written first, so none is ever lacking.

        The text of live pages and text environments is stored too. A snapshot can give its text again, so that is
        stored only where it must stand in for a withheld screenshot.
        """
        for screen, observation in zip(episode.screens, seen, strict=False):
            if not observation.is_text and not (path := self.screen_path(screen.hash)).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                write_whole(path, observation.screenshot)
        with self._transaction():
            self._episodes.insert(_episode_row(episode), replace=True)
            if seen and (not episode.digest or any(screen.withheld for screen in episode.screens)):
                self._pages.insert(_pages_row(episode, seen), replace=True)
            elif seen:
                self._pages.delete_where(_BY_KEY, episode.key)

    def stored_pages(self, episode: Episode) -> list[Observation]:
        """The episode's observations without their screenshots. Empty if they are not stored, or are damaged."""
        try:
            return self._read_pages(episode)
        except DamagedEpisode:
            return []

    def remove_screens(self, hashes: Iterable[str]) -> None:
        for hash_ in hashes:
            self.screen_path(hash_).unlink(missing_ok=True)

    def revise(self, episodes: Sequence[Episode]) -> None:
        """Replaces stored episodes, all of them or none."""
        with self._transaction():
            self._episodes.insert_all(map(_episode_row, episodes), replace=True)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """Joins the writes inside it, each of which sqlite-utils would otherwise commit by itself.

        `Database.atomic` will not do, since it takes no write lock. The table API reads the schema before it writes,
        and SQLite fails a transaction that has read, instead of making it wait, if another process is writing.
        """
        with self._guarded(), self._database.conn:
            self._database.execute("begin immediate")
            yield


def key_fields(episode: Episode) -> dict[str, object]:
    """The fields that identify an episode in its run."""
    return {"benchmark": episode.benchmark, "task_id": episode.task_id, "attempt": episode.attempt}


def is_run(path: Path) -> bool:
    return RunFolder(path).is_begun


def is_private(run: Run) -> bool:
    """Whether reports and exports of this run must be readable by its owner alone."""
    return not run.path.stat().st_mode & 0o077 or holds_private(run.tasks.values())


def _task_file(folder: Path, index: int) -> Path:
    return folder / "tasks" / f"{index}.jsonl"


def _save_settings(folder: Path, settings: RunSettings) -> None:
    write_whole(folder / SETTINGS, settings.model_dump_json(indent=2) + "\n")


def _episode_row(episode: Episode) -> dict[str, object]:
    return {
        **key_fields(episode),
        "outcome": episode.verdict.outcome,
        "ending": episode.ending,
        "steps": len(episode.turns),
        "record": _pack(bounded_episode(episode)),
    }


def _pages_row(episode: Episode, seen: Sequence[Observation]) -> dict[str, object]:
    pages = [replace(observation, choices=(), screenshot=b"") for observation in seen]
    return {**key_fields(episode), "record": _pack(bounded_texts(_PAGES.dump_python(pages, mode="json")))}


def _pack(content: Any) -> bytes:
    return zlib.compress(json.dumps(content, separators=(",", ":")).encode(), 9)


def _unpack(record: bytes) -> Any:
    """Measures the record before it unpacks it, so that a stranger's run cannot fill the memory."""
    stream = zlib.decompressobj()
    size = 0
    rest = record
    while rest and not stream.eof:
        size += len(stream.decompress(rest, max(_CHUNK_BYTES, len(record))))
        rest = stream.unconsumed_tail
        if size > MAX_RECORD_BYTES:
            raise ValueError("it is too large")
    return json.loads(zlib.decompress(record))


def bounded_episode(episode: Episode) -> dict[str, Any]:
    """The episode as JSON, with long texts cut. Actions have a larger bound, since a cut one cannot be replayed."""
    turns = tuple(turn.model_copy(update={"screen": _shorten(turn.screen)}) for turn in episode.turns)
    episode = episode.model_copy(update={"start": episode.start and _shorten(episode.start), "turns": turns})
    content = episode.model_dump(mode="json", exclude_defaults=True)
    actions = [turn.pop("actions", []) for turn in content.get("turns", ())]
    kept = _cut_texts(actions, ALL_ACTIONS, ALL_ACTIONS)
    record: dict[str, Any] = bounded_texts(content)
    for turn, taken in zip(record.get("turns", ()), kept, strict=True):
        turn["actions"] = taken
    if kept != actions:
        record["altered"] = True
    return record


def bounded_texts(content: Any) -> Any:
    """A copy of JSON data, with its longest texts cut."""
    return _cut_texts(content, LONGEST_TEXT, ALL_TEXTS)


def _shorten(screen: Screen) -> Screen:
    inexact = (
        one.model_copy(update={"request": one.request[:_LONGEST_REQUEST], "evidence": one.evidence[:_LONGEST_REQUEST]})
        for one in screen.inexact
    )
    return screen.model_copy(
        update={
            "url": screen.url[:LONGEST_URL],
            "title": screen.title[:_LONGEST_TITLE],
            "misses": tuple(request[:_LONGEST_REQUEST] for request in screen.misses),
            "inexact": tuple(inexact),
            "writes": tuple(request[:_LONGEST_REQUEST] for request in screen.writes),
            "stale": tuple(request[:_LONGEST_REQUEST] for request in screen.stale),
        }
    )


def _cut_texts(content: Any, longest: int, room: int) -> Any:
    limit = max(_NEVER_CUT, fair_share([len(text) for text in texts_in(content)], longest, room))

    def cut(text: str) -> str:
        return text if len(text) <= limit else f"{text[:limit]}\n[{len(text) - limit:,} more characters were not kept]"

    return map_texts(content, cut)


def holds_private(tasks: Collection[Task]) -> bool:
    """Whether a run may see a signed-in page or an unnamed secret: a task is live, or its snapshot is not redacted."""
    if any(task.is_live for task in tasks):
        return True
    for reference in {task.snapshot for task in tasks if task.snapshot}:
        with suppress(InputError):  # a run can be looked at without its snapshots
            if keeps_secrets(reference):
                return True
    return False


def keeps_secrets(reference: SnapshotRef) -> bool:
    with Snapshot(find_referred(reference)) as snapshot:
        return not snapshot.manifest.redacted


def keep_private(folder: Path) -> None:
    """Makes a folder and everything in it accessible to its owner alone."""
    for path in (folder, *folder.rglob("*")):
        with suppress(FileNotFoundError):  # a temporary file
            if not path.is_symlink() and (mode := path.stat().st_mode) & 0o077:
                path.chmod(mode & 0o700)
