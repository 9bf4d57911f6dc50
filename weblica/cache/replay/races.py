"""Requests that are under way together reach a site in any order, which need not be the order of the recording.

A network may delay any request. So one that comes too early can wait for its state, and one that a write has overtaken
can be answered as if it had come first. Either way, the page gets what the site would have sent.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.cache.replay.state import State
from weblica.core.exchange import Request
from weblica.http.rules import endpoint
from weblica.snapshots.format.entries import START, Entry, saves_silently

RACE_MS = 50
"""Requests that are this close together may have been under way at once."""
BURST_MS = 500
"""For this long after a write, more may follow without any action, as in a dialogue on a socket."""


def waits_until(cache: SnapshotCache, candidates: Sequence[Entry], state: State, asked_ms: int) -> int:
    """The page time until which a request may wait for the writes that came before it in a recording, or else 0."""
    ahead = [e for e in candidates if state.name in cache.states(e.exchange.visit)[: e.state] and _can_be_held(e)]
    ends = [state.changed_ms + BURST_MS] if ahead and state.name != START else []
    if any(entry.since <= RACE_MS for entry in ahead):
        ends.append(max(asked_ms, state.changed_ms) + RACE_MS)
    return max(ends, default=0)


def _can_be_held(entry: Entry) -> bool:
    """The page's clock waits for a page and for the end of a redirect, so no write could come meanwhile."""
    exchange = entry.exchange
    return not exchange.request.is_navigation and exchange.status // 100 != 3 and exchange.outcome == "complete"


@dataclass
class LatestWrites:
    """The writes of an episode's latest instant. The page had none of their responses when it made its other requests."""

    _ms: int = -1
    _recordings: list[Entry] = field(default_factory=list)

    def add(self, recordings: Sequence[Entry], ms: int) -> None:
        earlier = self._recordings if ms == self._ms else []
        self._ms, self._recordings = ms, earlier + [write for write in recordings if _can_be_held(write)]

    def overtaken(self, candidates: Sequence[Entry], ms: int) -> list[Entry]:
        """The reads that came just before one of these writes in the recording, and now come just after it."""
        writes = self._recordings if ms == self._ms else []
        reads = (entry for entry in candidates if not entry.changes_state and not entry.exchange.request.is_navigation)
        return [read for read in reads if any(_came_just_before(read, write) for write in writes)]


def _came_just_before(read: Entry, write: Entry) -> bool:
    same_state = (read.exchange.visit, read.state) == (write.exchange.visit, write.state)
    return same_state and write.exchange.asked.ms - read.exchange.asked.ms <= RACE_MS


@dataclass
class Autosaves:
    """What a page last saved at each address where it saves unprompted, as it may its layout.

    A timer decides how often it saves the same again, so a repeat is no part of the state. The index has the same rule.
    """

    _latest: dict[str, Entry] = field(default_factory=dict)

    def note(self, served: Entry) -> None:
        address = endpoint(served.exchange.request)
        if saves_silently(served.exchange) and (served.role == "read" or address in self._latest):
            self._latest[address] = served

    def repeated_by(self, request: Request, key: str) -> Entry | None:
        """The recording that this request repeats, in the role of a read."""
        latest = self._latest.get(endpoint(request))
        return replace(latest, role="read") if latest and latest.key == key else None
