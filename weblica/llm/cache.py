"""The reply cache: a SQLite file, shared by processes, so that no reply is paid for twice.

A request is stored only as its hash.
"""

import hashlib
import json
import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weblica.core.errors import InputError
from weblica.core.io.versions import read_version
from weblica.llm.messages import Completion

if TYPE_CHECKING:
    from sqlite_utils import Database

VERSION = 1

_LOCK_SECONDS = 30
_TABLE = """create table if not exists replies (
    request text primary key, text text not null, reasoning text not null,
    tokens_in integer not null, tokens_out integer not null
)"""


def request_key(url: str, request: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps([url, request], sort_keys=True).encode()).hexdigest()


@dataclass
class ReplyCache:
    """Completions by request key. Each operation opens its own connection, so any thread may call it."""

    path: Path

    def get(self, key: str) -> Completion | None:
        # Not the table API, which would take a file that has lost its table for an empty cache.
        query = "select text, reasoning, tokens_in, tokens_out from replies where request = ?"
        try:
            with self._open() as database:
                rows = list(database.query(query, [key]))
        except (sqlite3.Error, OSError) as error:
            raise InputError(
                f"Cannot use the reply cache {self.path} ({error}). Delete it, or use --no-cache."
            ) from None
        return Completion(**rows[0], cached=True) if rows else None

    def put(self, key: str, reply: Completion) -> None:
        """Only warns if it cannot write, so that a full disk does not cost the caller a reply that is paid for."""
        row = {column: getattr(reply, column) for column in ("text", "reasoning", "tokens_in", "tokens_out")}
        try:
            with self._open() as database:
                database.table("replies").insert({"request": key, **row}, replace=True)
        except (sqlite3.Error, OSError) as error:
            logging.getLogger(__name__).warning("A reply could not be kept in %s (%s).", self.path, error)

    @contextmanager
    def _open(self) -> Iterator["Database"]:
        from sqlite_utils import Database  # slow to load: it imports numpy and pandas if they are installed

        if not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(0o600)
        with closing(sqlite3.connect(self.path, timeout=_LOCK_SECONDS, isolation_level=None)) as connection:
            database = Database(connection, execute_plugins=False, recursive_triggers=False)
            [version] = database.execute("pragma user_version").fetchone()
            if version:
                read_version(
                    version, VERSION, f"The reply cache {self.path}", remedy="Upgrade Weblica, or use --no-cache."
                )
            else:
                database.executescript(f"begin immediate; {_TABLE}; pragma user_version = {VERSION}; commit")
            yield database
