"""Plays a flow in a session, waiting for each step's target and for what it expects."""

import asyncio
import json
from collections.abc import AsyncIterator
from dataclasses import replace
from urllib.parse import urljoin

from weblica.cache.proxy.protocol import Report
from weblica.core.actions import Action, Fill, Goto, Type, Wait, action_json
from weblica.core.errors import WeblicaError
from weblica.core.flow import Flow, Step, shows
from weblica.env.session import Session, StepResult
from weblica.env.web.blocked import RETRIES, Blocked, pause_before_retry, why_blocked

PATIENCE_S = 20
"""The page time that a step waits for its target, and again for its text."""
_PAUSES_S = (2.3, 1, 7.7, 3.1)


class StepFailed(WeblicaError):
    """A step of a flow could not be done, or its text did not appear. `result` is what the page then showed."""

    def __init__(self, message: str, result: StepResult) -> None:
        super().__init__(message)
        self.result = result


class StartFailed(StepFailed):
    """The flow's first page did not load."""


def start_of(flow: Flow, start_url: str) -> str:
    return urljoin(start_url, flow.start) if flow.start else start_url


async def play(session: Session, flow: Flow, *, waits: bool = False) -> AsyncIterator[StepResult]:
    """Yields what the start and then each step came to. `waits` puts uneven pauses between the steps."""
    start = Step(action=Goto(url=start_of(flow, session.config.channel.start_url)))
    for number, step in enumerate((start, *flow.steps)):
        earlier = [await session.do(Wait(seconds=_PAUSES_S[number % len(_PAUSES_S)]))] if waits and number else []
        result, problem = await _play_step(session, step, number, earlier)
        if problem and not number:
            raise StartFailed(problem, result)
        if problem:
            raise StepFailed(_explain(flow, number, step.action, problem, result), result)
        yield result


async def _play_step(
    session: Session, step: Step, number: int, results: list[StepResult]
) -> tuple[StepResult, str | None]:
    """Returns the step's last result, with the reports of all `results` joined, and what went wrong, if anything."""

    async def attempt(action: Action, again: bool) -> StepResult:
        if again and session.outruns_site:
            await asyncio.sleep(0.5)  # the server needs real time for whatever it is working on
        before = session.page.response
        results.append(await session.do(action, number))
        if session.live and session.page.response is not before:
            await _wait_out_rate_limit(session, results)
        return results[-1]

    result = await attempt(step.action, again=False)
    deadline = session.page_ms + 1000 * PATIENCE_S
    while result.retry and session.page_ms < deadline:
        result = await attempt(step.action, again=True)
    problem = result.error
    deadline = session.page_ms + 1000 * PATIENCE_S
    while not problem and step.expect and not shows(result.observation.text, step.expect):
        if session.page_ms >= deadline:
            problem = f"{step.expect!r} did not appear"
        else:
            result = await attempt(Wait(), again=True)
    return replace(result, report=_joined([each.report for each in results])), problem


async def _wait_out_rate_limit(session: Session, results: list[StepResult]) -> None:
    """Waits out a rate limit on the page that just came. Raises Blocked if the site still turns the visitor away."""
    for attempt in range(RETRIES):
        response = session.page.response
        if not response or response.status != 429 or not session.may_reopen(response.url):
            break
        if (pause := pause_before_retry(response.headers.get("retry-after", ""), attempt)) is None:
            break
        await asyncio.sleep(pause)
        results.append(await session.do(Goto(url=response.url)))
    if why := await why_blocked(session, results[-1].observation):
        raise Blocked(results[-1].observation.url, why)


def _joined(reports: list[Report]) -> Report:
    total = Report()
    for report in reports:
        total.misses += report.misses
        total.inexact += report.inexact
        total.refused += report.refused
        total.pairings += report.pairings
        total.analytics += report.analytics
        total.site_reads += report.site_reads
        total.failures |= report.failures
    return total


def _explain(flow: Flow, number: int, action: Action, problem: str, result: StepResult) -> str:
    shown = action_json(action)
    if isinstance(action, Fill | Type):
        del shown["text"]  # it may be a password
    text = " ".join(result.observation.text.split())
    seen = repr(text[:240]) if text else "no text"
    if len(text) > 240:
        seen += "..."
    where = f"Step {number} of {f'the flow {flow.name}' if flow.name else 'the flow'}"
    return (
        f"{where} failed, {json.dumps(shown, ensure_ascii=False)}: {problem.rstrip('.')}.\n"
        f"The page at {result.observation.url} showed {seen}."
    )
