"""`weblica eval`: from task files and a policy to a run and its scores."""

import asyncio
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from weblica.agent.baselines import as_policy, policy_for
from weblica.agent.policy import Act, Policy
from weblica.core.episode import Episode, Outcome
from weblica.core.errors import EnvError, InputError
from weblica.core.io.files import StrPath, fresh_path
from weblica.core.parallel import each
from weblica.core.progress import Progress, quiet
from weblica.core.task import STEP_CAPS, Task
from weblica.env.make import Options, for_snapshots, options_for_tasks
from weblica.env.runtime import Runtime
from weblica.env.tools.toolbox import try_tools
from weblica.judge import Judge
from weblica.llm import ModelUnusable
from weblica.rollout.circuit_breaker import CircuitBreaker, TooManyErrors
from weblica.rollout.collector import Collector, judged
from weblica.rollout.episode import Job, Played
from weblica.rollout.redaction.redactor import RedactingWriter, RunRedactor
from weblica.rollout.runs.benchmarks import Benchmarks, load_benchmarks
from weblica.rollout.runs.notes import blocklisted_hosts, environment_errors, failures, format_errors, unjudged
from weblica.rollout.runs.rerun import observations
from weblica.rollout.runs.resume import open_run, stored_options
from weblica.rollout.runs.scores import Breakdown, Score, break_down, score
from weblica.rollout.runs.store import DamagedEpisode, RunFolder, RunSettings, WritableRun
from weblica.rollout.workers.pool import NoWorker

TaskSources = StrPath | Iterable[StrPath] | Iterable[Task]


@dataclass
class Evaluated(Score):
    ok: bool
    """Every episode was played."""
    run: str
    judge: str | None
    """Its name, if there was one and a task needed it."""
    judged: int
    """Episodes whose verdict is the judge's."""
    planned: int
    resumed: int
    retried: int
    """How many times an episode was begun again, because it had lost its browser, its proxy or its worker."""
    by: Breakdown
    stopped: str | None
    notes: list[str]


async def evaluate_async(
    tasks: TaskSources,
    policy: str | Policy | Act,
    output: StrPath | None = None,
    *,
    judge: Judge | None = None,
    attempts: int = 1,
    max_steps: int | Sequence[int] | None = None,
    seed: int = 0,
    limit: int | None = None,
    envs: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    options: Options | None = None,
    progress: Progress = quiet,
) -> Evaluated:
    """Each task file is a benchmark. `max_steps` is one cap, or three: for easy, medium and hard tasks.

    If `output` is a run, it goes on: what is missing, or ended in an error, is played or judged now.
    """
    if attempts < 1 or (envs is not None and envs < 1):
        raise InputError("The numbers of attempts and of environments must be at least 1.")
    return await evaluate_with(
        partial(Collector, envs=envs, ray=ray, workers=workers),
        tasks,
        policy,
        output,
        judge=judge,
        attempts=attempts,
        max_steps=max_steps,
        seed=seed,
        limit=limit,
        options=options,
        progress=progress,
        announce=progress,
    )


async def evaluate_with(
    new_collector: Callable[[Policy, Judge | None], Collector],
    tasks: TaskSources,
    policy: str | Policy | Act,
    output: StrPath | None,
    *,
    judge: Judge | None,
    max_steps: int | Sequence[int] | None,
    options: Options | None,
    progress: Progress,
    announce: Progress = quiet,
    attempts: int = 1,
    seed: int = 0,
    limit: int | None = None,
) -> Evaluated:
    """`progress` gets the count of episodes, and `announce` what there is to say of the run's folder."""
    agent, caps, options = as_policy(policy), _caps(max_steps), options_for_tasks(options)
    benchmarks = await asyncio.to_thread(load_benchmarks, tasks, limit, seed)
    await asyncio.to_thread(try_tools, options)
    all_tasks = [task for listed in benchmarks.values() for task in listed]
    for task in all_tasks:
        policy_for(agent, task)
    is_live = any(task.is_live for task in all_tasks)
    judge = judge if is_live or any(not task.is_checked for task in all_tasks) else None
    collector = new_collector(agent, judge)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(agent)
        if judge:
            await stack.enter_async_context(judge)
        await stack.enter_async_context(collector)
        settings = RunSettings(
            benchmarks=list(benchmarks),
            policy=agent.settings,
            judge=judge and judge.name,
            attempts=attempts,
            max_steps=caps,
            seed=seed,
            options=stored_options(options if is_live else for_snapshots(options)),
            fingerprint={} if all(task.env for task in all_tasks) else (await collector.fingerprint()).model_dump(),
        )
        folder = Path(output or fresh_path("run"))
        stack.enter_context(RunFolder(folder).claim())
        keyed = {(name, task.id): task for name, listed in benchmarks.items() for task in listed}
        redactor = RunRedactor(keyed, options)
        run = stack.enter_context(open_run(RunFolder(folder), settings, keyed, redactor, announce))
        writer = RedactingWriter(run, redactor)
        stack.callback(writer.finish)
        announce(f"The run's folder is {folder}. If it is stopped, the same command with -o {folder} goes on.")
        evaluation = _Evaluation(run, writer, collector, judge, progress)
        try:
            return await evaluation.complete(benchmarks, options)
        except asyncio.CancelledError as stop:
            stop.add_note(f"To go on, run the same command with -o {shlex.quote(str(folder))}.")
            raise


