"""A list of addresses as people type or save it: one on each line, alone or beside other columns.

A comma, a semicolon or a space may begin another column, or belong to the address. The whole list decides where it
is a table, and otherwise the line does. A line that can be read both ways is refused.
"""

import csv
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from weblica.core.addresses import is_address
from weblica.core.errors import InputError
from weblica.core.files import StrPath, open_text
from weblica.core.urls import host_of, web_url

_LONGEST_LINE = 1 << 16
_DELIMITER = re.compile("[,;|]")
_ENCLOSED = re.compile(r"""(?:^|(?<=[\s,;|\[\]:]))(?:"([^"]*)"|'([^']*)'|“([^“”]*)”|<([^<>]*)>|\((https?://\S*)\))""")
"""In quotes, in angle brackets, or as the target of a Markdown link."""
_SCHEME = re.compile(r"(?:^|(?<=[\s,;|:]))https?://", re.IGNORECASE)
_NAME = re.compile(r"[^\W\d_][\w'&-]*")
_REST_OF_ADDRESS = re.compile(r"\w[/=&]\w|\.(html?|php|aspx?|pdf)$")


class Listed(NamedTuple):
    """An address, or else the line as it stands and its `problem`."""

    url: str
    problem: str = ""


def read_urls(path: StrPath, warn: Callable[[str], None]) -> list[Listed]:
    """In order. What was taken for a heading or for another column goes to `warn`."""
    lines = dict(_filled_lines(path))
    headings = _headings(lines)
    if headings:
        warn(f"{path}: line {headings[0]} has no address, and was taken for a heading.")
    heading = lines[headings[-1]] if headings else ""
    lines = {number: line for number, line in lines.items() if number not in headings}
    delimiter, width = _table_layout(list(lines.values()), heading, path)

    listed, cut = [], []
    for number, line in lines.items():
        try:
            address = _only(_in_row(line, delimiter, width) or _in_line(line), line)
            listed.append(Listed(web_url(address)))
        except InputError as error:
            listed.append(Listed(line, f"Line {number}: {error}"))
            continue
        if re.search(r"\w", line.replace(address, "")):
            cut.append((number, address))
    if cut:
        number, address = cut[0]
        warn(f"{path}: of lines with more than an address, only that was read: from line {number}, {address}")
    return listed


def _filled_lines(path: StrPath) -> Iterator[tuple[int, str]]:
    """Without comments, and without Excel's `sep=` line."""
    for number, whole in enumerate(open_text(path, "list of addresses").lines(), 1):
        if len(whole) > _LONGEST_LINE:
            raise InputError(f"{path}, line {number} is too long for an address. Put one on each line.")
        line = re.sub("[\ufeff\u200b\x1a]", "", whole).strip("\n \xa0")
        before, *comment = re.split(r"(?:^|\s)#", line, maxsplit=1)
        if comment and (not before.strip() or _has_address(before)):  # a name such as "Shop #1" may come first
            line = before.rstrip(" ")
        if re.search(r"\w", line) and not re.match(r'(?i)"?sep=', line):
            yield number, line


def _has_address(line: str) -> bool:
    return any(map(is_address, re.split(r"""[\s,;|"'“”<>()]""", line)))


def _headings(lines: dict[int, str]) -> list[int]:
    """The lines above the first address, unless they look like a misspelt one."""
    above = []
    for number, line in lines.items():
        if _has_address(line) or re.fullmatch(r"\S*[./:]\S+", line):
            return above
        above.append(number)
    return []


