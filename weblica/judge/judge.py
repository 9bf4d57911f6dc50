"""The judge: WebGym's five checks. A call that fails makes an episode unjudged, and never a success or a failure."""

import asyncio
from collections.abc import Sequence
from typing import Self

from weblica.core.episode import Episode, Finding, Outcome, Verdict
from weblica.core.observation import Observation
from weblica.core.parallel import each
from weblica.core.task import Task
from weblica.judge.blocklist import Blocklist
from weblica.judge.evidence import Evidence, evenly, exhibits, shown, site_places, steps, true_screens
from weblica.judge.questions import (
    FALSE_END,
    Question,
    about_block,
    about_doubts,
    about_keypoint,
    about_success,
    ask,
    prompt,
)
from weblica.llm import CallFailed, Model

MOST_KEYPOINTS = 48
SCREENS_FOR_BLOCK = 20

_OUT_OF_STEPS = "The agent ran out of steps."


class Judge:
    """Use it as an async context manager. `seen` has one observation for each of the episode's screens.

    With `text`, it reads the pages' text in place of screenshots. `ModelUnusable` passes through.
    """

    def __init__(self, model: Model, *, text: bool = False) -> None:
        self.model, self.reads_text = model, text

    async def __aenter__(self) -> Self:
        await self.model.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.model.close()

    @property
    def name(self) -> str:
        return f"{self.model.name} (text)" if self.reads_text else self.model.name

    async def verdict(self, task: Task, episode: Episode, seen: Sequence[Observation]) -> Verdict:
        """The first question that does not go the agent's way decides. The findings list those after it too."""
        if not episode.is_finished:
            return episode.verdict
        places = true_screens(episode)
        ends_falsely = len(episode.turns) not in places
        questions = [*about_success(task, episode), *about_doubts(episode, ends_falsely)]
        findings = [await self._find_block(task, episode, seen)]
        if findings[0].holds is not False:
            return self._without_score([*findings, *_unasked(questions)])
        if episode.ending == "step_limit":
            return self._verdict("failure", _OUT_OF_STEPS, [*findings, *_unasked(questions)])
        if ends_falsely and not (places and (episode.answer or "").strip()):  # nothing true is left to go by
            reason = f"{FALSE_END} {episode.doubt or ''}".strip()
            return self._verdict("failure", reason, [*findings, *_unasked(questions)])

        kept = await self._keypoints(task, exhibits(episode, seen, places, self.reads_text))
        for number, question in enumerate(questions, 1):
            findings.append(found := await self._find(question, task, steps(episode, range(len(seen))), kept))
            if not found.holds:
                findings += _unasked(questions[number:])
                if found.holds is None:
                    return self._verdict("unjudged", found.reasoning, findings, kept)
                return self._verdict("failure", question.otherwise, findings, kept)
        return self._verdict("success", "", findings, kept)

    async def _find_block(self, task: Task, episode: Episode, seen: Sequence[Observation]) -> Finding:
        """Weblica's own page is kept out of sight, or leaving the snapshot could pass for being blocked."""
        if not (places := site_places(episode)):
            return about_block().finding.model_copy(update={"holds": False, "reasoning": "No page was recorded."})
        sample = evenly(exhibits(episode, seen, places, self.reads_text), SCREENS_FOR_BLOCK)
        found = await self._find(about_block(), task, steps(episode, places), sample)
        if found.holds and not episode.digest and task.url and not episode.verdict.blocked:
            await asyncio.to_thread(Blocklist().add, task.url)
        return found

    async def _keypoints(self, task: Task, every: list[Evidence]) -> list[Evidence]:
        dropped = set()

        async def weigh(screen: Evidence) -> None:
            try:
                ruling = await ask(self.model, task, shown([screen]), about_keypoint(task))
            except CallFailed:
                return  # in doubt, it is evidence
            if ruling.verdict == "no":
                dropped.add(screen.places)

        await each(every[:-1], weigh, self.model.concurrency)
        return [screen for screen in every if screen.places not in dropped][-MOST_KEYPOINTS:]

    async def _find(self, question: Question, task: Task, step_list: str, screens: Sequence[Evidence]) -> Finding:
        evidence = shown(screens) if question.sees_screens else []
        evidence += [prompt("steps", steps=step_list)] if question.sees_steps else []
        try:
            ruling = await ask(self.model, task, evidence, question.prompt)
        except CallFailed as error:
            if error.reason == "too_long" and question.takes_a_sample and len(screens) > 1:
                return await self._find(question, task, step_list, evenly(screens, len(screens) // 2))
            return question.finding.model_copy(update={"reasoning": f"The judge gave no verdict. {error}"})
        holds = ruling.verdict == question.holds_if
        return question.finding.model_copy(update={"holds": holds, "reasoning": ruling.reasoning})

    def _without_score(self, findings: list[Finding]) -> Verdict:
        """For a block check, the first of the findings, that said yes or said nothing."""
        if findings[0].holds is None:
            return self._verdict("unjudged", findings[0].reasoning, findings)
        return self._verdict("env_error", findings[0].text, findings)

    def _verdict(
        self, outcome: Outcome, reason: str, findings: list[Finding], kept: Sequence[Evidence] = ()
    ) -> Verdict:
        return Verdict(
            outcome=outcome,
            by="judge",
            judge=self.name,
            reason=reason,
            blocked=outcome == "env_error",
            findings=tuple(findings),
            keypoints=tuple(screen.places[-1] for screen in kept),
        )


async def block_verdict(judge: Judge, task: Task, episode: Episode, seen: Sequence[Observation]) -> Verdict | None:
    """Asks only whether the site blocked the agent. None if it did not. As a method, it would be public interface."""
    found = await judge._find_block(task, episode, seen)
    return None if found.holds is False else judge._without_score([found])


def _unasked(questions: Sequence[Question]) -> list[Finding]:
    return [question.finding.model_copy(update={"reasoning": "Not asked."}) for question in questions]
