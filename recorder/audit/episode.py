"""Plays one episode on the snapshot and on a clean instance, step by step, until their screens part."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from weblica.core.actions import Action
from weblica.core.errors import EnvError
from weblica.core.flow import Flow
from weblica.core.observation import Observation
from weblica.core.task import Task
from weblica.core.traffic import Inexact, Miss
from weblica.core.urls import is_at_app
from weblica.env.apps.on_app import AppBehind, clean_instance
from weblica.env.apps.pool import AppPool
from weblica.env.apps.screens import MaskedScreen, masked_screen
from weblica.env.session import Session, SessionConfig, StepResult
from weblica.env.web.page_state import BrowserPageState
from weblica.recorder.audit.visitor import Visitor
from weblica.recorder.drivers.flow import StepFailed, play
from weblica.tasks.grading import why_unmet


@dataclass(frozen=True)
class Plan:
    """An episode: the steps of `start`, and then the given `actions` or up to `steps` of the visitor's."""

    title: str
    config: SessionConfig
    start: Flow
    steps: int = 0
    visitor: Visitor | None = None
    actions: Sequence[Action] = ()
    task: Task | None = None
    """Whose checks grade the end on both sides, with this `answer`."""
    answer: str | None = None


@dataclass(frozen=True)
class Disagreement:
    """A step after which replay showed something else than the app, with no miss."""

    real: Observation
    replayed: Observation
    real_words: MaskedScreen
    replayed_words: MaskedScreen
    inexact: Sequence[Inexact]
    """What replay had served by a rule or a finding since the page was loaded."""
    visits: Sequence[str]
    """And from which grown visits."""
    is_of_reward: bool = False


@dataclass
class Outcome:
    """How an episode went. It ends at its first miss or disagreement, since the two sides then part."""

    plan: Plan
    actions: list[Action] = field(default_factory=list)
    """Those that were taken after the start."""
    miss: Miss | None = None
    disagreement: Disagreement | None = None

    @property
    def steps(self) -> int:
        """The start is known ground, so it counts only where it has failed."""
        return len(self.actions) or int(bool(self.miss or self.disagreement))


class Auditor:
    """Plays episodes on both sides. A failure of the app raises EnvError."""

    def __init__(self, app: AppBehind, pool: AppPool) -> None:
        self._app = app
        self._pool = pool

    async def play(self, plan: Plan) -> Outcome:
        outcome = Outcome(plan)
        async with self._on_app(plan) as real, await Session.open(plan.config) as replay:
            pair = _Pair(self._app, real, replay, outcome)
            await pair.begin()
            waiting = list(plan.actions)
            while not outcome.miss and not outcome.disagreement:
                if not waiting and plan.visitor and len(outcome.actions) < plan.steps:
                    waiting = await plan.visitor.choose(real, self._app.histories)
                if not waiting:
                    break
                if not await pair.step(waiting.pop(0)) and plan.visitor:
                    waiting.clear()
            if plan.task and plan.task.checks and not outcome.miss and not outcome.disagreement:
                await pair.grade(plan.task, plan.answer)
        found = outcome.disagreement
        if found and not found.is_of_reward and await self._is_noise(outcome, found):
            outcome.disagreement = None
        return outcome

    async def _is_noise(self, outcome: Outcome, found: Disagreement) -> bool:
        """Whether a second instance differs from the first wherever replay does, as with a random offer."""
        async with self._on_app(outcome.plan) as session:
            result = await _play_start(session, outcome.plan.start)
            for step, action in enumerate(outcome.actions, len(outcome.plan.start.steps) + 1):
                result = await session.do(action, step)
            again = await masked_screen(session, result.observation, self._app.histories)
        return found.real_words.varies_wherever(again, found.replayed_words)

    @asynccontextmanager
    async def _on_app(self, plan: Plan) -> AsyncIterator[Session]:
        async with AsyncExitStack() as stack:
            instance = await stack.enter_async_context(clean_instance(self._pool))
            yield await stack.enter_async_context(await Session.open(self._app.session_config(plan.config, instance)))


@dataclass
class _Pair:
    app: AppBehind
    real: Session
    replay: Session
    outcome: Outcome
    _inexact: list[Inexact] = field(default_factory=list)
    _visits: list[str] = field(default_factory=list)
    _last: tuple[Observation, Observation] = field(init=False)

    async def begin(self) -> None:
        start = self.outcome.plan.start
        real = await _play_start(self.real, start)
        try:
            async for replayed in play(self.replay, start):
                self._note(replayed)
        except StepFailed as failure:
            self._note(replayed := failure.result)
        if start.steps:
            self.real.fidelity.end_setup()
            self.replay.fidelity.end_setup()
        await self._compare(real, replayed)

    async def step(self, action: Action) -> bool:
        """Returns whether the action could be done."""
        step = len(self.outcome.plan.start.steps) + len(self.outcome.actions) + 1
        before = self.replay.page.response
        results = await asyncio.gather(self.real.do(action, step), self.replay.do(action, step), return_exceptions=True)
        replayed = _raising(results[1])
        if self.replay.page.response is not before:
            self._inexact.clear()
            self._visits.clear()
        self._note(replayed)
        self.outcome.actions.append(action)
        if self.outcome.miss:  # then it does not matter what the app has made of a visitor's nonsense
            return False
        real = _raising(results[0])
        await self._compare(real, replayed)
        return not real.error

    async def grade(self, task: Task, answer: str | None) -> None:
        """Sees whether both sides would pay alike."""
        real, replayed = self._last
        page = BrowserPageState(self.replay, replayed)
        unmet, really_unmet = (
            await why_unmet(task, page, answer),
            await why_unmet(task, BrowserPageState(self.real, real), answer),
        )
        self._note(StepResult(replayed, page.report, None))
        if not self.outcome.miss and (unmet is None) != (really_unmet is None):
            paid, really_paid = (
                MaskedScreen(("Reward:", f"0 ({why})" if why else "1")) for why in (unmet, really_unmet)
            )
            found = Disagreement(real, replayed, really_paid, paid, tuple(self._inexact), tuple(self._visits), True)
            self.outcome.disagreement = found

    def _note(self, replayed: StepResult) -> None:
        own = (miss for miss in replayed.report.misses if is_at_app(miss["url"], self.replay.config.channel.start_url))
        self.outcome.miss = self.outcome.miss or next(own, None)
        self._inexact += replayed.report.inexact
        self._visits += replayed.report.visits

    async def _compare(self, real: StepResult, replayed: StepResult) -> None:
        if self.outcome.miss:
            return
        self._last = real.observation, replayed.observation
        real_words = await masked_screen(self.real, real.observation, self.app.histories)
        words = await masked_screen(self.replay, replayed.observation, self.app.histories)
        if real_words != words:
            found = Disagreement(
                real.observation, replayed.observation, real_words, words, tuple(self._inexact), tuple(self._visits)
            )
            self.outcome.disagreement = found


async def _play_start(session: Session, start: Flow) -> StepResult:
    try:
        return [result async for result in play(session, start)][-1]
    except StepFailed as failure:
        raise EnvError(f"A recorded flow fails on the app. {failure}") from None


def _raising(result: StepResult | BaseException) -> StepResult:
    if isinstance(result, BaseException):
        raise result
    return result
