"""The visits of a recording that drives itself, in their order: flows, logged misses and exploring."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from weblica.core.actions import Fill, Scroll, Type
from weblica.core.errors import EnvError, WeblicaError
from weblica.core.flow import Flow, Step
from weblica.env.apps.commands import App
from weblica.env.web.blocked import Blocked
from weblica.env.web.miss_log import LoggedMiss
from weblica.recorder.drivers.flow import StartFailed, StepFailed
from weblica.recorder.experiments.budget import Budget
from weblica.recorder.experiments.polls import Polls
from weblica.recorder.experiments.run import Run, unrecorded_run
from weblica.recorder.experiments.study import Study
from weblica.recorder.experiments.tokens import token_fields, token_rules
from weblica.recorder.experiments.writing import WriteExperiments
from weblica.recorder.explore.explorer import Explorer
from weblica.recorder.job import RecordingJob
from weblica.recorder.lab.crawl_policy import CrawlPolicy
from weblica.recorder.lab.lab import Lab
from weblica.recorder.reading.traces import Disturbed
from weblica.recorder.site_client import SiteClient

DEFAULT_RATE = 4.0
MOST_STUDIES = 12
"""How often the study begins again on a clean app, after a read that seemed to write."""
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
    app: App | None = None

    async def drive(self, job: RecordingJob) -> None:
        async with SiteClient(job.live) as client:
            lab = Lab(job, client, CrawlPolicy(job, self.rate), self.app)
            await _PlanRunner(self, lab).run()


class _PlanRunner:
    """Makes a plan's visits."""

    def __init__(self, plan: RecordingPlan, lab: Lab) -> None:
        self._plan = plan
        self._lab = lab
        self._job = lab.job
        self._explorer = Explorer(lab, plan.recorded)
        self._polls = Polls(lab)
        self._budget = Budget(plan.explore, has_flows=bool(plan.flows), has_app=bool(plan.app))
        self._study = Study(lab, self._explorer, self._budget)

    async def run(self) -> None:
        try:
            await (self._run_on_app(self._plan.app) if self._plan.app else self._run_on_site())
        finally:
            await self._study.leave()
            self._job.explored = self._explorer.pages
        held_back = self._study.browser.held_back | {("GET", url) for url in self._explorer.left_alone}
        if held_back and not self._plan.app:
            self._job.remarks.append(_explain_held_back(held_back))

    async def _run_on_site(self) -> None:
        """Explores before any flow has written, and studies each state while its flow waits."""
        plan = self._plan
        if plan.scroll_page:
            await self._scroll_through_page()
        # The earliest visit's responses are preferred, so the first flow's number comes before the explorer's.
        first = self._job.add_visit(plan.flows[0].name) if plan.flows else None
        await self._explore_start()
        for place, flow in enumerate(plan.flows):
            await self._record(flow, None if place else first, studied=plan.flows[place + 1 :])
        if plan.allow_writes and not plan.flows and self._study.here:
            await self._study.here.write()

    async def _run_on_app(self, app: App) -> None:
        """Records each flow by itself, plays it again to study its states, and then tries its variations."""
        plan, lab = self._plan, self._lab
        began = time.monotonic()
        records = [await self._scroll_through_page()] if plan.scroll_page else []
        for flow in plan.flows:
            if records:
                await app.clean()
            records.append(await self._record(flow))
        tokens: set[str] = set()
        try:
            async with self._experimenting():
                for _ in range(MOST_STUDIES):
                    is_done = await self._study_on_app(app, records, tokens)
                    if is_done or time.monotonic() > began + self._budget.seconds:
                        break
                deadline = self._budget.writing_deadline(began, time.monotonic())
                experiments = WriteExperiments(lab, self._study.states, self._budget.trials, deadline)
                await experiments.run(records, list(self._explorer.writers.values()))
                await app.clean()  # for the probes by which rules are learned
        finally:
            lab.find(token_rules(lab, tokens))

    @asynccontextmanager
    async def _experimenting(self) -> AsyncIterator[None]:
        """An experiment that fails costs its findings, and not the recording."""
        try:
            yield
        except (Disturbed, StartFailed, Blocked, OSError):
            raise
        except Exception as error:  # noqa: BLE001 - a site may send anything
            cause = error if isinstance(error, WeblicaError) else repr(error)
            self._job.warn(f"Experiments broke off, so replay reaches less far. {cause}")
            await self._study.leave()

    async def _study_on_app(self, app: App, records: Sequence[Run], tokens: set[str]) -> bool:
        """Returns False if reading has changed the app, so that the study must go on in a clean one."""
        try:
            await app.clean()
            await self._explore_start(records)
            for place, record in enumerate(records):
                if place:
                    await app.clean()
                tokens |= await self._play_again(record, [each.flow for each in records[place + 1 :]])
        except Disturbed:
            return False
        finally:
            await self._study.leave()
        return True

    async def _play_again(self, record: Run, later: Sequence[Flow]) -> set[str]:
        """Studies a recorded flow's states in a second run. Returns the fields in which the site gave other tokens."""
        async with unrecorded_run(self._lab, record.visit, record.flow) as run:
            try:
                async for _ in run.play(record.flow):
                    await self._follow(run, record, record.flow, later)
            except (StepFailed, EnvError) as error:
                problem = str(error).splitlines()[0]
                self._job.warn(f"A flow went otherwise on a clean app, so its later states were not studied. {problem}")
        return token_fields(self._lab, record.exchanges, run.exchanges)

    async def _explore_start(self, records: Sequence[Run] = ()) -> None:
        plan = self._plan
        if plan.explore or plan.misses:
            screens = [url for record in records for url in record.screens if record.session.may_reopen(url)]
            async with self._experimenting():
                await self._study.explore_start(plan.page, plan.misses, [*dict.fromkeys(screens)])

    async def _record(self, flow: Flow, number: int | None = None, studied: Sequence[Flow] | None = None) -> Run:
        """Records a flow as a fresh visitor. It is studied on the way if the flows to be `studied` later are given."""
        async with self._job.visit(flow.name, number=number) as (visit, session):
            run = Run(self._lab, session, self._job.spool, visit, flow)
            async for result in run.play(flow):
                self._job.progress(f"Recording {flow.name or 'the flow'}: step {run.step} of {len(flow.steps)}")
                await self._job.save_step(visit, session, run.flow, result)
                async with self._experimenting():
                    await self._polls.follow(run)
                if studied is not None:
                    await self._follow(run, run, flow, studied)
        run.collect()
        self._lab.note_assets(run.exchanges)
        return run

    async def _follow(self, run: Run, record: Run, flow: Flow, later: Sequence[Flow]) -> None:
        """Lets the study go along with a step. At the end of a flow that wrote, logged misses are made again."""
        plan = self._plan
        to_come = [*flow.steps[run.step :], *(step for other in later for step in other.steps)]
        is_last = run.step == len(flow.steps)
        misses = [*plan.misses, *plan.misses_after_writes] if is_last and run.writes() else []
        writes = plan.allow_writes and is_last and not later and not plan.app
        async with self._experimenting():
            await self._study.follow(run, record, sum(not isinstance(s.action, Fill | Type) for s in to_come), is_last)
            if (here := self._study.here) and (misses or writes):
                await here.open_browser(run)
                await here.remake(misses)
                if writes:
                    await here.write()

    async def _scroll_through_page(self) -> Run:
        """Scrolls to the bottom, so that lazy content loads, and stores that as a flow."""
        start = None if self._plan.page == self._job.live.channel.start_url else self._plan.page
        flow = Flow(name=start or "start page", start=start, steps=())
        async with self._job.visit("start page", reads_only=True) as (visit, session):
            run = Run(self._lab, session, self._job.spool, visit, flow)
            async for result in run.play(flow):
                self._job.progress(f"Recording {flow.name}")
                await self._job.save_step(visit, session, flow, result)
            for step in range(1, MOST_SCROLLS + 1):
                self._job.progress(f"Scrolling through the page: screen {step + 1}")
                result = await session.do(Scroll(), step)
                if not result.scrolled or result.error:
                    break
                flow = flow.model_copy(update={"steps": (*flow.steps, Step(action=Scroll()))})
                await self._job.save_step(visit, session, flow, result)
        return run


def _explain_held_back(requests: set[tuple[str, str]]) -> str:
    """Lists what was not sent. What pages tried by themselves comes first, since those pages may lack data."""
    ordered = sorted(requests, key=lambda request: (request[0] == "GET", request))
    named = [f"{method} {url[:200]}" for method, url in ordered]
    more = f", and {len(named) - MOST_NAMED} more" if len(named) > MOST_NAMED else ""
    listed = ", ".join(named[:MOST_NAMED]) + more
    return f"Exploring held back what may change the site, and replay will miss it: {listed}. A flow can record it."
