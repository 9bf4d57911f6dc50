"""The job of `tasks mine`: surveys each snapshot, drafts tasks of every kind, and keeps those that pass the proof."""

import asyncio
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import TypeVar

from weblica.core.actions import Action
from weblica.core.checks import AnswerCheck
from weblica.core.errors import EnvError, InputError
from weblica.core.io.files import StrPath, fresh_path
from weblica.core.parallel import each
from weblica.core.progress import Progress, quiet
from weblica.core.prompts import filled, inert_json
from weblica.core.task import SnapshotRef, Task
from weblica.core.urls import without_origin
from weblica.env.blocking import blocking
from weblica.env.runtime import cores
from weblica.llm import CallFailed, Model, ReplySchema, user
from weblica.rollout.proof.proof import Proof, Rejection
from weblica.rollout.proof.walkthrough import Walkthrough
from weblica.rollout.task_jobs.job import Dropped, TaskJob, TaskJobResult, WorkItem, find_snapshots
from weblica.rollout.task_jobs.progress_store import ProgressEntry, stamp_of
from weblica.snapshots.format.reader import Snapshot
from weblica.synth.mine import reading
from weblica.synth.mine.drafts import Draft
from weblica.synth.mine.site_map import SiteMap
from weblica.synth.mine.survey import Recorded, Survey
from weblica.synth.mine.writing import PlayedFlow, WriteMiner, play_flow
from weblica.tasks.answers import is_shown

T = TypeVar("T")

DEFAULT_COUNT = 50
MOST_COUNT = 5000
MOST_FLOWS = 8
WRITING_SHARE = 0.4
_QUOTED = re.compile(r'"[^"]*"')


class Reworded(ReplySchema):
    """The model's reply."""

    instruction: str


async def mine_tasks_async(
    source: StrPath,
    output: StrPath | None = None,
    *,
    count: int = DEFAULT_COUNT,
    model: Model | None = None,
    envs: int | None = None,
    progress: Progress = quiet,
) -> TaskJobResult:
    """Writes up to `count` proven tasks for a snapshot, or for each one in a folder. A `model` only rewords them."""
    if not 1 <= count <= MOST_COUNT:
        raise InputError(f"Ask for 1 to {MOST_COUNT:,} tasks a snapshot.")
    snapshots, private = await asyncio.to_thread(find_snapshots, source)
    file = Path(output or fresh_path("mined", ".jsonl"))
    async with model or nullcontext(), TaskJob.opened(file, None, None, None, envs, progress, private) as job:
        progress(f"The tasks go to {file}. If it is stopped, the same command with -o {file} goes on.")
        for snapshot in snapshots.values():
            await _mine(job, snapshot, count, model, progress)
        return job.result()


async def _mine(job: TaskJob, snapshot: SnapshotRef, count: int, model: Model | None, progress: Progress) -> None:
    def lacking() -> int:
        return count - sum(bool(task.snapshot and task.snapshot.digest == snapshot.digest) for task in job.tasks)

    if lacking() <= 0:
        return
    try:
        drafts = await _draft(snapshot, count, lambda line: progress(f"{snapshot.path.name}: {line}"))
    except EnvError as error:
        job.note_drop(snapshot.path.name, "nothing to see", str(error))
        return
    items = (_item(snapshot, draft, model) for draft in drafts)
    while lacking() > 0 and not job.is_stopped and (batch := list(islice(items, lacking()))):
        await job.gather(batch, f"drafts for {snapshot.path.name}")


