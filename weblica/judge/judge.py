"""The judge: WebGym's five checks, each a yes-or-no question to a model.

A call that fails makes an episode unjudged, and never a success or a failure.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field

from weblica.core.episode import Episode, Finding, Outcome, Verdict
from weblica.core.observation import Observation
from weblica.core.parallel import each
from weblica.core.prompts import filled
from weblica.core.task import FactGroup, Task
from weblica.judge.blocklist import Blocklist
from weblica.judge.evidence import (
    Evidence,
    distinct_screens,
    evenly_spaced,
    quoted,
    screen_parts,
    site_screen_indices,
    step_lines,
    true_screen_indices,
)
from weblica.llm import CallFailed, Model, ReplySchema, system, user

MOST_KEYPOINTS = 48
SCREENS_FOR_BLOCK = 20

_OUT_OF_STEPS = "The agent ran out of steps."
FALSE_END = "It stopped on a screen that the site would not have shown."

_REPLY_TOKENS = 4096  # room for a model that thinks first


class Ruling(ReplySchema):
    """The model's reply to one question."""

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


class Judge:
    """Asks a model whether an episode completed its task. Use it as an async context manager.

    With `text`, it reads the pages' text in place of screenshots. `ModelUnusable` passes through.
    """

    def __init__(self, model: Model, *, text: bool = False) -> None:
        self.model = model
        self.reads_text = text

    async def __aenter__(self) -> Self:
        await self.model.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.model.close()

    @property
    def name(self) -> str:
        return f"{self.model.name} (text)" if self.reads_text else self.model.name

    async def verdict(self, task: Task, episode: Episode, seen: Sequence[Observation]) -> Verdict:
        """Judges an episode. `seen` has one observation for each of its screens.

        The first question that goes against the agent decides. The findings list the later ones as not asked.
        """
        if not episode.is_finished:
            return episode.verdict
        true_screens = true_screen_indices(episode)
        ends_falsely = len(episode.turns) not in true_screens
        questions = [*about_success(task, episode), *about_doubts(episode, ends_falsely)]

        findings = [await self._find_block(task, episode, seen)]
        if findings[0].holds is not False:
            return self._without_score(findings + _unasked(questions))
        if episode.ending == "step_limit":
            return self._verdict("failure", _OUT_OF_STEPS, findings + _unasked(questions))
        if ends_falsely and not (true_screens and has_answer(episode)):  # nothing true is left to go by
            reason = f"{FALSE_END} {episode.doubt or ''}".strip()
            return self._verdict("failure", reason, findings + _unasked(questions))

        keypoints = await self._keypoints(task, distinct_screens(episode, seen, true_screens, self.reads_text))
        for asked, question in enumerate(questions, 1):
            finding = await self._find(question, task, step_lines(episode, range(len(seen))), keypoints)
            findings.append(finding)
            if finding.holds is None:
                return self._verdict("unjudged", finding.reasoning, findings + _unasked(questions[asked:]), keypoints)
            if not finding.holds:
                return self._verdict("failure", question.otherwise, findings + _unasked(questions[asked:]), keypoints)
        return self._verdict("success", "", findings, keypoints)

    async def _find_block(self, task: Task, episode: Episode, seen: Sequence[Observation]) -> Finding:
        """Asks whether the site blocked the agent. Weblica's page for a miss is left out, as it could pass for that."""
        if not (indices := site_screen_indices(episode)):
            return about_block().answered(False, "No page was recorded.")
        sample = evenly_spaced(distinct_screens(episode, seen, indices, self.reads_text), SCREENS_FOR_BLOCK)
        finding = await self._find(about_block(), task, step_lines(episode, indices), sample)
        if finding.holds and not episode.digest and task.url and not episode.verdict.blocked:
            await asyncio.to_thread(Blocklist().add, task.url)
        return finding

    async def _keypoints(self, task: Task, screens: list[Evidence]) -> list[Evidence]:
        """The screens that bear on the task. The last one is always kept, and so is any for which the call fails."""
        dropped = set()

        async def weigh(screen: Evidence) -> None:
            with suppress(CallFailed):
                ruling = await ask(self.model, task, screen_parts([screen]), prompt("keypoint", rubric=_rubric(task)))
                if ruling.verdict == "no":
                    dropped.add(screen.indices)

        await each(screens[:-1], weigh, self.model.concurrency)
        return [screen for screen in screens if screen.indices not in dropped][-MOST_KEYPOINTS:]

    async def _find(self, question: Question, task: Task, step_list: str, screens: Sequence[Evidence]) -> Finding:
        """Asks one question. If the call fails, the finding's `holds` is None."""
        evidence = screen_parts(screens) if question.sees_screens else []
        if question.sees_steps:
            evidence.append(prompt("steps", steps=step_list))
        try:
            ruling = await ask(self.model, task, evidence, question.prompt)
        except CallFailed as error:
            if error.reason == "too_long" and question.takes_a_sample and len(screens) > 1:
                return await self._find(question, task, step_list, evenly_spaced(screens, len(screens) // 2))
            return question.answered(None, f"The judge gave no verdict. {error}")
        return question.answered(ruling.verdict == question.holds_if, ruling.reasoning)

    def _without_score(self, findings: list[Finding]) -> Verdict:
        """The verdict when the first finding, the block check, found a block or got no reply."""
        if findings[0].holds is None:
            return self._verdict("unjudged", findings[0].reasoning, findings)
        return self._verdict("env_error", findings[0].text, findings)

    def _verdict(
        self, outcome: Outcome, reason: str, findings: list[Finding], keypoints: Sequence[Evidence] = ()
    ) -> Verdict:
        return Verdict(
            outcome=outcome,
            by="judge",
            judge=self.name,
            reason=reason,
            blocked=outcome == "env_error",
            findings=tuple(findings),
            keypoints=tuple(screen.indices[-1] for screen in keypoints),
        )


async def block_verdict(judge: Judge, task: Task, episode: Episode, seen: Sequence[Observation]) -> Verdict | None:
    """Asks only whether the site blocked the agent. None if it did not. As a method, it would be public interface."""
    finding = await judge._find_block(task, episode, seen)
    return None if finding.holds is False else judge._without_score([finding])


def _unasked(questions: Sequence[Question]) -> list[Finding]:
    return [question.answered(None, "Not asked.") for question in questions]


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
