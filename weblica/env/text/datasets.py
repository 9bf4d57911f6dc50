"""Environments whose problems are the rows of a file, or of a Hugging Face data set."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import AliasChoices, BaseModel, Field, ValidationError, field_validator

from weblica.core.errors import InputError, first_problem
from weblica.core.extras import require
from weblica.core.io.files import StrPath
from weblica.core.io.text import Text
from weblica.env.text.base import TextEnv
from weblica.tasks.rows import SAMPLE_ROWS, TableRow, is_json, json_rows, lowered_keys, open_rows, table_rows

SAMPLE = "sample"

_QUESTION = ("question", "problem", "prompt", "instruction")
_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".gz", ".parquet")
"""A name that ends in one of these is a file's, and is never looked for on Hugging Face."""

Source = StrPath | Iterable[Mapping[str, Any] | BaseModel]
"""`sample`, a file of JSON or CSV, a data set's name on Hugging Face, or the rows themselves."""


class Problem(BaseModel, frozen=True, coerce_numbers_to_str=True):
    """One row of a data set. Columns are matched to fields in any letter case, and other columns are dropped."""

    question: str = Field(pattern=r"\S", validation_alias=AliasChoices(*_QUESTION))

    @field_validator("question", mode="before")
    @classmethod
    def _from_chat(cls, question: Any) -> Any:
        """verl's and TRL's sets have a list of messages."""
        if isinstance(question, list) and all(isinstance(message, Mapping) for message in question):
            return "\n\n".join(str(message.get("content") or "") for message in question)
        return "" if question is None else question


P = TypeVar("P", bound=Problem)


class DatasetEnv(TextEnv, Generic[P]):
    """Poses a random row of a data set in each episode.

    A task carries its own row, so it needs no data set, and no task file can name a file to read.
    """

    problem_type: type[P]
    sample: Path
    """The built-in set."""
    problem: P
    """The row of the current episode."""

    def __init__(
        self,
        source: Source,
        *,
        split: str | None = None,
        config: str | None = None,
        encoding: str | None = None,
        **keys: str,
    ) -> None:
        """An option such as `question_key="q"` names the column of a field. `encoding` is that of a table."""
        source = self.sample if source == SAMPLE else source
        self.problems = load_problems(source, self.problem_type, split, config, keys, encoding)

    def begin(self) -> tuple[str, dict[str, Any]]:
        self.problem = self.chance.choice(self.problems)
        return self.pose()

    @abstractmethod
    def pose(self) -> tuple[str, dict[str, Any]]:
        """The first observation of `problem`, and `info`."""


def load_problems(
    source: Source,
    problem_type: type[P],
    split: str | None,
    config: str | None,
    keys: Mapping[str, str],
    encoding: str | None = None,
) -> list[P]:
    known = [f"{field}_key" for field in problem_type.model_fields]
    if unknown := sorted(keys.keys() - known):
        options = ", ".join(["split", "config", "encoding", *known])
        raise InputError(f"There is no option {unknown[0]!r}. The options are {options}.")
    columns = {key.removesuffix("_key"): str(column).lower() for key, column in keys.items()}
    questions = [columns["question"]] if "question" in columns else _QUESTION
    rows = _rows(source, split, config, encoding and str(encoding), questions)
    problems = [_problem(row, problem_type, columns, place) for place, row in rows]
    if not problems:
        raise InputError(f"{source} has no problem in it. Check that it is the right one.")
    return problems


def _problem(row: object, problem_type: type[P], columns: Mapping[str, str], place: str) -> P:
    if isinstance(row, problem_type):
        return row
    if not isinstance(row, Mapping):
        raise InputError(f"{place} is not an object with {' and '.join(problem_type.model_fields)}. Mend it there.")
    try:
        values = lowered_keys(row)
    except ValueError as error:
        raise InputError(f"{place}: {error}. Keep one of them.") from None
    has = f"Its columns are {', '.join(values):.200}."
    if absent := sorted(set(columns.values()) - values.keys()):
        raise InputError(f"{place} has no column {absent[0]!r}. {has}")
    if misspelt := _misspelt_column(problem_type, frozenset(values.keys() | columns.keys())):
        name, meant = misspelt
        raise InputError(f"{place} has {name!r}, but no {meant}. Rename it, or add ,{meant}_key={name} to the id.")
    try:
        return problem_type.model_validate(values | {field: values[column] for field, column in columns.items()})
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["type"] == "missing" and len(fault["loc"]) == 1:
            field = fault["loc"][0]
            raise InputError(f"{place} has no {field}. {has} Add ,{field}_key=COLUMN to the id.") from None
        problem = f"{fault['loc'][0]} is empty" if fault["type"] == "string_pattern_mismatch" else first_problem(error)
        raise InputError(f"{place}: {problem}. Mend it there.") from None


