"""Takes a draft's steps as a person would have to: it acts only on what is on the screen and uncovered."""

from contextlib import suppress

from weblica.browser.locate import NotYet, Spot
from weblica.core import actions
from weblica.core.actions import Action, Scroll
from weblica.core.errors import ActionError, EnvError
from weblica.core.observation import Observation
from weblica.env.session import Session, StepResult

MOST_SCROLLS = 15


class Walkthrough:
    """Takes steps in a session, and raises ActionError where it is stuck. `taken` is every action, scrolls included."""

    def __init__(self, session: Session, first: StepResult) -> None:
        self.session = session
        self.results = [first]
        self.taken: list[Action] = []

    @property
    def seen(self) -> Observation:
        return self.results[-1].observation

    async def approach(self, action: Action) -> None:
        """Scrolls until the action's targets can be seen."""
        for target in (action, action.to) if isinstance(action, actions.Drag) else (action,):
            if isinstance(target, actions.Target) and target.selector is not None:
                await self.look_at(target.selector)

    async def take(self, action: Action) -> None:
        self.taken.append(action)
        result = await self.session.do(action)
        self.results.append(result)
        if result.error:
            raise ActionError(result.error)

    async def picture(self) -> bytes | None:
        """A screenshot of the page as it is now, even if the steps were taken without any."""
        with suppress(EnvError):
            return (await self.session.do(actions.Wait(), screenshot=True)).observation.screenshot
        return None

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
            if not self.results[-1].scrolled:
                await self.session.page.require_reachable(selector)
                break
        raise ActionError(f"{selector!r} cannot be scrolled to, or not within {MOST_SCROLLS} screens")
