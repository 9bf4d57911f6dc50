"""The tasks of a run, and which of them each group plays."""

import hashlib
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from weblica.core.errors import InputError, WeblicaError
from weblica.core.task import STEP_CAPS, Task
from weblica.env.registry import is_env_id
from weblica.rollout.runs.benchmarks import load_benchmarks
from weblica.tasks.split import held_out
from weblica.train.config import Settings

TEXT_PROBLEMS = 10_000
"""Drawn from an environment that makes up its own."""

_DRAWS = 1000
_HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class Curriculum:
    settings: Settings
    sources: list[list[Task]]
    held_out: list[Task]
    notes: list[str]

    @property
    def tasks(self) -> list[Task]:
        return [task for source in self.sources for task in source]

    @property
    def digest(self) -> str:
        """It does not depend on where the snapshots are."""
        hashed = hashlib.sha256()
        for task in self.tasks:
            hashed.update(task.model_dump_json(exclude={"snapshot": {"path"}}, exclude_defaults=True).encode())
        return hashed.hexdigest()

    def draw(self, number: int, rests: Callable[[str], bool]) -> Task:
        """It depends on the seed and the number alone, unless a live host is resting."""
        settings, rng = self.settings.tasks, random.Random(f"{self.settings.seed} group {number}")
        for _ in range(_DRAWS):
            [source] = rng.choices(range(len(self.sources)), settings.weights or list(map(len, self.sources)))
            tasks = self.sources[source]
            if settings.bands:
                bands = self._bands[source]
                weights = [weight * bool(band) for weight, band in zip(settings.bands, bands, strict=True)]
                [tasks] = rng.choices(bands, weights)
            if not (task := rng.choice(tasks)).is_live or not rests(task.url or ""):
                return task
        raise WeblicaError("Every task is on a host that has blocked the agent. Go on when their rest is over.")

    def step_cap(self, task: Task) -> int:
        caps = dict(zip(STEP_CAPS, self.settings.tasks.max_steps, strict=True))
        return task.step_cap if task.env else caps[task.band or "medium"]

    @cached_property
    def _bands(self) -> list[list[list[Task]]]:
        """By source, and then from easy to hard."""
        return [
            [[task for task in tasks if (task.band or "medium") == band] for band in STEP_CAPS]
            for tasks in self.sources
        ]


def load_curriculum(settings: Settings, has_judge: bool) -> Curriculum:
    names, weights = settings.tasks.sources, settings.tasks.weights
    if weights and len(weights) != len(names):
        raise InputError(f"tasks.weights has {len(weights)} numbers for {len(names)} sources. Give one for each.")
    notes: list[str] = []
    sources = [_usable(name, _loaded(name, TEXT_PROBLEMS, settings.seed), settings, has_judge, notes) for name in names]
    tests: list[list[Task]] = []
    if settings.evaluation.every and settings.evaluation.sources:
        tests = [_loaded(name, settings.evaluation.limit, settings.seed + 1) for name in settings.evaluation.sources]
    elif settings.evaluation.every:
        tests = [_set_aside(tasks, settings.evaluation.limit) for tasks in sources]
        if whole := ", ".join(name for name, tasks in zip(names, tests, strict=True) if not tasks):
            notes.append(f"Too few sites or problems to hold any out of {whole}. evaluation.sources can name tests.")
        # A site that another source trains on is not unseen.
        trained = {task.site for tasks in sources for task in tasks if not task.env}
        tests = [[task for task in tasks if task.site not in trained] for tasks in tests]
    rng, limit = random.Random(settings.seed), settings.evaluation.limit
    samples = [rng.sample(tasks, min(limit, len(tasks))) for tasks in tests]
    return Curriculum(settings, sources, _told_apart(samples), notes)


def _loaded(name: str, problems: int, seed: int) -> list[Task]:
    [tasks] = load_benchmarks(name, problems if is_env_id(name) else None, seed).values()
    return tasks


def _usable(name: str, tasks: list[Task], settings: Settings, has_judge: bool, notes: list[str]) -> list[Task]:
    bands = dict(zip(STEP_CAPS, settings.tasks.bands or (1, 1, 1), strict=True))
    if not (judged := [task for task in tasks if has_judge or task.is_checked]):
        raise InputError(f"No task in {name} has checks, so none can be rewarded. Give --judge-model, or other tasks.")
    if len(judged) < len(tasks):
        notes.append(f"{len(tasks) - len(judged):,} tasks of {name} have no checks, and are left out without a judge.")
    if not (usable := [task for task in judged if bands[task.band or "medium"]]):
        raise InputError(f"No task in {name} has a difficulty that tasks.bands gives any weight. Change the weights.")
    return usable


def _set_aside(tasks: list[Task], limit: int) -> list[Task]:
    """Takes them out of `tasks`. Web tasks go by whole sites."""
    share = min(_HELD_OUT_SHARE, limit / len(tasks))
    if tasks[0].env:
        chosen = {task.id for task in tasks[: int(share * len(tasks))]}
    elif len(set(sites := [task.site for task in tasks])) > 1:
        test_sites = held_out(tasks, sites, share, 0)
        chosen = {task.id for task in tasks if task.site in test_sites}
    else:
        chosen = set()
    aside, tasks[:] = [task for task in tasks if task.id in chosen], [task for task in tasks if task.id not in chosen]
    return aside


def _told_apart(sources: list[list[Task]]) -> list[Task]:
    """Two sources may use the same ids."""
    if len({task.id for tasks in sources for task in tasks}) == sum(map(len, sources)):
        return [task for tasks in sources for task in tasks]
    numbered = enumerate(sources, 1)
    return [task.model_copy(update={"id": f"{place}/{task.id}"}) for place, tasks in numbered for task in tasks]
