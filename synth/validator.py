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
    proof: ProofResult

    @property
    def is_enough(self) -> bool:
        return len(self.proof.tasks) >= LEAST_TASKS


class SiteValidator:
    """It keeps every attempt, so the best survives whatever goes wrong in a later one."""

    def __init__(self, spec: SiteSpec, folder: Path, browsers: asyncio.Semaphore, restarts: int = 0) -> None:
        self._spec, self._folder, self._browsers = spec, folder, browsers
        self.restarts = restarts
        """How many earlier runs gave this site up."""
        self.attempts: list[Attempt] = []

    @property
    def best(self) -> Attempt | None:
        def merit(attempt: Attempt) -> tuple[bool, bool, int, int]:
            tasks = attempt.proof.tasks
            skills = {name for task in tasks for name in task.skills}
            return attempt.is_enough, attempt.is_enough and not attempt.proof.faults, len(skills), len(tasks)

        return max(reversed(self.attempts), key=merit, default=None)

    async def validate(self, site: Site, malformed: Iterable[Rejection] = ()) -> Attempt:
        """`malformed` are the tasks that could not even be read as drafts."""
        snapshot = self._folder / f"{self._spec.number}-{len(self.attempts)}.wacz"
        await asyncio.to_thread(pack_site, site, snapshot)
        async with self._browsers:
            proof = await prove(snapshot, site.drafts, self._spec.skills)
        proof.rejections += malformed
        self.attempts.append(attempt := Attempt(site, snapshot, proof))
        return attempt
