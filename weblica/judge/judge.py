"""The judge: shows a model an episode once, and asks it all the questions that decide the episode.

A call that fails makes an episode unjudged, and never a success or a failure.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from weblica.core.episode import Episode, Finding, Outcome, Verdict
from weblica.core.observation import Observation
from weblica.core.parallel import each
from weblica.core.task import Task
from weblica.judge.blocklist import Blocklist
from weblica.judge.evidence import (
    MOST_SCREENS,
    Evidence,
    cited_indices,
    distinct_screens,
    evenly_spaced,
    fit_one_prompt,
    quoted,
    screen_parts,
    step_lines,
    true_screen_indices,
)
from weblica.judge.questions import (
    FALSE_END,
    Question,
    Ruling,
    about_block,
    about_doubts,
    about_keypoint,
    about_success,
    ask,
    has_answer,
    prompt,
)
from weblica.llm import CallFailed, Model

SCREENS_FOR_BLOCK = 20

_OUT_OF_STEPS = "The agent ran out of steps."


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

        The first question that goes against the agent gives the reason.
        """
        if not episode.is_finished:
            return episode.verdict
        true_screens = true_screen_indices(episode)
        ends_falsely = len(episode.turns) not in true_screens
        questions = [*about_success(task, episode), *about_doubts(episode, ends_falsely)]

        if episode.ending == "step_limit":
            return await self._failure_unless_blocked(task, episode, seen, _OUT_OF_STEPS, questions)
        if ends_falsely and not (true_screens and has_answer(episode)):  # nothing true is left to go by
            reason = f"{FALSE_END} {episode.doubt or ''}".strip()
            return await self._failure_unless_blocked(task, episode, seen, reason, questions)

        if _can_be_blocked(episode):
            questions.insert(0, about_block())
        screens = distinct_screens(episode, seen, true_screens, self.reads_text)
        try:
            rulings = await self._rule(task, episode, screens, questions)
        except CallFailed as error:
            reason = _no_verdict(error)
            return self._verdict("unjudged", reason, [question.answered(None, reason) for question in questions])
        findings = [question.settled(ruling) for question, ruling in zip(questions, rulings, strict=True)]
        cited = cited_indices(screens, [number for ruling in rulings for number in ruling.screens])
        for question, finding in zip(questions, findings, strict=True):
            if finding.kind == "blocked" and finding.holds:
                await _rest_host(task, episode)
                return self._verdict("env_error", finding.text, findings, cited)
            if finding.kind != "blocked" and not finding.holds:
                return self._verdict("failure", question.otherwise, findings, cited)
        return self._verdict("success", "", findings, cited)

    async def _rule(
        self, task: Task, episode: Episode, screens: list[Evidence], questions: Sequence[Question]
    ) -> list[Ruling]:
        """Shows every screen. Choosing keypoints takes a call a screen, so it is done only if they do not fit."""
        record = [_steps(episode)]
        if has_answer(episode):
            record.append(prompt("answer", answer=quoted(answer=episode.answer)))
        if fit_one_prompt(screens):
            try:
                return await ask(self.model, task, [*screen_parts(screens), *record], questions)
            except CallFailed as error:
                if error.reason != "too_long":
                    raise
        return await ask(self.model, task, [*screen_parts(await self._keypoints(task, screens)), *record], questions)

    async def _keypoints(self, task: Task, screens: list[Evidence]) -> list[Evidence]:
        """The screens that bear on the task. The last one is always kept, and so is any for which the call fails."""
        dropped = set()

        async def weigh(screen: Evidence) -> None:
            with suppress(CallFailed):
                [ruling] = await ask(self.model, task, screen_parts([screen]), [about_keypoint(task)])
                if ruling.verdict == "no":
                    dropped.add(screen.indices)

        await each(screens[:-1], weigh, self.model.concurrency)
        return [screen for screen in screens if screen.indices not in dropped][-MOST_SCREENS:]

    async def _failure_unless_blocked(
        self, task: Task, episode: Episode, seen: Sequence[Observation], reason: str, questions: Sequence[Question]
    ) -> Verdict:
        unasked = [question.answered(None, "Not asked.") for question in questions]
        if not _can_be_blocked(episode):
            return self._verdict("failure", reason, unasked)
        findings = [await self._find_block(task, episode, seen), *unasked]
        return self._without_score(findings) or self._verdict("failure", reason, findings)

    async def _find_block(self, task: Task, episode: Episode, seen: Sequence[Observation]) -> Finding:
        """Asks only whether the site blocked the agent. If the call fails, the finding's `holds` is None.

        Fewer screens will do if the context is too small. Otherwise long failures would go unjudged.
        """
        question = about_block()
        sample = evenly_spaced(distinct_screens(episode, seen, range(len(seen)), self.reads_text), SCREENS_FOR_BLOCK)
        while True:
            try:
                [ruling] = await ask(self.model, task, [*screen_parts(sample), _steps(episode)], [question])
                break
            except CallFailed as error:
                if error.reason != "too_long" or len(sample) == 1:
                    return question.answered(None, _no_verdict(error))
                sample = evenly_spaced(sample, len(sample) // 2)
        finding = question.settled(ruling)
        if finding.holds:
            await _rest_host(task, episode)
        return finding

    def _without_score(self, findings: list[Finding]) -> Verdict | None:
        """The verdict if the first finding, the block check, found a block or got no reply."""
        block = findings[0]
        if block.holds is None:
            return self._verdict("unjudged", block.reasoning, findings)
        return self._verdict("env_error", block.text, findings) if block.holds else None

    def _verdict(self, outcome: Outcome, reason: str, findings: list[Finding], cited: Sequence[int] = ()) -> Verdict:
        return Verdict(
            outcome=outcome,
            by="judge",
            judge=self.name,
            reason=reason,
            blocked=outcome == "env_error",
            findings=tuple(findings),
            keypoints=tuple(cited),
        )


async def block_verdict(judge: Judge, task: Task, episode: Episode, seen: Sequence[Observation]) -> Verdict | None:
    """Asks only whether the site blocked the agent. None if it did not. As a method, it would be public interface."""
    return judge._without_score([await judge._find_block(task, episode, seen)])


def _can_be_blocked(episode: Episode) -> bool:
    """Only a live site can put up a wall. A snapshot, recorded or synthesized, treats every agent alike."""
    return episode.digest is None


async def _rest_host(task: Task, episode: Episode) -> None:
    if task.url and not episode.verdict.blocked:  # a block that is only found again does not prolong the rest
        await asyncio.to_thread(Blocklist().add, task.url)


def _steps(episode: Episode) -> str:
    return prompt("steps", steps=step_lines(episode, range(len(episode.screens))))


def _no_verdict(error: CallFailed) -> str:
    return f"The judge gave no verdict. {error}"
