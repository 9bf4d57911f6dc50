"""Replays a snapshot together with the visits by which it has grown, merged or not."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import IO

from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.core.episode import Move
from weblica.core.exchange import Body
from weblica.http.findings import Findings
from weblica.http.roles import is_static
from weblica.http.rules import Rules
from weblica.snapshots.format import limits
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.entries import START, Entry, visit_entries
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.growth.visits import NewVisit, VisitReader, finished_names

Lookup = Callable[[str], list[Entry]]


class GrowingCache(SnapshotCache):
    """A snapshot, and the finished visits in a spool as if they had been merged into it."""

    def __init__(self, stored: SnapshotCache, spool: Spool) -> None:
        super().__init__(stored.snapshot)
        self.with_key = lambda key: [*stored.with_key(key), *self._entries.get(key, ())]
        self.states = lambda visit: self._states.get(visit) or stored.states(visit)
        self._spool = spool
        self._reader = VisitReader(stored.snapshot)
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        self._states: dict[int, tuple[str, ...]] = {}
        self._bodies: set[Body] = set()
        self._ids = itertools.count(limits.MAX_ENTRIES + 1)

    def catch_up(self) -> None:
        for name in finished_names(self._spool):
            if name not in self.grown:
                self._add(self._reader.read(self._spool, name))

    def open_body(self, body: Body) -> IO[bytes]:
        return self._spool.open_body(body) if body in self._bodies else super().open_body(body)

    def check_body(self, body: Body) -> None:
        if body not in self._bodies:
            super().check_body(body)

    def _add(self, new: NewVisit) -> None:
        number, stored = len(self.manifest.visits), self.snapshot.rules
        self.manifest = self.manifest.model_copy(update={"visits": (*self.manifest.visits, new.visit)})
        self.grown[new.grown.name] = number
        rules = Rules(stored.all, stored.findings + Findings(operations=self._reader.assumed_messages(new.exchanges)))
        setting, read = self.manifest.setting_of(number), partial(read_body, self._spool)
        entries, changes = visit_entries(new.numbered(number), rules, setting.site, setting.started.timestamp(), read)
        self._states[number] = START, *(change.state for change in changes)
        for entry in entries:
            self._entries[entry.key].append(replace(entry, id=next(self._ids)))
            self._bodies.add(entry.exchange.body)


class Tiers:
    """The order in which an episode tries the recordings: the visit that it follows, the snapshot's own, the grown.

    So growth only fills misses, and a snapshot goes on showing what it showed before it grew.
    """

    def __init__(self, cache: SnapshotCache, follows: Move | None = None, only: Collection[str] | None = None) -> None:
        self._cache = cache
        self._follows = follows
        self.followed = cache.grown.get(follows.visit) if follows else None
        self._grown = {cache.grown[name] for name in (cache.grown if only is None else only) if name in cache.grown}
        """The grown visits that had ended when the episode began."""

    def lookups(self, with_key: Lookup) -> list[Lookup]:
        if not self._cache.grown:
            return [with_key]
        tiers: list[Callable[[Entry], bool]] = [self._is_recorded, self._is_shared]
        if self.followed is not None:
            # After a refused password, a state has the name of the one in which the visitor is signed in.
            is_apart = self._is_private(self.followed)
            tiers = [self._is_followed, *([self._is_asset] if is_apart else tiers)]
        return [partial(_filtered, with_key, admits) for admits in tiers]

    def is_own(self, entry: Entry) -> bool:
        """Whether this very episode made the recording."""
        return bool(self._follows and self._follows.is_own and self._is_followed(entry))

    def _is_followed(self, entry: Entry) -> bool:
        return entry.exchange.visit == self.followed

    def _is_recorded(self, entry: Entry) -> bool:
        return not self._cache.manifest.grown_of(entry.exchange.visit)

    def _is_shared(self, entry: Entry) -> bool:
        visit = entry.exchange.visit
        return visit in self._grown and visit != self.followed and not self._is_private(visit)

    def _is_asset(self, entry: Entry) -> bool:
        exchange = entry.exchange
        return self._is_recorded(entry) and is_static(exchange.request, exchange.status, exchange.headers)

    def _is_private(self, visit: int) -> bool:
        grown = self._cache.manifest.grown_of(visit)
        return bool(grown and grown.is_private)


def _filtered(with_key: Lookup, admits: Callable[[Entry], bool], key: str) -> list[Entry]:
    return list(filter(admits, with_key(key)))