def _table_layout(lines: list[str], heading: str, path: StrPath) -> tuple[str, int]:
    """The delimiter and the number of columns, where something shows the list to be a table."""
    if "\t" in heading or any("\t" in line.strip() for line in lines):
        return "\t", _LONGEST_LINE  # no address has a tab in it
    for delimiter in ";,|":
        if (width := len(_cells(heading, delimiter))) > 1:
            return delimiter, width
        rows = [_cells(line, delimiter) for line in lines if _has_address(line)]
        widths = {len(cells) for cells in rows}
        if len(rows) < 2 or len(widths) > 1 or widths == {1}:
            continue
        if any(_shows_columns(cells) for cells in rows):
            return delimiter, widths.pop()
        if all(_may_be_column(cells[0], cells[-1]) for cells in rows):
            raise InputError(
                f"{path}: every line has a {delimiter!r}, which may begin a second column or belong to the address. "
                f"Put the headings url{delimiter}name above the columns, or each address in quotes."
            )
    return "", 0


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _shows_columns(cells: list[str]) -> bool:
    first, second = cells[:2]
    if not is_address(first):
        return any(map(is_address, cells))
    return " " not in first and (not second or _is_whole(first) or _is_name(second, first))


def _may_be_column(address: str, last: str) -> bool:
    """A word may be a name, and a number after a word a rank."""
    return bool(_NAME.fullmatch(last)) or (last.isdigit() and address[-1:].isalpha())


def _is_whole(address: str) -> bool:
    """No address goes on with a delimiter after its host, or after a slash."""
    rest = address.partition("://")[2] or address
    return rest.endswith("/") or not re.search("[/?#]", rest)


def _is_name(cell: str, address: str) -> bool:
    """A list within an address has items of one kind, as in `/Paris,France` and `/red,green`."""
    word = cell.partition(" ")[0]
    if not _NAME.fullmatch(word) or word[0].islower() or "?" in address:
        return False
    last_item = re.split("[/,;|]", address)[-1]
    return not _NAME.match(last_item) or last_item[0].islower()


def _in_row(line: str, delimiter: str, width: int) -> list[str]:
    """The addresses among the cells. None if the line does not fit the table."""
    cells = _cells(line, delimiter) if delimiter else []
    if len(cells) > width and any(cells[width:]):
        raise InputError("it has more cells than the table has columns. Put the address in quotes.")
    addresses = [cell for cell in cells if is_address(cell)]
    if len(cells) < 2 and re.search(r"[\s,;|]", line) and delimiter == "\t":
        return []
    return addresses


def _in_line(line: str) -> list[str]:
    enclosed = [text for found in _ENCLOSED.finditer(line) if is_address(text := found[found.lastindex or 0].strip())]
    if any(_SCHEME.match(text) for text in enclosed):
        return enclosed
    starts = [found.start() for found in _SCHEME.finditer(line)]
    if not starts and enclosed:
        return enclosed
    if not starts:
        words = re.finditer(r"[^\s,;|]+", line)
        starts = [word.start() for word in words if is_address(word[0])]
    ends = [*starts[1:], len(line)]
    return [_address_at_start(line[start:end]) for start, end in zip(starts, ends, strict=False)]


def _address_at_start(text: str) -> str:
    """It ends at a space, or at a delimiter that clearly begins a column."""
    word, *following = re.split(r"(\s)", text.strip(), maxsplit=1)
    rest = "".join(following)
    runs_on = bool(re.match(r" \w", rest)) and not _DELIMITER.match(word[-1])
    word = word.rstrip(",;|")
    for found in _DELIMITER.finditer(word):
        before, cell = word[: found.start()], _DELIMITER.split(word[found.end() :], maxsplit=1)[0]
        if _is_whole(before) or cell.startswith('"') or _is_name(cell, before):
            return before
        if runs_on and _NAME.fullmatch(cell):
            raise _in_doubt(found[0])
    if runs_on and not _is_whole(word) and ("?" in word or _REST_OF_ADDRESS.search(rest)):
        raise _in_doubt(" ")
    return word


def _in_doubt(delimiter: str) -> InputError:
    return InputError(f"its {delimiter!r} may begin a name or belong to the address. Put the address in quotes.")


def _only(addresses: list[str], line: str) -> str:
    """Beside a full URL, a bare host is a name, such as Booking.com. With no address, the line is all there is."""
    chosen = [address for address in addresses if _SCHEME.match(address)] or addresses
    places = {(host_of(url), url.split("/", 3)[3]) for url in map(web_url, chosen)}
    if len(places) > 1:
        raise InputError("it has several addresses. Put one on each line.")
    return chosen[0] if chosen else line.strip()
