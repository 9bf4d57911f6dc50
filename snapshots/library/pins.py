"""Checks a file against the digest that a task or a run pins, since a snapshot's own digest is only a claim."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from weblica.core.errors import InputError
from weblica.core.io.files import user_folder, write_whole
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.library import Stamp, stamp
from weblica.snapshots.verify import verify

MOST_COPIES = 16
"""How many verified files are remembered for one digest."""


def require_digest(path: Path, digest: str) -> None:
    """Raises InputError unless the content has this digest. A file is read for that once, until it changes."""
    _require_digest(path.absolute(), stamp(path), digest)


@lru_cache(maxsize=4096)
def _require_digest(path: Path, file_stamp: Stamp, digest: str) -> None:
    notes = user_folder() / "verified" / digest
    note = " ".join(map(str, (path.stat().st_dev, *file_stamp)))
    known = []
    with suppress(OSError, UnicodeError):
        known = notes.read_text().splitlines()
    if note in known:
        return
    with Snapshot(path) as snapshot:
        if snapshot.digest != digest:
            raise InputError(f"{path} is another snapshot. Check the path.")
    if damage := verify(path).damage:
        raise InputError(f"{path} claims that digest but is not sound ({damage[0].rstrip('.')}). Copy it again.")
    with suppress(OSError):  # then the next process verifies it again
        notes.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(notes, "\n".join([*known, note][-MOST_COPIES:]))
