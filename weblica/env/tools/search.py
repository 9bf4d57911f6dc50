"""The search tool: full-text search over files and snapshots, or a query to a retrieval server."""

import re
import sqlite3
import threading
from functools import lru_cache
from http.client import HTTPException
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.request import Request, urlopen

import msgpack

from weblica.core.errors import EnvError, InputError
from weblica.core.io.files import StrPath
from weblica.core.urls import host_of, web_url
from weblica.env.tools.calls import Call, Result, Tool, prompt
from weblica.env.tools.passages import SUFFIXES, Passage, passages, split_title

if TYPE_CHECKING:
    from sqlite_utils.db import Table

_MAX_QUERY_WORDS = 64
_TIMEOUT_S = 30

_index_lock = threading.Lock()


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
