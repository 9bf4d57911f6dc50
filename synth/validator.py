"""Where a writer tries its site out."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from weblica.synth.pack import pack_site
from weblica.synth.proof import ProofResult, Rejection, prove
from weblica.synth.site import LEAST_TASKS, Site, SiteSpec


@dataclass(frozen=True)
class Attempt:
    site: Site
    snapshot: Path
    trial: ProofResult

    @property
    def is_enough(self) -> bool:
        return len(self.trial.tasks) >= LEAST_TASKS


class SiteValidator:
    """It keeps every attempt, so the best survives whatever goes wrong in a later one."""

    def __init__(self, brief: SiteSpec, folder: Path, browsers: asyncio.Semaphore, restarts: int = 0) -> None:
        self._brief, self._folder, self._browsers = brief, folder, browsers
        self.restarts = restarts
        """How many earlier runs gave this site up."""
        self.attempts: list[Attempt] = []

    @property
    def best(self) -> Attempt | None:
        def merit(attempt: Attempt) -> tuple[bool, bool, int, int]:
            tasks = attempt.trial.tasks
            skills = {name for task in tasks for name in task.skills}
            return attempt.is_enough, attempt.is_enough and not attempt.trial.faults, len(skills), len(tasks)

        return max(reversed(self.attempts), key=merit, default=None)

    async def try_out(self, site: Site, malformed: Iterable[Rejection] = ()) -> Attempt:
        """`malformed` are the tasks that could not even be read as drafts."""
        snapshot = self._folder / f"{self._brief.number}-{len(self.attempts)}.wacz"
        await asyncio.to_thread(pack_site, site, snapshot)
        async with self._browsers:
            trial = await prove(snapshot, site.drafts, self._brief.skills)
        trial.rejections += malformed
        self.attempts.append(attempt := Attempt(site, snapshot, trial))
        return attempt
