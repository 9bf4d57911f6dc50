"""Which runs are for their owner alone: those that may have seen a signed-in page, or a secret that nobody named."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from weblica.core.errors import InputError
from weblica.core.task import SnapshotRef, Task
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_referred


def holds_private(tasks: Collection[Task]) -> bool:
    """Whether any task is live, or on a snapshot that is not redacted."""
    if any(task.is_live for task in tasks):
        return True
    for reference in {task.snapshot for task in tasks if task.snapshot}:
        with suppress(InputError):  # a run can be looked at without its snapshots
            if keeps_secrets(reference):
                return True
    return False


def keeps_secrets(reference: SnapshotRef) -> bool:
    with Snapshot(find_referred(reference)) as snapshot:
        return not snapshot.manifest.redacted


def keep_private(folder: Path) -> None:
    """Makes a folder and everything in it accessible to its owner alone."""
    for path in (folder, *folder.rglob("*")):
        with suppress(FileNotFoundError):  # a temporary file
            if not path.is_symlink() and (mode := path.stat().st_mode) & 0o077:
                path.chmod(mode & 0o700)
