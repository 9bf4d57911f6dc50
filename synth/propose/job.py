"""The job of `tasks propose`: surveys a snapshot for a model, which drafts tasks, and has an agent try them.

A task is kept only if the agent completes it within the snapshot, and doing nothing does not.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urljoin

from pydantic import Field, StringConstraints, ValidationError

from weblica.agent.policy import Policy
from weblica.core.actions import Action, Drag, Goto, Stop, Target, Wait, action_json
from weblica.core.checks import AnswerCheck, Check, TextCheck, UrlCheck
from weblica.core.errors import EnvError, InputError, first_problem
from weblica.core.flow import Flow, Step, shows
from weblica.core.io.files import StrPath, fresh_path
from weblica.core.observation import Observation
from weblica.core.progress import Progress, quiet
from weblica.core.prompts import filled, inert_json
from weblica.core.task import FactGroup, SnapshotRef, Task
from weblica.core.traffic import is_missed_page
from weblica.env.make import replay_config
from weblica.env.session import Session, SessionConfig, StepResult
from weblica.env.web.page_state import BrowserPageState
from weblica.judge import Judge
from weblica.llm import CallFailed, Model, ReplySchema, user
from weblica.rollout.proof.proof import CLAIMS, Proof, Rejection
from weblica.rollout.task_jobs.job import (
    NO_REPLY,
    Dropped,
    TaskJob,
    TaskJobResult,
    WorkItem,
    attempt,
    attempt_actions,
    find_snapshots,
    proven,
    solved,
)
from weblica.rollout.task_jobs.progress_store import Drop, ProgressEntry, stamp_of
from weblica.snapshots.format.reader import Snapshot
from weblica.synth.site_profile import other_pages, recorded_pages
from weblica.tasks.answers import expectation_problem, is_shown

MOST_STEPS = 20

_MOST_TRIES = 20
_LONGEST_FIELD = 200

MOST_PAGES = 12
MOST_FLOWS = 4

_LINKS = "[...document.links].slice(0, 2000).map(link => [link.href, link.innerText])"
_LONGEST_LABEL = 80
_LONGEST_LINE = 200

DEFAULT_COUNT = 5
MOST_COUNT = 50
FEWEST_CHARACTERS, MOST_CHARACTERS = 1000, 18_000
_TOKENS_A_TASK = 250
_TOKENS_TO_THINK = 3000

_Words = Annotated[str, StringConstraints(strip_whitespace=True)]


@dataclass(frozen=True)
class DescribedStep:
    """One step of a flow, described for a model."""

    step: dict[str, str]
    """The action, with names in place of coordinates, and the address that it `leads_to` if that is another."""
    appears: str
    """The text that was not on the page before."""


async def describe_flow(config: SessionConfig, flow: Flow) -> list[DescribedStep]:
    """Describes the flow's steps from its start, as far as it replays."""
    walked = []
    before = Observation(b"", "", "", "")
    start = Step(action=Goto(url=urljoin(config.channel.start_url, flow.start or "")))
    with suppress(EnvError):
        async with await Session.open(replace(config, marks=True)) as session:
            for number, step in enumerate((start, *flow.steps[:MOST_STEPS])):
                result = await _play_step(session, step, number)
                after = result.observation
                known = set(before.text.splitlines())
                if result.error or is_missed_page(after.url, result.report.misses):
                    break
                fields = _in_words(step.action, before) | ({"leads_to": after.url} if after.url != before.url else {})
                appears = " ".join(" ".join(line for line in after.text.splitlines() if line not in known).split())
                if appears or step.action.do not in ("scroll", "wait"):
                    walked.append(
                        DescribedStep({name: value[:_LONGEST_FIELD] for name, value in fields.items()}, appears)
                    )
                before = after
    return walked


async def _play_step(session: Session, step: Step, number: int) -> StepResult:
    """Takes a step, waiting for its target and for the text that it expects."""
    result = await session.do(step.action, number)
    for _ in range(_MOST_TRIES):
        if result.retry:
            result = await session.do(step.action)
        elif not result.error and step.expect and not shows(result.observation.text, step.expect):
            result = await session.do(Wait())
        else:
            break
    return result


def _in_words(action: Action, screen: Observation) -> dict[str, str]:
    fields = {name: str(value) for name, value in action_json(action).items() if name not in Target.model_fields}
    if isinstance(action, Target) and action.has_target:
        fields["on"] = _named(action, screen)
    if isinstance(action, Drag):
        fields["to"] = _named(action.to, screen)
    return fields


