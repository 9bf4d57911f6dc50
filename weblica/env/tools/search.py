"""The search tool: over files and snapshots, or at a retrieval server."""

import re
import sqlite3
import threading
from functools import lru_cache
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

import msgpack

from weblica.core.errors import EnvError, InputError
from weblica.core.io.files import StrPath
from weblica.core.urls import host_of, web_url
from weblica.env.tools.calls import Call, Result, Tool, prompt
from weblica.env.tools.passages import KINDS, Passage, passages, titled

_MOST_WORDS = 64
_PATIENCE_S = 30

_using_index = threading.Lock()


class SearchTool(Tool):
    tag = "search"

    def __init__(self, source: StrPath, results: int = 3) -> None:
        """`source` is a folder, a file, a snapshot, or the URL of a server that answers as GEM's does."""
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
        any_word = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", _spaced(query))[:_MOST_WORDS])
        best = "select title, text from passages where passages match ? order by rank, rowid limit ?"
        with _using_index:
            return list(map(Passage._make, _index(self._source).execute(best, (any_word, self._results))))


@lru_cache(maxsize=8)
def _index(source: Path) -> sqlite3.Connection:
    """Built once in a process, in a file that SQLite removes by itself."""
    index = sqlite3.connect("", check_same_thread=False)
    index.execute(
        "create virtual table passages using fts5(title unindexed, text unindexed, words, tokenize='porter unicode61')"
    )
    try:
        with index:
            rows = ((title, text, _spaced(f"{title} {text}")) for title, text in passages(source))
            added = index.executemany("insert into passages values (?, ?, ?)", rows).rowcount
    except OSError as error:
        raise InputError(f"Cannot search {error.filename}: {error.strerror}. Check the path.") from None
    if not added:
        raise InputError(f"There is no text to search in {source}. Give files that end in {', '.join(KINDS)}.")
    return index


def _spaced(text: str) -> str:
    """Chinese and Japanese have no spaces between words, so each of their characters counts as one."""
    return re.sub("[\u3040-\u30ff\u3400-\u9fff]", r" \g<0> ", text)


def _retrieve(url: str, query: str, results: int) -> list[Passage]:
    asked = msgpack.packb({"query": query, "topk": results, "return_scores": True}, unicode_errors="replace")
    try:
        with urlopen(Request(url, asked, {"Content-Type": "application/msgpack"}), timeout=_PATIENCE_S) as answer:
            return [titled(one["document"]["contents"]) for one in msgpack.unpack(answer)["result"][:results]]
    except (OSError, HTTPException) as error:
        raise EnvError(f"The retrieval server at {host_of(url)} failed: {error}. Check its URL.") from None
    except (ValueError, TypeError, LookupError, AttributeError):
        raise EnvError(f"{host_of(url)} does not answer as GEM's retrieval server does. Check its URL.") from None
