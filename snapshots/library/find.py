"""Finds a snapshot's file from a path, a name, a site or a digest.

A file is checked against the digest that a task or a run pins, since its own digest is only a claim. Another tool's
WACZ is imported on first use.
"""

import difflib
import hashlib
import logging
import os
import re
import zipfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from weblica.core.errors import InputError
from weblica.core.io.files import StrPath, user_folder, write_whole
from weblica.core.task import SnapshotRef
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.growth.ancestry import has_grown_from
from weblica.snapshots.library.catalogue import Catalogue, CatalogueRow
from weblica.snapshots.library.library import (
    DIGEST,
    SHORT,
    Stamp,
    as_name,
    descendants,
    forget,
    in_library,
    kept_beside,
    library_folder,
    library_path,
    listings,
    look_up,
    scratch,
    site_of,
    stamp,
    take,
)
from weblica.snapshots.verify import verify

PREFIX = re.compile(r"[0-9a-f]{4,64}")
_MOST_SHOWN = 5
MOST_COPIES = 16
"""How many verified files are remembered for one digest."""


def find_snapshot(source: StrPath, digest: str | None = None) -> Path:
    """The file `source` if there is one, or else the library's snapshot with that name, site or start of a digest.

    With `digest`, it is `source` only if its content has that digest, and else the library's copy. A WACZ that another
    tool made is imported the first time.
    """
    if digest is not None:
        return _with_digest(Path(source), digest)
    if os.path.isfile(source):
        return as_snapshot(Path(source))
    if listing := find_listing(os.fspath(source)):
        if os.fspath(source) == listing.digest:
            require_digest(library_path(listing.digest), listing.digest)
        return library_path(listing.digest)
    why = "Is a directory" if os.path.isdir(source) else "No such file, and no such name in the library"
    raise InputError(f"Cannot open the snapshot {source}: {why}. {_advice(Path(source).name)}")


def find_referred(reference: SnapshotRef) -> Path:
    """The snapshot of a task, which may give a name in the library in place of a path.

    A pinned task plays on what its snapshot has grown into, which shows the same wherever that had an answer.
    """
    path = reference.path
    is_file = reference.digest or path.suffix == ".wacz" or os.path.exists(path)
    if not is_file and (listing := find_listing(path.name)):
        return library_path(listing.digest)
    is_exact = not reference.digest or path.name == reference.digest  # as on a node, which must play the caller's
    grown = None if is_exact else _grown_child(path, reference.digest or "")
    return grown or find_snapshot(path, reference.digest)


def first_digest(reference: SnapshotRef) -> str:
    """The digest that the snapshot had before it grew."""
    with Snapshot(find_referred(reference)) as snapshot:
        return next((ancestor.digest for ancestor in snapshot.manifest.grown_from), snapshot.digest)


def is_grown_from(path: Path, digest: str) -> bool:
    """Whether the file is a sound snapshot that differs from this one only by growth."""
    return os.path.isfile(path) and _is_grown_from(path.absolute(), stamp(path), digest)


def _grown_child(path: Path, digest: str) -> Path | None:
    if is_grown_from(path, digest):
        return path
    with suppress(InputError):
        if os.path.isfile(path) and not in_library(path):
            require_digest(path, digest)
            return None  # the user's own file has not grown, whatever copies of it have
    return next((child for child in descendants(digest)[::-1] if is_grown_from(child, digest)), None)


@lru_cache(maxsize=4096)
def _is_grown_from(path: Path, _: Stamp, digest: str) -> bool:
    with suppress(InputError), Snapshot(path) as snapshot:
        if has_grown_from(snapshot, digest):
            require_digest(path, snapshot.digest)
            return True
    return False


def find_listing(text: str) -> CatalogueRow | None:
    """The catalogue's row for a name, a site or the start of a digest.

    A name stands for the snapshot that got it last. A site or a part of a digest must be unambiguous.
    """
    word = text.strip().lower()

    def matches(catalogue: Catalogue) -> list[CatalogueRow]:
        by_digest = catalogue.starting(word) if PREFIX.fullmatch(word) else []
        is_site = re.fullmatch(r"(https?://)?[^/]+/?", word)
        if DIGEST.fullmatch(word) or (len(word) >= SHORT and by_digest):
            return by_digest  # names come from stores too, and must not pass for digests
        return catalogue.named(word) or by_digest or (catalogue.of_site(site_of(word)) if is_site else [])

    found = look_up(matches)
    if not found or not library_path(found[-1].digest).is_file():
        found = look_up(matches, fresh=True)
    one_name = len({each.name for each in found}) == 1 and (word == found[0].name or not PREFIX.fullmatch(word))
    if len(choices := {each.digest: each for each in found}) > 1 and not one_name:
        shown = [f"{each.name} ({digest[:SHORT]})" for digest, each in choices.items()][-_MOST_SHOWN:]
        raise InputError(f"{text} could be any of {len(choices)} snapshots, such as {', '.join(shown)}. Name one.")
    return found[-1] if found else None


def remove_snapshots(texts: Iterable[str]) -> list[CatalogueRow]:
    """Removes snapshots from the library, under all their names. If one is unknown, none is removed."""
    found = set()
    for text in texts:
        if not (listing := find_listing(text)):
            raise InputError(f"The library has no {text}. {_advice(Path(text).name)}")
        found.add(listing.digest)
    removed = [listing for listing in listings() if listing.digest in found]
    for digest in found:
        forget(digest)
    return removed


def _advice(text: str) -> str:
    """What to say when the library has nothing of this name."""
    near = near_names(text.lower().removesuffix(".wacz"), {listing.name for listing in listings()})
    return f"The library's nearest names: {', '.join(near)}." if near else "Check the path, or see `weblica ls`."


def near_names(word: str, names: Collection[str]) -> list[str]:
    """A few of `names` that contain `word`, or else that resemble it."""
    holding = sorted(name for name in names if word and word in name)
    return holding[:_MOST_SHOWN] or difflib.get_close_matches(word[:200], names, _MOST_SHOWN)


def _with_digest(path: Path, digest: str) -> Path:
    problems = []
    for place in dict.fromkeys((path, library_path(digest), kept_beside(path, digest))):
        if not os.path.isfile(place):
            continue
        try:
            native = as_snapshot(place)
            require_digest(native, digest)
            return native
        except InputError as error:
            problems.append(str(error).partition(". ")[0])
    why = "; ".join(problems) or f"{path} is missing"
    remedy = f"Get it with `weblica pull STORE {digest}`"
    raise InputError(f"Cannot find the snapshot {digest[:SHORT]}: {why}, and the library lacks it. {remedy}.")


def as_snapshot(path: Path) -> Path:
    """The library's import of `path`, if that is another tool's WACZ.

    Any other file is returned as it is, and its reader will say what is wrong with it.
    """
    if not (foreign := _foreign_hash(path.absolute(), stamp(path))):
        return path
    note = library_folder() / "imported" / foreign  # it holds the digest that the import came to
    with suppress(OSError, ValueError):
        if (kept := library_path(note.read_text())).is_file():
            return kept
    from weblica.snapshots.importer.job import import_archives  # slow to load, and seldom needed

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
    """The file's SHA-256, if it is a WACZ or a multi-WACZ from another tool. The stamp keys the cache."""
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
