"""Records what lies around a screen in one state: the pages that it leads to, and their searches, sorts and filters."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from weblica.core.actions import Fill, Type
from weblica.core.errors import EnvError
from weblica.core.exchange import header
from weblica.env.web.miss_log import LoggedMiss
from weblica.http.kinds import page_address
from weblica.recorder.drivers.flow import StepFailed
from weblica.recorder.experiments.budget import Budget, Queries
from weblica.recorder.experiments.run import Run
from weblica.recorder.explore.browser import ExplorerBrowser
from weblica.recorder.explore.controls import survey
from weblica.recorder.explore.explorer import Explorer
from weblica.recorder.explore.misses import remake
from weblica.recorder.lab.state import KnownState
from weblica.recorder.reading.choices import try_choices
from weblica.recorder.reading.searches import SearchBox, Searcher, boxes_of_forms, boxes_of_reads
from weblica.recorder.reading.traces import Disturbed, Referrers, Witness, try_cookies

_RESULT_PAGES_TRIED = 10
"""How many searches' results are tried as the page that another is opened from."""


class Surroundings:
    """Reads around in the state that the site is in. Whatever reads may raise Disturbed."""

    def __init__(
        self, state: KnownState, explorer: Explorer, browser: ExplorerBrowser, referrers: Referrers, budget: Budget
    ) -> None:
        self.state = state
        self.witness = Witness(state)
        self._lab = state.lab
        self._explorer = explorer
        self._browser = browser
        self._referrers = referrers
        self._budget = budget
        explorer.enter(state, self.witness)

    async def explore(self, pages: int) -> bool:
        """Returns False if that broke off."""
        if not (visitor := self._browser.visitor):
            return False
        try:
            await self._explorer.explore(visitor, pages, time.monotonic() + self._budget.seconds_for(pages))
        except EnvError as error:
            await self._browser.break_off(error)
            return False
        if visitor.unwelcome:
            self._lab.job.warn("Exploring stopped early, because the site blocked several pages in a row.")
        return True

    async def query_all(self, first: Sequence[str]) -> None:
        """Searches, sorts and filters on all the state's pages, once. Those at `first` get the most."""
        if not self.state.is_queried:
            self.state.is_queried = True
            pages = sorted(self.state.pages.values(), key=lambda page: page.url not in first)
            await self._query(boxes_of_forms(self.state, pages), [page.url for page in pages], self._budget.at_start)

    async def look_around(self, run: Run, steps_left: int) -> None:
        """Explores from a flow's screen, and tries the search that led there and those that it offers."""
        state, here = self.state, page_address(run.screens[-1])
        typed = [step.action.text.strip() for step in run.flow.steps[-2:] if isinstance(step.action, Fill | Type)]
        reads = [read for read in run.in_step(run.step) if self._lab.may_repeat(read.request)]
        if boxes := [box for text in typed for box in boxes_of_reads(reads, text, run.screens[run.step - 1])]:
            await self._query(boxes, [], self._budget.at_search)
        if not self._lab.policy.is_on_site(here) or here in state.screens:
            return
        self._explorer.take_screen(here, await survey(run.session), run.session.may_reopen(here))
        if (pages := self._budget.screen_pages(self._explorer.pages, steps_left)) > 0:
            await self.open_browser(run)
            await self.explore(pages)
        state.screens.add(here)
        async with self._witnessed():
            await self._explorer.fetch_nearby(here, self._budget.nearby_pages, self._budget.spare_seconds)
        if page := state.known_pages().get(here):
            await self._query(boxes_of_forms(state, [page]), [here], self._budget.at_screen)

    async def open_browser(self, run: Run) -> None:
        """Gives the explorer a browser in this state, to which `run` has led."""
        browser, state, lab = self._browser, self.state, self._lab
        if browser.visitor or browser.has_given_up:
            return
        here = page_address(run.screens[-1])
        try:
            if not state.after:
                await browser.open_afresh(lab.site)
                return
            visitor = await browser.open_beside(
                run.session, run.flow, state, here if run.session.may_reopen(here) else lab.site
            )
        except (EnvError, StepFailed) as error:
            return await browser.break_off(error)
        calls = [each.request for each in visitor.exchanges if lab.is_own(each) and not each.request.is_navigation]
        if state.reader.signs_in_by_header and not any(header(call.headers, "authorization") for call in calls):
            lab.job.discard(lambda exchange: exchange.visit == visitor.visit)
            await browser.fail(f"Nothing was explored {state.title}, since a second browser is not signed in.")

    async def remake(self, misses: Sequence[LoggedMiss]) -> None:
        if misses and (visitor := self._browser.visitor):
            try:
                await remake(self._lab.job, visitor, self._lab.policy, misses)
                self.state.note(visitor.take_exchanges())
            except EnvError as error:
                await self._browser.break_off(error)

    async def write(self) -> None:
        """Uses the controls that the explorer left alone, on the site as it is."""
        if visitor := self._browser.visitor:
            try:
                await self._explorer.write(visitor, self._budget.pages)
            except EnvError as error:
                await self._browser.break_off(error)

    async def _query(self, boxes: list[SearchBox], urls: list[str], most: Queries) -> None:
        """Searches with these boxes, and sorts and filters these pages."""
        state, explorer = self.state, self._explorer
        searcher, pages = Searcher(state), state.known_pages()
        of_forms = {box.request.url for box in boxes}
        boxes = [*(box for box in explorer.search_boxes if box.request.url not in of_forms), *boxes]
        explorer.search_boxes = []
        async with self._witnessed():
            await explorer.companions.fetch(state, most.companions)
            await self._search(searcher, boxes, most.searches)
            await try_choices(state, [pages[url] for url in urls], most.choices, explorer.looks.is_safe)
            await self._referrers.run(state, [*searcher.result_pages[:_RESULT_PAGES_TRIED], *urls], most.referrers)
            await try_cookies(state)

    async def _search(self, searcher: Searcher, boxes: list[SearchBox], most: int) -> None:
        budget = self._budget
        spare = budget.spare_searches // 2 if boxes else 0
        unspent = await searcher.run(boxes, most + spare)
        budget.spare_searches = min(budget.spare_searches - spare + unspent, budget.at_start.searches)

    @asynccontextmanager
    async def _witnessed(self) -> AsyncIterator[None]:
        """Takes back the reads that are made within, if they have changed the site."""
        state, reads_before = self.state, len(self.state.reads)
        try:
            yield
            if reads := state.reads[reads_before:]:
                await self.witness.check(reads, f"one of {len(reads)} addresses like {reads[0].request.url}")
        except Disturbed:
            state.forget([], reads_before)
            raise
