"""`record --tasks`: an agent does live tasks while they are recorded. Those that can be completed offline are kept."""

import asyncio
import math
import re
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from weblica.agent.baselines import as_policy, policy_for
from weblica.agent.policy import Act, Policy
from weblica.core.actions import Action, Fill, Stop, Type
from weblica.core.episode import Episode
from weblica.core.errors import InputError
from weblica.core.flow import Flow, Step
from weblica.core.io.files import StrPath, fresh_path
from weblica.core.progress import Progress, quiet
from weblica.core.task import SnapshotRef, Task
from weblica.core.urls import origin_of
from weblica.env.apps.commands import App, hosted_app
from weblica.env.make import Options, options_for_tasks, task_config
from weblica.env.session import Session, SessionConfig, StepResult
from weblica.env.web.env import AsyncWebEnv
from weblica.env.web.episode import Ground, WebEpisode
from weblica.judge import Blocklist, Judge
from weblica.recorder.batch import UNFINISHED, claim_folder
from weblica.recorder.experiments.shared_state import SharedStateWatch
from weblica.recorder.finish import DiskFailed, learn_rules, pack_in_thread
from weblica.recorder.job import RecordingJob
from weblica.recorder.task_secrets import given_in, masked_task
from weblica.rollout.episode import Job, play_in
from weblica.rollout.task_jobs.job import (
    Dropped,
    TaskJob,
    TaskJobResult,
    WorkItem,
    attempt,
    attempt_actions,
    is_solved,
    proven,
    solved,
    why_failed,
    with_verdict,
)
from weblica.rollout.task_jobs.progress_store import ProgressEntry, stamp_of
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.library import add_to_library
from weblica.snapshots.redaction import Given, Mask
from weblica.snapshots.redaction.given import read_given, save_given
from weblica.snapshots.redaction.sightings import typed_passwords
from weblica.tasks.files import FILE_NAME, load_tasks


async def record_tasks(
    tasks: StrPath,
    policy: str | Policy | Act,
    folder: StrPath | None = None,
    *,
    judge: Judge | None = None,
    app: str | None = None,
    reset: str | None = None,
    envs: int | None = None,
    keep_secrets: bool = False,
    force: bool = False,
    options: Options | None = None,
    progress: Progress = quiet,
) -> TaskJobResult:
    """Writes a snapshot for each task that is kept, and `tasks.jsonl`. Without `force`, it goes on where it stopped.

    With the command `app` or `reset`, as for `record`, the tasks take turns and each begins in the seed state.
    """
    agent = as_policy(policy)
    options = options_for_tasks(options)
    listed = await asyncio.to_thread(load_tasks, tasks)
    if not (live := [task for task in listed if task.is_live]):
        raise InputError(f"{tasks} has no live tasks, so there is nothing to record. Give tasks that have no snapshot.")
    for task in live:
        policy_for(agent, task)
        if not task.checks and not judge:
            raise InputError(f"The task {task.id} has no checks, so it needs a judge. Give --judge-model.")
    if len(live) < len(listed):
        progress(f"Left out, since they have snapshots already: {len(listed) - len(live)} of the tasks.")
    place = Path(folder or fresh_path("recorded"))
    if hosted := hosted_app(live[0].url or "", app, reset):
        if len(origins := sorted({origin_of(task.url or "") for task in live})) > 1:
            raise InputError(
                f"One app has one address, but {tasks} has tasks at {origins[0]} and {origins[1]}. Split it."
            )
        envs, options = 1, {"rate": math.inf, **options}
    recorder = _Recorder(place, agent, judge, options, keep_secrets, hosted)
    items = [WorkItem(task.id, task.id, _stamp(task), partial(recorder.record, task)) for task in live]
    settings = options.get("allow_writes"), options.get("allow_private"), "storage_state" in options
    opened = TaskJob.opened(place / FILE_NAME, agent, judge, settings, envs, progress, private=keep_secrets)
    async with hosted or nullcontext(), opened as task_job:
        if hosted:
            await hosted.clean()  # an app that does not start fails the job here, instead of dropping every task
        with claim_folder(place):
            progress(f"Recording into {place}. If it is stopped, the same command with -o {place} goes on.")
            await task_job.gather(items, "tasks", again=force)
        return replace(task_job.result(), warnings=recorder.warnings)


