"""`tasks import`: makes one task file from other people's task sets, and finds the archives of WARC-Bench's tasks."""

import zipfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urldefrag

from warcio.archiveiterator import ArchiveIterator

from weblica.core.errors import InputError
from weblica.core.io.files import StrPath
from weblica.core.progress import Progress, quiet
from weblica.core.task import SnapshotRef, Task
from weblica.rollout.redaction.snapshot_passwords import hold_passwords
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_snapshot
from weblica.tasks.files import FILE_NAME, new_file, save_tasks
from weblica.tasks.formats.reader import TaskSetReader
from weblica.tasks.merge import merge
from weblica.tasks.placeholders import unresolved_sites


@dataclass(frozen=True)
class ImportedTasks:
    """What `import_tasks` did. Each task that was read is either written, a duplicate or unsupported."""

    path: str
    read: int
    written: int
    duplicates: int
    unsupported: int
    reasons: dict[str, list[str]]
    """For each reason why a task is unsupported, the files and lines."""
    checked: int
    judged: int
    unresolved_sites: dict[str, int]
    """For each site that has no address yet, how many tasks wait for it."""
    without_archive: int
    warnings: list[str]


def import_tasks(
    files: Sequence[StrPath],
    output: StrPath,
    *,
    sites: Mapping[str, str] | None = None,
    archives: StrPath | None = None,
    encoding: str | None = None,
    progress: Progress = quiet,
) -> ImportedTasks:
    """`sites` has the addresses of WebArena's sites, by name. `archives` is a folder with WARC-Bench's.

    `encoding` is that of the tables, if they are not Unicode.
    """
    new_file(output)
    if not files:
        raise InputError("There is nothing to import. Give a file.")
    if archives and not Path(archives).is_dir():
        raise InputError(f"There is no folder {archives}. Give the one that holds the .wacz files.")
    paths = [Path(file, FILE_NAME) if Path(file).is_dir() else Path(file) for file in files]
    reader = TaskSetReader(paths, sites or {}, encoding, progress)
    folder = Path(archives) if archives else None
    sets = [_bind_archives(list(reader.tasks(path)), path, folder, reader.warnings.append) for path in paths]
    tasks = merge(sets, reader.warnings.append)
    if not tasks:
        reason, places = next(iter(reader.unsupported.items()))
        raise InputError(f"No task could be read. {places[0]}: {reason}. Check that it is the right file.")
    save_tasks(new_file(output), tasks, private=hold_passwords(tasks))

    usable = sum(map(len, sets))
    unsupported = sum(map(len, reader.unsupported.values()))
    checked = sum(bool(task.checks) for task in tasks)
    archived = [task.snapshot for task in tasks if task.snapshot and task.source == "warc-bench"]
    return ImportedTasks(
        path=str(output),
        read=usable + unsupported,
        written=len(tasks),
        duplicates=usable - len(tasks),
        unsupported=unsupported,
        reasons=reader.unsupported,
        checked=checked,
        judged=len(tasks) - checked,
        unresolved_sites=dict(Counter(name for task in tasks for name in unresolved_sites(task)).most_common()),
        without_archive=sum(not snapshot.digest for snapshot in archived),
        warnings=reader.warnings + [f"No task has a placeholder for the site {name}." for name in reader.sites.unused],
    )


def _bind_archives(tasks: Sequence[Task], file: Path, folder: Path | None, warn: Callable[[str], None]) -> list[Task]:
    """Binds each WARC-Bench task that has no digest yet to its archive. `file` is where the tasks were read from."""
    starts: dict[Path, list[str]] = {}
    for task in tasks:
        if task.snapshot and not task.snapshot.digest and task.source == "warc-bench":
            starts.setdefault(task.snapshot.path, []).append(task.url or "")
    home = file.absolute().parent
    addresses = cache(_addresses)
    bound: dict[Path, SnapshotRef] = {}
    for named, urls in starts.items():
        bound[named] = SnapshotRef(path=(home / named).resolve())
        waiting = f"{file}: {len(urls):,} of its tasks cannot run yet"
        found = _find_archive(named, {_page(url) for url in urls}, home, folder, addresses)
        if not found:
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


def _find_archive(
    named: Path, pages: set[str], home: Path, folder: Path | None, addresses: Callable[[Path], set[str]]
) -> Path | None:
    """The archive at the path that the tasks name, or else the one nearby that best holds their start `pages`."""
    given = [folder] if folder else []
    for base in (*given, home, home.parent):  # WARC-Bench's paths start at the folder above its task files
        with suppress(OSError, ValueError):
            if (base / named).is_file():
                return base / named
    places = [*given, home / "archives", home.parent / "archives"]
    archives = [path for place in places for path in sorted(place.rglob("*.wacz"))] + sorted(home.glob("*.wacz"))
    archives = sorted(
        filter(Path.is_file, archives), key=lambda path: -SequenceMatcher(None, path.name, named.name).ratio()
    )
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
    """The addresses in an archive, read without importing it into the library. A damaged file gives what it can."""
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
