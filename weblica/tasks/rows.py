"""Streams the rows of JSON Lines, a JSON array or a CSV-like table, each with its line number, as people save them."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from weblica.core.errors import InputError
from weblica.core.io.documents import RepeatedKey, json_decoder
from weblica.core.io.files import open_text
from weblica.core.io.text import Text

MAX_FILE_BYTES = 2 << 30
MAX_ROW_CHARACTERS = 128 << 20

_DECODER = json_decoder(strict=False)
_BLANK = " \t\n\xa0\u200b\x1a\ufeff"  # files that were joined have a byte order mark in the middle
_FILLED = re.compile(f"[^{_BLANK},]")
_JSON_START = re.compile(r"((```|//|#).*\n\s*)*(\{|\[\s*([\[\]{\"]|$))")
_WRAPPER = re.compile(r'"(tasks|data)"\s*:\s*\[\s*\{')
"""An object around a whole set, which is larger than any row."""
_LONGEST_TOKEN = 16
"""The longest JSON token that is no string. An error this near the buffer's end may only mean that more is to come."""

DELIMITERS = "\t;,|"
SAMPLE_ROWS = 200
MAX_COLUMNS = 16_384  # as in Excel

_DECLARATION = re.compile(r'\s*"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_UNSEEN = "\ufeff\u200b\x1a"  # files that were joined have a byte order mark in the middle


def open_rows(path: Path, what: str, encoding: str | None = None, option: str = "") -> Text:
    """Opens a file of JSON rows or a table. `encoding` applies only to tables, since JSON is always Unicode."""
    suffix = path.suffix.lower()
    if suffix == ".wacz":
        raise InputError(
            f"{path} is a snapshot, and this needs a task file. "
            "Write one that names it, or use `weblica tasks propose`."
        )
    if suffix in (".json", ".jsonl"):
        return open_text(path, what, MAX_FILE_BYTES)
    return open_text(path, what, MAX_FILE_BYTES, encoding, option)


def is_json(text: Text) -> bool:
    """Whether the text begins as JSON. A comment or code fence above it is passed, so that the error names those."""
    return bool(_JSON_START.match(text.start.lstrip(_BLANK)[:4096]))


def json_rows(text: Text, longest: int = MAX_ROW_CHARACTERS) -> Iterator[tuple[int, Any]]:
    """Each row and its first line. Rows may span lines and stand in arrays. Only one is in memory at a time."""
    buffer = _JsonBuffer(text.name, text.pieces(), longest)
    in_array = False
    while character := buffer.next_character():
        if character == ("]" if in_array else "["):
            in_array = not in_array
            buffer.advance(1)
        else:
            yield buffer.line, buffer.row()
    if in_array:
        raise InputError(f"{text.name} is cut off at line {buffer.line}: its array never ends. Get the whole file.")


def lowered_keys(row: Mapping[Any, Any]) -> dict[str, Any]:
    """The row with its keys in lower case. Two keys that differ only in case must have the same value."""
    lowered: dict[str, Any] = {}
    for key, value in row.items():
        name = str(key).strip().lower()
        if name in lowered and lowered[name] != value:
            raise ValueError(f"it has {name!r:.80} twice, with different values")
        lowered[name] = value
    return lowered


@dataclass
class _JsonBuffer:
    """The part of a text that is being parsed, with the line and column that the parser has reached."""

    name: str
    pieces: Iterator[str]
    longest: int
    line: int = 1
    _column: int = 1
    _text: str = ""
    _offset: int = 0

    def next_character(self) -> str:
        """Skips blanks and commas, and returns the next character without taking it. Empty at the end."""
        while not (found := _FILLED.search(self._text, self._offset)):
            self.advance(len(self._text) - self._offset)
            if not self._read_more():
                return ""
        self.advance(found.start() - self._offset)
        return found[0]

    def advance(self, count: int) -> None:
        self.line, self._column = self._position(self._offset + count)
        self._offset += count

    def row(self) -> Any:
        while True:
            try:
                row, end = _DECODER.raw_decode(self._text, self._offset)
            except json.JSONDecodeError as error:
                may_go_on = error.msg.startswith("Unterminated string") or self._is_near_end(error.pos)
                if not (may_go_on and self._read_more()):
                    raise self._invalid(error) from None
            except RepeatedKey as error:
                raise InputError(f"{self.name}, line {self.line} {error}") from None
            except (RecursionError, ValueError):
                raise InputError(
                    f"{self.name}, line {self.line} is nested too deeply, or has an endless number. Mend it."
                ) from None
            else:
                if not (self._is_near_end(end) and self._read_more()):
                    self.advance(end - self._offset)
                    return row

    def _is_near_end(self, offset: int) -> bool:
        return len(self._text) - offset < _LONGEST_TOKEN

    def _read_more(self) -> bool:
        """Doubles the unparsed text, so that a long row is parsed only a few times. False at the end of the file."""
        held = len(self._text) - self._offset
        is_wrapper = _WRAPPER.search(self._text, self._offset, self._offset + (1 << 16))
        if held >= self.longest and not is_wrapper:
            raise InputError(
                f"{self.name}, line {self.line} has a row of more than {self.longest >> 20} MB. "
                "Check that it is the right file."
            )
        wanted = held if is_wrapper else min(held, self.longest - held)
        pieces = []
        count = 0
        for piece in self.pieces:
            pieces.append(piece)
            count += len(piece)
            if count > wanted:
                break
        if count:
            self._text = "".join([self._text[self._offset :], *pieces])
            self._offset = 0
        return count > 0

    def _position(self, offset: int) -> tuple[int, int]:
        breaks = self._text.count("\n", self._offset, offset)
        if not breaks:
            return self.line, self._column + offset - self._offset
        return self.line + breaks, offset - self._text.rindex("\n", self._offset, offset)

    def _invalid(self, error: json.JSONDecodeError) -> InputError:
        # A row that was left open is only noticed further down.
        line, column = self._position(error.pos)
        where = f"column {column}" if line == self.line else f"line {line}, column {column}"
        message = f"{self.name}, line {self.line} is not valid JSON ({error.msg}: {where}). Mend it there."
        if self.line == 1 and self._text[self._offset] != "{":
            message += " A table of web tasks needs `weblica tasks import`."
        return InputError(message)


class TableRow(NamedTuple):
    """The cells of a row, without its empty last ones, and the line that it starts on."""

    line: int
    cells: list[str]

    def cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


def table_rows(text: Text, fit: Callable[[list[TableRow]], tuple[int, ...]]) -> Iterator[TableRow]:
    """The rows that are not empty.

    A `sep=` line may name the delimiter. Otherwise it is the one with which `fit` scores the first rows highest.
    """
    if declaration := _DECLARATION.match(text.start):
        skipped = declaration[0].count("\n")
        return _rows(chain(["\n"] * skipped, islice(text.lines(), skipped, None)), declaration[1], text.name)
    delimiter = max(DELIMITERS, key=lambda each: fit(_sample(text, each)))
    return _rows(text.lines(), delimiter, text.name)


def _sample(text: Text, delimiter: str) -> list[TableRow]:
    """The first rows as this delimiter splits them, up to any error."""
    sample: list[TableRow] = []
    lines = (line + "\n" for line in text.start.split("\n"))
    with suppress(InputError):
        sample.extend(islice(_rows(lines, delimiter, text.name), SAMPLE_ROWS))
    return sample


def _rows(lines: Iterable[str], delimiter: str, name: str) -> Iterator[TableRow]:
    unmarked = (line.lstrip(_UNSEEN) for line in lines)
    reader = csv.reader(unmarked, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for row in reader:
            if len(row) > MAX_COLUMNS:
                raise InputError(
                    f"{name}, line {number} has more than {MAX_COLUMNS:,} cells. Check that it is the right file."
                )
            cells = [cell.strip().strip(_UNSEEN) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield TableRow(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(
                f"{name}, line {number}: a cell has more than {csv.field_size_limit():,} characters, or its quote "
                "is never closed. Close it, or save the table as JSON Lines."
            ) from None
        raise InputError(
            f"{name}, line {number}: a quote is not closed where its cell ends ({error}). "
            'Put the whole cell in quotes, and double those inside it: "Find ""Dune""".'
        ) from None
