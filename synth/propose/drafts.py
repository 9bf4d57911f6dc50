"""Asks a model for tasks, and turns what it writes into drafts."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from weblica.core.checks import AnswerCheck, Check, TextCheck, UrlCheck
from weblica.core.errors import first_problem
from weblica.core.prompts import filled
from weblica.core.task import FactGroup, SnapshotRef, Task
from weblica.llm import CallFailed, Model, user
from weblica.rollout.task_jobs.job import NO_REPLY, Dropped
from weblica.rollout.task_jobs.progress_store import Drop, ProgressEntry, stamp_of
from weblica.synth.propose.survey import Survey, survey
from weblica.tasks.answers import expectation_problem

MOST_CHARACTERS, FEWEST_CHARACTERS = 18_000, 1000
_TOKENS_A_TASK, _TOKENS_TO_THINK = 250, 3000

_Words = Annotated[str, StringConstraints(strip_whitespace=True)]


class Proposal(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    instruction: _Words
    facts: list[_Words]
    answer: _Words | None = None
    answer_type: Literal["text", "number", "money", "date"] | None = None
    final_url: _Words | None = None
    final_text: _Words | None = None


class Proposals(BaseModel):
    tasks: list[Proposal] = Field(min_length=1)


async def draft_tasks(snapshot: SnapshotRef, model: Model, count: int, text: bool) -> ProgressEntry:
    """With `text`, the model gets no screenshot."""
    found = await survey(snapshot.path)
    if not found.pages:
        raise Dropped("nothing to see", "Its start page does not replay.")
    drafts, drops = list[Task](), list[Drop]()
    for proposal in (await _ask(model, found, count, text))[:count]:
        try:
            drafts.append(_as_task(proposal, snapshot, found.pages[0].url, drafts))
        except Dropped as why:
            drops.append(Drop(label(snapshot.path, proposal.instruction), why.reason, why.detail))
    return ProgressEntry(drafts=tuple(drafts), drops=tuple(drops))


def label(snapshot: Path, instruction: str) -> str:
    return f"{snapshot.name}: {instruction[:200]}"


async def _ask(model: Model, found: Survey, count: int, text: bool) -> list[Proposal]:
    """A model whose context is too small is shown less."""
    characters = MOST_CHARACTERS
    while True:
        prompt = filled(__package__, "propose.txt", count=count, site=found.quoted(characters))
        message = user(prompt, *[found.screenshot] * (not text))
        try:
            reply = await model.ask_for(Proposals, [message], max_tokens=_TOKENS_TO_THINK + _TOKENS_A_TASK * count)
            return reply.tasks
        except CallFailed as failed:
            if failed.reason != "too_long" or (characters := characters // 2) < FEWEST_CHARACTERS:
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
