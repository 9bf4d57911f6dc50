"""`weblica eval`: from task files and a policy to a run and its scores.

A run that was stopped is resumed in its folder. Episodes of different settings never share a run.
"""

import asyncio
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, product
from pathlib import Path

from pydantic import JsonValue

from weblica.agent.baselines import as_policy, policy_for
from weblica.agent.policy import Act, Policy
from weblica.core.episode import Episode, Outcome
from weblica.core.errors import EnvError, InputError
from weblica.core.io.files import StrPath, fresh_path
from weblica.core.parallel import each
from weblica.core.progress import Progress, quiet
from weblica.core.task import STEP_CAPS, Task
from weblica.env.blocking import blocking
from weblica.env.make import Options, for_snapshots, options_for_tasks, require_one_app
from weblica.env.runtime import Runtime
from weblica.env.tools.toolbox import check_tools, tool_names
from weblica.judge import Judge
from weblica.llm import ModelUnusable
from weblica.rollout.circuit_breaker import CircuitBreaker, TooManyErrors
from weblica.rollout.collector import Collector, judged
from weblica.rollout.episode import Job, Played
from weblica.rollout.proof.unproven import count_unproven, unproven_note
from weblica.rollout.redaction.redactor import RedactingWriter, RunRedactor, TaskKey, match_stand_ins
from weblica.rollout.runs.benchmarks import Benchmarks, load_benchmarks
from weblica.rollout.runs.rerun import observations
from weblica.rollout.runs.scores import (
    Breakdown,
    Score,
    blocklisted_hosts,
    break_down,
    commonest_reason,
    format_errors,
    score,
    without_verdict,
)
from weblica.rollout.runs.store import DamagedEpisode, Run, RunFolder, RunSettings, WritableRun
from weblica.rollout.workers.pool import NoWorker
from weblica.snapshots.library.find import is_grown_from
from weblica.snapshots.redaction import Mask

TaskSources = StrPath | Iterable[StrPath] | Iterable[Task]
Tasks = Mapping[TaskKey, Task]

_FREE_TO_CHANGE = ("rate", "timeout", "miss_log", "ca", "proxy", "instances")
_SECRET = ("storage_state", "headers", "app", "reset")


