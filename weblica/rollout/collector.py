"""Plays and judges many episodes at once. Each is a loop of its own, and is handed in exactly once.

The loops, the policy and the judge stay in the calling process. Only web environments live in workers.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import Self, TypeVar

from weblica.agent.baselines import as_policy, policy_for
from weblica.agent.policy import Act, Decision, Policy, View
from weblica.core.episode import Verdict
from weblica.core.errors import InputError, WeblicaError
from weblica.core.extras import require
from weblica.core.parallel import each
from weblica.core.profile import Fingerprint
from weblica.env.make import Options
from weblica.env.runtime import cores
from weblica.judge import Judge
from weblica.judge.judge import block_verdict
from weblica.llm import CallFailed, ModelUnusable
from weblica.rollout.episode import Job, Played, env_options, play, play_in
from weblica.rollout.redaction.redactor import RunRedactor
from weblica.rollout.workers.child import ChildProcess
from weblica.rollout.workers.leased import LeasedEnv
from weblica.rollout.workers.pool import WorkerPool
from weblica.rollout.workers.worker import OwnProcess, WorkerLink

TRIES = 3
"""For an episode that keeps losing its processes, as one does whose page crashes its own renderer."""
PATIENCE_S = 3600
"""For one decision, and for one verdict. In training, a decision may wait for a whole update."""
CORES_A_WORKER = 2

T = TypeVar("T")
HandIn = Callable[[Played], Awaitable[None]]

_CUT_OFF = Verdict(outcome="unjudged", reason="The run stopped before the judge gave its verdict.")
_LOST = Verdict(
    outcome="env_error", reason="The browser failed as the episode ended, so its verdict cannot be trusted."
)


class Collector:
    """The caller enters a policy or a judge that has a model. No process starts before a job needs it.

    At most `envs` episodes have an environment, and as many again may be with the judge. `workers` is the most worker
    processes or Ray actors; 0 keeps the environments in this process. `patience` is in seconds.
    """

    _pool: WorkerPool
    _playing: asyncio.Semaphore

    def __init__(
        self,
        policy: str | Policy | Act,
        judge: Judge | None = None,
        *,
        envs: int | None = None,
        ray: str | None = None,
        workers: int | None = None,
        patience: float = PATIENCE_S,
    ) -> None:
        if envs is not None and envs < 1:
            raise InputError("The number of environments must be at least 1.")
        if workers is not None and workers < (0 if ray is None else 1):
            raise InputError("The number of workers must be at least 0, and on Ray at least 1.")
        if ray is not None:
            require("ray", "A Ray cluster", "ray")
        self._policy, self._judge, self._patience = as_policy(policy), judge, patience
        self._ray, self._workers, self._cleanup = ray, workers, AsyncExitStack()
        self._is_open = False
        self.envs = envs or 0
        self.retried = 0
        """How many times an episode was begun again, because it had lost a process."""

    async def __aenter__(self) -> Self:
        await self._open_pool()
        self._admitted, self._judging = asyncio.Semaphore(2 * self.envs), asyncio.Semaphore(self.envs)
        self._is_open = True
        return self

    async def _open_pool(self) -> None:
        async with AsyncExitStack() as stack:
            new_link, workers, busy = (
                await self._ray_workers(self._ray, stack) if self._ray is not None else self._local_workers()
            )
            self.envs = self.envs or max(self._policy.at_once, busy)
            self._pool = WorkerPool(new_link, workers, self.envs)
            stack.push_async_callback(self._pool.end)
            self._cleanup = stack.pop_all()
        self._playing = asyncio.Semaphore(self.envs)

    async def __aexit__(self, *_: object) -> None:
        self._is_open = False
        await self._cleanup.aclose()

    async def fingerprint(self) -> Fingerprint:
        """Of the first worker's browser. Raises EnvError if none starts."""
        self._require_open()
        self._pool.give_back(await self._pool.take())
        assert self._pool.fingerprint
        return self._pool.fingerprint

    async def play(self, job: Job) -> Played:
        """Played and judged. Any number may be awaited at once, and take their turns in order."""
        self._require_open()
        async with self._admitted:
            return await self._judge_with_deadline(job, await self._play_with_retries(job))

    async def group(self, jobs: Sequence[Job]) -> list[Played]:
        """In the order of the jobs. The first error ends the rest."""
        found: dict[int, Played] = {}

        async def one(index: int) -> None:
            found[index] = await self.play(jobs[index])

        await each(range(len(jobs)), one, max(1, len(jobs)))
        return [found[index] for index in range(len(jobs))]

    async def stream(self, jobs: Iterable[Job], hand_in: HandIn) -> None:
        """Draws jobs as there is room, and hands each in as it ends. A stop loses none that only lacks its verdict."""
        self._require_open()

        async def one(job: Job) -> None:
            async with self._admitted:
                played = await self._play_with_retries(job)
                try:
                    played = await self._judge_with_deadline(job, played)
                except (ModelUnusable, asyncio.CancelledError):
                    await hand_in(_with_verdict(played, _CUT_OFF) if _needs_judge(played) else played)
                    raise
            await hand_in(played)

        await each(jobs, one, 2 * self.envs if self._judge else self.envs)

    def _require_open(self) -> None:
        if not self._is_open:
            raise WeblicaError("The collector is not open. Use it inside `async with`.")

    def _local_workers(self) -> tuple[Callable[[], WorkerLink], int, int]:
        """How to start a worker, how many there may be, and how many episodes keep them busy."""
        workers = self._workers
        if workers is None:  # one worker would only add a process
            workers = cores() // CORES_A_WORKER if cores() >= 2 * CORES_A_WORKER else 0
        if not workers:
            return partial(OwnProcess, cores()), 1, cores() + 1
        return partial(ChildProcess, max(1, cores() // workers)), workers, cores() + workers

    async def _ray_workers(self, address: str, stack: AsyncExitStack) -> tuple[Callable[[], WorkerLink], int, int]:
        from weblica.rollout.workers.cluster import Actor, Cluster

        cluster = await asyncio.to_thread(Cluster.join, address)
        stack.callback(cluster.leave)
        if not (workers := self._workers or cluster.cpus):
            raise InputError(
                f"The cluster at {address} has no CPU. Add a node, or give --workers if it grows by itself."
            )
        return partial(Actor, cluster), workers, 2 * workers

    async def _play_with_retries(self, job: Job) -> Played:
        policy = _PolicyWithDeadline(policy_for(self._policy, job.task), self._patience)
        async with self._playing:
            if job.task.env:  # it needs no browser, and may be registered in this process alone
                return await play(job, policy)
            for tries_left in reversed(range(TRIES)):
                async with LeasedEnv(self._pool, job.task, env_options(job, policy)) as env:
                    played = await play_in(env, job, policy)
                if not env.lost:
                    return played
                if not tries_left or _may_have_written(job, played):
                    break
                self.retried += 1
        if played.episode.is_finished and played.episode.verdict.outcome != "success":
            return replace(played, episode=played.episode.model_copy(update={"ending": "crash", "verdict": _LOST}))
        return played

    async def _judge_with_deadline(self, job: Job, played: Played) -> Played:
        if not self._judge or not _needs_judge(played):
            return played
        try:
            async with self._judging:
                judging = judged(played, self._judge, job.options)
                return await _within(self._patience, judging, "The judge gave no verdict")
        except _DeadlineExceeded as late:
            return (
                played if played.task.checks else _with_verdict(played, Verdict(outcome="unjudged", reason=str(late)))
            )


class Guest(Collector):
    """It starts no workers, and takes turns with `host`, an open collector, for its environments."""

    def __init__(self, host: Collector, policy: Policy, judge: Judge | None) -> None:
        super().__init__(policy, judge)
        self._host = host

    async def _open_pool(self) -> None:
        self.envs, self._pool, self._playing = self._host.envs, self._host._pool, self._host._playing


class _PolicyWithDeadline(Policy):
    def __init__(self, policy: Policy, seconds: float) -> None:
        self._policy, self._seconds, self.marks, self.tree = policy, seconds, policy.marks, policy.tree

    async def act(self, view: View) -> Decision:
        return await _within(self._seconds, self._policy.act(view), "The policy gave no decision")


class _DeadlineExceeded(CallFailed):
    pass


async def _within(seconds: float, work: Awaitable[T], complaint: str) -> T:
    """A TimeoutError of the work's own passes through."""
    try:
        async with asyncio.timeout(seconds) as deadline:
            return await work
    except TimeoutError:
        if not deadline.expired():
            raise
        raise _DeadlineExceeded(f"{complaint} in {seconds:g} seconds.", "timeout") from None


def _may_have_written(job: Job, played: Played) -> bool:
    return job.task.is_live and job.options.get("allow_writes", False) and bool(played.episode.turns)


async def judged(played: Played, judge: Judge, options: Options | None = None) -> Played:
    """The judge gets no secret, or its server and the reply cache would. `options` are those of the episode."""
    if not _needs_judge(played):
        return played
    shown = await asyncio.to_thread(_hidden, played, options or Options()) if played.typing else played
    case = shown.task, shown.episode, shown.seen
    if played.task.checks:
        failure = played.episode.verdict  # unless an earlier call of the judge failed, and took its place
        if failure.by != "checks":
            failure = Verdict(outcome="failure", by="checks")
        return _with_verdict(played, await block_verdict(judge, *case) or failure)
    return _with_verdict(played, await judge.verdict(*case))


def _hidden(played: Played, options: Options) -> Played:
    return RunRedactor({played.episode.key[:2]: played.task}, options).redact(played)


def _needs_judge(played: Played) -> bool:
    """Checks have the last word, except that a failure on a live site may turn out to be a block."""
    task, episode = played.task, played.episode
    return episode.is_finished and not (task.is_checked and (not task.is_live or episode.verdict.outcome == "success"))


def _with_verdict(played: Played, verdict: Verdict) -> Played:
    return replace(played, episode=played.episode.model_copy(update={"verdict": verdict}))
