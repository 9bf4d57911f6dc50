"""The SQLite index of a snapshot: every exchange, its entries by key, and where each body lies."""

import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from weblica.core.exchange import Body, Exchange
from weblica.http.rules import Rules
from weblica.snapshots.format import limits
from weblica.snapshots.format.container import over_limit, reading
from weblica.snapshots.format.contents import Contents, read_body
from weblica.snapshots.format.entries import START, Change, Entry, is_plausible, visit_entries
from weblica.snapshots.format.manifest import Manifest

INDEX = "weblica/index.sqlite"
EXCHANGE_JSON = TypeAdapter(Exchange)
_ENTRY_JSON = TypeAdapter(Entry)

MATCHING_VERSION = 6
"""Raise it when keys, roles or states would come out otherwise, or `verify` takes older snapshots for forged.

An index with another is rebuilt when it is opened.
"""

_TABLES = (
    """create table entries (
        id integer primary key, key text, method text, url text, visit integer, step integer, entry text
    )""",
    "create table writes (visit integer, place integer, name text, primary key (visit, place))",
    "create table bodies (digest text primary key, offset integer)",
)
_INDEXES = (
    "create index idx_entries_key on entries (key)",
    "create index idx_entries_url on entries (url)",
    "create index idx_entries_visit_step on entries (visit, step)",
)

Row = tuple[Any, ...]


def write_index(
    path: Path, contents: Contents, rules: Rules, visits: Iterable[list[Exchange]], offsets: Mapping[str, int]
) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        for statement in ("pragma synchronous = off", f"pragma user_version = {MATCHING_VERSION}", *_TABLES):
            database.execute(statement)
        for entries, writes in derived_rows(contents, rules, visits):
            database.executemany("insert into entries values (?, ?, ?, ?, ?, ?, ?)", entries)
            database.executemany("insert into writes values (?, ?, ?)", writes)
        database.executemany("insert into bodies values (?, ?)", offsets.items())
        for statement in _INDEXES:
            database.execute(statement)


def derived_rows(
    contents: Contents, rules: Rules, visits: Iterable[list[Exchange]]
) -> Iterator[tuple[Iterator[Row], list[Row]]]:
    """For each visit, the rows of `entries` and of `writes` that follow from its exchanges and the rules."""
    indexer = VisitIndexer(contents.manifest, rules, partial(read_body, contents))
    first_id = 1
    for visit, exchanges in _numbered(visits, len(contents.manifest.visits)):
        entries, changes = indexer.index(visit, exchanges)
        writes = [(visit, place, change.state) for place, change in enumerate(changes)]
        yield (_row(number, entry) for number, entry in enumerate(entries, first_id)), writes
        first_id += len(entries)


def _numbered(visits: Iterable[list[Exchange]], count: int) -> Iterator[tuple[int, list[Exchange]]]:
    """Each visit with its number. One without exchanges is among them, since an effect may name its state."""
    following = 0
    for exchanges in filter(None, visits):
        yield from ((empty, []) for empty in range(following, min(exchanges[0].visit, count)))
        yield exchanges[0].visit, exchanges
        following = exchanges[0].visit + 1
    yield from ((empty, []) for empty in range(following, count))


@dataclass
class VisitIndexer:
    """Makes the entries of a snapshot's visits, which must come in order, since one may begin after another."""

    manifest: Manifest
    rules: Rules
    read: Callable[[Body], bytes]
    _changes: dict[int, list[Change]] = field(default_factory=dict)

    def index(self, visit: int, exchanges: list[Exchange], site: str | None = None) -> tuple[list[Entry], list[Change]]:
        setting = self.manifest.setting_of(visit)
        earlier = []
        if visit < len(self.manifest.visits) and (after := self.manifest.visits[visit].after):
            earlier = [change for change in self._changes.get(after[0], ()) if change.step <= after[1]]
            earlier = [replace(change, step=-1) for change in earlier]
        started = setting.started.timestamp()
        entries, changes = visit_entries(exchanges, self.rules, site or setting.site, started, self.read, earlier)
        for join in self.rules.findings.joins:
            if join.visit == visit and changes[len(earlier) :] and join.same_as in self._changes:
                theirs = self._changes[join.same_as]
                changes[-1] = replace(changes[-1], state=theirs[-1].state if theirs else START)
        self._changes[visit] = changes
        return entries, changes


def _row(number: int, entry: Entry) -> Row:
    exchange = entry.exchange
    text = _ENTRY_JSON.dump_json(entry, exclude_defaults=True).decode()
    return number, entry.key, exchange.request.method, exchange.request.url, exchange.visit, exchange.asked.step, text


