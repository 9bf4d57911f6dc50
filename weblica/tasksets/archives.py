"""Finds the archives that WARC-Bench's tasks name."""

import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urldefrag

from warcio.archiveiterator import ArchiveIterator

from weblica.core.errors import InputError
from weblica.core.task import SnapshotRef, Task
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_snapshot


def bind(tasks: Sequence[Task], file: Path, folder: Path | None, warn: Callable[[str], None]) -> list[Task]:
    """Gives an archive to each of its tasks that has no digest yet. `file` is where the tasks stood."""
    starts: dict[Path, list[str]] = {}
    for task in tasks:
        if task.snapshot and not task.snapshot.digest and task.source == "warc-bench":
            starts.setdefault(task.snapshot.path, []).append(task.url or "")
    home, addresses, bound = file.absolute().parent, cache(_addresses), dict[Path, SnapshotRef]()
    for named, urls in starts.items():
        bound[named] = SnapshotRef(path=(home / named).resolve())
        waiting = f"{file}: {len(urls):,} of its tasks cannot run yet"
        if not (found := _find(named, {_page(url) for url in urls}, home, folder, addresses)):
            warn(f"{waiting}: their archive {named.name} is not at hand. Import again with --archives DIR.")
            continue
        try:
            with Snapshot(find_snapshot(found)) as snapshot:
                bound[named] = SnapshotRef(path=found.resolve(), digest=snapshot.digest)
        except InputError as error:
            warn(f"{waiting}. {error}")
            continue
        if found.name != named.name:
            warn(f"{file}: {found} stands in for {named.name}, since it holds the start pages.")
    return [
        task.model_copy(update={"snapshot": bound[task.snapshot.path]})
        if task.snapshot and not task.snapshot.digest and task.snapshot.path in bound
        else task
        for task in tasks
    ]


def _find(
    named: Path, pages: set[str], home: Path, folder: Path | None, addresses: Callable[[Path], set[str]]
) -> Path | None:
    # WARC-Bench's paths start at the folder above its task files.
    for base in (*([folder] if folder else []), home, home.parent):
        with suppress(OSError, ValueError):
            if (base / named).is_file():
                return base / named
    places = [folder] if folder else []
    places += [home / "archives", home.parent / "archives"]
    archives = [path for place in places for path in sorted(place.rglob("*.wacz"))] + sorted(home.glob("*.wacz"))
    archives.sort(key=lambda path: -SequenceMatcher(None, path.name, named.name).ratio())
    archives = [path for path in archives if path.is_file()]
    whole = next((path for path in archives if pages <= addresses(path)), None)
    namesake = next((path for path in archives if path.name == named.name), None)
    if namesake and (pages & addresses(namesake) or not whole):
        return namesake
    return whole or max(
        (path for path in archives if pages & addresses(path)),
        key=lambda path: len(pages & addresses(path)),
        default=None,
    )


def _addresses(path: Path) -> set[str]:
    """A glance, which unlike an import leaves nothing in the library. Of a damaged file it gives what it can."""
    found = set()
    with suppress(Exception), zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.startswith("archive/") and name.endswith((".warc", ".warc.gz")):
                with archive.open(name) as member:
                    for record in ArchiveIterator(member, no_record_parse=True):
                        if record.rec_type in ("response", "revisit", "resource"):
                            found.add(_page(record.rec_headers.get_header("WARC-Target-URI", "")))
    return found


def _page(url: str) -> str:
    return unquote(urldefrag(url).url).rstrip("/")