def _named(target: Target, screen: Observation) -> str:
    """The target's selector, or else the role and name of the smallest control there."""
    x, y = (-1, -1) if target.x is None or target.y is None else (target.x, target.y)
    there = [
        mark
        for mark in screen.marks or ()
        if mark.number == target.element or (0 <= x - mark.x <= mark.width and 0 <= y - mark.y <= mark.height)
    ]
    mark = min(there, key=lambda mark: mark.width * mark.height, default=None)
    return target.selector or (f"{mark.role} {mark.name}".strip() if mark else "the page")


@dataclass(frozen=True)
class SurveyedPage:
    """A recorded page's text and links."""

    url: str
    title: str
    text: str
    links: dict[str, str]
    """The label of each link that leads to a recorded page, by its address."""


@dataclass
class Survey:
    """What a model is shown of a snapshot."""

    flows: list[list[DescribedStep]] = field(default_factory=list)
    pages: list[SurveyedPage] = field(default_factory=list)
    """The start page first. Empty if that does not load."""
    screenshot: bytes = b""

    def to_prompt(self, characters: int) -> str:
        """The survey as JSON, with at most so many characters of the site's text. Fewer also means fewer pages."""
        pages = self.pages[: max(characters // 1500, 2)]
        shown = {page.url for page in pages}
        told = {"", *(page.text for page in pages)}
        screens = sum(walked.appears not in told for flow in self.flows for walked in flow)
        for_flows = min(characters // 3, screens * characters // len(pages))
        data = {
            "pages": [
                {
                    "url": page.url[:_LONGEST_LINE],
                    "title": page.title[:_LONGEST_LINE],
                    "text": page.text[: (characters - for_flows) // len(pages)],
                    "links": [[label, url[:_LONGEST_LINE]] for url, label in page.links.items() if url in shown],
                }
                for page in pages
            ],
            "flows": [
                [
                    walked.step
                    | ({} if walked.appears in told else {"appears": walked.appears[: for_flows // screens]})
                    for walked in flow
                ]
                for flow in self.flows
            ],
        }
        return inert_json(data)


async def survey(path: Path) -> Survey:
    """Reads the start page and a few other recorded ones, first those that it links to, and plays a few flows."""
    with Snapshot(path) as snapshot:
        config = replay_config(snapshot)
        recorded = recorded_pages(snapshot)
        flows = [visit.flow for visit in snapshot.manifest.visits if visit.flow]
    acting = [flow for flow in flows if any(step.action.do != "scroll" for step in flow.steps)]
    found = Survey()
    async with await Session.open(config) as session:

        async def read(url: str) -> None:
            result = await session.do(Goto(url=url))
            seen = result.observation
            if not result.error and not is_missed_page(seen.url, result.report.misses):
                links = _links(await BrowserPageState(session, seen).evaluate(_LINKS), recorded)
                found.pages.append(SurveyedPage(seen.url, seen.title, " ".join(seen.text.split()), links))
                found.screenshot = found.screenshot or seen.screenshot

        await read(config.channel.start_url)
        for first in found.pages[:1]:
            for url in other_pages(first.url, list(first.links), recorded)[: MOST_PAGES - 1]:
                await read(url)
    found.flows = [await describe_flow(config, flow) for flow in acting[:MOST_FLOWS] if found.pages]
    return found


def _links(pairs: object, recorded: dict[str, None]) -> dict[str, str]:
    """The links to recorded pages. `pairs` is checked, since the page's own scripts could have tampered with it."""
    links: dict[str, str] = {}
    for pair in pairs if isinstance(pairs, list) else ():
        match pair:
            case [str(address), str(label)] if (url := address.partition("#")[0]) in recorded:
                links[url] = links.get(url) or " ".join(label.split())[:_LONGEST_LABEL]
    return links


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
    snapshots, private = await asyncio.to_thread(find_snapshots, source)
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
    if proposal.final_url:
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
    return ProgressEntry(await proven(kept, is_proposed=True))


async def _refuse_idle_checks(task: Task) -> None:
    """Before the agent's try, which costs a model's calls."""
    try:
        await Proof(task).try_idling()
    except Rejection as rejection:
        raise Dropped(rejection.reason, rejection.detail) from None


async def _refuse_idle_verdicts(task: Task, judge: Judge) -> None:
    for reason, answer in (("idle passes", None), ("claim passes", CLAIMS[-1])):
        if (await attempt_actions(task, [Stop(answer=answer)], judge)).episode.verdict.outcome == "success":
            raise Dropped(reason, "The judge passes an agent that stops at once.")
