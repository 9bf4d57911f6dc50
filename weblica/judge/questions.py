"""The judge's questions. Each is one call to the model, which replies yes or no."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from weblica.core.episode import Episode, Finding
from weblica.core.prompts import filled
from weblica.core.task import FactGroup, Task
from weblica.judge.evidence import quoted
from weblica.llm import Model, system, user

FALSE_END = "It stopped on a screen that the site would not have shown."

_REPLY_TOKENS = 4096  # room for a model that thinks first


class Ruling(BaseModel):
    reasoning: str = Field("", json_schema_extra={"maxLength": 600})  # asked for; a longer one is no error
    verdict: Literal["yes", "no"]


@dataclass(frozen=True)
class Question:
    """A yes-or-no question for the judge's model, and the evidence that goes with it."""

    finding: Finding
    """The finding that the model's reply will settle."""
    prompt: str
    otherwise: str = ""
    """The reason for the failure, if the finding does not hold."""
    holds_if: Literal["yes", "no"] = "yes"
    sees_steps: bool = True
    sees_screens: bool = True
    takes_a_sample: bool = False
    """Fewer screens will do if the context is too small. Otherwise long failures would go unjudged."""

    def answered(self, holds: bool | None, reasoning: str) -> Finding:
        return self.finding.model_copy(update={"holds": holds, "reasoning": reasoning})


async def ask(model: Model, task: Task, evidence: Sequence[str | bytes], question: str) -> Ruling:
    """Puts the question last, so that no evidence can follow it and a server can reuse its cache for the rest."""
    messages = [system(prompt("system")), user(prompt("task", task=task.instruction), *evidence, question)]
    return await model.ask_for(Ruling, messages, temperature=0, max_tokens=_REPLY_TOKENS)


def has_answer(episode: Episode) -> bool:
    return bool((episode.answer or "").strip())


def about_block() -> Question:
    return Question(Finding(kind="blocked", text="The site blocked the agent."), prompt("blocked"), takes_a_sample=True)


def about_success(task: Task, episode: Episode) -> list[Question]:
    """The questions that decide success, in the order in which they are asked. All must hold."""
    answer = quoted(answer=episode.answer or "")
    questions = [_about_answer(answer) if has_answer(episode) else _about_silence()]
    for group in _groups(task):
        for fact in group.facts:
            asked = prompt("fact", rubric=_rubric(task), group=group.description or "The task", fact=fact)
            questions.append(Question(Finding(kind="fact", text=fact), asked, f"The screens do not show: {fact}"))
    if task.reference:
        asked = prompt("reference", answer=answer, reference=task.reference)
        finding = Finding(kind="reference", text=task.reference)
        questions.append(Question(finding, asked, "The answer does not agree with the reference."))
    return questions


def about_doubts(episode: Episode, ends_falsely: bool) -> list[Question]:
    """Questions on whether a success would rest on something that the site never did or showed. All must hold."""
    questions = []
    cause = episode.doubt or ""
    if episode.write_missed or episode.write_refused:
        finding = Finding(kind="fact", text="The task needs no write that the site never got.")
        reason = f"The task needs a write that the site never got. {cause}".strip()
        asked = prompt("unsent", cause=quoted(cause=cause))
        questions.append(Question(finding, asked, reason, holds_if="no", sees_screens=False))
    if ends_falsely:
        finding = Finding(kind="fact", text="The task is done without the last screen.")
        questions.append(Question(finding, prompt("false_end"), f"{FALSE_END} {cause}".strip()))
    return questions


def about_keypoint(task: Task) -> str:
    return prompt("keypoint", rubric=_rubric(task))


def prompt(name: str, **values: str) -> str:
    return filled(__package__, f"prompts/{name}.txt", **values)


def _about_answer(answer: str) -> Question:
    return Question(
        Finding(kind="supported", text="The screens support the answer."),
        prompt("supported", answer=answer),
        otherwise="The screens do not support the answer.",
        sees_steps=False,
    )


def _about_silence() -> Question:
    return Question(
        Finding(kind="supported", text="The task needs no answer."),
        prompt("unanswered"),
        otherwise="The task asks for an answer, and got none.",
        sees_steps=False,
        sees_screens=False,
    )


def _groups(task: Task) -> tuple[FactGroup, ...]:
    return task.rubric or (FactGroup(facts=(task.instruction,)),)


def _rubric(task: Task) -> str:
    return "\n".join(f"- {fact}" for group in _groups(task) for fact in group.facts)
