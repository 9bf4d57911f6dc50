"""The collector plays and judges many episodes at once. Each runs its own loop, and is delivered exactly once.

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
from weblica.core.parallel import each, off_the_loop
from weblica.core.profile import Fingerprint
from weblica.core.task import SnapshotRef
from weblica.env.make import Options, grows_snapshots
from weblica.env.runtime import cores
from weblica.judge import Judge
from weblica.judge.judge import block_verdict
from weblica.llm import CallFailed, ModelUnusable
from weblica.rollout.episode import Job, Played, env_options, play, play_in
from weblica.rollout.redaction.redactor import RunRedactor
from weblica.rollout.workers.child import ChildProcess
from weblica.rollout.workers.pool import LeasedEnv, WorkerPool
from weblica.rollout.workers.worker import OwnProcess, WorkerLink
from weblica.snapshots.growth.merge import merge_with_abandoned
from weblica.snapshots.library.find import find_referred

TRIES = 3
"""How often an episode is played if it keeps losing a process, as it does when its page crashes the renderer."""
PATIENCE_S = 3600
"""The deadline for one decision, and for one verdict. In training, a decision may wait for a whole update."""
CORES_A_WORKER = 2

T = TypeVar("T")
HandIn = Callable[[Played], Awaitable[None]]
_Workers = tuple[Callable[[], WorkerLink], int, int]
"""How to start a worker, how many there may be, and how many episodes keep them all busy."""

_CUT_OFF = Verdict(outcome="unjudged", reason="The run stopped before the judge gave its verdict.")
_LOST = Verdict(
    outcome="env_error", reason="The browser failed as the episode ended, so its verdict cannot be trusted."
)


class Collector:
    """Plays jobs with a policy, and has them judged. Use it as an async context manager.

    At most `envs` episodes have an environment, and as many again may be with the judge. `workers` is the most worker
    processes or Ray actors; 0 keeps the environments in this process. `patience` is the deadline, in seconds, for a
    decision or a verdict. No process starts before a job needs it. If the policy or the judge has a model, the caller
    must enter it.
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
        self._policy = as_policy(policy)
        self._judge = judge
        self._patience = patience
        self._ray = ray
        self._workers = workers
        self._cleanup = AsyncExitStack()
        self._is_open = False
        self._growing: set[SnapshotRef] = set()
        self.envs = envs or 0
        self.retried = 0
        """How many times an episode was begun again, because it had lost a process."""

    async def __aenter__(self) -> Self:
        await self._open_pool()
        self._admitted = asyncio.Semaphore(2 * self.envs)
        self._judging = asyncio.Semaphore(self.envs)
        self._is_open = True
        return self

    async def _open_pool(self) -> None:
        async with AsyncExitStack() as stack:
            if self._ray is None:
                new_link, workers, envs_to_fill = self._local_workers()
            else:
                new_link, workers, envs_to_fill = await self._ray_workers(self._ray, stack)
            self.envs = self.envs or max(self._policy.at_once, envs_to_fill)
            self._pool = WorkerPool(new_link, workers, self.envs)
            stack.push_async_callback(self._merge_growth)
            stack.push_async_callback(self._pool.end)
            self._cleanup = stack.pop_all()
        self._playing = asyncio.Semaphore(self.envs)

    async def __aexit__(self, *_: object) -> None:
        self._is_open = False
        await self._cleanup.aclose()

    async def fingerprint(self) -> Fingerprint:
        """The first worker's browser and fonts. Raises EnvError if no browser starts."""
        self._require_open()
        self._pool.give_back(await self._pool.take())
        assert self._pool.fingerprint
        return self._pool.fingerprint

    async def play(self, job: Job) -> Played:
        """Plays and judges one job. Any number of calls may be awaited at once, and start in order."""
        self._require_open()
        async with self._admitted:
            return await self._judge_with_deadline(job, await self._play_with_retries(job))

    async def group(self, jobs: Sequence[Job]) -> list[Played]:
        """Plays all the jobs at once, and returns them in their order. The first error cancels the rest."""
        played: dict[int, Played] = {}

        async def play_one(index: int) -> None:
            played[index] = await self.play(jobs[index])

        await each(range(len(jobs)), play_one, max(1, len(jobs)))
        return [played[index] for index in range(len(jobs))]

    async def stream(self, jobs: Iterable[Job], hand_in: HandIn) -> None:
        """Takes jobs as there is room, and passes each episode to `hand_in` as it ends.

        If the stream is stopped, an episode that only lacks its verdict is still handed in, as unjudged.
        """
        self._require_open()

        async def play_one(job: Job) -> None:
            async with self._admitted:
                played = await self._play_with_retries(job)
                try:
                    played = await self._judge_with_deadline(job, played)
                except (ModelUnusable, asyncio.CancelledError):
                    await hand_in(_with_verdict(played, _CUT_OFF) if _needs_judge(played) else played)
                    raise
            await hand_in(played)

        await each(jobs, play_one, 2 * self.envs if self._judge else self.envs)

    async def _merge_growth(self) -> None:
        """Adds the visits that the workers have made, in one go for each snapshot."""
        for path in {find_referred(reference).resolve() for reference in self._growing}:
            await off_the_loop(partial(merge_with_abandoned, path))

    def _require_open(self) -> None:
        if not self._is_open:
            raise WeblicaError("The collector is not open. Use it inside `async with`.")

    def _local_workers(self) -> _Workers:
        workers = self._workers
        if workers is None:  # a single worker would only add a process
            workers = cores() // CORES_A_WORKER if cores() >= 2 * CORES_A_WORKER else 0
        if not workers:
            return partial(OwnProcess, cores()), 1, cores() + 1
        return partial(ChildProcess, max(1, cores() // workers)), workers, cores() + workers

    async def _ray_workers(self, address: str, stack: AsyncExitStack) -> _Workers:
        from weblica.rollout.workers.cluster import Actor, Cluster

        cluster = await asyncio.to_thread(Cluster.join, address)
        stack.callback(cluster.leave)
        if not (workers := self._workers or cluster.cpus):
            raise InputError(
                f"The cluster at {address} has no CPU. Add a node, or give --workers if it grows by itself."
            )
        return partial(Actor, cluster), workers, 2 * workers

    async def _play_with_retries(self, job: Job) -> Played:
        """Starts the episode again if it loses a process, unless it may already have written to a live site."""
        policy = _PolicyWithDeadline(policy_for(self._policy, job.task), self._patience)
        async with self._playing:
            if job.task.env:  # it needs no browser, and may be registered in this process alone
                return await play(job, policy)
            if job.task.snapshot and grows_snapshots(job.options):
                self._growing.add(job.task.snapshot)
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


class GuestCollector(Collector):
    """A collector that starts no workers, and shares the environments of `host`, an open collector."""

    def __init__(self, host: Collector, policy: Policy, judge: Judge | None) -> None:
        super().__init__(policy, judge)
        self._host = host

    async def _open_pool(self) -> None:
        self.envs = self._host.envs
        self._pool = self._host._pool
        self._playing = self._host._playing
        self._growing = self._host._growing


class _PolicyWithDeadline(Policy):
    def __init__(self, policy: Policy, seconds: float) -> None:
        self._policy = policy
        self._seconds = seconds
        self.marks, self.tree = policy.marks, policy.tree

    async def act(self, view: View) -> Decision:
        return await _within(self._seconds, self._policy.act(view), "The policy gave no decision")


class _DeadlineExceeded(CallFailed):
    """The policy or the judge took longer than the collector's patience."""


async def _within(seconds: float, work: Awaitable[T], complaint: str) -> T:
    """Awaits `work` under a deadline. A TimeoutError that `work` itself raises passes through."""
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
    """The episode with the judge's verdict, if it needs one. `options` are those that it was played with.

    The judge sees a redacted copy, so that no secret reaches its server or the reply cache.
    """
    if not _needs_judge(played):
        return played
    shown = await asyncio.to_thread(_redacted, played, options or Options()) if played.typing else played
    if not played.task.checks:
        return _with_verdict(played, await judge.verdict(shown.task, shown.episode, shown.seen))
    failure = played.episode.verdict
    if failure.by != "checks":  # an earlier call of the judge failed, and replaced the checks' verdict
        failure = Verdict(outcome="failure", by="checks")
    return _with_verdict(played, await block_verdict(judge, shown.task, shown.episode, shown.seen) or failure)


def _redacted(played: Played, options: Options) -> Played:
    return RunRedactor({played.episode.key[:2]: played.task}, options).redact(played)


def _needs_judge(played: Played) -> bool:
    """Checks have the last word, except that a failure on a live site may turn out to be a block."""
    is_live_failure = played.task.is_live and played.episode.verdict.outcome != "success"
    return played.episode.is_finished and (not played.task.is_checked or is_live_failure)


def _with_verdict(played: Played, verdict: Verdict) -> Played:
    return replace(played, episode=played.episode.model_copy(update={"verdict": verdict}))