class Index:
    """Reads the index of the snapshot at `owner`. The file may be deleted once this is open.

    The file is untrusted. It must have exactly the tables above, which leaves it no SQL of its own to run. Each query
    only walks a B-tree, without sorting or filtering, and may not return more than the file holds.
    """

    def __init__(self, path: Path, owner: Path) -> None:
        self._owner = owner
        self._size = path.stat().st_size
        self._writes_in = cache(lambda visit: len(self.writes(visit)))
        self._database = sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True, check_same_thread=False)
        try:
            self.is_current = self._open() == MATCHING_VERSION
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    def with_key(self, key: str) -> list[Entry]:
        return list(self._entries("where key = ? order by id", key))

    def in_visit(self, visit: int) -> list[Entry]:
        return sorted(self._entries("where visit = ?", visit), key=lambda entry: entry.id)

    def around(self, url: str, count: int) -> list[Entry]:
        """The entries whose URLs sort next to this one."""
        after = self._entries("where url >= ? order by url limit ?", url, count)
        return [*after, *self._entries("where url < ? order by url desc limit ?", url, count)]

    def at_address(self, address: str) -> Iterator[Entry]:
        """The entries whose URL is this, with any query or none."""
        yield from self._entries("where url = ?", address)
        yield from self._entries("where url >= ? and url < ?", f"{address}?", f"{address}@")  # `@` follows `?`

    def entries(self) -> Iterator[Entry]:
        return self._entries("order by id")

    def writes(self, visit: int) -> list[str]:
        """The names of the states that the visit's writes led to."""
        return [str(name) for (name,) in self._query("select name from writes where visit = ? order by place", visit)]

    def offsets(self) -> dict[str, int]:
        return {digest: offset for digest, offset in self._query("select digest, offset from bodies")}

    def offset(self, digest: str) -> int:
        """Raises ValueError for a body that is not there."""
        [(offset,)] = self._query("select offset from bodies where digest = ?", digest)
        return int(offset)

    def entry_rows(self) -> Iterator[Row]:
        return self._query("select * from entries order by id")

    def write_rows(self) -> Iterator[Row]:
        return self._query("select * from writes order by visit, place")

    def is_intact(self) -> bool:
        """Whether SQLite's own structures hold, so that a look-up finds just what a full scan does."""
        return list(self._query("pragma integrity_check(1)")) == [("ok",)]

    def _open(self) -> int:
        with reading(self._owner, INDEX):
            self._database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(self._size + 1000, limits.MAX_ENTRY_BYTES))
            self._database.setlimit(sqlite3.SQLITE_LIMIT_SQL_LENGTH, 1000)
            self._database.executescript("pragma trusted_schema = off; pragma cell_size_check = on")
            schema = [sql or "" for (sql,) in self._query("select sql from sqlite_master limit 20")]
            expected = (*_TABLES, *_INDEXES, "", "")  # the indexes of two primary keys have no SQL
            if sorted(map(_sql_tokens, schema)) != sorted(map(_sql_tokens, expected)):
                raise ValueError("other tables")
            [(last,)] = self._query("select max(id) from entries")
            if (last or 0) > limits.MAX_ENTRIES:
                raise over_limit(self._owner, f"it has more than {limits.MAX_ENTRIES:,} entries")
            return int(next(self._query("pragma user_version"))[0])

    def _entries(self, clause: str, *values: object) -> Iterator[Entry]:
        with reading(self._owner, INDEX):
            for number, text in self._query(f"select id, entry from entries {clause}", *values):
                entry = replace(_ENTRY_JSON.validate_json(text), id=number)
                states = [entry.state + entry.changes_state, *(delivery.state for delivery in entry.deliveries)]
                nameless = not 0 <= min(states) <= max(states) <= self._writes_in(entry.exchange.visit)
                if nameless or not is_plausible(entry):
                    raise ValueError("an impossible entry")
                yield entry

    def _query(self, sql: str, *values: object) -> Iterator[Row]:
        """Stops at the size of the file, since rows that share pages can make a small file seem endless."""
        room = self._size
        with reading(self._owner, INDEX):
            for row in self._database.execute(sql, values):
                room -= 4 + sum(len(value) for value in row if isinstance(value, str | bytes))
                if room < 0:
                    raise ValueError("more than the file holds")
                yield row


def _sql_tokens(sql: str) -> list[str]:
    """The tokens of a statement, without the spacing and the quotes around names, which differ among writers."""
    return re.findall(r"\w+|\S", re.sub(r'["\[](?!integer|primary)(\w+)["\]]', r"\1", sql.lower()))
