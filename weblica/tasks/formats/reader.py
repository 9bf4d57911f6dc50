"""Reads task files of any known format, tables included. Every row gives a task, or the reason why it gives none."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from weblica.core.errors import InputError, first_problem, nearest_name
from weblica.core.io.addresses import has_address_shape, is_address
from weblica.core.io.text import Text
from weblica.core.progress import Progress
from weblica.core.task import Task
from weblica.tasks.files import task_from_json
from weblica.tasks.formats import benchmarks
from weblica.tasks.formats.fields import Row, difficulty, live_task, text
from weblica.tasks.placeholders import HostedSites
from weblica.tasks.rows import SAMPLE_ROWS, TableRow, is_json, json_rows, lowered_keys, open_rows, table_rows

HEADINGS = {
    "instruction": "instruction task intent goal prompt question ques confirmedtask taskname taskdescription "
    "tasktext taskinstruction objective query description text",
    "url": "url starturl startingurl startpage website websiteurl siteurl pageurl taskurl targeturl link web "
    "webaddress address uri site page homepage host domain",
    "id": "id taskid",
    "reference": "reference referenceanswer answer expectedanswer definiteanswer expected",
    "difficulty": "difficulty level",
    "skills": "skill",
    "domain": "domain category topic",
}
"""The headings that name each field, likeliest first. They are compared without case, punctuation and plural."""

_OPTIONAL_HEADINGS = ("reference", "answer", "difficulty", "skills", "domain", "category")
_CELL_ERRORS = ("#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#ERROR!")


Columns = dict[str, int]
"""The index of the column of each field in `HEADINGS`."""
Warn = Callable[[str], None]

_OWN_FIELDS = {"version", "snapshot", "checks", "rubric", "solution", "parent"}
_LARGEST_ANSWERS = 16 << 20
_PROGRESS_ROWS = 20_000


def sheet_rows(table: Text, warn: Warn) -> Iterator[tuple[int, Row]]:
    """The table's rows with their line numbers, each as a dict whose keys are the fields of `HEADINGS`."""
    rows = table_rows(table, _fit)
    sample = list(islice(rows, SAMPLE_ROWS))
    heading = _known_heading(sample)
    is_guessed = heading is None
    if heading:
        columns = named_fields(heading.cells)
        first = heading.line + 1
        width = len(heading.cells)
        if skipped := [str(row.line) for row in sample if row.line < heading.line and any(map(is_address, row.cells))]:
            warn(
                f"{table.name}: these lines have a URL but stand above the headings, "
                f"and were not read: {', '.join(skipped)}."
            )
    else:
        heading, columns = _guessed_columns(sample, table.name, warn)
        filled = [row for row in sample if is_address(row.cell(columns["url"]))]
        first = filled[0].line
        width = len(heading.cells) if heading else Counter(len(row.cells) for row in filled).most_common(1)[0][0]
        if first != sample[0].line:
            warn(f"{table.name}: what stands above line {first} has no URL, and was taken for a title.")
    if heading:
        note_unread(unread_headings(heading.cells, columns), table.name, warn)

    for row in chain(sample, rows):
        if row.line < first or (heading and row.cells == heading.cells):
            continue
        url = row.cell(columns["url"])
        if not has_address_shape(url) and named_fields(row.cells):  # the headings of a second table
            columns = named_fields(row.cells)
            width = len(row.cells)
            is_guessed = False
            note_unread(unread_headings(row.cells, columns), table.name, warn)
            continue
        doubtful = is_guessed and has_address_shape(url) and not is_address(url)
        fields: Row = {name: row.cell(index) for name, index in columns.items()}
        yield row.line, fields | {"overflow": len(row.cells) > width, "doubtful": doubtful}


def sheet_task(row: Row) -> Task:
    if row.get("overflow"):
        raise ValueError("it has more cells than the table has columns (put text with a separator in quotes)")
    if row.get("doubtful"):
        raise ValueError("its start URL looks like a file's name (if it is none, put https:// before it)")
    if row.get("instruction") in _CELL_ERRORS or row.get("reference") in _CELL_ERRORS:
        raise ValueError("its instruction or answer is a spreadsheet's error, such as #NAME?")
    skills = row.get("skills") or ()
    return live_task(
        row.get("id"),
        row.get("instruction"),
        row.get("url"),
        reference=text(row.get("reference")),
        difficulty=difficulty(row.get("difficulty")),
        skills=re.findall(r"[^,;|\s][^,;|]*", skills) if isinstance(skills, str) else skills,
        domain=text(row.get("domain")),
        source="table",
    )


