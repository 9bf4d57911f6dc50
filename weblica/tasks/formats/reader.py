"""Reads task files of any known format. A row's keys tell its format, and every row gives a task or a reason."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from weblica.core.errors import InputError, first_problem
from weblica.core.progress import Progress
from weblica.core.task import Task
from weblica.tasks.files import task_from_json
from weblica.tasks.formats import benchmarks
from weblica.tasks.formats.sheets import named_fields, note_unread, sheet_rows, sheet_task, unread_headings
from weblica.tasks.placeholders import HostedSites
from weblica.tasks.rows import is_json, json_rows, lowered_keys, open_rows

_OWN_FIELDS = {"version", "snapshot", "checks", "rubric", "solution", "parent"}
_LARGEST_ANSWERS = 16 << 20
_PROGRESS_ROWS = 20_000


class TaskSetReader:
    """Reads the files of one import, and collects its warnings and the rows that gave no task."""

    def __init__(
        self, files: Sequence[Path], sites: Mapping[str, str], encoding: str | None, progress: Progress
    ) -> None:
        self.sites = HostedSites(sites)
        self.unsupported: dict[str, list[str]] = {}
        """For each reason, the file and line of the rows that gave no task."""
        self.warnings: list[str] = []
        self._encoding = encoding
        self._progress = progress
        self._unread: dict[str, None] = {}
        """The keys in the present file that no field was read from, in order."""
        self._answers = {file: answers for file in files if (answers := _answers_in(file)) is not None}
        self._golden: dict[Path, dict[str, str]] = {}
        if len(self._answers) == len(set(files)):
            raise InputError(f"{files[0]} holds WebVoyager's answers, and no tasks. Give its task file too.")

    def tasks(self, file: Path) -> Iterator[Task]:
        if file in self._answers:
            return
        text = open_rows(file, "task file", self._encoding, "--encoding ")
        as_json = is_json(text)
        rows = _unwrapped(json_rows(text)) if as_json else sheet_rows(text, self.warnings.append)
        self._unread.clear()
        read = 0
        ungraded = []
        for read, (line, row) in enumerate(rows, 1):
            if read % _PROGRESS_ROWS == 0:
                self._progress(f"{file.name}: read {read:,} tasks")
            where = f"{file}, line {line}"
            if as_json and _is_own(row):
                yield task_from_json(row, where, file.absolute().parent)
                continue
            try:
                task = self._task(row, file) if as_json else sheet_task(row)
            except ValidationError as error:
                self.unsupported.setdefault(first_problem(error), []).append(where)
            except ValueError as error:
                self.unsupported.setdefault(str(error), []).append(where)
            except (AttributeError, LookupError, TypeError, RecursionError):
                self.unsupported.setdefault("its fields are not laid out as its format has them", []).append(where)
            else:
                if task.difficulty is None and (row.get("difficulty") or row.get("level")):
                    ungraded.append(line)
                yield task
        note_unread(self._unread, text.name, self.warnings.append)
        if ungraded:
            self.warnings.append(
                f"{file}, line {ungraded[0]}: the difficulty is neither a whole number nor easy, medium or hard. "
                f"It was left out of {len(ungraded):,} of the tasks."
            )
        if not read:
            raise InputError(f"{file} has no task in it. Check that it is the right file.")

    def _task(self, given: Any, file: Path) -> Task:
        row = lowered_keys(given) if isinstance(given, dict) else {}
        if "goal" in row and "env" in row:
            return benchmarks.warcbench_task(row)
        if "task_name" in row:
            return benchmarks.webgym_task(row)
        if "ques" in row:
            return benchmarks.webvoyager_task(row, self._golden_for(file))
        if "confirmed_task" in row:
            return benchmarks.mind2web_task(row)
        if "intent" in row and "eval" in row:
            return benchmarks.webarena_task(row, self.sites)
        if columns := named_fields(row):
            self._unread |= dict.fromkeys(unread_headings(row, columns))
            values = list(row.values())
            return sheet_task({name: values[where] for name, where in columns.items()})
        raise ValueError("it is in no known format, and has no instruction and url")

    def _golden_for(self, file: Path) -> dict[str, str]:
        """WebVoyager's answers for this task file: from the files that were given, or else from those beside it."""
        if file not in self._golden:
            beside = (_answers_in(other) for other in sorted(file.parent.glob("*[Aa]nswer*.json")))
            found = list(self._answers.values()) or [answers for answers in beside if answers is not None]
            if not found:
                self.warnings.append(f"{file}: WebVoyager's answers are not beside it, so no task has a reference.")
            self._golden[file] = dict(chain.from_iterable(answers.items() for answers in found))
        return self._golden[file]


def _is_own(row: Any) -> bool:
    """Whether the row is in Weblica's own format."""
    if not isinstance(row, dict) or "instruction" not in row:
        return False
    if row.keys() & _OWN_FIELDS:
        return True
    others = row.keys() - Task.model_fields.keys()
    # As a table's row, a task with misspelt checks would be imported without them.
    return any(map(_is_misspelt_own_field, others)) or ("id" in row and not others)


@lru_cache(maxsize=256)
def _is_misspelt_own_field(name: str) -> bool:
    return bool(get_close_matches(name[:80].lower(), ("snapshot", "checks"), 1, 0.8))


def _unwrapped(rows: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    """The rows, with any wrapper such as `{"tasks": [...]}` replaced by the rows in it."""
    for line, row in rows:
        inner = row.get("tasks") if isinstance(row, dict) else None
        yield from ((line, each) for each in (inner if isinstance(inner, list) else [row]))


def _answers_in(file: Path) -> dict[str, str] | None:
    """The golden answers in this file, or None if it is not WebVoyager's file of answers."""
    if file.is_file() and file.stat().st_size < _LARGEST_ANSWERS:
        with suppress(ValueError):
            _, first = next(json_rows(open_rows(file, "task file")), (0, None))
            return benchmarks.golden_answers(first) if first and benchmarks.is_webvoyager_answers(first) else None
    return None