@dataclass
class Evaluated(Score):
    """The result of an evaluation: its score, and how the run went."""

    ok: bool
    """Every episode was played."""
    run: str
    judge: str | None
    """The judge's name, if there was one and a task needed it."""
    judged: int
    """Episodes whose verdict is the judge's."""
    planned: int
    resumed: int
    retried: int
    """How many times an episode was begun again, because it had lost its browser, its proxy or its worker."""
    used_app: int
    """Episodes that moved to the app."""
    unproven: int
    """Tasks on sites that have not been through the proof in their present form."""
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
    """Plays a policy on tasks, stores the episodes as a run in `output`, and scores them.

    Each task file is a benchmark. `max_steps` is one cap, or three: for easy, medium and hard tasks.
    If `output` is a run already, it resumes: what is missing, or ended in an error, is played or judged now.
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
    """`evaluate_async` with any collector. `progress` gets the count of episodes, and `announce` the other notices."""
    agent = as_policy(policy)
    caps = _step_caps(max_steps)
    options = options_for_tasks(options)
    benchmarks = await asyncio.to_thread(load_benchmarks, tasks, limit, seed)
    await asyncio.to_thread(check_tools, options)
    by_key = {(name, task.id): task for name, listed in benchmarks.items() for task in listed}
    require_one_app(by_key.values(), options)
    for task in by_key.values():
        policy_for(agent, task)  # raises now if the policy cannot play it
    needs_browser = any(not task.env for task in by_key.values())
    is_live = any(task.is_live for task in by_key.values())
    judge = judge if is_live or any(not task.is_checked for task in by_key.values()) else None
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
            fingerprint=(await collector.fingerprint()).model_dump() if needs_browser else {},
        )
        folder = Path(output or fresh_path("run"))
        stack.enter_context(RunFolder(folder).claim())
        redactor = RunRedactor(by_key, options)
        run = stack.enter_context(open_run(RunFolder(folder), settings, by_key, redactor, announce))
        writer = RedactingWriter(run, redactor)
        stack.callback(writer.finish)
        announce(f"The run's folder is {folder}. If it is stopped, the same command with -o {folder} goes on.")
        try:
            return await _Evaluation(run, writer, collector, judge, progress).complete(benchmarks, options)
        except asyncio.CancelledError as stop:
            stop.add_note(f"To go on, run the same command with -o {shlex.quote(str(folder))}.")
            raise


@dataclass
class _Evaluation:
    """Plays and judges what a run still lacks."""

    run: WritableRun
    writer: RedactingWriter
    collector: Collector
    judge: Judge | None
    progress: Progress
    outcomes: dict[tuple[str, str, int], Outcome] = field(default_factory=dict)
    counts: Counter[Outcome] = field(default_factory=Counter)
    breaker: CircuitBreaker = field(default_factory=lambda: CircuitBreaker("episodes in a row got no verdict"))

    @property
    def planned(self) -> int:
        return len(self.run.tasks) * self.run.settings.attempts

    async def complete(self, benchmarks: Benchmarks, options: Options) -> Evaluated:
        earlier = {episode.key: episode for episode in self.run.episodes()}
        kept = [episode for episode in earlier.values() if episode.is_finished]
        for episode in kept:
            self._count(episode)
        jobs = [job for job in self._jobs(benchmarks, options) if job.key not in self.outcomes]
        # New jobs go before retries, or errors that last could keep a run from ever reaching them.
        jobs.sort(key=lambda job: job.key in earlier)
        stopped = None
        try:
            await self.collector.stream(jobs, self._store)
            if self.judge:
                await self._judge_again(self.judge, [one for one in kept if one.verdict.outcome == "unjudged"])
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
            used_app=sum(episode.route.used_app for episode in episodes),
            unproven=count_unproven(self.run.tasks.values()),
            by=break_down(episodes, self.run.tasks),
            stopped=stopped,
            notes=[
                *commonest_reason(episodes, "env_error"),
                *blocklisted_hosts(self.run, episodes),
                *commonest_reason(episodes, "failure"),
                *commonest_reason(episodes, "unjudged"),
                *format_errors(episodes),
                *unproven_note(self.run.tasks.values()),
            ],
        )

    def _jobs(self, benchmarks: Benchmarks, options: Options) -> Iterator[Job]:
        settings = self.run.settings
        offline = for_snapshots(options)
        for attempt, name in product(range(settings.attempts), benchmarks):
            for task in benchmarks[name]:
                yield Job(
                    task,
                    settings.step_cap(task),
                    benchmark=name,
                    attempt=attempt,
                    seed=settings.seed,
                    options=options if task.is_live else offline,
                )

    async def _judge_again(self, judge: Judge, episodes: list[Episode]) -> None:
        async def again(episode: Episode) -> None:
            with suppress(EnvError, DamagedEpisode):  # without its observations, it stays unjudged
                seen = await observations(self.run, episode, text=judge.reads_text)
                await self._store(await judged(Played(self.run.task_of(episode), episode, seen), judge))

        async with Runtime.shared():
            await each(episodes, again, self.collector.envs)

    async def _store(self, played: Played) -> None:
        episode = await asyncio.shield(asyncio.to_thread(self.writer.add, played))
        self._count(episode)
        scored = f"{self.counts['success']} succeeded, {self.counts['failure']} failed"
        unscored = self.counts["env_error"] + self.counts["unjudged"]
        self.progress(f"{len(self.outcomes)} of {self.planned} episodes: {scored}{without_verdict(unscored)}")
        if episode.ending == "crash":
            self.breaker.add_error(played.task.site, episode.verdict.reason)
        elif episode.ending == "no_reply" or (episode.verdict.outcome == "unjudged" and self.judge):
            self.breaker.add_error(episode.key, episode.verdict.reason)
        else:
            self.breaker.reset()

    def _count(self, episode: Episode) -> None:
        if before := self.outcomes.get(episode.key):
            self.counts[before] -= 1
        self.outcomes[episode.key] = episode.verdict.outcome
        self.counts[episode.verdict.outcome] += 1


def _step_caps(max_steps: int | Sequence[int] | None) -> dict[str, int]:
    """The caps by band of difficulty. A single cap holds for all three."""
    caps = [max_steps] if isinstance(max_steps, int) else list(max_steps or ())
    if len(caps) not in (0, 1, 3) or any(cap < 1 for cap in caps):
        raise InputError("Give one step cap above 0, or three for easy, medium and hard tasks, as in 10,20,30.")
    return dict(zip(STEP_CAPS, cycle(caps), strict=False))


def stored_options(options: Options) -> dict[str, JsonValue]:
    """The options that bear on a score, as a run stores them. One that may hold a secret is stored only as `True`."""
    given = {**options, "tools": tool_names(options.get("tools", ()))}
    given["no_screenshots"] = not given.pop("screenshots", True)
    return {
        name: True if name in _SECRET or value is True else Mask().text(str(value))
        for name, value in sorted(given.items())
        if value and name not in _FREE_TO_CHANGE
    }


def open_run(
    folder: RunFolder, settings: RunSettings, tasks: Tasks, redactor: RunRedactor, progress: Progress
) -> WritableRun:
    """Creates or resumes a run. Resuming refuses any change of settings but more attempts, or a first judge."""
    if not folder.is_begun:
        return _create(folder.path, settings, tasks, redactor)
    with Run(folder.path) as run:
        old, stored = run.settings, run.tasks
    tasks = {key: _pinned_as_before(task, stored.get(key)) for key, task in tasks.items()}
    stand_ins = _match_stand_ins(stored, tasks, old.stand_ins)
    other_tasks = _tasks_then(stored, tasks) if stand_ins is None else None
    if difference := next(_differences(old, settings, other_tasks), None):
        folder.refuse_change(difference)
    redactor.recall(stand_ins or {})
    if old.fingerprint not in ({}, settings.fingerprint):
        progress("The browser or the fonts are not those that the run began with, so its screens may differ.")
    grown = {"attempts": max(old.attempts, settings.attempts), "judge": settings.judge}
    moved = {key: stored[key].model_copy(update={"snapshot": task.snapshot}) for key, task in tasks.items()}
    return _create(folder.path, old.model_copy(update=grown), moved, redactor)


def _pinned_as_before(task: Task, stored: Task | None) -> Task:
    """A snapshot that has only grown since the run began is still the run's."""
    digest = stored.snapshot.digest if stored and stored.snapshot else None
    if not task.snapshot or not digest or not is_grown_from(task.snapshot.path, digest):
        return task
    return task.model_copy(update={"snapshot": task.snapshot.model_copy(update={"digest": digest})})


