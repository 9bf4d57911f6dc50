"""The library's SQLite catalogue: a row for each name of each snapshot. All of it can be worked out from the files."""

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
_PATIENCE_S = 60


class CatalogueRow(NamedTuple):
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
    """Listings come oldest first. Any number of processes may have it open."""

    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path, timeout=_PATIENCE_S)
        try:
            self._database.execute("pragma synchronous = off")
            (version,) = self._database.execute("pragma user_version").fetchone()
            if version:
                read_version(version, CATALOGUE_VERSION, f"The library in {path.parent}")
            else:
                self._database.executescript(_SCHEMA)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    def change(self, add: Iterable[CatalogueRow] = (), drop: Iterable[str] = ()) -> None:
        """Drops the listings of these digests and then adds, as one step."""
        with self._database:
            self._database.executemany("delete from listings where digest = ?", ((digest,) for digest in drop))
            self._database.executemany("insert or replace into listings values (?, ?, ?, ?, ?, ?, ?, ?)", add)

    def digests(self) -> set[str]:
        return {digest for (digest,) in self._database.execute("select distinct digest from listings")}

    def named(self, name: str) -> list[CatalogueRow]:
        return self._where("name = ?", name)

    def of_site(self, site: str) -> list[CatalogueRow]:
        return self._where("site = ?", site)

    def starting(self, prefix: str) -> list[CatalogueRow]:
        return self._where("digest >= ?1 and digest < ?1 || 'g'", prefix)

    def children(self, digest: str) -> list[CatalogueRow]:
        """Those that extend this snapshot alone."""
        return self._where("parents = ?", digest)

    def mentioning(self, word: str) -> list[CatalogueRow]:
        return self._where("instr(name, ?1) or instr(lower(start_url), ?1) or instr(digest, ?1) = 1", word)

    def _where(self, condition: str, value: str) -> list[CatalogueRow]:
        query = f"select * from listings where {condition} order by filed, digest"
        return list(map(CatalogueRow._make, self._database.execute(query, (value.encode(errors="replace").decode(),))))
