"""Temporary folders that no kill leaves behind for good.

Each is locked while it is in use. The lock goes with its process, so whoever makes the next folder in the same place
can tell which ones were abandoned, and removes them.
"""

import errno
import fcntl
import os
import secrets
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

_PREFIX = ".weblica-scratch-"
_LOCK = ".lock"


@contextmanager
def scratch_folder(place: Path | None = None) -> Iterator[Path]:
    """A private folder in `place`, or else in the system's temporary folder. A write that fails there names `place`."""
    place = place or Path(tempfile.gettempdir())
    _sweep(place)
    try:
        folder, lock = _make(place)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(place.absolute())) from None
    try:
        yield folder
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and not error.filename:
            error.filename = str(place.absolute())
        raise
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode not in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE):
            raise
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(place.absolute())) from None
    finally:
        lock.close()
        shutil.rmtree(folder, ignore_errors=True)


def try_lock(file: IO[Any]) -> bool:
    """Whether nobody held the lock. The caller then has it until it closes the file."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _make(place: Path) -> tuple[Path, IO[bytes]]:
    """Another process may sweep a new folder away before it is locked. Then another is made."""
    while True:
        folder = place / f"{_PREFIX}{secrets.token_hex(6)}"
        folder.mkdir(mode=0o700)
        with suppress(FileNotFoundError):
            lock = (folder / _LOCK).open("ab")
            if try_lock(lock) and os.fstat(lock.fileno()).st_nlink:
                return folder, lock
            lock.close()


def _sweep(place: Path) -> None:
    for folder in place.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.is_symlink() or folder.stat().st_uid != os.geteuid():
                continue
            with (folder / _LOCK).open("ab") as lock:
                if try_lock(lock):
                    shutil.rmtree(folder)