def _create(folder: Path, settings: RunSettings, tasks: Tasks, redactor: RunRedactor) -> WritableRun:
    """Writes the run's settings, and its tasks without the secrets that are known so far."""
    hidden = redactor.tasks(tasks, redactor.text_redactor(every=True))
    stand_ins = redactor.stand_ins_in(task for key, task in hidden.items() if task is not tasks[key])
    benchmarks: Benchmarks = {name: [] for name in settings.benchmarks}
    for (name, _), task in hidden.items():
        benchmarks[name].append(task)
    changes = {"stand_ins": sorted({*settings.stand_ins, *stand_ins})}
    return WritableRun.create(folder, settings.model_copy(update=changes), benchmarks)


def _match_stand_ins(stored: Tasks, tasks: Tasks, stand_ins: list[str]) -> dict[str, str] | None:
    """The stand-ins that the stored tasks have for the passwords in `tasks`. None if they are other tasks."""
    if stored.keys() != tasks.keys():
        return None
    found: dict[str, str] = {}
    for key, task in tasks.items():
        if (matched := match_stand_ins(stored[key], task, stand_ins)) is None:
            return None
        found |= matched
    return found


def _tasks_then(stored: Tasks, tasks: Tasks) -> str:
    most, now = (max(Counter(name for name, _ in keys).values(), default=0) for keys in (stored, tasks))
    return "with other tasks" if most == now else f"with other tasks, as many as --limit {most} gives"


def _differences(old: RunSettings, new: RunSettings, other_tasks: str | None) -> Iterator[str]:
    """How the run began, wherever that differs from `new`, in phrases such as "with --seed 1"."""
    if old.policy != new.policy:
        yield _policy_then(old.policy, new.policy)
    if old.max_steps != new.max_steps:
        caps = list(map(str, old.max_steps.values()))
        yield _flag("max_steps", ",".join(caps[:1] if len(set(caps)) == 1 else caps) or None)
    if old.seed != new.seed:
        yield _flag("seed", old.seed)
    if old.judge and old.judge != new.judge:
        yield f"with the judge {old.judge}"
    if other_tasks:
        yield other_tasks
    for name in sorted(old.options | new.options):
        if old.options.get(name) != new.options.get(name):
            yield _flag("tool" if name == "tools" else name, old.options.get(name))


def _policy_then(old: Mapping[str, object], new: Mapping[str, object]) -> str:
    if "dialect" not in old:  # only a served model has one, and flags for its settings
        suffix = ", set otherwise" if old.get("name") == new.get("name") else ""
        return f"with the policy {old.get('name')}{suffix}"
    name = next((name for name in (*old, *new) if old.get(name) != new.get(name)), "name")
    if name in ("memory", "step_budget"):
        return _flag(f"no_{name}", old.get(name) is False)
    return _flag("model" if name == "name" else name, old.get(name))


def _flag(name: str, value: object) -> str:
    flag = f"--{name.replace('_', '-')}"
    if value is None or value is False:
        return f"without {flag}"
    return f"with {flag}" if value is True else f"with {flag} {value}"


evaluate = blocking(evaluate_async)
