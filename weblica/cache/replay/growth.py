"""Replays a snapshot together with the visits by which it has grown, merged or not."""

import itertools
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import IO

from weblica.cache.replay.snapshot_cache import KeyEntries, SnapshotCache
from weblica.cache.replay.state import State
from weblica.core.episode import Move
from weblica.core.exchange import Body
from weblica.http.findings import Findings
from weblica.http.rules import Rules
from weblica.snapshots.format import limits
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.entries import START, Entry, visit_entries
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.growth.visits import NewVisit, VisitReader, finished_names

Lookup = Callable[[str, State], list[Entry]]
"""The recordings with a key that an episode in some state may be served."""


class GrowingCache(SnapshotCache):
    """A snapshot, and the finished visits in a spool as if they had been merged into it."""

    def __init__(self, stored: SnapshotCache, spool: Spool) -> None:
        super().__init__(stored.snapshot)
        self.states = lambda visit: self._states.get(visit) or stored.states(visit)
        self.entries = lambda key: self._entries.get(key) or stored.entries(key)
        self._spool = spool
        self._reader = VisitReader(stored.snapshot)
        self._read_bytes = 0
        self._entries: dict[str, KeyEntries] = {}
        """For the keys that new visits have."""
        self._states: dict[int, tuple[str, ...]] = {}
        self._bodies: set[Body] = set()
        self._ids = itertools.count(limits.MAX_ENTRIES + 1)

    def catch_up(self) -> None:
        for name in finished_names(self._spool, self._read_bytes):
            if name not in self.grown:
                self._add(self._reader.read(self._spool, name))
            self._read_bytes += len(name) + 1

    def open_body(self, body: Body) -> IO[bytes]:
        return self._spool.open_body(body) if body in self._bodies else super().open_body(body)

    def check_body(self, body: Body) -> None:
        if body not in self._bodies:
            super().check_body(body)

    def _add(self, new: NewVisit) -> None:
        number, stored = len(self.manifest.visits), self.snapshot.rules
        self.manifest = self.manifest.model_copy(update={"visits": (*self.manifest.visits, new.visit)})
        self.grown[new.grown.name] = number
        messages = self._reader.assumed_messages(new.exchanges)
        rules = Rules(stored.all, stored.findings + Findings(operations=messages)) if messages else stored
        setting, read = self.manifest.setting_of(number), partial(read_body, self._spool)
        entries, changes = visit_entries(new.numbered(number), rules, setting.site, setting.started.timestamp(), read)
        self._states[number] = START, *(change.state for change in changes)
        for entry in entries:
            if entry.key not in self._entries:
                self._entries[entry.key] = self.stored_entries(entry.key)
            self.file(replace(entry, id=next(self._ids)), self._entries[entry.key])
            self._bodies.add(entry.exchange.body)


class Tiers:
    """The order in which an episode tries the recordings: the visit that it follows, the snapshot's own, the grown.

    So growth only fills misses, and a snapshot goes on showing what it showed before it grew.
    """

    def __init__(self, cache: SnapshotCache, follows: Move | None = None, only: Collection[str] | None = None) -> None:
        """`only` names the grown visits that may serve. Without it, all may that have ended by now."""
        self._cache = cache
        self._is_own = bool(follows and follows.is_own)
        self.followed = cache.grown.get(follows.visit) if follows else None
        self._only = None if only is None else sorted(cache.grown[name] for name in only if name in cache.grown)
        self._visits = len(cache.manifest.visits)
        self.lookups: list[Lookup] = [self._recorded, self._shared] if cache.grown else [self._recorded]
        if self.followed is not None:
            grown = cache.manifest.grown_of(self.followed)
            # After a refused password, a state has the name of the one in which the visitor is signed in.
            self.lookups = [self._followed, *([self._assets] if grown and grown.is_private else self.lookups)]

    def is_own(self, entry: Entry) -> bool:
        """Whether this very episode made the recording."""
        return self._is_own and entry.exchange.visit == self.followed

    def _followed(self, key: str, _: State) -> list[Entry]:
        return self._cache.entries(key).by_visit.get(self.followed or 0, [])

    def _recorded(self, key: str, _: State) -> list[Entry]:
        return self._cache.entries(key).recorded

    def _assets(self, key: str, state: State) -> list[Entry]:
        return [entry for entry in self._recorded(key, state) if entry.fits_any_state]

    def _shared(self, key: str, state: State) -> list[Entry]:
        entries = self._cache.entries(key)
        found: Iterable[Entry]
        if self._only is None:
            found = (entry for name in (None, *state.reached) for entry in entries.shared.get(name, ()))
        else:
            found = (entry for visit in self._only for entry in entries.by_visit.get(visit, ()))
            found = (each for each in found if each.fits_any_state or self._cache.state_of(each) in state.reached)
        offered = (each for each in found if each.exchange.visit < self._visits and self._cache.is_shared(each))
        return sorted((each for each in offered if each.exchange.visit != self.followed), key=lambda each: each.id)
