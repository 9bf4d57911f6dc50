"""The library's SQLite catalogue: a row for each name of each snapshot. It can be rebuilt from the files."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from weblica.core.io.versions import read_version

CATALOGUE_VERSION = 1

_SCHEMA = f"""
begin immediate;
create table if not exists listings (
    digest text, name text, site text, start_url text, recorded text, bytes integer, parents text, filed real,
    primary key (digest, name)
);
create index if not exists by_name on listings (name);
create index if not exists by_site on listings (site);
pragma user_version = {CATALOGUE_VERSION};
commit;
"""
_LOCK_TIMEOUT_S = 60


class CatalogueRow(NamedTuple):
    """One name of one snapshot."""

    digest: str
    name: str
    site: str
    """The start page's host, with its port and without `www.`."""
    start_url: str
    recorded: str
    bytes: int
    parents: str
    """Their digests, with spaces between."""
    filed: float
    """When it got this name. A name stands for the snapshot that got it last."""


class Catalogue:
    """The open catalogue. Queries return the oldest row first. Any number of processes may have it open."""

    def __init__(self, path: Path) -> None:
        from sqlite_utils import Database  # slow to load, and a snapshot that is given by its path needs no catalogue

        self._database = Database(sqlite3.connect(path, timeout=_LOCK_TIMEOUT_S), execute_plugins=False)
        try:
            self._database.execute("pragma synchronous = off")
            (version,) = self._database.execute("pragma user_version").fetchone()
            if version:
                read_version(version, CATALOGUE_VERSION, f"The library in {path.parent}")
            else:
                self._database.executescript(_SCHEMA)
            self._table = self._database.table("listings")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    def change(self, add: Iterable[CatalogueRow] = (), drop: Iterable[str] = ()) -> None:
        """Drops the rows of the digests in `drop` and then adds `add`, in one transaction."""
        with self._database.conn:
            # sqlite-utils reads before it writes, and SQLite fails rather than waits to upgrade a read lock.
            self._database.execute("begin immediate")
            for digest in drop:
                self._table.delete_where("digest = ?", [digest])
            self._table.insert_all((row._asdict() for row in add), replace=True)

    def digests(self) -> set[str]:
        return {digest for (digest,) in self._database.execute("select distinct digest from listings")}

    def named(self, name: str) -> list[CatalogueRow]:
        return self._where("name = :value", name)

    def of_site(self, site: str) -> list[CatalogueRow]:
        return self._where("site = :value", site)

    def starting(self, prefix: str) -> list[CatalogueRow]:
        """The rows whose digest starts with `prefix`."""
        return self._where("digest >= :value and digest < :value || 'g'", prefix)

    def children(self, digest: str) -> list[CatalogueRow]:
        """The rows of the snapshots whose only parent is this one."""
        return self._where("parents = :value", digest)

    def mentioning(self, word: str) -> list[CatalogueRow]:
        """The rows with `word` in their name or start URL, or at the start of their digest."""
        return self._where("instr(name, :value) or instr(lower(start_url), :value) or instr(digest, :value) = 1", word)

    def _where(self, condition: str, value: str) -> list[CatalogueRow]:
        parameters = {"value": value.encode(errors="replace").decode()}  # SQLite refuses a lone surrogate
        return [CatalogueRow(**row) for row in self._table.rows_where(condition, parameters, order_by="filed, digest")]
