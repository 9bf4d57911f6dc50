"""The explorer's own browser, which is opened anew in each state and may be signed in as a flow's is."""

import json
from contextlib import AsyncExitStack

from weblica.core.flow import Flow
from weblica.core.profile import StorageState
from weblica.core.urls import origin_of
from weblica.env.session import Session
from weblica.recorder.explore.visitor import Visitor
from weblica.recorder.lab.lab import Lab
from weblica.recorder.lab.state import EXPLORING, KnownState

MOST_FAILURES = 3
"""How often exploring starts again after a page has hung or crashed, or after it has changed the site."""

_READ_STORAGE = "[origin, Object.entries(localStorage), Object.entries(sessionStorage)]"
_SET_SESSION_STORAGE = (
    "if (origin === %s && !sessionStorage.length) for (const item of %s) sessionStorage.setItem(...item)"
)


class ExplorerBrowser:
    """Holds one exploring visit at a time."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._session = AsyncExitStack()
        self._failures = 0
        self.visitor: Visitor | None = None
        self.held_back: set[tuple[str, str]] = set()
        """The method and address of each request that the guard did not send, in the visits that have ended."""

    @property
    def has_given_up(self) -> bool:
        return self._failures > MOST_FAILURES

    async def open_afresh(self, url: str) -> Visitor:
        """Opens the page as a new visitor. Raises StepFailed if it does not load."""
        visit = self._lab.add_reading_visit(EXPLORING)
        session = await self._session.enter_async_context(await self._lab.job.open_for_exploring(visit, None))
        return await self._arrive(visit, session, url, Flow(steps=()))

    async def open_beside(self, other: Session, so_far: Flow, state: KnownState, url: str) -> Visitor:
        """Opens the page with the cookies and web storage of the session that the flow `so_far` has led to `state`."""
        origin, local_items, session_items = await other.page.evaluate(_READ_STORAGE) or ("", [], [])
        items = [{"name": name, "value": value} for name, value in local_items]
        origins = [{"origin": origin, "localStorage": items}] if origin == origin_of(url) else []
        storage = StorageState(cookies=await other.page.cookies(), origins=origins)
        visit = self._lab.add_reading_visit(f"exploring {state.title}", state.after)
        session = await self._session.enter_async_context(await self._lab.job.open_for_exploring(visit, storage))
        if session_items:
            await session.page.run_first(_SET_SESSION_STORAGE % (json.dumps(origin), json.dumps(session_items)))
        return await self._arrive(visit, session, url, so_far)

    async def close(self) -> None:
        if self.visitor:
            self.held_back |= self.visitor.held_back
        self.visitor = None
        await self._session.aclose()

    async def fail(self, warning: str) -> None:
        """Ends the visit, and not the recording."""
        self._lab.job.warn(warning)
        self._failures += 1
        await self.close()

    async def break_off(self, error: Exception) -> None:
        where = self.visitor.url if self.visitor and self.visitor.url else "its start"
        await self.fail(f"Exploring broke off after {where}: {str(error).partition(' Reset')[0]}")

    async def _arrive(self, visit: int, session: Session, url: str, trail: Flow) -> Visitor:
        self.visitor = Visitor(self._lab.job, visit, session, self._lab.policy, trail)
        await self.visitor.arrive(url)
        return self.visitor
