"""The one place where a user's bytes become text.

No encoding is guessed. On a file of a few lines every detector is sometimes wrong, and nobody would notice.
"""

import codecs
import io
import json
from collections.abc import Iterator
from itertools import chain

from weblica.core.errors import InputError

MAX_LINE_CHARACTERS = 16 << 20

_CONTAINERS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1", b"%PDF-", b"{\\rtf")


class Text:
    """A file's text, with `\\n` for every line ending. It is read as it is needed, and only once.

    It is Unicode unless `encoding` is given, and a byte order mark overrules that. `option` says how the user can
    name an encoding, where they can.
    """

    def __init__(self, chunks: Iterator[bytes], name: str, encoding: str | None = None, option: str = "") -> None:
        self.name = name
        self._rest = _decoded(chunks, name, encoding, option)
        self.start = next(self._rest, "")
        """The first piece, by which to tell the format."""

    def pieces(self) -> Iterator[str]:
        return chain([self.start], self._rest)

    def read(self) -> str:
        return "".join(self.pieces())

    def lines(self) -> Iterator[str]:
        """The lines, each with its line ending, which the last may lack."""
        unfinished = ""
        number = 1
        for piece in self.pieces():
            *finished, unfinished = (unfinished + piece).split("\n")
            for line in finished:
                yield line + "\n"
            number += len(finished)
            if len(unfinished) > MAX_LINE_CHARACTERS:
                raise InputError(
                    f"{self.name}, line {number} is longer than {MAX_LINE_CHARACTERS >> 20} MB. "
                    "Check that it is the right file."
                )
        if unfinished:
            yield unfinished


def _is_encoding(name: str) -> bool:
    """Python also has codecs that are not for text, such as `zlib`."""
    try:
        "a".encode(name, "replace")
    except (LookupError, ValueError):
        return False
    return True


def _is_utf8_beyond_ascii(start: bytes) -> bool:
    try:
        return not codecs.getincrementaldecoder("utf-8")().decode(start).isascii()
    except UnicodeDecodeError:
        return False


def _decoded(chunks: Iterator[bytes], name: str, given: str | None, option: str) -> Iterator[str]:
    if given and not _is_encoding(given):
        raise InputError(f"There is no encoding {given!r}. Name one such as windows-1252, windows-1251, cp932 or gbk.")
    first = next(chunks, b"")
    if first.startswith(_CONTAINERS):
        raise InputError(f"{name} is a workbook, a document or an archive. Save it as plain text, or unpack it.")
    encoding: str = json.detect_encoding(first)  # tells UTF-8, UTF-16 and UTF-32 apart, for any text
    if given and encoding == "utf-8":
        if _is_utf8_beyond_ascii(first) and not codecs.lookup(given).name.startswith("utf-8"):
            raise InputError(f"{name} is UTF-8 text, which {given} would garble. Read it without naming an encoding.")
        encoding = given
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    line = 1
    for chunk in chain([first], chunks, [b""]):
        try:
            piece = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object.count(b"\n", 0, error.start)
            shown = encoding.upper().removesuffix("-SIG")
            other_way = f", or name its encoding, as in {option}windows-1252" if option else ""
            raise InputError(f"{name}, line {line} is not {shown} text. Save it as UTF-8{other_way}.") from None
        if "\0" in piece:
            line += piece.count("\n", 0, piece.index("\0"))
            raise InputError(
                f"{name}, line {line} has a zero byte, so it is not text. Check that it is the right file."
            )
        line += piece.count("\n")
        yield piece
