"""The job of `tasks propose`: a model drafts tasks for a snapshot, and an agent tries them.

A task is kept only if the agent completes it within the snapshot, and doing nothing does not.
"""

import asyncio
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, ValidationError

from weblica.agent.policy import Policy
from weblica.core.actions import Goto, Stop, Wait
from weblica.core.checks import AnswerCheck, Check, TextCheck, UrlCheck
from weblica.core.errors import ActionError, InputError, first_problem
from weblica.core.io.files import StrPath, fresh_path
from weblica.core.progress import Progress, quiet
from weblica.core.prompts import filled
from weblica.core.task import FactGroup, SnapshotRef, Task
from weblica.env.make import task_config
from weblica.env.session import Session
from weblica.judge import Judge
from weblica.llm import CallFailed, Model, ReplySchema, user
from weblica.rollout.task_jobs.job import NO_REPLY, Dropped, TaskJob, TaskJobResult, WorkItem
from weblica.rollout.task_jobs.progress_store import Drop, ProgressEntry, stamp_of
from weblica.rollout.task_jobs.solve import attempt, attempt_actions, solved
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_snapshot
from weblica.synth.proof import CLAIMS, IDLE_SECONDS, Rejection, refuse_idleness
from weblica.synth.propose.survey import Survey, survey
from weblica.synth.walkthrough import Walkthrough
from weblica.tasks.answers import expectation_problem, is_shown

DEFAULT_COUNT = 5
MOST_COUNT = 50
FEWEST_CHARACTERS, MOST_CHARACTERS = 1000, 18_000
_TOKENS_A_TASK = 250
_TOKENS_TO_THINK = 3000

_Words = Annotated[str, StringConstraints(strip_whitespace=True)]


class Proposal(ReplySchema, coerce_numbers_to_str=True):
    """One task as the model proposes it."""

    instruction: _Words
    facts: list[_Words]
    answer: _Words | None = None
    answer_type: Literal["text", "number", "money", "date"] | None = None
    final_url: _Words | None = None
    final_text: _Words | None = None


class Proposals(ReplySchema):
    """The model's reply."""

    tasks: list[Proposal] = Field(min_length=1)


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
    snapshots, private = await asyncio.to_thread(_find_snapshots, source)
    file = Path(output or fresh_path("proposed", ".jsonl"))
    writing = [
        WorkItem(f"snapshot {digest}", one.path.name, stamp_of(count), partial(_draft_tasks, one, model, count, text))
        for digest, one in snapshots.items()
    ]
    async with model, TaskJob.opened(file, policy, judge, None, envs, progress, private=private) as job:
        progress(f"The tasks go to {file}. If it is stopped, the same command with -o {file} goes on.")
        drafts = [draft for entry in await job.gather(writing, "snapshots") for draft in entry.drafts]
        await job.gather([_proof_item(draft, snapshots, policy, judge) for draft in drafts], "tasks")
        return job.result()


def _find_snapshots(source: StrPath) -> tuple[dict[str | None, SnapshotRef], bool]:
    """The snapshots by digest, and whether any was recorded with its secrets, which a task may then quote."""
    if not Path(source).is_dir():
        paths = [find_snapshot(source)]
    elif not (paths := sorted(path for path in Path(source).iterdir() if path.suffix.lower() == ".wacz")):
        raise InputError(f"{source} has no snapshots. Record some with `weblica record --urls FILE -o {source}`.")
    found: dict[str | None, SnapshotRef] = {}
    has_secrets = False
    for path in paths:
        with Snapshot(path) as snapshot:
            if snapshot.digest not in found:
                found[snapshot.digest] = SnapshotRef(path=path.resolve(), digest=snapshot.digest)
                has_secrets |= not snapshot.manifest.redacted
    return found, has_secrets


