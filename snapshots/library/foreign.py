"""Opens a WACZ that another tool made, by importing it into the library the first time."""

import hashlib
import logging
import zipfile
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from weblica.core.io.files import write_whole
from weblica.snapshots.library.library import Stamp, as_name, library_folder, library_path, scratch, stamp, take


def as_snapshot(path: Path) -> Path:
    """Any other file comes back as it is, and what is wrong with it is for its reader to say."""
    if not (foreign := _foreign_hash(path.absolute(), stamp(path))):
        return path
    note = library_folder() / "imported" / foreign  # it holds the digest that the import came to
    with suppress(OSError, ValueError):
        if (kept := library_path(note.read_text())).is_file():
            return kept
    from weblica.snapshots.importer import import_archives  # slow to load, and seldom needed

    with scratch() as folder:
        imported = import_archives([path], folder / f"{as_name(path.stem)}.wacz")
        kept = take(Path(imported.path), path.stem)
    if imported.warnings:  # they quote the archive, so they are not printed raw
        logging.getLogger(__name__).warning("Warning: %s is damaged or has gaps. `weblica import` names them.", path)
    note.parent.mkdir(exist_ok=True)
    write_whole(note, kept.stem)
    return kept


@lru_cache(maxsize=4096)
def _foreign_hash(path: Path, _: Stamp) -> str | None:
    """Of the file, if it is a WACZ or a multi-WACZ from another tool."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return None
    own = any(name.startswith("weblica/") for name in names)
    if own or not any(name.startswith("archive/") or name.endswith(".wacz") for name in names):
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
