"""Environments whose problems are the rows of a file, or of a Hugging Face data set."""

import csv
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, TextIO, TypeVar

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, field_validator

from weblica.core.errors import InputError, first_problem
from weblica.core.extras import require
from weblica.core.files import StrPath
from weblica.env.text.base import TextEnv
from weblica.tasks.rows import is_json, json_rows, open_text

SAMPLE = "sample"

_QUESTION = ("question", "problem", "prompt", "instruction")
_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".gz", ".parquet")
"""A name with one of them is a file's, and is never looked for on Hugging Face."""

Source = StrPath | Iterable[Mapping[str, Any] | BaseModel]
"""`sample`, a file of JSON or CSV, a data set's name on Hugging Face, or the rows themselves."""


class Problem(BaseModel):
    """A row. Its columns are matched in any letter case, and those that no field names are dropped."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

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
    """A task carries its own problem, so it needs no data set, and no task file can name a file to read."""

    shape: type[P]
    sample: Path
    """The built-in set."""
    problem: P
    """This episode's."""

    def __init__(self, source: Source, *, split: str | None = None, config: str | None = None, **keys: str) -> None:
        """An option such as `question_key="q"` names the column of a field."""
        self.problems = load_problems(self.sample if source == SAMPLE else source, self.shape, split, config, keys)

    def begin(self) -> tuple[str, dict[str, Any]]:
        self.problem = self.chance.choice(self.problems)
        return self.pose()

    @abstractmethod
    def pose(self) -> tuple[str, dict[str, Any]]:
        """The first observation of `problem`, and `info`."""


def load_problems(
    source: Source, shape: type[P], split: str | None, config: str | None, keys: Mapping[str, str]
) -> list[P]:
    known = [f"{field}_key" for field in shape.model_fields]
    if unknown := sorted(keys.keys() - known):
        raise InputError(f"There is no option {unknown[0]!r}. The options are split, config, {', '.join(known)}.")
    columns = {key.removesuffix("_key"): str(column).lower() for key, column in keys.items()}
    problems = [_problem(row, shape, columns, place) for place, row in _rows(source, split, config)]
    if not problems:
        raise InputError(f"{source} has no problem in it. Check that it is the right one.")
    return problems


def _problem(row: object, shape: type[P], columns: Mapping[str, str], place: str) -> P:
    if isinstance(row, shape):
        return row
    if not isinstance(row, Mapping):
        raise InputError(f"{place} is not an object with {' and '.join(shape.model_fields)}. Mend it there.")
    values = {str(name).strip().lower(): value for name, value in row.items()}
    has = f"Its columns are {', '.join(values):.200}."
    if absent := sorted(set(columns.values()) - values.keys()):
        raise InputError(f"{place} has no column {absent[0]!r}. {has}")
    try:
        return shape.model_validate(values | {field: values[column] for field, column in columns.items()})
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["type"] == "missing" and len(fault["loc"]) == 1:
            field = fault["loc"][0]
            raise InputError(f"{place} has no {field}. {has} Add ,{field}_key=COLUMN to the id.") from None
        problem = f"{fault['loc'][0]} is empty" if fault["type"] == "string_pattern_mismatch" else first_problem(error)
        raise InputError(f"{place}: {problem}. Mend it there.") from None


def _rows(source: Source, split: str | None, config: str | None) -> Iterator[tuple[str, object]]:
    """Each with its place, for errors."""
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
    text = open_text(path)
    rows_in = _csv_rows if path.suffix.lower() in (".csv", ".tsv") and not is_json(text) else _json_rows
    return ((f"{path}, line {number}", row) for number, row in rows_in(text, path))


def _json_rows(text: TextIO, path: Path) -> Iterator[tuple[int, object]]:
    """A set may be wrapped, as in `{"data": [...]}`."""
    for line, row in json_rows(text, path):
        inner = row.get("data") if isinstance(row, dict) and not row.keys() & set(_QUESTION) else None
        yield from ((line, each) for each in (inner if isinstance(inner, list) else [row]))


def _csv_rows(text: TextIO, path: Path) -> Iterator[tuple[int, object]]:
    """The first line names the columns."""
    delimiter = max(",;\t", key=text.readline().count)
    text.seek(0)
    rows = csv.DictReader(text, delimiter=delimiter, strict=True)
    try:
        for row in rows:
            if None in row:
                raise csv.Error("it has more cells than there are columns")
            if any(row.values()):
                yield rows.line_num, row
    except csv.Error as error:
        raise InputError(
            f"{path}, line {rows.reader.line_num}: {error}. Put text with a separator in quotes."
        ) from None


def _hub_rows(name: str, split: str | None, config: str | None) -> Iterable[object]:
    require("datasets", f"There is no file {name}, and reading it from Hugging Face", "datasets")
    try:
        splits = import_module("datasets").load_dataset(name, config and str(config))
    except Exception as error:  # noqa: BLE001 - it passes on whatever the network, the hub and the readers raise
        raise InputError(f"Cannot load the data set {name}: {error!s:.400} Check its name and config.") from None
    if split is None and len(splits) == 1:
        (split,) = splits
    if split not in splits:
        raise InputError(f"{name} has the splits {', '.join(splits)}. Add ,split=NAME to the id.")
    rows: Iterable[object] = splits[split]
    return rows