@dataclass(frozen=True)
class _Recorder:
    """Records one task at a time. A task that is not kept raises Dropped."""

    folder: Path
    policy: Policy
    judge: Judge | None
    options: Options
    keep_secrets: bool
    app: App | None
    shared_state: SharedStateWatch = field(default_factory=SharedStateWatch)
    warnings: list[str] = field(default_factory=list)

    async def record(self, task: Task) -> ProgressEntry:
        mask = Mask(Given.of(self.options), given_in(task))
        try:
            with mask.errors():
                return await self._record(task)
        except Dropped as why:
            raise Dropped(why.reason, mask.text(why.detail), why.final) from None

    async def _record(self, task: Task) -> ProgressEntry:
        url = task.url or ""
        if (blocklist := Blocklist()).is_listed(url):
            raise Dropped("on the blocklist", blocklist.explain(url), final=False)
        name = re.sub(r"[^a-z\d]+", "-", task.id.lower())[:60].strip("-") or "task"
        # Only the id is hashed, since a hash of the whole task would confirm a guess at its secrets.
        draft = self.folder / UNFINISHED / f"{name}-{stamp_of(task.id)[:8]}.wacz"
        try:
            episode, mask = await self._record_live(task, draft)
            kept = await proven(await self._complete_offline(task, draft, episode, mask))
            path = draft.replace(self.folder / draft.name)
            add_to_library(path)
        finally:
            draft.unlink(missing_ok=True)
        assert kept.snapshot
        return ProgressEntry(
            kept.model_copy(update={"snapshot": SnapshotRef(path=path.resolve(), digest=kept.snapshot.digest)})
        )

    async def _record_live(self, task: Task, draft: Path) -> tuple[Episode, Mask | None]:
        config = replace(task_config(task, self.options), marks=self.policy.marks, tree=self.policy.tree)
        if self.app:
            await self.app.clean()
        job = RecordingJob.begin(draft, replace(config, disposable=bool(self.app)), quiet)
        try:
            save_given(job.spool, Given.joined([read_given(job.spool), given_in(task)]))
            async with RecordingEnv(job, task) as env:
                played = await play_in(env, Job(task, task.step_cap), self.policy)
            if not self.app and (warning := self.shared_state.warning_for(job.spool)):
                job.warn(warning)
                self.warnings.append(f"{task.id}: {Mask(read_given(job.spool)).text(warning)}")
            episode = (await with_verdict(played, self.judge)).episode
            if episode.verdict.outcome != "success":
                if episode.write_refused:
                    raise Dropped("write refused", "Give --allow-writes if the site is yours to change.")
                typed = Mask(Given(passwords=typed_passwords(job.spool)))
                raise Dropped("failed live", typed.text(why_failed(episode)))
            await learn_rules(job.spool, job.to_learn, job.live, quiet)
            mask = await pack_in_thread(job.spool, draft, self.keep_secrets)
            if (running := asyncio.current_task()) and running.cancelling():  # packing sits out a cancellation
                raise asyncio.CancelledError
            return episode, mask
        except DiskFailed as error:
            raise Dropped("error", error.without_spool, final=False) from None
        finally:
            if job.spool.folder.exists():
                job.spool.remove()

    async def _complete_offline(self, task: Task, draft: Path, live: Episode, mask: Mask | None) -> Task:
        """Solves the task on its snapshot: by the stored flow, where passwords have stand-ins, or else by the agent."""
        with Snapshot(draft) as snapshot:
            flow = snapshot.manifest.visits[0].flow
            bound = task.model_copy(update={"snapshot": SnapshotRef(path=draft, digest=snapshot.digest), "clock": None})
        answer = mask.text(live.answer) if mask and live.answer else live.answer
        if mask:
            bound = masked_task(bound, mask)
        steps = flow.steps[len(task.setup) :] if flow else ()
        actions: list[Action] = [*(step.action for step in steps), Stop(answer=answer)]
        played = await attempt_actions(bound, actions, self.judge)
        if is_solved(played.episode):
            return solved(played)
        kept = solved(await attempt(bound, self.policy, self.judge))
        secrets = _typed(action for turn in live.turns if not turn.error for action in turn.actions) - _typed(actions)
        if any(secret in text for secret in secrets for text in _typed(kept.solution or ())):
            raise Dropped("failed offline", "The agent's second try typed a secret, which its solution would keep.")
        return kept


def _typed(actions: Iterable[Action]) -> set[str]:
    return {action.text for action in actions if isinstance(action, Fill | Type)}


def _stamp(task: Task) -> str:
    return stamp_of(task.model_dump(mode="json", exclude_defaults=True))


class RecordingEnv(AsyncWebEnv):
    """An environment that records its one episode. The actions that could be done become the visit's flow."""

    def __init__(self, job: RecordingJob, task: Task) -> None:
        super().__init__(job.live, task=task)
        self._job = job
        self._visit = job.add_visit(task.id)
        self._name = task.id

    async def _open_episode(self) -> WebEpisode:
        episode = _RecordedEpisode(self._job, self._visit, self._name)
        await episode.open()
        return episode


class _RecordedEpisode(WebEpisode):
    def __init__(self, job: RecordingJob, visit: int, name: str) -> None:
        super().__init__(job.live, Ground())
        self._job = job
        self._visit = visit
        self._name = name
        self._done: list[Step] | None = None

    async def _open_session(self, config: SessionConfig) -> Session:
        return await self._job.open(self._visit)

    async def _act(self, action: Action, step: int) -> StepResult:
        """An action that fails is no step of the flow, so the flow's count takes the place of `step`."""
        done = [] if self._done is None else [*self._done, Step(action=action)]
        result = await super()._act(action, len(done))
        if not result.error:
            self._done = done
            await self._job.save_step(self._visit, self.session, Flow(name=self._name, steps=tuple(done)), result)
        return result