async def _draft_tasks(snapshot: SnapshotRef, model: Model, count: int, text: bool) -> ProgressEntry:
    """Surveys the snapshot and asks for `count` tasks on it. With `text`, the model gets no screenshot."""
    found = await survey(snapshot.path)
    if not found.pages:
        raise Dropped("nothing to see", "Its start page does not replay.")
    drafts: list[Task] = []
    drops: list[Drop] = []
    for proposal in (await _ask(model, found, count, text))[:count]:
        try:
            drafts.append(_as_task(proposal, snapshot, found.pages[0].url, drafts))
        except Dropped as why:
            drops.append(Drop(_label(snapshot.path, proposal.instruction), why.reason, why.detail))
    return ProgressEntry(drafts=tuple(drafts), drops=tuple(drops))


def _label(snapshot: Path, instruction: str) -> str:
    return f"{snapshot.name}: {instruction[:200]}"


async def _ask(model: Model, found: Survey, count: int, text: bool) -> list[Proposal]:
    """Asks for the tasks, and shows half as much of the site each time that the prompt is too long for the model."""
    characters = MOST_CHARACTERS
    while True:
        prompt = filled(__package__, "propose.txt", count=count, site=found.to_prompt(characters))
        message = user(prompt) if text else user(prompt, found.screenshot)
        try:
            reply = await model.ask_for(Proposals, [message], max_tokens=_TOKENS_TO_THINK + _TOKENS_A_TASK * count)
            return reply.tasks
        except CallFailed as failed:
            characters //= 2
            if failed.reason != "too_long" or characters < FEWEST_CHARACTERS:
                raise Dropped(NO_REPLY, str(failed), final=False) from None


def _as_task(proposal: Proposal, snapshot: SnapshotRef, first_page: str, earlier: list[Task]) -> Task:
    checks: list[Check] = []
    if proposal.answer:
        checks.append(AnswerCheck(expected=proposal.answer, type=proposal.answer_type or "text"))
    elif proposal.final_url:  # where a right answer was found does not matter
        checks.append(UrlCheck(url=proposal.final_url))
    if proposal.final_text:
        checks.append(TextCheck(text=proposal.final_text))
    if problem := expectation_problem(tuple(checks)):
        raise Dropped("malformed", problem)
    try:
        task = Task(
            id=f"{snapshot.path.stem}-{stamp_of(snapshot.digest, proposal.instruction.casefold())[:8]}",
            instruction=proposal.instruction,
            url=first_page,
            snapshot=snapshot,
            rubric=(FactGroup(id="1", facts=tuple(proposal.facts)),),
            checks=tuple(checks),
            source="proposed",
        )
    except ValidationError as error:
        raise Dropped("malformed", first_problem(error)) from None
    if any(task.id == other.id or (checks and task.checks == other.checks) for other in earlier):
        raise Dropped("duplicate", "Another task has this instruction or these checks.")
    return task


def _proof_item(draft: Task, snapshots: dict[str | None, SnapshotRef], policy: Policy, judge: Judge) -> WorkItem:
    """The work of proving a draft. Its snapshot is found by digest, since the file may have moved."""
    assert draft.snapshot
    snapshot = snapshots[draft.snapshot.digest]
    work = partial(_prove, draft.model_copy(update={"snapshot": snapshot}), policy, judge)
    return WorkItem(f"task {draft.id}", _label(snapshot.path, draft.instruction), "", work)


async def _prove(task: Task, policy: Policy, judge: Judge) -> ProgressEntry:
    answers = [check for check in task.checks if isinstance(check, AnswerCheck)]
    if given := [check for check in answers if is_shown(check, task.instruction)]:
        raise Dropped("answer in the instruction", f"It holds {given[0].expected!r}.")
    await (_refuse_idle_checks(task) if task.checks else _refuse_idle_verdicts(task, judge))
    played = await attempt(task, policy, judge)
    kept = solved(played)
    for check in answers:
        if not any(is_shown(check, f"{seen.title}\n{seen.text}") for seen in played.seen):
            raise Dropped("answer not shown", f"No page that the agent saw has {check.expected!r}.")
    if not answers and len(kept.solution or ()) == 1 and not played.episode.answer:
        raise Dropped("idle passes", "The agent did nothing, and passed.")
    return ProgressEntry(kept)


async def _refuse_idle_checks(task: Task) -> None:
    async with await Session.open(task_config(task, {})) as session:
        walk = Walkthrough(session, await session.do(Goto(url=task.url)))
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
