"""A snapshot's contents, put together from snapshots and from the sessions of other tools."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import IO

from weblica.core.errors import InputError
from weblica.core.exchange import Body, Exchange
from weblica.http.roles import SAFE_METHODS
from weblica.http.rules import Rules
from weblica.snapshots.compare.merge import anchored
from weblica.snapshots.format.bodies import chunks_of
from weblica.snapshots.format.container import reading
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.manifest import Manifest, Visit
from weblica.snapshots.format.reader import MANIFEST, Snapshot
from weblica.snapshots.importer.captures import Capture, ImportState
from weblica.snapshots.importer.infer_rules import infer_rules
from weblica.snapshots.importer.start import find_start, start_profile
from weblica.snapshots.importer.visits import visit_exchanges

_SESSION_S = 3600
_UNDATED = datetime(2020, 1, 1, tzinfo=UTC).timestamp()


class SnapshotDraft:
    """The `Contents` of an import.

    Each session becomes a visit. A snapshot keeps its visits and rules, and the first one its manifest and screens.
    """

    def __init__(
        self, state: ImportState, snapshots: list[Snapshot], sessions: list[list[Capture]], start: str | None
    ) -> None:
        self._store = state.store
        self._base = snapshots[0] if snapshots else None
        self._exchanges: list[Exchange] = []
        self._visits: list[Visit] = []
        self.rules = Rules(rule for snapshot in snapshots for rule in snapshot.rules.all)
        for snapshot in snapshots:
            self._add_snapshot(snapshot)
        state.responses += sum(bool(exchange.status) for exchange in self._exchanges)
        sessions = sorted(map(_in_order, filter(None, sessions)), key=lambda one: (one[0].time, one[0].request.url))
        if not sessions and not self._exchanges:
            reasons = "".join(f"; {number:,} skipped because {why}" for why, number in state.skipped.most_common(2))
            raise InputError(f"There is no web response to import{reasons}. Check that these are the right files.")
        if self._base:
            self.manifest = self._inherited(self._base.manifest, sessions, start)
        else:
            self.manifest = _manifest(state, sessions, start)
        self._add_sessions(sessions)
        is_clean = not sessions and all(snapshot.manifest.redacted for snapshot in snapshots)
        changes = {"visits": tuple(self._visits), "redacted": is_clean}
        if snapshots and (sessions or snapshots[1:]):  # the digest of one with secrets could confirm a guess at them
            changes["parents"] = tuple(snapshot.digest for snapshot in snapshots if snapshot.manifest.redacted)
        self.manifest = self.manifest.model_copy(update=changes)

    def exchanges(self) -> Iterator[Exchange]:
        return iter(self._exchanges)

    def open_body(self, body: Body) -> IO[bytes]:
        return self._store.open(body)

    def screens(self) -> Iterator[tuple[str, bytes]]:
        return self._base.screens() if self._base else iter(())

    def _add_snapshot(self, snapshot: Snapshot) -> None:
        first = len(self._visits)
        copied = set()
        for exchange in snapshot.exchanges():
            if exchange.body not in copied:
                with snapshot.open_body(exchange.body) as body:
                    copied.add(self._store.add(chunks_of(body)))
            self._exchanges.append(replace(exchange, visit=first + exchange.visit))
        for number, visit in enumerate(snapshot.manifest.visits or [Visit()]):
            if snapshot is not self._base:
                with reading(snapshot.path, MANIFEST):
                    flow = visit.flow and anchored(visit.flow, snapshot.manifest.start_url)
                visit = visit.model_copy(update={"flow": flow, "setting": snapshot.manifest.setting_of(number)})
            self._visits.append(visit)

    def _inherited(self, manifest: Manifest, sessions: list[list[Capture]], start: str | None) -> Manifest:
        if start is None:
            return manifest
        known = [Capture(e.request, None, e.status, e.headers) for e in self._exchanges]
        url, _ = find_start(known + [capture for session in sessions for capture in session], (), start)
        return manifest.model_copy(update={"start_url": url})

    def _add_sessions(self, sessions: list[list[Capture]]) -> None:
        """Empties each session, whose captures take as much memory as their exchanges."""
        start = self.manifest.started.timestamp(), self.manifest.start_url, partial(read_body, self)
        first = len(self._exchanges)
        for session in sessions:
            self._exchanges += visit_exchanges(session, len(self._visits), *start)
            self._visits.append(Visit())
            session.clear()
        self.rules = Rules([*infer_rules(self._exchanges[first:], *start), *self.rules.all])


def _in_order(session: list[Capture]) -> list[Capture]:
    """Sorts a session by time, in place. A capture without a date takes that of the one before it."""
    time = next((capture.time for capture in session if capture.time), _UNDATED)
    for capture in session:
        capture.time = time = capture.time or time
    session.sort(key=lambda capture: capture.time or 0)
    return session


def _manifest(state: ImportState, sessions: list[list[Capture]], start: str | None) -> Manifest:
    """The manifest, from the start page on.

    What came before that page becomes a session of its own, if it may hold writes that the page would need.
    """
    url, page = find_start([capture for session in sessions for capture in session], state.pages, start)
    session, place = next((one, place) for one in sessions for place, capture in enumerate(one) if capture is page)
    opened = page.time or _UNDATED
    began = next(time for capture in session if (time := capture.time or _UNDATED) >= opened - _SESSION_S)
    profile = start_profile(session[place:], state)
    if any(capture.request.method not in SAFE_METHODS or capture.messages for capture in session[:place]):
        sessions.append(session[:place])
        del session[:place]
    started = datetime.fromtimestamp(int(began), UTC)
    return Manifest(start_url=url, started=started, seed=int(began), profile=profile, exact=False)
