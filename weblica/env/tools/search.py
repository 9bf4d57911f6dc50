"""The search tool: full-text search over the passages of files and snapshots, or a query to a retrieval server."""

import os
import re
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from html.parser import HTMLParser
from http.client import HTTPException
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.request import Request, urlopen

import msgpack
from w3lib.encoding import html_body_declared_encoding

from weblica.core.errors import EnvError, InputError
from weblica.core.exchange import media_type
from weblica.core.io.files import MAX_TEXT_BYTES, StrPath, open_text, read_text
from weblica.core.urls import host_of, web_url
from weblica.env.tools.calls import Call, Result, Tool, prompt
from weblica.http.charset import body_text
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_listing, find_snapshot
from weblica.tasks.rows import json_rows, open_rows

if TYPE_CHECKING:
    from sqlite_utils.db import Table

SUFFIXES = (".txt", ".md", ".rst", ".csv", ".html", ".htm", ".jsonl", ".wacz")

_PASSAGE = re.compile(r"\S.{0,799}(?=\s|$)|\S{800}")
_INVISIBLE = ("script", "style", "template", "svg")
_INLINE = ("a", "b", "code", "em", "i", "mark", "small", "span", "strong", "sub", "sup", "u")

_MAX_QUERY_WORDS = 64
_TIMEOUT_S = 30

_index_lock = threading.Lock()


class Passage(NamedTuple):
    """A document, or a piece of one, with its title."""

    title: str
    text: str


def passages(source: Path) -> Iterator[Passage]:
    """The passages of a folder, a file or a snapshot in the library, always in the same order."""
    for path in _files(source) if source.is_dir() else [source]:
        for title, text in _documents(path, os.fspath(path.relative_to(source)) if source.is_dir() else path.name):
            for part in _PASSAGE.findall(_tidy(text)):
                yield Passage(_tidy(title)[:300], part)


def split_title(contents: str) -> Passage:
    """Reads the `contents` of a row in a retrieval corpus, whose first line is the title."""
    title, _, text = contents.partition("\n")
    return Passage(title, text) if text else Passage("", title)


def _files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _files(path)
        elif path.is_file() and path.suffix.lower() in SUFFIXES:
            yield path


def _documents(path: Path, name: str) -> Iterator[Passage]:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES and not path.exists() and not find_listing(path.name):
        raise InputError(f"Cannot search {path}: there is no such folder, file or snapshot. Check the path.")
    if suffix == ".wacz" or (suffix not in SUFFIXES and not path.exists()):
        yield from _pages(find_snapshot(path if suffix == ".wacz" else path.name))
    elif suffix == ".jsonl":
        yield from _corpus_rows(path, name)
    elif suffix in (".html", ".htm"):
        with path.open("rb") as file:
            declared = html_body_declared_encoding(file.read(1024))
        yield _PageText(open_text(path, "page", encoding=declared).read()).document(name)
    elif suffix in SUFFIXES:
        yield Passage(name, read_text(path, "file"))
    else:
        raise InputError(f"Cannot search {path}. Give a folder, or a file that ends in {', '.join(SUFFIXES)}.")


def _corpus_rows(path: Path, name: str) -> Iterator[Passage]:
    for line, row in json_rows(open_rows(path, "corpus")):
        columns = (
            {str(column).strip().lower(): value for column, value in row.items()} if isinstance(row, Mapping) else {}
        )
        if not columns.keys() & {"contents", "text", "content"}:
            raise InputError(
                f"Cannot search {path}: line {line} has no column text, content or contents. "
                f"Its columns are {', '.join(columns) or 'none':.200}. Rename one, or leave the file out."
            )
        if columns.get("contents"):
            yield split_title(str(columns["contents"]))
        elif text := columns.get("text") or columns.get("content"):
            yield Passage(str(columns.get("title") or name), str(text))


def _pages(path: Path) -> Iterator[Passage]:
    """A snapshot's pages, each as it was first recorded, so before the writes that a task may ask for."""
    seen = set[str]()
    with Snapshot(path) as snapshot:
        for exchange in snapshot.exchanges():
            url = exchange.request.url
            is_page = media_type(exchange.headers) == "text/html"
            is_read = exchange.request.method == "GET" and exchange.status == 200
            if is_page and is_read and url not in seen and exchange.body.size <= MAX_TEXT_BYTES:
                seen.add(url)
                page = body_text(read_body(snapshot, exchange.body), exchange.headers)
                yield _PageText(page).document(url)