class _Evaluation:
    def __init__(
        self, run: WritableRun, writer: RedactingWriter, collector: Collector, judge: Judge | None, progress: Progress
    ) -> None:
        self.writer = writer
        self.run, self.collector, self.judge, self.progress = run, collector, judge, progress
        self.planned = len(run.tasks) * run.settings.attempts
        self.outcomes: dict[tuple[str, str, int], Outcome] = {}
        self.counts = Counter[Outcome]()
        self.breaker = CircuitBreaker("episodes in a row got no verdict")

    async def complete(self, benchmarks: Benchmarks, options: Options) -> Evaluated:
        """What was never played comes first, or errors that last could keep a run from ever getting there."""
        earlier, stopped = {episode.key: episode for episode in self.run.episodes()}, None
        kept = [episode for episode in earlier.values() if episode.is_finished]
        for episode in kept:
            self._count(episode)
        jobs = [job for job in self._jobs(benchmarks, options) if job.key not in self.outcomes]
        jobs.sort(key=lambda job: job.key in earlier)
        try:
            await self.collector.stream(jobs, self._store)
            await self._judge_again([episode for episode in kept if episode.verdict.outcome == "unjudged"])
        except (ModelUnusable, NoWorker, TooManyErrors) as error:
            stopped = str(error)
        await asyncio.to_thread(self.writer.finish)
        episodes = self.run.episodes()
        return Evaluated(
            **vars(score(episodes)),
            ok=not stopped,
            run=str(self.run.path),
            judge=self.judge.name if self.judge else None,
            judged=sum(one.verdict.by == "judge" and one.verdict.outcome != "unjudged" for one in episodes),
            planned=self.planned,
            resumed=len(kept),
            retried=self.collector.retried,
            by=break_down(episodes, self.run.tasks),
            stopped=stopped,
            notes=[
                *environment_errors(episodes),
                *blocklisted_hosts(self.run, episodes),
                *failures(episodes),
                *unjudged(episodes),
                *format_errors(episodes),
            ],
        )

    def _jobs(self, benchmarks: Benchmarks, options: Options) -> Iterator[Job]:
        settings, offline = self.run.settings, for_snapshots(options)
        for attempt in range(settings.attempts):
            for name, tasks in benchmarks.items():
                for task in tasks:
                    cap, own = settings.step_cap(task), options if task.is_live else offline
                    yield Job(task, cap, benchmark=name, attempt=attempt, seed=settings.seed, options=own)

    async def _judge_again(self, episodes: list[Episode]) -> None:
        if not (judge := self.judge):
            return

        async def again(episode: Episode) -> None:
            with suppress(EnvError, DamagedEpisode):  # what it saw is not to be had, and it stays unjudged
                seen = await observations(self.run, episode, text=judge.reads_text)
                await self._store(await judged(Played(self.run.task_of(episode), episode, seen), judge))

        async with Runtime.shared():
            await each(episodes, again, self.collector.envs)

    async def _store(self, played: Played) -> None:
        episode = await asyncio.shield(asyncio.to_thread(self.writer.add, played))
        verdict, counts = episode.verdict, self.counts
        self._count(episode)
        errors = counts["env_error"] + counts["unjudged"]
        self.progress(
            f"{len(self.outcomes)} of {self.planned} episodes: {counts['success']} succeeded, {counts['failure']} failed"
            + f", {errors} without a verdict" * bool(errors)
        )
        if episode.ending == "crash":
            self.breaker.add(played.task.site, verdict.reason)
        elif episode.ending == "no_reply" or (verdict.outcome == "unjudged" and self.judge):
            self.breaker.add(episode.key, verdict.reason)
        else:
            self.breaker.end()

    def _count(self, episode: Episode) -> None:
        if before := self.outcomes.get(episode.key):
            self.counts[before] -= 1
        self.outcomes[episode.key] = episode.verdict.outcome
        self.counts[episode.verdict.outcome] += 1


def _caps(max_steps: int | Sequence[int] | None) -> dict[str, int]:
    caps = [] if max_steps is None else [max_steps] if isinstance(max_steps, int) else list(max_steps)
    if len(caps) not in (0, 1, 3) or any(cap < 1 for cap in caps):
        raise InputError("Give one step cap above 0, or three for easy, medium and hard tasks, as in 10,20,30.")
    return dict(zip(STEP_CAPS, caps * 3, strict=False))