def named_fields(names: Iterable[str]) -> Columns:
    """The columns that these headings name. Empty unless they name both the instruction and the URL."""
    columns = _named(names)
    return columns if {"instruction", "url"} <= columns.keys() else {}


def unread_headings(names: Iterable[str], columns: Columns) -> list[str]:
    return [name for index, name in enumerate(names) if name and index not in columns.values()]


def note_unread(names: Iterable[str], file: str, warn: Warn) -> None:
    """Warns of the columns that were not read. A table may have its own, but one may be misspelt."""
    shown = []
    for name in names:
        near = None if _named([name]) else nearest_name(name, _OPTIONAL_HEADINGS)
        shown.append(f"{name} (did you mean {near}?)" if near else name)
    if shown:
        warn(f"{file}: these columns were not read: {', '.join(shown):.1000}.")


def _named(names: Iterable[str]) -> Columns:
    plain = [re.sub(r"\(.*\)|[\W_]", "", name[:100].lower()).removesuffix("s") for name in names]
    columns: Columns = {}
    for field, headings in HEADINGS.items():
        for heading in headings.split():
            name = heading.removesuffix("s")
            if name in plain and plain.index(name) not in columns.values():
                columns[field] = plain.index(name)
                break
    return columns


def _fit(sample: list[TableRow]) -> tuple[int, ...]:
    """Scores a delimiter by whether it gives known headings, how many URLs it splits off, and the first row's width."""
    split = [row.cells for row in sample if len(row.cells) > 1]
    apart = sum(any(is_address(cell) and " " not in cell for cell in cells) for cells in split)
    return bool(_known_heading(sample)), apart, len(sample[0].cells) if sample else 0


def _known_heading(sample: list[TableRow]) -> TableRow | None:
    return next((row for row in sample if named_fields(row.cells)), None)


def _guessed_columns(sample: list[TableRow], file: str, warn: Warn) -> tuple[TableRow | None, Columns]:
    """The heading row, if any, and the columns of a table whose headings are missing or unknown.

    The URL is in the column with the most addresses. The instruction is in the wordiest column that no heading gives
    another meaning. Headings may still name the other fields.
    """
    addresses = Counter(index for row in sample for index, cell in enumerate(row.cells) if is_address(cell))
    url = max(addresses, key=addresses.__getitem__, default=None)
    letters = Counter[int]()
    for row in sample:
        if url is not None and is_address(row.cell(url)):
            letters.update({index: len(cell) for index, cell in enumerate(row.cells) if cell and not is_address(cell)})
    above = list(takewhile(lambda row: not any(map(is_address, row.cells)), sample))
    heading = max(above, key=lambda row: (len(row.cells), len(_named(row.cells))), default=None)
    if heading and len(heading.cells) < 2:
        heading = None
    named = _named(heading.cells) if heading else {}
    for field, index in named.items():
        if field != "instruction":
            del letters[index]
        elif index in letters:
            letters = Counter({index: letters[index]})
    if heading and len(heading.cells) > 2 and len(letters) != 1:
        raise InputError(
            f"{file}, line {heading.line}: the headings {', '.join(heading.cells):.200} "
            "do not name both an instruction and a URL. "
            "Head two columns instruction and url, or leave the file out if it has no tasks."
        )
    if url is None or not letters:
        where = f"{file}, line {sample[0].line}" if sample else f"{file} is empty"
        raise InputError(
            f"{where}: there is no instruction beside a URL. Give two columns, headed instruction and url."
        )
    instruction = letters.most_common(1)[0][0]
    if len(letters.keys() | addresses.keys()) > 2:
        warn(
            f"{file} has no known headings. Column {instruction + 1} was read as the instruction, {url + 1} as the URL."
        )
    if heading and len(heading.cells) <= max(instruction, url):  # a title, too narrow to be the headings
        return None, {"instruction": instruction, "url": url}
    others = {field: index for field, index in named.items() if index not in (instruction, url)}
    return heading, others | {"instruction": instruction, "url": url}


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
