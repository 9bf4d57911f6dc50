"""The visits of a recording that drives itself, in their order: flows, logged misses and exploring."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from weblica.core.errors import EnvError
from weblica.core.flow import Flow
from weblica.env.session import Session
from weblica.env.web.miss_log import LoggedMiss
from weblica.recorder.drivers.visits import record_flow, record_page
from weblica.recorder.explore.crawl_policy import CrawlPolicy
from weblica.recorder.explore.explorer import Explorer
from weblica.recorder.explore.frontier import FrontierEntry, page_address
from weblica.recorder.explore.misses import remake
from weblica.recorder.explore.visitor import Visitor
from weblica.recorder.job import RecordingJob

EXPLORING = "exploring"
"""The title of a fresh explorer's visit."""
DEFAULT_RATE = 4.0
MOST_RESTARTS = 3
"""Of a fresh visitor whose page hung or crashed."""
MOST_NAMED = 20


@dataclass(frozen=True)
class RecordingPlan:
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
    """These are for the end of a flow only."""
    recorded: frozenset[str] = frozenset()
    """The pages that an earlier explorer has been through."""

    async def drive(self, job: RecordingJob) -> None:
        await _PlanRunner(self, job).make()


class _PlanRunner:
    def __init__(self, plan: RecordingPlan, job: RecordingJob) -> None:
        self._plan, self._job = plan, job
        self._policy = CrawlPolicy(job, plan.rate)
        self._fresh = Explorer(job, self._policy, plan.recorded)
        self._left = plan.explore
        self._held_back: set[tuple[str, str]] = set()

    async def make(self) -> None:
        plan, job = self._plan, self._job
        if plan.scroll_page:
            async with job.visit("start page", reads_only=True) as (visit, session):
                await record_page(job, visit, session, None if plan.page == job.live.line.start_url else plan.page)
        # The earliest visit's answers are preferred, so the first flow's number comes before the explorer's.
        first = job.add_visit(plan.flows[0].name) if plan.flows else None
        if plan.explore or plan.misses:
            await self._visit_afresh()
        for place, flow in enumerate(plan.flows):
            async with job.visit(flow.name, number=None if place else first) as (visit, session):
                await record_flow(job, visit, session, flow)
                if plan.explore or plan.misses or plan.misses_after_writes:
                    await self._go_on(visit, session, flows_left=len(plan.flows) - place)
        if self._held_back:
            job.remarks.append(_explain_held_back(self._held_back))

    async def _visit_afresh(self) -> None:
        """Before any flow has written, so that what is recorded without writes shows none."""
        plan, job, explorer = self._plan, self._job, self._fresh
        budget = (plan.explore + 1) // 2 if plan.flows else plan.explore
        explorer.frontier.add(FrontierEntry(page_address(plan.page)))
        for attempt in range(1 + MOST_RESTARTS):
            async with (
                job.visit(EXPLORING if plan.explore else "misses", reads_only=not plan.allow_writes) as (
                    visit,
                    session,
                ),
                self._visitor(visit, session) as visitor,
            ):
                if not attempt:
                    self._policy.settle_at(await visitor.arrive(plan.page))
                    await remake(job, visitor, self._policy, plan.misses)
                await explorer.explore(visitor, budget - explorer.pages)
                if plan.allow_writes and not plan.flows:
                    await explorer.write(visitor, plan.explore)
                break
        self._left -= explorer.pages
        job.explored += explorer.pages
        self._held_back |= {("GET", url) for url in explorer.left_alone}

    async def _go_on(self, visit: int, session: Session, flows_left: int) -> None:
        """From a flow's end. After writes, such as signing in, every page is worth seeing again."""
        plan, job = self._plan, self._job
        wrote = job.has_writes(visit)
        explorer = Explorer(job, self._policy) if wrote else self._fresh
        pages = explorer.pages
        async with self._visitor(visit, session) as visitor:
            here = page_address(await session.page.url())
            if self._policy.is_on_site(here):
                await explorer.start_from(visitor, here)
            explorer.frontier.add(FrontierEntry(page_address(plan.page), depth=1))
            if wrote:
                await remake(job, visitor, self._policy, [*plan.misses, *plan.misses_after_writes])
            await explorer.explore(visitor, -(-self._left // flows_left))
            if plan.allow_writes and flows_left == 1:
                await explorer.write(visitor, plan.explore)
        self._left -= explorer.pages - pages
        job.explored += explorer.pages - pages
        self._held_back |= {("GET", url) for url in explorer.left_alone}

    @asynccontextmanager
    async def _visitor(self, visit: int, session: Session) -> AsyncIterator[Visitor]:
        """A page that hangs ends the visit, and not the recording."""
        visitor = Visitor(self._job, visit, session, self._policy)
        try:
            yield visitor
        except EnvError as error:
            self._job.warn(f"Exploring broke off after {visitor.url}: {str(error).partition(' Reset')[0]}")
        self._held_back |= visitor.held_back
        if visitor.unwelcome:
            self._job.warn("Exploring stopped early, because the site blocked several pages in a row.")


def _explain_held_back(requests: set[tuple[str, str]]) -> str:
    """What pages sent by themselves comes first, since those pages may lack something."""
    ordered = sorted(requests, key=lambda request: (request[0] == "GET", request))
    named = [f"{method} {url[:200]}" for method, url in ordered]
    more = f", and {len(named) - MOST_NAMED} more" if len(named) > MOST_NAMED else ""
    listed = ", ".join(named[:MOST_NAMED]) + more
    return f"Exploring held back what may change the site, and replay will miss it: {listed}. A flow can record it."
