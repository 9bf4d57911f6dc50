"""Replies that were paid for once, in a SQLite file that processes share. A request is kept only as its hash."""

import hashlib
import json
import logging
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from weblica.core.errors import InputError
from weblica.core.io.versions import read_version
from weblica.llm.reply import Completion

VERSION = 1

_LOCK_SECONDS = 30
_TABLE = """create table if not exists replies (
    request text primary key, text text not null, reasoning text not null,
    tokens_in integer not null, tokens_out integer not null
)"""


def request_key(url: str, request: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps([url, request], sort_keys=True).encode()).hexdigest()


class ReplyCache:
    """Each operation has a connection of its own, so any thread may call it."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def get(self, key: str) -> Completion | None:
        query = "select text, reasoning, tokens_in, tokens_out from replies where request = ?"
        try:
            with closing(self._connect()) as database:
                row = database.execute(query, [key]).fetchone()
        except (sqlite3.Error, OSError) as error:
            raise InputError(
                f"Cannot use the reply cache {self._path} ({error}). Delete it, or use --no-cache."
            ) from None
        return Completion(row[0], row[1], row[2], row[3], cached=True) if row else None

    def put(self, key: str, reply: Completion) -> None:
        """A reply that is paid for is not lost to a full disk."""
        row = [key, reply.text, reply.reasoning, reply.tokens_in, reply.tokens_out]
        try:
            with closing(self._connect()) as database:
                database.execute("insert or replace into replies values (?, ?, ?, ?, ?)", row)
        except (sqlite3.Error, OSError) as error:
            logging.getLogger(__name__).warning("A reply could not be kept in %s (%s).", self._path, error)

    def _connect(self) -> sqlite3.Connection:
        if not self._path.exists():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(0o600)
        database = sqlite3.connect(self._path, timeout=_LOCK_SECONDS, isolation_level=None)
        try:
            [version] = database.execute("pragma user_version").fetchone()
            if version:
                read_version(version, VERSION, f"The reply cache {self._path}, which --no-cache leaves out,")
            else:
                database.executescript(f"begin immediate; {_TABLE}; pragma user_version = {VERSION}; commit")
        except BaseException:
            database.close()
            raise
        return database
