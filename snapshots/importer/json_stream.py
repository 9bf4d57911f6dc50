"""Walks a JSON document of any size, holding one value at a time.

ijson is slower on large values, and refuses or alters what real HARs hold: control characters, lone surrogates, UTF-16.
"""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from weblica.snapshots.format.bodies import CHUNK_BYTES
from weblica.snapshots.importer.limits import MAX_ENTRY_BYTES, MAX_JSON_TOKENS, Unreadable

_DECODER = json.JSONDecoder(strict=False)
_FILLED = re.compile(r"[^\s\ufeff]")
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[,\[{]')
_LONGEST_ATOM = 32


class JsonStream:
    """A cursor in a JSON file. Raises UnicodeDecodeError unless that is UTF-8, UTF-16 or UTF-32."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        start = file.read(4)
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(start))("surrogatepass")
        self._text, self._place, self._line = self._decoder.decode(start), 0, 1

    def keys(self) -> Iterator[Any]:
        """The keys of the object that comes next. The caller must read each one's value."""
        for _ in self._items("{", "}"):
            key = self.value()
            self._take(":")
            yield key

    def values(self) -> Iterator[Any]:
        """The items of the list that comes next."""
        return (self.value() for _ in self._items("[", "]"))

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._place)
            except json.JSONDecodeError as error:
                if error.pos < len(self._text) - _LONGEST_ATOM and not error.msg.startswith("Unterminated"):
                    raise self._invalid(error.pos) from None
                if not self._read_on():
                    raise Unreadable("it is cut short") from None
            except (RecursionError, ValueError):
                raise Unreadable("its JSON is nested too deeply, or has an endless number") from None
            else:
                if end < len(self._text) - _LONGEST_ATOM or not isinstance(value, int | float) or not self._read_on():
                    self._place = end
                    return value

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while not (found := _FILLED.search(self._text, self._place)):
            self._place = len(self._text)
            if not self._read_on():
                return ""
        self._place = found.start()
        return found[0]

    def _items(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._take(",")
        self._take(closing)

    def _take(self, character: str) -> None:
        if (found := self.peek()) != character:
            raise self._invalid(self._place) if found else Unreadable("it is cut short")
        self._place += 1

    def _read_on(self) -> bool:
        """Doubles what is held, so that a long value is not parsed too often."""
        if (held := len(self._text) - self._place) >= MAX_ENTRY_BYTES:
            raise Unreadable(f"an entry is larger than {MAX_ENTRY_BYTES >> 20} MB")
        if not (more := self._file.read(min(max(CHUNK_BYTES, held), MAX_ENTRY_BYTES - held))):
            return False
        self._line += self._text.count("\n", 0, self._place)
        self._text, self._place = self._text[self._place :] + self._decoder.decode(more), 0
        if len(self._text) > MAX_JSON_TOKENS and any(islice(_TOKEN.finditer(self._text), MAX_JSON_TOKENS, None)):
            raise Unreadable(f"an entry has more than {MAX_JSON_TOKENS:,} parts")
        return True

    def _invalid(self, place: int) -> Unreadable:
        line = self._line + self._text.count("\n", 0, place)
        return Unreadable(f"it is not valid JSON in line {line}")
