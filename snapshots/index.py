"""The SQLite index of a snapshot: every exchange, its entries by key, and where each body lies."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from weblica.core.exchange import Exchange
from weblica.snapshots.contents import Contents, read_body
from weblica.snapshots.entries import Entry, visit_entries
from weblica.snapshots.rules import Rules

EXCHANGE_JSON = TypeAdapter(Exchange)
_ENTRY_JSON = TypeAdapter(Entry)


MATCHING_VERSION = 1
"""Raise it when keys, roles or states would come out otherwise. An index with another is rebuilt when it is opened."""


def write_index(
    path: Path, contents: Contents, rules: Rules, visits: Iterable[list[Exchange]], offsets: Mapping[str, int]
) -> None:
    from sqlite_utils import Database  # slow to import, and replay has no use for it

    database = Database(path)
    database.execute("pragma synchronous = off")
    database.execute(f"pragma user_version = {MATCHING_VERSION}")
    columns = {"id": int, "key": str, "method": str, "url": str, "visit": int, "step": int, "entry": str}
    entries = database.create_table("entries", columns, pk="id")
    writes = database.create_table("writes", {"visit": int, "place": int, "name": str}, pk=("visit", "place"))
    bodies = database.create_table("bodies", {"digest": str, "offset": int}, pk="digest")
    start, read = (contents.manifest.start_url, contents.manifest.started.timestamp()), partial(read_body, contents)
    for found, names in (visit_entries(visit, rules, *start, read) for visit in visits):
        entries.insert_all(_row(entry) for entry in found)
        writes.insert_all({"visit": found[0].exchange.visit, "place": n, "name": name} for n, name in enumerate(names))
    bodies.insert_all({"digest": digest, "offset": offset} for digest, offset in offsets.items())
    for indexed in (["key"], ["url"], ["visit", "step"]):
        entries.create_index(indexed)
    database.close()


def _row(entry: Entry) -> dict[str, Any]:
    exchange = entry.exchange
    return {
        "key": entry.key,
        "method": exchange.request.method,
        "url": exchange.request.url,
        "visit": exchange.visit,
        "step": exchange.asked.step,
        "entry": _ENTRY_JSON.dump_json(entry, exclude_defaults=True).decode(),
    }


class Index:
    """Reads an index. The file may be deleted once this is open."""

    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True, check_same_thread=False)
        self._database.execute("pragma trusted_schema = off")
        self._database.execute("select 1 from entries limit 1")
        self.is_current: bool = self._database.execute("pragma user_version").fetchone()[0] == MATCHING_VERSION

    def close(self) -> None:
        self._database.close()

    def with_key(self, key: str) -> list[Entry]:
        return list(self._entries("where key = ? order by id", key))

    def in_visit(self, visit: int) -> list[Entry]:
        return list(self._entries("where visit = ? order by id", visit))

    def around(self, url: str, count: int) -> list[Entry]:
        """The entries whose URLs sort next to this one."""
        after = self._entries("where url >= ? order by url limit ?", url, count)
        return [*after, *self._entries("where url < ? order by url desc limit ?", url, count)]

    def entries(self) -> Iterator[Entry]:
        return self._entries("order by id")

    def writes(self, visit: int) -> list[str]:
        rows = self._database.execute("select name from writes where visit = ? order by place", (visit,))
        return [name for (name,) in rows]

    def offsets(self) -> dict[str, int]:
        return dict(self._database.execute("select digest, offset from bodies"))

    def offset(self, digest: str) -> int | None:
        row = self._database.execute("select offset from bodies where digest = ?", (digest,)).fetchone()
        return int(row[0]) if row else None

    def _entries(self, clause: str, *values: object) -> Iterator[Entry]:
        for number, text in self._database.execute(f"select id, entry from entries {clause}", values):
            yield replace(_ENTRY_JSON.validate_json(text), id=number)
