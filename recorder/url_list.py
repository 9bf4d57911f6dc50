"""Reads the list for `record --urls`: one address a line, alone or beside other columns.

A comma, a semicolon or a space may begin another column, or belong to the address. If the list as a whole is a table,
its layout decides. Otherwise each line is read alone, and a line that can be read both ways is refused.
"""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from weblica.core.errors import InputError
from weblica.core.io.addresses import has_address_shape, is_address
from weblica.core.io.files import StrPath, open_text
from weblica.core.urls import host_of, web_url

_LONGEST_LINE = 1 << 16
_LONGEST_NAME = 200
_DELIMITERS = ";,|"
_DELIMITER = re.compile(f"[{_DELIMITERS}，；]")
_CELL_END = re.compile(f"{_DELIMITER.pattern}|\t|  ")
_ENCLOSED = re.compile(r"""(?:^|(?<=[\s,;|\[\]:]))(?:"([^"]*)"|'([^']*)'|“([^“”]*)”|<([^<>]*)>|\((https?://\S*)\))""")
"""Text in quotes, in angle brackets, or as the target of a Markdown link."""
_SCHEME = re.compile(r"(?:^|(?<=[\s,;|]))https?://", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_][\w'&.()!-]*")
_REST_OF_ADDRESS = re.compile(r"\w[/=]\w|\.(html?|php|aspx?|pdf)$")


class ListedUrl(NamedTuple):
    """One line of the list: its address, or else the whole line and the `problem` with it."""

    url: str
    problem: str = ""


def read_urls(path: StrPath, warn: Callable[[str], None]) -> list[ListedUrl]:
    """The list's lines in order. `warn` is told what was skipped as a heading or as another column."""
    lines = dict(_filled_lines(path))
    headings = _headings(lines)
    if headings:
        warn(f"{path}: line {headings[0]} has no address, and was taken for a heading.")
    heading = lines[headings[-1]] if headings else ""
    lines = {number: line for number, line in lines.items() if number not in headings}
    delimiter, width = _table_layout(list(lines.values()), heading, path)

    listed: list[ListedUrl] = []
    cut: list[str] = []
    whole: list[str] = []
    for number, line in lines.items():
        try:
            address = _single_address(_addresses_in_row(line, delimiter, width) or _addresses_in_line(line), line)
            listed.append(ListedUrl(web_url(address)))
        except InputError as error:
            listed.append(ListedUrl(line, f"Line {number}: {error}"))
            continue
        if re.search(r"\w", line.replace(address, "")):
            cut.append(f"line {number} as {address}")
        elif address == line and _DELIMITER.search(line):
            whole.append(f"line {number}")
    if cut:
        warn(f"{path} has more than addresses, and the rest was left out. Weblica read {cut[0]}")
    if cut and whole:
        warn(f"{path}: {whole[0]} was read as one address, with its delimiters. If it has a name, put that in quotes.")
    return listed


def _filled_lines(path: StrPath) -> Iterator[tuple[int, str]]:
    """The numbered lines that have content, without comments and without Excel's `sep=` line."""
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
    """The numbers of the lines above the first address. A line that looks like a misspelt address ends them."""
    above: list[int] = []
    for number, line in lines.items():
        if _has_address(line) or re.fullmatch(r"\S*[./:]\S+", line):
            return above
        above.append(number)
    return []


def _table_layout(lines: list[str], heading: str, path: StrPath) -> tuple[str, int]:
    """The table's delimiter and number of columns, or `("", 0)` if nothing shows the list to be a table."""
    filled = [line for line in lines if _has_address(line)]
    for delimiter in _DELIMITERS:
        width = len(_cells(heading, delimiter))
        having = sum(delimiter in line for line in filled)
        if width > 1 and "\t" not in heading and having * 2 >= len(filled):
            return delimiter, width
    if len(filled) < 2 or any("\t" in line for line in filled):
        return "", 0
    for delimiter in _DELIMITERS:
        rows = [_cells(line, delimiter) for line in filled]
        if not _are_alike(rows):
            continue
        if any(_shows_columns(line, delimiter) for line in filled):
            return delimiter, len(rows[0])
        if all(_may_be_column(cells[0], cells[-1]) for cells in rows):
            raise InputError(
                f"{path}: every line has a {delimiter!r}, which may begin a second column or belong to the address. "
                f"Put the headings url{delimiter}name above the columns, or each address in quotes."
            )
    return "", 0


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _are_alike(rows: list[list[str]]) -> bool:
    """Whether the rows look like a table's: one width, and second cells that are all words or all not."""
    widths = {len(cells) for cells in rows}
    if len(widths) > 1 or widths == {1}:
        return False
    if any(" " in cells[0] and is_address(cells[0]) for cells in rows):
        return False  # the delimiter is part of a name that follows a space
    return len({cells[1][0].isalpha() for cells in rows if cells[1]}) < 2


def _shows_columns(line: str, delimiter: str) -> bool:
    """Whether this line alone proves that the delimiter separates columns."""
    first, second, *others = _cells(line, delimiter)
    if not is_address(first):
        return any(map(is_address, [second, *others]))
    is_set_apart = not second or not line.startswith(f"{first}{delimiter}{second}")  # by quotes or spaces
    return is_set_apart or _is_complete(first) or _is_name(second, first)


def _may_be_column(address: str, last: str) -> bool:
    """Whether the last cell may be a column: a word may be a name, and a number after a letter a rank."""
    return _is_word(last) or (last.isdigit() and address[-1:].isalpha())


def _is_complete(address: str) -> bool:
    """Whether the address ends with its host or a slash, where no address goes on with a delimiter."""
    rest = address.partition("://")[2] or address
    return rest.endswith("/") or not re.search("[/?#]", rest)


def _is_word(cell: str) -> bool:
    """Whether the cell begins with a word, and not with the rest of an address."""
    first = cell.partition(" ")[0]
    return bool(_WORD.fullmatch(first)) and not _REST_OF_ADDRESS.search(first)


def _is_capitalized_word(cell: str, address: str) -> bool:
    """Whether the cell is capitalized and the address's last item is not, unlike in `/Paris,France`."""
    last_item = re.split("[/=,;|]", address[-_LONGEST_NAME:])[-1]
    follows_capital = _is_word(last_item) and not last_item[0].islower()
    return _is_word(cell) and not cell[0].islower() and not follows_capital


def _is_name(cell: str, address: str) -> bool:
    """Whether the cell is surely a name. One word is not if it is a slug, or in a query: `?sort=price,DESC`."""
    if not _is_capitalized_word(cell, address):
        return False
    return " " in cell or not ("?" in address or re.search("[-_]", cell))


def _addresses_in_row(line: str, delimiter: str, width: int) -> list[str]:
    """The addresses among a line's cells. Outside a table only tabs separate cells, as no address has one."""
    cells = _cells(line, delimiter or "\t")
    if not delimiter and len(cells) < 2:
        return []
    if delimiter and any(cells[width:]):
        raise InputError("it has more cells than the table has columns. Put the address in quotes.")
    return list(filter(is_address, cells)) or list(filter(has_address_shape, cells))


def _addresses_in_line(line: str) -> list[str]:
    """The addresses in a line that has no cells. Those in quotes or brackets come before any others."""
    texts = [found[found.lastindex or 0].strip() for found in _ENCLOSED.finditer(line)]
    enclosed = list(filter(is_address, texts))
    if any(_SCHEME.match(text) for text in enclosed):
        return [_unquoted(text) for text in enclosed]
    starts = [found.start() for found in _SCHEME.finditer(line)]
    if not starts and enclosed:
        return enclosed
    if not starts:
        words = re.finditer(r"[^\s,;|]+", line)
        starts = [word.start() for word in words if is_address(word[0])]
    return [_address_at_start(line[start:end]) for start, end in pairwise([*starts, len(line)])]


def _unquoted(text: str) -> str:
    """The address in a quoted text, which may be a whole row that a spreadsheet held in one cell."""
    return _address_at_start(text) if re.search(r"\t|[,;|].* ", text) else text


def _address_at_start(text: str) -> str:
    """The address that begins the text. It ends at a space, or at a delimiter that clearly begins a column."""
    word = text.split()[0]
    rest = text[len(word) :]
    runs_on = bool(re.match(r" \w", rest)) and not _DELIMITER.match(word[-1])
    word = word.rstrip(_DELIMITERS)
    for found in _DELIMITER.finditer(word):
        before = word[: found.start()]
        cell = _CELL_END.split(text[found.end() : found.end() + _LONGEST_NAME], maxsplit=1)[0]
        if _is_complete(before) or cell.startswith('"') or _is_name(cell, before):
            return before
        if (runs_on and _has_words(cell)) or (_is_capitalized_word(cell, before) and not cell.isupper()):
            raise _ambiguous(found[0])
    if runs_on and not _is_complete(word) and _may_go_on(word, rest.strip()):
        raise _ambiguous(" ")
    return word


def _has_words(cell: str) -> bool:
    first, space, _ = cell.partition(" ")
    return bool(space) and any(map(str.isalpha, first)) and not _REST_OF_ADDRESS.search(first)


def _may_go_on(address: str, rest: str) -> bool:
    """Whether what follows a space may be more of a search's words, or of a file's name."""
    is_name_after_id = address[-1].isdigit() and rest[0].isupper()
    return bool(_REST_OF_ADDRESS.search(rest)) or ("?" in address and not is_name_after_id)


def _ambiguous(delimiter: str) -> InputError:
    return InputError(
        f"its {delimiter!r} may begin a name or belong to the address. "
        "Put the address in quotes, and write a space in it as %20."
    )


def _single_address(addresses: list[str], line: str) -> str:
    """The line's one address, or the line itself if it has none.

    Beside a full URL, a bare host such as Booking.com is taken for a name.
    """
    chosen = [address for address in addresses if _SCHEME.match(address)] or addresses
    places = {(host_of(url), url.split("/", 3)[3]) for url in map(web_url, chosen)}
    if len(places) > 1:
        raise InputError("it has several addresses. Put one on each line.")
    return chosen[0] if chosen else line.strip()
