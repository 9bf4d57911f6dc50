"""Changing a snapshot. The result names its parent, and both are kept, so old tasks and runs find theirs."""

import filecmp
import logging
import os
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from weblica.core.errors import WeblicaError
from weblica.core.io.files import StrPath, changing
from weblica.core.io.scratch import scratch_folder
from weblica.http.rules import Rules
from weblica.snapshots.format.contents import Contents
from weblica.snapshots.format.manifest import Visit
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.writer import write_snapshot
from weblica.snapshots.library.find import find_snapshot
from weblica.snapshots.library.library import (
    add_to_library,
    in_library,
    kept_beside,
    latest_descendant,
    library_folder,
    scratch,
    take_child,
)


class Revision:
    """The `Contents` of a changed snapshot: `contents`, with a manifest that names the parent."""

    def __init__(self, parent: Snapshot, contents: Contents, rules: Rules | None = None) -> None:
        self.manifest = contents.manifest.model_copy(update={"parents": (parent.digest,)})
        self.rules = rules or contents.rules
        self.exchanges, self.open_body, self.screens = contents.exchanges, contents.open_body, contents.screens


@contextmanager
def open_latest(path: Path) -> Iterator[Snapshot]:
    """Opens the snapshot with what other processes have added to it, and locks them out until the block ends."""
    with _locked(path), Snapshot(latest_descendant(path.resolve().stem) if in_library(path) else path) as snapshot:
        yield snapshot


def write_child(parent: Snapshot, contents: Contents, rules: Rules | None = None) -> Path:
    """Writes a revision, and returns its path. It replaces the parent's file, unless that is in the library."""
    child = Revision(parent, contents, rules)
    if in_library(parent.path):
        with scratch() as folder:
            _write_within_limits(folder / "child.wacz", child)
            return take_child(folder / "child.wacz", parent.path)
    with scratch_folder(parent.path.resolve().parent) as folder:
        _write_within_limits(folder / "child.wacz", child)
        replace_parent(parent, folder / "child.wacz")
    add_to_library(parent.path)
    return parent.path


def _write_within_limits(path: Path, contents: Contents) -> None:
    """Raises InputError if the file is one that readers would refuse, so that it never replaces its parent."""
    write_snapshot(path, contents)
    with Snapshot(path) as written:
        _ = written.rules, written.index


def replace_parent(parent: Snapshot, child: Path) -> None:
    """Replaces the parent's file with `child`, once the parent is safe elsewhere. The caller holds `changing`."""
    file = parent.path.resolve()
    kept = add_to_library(parent.path) or _keep_beside(parent)
    child.chmod(child.stat().st_mode & (file.stat().st_mode | 0o600))  # a private file stays private
    for path in (kept, child):
        with path.open("rb") as written:
            os.fsync(written.fileno())
    child.replace(file)


def set_rules(source: StrPath, rules: Rules, withdrawn_visits: Collection[str] = ()) -> Path:
    """Replaces a snapshot's rules, and makes these grown visits private. Returns the path of the result."""
    path = find_snapshot(source)
    with _locked(path), Snapshot(path) as snapshot:
        if snapshot.rules.to_json() == rules.to_json() and not withdrawn_visits:
            return snapshot.path
        child = Revision(snapshot, snapshot)
        visits = (_as_private(visit, withdrawn_visits) for visit in child.manifest.visits)
        child.manifest = child.manifest.model_copy(update={"visits": tuple(visits)})
        return write_child(snapshot, child, rules)


def _as_private(visit: Visit, names: Collection[str]) -> Visit:
    if not visit.grown or visit.grown.name not in names:
        return visit
    return visit.model_copy(update={"grown": visit.grown.model_copy(update={"is_private": True})})


def _keep_beside(parent: Snapshot) -> Path:
    """Keeps the parent as a hard link beside its file, which needs no room on the disk."""
    file, beside = parent.path.resolve(), kept_beside(parent.path, parent.digest)
    try:
        if not (beside.is_file() and filecmp.cmp(file, beside, shallow=False)):
            os.link(file, beside)
    except OSError as error:
        raise WeblicaError(
            f"{parent.path} is left as it is, since it can be kept neither in the library nor as {beside}: "
            f"{error.strerror}. Set WEBLICA_HOME to a folder with room."
        ) from None
    logging.getLogger(__name__).warning("Warning: the old %s is kept as %s.", parent.path, beside)
    return beside


def _locked(path: Path) -> AbstractContextManager[None]:
    """Locks a snapshot. In the library it locks one folder up, since filing the child takes the snapshots' lock."""
    return changing(library_folder() / "snapshots" if in_library(path) else path)
