"""Plays and judges many episodes at once. Each is a loop of its own, and is handed in exactly once."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from typing import Self

from weblica.agent.policy import Policy
from weblica.core.episode import Verdict
from weblica.core.parallel import each
from weblica.env.runtime import Runtime
from weblica.judge import Judge
from weblica.llm import ModelUnusable
from weblica.rollout.playing import Job, Played, play

_CUT_OFF = Verdict(outcome="unjudged", reason="The run stopped before the judge gave its verdict.")


class Collector:
    """The caller enters the policy and the judge, which stay in its process."""

    def __init__(self, policy: Policy, judge: Judge | None = None, *, envs: int, ray: str | None = None) -> None:
        self._policy, self._judge, self._envs = policy, judge, asyncio.Semaphore(envs)

    async def __aenter__(self) -> Self:
        self._runtime = Runtime.acquire()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runtime.release()

    async def play(self, job: Job) -> Played:
        """Played and judged. Any number may be awaited at once, and take their turns in order."""
        async with self._envs:
            played = await play(job, self._policy)
        return await judged(played, self._judge) if self._judge else played

    async def group(self, jobs: Sequence[Job]) -> list[Played]:
        """In the order of the jobs. The first error ends the rest."""
        found: dict[int, Played] = {}

        async def one(place: int) -> None:
            found[place] = await self.play(jobs[place])

        await each(range(len(jobs)), one, max(1, len(jobs)))
        return [found[place] for place in range(len(jobs))]


async def collect(
    jobs: Iterable[Job], policy: Policy, judge: Judge | None, hand_in: Callable[[Played], Awaitable[None]], envs: int
) -> None:
    """At most `envs` episodes have a browser, and as many again may be with the judge."""
    browsers = asyncio.Semaphore(envs)

    async def one(job: Job) -> None:
        async with browsers:
            played = await play(job, policy)
        try:
            played = await judged(played, judge) if judge else played
        except (ModelUnusable, asyncio.CancelledError):
            await hand_in(_with(played, _CUT_OFF) if _needs_judge(played) else played)  # the rollout is not lost
            raise
        await hand_in(played)

    async with Runtime.shared():
        await each(jobs, one, 2 * envs if judge else envs)


async def judged(played: Played, judge: Judge) -> Played:
    if not _needs_judge(played):
        return played
    case = played.task, played.episode, played.seen
    if played.task.checks:
        return _with(played, await judge.block(*case) or Verdict(outcome="failure", by="checks"))
    return _with(played, await judge.verdict(*case))


def _needs_judge(played: Played) -> bool:
    """Checks have the last word, except that a failure on a live site may turn out to be a block."""
    task, episode = played.task, played.episode
    return episode.is_finished and not (task.is_checked and (not task.is_live or episode.verdict.outcome == "success"))


def _with(played: Played, verdict: Verdict) -> Played:
    return replace(played, episode=played.episode.model_copy(update={"verdict": verdict}))
