"""The yes-or-no questions that decide an episode, and how several are put to a model in one call."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Any, Literal

from pydantic import Field, create_model

from weblica.core.episode import Episode, Finding
from weblica.core.prompts import filled
from weblica.core.task import FactGroup, Task
from weblica.judge.evidence import quoted
from weblica.llm import Model, ReplySchema, system, user

FALSE_END = "It stopped on a screen that the site would not have shown."

_AS_WORDED = "The whole task is done, as it is worded."
_THINKING_TOKENS = 4096  # room for a model that thinks first
_RULING_TOKENS = 256


class Ruling(ReplySchema):
    """The model's reply to one question."""

    reasoning: str = Field("", json_schema_extra={"maxLength": 600})  # asked for; a longer one is no error
    screens: list[int] = Field([], json_schema_extra={"maxItems": 8})
    verdict: Literal["yes", "no"]


@dataclass(frozen=True)
class Question:
    """A yes-or-no question for the judge's model."""

    finding: Finding
    """The finding that the model's reply will settle."""
    guide: str
    """How to decide it. Questions in a row that have the same guide share it."""
    text: str
    otherwise: str = ""
    """The reason for the failure, if the finding does not hold."""
    holds_if: Literal["yes", "no"] = "yes"

    def settled(self, ruling: Ruling) -> Finding:
        return self.answered(ruling.verdict == self.holds_if, ruling.reasoning)

    def answered(self, holds: bool | None, reasoning: str) -> Finding:
        return self.finding.model_copy(update={"holds": holds, "reasoning": reasoning})


async def ask(model: Model, task: Task, evidence: Sequence[str | bytes], questions: Sequence[Question]) -> list[Ruling]:
    """One call, with a ruling for each question. The questions come last, so that no evidence can follow them."""
    paragraphs = []
    for guide, group in groupby(enumerate(questions, 1), key=lambda numbered: numbered[1].guide):
        paragraphs += [guide, "\n".join(f"Question {number}: {question.text}" for number, question in group)]
    opening = prompt("task", task=task.instruction)
    messages = [system(prompt("system")), user(opening, *evidence, "\n\n".join(paragraphs))]
    room = _THINKING_TOKENS + _RULING_TOKENS * len(questions)
    reply = await model.ask_for(_rulings(len(questions)), messages, temperature=0, max_tokens=room)
    return [ruling for _, ruling in reply]


def prompt(name: str, **values: str) -> str:
    return filled(__package__, f"prompts/{name}.txt", **values)


def has_answer(episode: Episode) -> bool:
    return bool((episode.answer or "").strip())


def about_block() -> Question:
    finding = Finding(kind="blocked", text="The site blocked the agent.")
    return Question(finding, prompt("blocked"), "Did the site block the agent?")


def about_keypoint(task: Task) -> Question:
    rubric = "\n".join(f"- {fact}" for group in _groups(task) for fact in group.facts)
    finding = Finding(kind="fact", text="The screen could matter.")
    return Question(finding, prompt("keypoint", rubric=rubric), "Could this screen matter?")


def about_success(task: Task, episode: Episode) -> list[Question]:
    """The questions that decide success. All must hold."""
    questions = [_about_answer() if has_answer(episode) else _about_silence()]
    questions += [_about_fact(fact, group.description) for group in _groups(task) for fact in group.facts]
    if task.rubric:  # its facts may leave something out, such as which of two items is meant
        questions.append(_about_fact(_AS_WORDED))
    questions.append(_about_other_changes())
    if task.reference:
        questions.append(_about_reference(task.reference))
    return questions


def about_doubts(episode: Episode, ends_falsely: bool) -> list[Question]:
    """Questions on whether a success would rest on something that the site never did or showed. All must hold."""
    questions = []
    if episode.write_missed or episode.write_refused:
        questions.append(_about_lost_write(episode.doubt or ""))
    if ends_falsely:
        questions.append(_about_false_end(episode.doubt or ""))
    return questions


def _about_answer() -> Question:
    return Question(
        Finding(kind="supported", text="The screens support the answer."),
        prompt("supported"),
        "Do the screens support the answer?",
        otherwise="The screens do not support the answer.",
    )


def _about_silence() -> Question:
    return Question(
        Finding(kind="supported", text="The task needs no answer."),
        prompt("unanswered"),
        "Can this task be complete without an answer in words?",
        otherwise="The task asks for an answer, and got none.",
    )


def _about_fact(fact: str, group: str = "") -> Question:
    part = f" (Part of: {group})" if group else ""
    return Question(
        Finding(kind="fact", text=fact),
        prompt("fact"),
        f"Does this fact hold? {fact}{part}",
        otherwise=f"The screens do not show: {fact}",
    )


def _about_other_changes() -> Question:
    return Question(
        Finding(kind="fact", text="Nothing else is changed."),
        prompt("other_changes"),
        "Did the agent leave a change that the task does not call for?",
        otherwise="It changed something that the task does not call for.",
        holds_if="no",
    )


def _about_reference(reference: str) -> Question:
    return Question(
        Finding(kind="reference", text=reference),
        prompt("reference", reference=reference),
        "Does the agent's answer agree with the reference?",
        otherwise="The answer does not agree with the reference.",
    )


def _about_lost_write(cause: str) -> Question:
    return Question(
        Finding(kind="fact", text="The task needs no write that the site never got."),
        prompt("unsent", cause=quoted(cause=cause)),
        "Could the task need the request that was lost?",
        otherwise=f"The task needs a write that the site never got. {cause}".strip(),
        holds_if="no",
    )


def _about_false_end(cause: str) -> Question:
    return Question(
        Finding(kind="fact", text="The task is done without the last screen."),
        prompt("false_end"),
        "Does the task only ask for information, all of which is on the screens that you were shown?",
        otherwise=f"{FALSE_END} {cause}".strip(),
    )


def _groups(task: Task) -> tuple[FactGroup, ...]:
    return task.rubric or (FactGroup(facts=(task.instruction,)),)


@cache
def _rulings(count: int) -> type[ReplySchema]:
    """A field for each question, and not a list, so that no ruling can be left out or go to another question."""
    fields: dict[str, Any] = {f"question_{number}": (Ruling, ...) for number in range(1, count + 1)}
    return create_model("Rulings", __base__=ReplySchema, **fields)