async def _draft(reference: SnapshotRef, count: int, progress: Progress) -> Iterator[Draft]:
    """The kinds of task take turns, so that any number of them has all that the site offers."""
    with Snapshot(reference.path) as snapshot:
        recorded, free = Recorded.of(snapshot), snapshot.rules.findings.texts
        flows = [visit.flow for visit in snapshot.manifest.visits if visit.flow][:MOST_FLOWS]
        home = snapshot.manifest.start_url

    def start_at(url: str | None) -> Task:
        return Task(id="-", instruction="-", url=url or without_origin(home), snapshot=reference, source="mined")

    played: list[PlayedFlow] = []
    for flow in flows:
        with suppress(EnvError):
            played.append(await play_flow(start_at(flow.start), flow))
    starts: dict[tuple[Action, ...], Task] = {(): start_at(flows[0].start if flows else None)}
    starts |= {flow.steps[: flow.signed_in]: flow.start_after(flow.signed_in) for flow in played if flow.signed_in}
    surveys = {setup: Survey(start, recorded, count, progress) for setup, start in starts.items()}
    await each(surveys.values(), _survey, cores())
    sites = {setup: SiteMap(survey) for setup, survey in surveys.items() if survey.places}
    played = [flow for flow in played if flow.steps[: flow.signed_in] in sites]

    async def writing(flow: PlayedFlow) -> list[Draft]:
        maps = list(dict.fromkeys([sites[()], sites[flow.steps[: flow.signed_in]]]))
        drafts = []
        async for draft in WriteMiner(flow, maps, free, str(reference.digest)).drafts(round(WRITING_SHARE * count) + 1):
            drafts.append(draft)
            progress(f"Trying writes: {len(drafts)} so far")
        return drafts

    writes = list(_in_turns(await asyncio.gather(*map(writing, played))))
    kinds = [_in_turns(kind) for kind in zip(*map(_reading, sites.values()), strict=True)]
    return _without_repeats(_in_turns([writes[::2], *kinds[:3], writes[1::2], *kinds[3:]]))


async def _survey(survey: Survey) -> None:
    """A sign-in that cannot serve as a setup costs only the tasks behind it."""
    with suppress(EnvError, InputError) if survey.start.setup else nullcontext():
        await survey.run()


def _reading(site: SiteMap) -> list[Iterator[Draft]]:
    kinds = reading.values, reading.pages, reading.searches, reading.cells, reading.differences, reading.cheapest
    return [*(kind(site) for kind in kinds), *(reading.views(site, kind) for kind in ("sort", "filter", "paginate"))]


def _in_turns(lists: Iterable[Iterable[T]]) -> Iterator[T]:
    return (item for turn in zip_longest(*lists) for item in turn if item is not None)


def _without_repeats(drafts: Iterable[Draft]) -> Iterator[Draft]:
    """What a stranger is asked, a visitor who has signed in is not asked again."""
    seen = set()
    for draft in drafts:
        if draft.task.instruction not in seen:
            seen.add(draft.task.instruction)
            yield draft


def _item(snapshot: SnapshotRef, draft: Draft, model: Model | None) -> WorkItem:
    name = f"{snapshot.path.stem}-{stamp_of(snapshot.digest, draft.task.instruction)[:8]}"
    work = partial(_prove, Draft(draft.task.model_copy(update={"id": name}), draft.evidence), model)
    return WorkItem(f"task {name}", f"{snapshot.path.name}: {draft.task.instruction[:200]}", "", work)


async def _prove(draft: Draft, model: Model | None) -> ProgressEntry:
    task = await _reworded(draft.task, model) if model else draft.task
    try:
        return ProgressEntry(await Proof(task, scrolls=True, examine=partial(_examine, draft)).run())
    except Rejection as rejection:
        raise Dropped(rejection.reason, rejection.detail) from None


async def _examine(draft: Draft, walk: Walkthrough) -> None:
    """The survey opened pages by their addresses, so the way there by clicks is seen only now."""
    if any(moment.has_left_snapshot for moment in walk.moments):
        raise Rejection("solution leaves the site", "one of its steps meets a miss")
    shown = await walk.look_at(draft.evidence) if draft.evidence else None
    for check in _answers(draft.task):
        if shown is not None and not is_shown(check, f"{shown}\n{walk.seen.text}"):
            raise Rejection("answer not shown", f"the last page lacks {check.expected!r}")


async def _reworded(task: Task, model: Model) -> Task:
    """A wording that loses a quoted text, or that gives away the answer, is not used."""
    prompt = filled(__package__, "reword.txt", instruction=inert_json(task.instruction))
    try:
        wording = (await model.ask_for(Reworded, [user(prompt)], max_tokens=2000)).instruction.strip()
    except CallFailed:
        return task
    keeps_quotes = all(quoted in wording for quoted in _QUOTED.findall(task.instruction))
    is_sound = wording and keeps_quotes and not any(is_shown(check, wording) for check in _answers(task))
    return task.model_copy(update={"instruction": wording}) if is_sound else task


def _answers(task: Task) -> Sequence[AnswerCheck]:
    return [check for check in task.checks if isinstance(check, AnswerCheck)]


mine_tasks = blocking(mine_tasks_async)
