"""From a file as somebody saved it to its rows, each with the line that it starts on."""

import io
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

from weblica.core.errors import InputError
from weblica.core.files import read_bytes

MAX_FILE_BYTES = 2 << 30

_DECODER = json.JSONDecoder(strict=False)
_BLANK = " \t\n\x1a\ufeff"  # files that were joined have a byte order mark in the middle
_GAP = re.compile(f"[{_BLANK},]*")
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")


def open_text(path: Path, warn: Callable[[str], None] | None = None) -> TextIO:
    """Unicode, with any line ending. With someone to `warn`, also Windows-1252, which Excel writes."""
    if path.suffix.lower() == ".wacz":
        raise InputError(
            f"{path} is a snapshot, and this needs a task file. Write one that names it, or use `weblica tasks propose`."
        )
    raw = read_bytes(path, "task file", MAX_FILE_BYTES)
    if raw.startswith(_NOT_TEXT):
        raise InputError(f"{path} is a workbook or an archive, not text. Save it as CSV or JSON, or unpack it.")
    encoding: str = json.detect_encoding(raw)
    if line := _first_bad_line(raw, encoding):
        has_no_unicode = encoding == "utf-8" and raw.decode(errors="ignore").isascii()
        if not (warn and has_no_unicode) or _first_bad_line(raw, "cp1252"):
            raise InputError(f"{path}, line {line} is not UTF-8 text. Save the file as UTF-8.")
        warn(f"{path} is not UTF-8, and was read as Windows-1252. See that the accents of line {line} came out right.")
        encoding = "cp1252"
    return io.TextIOWrapper(io.BytesIO(raw), encoding)


def is_json(text: TextIO) -> bool:
    """Also under a comment or a code fence, so that the error is about those."""
    start = text.read(4096).lstrip(_BLANK)
    text.seek(0)
    return bool(re.match(r"((```|//|#).*\n\s*)*(\{|\[\s*([\[\]{\"]|$))", start))


def json_rows(text: TextIO, path: Path) -> Iterator[tuple[int, Any]]:
    """Of JSON Lines, which are streamed, or else of arrays and of objects that span lines."""
    for number, line in enumerate(text, 1):
        if not (filled := line.strip(_BLANK)):
            continue
        try:
            row = _DECODER.decode(filled) if filled[0] == "{" else None
        except (ValueError, RecursionError):
            row = None
        if row is None:
            yield from _spanning_rows(line + text.read(), number, path)
            return
        yield number, row


def _spanning_rows(text: str, line: int, path: Path) -> Iterator[tuple[int, Any]]:
    place, counted, in_array = 0, 0, False
    while (gap := _GAP.match(text, place)) and (place := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, place), place
        if text[place] == ("]" if in_array else "["):
            place, in_array = place + 1, not in_array
            continue
        try:
            row, place = _DECODER.raw_decode(text, place)
        except json.JSONDecodeError as error:
            # A row that was left open is only noticed further down.
            fault = line + text.count("\n", counted, error.pos)
            where = f"column {error.colno}" if fault == line else f"line {fault}, column {error.colno}"
            hint = " A table of web tasks needs `weblica tasks import`." * (not counted and text[0] != "{")
            raise InputError(
                f"{path}, line {line} is not valid JSON ({error.msg}: {where}). Mend it there.{hint}"
            ) from None
        except (RecursionError, ValueError):
            raise InputError(f"{path}, line {line} is nested too deeply, or has an endless number. Mend it.") from None
        yield line, row
    if in_array:
        raise InputError(f"{path} is cut off after line {line}: its array never ends. Get the whole file.")


def _first_bad_line(raw: bytes, encoding: str) -> int | None:
    try:
        for _ in io.TextIOWrapper(io.BytesIO(raw), encoding):  # a line at a time, to spare memory
            pass
    except UnicodeError:
        return raw.decode(encoding, "replace").partition("\ufffd")[0].count("\n") + 1
    return None
