"""Makes one task file of other people's sets."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from weblica.core.errors import InputError
from weblica.core.io.files import StrPath
from weblica.core.progress import Progress, quiet
from weblica.rollout.redaction.snapshot_passwords import hold_passwords
from weblica.tasks.files import FILE_NAME, new_file, save_tasks
from weblica.tasks.formats.reader import Reader
from weblica.tasks.merge import merge
from weblica.tasks.placeholders import unresolved_sites
from weblica.tasksets.archives import bind


@dataclass(frozen=True)
class ImportedTasks:
    """Each task that was read is written, a duplicate or unsupported."""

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
    """How many tasks wait for the address of each."""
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
    reader, folder = Reader(paths, sites or {}, encoding, progress), Path(archives) if archives else None
    sets = [bind(list(reader.tasks(path)), path, folder, reader.warnings.append) for path in paths]
    if not (tasks := merge(sets, reader.warnings.append)):
        reason, places = next(iter(reader.unsupported.items()))
        raise InputError(f"No task could be read. {places[0]}: {reason}. Check that it is the right file.")
    save_tasks(new_file(output), tasks, private=hold_passwords(tasks))

    usable, unsupported = sum(map(len, sets)), sum(map(len, reader.unsupported.values()))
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
