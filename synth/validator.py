"""Packs and proves each version of a site that a writer hands in."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from weblica.synth.pack import pack_site
from weblica.synth.proof import ProofResult, Rejection, prove
from weblica.synth.site import LEAST_TASKS, Site, SiteSpec


@dataclass(frozen=True)
class Attempt:
    """One version of a site, its snapshot, and the result of its proof."""

    site: Site
    snapshot: Path
    proof: ProofResult

    @property
    def is_enough(self) -> bool:
        return len(self.proof.tasks) >= LEAST_TASKS


@dataclass
class SiteValidator:
    """Proves a writer's attempts at one site. It keeps them all, so the best survives a later one's failure."""

    spec: SiteSpec
    folder: Path
    browsers: asyncio.Semaphore
    restarts: int = 0
    """How many earlier runs gave this site up."""
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def best(self) -> Attempt | None:
        def merit(attempt: Attempt) -> tuple[bool, bool, int, int]:
            tasks = attempt.proof.tasks
            skills = {name for task in tasks for name in task.skills}
            return attempt.is_enough, attempt.is_enough and not attempt.proof.faults, len(skills), len(tasks)

        return max(reversed(self.attempts), key=merit, default=None)

    async def validate(self, site: Site, malformed: Iterable[Rejection] = ()) -> ProofResult:
        """`malformed` are the tasks that could not even be read as drafts."""
        snapshot = self.folder / f"{self.spec.number}-{len(self.attempts)}.wacz"
        await asyncio.to_thread(pack_site, site, snapshot)
        async with self.browsers:
            proof = await prove(snapshot, site.drafts, self.spec.skills)
        proof.rejections += malformed
        self.attempts.append(Attempt(site, snapshot, proof))
        return proof
