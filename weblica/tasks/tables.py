"""Streams the rows of a CSV-like table, as people type it and spreadsheets save it."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from weblica.core.errors import InputError
from weblica.core.io.text import Text

DELIMITERS = "\t;,|"
SAMPLE_ROWS = 200
MAX_COLUMNS = 16_384  # as in Excel

_DECLARATION = re.compile(r'\s*"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_UNSEEN = "\ufeff\u200b\x1a"  # files that were joined have a byte order mark in the middle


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
