"""A proposed task is kept only if the agent completes it within the snapshot, and doing nothing does not."""

import asyncio
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from weblica.agent.policy import Policy
from weblica.core.actions import Goto, Stop, Wait
from weblica.core.checks import AnswerCheck
from weblica.core.errors import ActionError, InputError
from weblica.core.io.files import StrPath, fresh_path
from weblica.core.progress import Progress, quiet
from weblica.core.task import SnapshotRef, Task
from weblica.env.make import task_plan
from weblica.env.session import Session
from weblica.judge import Judge
from weblica.llm import Model
from weblica.rollout.task_jobs.job import Dropped, TaskJob, TaskJobResult, WorkItem
from weblica.rollout.task_jobs.progress_store import ProgressEntry, stamp_of
from weblica.rollout.task_jobs.solve import attempt, attempt_actions, solved
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_snapshot
from weblica.synth.proof import CLAIMS, IDLE_SECONDS, Rejection, refuse_idleness
from weblica.synth.propose.drafts import draft_tasks, label
from weblica.synth.walkthrough import Walk
from weblica.tasks.answers import is_shown

DEFAULT_COUNT, MOST_COUNT = 5, 50


async def propose_tasks(
    source: StrPath,
    model: Model,
    policy: Policy,
    judge: Judge,
    output: StrPath | None = None,
    *,
    count: int = DEFAULT_COUNT,
    text: bool = False,
    envs: int | None = None,
    progress: Progress = quiet,
) -> TaskJobResult:
    """`model` writes `count` tasks for a snapshot, or for each one in a folder, and `policy` tries them."""
    if not 1 <= count <= MOST_COUNT:
        raise InputError(f"Ask for 1 to {MOST_COUNT} tasks a snapshot.")
    snapshots, file = await asyncio.to_thread(_snapshots, source), Path(output or fresh_path("proposed", ".jsonl"))
    writing = [
        WorkItem(f"snapshot {digest}", one.path.name, stamp_of(count), partial(draft_tasks, one, model, count, text))
        for digest, one in snapshots.items()
    ]
    private = await asyncio.to_thread(_keep_secrets, snapshots.values())
    async with model, TaskJob.opened(file, policy, judge, None, envs, progress, private=private) as job:
        progress(f"The tasks go to {file}. If it is stopped, the same command with -o {file} goes on.")
        drafts = [draft for entry in await job.gather(writing, "snapshots") for draft in entry.drafts]
        await job.gather([_trial(draft, snapshots, policy, judge) for draft in drafts], "tasks")
        return job.result()


def _snapshots(source: StrPath) -> dict[str | None, SnapshotRef]:
    """Each once, by digest."""
    paths = sorted(p for p in Path(source).iterdir() if p.suffix.lower() == ".wacz") if Path(source).is_dir() else None
    if paths == []:
        raise InputError(f"{source} has no snapshots. Record some with `weblica record --urls FILE -o {source}`.")
    found: dict[str | None, SnapshotRef] = {}
    for path in paths or [find_snapshot(source)]:
        with Snapshot(path) as snapshot:
            found.setdefault(snapshot.digest, SnapshotRef(path=path.resolve(), digest=snapshot.digest))
    return found


def _keep_secrets(snapshots: Iterable[SnapshotRef]) -> bool:
    """Whether any was recorded with its secrets, which a task may then quote."""
    for one in snapshots:
        with Snapshot(one.path) as snapshot:
            if not snapshot.manifest.redacted:
                return True
    return False


def _trial(draft: Task, snapshots: dict[str | None, SnapshotRef], policy: Policy, judge: Judge) -> WorkItem:
    """The snapshot may have moved since the draft was written."""
    assert draft.snapshot
    snapshot = snapshots[draft.snapshot.digest]
    work = partial(_prove, draft.model_copy(update={"snapshot": snapshot}), policy, judge)
    return WorkItem(f"task {draft.id}", label(snapshot.path, draft.instruction), "", work)


async def _prove(task: Task, policy: Policy, judge: Judge) -> ProgressEntry:
    answers = [check for check in task.checks if isinstance(check, AnswerCheck)]
    if given := [check for check in answers if is_shown(check, task.instruction)]:
        raise Dropped("answer in the instruction", f"It holds {given[0].expected!r}.")
    await (_refuse_idle_checks(task) if task.checks else _refuse_idle_verdicts(task, judge))
    kept = solved(played := await attempt(task, policy, judge))
    for check in answers:
        if not any(is_shown(check, f"{seen.title}\n{seen.text}") for seen in played.seen):
            raise Dropped("answer not shown", f"No page that the agent saw has {check.expected!r}.")
    if not answers and len(kept.solution or ()) == 1 and not played.episode.answer:
        raise Dropped("idle passes", "The agent did nothing, and passed.")
    return ProgressEntry(kept)


async def _refuse_idle_checks(task: Task) -> None:
    async with await Session.open(task_plan(task, {})) as session:
        walk = Walk(session, await session.do(Goto(url=task.url)))
        try:
            await refuse_idleness(task, walk)
            await walk.take(Wait(seconds=IDLE_SECONDS))
            await refuse_idleness(task, walk)
        except Rejection as rejection:
            raise Dropped(rejection.reason, rejection.detail) from None
        except ActionError as error:
            raise Dropped("page fails", str(error)) from None


async def _refuse_idle_verdicts(task: Task, judge: Judge) -> None:
    for reason, answer in (("idle passes", None), ("claim passes", CLAIMS[-1])):
        if (await attempt_actions(task, [Stop(answer=answer)], judge)).episode.verdict.outcome == "success":
            raise Dropped(reason, "The judge passes an agent that stops at once.")
