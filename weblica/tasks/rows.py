"""From JSON Lines or a JSON array, as somebody saved it, to its rows, each with the line that it starts on."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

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
"""Apart from strings. A fault nearer than this to the end of what was read may be only that end."""


def open_rows(path: Path, what: str, encoding: str | None = None, option: str = "") -> Text:
    """A file of rows. `encoding` is for tables: JSON is Unicode, also when it is given together with one."""
    suffix = path.suffix.lower()
    if suffix == ".wacz":
        raise InputError(
            f"{path} is a snapshot, and this needs a task file. Write one that names it, or use `weblica tasks propose`."
        )
    if suffix in (".json", ".jsonl"):
        return open_text(path, what, MAX_FILE_BYTES)
    return open_text(path, what, MAX_FILE_BYTES, encoding, option)


def is_json(text: Text) -> bool:
    """Also under a comment or a code fence, so that the error is about those."""
    return bool(_JSON_START.match(text.start.lstrip(_BLANK)[:4096]))


def json_rows(text: Text, longest: int = MAX_ROW_CHARACTERS) -> Iterator[tuple[int, Any]]:
    """Of objects on one line or on several, in arrays or not. Only one row is in memory at a time."""
    buffer, in_array = _JsonBuffer(text, longest), False
    while character := buffer.next_character():
        if character == ("]" if in_array else "["):
            in_array = not in_array
            buffer.advance(1)
        else:
            yield buffer.line, buffer.row()
    if in_array:
        raise InputError(f"{text.name} is cut off at line {buffer.line}: its array never ends. Get the whole file.")


def lowered_keys(row: Mapping[Any, Any]) -> dict[str, Any]:
    """Keys are matched in any letter case, so two that differ only in that must not differ in their values."""
    lowered: dict[str, Any] = {}
    for key, value in row.items():
        name = str(key).strip().lower()
        if name in lowered and lowered[name] != value:
            raise ValueError(f"it has {name!r:.80} twice, with different values")
        lowered[name] = value
    return lowered


class _JsonBuffer:
    """The part of a text that is being parsed, and the line and column that it has come to."""

    def __init__(self, text: Text, longest: int) -> None:
        self.line, self._column = 1, 1
        self._name, self._pieces, self._longest = text.name, text.pieces(), longest
        self._text, self._offset = "", 0

    def next_character(self) -> str:
        """After blanks and commas. Empty at the end."""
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
                raise InputError(f"{self._name}, line {self.line} {error}") from None
            except (RecursionError, ValueError):
                fault = "is nested too deeply, or has an endless number"
                raise InputError(f"{self._name}, line {self.line} {fault}. Mend it.") from None
            else:
                if not (self._is_near_end(end) and self._read_more()):
                    self.advance(end - self._offset)
                    return row

    def _is_near_end(self, offset: int) -> bool:
        return len(self._text) - offset < _LONGEST_TOKEN

    def _read_more(self) -> bool:
        """As much again as is held, so that a long row is parsed only a few times. False at the end."""
        held = len(self._text) - self._offset
        is_wrapper = _WRAPPER.search(self._text, self._offset, self._offset + (1 << 16))
        if held >= self._longest and not is_wrapper:
            raise InputError(
                f"{self._name}, line {self.line} has a row of more than {self._longest >> 20} MB. "
                "Check that it is the right file."
            )
        wanted = held if is_wrapper else min(held, self._longest - held)
        pieces, count = [], 0
        for piece in self._pieces:
            pieces.append(piece)
            count += len(piece)
            if count > wanted:
                break
        if count:
            self._text, self._offset = "".join([self._text[self._offset :], *pieces]), 0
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
        message = f"{self._name}, line {self.line} is not valid JSON ({error.msg}: {where}). Mend it there."
        if self.line == 1 and self._text[self._offset] != "{":
            message += " A table of web tasks needs `weblica tasks import`."
        return InputError(message)