@lru_cache(maxsize=64)
def _misspelt_column(problem_type: type[Problem], names: frozenset[str]) -> tuple[str, str] | None:
    """A column that looks like a misspelt optional field, and that field. Longer names, as `solutions`, are not."""
    for field, about in problem_type.model_fields.items():
        if about.is_required() or field in names:
            continue
        others = sorted(name for name in names if field not in name)
        if close := get_close_matches(field, others, 1, 0.8):
            return close[0], field
    return None


def _rows(
    source: Source, split: str | None, config: str | None, encoding: str | None, questions: Collection[str]
) -> Iterator[tuple[str, object]]:
    """The rows, each with its place for error messages. `questions` are the names of the question's column."""
    if isinstance(source, Iterable) and not isinstance(source, str):
        return ((f"Row {number}", row) for number, row in enumerate(source, 1))
    path = Path(source).expanduser()
    is_name = str(source).count("/") == 1 and str(source)[0].isalnum() and path.suffix.lower() not in _SUFFIXES
    if is_name and not path.is_file():
        rows = _hub_rows(str(source), split, config)
        return ((f"{source}, row {number}", row) for number, row in enumerate(rows, 1))
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give JSON Lines or CSV, OWNER/NAME on Hugging Face, or {SAMPLE}.")
    if split or config:
        raise InputError(f"{path} is one file, so it has no split or config. Leave that out.")
    text = open_rows(path, "data set", encoding, ",encoding=")
    is_table = path.suffix.lower() in (".csv", ".tsv") and not is_json(text)
    numbered = _table_rows(text, questions) if is_table else _json_rows(text)
    return ((f"{path}, line {number}", row) for number, row in numbered)


def _json_rows(text: Text) -> Iterator[tuple[int, object]]:
    """The rows with their line numbers. They may be wrapped, as in `{"data": [...]}`."""
    for line, row in json_rows(text):
        inner = row.get("data") if isinstance(row, dict) and not row.keys() & set(_QUESTION) else None
        yield from ((line, each) for each in (inner if isinstance(inner, list) else [row]))


def _table_rows(text: Text, questions: Collection[str]) -> Iterator[tuple[int, object]]:
    """The headings are the first row that names the question's column. A title may stand above them."""

    def heading_in(sample: list[TableRow]) -> TableRow | None:
        wide = (row for row in sample if len(row.cells) > 1)
        return next((row for row in wide if any(cell.lower() in questions for cell in row.cells)), None)

    def fit(sample: list[TableRow]) -> tuple[int, ...]:
        return bool(heading_in(sample)), len(sample[0].cells) if sample else 0

    rows = table_rows(text, fit)
    sample = list(islice(rows, SAMPLE_ROWS))
    if not sample:
        return
    heading = heading_in(sample) or sample[0]
    names = [cell.lower() for cell in heading.cells]
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InputError(f"{text.name}, line {heading.line} has the heading {name!r:.80} twice. Rename one.")
    for row in chain(sample, rows):
        if row.line < heading.line and len(row.cells) >= len(names):
            raise InputError(
                f"{text.name}, line {row.line} stands above the headings. Move it below them, or remove it."
            )
        if row.line < heading.line or [cell.lower() for cell in row.cells] == names:
            continue
        if len(row.cells) > len(names):
            raise InputError(
                f"{text.name}, line {row.line}: it has more cells than there are columns. "
                "Put text with a separator in quotes."
            )
        yield row.line, {name: row.cell(place) for place, name in enumerate(names) if name}


def _hub_rows(name: str, split: str | None, config: str | None) -> Iterator[object]:
    require("datasets", f"There is no file {name}, and reading it from Hugging Face", "datasets")
    try:
        splits = import_module("datasets").load_dataset(name, config and str(config))
    except Exception as error:  # noqa: BLE001 - it passes on whatever the network, the hub and the readers raise
        raise InputError(f"Cannot load the data set {name}: {error!s:.400} Check its name and config.") from None
    if split is None and len(splits) == 1:
        (split,) = splits
    if split not in splits:
        raise InputError(f"{name} has the splits {', '.join(splits)}. Add ,split=NAME to the id.")
    yield from splits[split]
