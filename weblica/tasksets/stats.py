"""`tasks stats` and `tasks split`: describes a task set, and splits it by the site that each task is on."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from weblica.core.errors import InputError
from weblica.core.io.files import StrPath
from weblica.core.task import SnapshotRef, Task
from weblica.rollout.redaction.snapshot_passwords import hold_passwords
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_referred
from weblica.tasks.files import load_tasks, new_file, save_tasks
from weblica.tasks.merge import folded
from weblica.tasks.split import held_out_sites

Counts = dict[str, int]


@dataclass(frozen=True)
class TaskSetStats:
    """A task set's totals, and its tasks counted by difficulty, skill and so on."""

    tasks: int
    sites: int
    on_snapshots: int
    with_solution: int
    children: int
    difficulty: Counts
    skill: Counts
    domain: Counts
    site: Counts
    source: Counts
    scoring: Counts


@dataclass(frozen=True)
class TaskSetSplit:
    """The sizes and files of the two halves that `split_tasks` wrote."""

    train: int
    test: int
    train_sites: int
    test_sites: int
    train_path: str
    test_path: str


def describe(tasks: Sequence[Task]) -> TaskSetStats:
    sites = _counted(sites_of(tasks))
    bands = _counted(task.band or "unknown" for task in tasks)
    return TaskSetStats(
        tasks=len(tasks),
        sites=len(sites),
        on_snapshots=sum(bool(task.snapshot) for task in tasks),
        with_solution=sum(bool(task.solution) for task in tasks),
        children=sum(bool(task.parent) for task in tasks),
        difficulty={band: bands[band] for band in ("easy", "medium", "hard", "unknown") if band in bands},
        skill=_counted(skill for task in tasks for skill in {folded(each): each for each in task.skills}.values()),
        domain=_counted(task.domain or "unknown" for task in tasks),
        site=sites,
        source=_counted(task.source or "unknown" for task in tasks),
        scoring=_counted(map(_scoring, tasks)),
    )


def split_tasks(file: StrPath, folder: StrPath, size: float = 0.1, seed: int = 0) -> TaskSetSplit:
    """Writes `train.jsonl` and `test.jsonl`. A `size` below 1 is the test's share of the sites, or else their number."""
    tasks = load_tasks(file)
    sites = sites_of(tasks, must_know=True)
    held = held_out_sites(tasks, sites, size, seed)
    train = [task for task, site in zip(tasks, sites, strict=True) if site not in held]
    test = [task for task, site in zip(tasks, sites, strict=True) if site in held]
    train_path, test_path = new_file(Path(folder, "train.jsonl")), new_file(Path(folder, "test.jsonl"))
    save_tasks(test_path, test, private=hold_passwords(test))
    try:
        save_tasks(train_path, train, private=hold_passwords(train))
    except BaseException:
        test_path.unlink()
        raise
    return TaskSetSplit(len(train), len(test), len(set(sites) - held), len(held), str(train_path), str(test_path))


def sites_of(tasks: Sequence[Task], must_know: bool = False) -> list[str]:
    """The host of each task's start page. A missing snapshot counts by its name, or raises if one `must_know`."""

    @cache
    def recorded(reference: SnapshotRef) -> str:
        try:
            with Snapshot(find_referred(reference)) as snapshot:
                return _host(snapshot.manifest.start_url)
        except InputError as error:
            if must_know:
                raise InputError(f"Only its snapshot tells which site a task is on. {error}") from None
            return reference.path.stem

    return [_host(task.url or "") or (recorded(task.snapshot) if task.snapshot else task.site) for task in tasks]


def _host(url: str) -> str:
    return re.sub(r"^(.*@)?(www\.)?|\.?(:80|:443)?$", "", urlsplit(url).netloc.lower())


def _scoring(task: Task) -> str:
    if task.is_checked:
        return "checks"
    aids = [name for name, given in (("rubric", task.rubric), ("reference", task.reference)) if given]
    return f"judge with {' and '.join(aids)}" if aids else "judge"


def _counted(names: Iterable[str]) -> Counts:
    """Names that differ only in case or spacing count as one, under their commonest spelling."""
    spellings: dict[str, str] = {}
    counts = Counter[str]()
    for name, number in Counter(names).most_common():
        counts[spellings.setdefault(folded(name), name)] += number
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
