"""One episode of a task, taken step by step, in which each step's page and writes are kept."""

import json
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import urljoin

from weblica.browser.locate import NotYet, Spot
from weblica.core import actions
from weblica.core.actions import Action, Goto, Scroll
from weblica.core.errors import ActionError, EnvError
from weblica.core.observation import Observation
from weblica.core.task import Task
from weblica.core.traffic import SentRequest, is_missed_page
from weblica.env.make import task_config
from weblica.env.session import Session, StepResult
from weblica.env.web.page_state import BrowserPageState
from weblica.env.web.password_fields import PasswordTracker
from weblica.env.web.setup import play_setup
from weblica.tasks.grading import why_unmet

MOST_SCROLLS = 15

_STORAGE = "JSON.stringify(localStorage)"


@dataclass(frozen=True)
class Moment:
    """The page after a step, and what that step sent."""

    result: StepResult
    storage: dict[str, str]
    """The page's `localStorage`."""
    signs_in: bool = False
    """Whether its writes are the episode's first after one password was typed."""

    @property
    def seen(self) -> Observation:
        return self.result.observation

    @property
    def writes(self) -> list[SentRequest]:
        return [sent for sent in self.result.report.requests if sent.writes and sent.may_have_effect]

    @property
    def has_left_snapshot(self) -> bool:
        return any(miss["same_site"] for miss in self.result.report.misses)


class Walkthrough:
    """`taken` is every action after the setup. `moments` has the start, and then one for each of those."""

    def __init__(self, task: Task, session: Session) -> None:
        self.task = task
        self.session = session
        self.taken: list[Action] = []
        self.moments: list[Moment] = []
        self.passwords: list[str] = []
        """What has gone into password fields, also in the setup."""
        self._tracker = PasswordTracker(session)
        self._steps = 0
        self._sign_in: int | None = None

    @classmethod
    @asynccontextmanager
    async def begin(cls, task: Task, screenshots: bool = False) -> AsyncIterator[Self]:
        """Opens the start page and plays the setup. Raises EnvError."""
        config = replace(task_config(task, {}), screenshots=screenshots)
        config = config.with_channel(watched=(*config.channel.watched, "POST"))
        async with await Session.open(config) as session:
            walk = cls(task, session)
            result = await walk._do(Goto(url=urljoin(config.channel.start_url, task.url or "")))
            if result.error or is_missed_page(result.observation.url, result.report.misses):
                raise EnvError(result.error or f"The snapshot lacks the start page {result.observation.url}.")
            if task.setup:
                result = await play_setup(task, walk._do, lambda: walk._tracker)
                session.fidelity.end_setup()
            await walk._note(result)
            yield walk

    @property
    def seen(self) -> Observation:
        return self.moments[-1].seen

    async def why_unpaid(self, answer: str | None, task: Task | None = None) -> str | None:
        """Grades the episode as if it stopped here. A check that opens a page leaves the session on that page."""
        return await why_unmet(task or self.task, BrowserPageState(self.session, self.seen), answer)

    async def attempt(self, action: Action) -> str | None:
        """Takes a step, and returns why it could not be done."""
        self.taken.append(action)
        await self._note(result := await self._do(action))
        return result.error

    async def attempt_all(self, steps: Iterable[Action]) -> None:
        for action in steps:
            await self.attempt(action)

    async def take(self, action: Action) -> None:
        """Raises ActionError if the step cannot be done."""
        if error := await self.attempt(action):
            raise ActionError(error)

    async def approach(self, action: Action) -> None:
        """Scrolls until the action's targets can be seen, as a person would have to."""
        for target in (action, action.to) if isinstance(action, actions.Drag) else (action,):
            if isinstance(target, actions.Target) and target.selector is not None:
                await self.look_at(target.selector)

    async def look_at(self, selector: str) -> str:
        """Scrolls until the element can be seen, and returns its text. One that is absent may yet load further down."""
        for _ in range(MOST_SCROLLS):
            try:
                found = await self.session.page.locate(selector)
            except NotYet:
                found = Scroll()
            if isinstance(found, Spot):
                return found.text
            await self.take(found)
            if not self.moments[-1].result.scrolled:
                await self.session.page.require_reachable(selector)
                break
        raise ActionError(f"{selector!r} cannot be scrolled to, or not within {MOST_SCROLLS} screens")

    async def picture(self) -> bytes | None:
        """A screenshot of the page as it is now, even if the steps were taken without any."""
        with suppress(EnvError):
            return (await self.session.do(actions.Wait(), screenshot=True)).observation.screenshot
        return None

    async def _do(self, action: Action) -> StepResult:
        self._steps += 1
        result = await self._tracker.do(action, self._steps - 1)
        self.passwords += [entry.whole for entry in self._tracker.latest.entries if not entry.before]
        has_sent = any(sent.writes and sent.may_have_effect for sent in result.report.requests)
        if has_sent and len(self.passwords) == 1 and self._sign_in is None:
            self._sign_in = self._steps
        return result

    async def _note(self, result: StepResult) -> None:
        stored = await self.session.page.evaluate(_STORAGE, isolated=True)
        self.moments.append(Moment(result, json.loads(stored or "{}"), self._sign_in == self._steps))
