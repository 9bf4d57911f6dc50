"""Adds new visits to their snapshot, redacted. What the snapshot had stays as it is."""

import glob
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from weblica.core.errors import InputError, WeblicaError
from weblica.core.exchange import Body, Exchange
from weblica.http.findings import Findings
from weblica.http.rules import Rules
from weblica.snapshots.format.contents import Contents
from weblica.snapshots.format.manifest import Manifest
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.writer import write_snapshot
from weblica.snapshots.growth.ancestry import as_ancestor
from weblica.snapshots.growth.spool import GrowthSpool
from weblica.snapshots.growth.visits import NewVisit, VisitReader
from weblica.snapshots.library.find import find_snapshot
from weblica.snapshots.library.library import in_library
from weblica.snapshots.library.revise import Revision, open_latest, write_child
from weblica.snapshots.redaction import redacted
from weblica.snapshots.redaction.given import Given, read_given


@dataclass
class _Part:
    """Exchanges with what it takes to redact or to pack them. It is a `Contents`."""

    manifest: Manifest
    rules: Rules
    listed: list[Exchange]
    sources: Mapping[Body, Callable[[Body], IO[bytes]]]
    pictures: Callable[[], Iterable[tuple[str, bytes]]] = tuple

    def exchanges(self) -> Iterator[Exchange]:
        return iter(self.listed)

    def open_body(self, body: Body) -> IO[bytes]:
        return self.sources[body](body)

    def screens(self) -> Iterator[tuple[str, bytes]]:
        return iter(self.pictures())


def merge_with_abandoned(path: Path, own: GrowthSpool | None = None) -> None:
    """Adds a spool to the snapshot, together with those that workers or killed processes have left beside it.

    If that fails, each is tried alone. A failure is then an error for the `own` spool, and a warning for the others.
    """
    with ExitStack() as stack:
        spools = [*abandoned_spools(path, stack), *([stack.enter_context(own)] if own else [])]
        if len(spools) > 1:
            with suppress(WeblicaError, OSError):
                merge_spools(path, spools)
                return
        for spool in spools:
            try:
                merge_spools(path, [spool])
            except (WeblicaError, OSError) as error:
                problem = f"{_describe(error, path)} The new visits are kept for `weblica recover {spool.folder}`."
                if spool is own:
                    raise WeblicaError(problem) from None
                logging.getLogger(__name__).warning("Warning: %s", problem)


def merge_spools(path: Path, spools: Sequence[GrowthSpool]) -> Path:
    """Adds the spools to the snapshot's latest version and removes them. Returns the path of the result."""
    if any(each.has_visits for each in spools):
        with open_latest(path) as snapshot, ExitStack() as stack:
            if not all(_is_same_recording(snapshot.manifest, each.spool.manifest) for each in spools):
                raise WeblicaError(f"{path} is now another recording, so the result needs a name of its own, with -o.")
            grown = _grown(snapshot, spools, stack)
            path = write_child(snapshot, grown) if grown else snapshot.path
    for each in spools:
        each.spool.remove()
    return path


def save_apart(spool: GrowthSpool, output: Path) -> None:
    """Writes the snapshot with the spool's visits to a new file, and removes the spool."""
    with Snapshot(find_snapshot(spool.snapshot, spool.digest)) as snapshot, ExitStack() as stack:
        grown = _grown(snapshot, [spool], stack)
        write_snapshot(output, Revision(snapshot, grown) if grown else snapshot)
    spool.spool.remove()


def _describe(error: Exception, path: Path) -> str:
    return f"Cannot write {error.filename or path}: {error.strerror}." if isinstance(error, OSError) else str(error)


def abandoned_spools(path: Path, stack: ExitStack) -> Iterator[GrowthSpool]:
    """This user's spools for this recording, each locked on the `stack`."""
    name = "*" if in_library(path) else glob.escape(path.name)  # there, each ancestor has a file of its own
    for folder in sorted(path.parent.glob(f"{name}.*.partial")):
        with suppress(InputError, OSError):  # it is in use, or just gone
            if folder.stat().st_uid == os.geteuid() and (left := GrowthSpool.left_in(folder)):
                stack.enter_context(left)
                with Snapshot(path) as snapshot:
                    if _is_same_recording(left.spool.manifest, snapshot.manifest):
                        yield left


def _is_same_recording(one: Manifest, other: Manifest) -> bool:
    return (one.start_url, one.started, one.seed) == (other.start_url, other.started, other.seed)


def _grown(snapshot: Snapshot, spools: Sequence[GrowthSpool], stack: ExitStack) -> Contents | None:
    """The snapshot with the spools' visits, readable while `stack` is open. None if nothing is new."""
    manifest, reader = snapshot.manifest, VisitReader(snapshot)
    known = {visit.grown.name for visit in manifest.visits if visit.grown}  # a merge was killed before its last step
    every = (new for each in spools for new in reader.every(each.spool))
    visits = dict(enumerate((new for new in every if new.grown.name not in known), len(manifest.visits)))
    if not any(new.exchanges for new in visits.values()):
        return None
    # An agent may type any words into a password field, and those must not be taken for secrets in other visits.
    groups: dict[frozenset[str], dict[int, NewVisit]] = defaultdict(dict)
    for number, new in visits.items():
        groups[frozenset(read_given(new.log).passwords)][number] = new
    added = [_as_stored(snapshot, group, stack) for group in groups.values()]
    messages = reader.assumed_messages(exchange for part in added for exchange in part.exchanges())
    every_rule = [rule for part in (*added, snapshot) for rule in part.rules.all]
    rules = Rules(every_rule, snapshot.rules.findings + Findings(operations=messages))
    changes = {
        "visits": (*manifest.visits, *(new.visit for new in visits.values())),
        "grown_from": (*manifest.grown_from, as_ancestor(snapshot, rules)),
    }
    listed = [(exchange, part) for part in (snapshot, *added) for exchange in part.exchanges()]
    sources = {exchange.body: part.open_body for exchange, part in listed}
    return _Part(manifest.model_copy(update=changes), rules, [pair[0] for pair in listed], sources, snapshot.screens)


def _as_stored(snapshot: Snapshot, visits: dict[int, NewVisit], stack: ExitStack) -> Contents:
    """The visits under these numbers, redacted if the snapshot is."""
    exchanges = [exchange for number, new in visits.items() for exchange in new.numbered(number)]
    sources = {exchange.body: new.spool.open_body for new in visits.values() for exchange in new.exchanges}
    part = _Part(snapshot.manifest.model_copy(update={"visits": ()}), Rules(snapshot.rules.all), exchanges, sources)
    if not snapshot.manifest.redacted:
        return part
    return stack.enter_context(redacted(part, given=Given.joined(read_given(new.log) for new in visits.values())))
