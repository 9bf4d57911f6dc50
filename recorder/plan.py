"""The visits of a recording that drives itself, in their order: flows, logged misses and exploring."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from math import ceil

from weblica.core.actions import Scroll
from weblica.core.errors import EnvError
from weblica.core.flow import Flow, Step
from weblica.env.session import Session
from weblica.env.web.miss_log import LoggedMiss
from weblica.recorder.drivers.flow import play
from weblica.recorder.explore.crawl_policy import CrawlPolicy
from weblica.recorder.explore.explorer import Explorer, remake
from weblica.recorder.explore.frontier import FrontierEntry, page_address
from weblica.recorder.explore.visitor import Visitor
from weblica.recorder.job import RecordingJob

EXPLORING = "exploring"
"""The title of a fresh explorer's visit."""
DEFAULT_RATE = 4.0
MOST_RESTARTS = 3
"""How often exploring starts again after a page has hung or crashed."""
MOST_SCROLLS = 30
"""Some pages never end."""
MOST_NAMED = 20


@dataclass(frozen=True)
class RecordingPlan:
    """What a recording is to do by itself: play flows, repeat logged misses and explore."""

    page: str
    """Where exploring starts."""
    flows: list[Flow] = field(default_factory=list)
    scroll_page: bool = False
    """Whether to store a scroll through `page` as a flow."""
    explore: int = 0
    rate: float = DEFAULT_RATE
    allow_writes: bool = False
    misses: list[LoggedMiss] = field(default_factory=list)
    misses_after_writes: list[LoggedMiss] = field(default_factory=list)
    """The misses that are repeated only at the end of a flow that wrote."""
    recorded: frozenset[str] = frozenset()
    """The pages that an earlier explorer has been through."""

    async def drive(self, job: RecordingJob) -> None:
        await _PlanRunner(self, job).run()


class _PlanRunner:
    """Makes a plan's visits, and shares the budget of pages among them."""

    def __init__(self, plan: RecordingPlan, job: RecordingJob) -> None:
        self._plan = plan
        self._job = job
        self._policy = CrawlPolicy(job, plan.rate)
        self._fresh = Explorer(job, self._policy, plan.recorded)
        """The explorer of the site as it is before any write."""
        self._pages_left = plan.explore
        self._held_back: set[tuple[str, str]] = set()

    async def run(self) -> None:
        plan = self._plan
        if plan.scroll_page:
            await self._scroll_through_page()
        # The earliest visit's responses are preferred, so the first flow's number comes before the explorer's.
        first = self._job.add_visit(plan.flows[0].name) if plan.flows else None
        if plan.explore or plan.misses:
            await self._explore_afresh()
        for place, flow in enumerate(plan.flows):
            async with self._job.visit(flow.name, number=None if place else first) as (visit, session):
                await self._record_flow(visit, session, flow)
                if plan.explore or plan.misses or plan.misses_after_writes:
                    await self._explore_after_flow(visit, session, flows_left=len(plan.flows) - place)
        if self._held_back:
            self._job.remarks.append(_explain_held_back(self._held_back))

    async def _record_flow(self, visit: int, session: Session, flow: Flow) -> None:
        done = 0
        async for result in play(session, flow):
            self._job.progress(f"Recording {flow.name or 'the flow'}: step {done} of {len(flow.steps)}")
            await self._job.save_step(visit, session, flow.model_copy(update={"steps": flow.steps[:done]}), result)
            done += 1

    async def _scroll_through_page(self) -> None:
        """Scrolls to the bottom, so that lazy content loads, and stores that as a flow."""
        start = None if self._plan.page == self._job.live.channel.start_url else self._plan.page
        flow = Flow(name=start or "start page", start=start, steps=())
        async with self._job.visit("start page", reads_only=True) as (visit, session):
            await self._record_flow(visit, session, flow)
            for step in range(1, MOST_SCROLLS + 1):
                self._job.progress(f"Scrolling through the page: screen {step + 1}")
                result = await session.do(Scroll(), step)
                if not result.scrolled or result.error:
                    break
                flow = flow.model_copy(update={"steps": (*flow.steps, Step(action=Scroll()))})
                await self._job.save_step(visit, session, flow, result)

    async def _explore_afresh(self) -> None:
        """Explores before any flow has written, so that what is recorded without writes shows none."""
        plan = self._plan
        budget = (plan.explore + 1) // 2 if plan.flows else plan.explore
        self._fresh.frontier.add(FrontierEntry(page_address(plan.page)))
        for attempt in range(1 + MOST_RESTARTS):
            recording = self._job.visit(EXPLORING if plan.explore else "misses", reads_only=not plan.allow_writes)
            async with recording as (visit, session), self._visitor(visit, session) as visitor:
                if not attempt:
                    self._policy.settle_at(await visitor.arrive(plan.page))
                    await remake(self._job, visitor, self._policy, plan.misses)
                await self._fresh.explore(visitor, budget - self._fresh.pages)
                if plan.allow_writes and not plan.flows:
                    await self._fresh.write(visitor, plan.explore)
                break
        self._account_for(self._fresh, pages_before=0)

    async def _explore_after_flow(self, visit: int, session: Session, flows_left: int) -> None:
        """Explores from a flow's end. After writes, such as signing in, every page is worth seeing again."""
        plan = self._plan
        wrote = self._job.has_writes(visit)
        explorer = Explorer(self._job, self._policy) if wrote else self._fresh
        pages_before = explorer.pages
        async with self._visitor(visit, session) as visitor:
            here = page_address(await session.page.url())
            if self._policy.is_on_site(here):
                await explorer.start_from(visitor, here)
            explorer.frontier.add(FrontierEntry(page_address(plan.page), depth=1))
            if wrote:
                await remake(self._job, visitor, self._policy, [*plan.misses, *plan.misses_after_writes])
            await explorer.explore(visitor, ceil(self._pages_left / flows_left))
            if plan.allow_writes and flows_left == 1:
                await explorer.write(visitor, plan.explore)
        self._account_for(explorer, pages_before)

    def _account_for(self, explorer: Explorer, pages_before: int) -> None:
        self._pages_left -= explorer.pages - pages_before
        self._job.explored += explorer.pages - pages_before
        self._held_back |= {("GET", url) for url in explorer.left_alone}

    @asynccontextmanager
    async def _visitor(self, visit: int, session: Session) -> AsyncIterator[Visitor]:
        """Yields a visitor for this session. A page that hangs ends the visit, and not the recording."""
        visitor = Visitor(self._job, visit, session, self._policy)
        try:
            yield visitor
        except EnvError as error:
            self._job.warn(f"Exploring broke off after {visitor.url}: {str(error).partition(' Reset')[0]}")
        self._held_back |= visitor.held_back
        if visitor.unwelcome:
            self._job.warn("Exploring stopped early, because the site blocked several pages in a row.")


def _explain_held_back(requests: set[tuple[str, str]]) -> str:
    """Lists what was not sent. What pages tried by themselves comes first, since those pages may lack data."""
    ordered = sorted(requests, key=lambda request: (request[0] == "GET", request))
    named = [f"{method} {url[:200]}" for method, url in ordered]
    more = f", and {len(named) - MOST_NAMED} more" if len(named) > MOST_NAMED else ""
    listed = ", ".join(named[:MOST_NAMED]) + more
    return f"Exploring held back what may change the site, and replay will miss it: {listed}. A flow can record it."
