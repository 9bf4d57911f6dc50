"""This user's snapshots, by digest. Each is a read-only copy of its own, so nothing done to the original reaches it.

`snapshots/DIGEST.wacz` is the snapshot and `snapshots/DIGEST.json` has its names. The catalogue follows those files.
"""

import fcntl
import filecmp
import json
import logging
import math
import os
import re
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from weblica.core.errors import InputError, WeblicaError
from weblica.core.io.files import StrPath, changing, read_json, user_folder, write_whole
from weblica.core.io.scratch import scratch_folder
from weblica.core.urls import host_of
from weblica.snapshots.library.catalogue import Catalogue, CatalogueRow

if TYPE_CHECKING:
    from weblica.snapshots.format.reader import Snapshot

T = TypeVar("T")
Stamp = tuple[int, int, int, int]

DIGEST = re.compile(r"[0-9a-f]{64}")
SHORT = 12
"""How much of a digest is shown."""
_FICLONE = 0x40049409


def library_folder() -> Path:
    return user_folder().absolute() / "library"


def library_path(digest: str) -> Path:
    """Where the snapshot with this digest is, if the library has it."""
    if not DIGEST.fullmatch(digest):
        raise InputError(f"{digest!r:.80} is not a digest, which has 64 hexadecimal digits.")
    return library_folder() / "snapshots" / f"{digest}.wacz"


def kept_beside(path: Path, digest: str) -> Path:
    """Where a snapshot that was at `path` stays, if it was replaced when the library could not take it."""
    file = path.resolve()
    return file.with_name(f"{file.stem}-{digest[:SHORT]}.wacz")


def in_library(path: Path) -> bool:
    return path.resolve().is_relative_to(library_folder().resolve())


def as_name(text: str) -> str:
    """The text as a name that is safe on any file system and in any URL."""
    name = re.sub(r"[^\w.-]+", "-", text.lower()).encode()[:120].decode(errors="ignore")
    return name.strip(".-") or "snapshot"


def name_of(path: Path, preferred: str = "") -> str:
    """A file's stem. A file in the library may have several names: `preferred` if it is one, or else the latest."""
    names = _names(path.resolve()) if in_library(path) else {}
    return max(names, key=lambda name: (name == as_name(preferred), names[name])) if names else as_name(path.stem)


def site_of(address: str) -> str:
    with suppress(ValueError):
        return host_of(address if "://" in address else f"//{address}")
    return address


def stamp(path: Path) -> Stamp:
    """A value that changes whenever the file does."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def add_to_library(path: StrPath, name: str | None = None) -> Path | None:
    """Files a copy under `name`, or else the file's stem, and returns it. If that fails, it only logs a warning."""
    try:
        if name is None and in_library(Path(path)):
            return Path(path)
        with scratch() as folder, _open(path) as snapshot:
            if (kept := library_path(snapshot.digest)).is_file() and _is_sound_copy(kept, Path(path)):
                _register(kept, {as_name(name or Path(path).stem): time.time()})
                return kept
            copy_file(Path(path), folder / "copy.wacz")
            return take(folder / "copy.wacz", name or Path(path).stem)
    except (WeblicaError, OSError) as error:
        logging.getLogger(__name__).warning("Warning: %s is not filed in the library. %s", path, error)
        return None


def take(path: Path, name: str) -> Path:
    """Moves a snapshot in from a `scratch` folder, in the place of any copy that the library has."""
    return _move_in(path, {as_name(name): time.time()})


def take_child(path: Path, parent: Path) -> Path:
    """Like `take`, under the parent's names.

    It ranks just after the parent, and so takes over no name that has since gone to another snapshot.
    """
    return _move_in(path, {name: math.nextafter(filed, math.inf) for name, filed in _names(parent.resolve()).items()})


def latest_descendant(digest: str) -> Path:
    """The library's file for the last snapshot that was derived from this one, or else for this one."""
    return [library_path(digest), *descendants(digest)][-1]


def descendants(digest: str) -> list[Path]:
    """The library's files for this snapshot's latest child, for that one's, and so on."""
    line = [digest]
    while children := [child for child in _children(line[-1]) if child not in line and library_path(child).is_file()]:
        line.append(children[-1])
    return [library_path(child) for child in line[1:]]


def _children(digest: str) -> list[str]:
    return [listing.digest for listing in look_up(lambda catalogue: catalogue.children(digest))]


def listings() -> list[CatalogueRow]:
    """Every row of the catalogue, the oldest first."""
    return look_up(lambda catalogue: catalogue.mentioning(""), fresh=True)


def list_library(word: str = "") -> list[dict[str, Any]]:
    """The snapshots with `word` in their name or start URL, or at the start of their digest, as plain data.

    `latest` says whether the name stands for that snapshot now.
    """
    everything = listings()
    latest = {listing.name: listing.digest for listing in everything}
    shown = look_up(lambda catalogue: catalogue.mentioning(word.strip().lower())) if word else everything
    return [
        listing._asdict() | {"parents": listing.parents.split(), "latest": latest[listing.name] == listing.digest}
        for listing in shown
    ]


