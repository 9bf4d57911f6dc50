"""The named tasks, snapshots and ids that an adapter offers, and one environment that plays any of them."""

import copy
import re
from pathlib import Path
from typing import Any, Self

from weblica.core.actions import Say
from weblica.core.errors import InputError, WeblicaError
from weblica.core.observation import Observation
from weblica.core.step_info import StepInfo, Transition
from weblica.core.task import Task
from weblica.env.make import make, make_async
from weblica.env.registry import is_env_id
from weblica.env.seeds import Seeds
from weblica.env.sources import Source, Sources, expanded, is_file, listed
from weblica.env.text.tasks import as_observation


class EnvCatalog:
    """Sources by name: a task by its id, and a snapshot by its file's stem. A task file stands for its tasks."""

    def __init__(self, sources: Sources) -> None:
        self.sources: dict[str, Source] = {}
        for source in (one for given in listed(sources) for one in expanded(given)):
            if (name := _name(source)) in self.sources:
                raise InputError(f"Two of the tasks and snapshots are named {name!r}. Rename one, or leave it out.")
            self.sources[name] = source
        self.names = list(self.sources)

    def pick(self, name: str | None, seed: int) -> str:
        """The name of the source to play. If none is given, the seed chooses, so that seeds in a row cover all."""
        if name is None:
            return self.names[seed % len(self.names)]
        if name not in self.sources:
            raise InputError(f"There is no task {name!r:.80}. Give one such as {self.names[0]!r}, or none.")
        return name

    def is_text(self, name: str) -> bool:
        source = self.sources[name]
        return bool(source.env) if isinstance(source, Task) else is_env_id(source)


class MultiTaskEnv:
    """One blocking environment, which may play another of the catalog's sources in each episode.

    A text environment's observations come as `Observation` too.
    """

    def __init__(self, catalog: EnvCatalog, seed: int = 0, **options: Any) -> None:
        self.catalog = catalog
        self._seeds = Seeds(seed)
        self._options = options
        self.name = catalog.names[0]
        self.env: Any = make(catalog.sources[self.name], **options)
        self._closed = False

    @property
    def screen_size(self) -> tuple[int, int] | None:
        source: Any = self.catalog.sources[self.name]
        return None if self.catalog.is_text(self.name) else make_async(source, **self._options).screen_size

    def reset(self, seed: int | None = None, task: str | None = None) -> tuple[Observation, StepInfo]:
        if self._closed:
            raise WeblicaError("This environment is closed. Make another.")
        seed = self._seeds.draw(seed)
        before = self.env
        if (name := self.catalog.pick(task, seed)) != self.name:
            self.env, self.name = make(self.catalog.sources[name], **self._options), name
        try:
            observation, info = self.env.reset(seed=seed)
        finally:
            if before is not self.env:
                before.close()  # only now, or the browser would end with it
        return as_observation(observation, info), info | {"task": name, "seed": seed}

    def step(self, action: Any) -> Transition:
        bare = isinstance(action, Say) and self.catalog.is_text(self.name)
        observation, reward, terminated, truncated, info = self.env.step(action.text if bare else action)
        return as_observation(observation, info), reward, terminated, truncated, info

    def fork(self) -> Self:
        if self.catalog.is_text(self.name):
            raise WeblicaError("A text environment cannot be forked. Make another, and give it the same replies.")
        clone = copy.copy(self)
        clone.env, clone._seeds = self.env.fork(), copy.copy(self._seeds)
        return clone

    def close(self) -> None:
        self._closed = True
        self.env.close()


def _name(source: Source) -> str:
    if isinstance(source, Task):
        return source.id
    return re.sub(r"(?i)\.wacz$", "", Path(source).name) if is_file(source) else str(source)
