"""The tasks of a run, and which of them each group plays."""

import hashlib
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

from weblica.core.errors import InputError, WeblicaError
from weblica.core.task import STEP_CAPS, Task
from weblica.env.registry import is_env_id
from weblica.rollout.proof.unproven import unproven_note
from weblica.rollout.runs.benchmarks import load_benchmarks
from weblica.snapshots.library.find import first_digest
from weblica.tasks.split import held_out_sites
from weblica.train.config import Settings

TEXT_PROBLEMS = 10_000
"""How many problems are drawn from a text environment that generates its own."""

_MAX_DRAWS = 1000
_HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class Curriculum:
    """The training tasks by source, the held-out tasks, and notes for the user on how they were chosen."""

    settings: Settings
    sources: list[list[Task]]
    held_out: list[Task]
    notes: list[str]

    @property
    def tasks(self) -> list[Task]:
        return [task for source in self.sources for task in source]

    @property
    def digest(self) -> str:
        """A hash of the training tasks, which does not depend on where their snapshots are, or on their growth."""
        hashed, before_growth = hashlib.sha256(), cache(first_digest)
        for task in self.tasks:
            if task.snapshot:
                snapshot = task.snapshot.model_copy(update={"digest": before_growth(task.snapshot)})
                task = task.model_copy(update={"snapshot": snapshot})
            hashed.update(task.model_dump_json(exclude={"snapshot": {"path"}}, exclude_defaults=True).encode())
        return hashed.hexdigest()

    def draw(self, number: int, is_blocked: Callable[[str], bool]) -> Task:
        """The task of a group. It depends on the seed and the group's number alone, unless a live host is blocked."""
        settings = self.settings.tasks
        rng = random.Random(f"{self.settings.seed} group {number}")
        for _ in range(_MAX_DRAWS):
            [source] = rng.choices(range(len(self.sources)), settings.weights or list(map(len, self.sources)))
            tasks = self.sources[source]
            if settings.bands:
                bands = self._bands[source]
                weights = [weight if band else 0.0 for weight, band in zip(settings.bands, bands, strict=True)]
                [tasks] = rng.choices(bands, weights)
            task = rng.choice(tasks)
            if not task.is_live or not is_blocked(task.url or ""):
                return task
        raise WeblicaError("Every task is on a host that has blocked the agent. Go on when their rest is over.")

    def step_cap(self, task: Task) -> int:
        caps = dict(zip(STEP_CAPS, self.settings.tasks.max_steps, strict=True))
        return task.step_cap if task.env else caps[task.band or "medium"]

    @cached_property
    def _bands(self) -> list[list[list[Task]]]:
        """The tasks by source, and then by difficulty, from easy to hard."""
        return [
            [[task for task in tasks if (task.band or "medium") == band] for band in STEP_CAPS]
            for tasks in self.sources
        ]


def load_curriculum(settings: Settings, has_judge: bool) -> Curriculum:
    """Loads the training tasks, and loads or splits off the held-out ones."""
    names, weights = settings.tasks.sources, settings.tasks.weights
    if weights and len(weights) != len(names):
        raise InputError(f"tasks.weights has {len(weights)} numbers for {len(names)} sources. Give one for each.")
    notes: list[str] = []
    sources = [
        _usable_tasks(name, _load_tasks(name, TEXT_PROBLEMS, settings.seed), settings, has_judge, notes)
        for name in names
    ]
    notes += unproven_note([task for tasks in sources for task in tasks])
    tests: list[list[Task]] = []
    if settings.evaluation.every and settings.evaluation.sources:
        tests = [
            _load_tasks(name, settings.evaluation.limit, settings.seed + 1) for name in settings.evaluation.sources
        ]
    elif settings.evaluation.every:
        tests = [_split_off_held_out(tasks, settings.evaluation.limit) for tasks in sources]
        if unsplit := ", ".join(name for name, tasks in zip(names, tests, strict=True) if not tasks):
            notes.append(f"Too few sites or problems to hold any out of {unsplit}. evaluation.sources can name tests.")
        # A site that another source trains on is not unseen.
        trained = {task.site for tasks in sources for task in tasks if not task.env}
        tests = [[task for task in tasks if task.site not in trained] for tasks in tests]
    rng = random.Random(settings.seed)
    samples = [rng.sample(tasks, min(settings.evaluation.limit, len(tasks))) for tasks in tests]
    return Curriculum(settings, sources, _with_unique_ids(samples), notes)


def _load_tasks(name: str, problems: int, seed: int) -> list[Task]:
    [tasks] = load_benchmarks(name, problems if is_env_id(name) else None, seed).values()
    return tasks


def _usable_tasks(name: str, tasks: list[Task], settings: Settings, has_judge: bool, notes: list[str]) -> list[Task]:
    """The tasks that can be rewarded, and whose difficulty has any weight."""
    bands = dict(zip(STEP_CAPS, settings.tasks.bands or (1, 1, 1), strict=True))
    if not (judged := [task for task in tasks if has_judge or task.is_checked]):
        raise InputError(f"No task in {name} has checks, so none can be rewarded. Give --judge-model, or other tasks.")
    if len(judged) < len(tasks):
        notes.append(f"{len(tasks) - len(judged):,} tasks of {name} have no checks, and are left out without a judge.")
    if not (usable := [task for task in judged if bands[task.band or "medium"]]):
        raise InputError(f"No task in {name} has a difficulty that tasks.bands gives any weight. Change the weights.")
    return usable


def _split_off_held_out(tasks: list[Task], limit: int) -> list[Task]:
    """Removes the tasks to hold out from `tasks`, and returns them. Web tasks are held out by whole sites."""
    share = min(_HELD_OUT_SHARE, limit / len(tasks))
    if tasks[0].env:
        ids = {task.id for task in tasks[: int(share * len(tasks))]}
    else:
        sites = [task.site for task in tasks]
        test_sites = held_out_sites(tasks, sites, share, 0) if len(set(sites)) > 1 else ()
        ids = {task.id for task in tasks if task.site in test_sites}
    removed = [task for task in tasks if task.id in ids]
    tasks[:] = [task for task in tasks if task.id not in ids]
    return removed


def _with_unique_ids(sources: list[list[Task]]) -> list[Task]:
    """Joins the sources. If two of them use the same id, every id gets its source's number in front."""
    if len({task.id for tasks in sources for task in tasks}) == sum(map(len, sources)):
        return [task for tasks in sources for task in tasks]
    numbered = enumerate(sources, 1)
    return [task.model_copy(update={"id": f"{number}/{task.id}"}) for number, tasks in numbered for task in tasks]