def look_up(query: Callable[[Catalogue], list[CatalogueRow]], fresh: bool = False) -> list[CatalogueRow]:
    """Runs a query. With `fresh`, the catalogue is first updated for files that were added or deleted by hand."""
    if not (library_folder() / "snapshots").is_dir():
        return []
    return _with_catalogue(query, fresh)


def forget(digest: str) -> None:
    kept = library_path(digest)
    with changing(kept):
        kept.unlink(missing_ok=True)
        kept.with_suffix(".json").unlink(missing_ok=True)
        _with_catalogue(lambda catalogue: catalogue.change(drop=[digest]))


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder from which files move into the library by a rename. What killed processes left is cleared away."""
    with ExitStack() as stack:
        try:
            library_folder().mkdir(mode=0o700, parents=True, exist_ok=True)  # a snapshot may hold secrets
            for name in ("snapshots", "incoming"):
                (library_folder() / name).mkdir(exist_ok=True)
            folder = stack.enter_context(scratch_folder(library_folder() / "incoming"))
        except OSError as error:
            raise _unusable(error.strerror) from None
        yield folder


def copy_file(source: Path, target: Path) -> None:
    """Copies a file, by reflink where the file system can."""
    with suppress(OSError), source.open("rb") as original, target.open("wb") as copy:
        fcntl.ioctl(copy, _FICLONE, original.fileno())
        return
    shutil.copyfile(source, target)


def _open(path: StrPath) -> "Snapshot":
    from weblica.snapshots.format.reader import Snapshot  # slow to load, and `ls` has no use for it

    return Snapshot(path)


def _is_sound_copy(kept: Path, newcomer: Path) -> bool:
    """Whether the library's copy is undamaged. If so it stays, since the newcomer's digest is only a claim."""
    from weblica.snapshots.verify import verify

    with suppress(InputError):
        if filecmp.cmp(kept, newcomer, shallow=False):
            return True
        verified = verify(kept)
        return verified.ok and verified.digest == kept.stem
    return False


def _move_in(path: Path, names: dict[str, float]) -> Path:
    with _open(path) as snapshot:
        kept = library_path(snapshot.digest)
        path.chmod(0o444 if snapshot.manifest.redacted else 0o400)
    _register(kept, names, path)
    return kept


def _register(kept: Path, names: dict[str, float], newcomer: Path | None = None) -> None:
    """Adds names, and moves `newcomer` into place. The names come first, so nobody sees the file without them."""
    with changing(kept):
        write_whole(kept.with_suffix(".json"), json.dumps(_names(kept) | names))
        if newcomer:
            newcomer.replace(kept)
        _with_catalogue(lambda catalogue: catalogue.change(_listings_of(kept), drop=[kept.stem]))


def _names(kept: Path) -> dict[str, float]:
    """Each name of a file in the library, and when it got that name."""
    try:
        return {as_name(name): float(filed) for name, filed in read_json(kept.with_suffix(".json"), "names").items()}
    except (ValueError, TypeError, AttributeError):
        return {}


def _listings_of(kept: Path) -> list[CatalogueRow]:
    """A file's rows. Without names it is called after its site. If it is damaged or misnamed, it has no rows."""
    try:
        with _open(kept) as snapshot:
            status = kept.stat()
    except (InputError, OSError):
        return []
    manifest = snapshot.manifest
    site = site_of(manifest.start_url)
    facts = (
        site,
        manifest.start_url,
        f"{manifest.started:%Y-%m-%dT%H:%M:%SZ}",
        status.st_size,
        " ".join(manifest.parents),
    )
    names = _names(kept) or {as_name(site): status.st_mtime}
    return [
        CatalogueRow(kept.stem, name, *facts, filed) for name, filed in names.items() if snapshot.digest == kept.stem
    ]


def _with_catalogue(work: Callable[[Catalogue], T], fresh: bool = False) -> T:
    """Opens the catalogue for `work`. One that is missing or damaged is rebuilt."""
    path = library_folder() / "catalogue.sqlite"

    def attempt() -> T:
        is_new = not path.exists()
        with closing(Catalogue(path)) as catalogue:
            if fresh or is_new:
                _sync_with_files(catalogue)
            return work(catalogue)

    try:
        try:
            return attempt()
        except sqlite3.OperationalError:  # locked, full or read-only, which is no damage
            raise
        except sqlite3.DatabaseError:
            path.unlink(missing_ok=True)
            return attempt()
    except (sqlite3.Error, OSError) as error:
        raise _unusable(getattr(error, "strerror", error)) from None


def _sync_with_files(catalogue: Catalogue) -> None:
    folder = library_folder() / "snapshots"
    listed = catalogue.digests()
    present = {name.removesuffix(".wacz") for name in os.listdir(folder) if name.endswith(".wacz")}
    found = [listing for digest in present - listed for listing in _listings_of(folder / f"{digest}.wacz")]
    if found or listed - present:
        catalogue.change(found, drop=listed - present)


def _unusable(why: object) -> WeblicaError:
    return WeblicaError(f"Cannot use the library in {library_folder()}: {why}. Set WEBLICA_HOME to another folder.")