def _tidy(text: str) -> str:
    return " ".join(text.encode(errors="replace").decode().split())


class _PageText(HTMLParser):
    """Collects the title and the visible text of an HTML page."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self._within = ""
        self._texts: dict[str, list[str]] = {"": [], "title": []}
        with suppress(AssertionError):  # how HTMLParser refuses an unknown <![declaration
            self.feed(html)
            self.close()

    def document(self, place: str) -> Passage:
        title = "".join(self._texts["title"]).strip()
        return Passage(f"{title[:100]}, {place}" if title else place, "".join(self._texts[""]))

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if not self._within and tag in (*_INVISIBLE, "title"):
            self._within = tag
        self.handle_data("" if tag in _INLINE else " ")

    def handle_endtag(self, tag: str) -> None:
        if tag == self._within:
            self._within = ""
        self.handle_data("" if tag in _INLINE else " ")

    def handle_data(self, data: str) -> None:
        self._texts.get(self._within, []).append(data)


class SearchTool(Tool):
    """Gives the passages that best match the words in `<search>`."""

    tag = "search"

    def __init__(self, source: StrPath, results: int = 3) -> None:
        """`source` is a folder, a file, a snapshot, or the URL of a retrieval server with GEM's protocol."""
        is_url = isinstance(source, str) and re.match("(?i)https?://", source)
        self._source = web_url(str(source)) if is_url else Path(source).expanduser().absolute()
        self._results = results

    def begin(self) -> str:
        self._find("test")  # builds the index, or finds that the server is down, before a model is asked
        return prompt("search")

    def run(self, call: Call) -> Result:
        if not re.search(r"\w", call.text):
            return Result("The query is empty.", ok=False)
        found = [f"Doc {n}(Title: {title}) {text}" for n, (title, text) in enumerate(self._find(call.text.strip()), 1)]
        return Result("<information>\n" + ("\n".join(found) or "Nothing was found.") + "\n</information>")

    def _find(self, query: str) -> list[Passage]:
        if isinstance(self._source, str):
            return _retrieve(self._source, query, self._results)
        # Each word is quoted, so that nothing in a query counts as FTS5's syntax.
        any_word = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", _space_cjk(query))[:_MAX_QUERY_WORDS])
        with _index_lock:
            table = _index(self._source)
            # Table.search would read every matching passage before it ranks them. This reads only the best.
            best = table.db["passages_fts"].rows_where(
                "passages_fts match ?", [any_word], select="rowid", order_by="rank, rowid", limit=self._results
            )
            rows = [table.get(hit["rowid"]) for hit in best]
        return [Passage(row["title"], row["text"]) for row in rows]


@lru_cache(maxsize=8)
def _index(source: Path) -> "Table":
    """The passages of `source`, indexed once in a process, in a temporary file that SQLite removes by itself."""
    from sqlite_utils.db import Database, Table  # slow to load: it imports numpy and pandas if they are installed

    database = Database(sqlite3.connect("", check_same_thread=False), execute_plugins=False)
    table = Table(database, "passages").create({"title": str, "text": str, "words": str})
    rows = ({"title": title, "text": text, "words": _space_cjk(f"{title} {text}")} for title, text in passages(source))
    try:
        with database.atomic():
            table.insert_all(rows)
    except OSError as error:
        raise InputError(f"Cannot search {error.filename}: {error.strerror}. Check the path.") from None
    if not table.count:
        raise InputError(f"There is no text to search in {source}. Give files that end in {', '.join(SUFFIXES)}.")
    table.enable_fts(["words"], tokenize="porter unicode61")
    return table


def _space_cjk(text: str) -> str:
    """Makes a word of each Chinese or Japanese character, since those scripts have no spaces between words."""
    return re.sub("[\u3040-\u30ff\u3400-\u9fff]", r" \g<0> ", text)


def _retrieve(url: str, query: str, results: int) -> list[Passage]:
    body = msgpack.packb({"query": query, "topk": results, "return_scores": True}, unicode_errors="replace")
    try:
        with urlopen(Request(url, body, {"Content-Type": "application/msgpack"}), timeout=_TIMEOUT_S) as response:
            return [split_title(hit["document"]["contents"]) for hit in msgpack.unpack(response)["result"][:results]]
    except (OSError, HTTPException) as error:
        raise EnvError(f"The retrieval server at {host_of(url)} failed: {error}. Check its URL.") from None
    except (ValueError, TypeError, LookupError, AttributeError):
        raise EnvError(f"{host_of(url)} does not answer as GEM's retrieval server does. Check its URL.") from None
