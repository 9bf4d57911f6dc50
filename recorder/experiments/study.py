"""Studies the site in each state that the flows lead through, by reading alone."""

import json
import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from math import ceil

from weblica.core.actions import Fill, Type
from weblica.core.errors import EnvError
from weblica.core.exchange import Exchange, header
from weblica.core.flow import Flow
from weblica.core.profile import StorageState
from weblica.core.urls import origin_of
from weblica.env.web.miss_log import LoggedMiss
from weblica.http.findings import Operation
from weblica.http.kinds import operation_of
from weblica.recorder.drivers.flow import StepFailed
from weblica.recorder.experiments.choices import try_choices
from weblica.recorder.experiments.effects import EffectSurvey, spread
from weblica.recorder.experiments.lab import Lab
from weblica.recorder.experiments.reader import Reader
from weblica.recorder.experiments.run import Run
from weblica.recorder.experiments.searches import SearchBox, Searcher, boxes_of_forms, boxes_of_reads
from weblica.recorder.experiments.shared_state import shared_state_warning
from weblica.recorder.experiments.state import EXPLORING, KnownState
from weblica.recorder.experiments.traces import Disturbed, Referrers, Witness, read_without_history, try_cookies
from weblica.recorder.explore.controls import survey
from weblica.recorder.explore.explorer import Explorer
from weblica.recorder.explore.frontier import page_address
from weblica.recorder.explore.misses import remake
from weblica.recorder.explore.visitor import Visitor
from weblica.snapshots.format.entries import START

LEAST_REPEATED = 40
"""How many reads may be repeated in a state, however little is explored."""
MOST_RESTARTS = 3
"""How often exploring starts again after a page has hung or crashed, or after it has changed the site."""
MOST_RECHECKED = 10
_MOSTLY_OTHER = 0.5

_STORAGE = "[origin, Object.entries(localStorage), Object.entries(sessionStorage)]"
_SET_SESSION_STORAGE = (
    "if (origin === %s && !sessionStorage.length) for (const item of %s) sessionStorage.setItem(...item)"
)


class Study(AbstractAsyncContextManager["Study"]):
    """Explores from the start, and then goes along with each flow. It opens up to `pages` new pages in all.

    With an app, it raises `Disturbed` when it has changed the site, and may be led the same way again on a clean one.
    """

    def __init__(self, lab: Lab, explorer: Explorer, pages: int, seconds: float) -> None:
        """It renders pages for about `seconds` at most."""
        self._seconds_a_page = seconds / max(pages, 1)
        self._lab = lab
        self._explorer = explorer
        self._pages = pages
        self.states: dict[str, KnownState] = {}
        """By name."""
        self._state: KnownState | None = None
        """The state that the site is in. None while it cannot be studied."""
        self._witness: Witness | None = None
        self._visitor: Visitor | None = None
        """The explorer's own browser in that state."""
        self._browser = AsyncExitStack()
        self._looked_at: set[tuple[KnownState, str]] = set()
        self._referrers = Referrers()
        self._restarts = 0
        self.held_back: set[tuple[str, str]] = set()

    async def __aexit__(self, *_: object) -> None:
        await self._close_browser()

    async def explore_start(self, url: str, pages: int, misses: Sequence[LoggedMiss], also: Sequence[str]) -> None:
        """Explores as a visitor who has done nothing, until `pages` have been opened. It `also` starts from these."""
        lab = self._lab
        await self._close_browser()
        while self._restarts <= MOST_RESTARTS:
            visitor = await self._open_browser(url, None)
            lab.policy.settle_at(visitor.url)
            reader = Reader(lab, await visitor.session.page.cookies(), visitor.exchanges)
            state = self._enter(self.states.setdefault(START, KnownState(lab, reader)), reader)
            if self._pages and self._witness:
                await self._witness.add(visitor.exchanges)
            for start in url, *also:
                self._explorer.start_at(start)
            await self.remake(misses)
            if await self._explore(pages - self._explorer.pages):
                break
            await self._close_browser()
            self._restarts += 1
        if self._pages and (state, "") not in self._looked_at:
            known = sorted(state.pages.values(), key=lambda page: page.url not in also)
            await self._query(boxes_of_forms(state, known), [page.url for page in known], self._pages)
            self._looked_at.add((state, ""))

    async def remake(self, misses: Sequence[LoggedMiss]) -> None:
        if self._visitor and self._state and misses:
            try:
                await remake(self._lab.job, self._visitor, self._lab.policy, misses)
                self._state.note(self._visitor.take_exchanges())
            except EnvError as error:
                await self._break_off(error)

    async def write(self) -> None:
        """Uses the controls that the explorer left alone, on the site as it is."""
        if self._visitor and self._state:
            try:
                await self._explorer.write(self._visitor, self._pages)
            except EnvError as error:
                await self._break_off(error)

    async def follow(self, run: Run, record: Run, steps_left: int, is_last: bool) -> None:
        """Studies what the latest step of `run` has led to. `record` is the run of that flow which the snapshot has."""
        lab, step = self._lab, run.step
        lab.wanted.update(exchange.request.url for exchange in record.exchanges)
        self._explorer.companions.learn(record.exchanges)
        if not step:
            await self._begin(run, record)
        if not (state := self._state):
            return
        requests_before = lab.client.sent
        if step and len(self._writes(record, step)) == len(state.writes):
            await self._see_whether_it_wrote(run, record)
        if len(writes := self._writes(record, step)) > len(state.writes):
            if not is_last and not _can_be_studied(run):
                return
            await self._close_browser()
            await self._study_writes(run, record, writes)
        else:
            state.note(self._reads_in_state(record, step, only_step=step))
        if self._state and self._witness and (self._pages or lab.app):
            await self._witness.add(run.in_step(step))
            await self._look_around(run, steps_left)
        if self._state and not is_last and lab.client.sent > requests_before:
            await run.renew_tokens(await run.reader())

    async def open_browser_beside(self, run: Run) -> None:
        """Gives the explorer a browser that is signed in as the flow's is."""
        if self._visitor or not self._state or self._restarts > MOST_RESTARTS:
            return
        here = page_address(run.screens[-1])
        url = here if self._state.after and run.session.may_reopen(here) else self._lab.site
        try:
            visitor = await self._open_browser(url, run if self._state.after else None)
        except (EnvError, StepFailed) as error:
            return await self._break_off(error)
        calls = [e.request for e in visitor.exchanges if self._lab.is_own(e) and not e.request.is_navigation]
        if self._state.reader.signs_in_by_header and not any(header(each.headers, "authorization") for each in calls):
            self._lab.job.warn(f"Nothing was explored {self._state.title}: a second tab is not signed in.")
            self._lab.job.discard(lambda exchange: exchange.visit == visitor.visit)
            self._restarts += 1
            await self._close_browser()

    def _enter(self, state: KnownState, reader: Reader) -> KnownState:
        state.reader = reader
        self._state, self._witness = state, Witness(state)
        self._explorer.enter(state, self._witness)
        return state

    async def _begin(self, run: Run, record: Run) -> None:
        """Takes up a flow at its start."""
        if self._state and not self._state.after and self._visitor:  # the explorer is still there
            return await self._repeat_other_reads(self._state, record, 0)
        await self._close_browser()
        reader = await run.reader()
        if known := self.states.get(START):
            await self._enter_again(known, reader)
        else:
            self._enter(self.states.setdefault(START, KnownState(self._lab, reader)), reader)
        if self._state:
            await self._repeat_other_reads(self._state, record, 0)

    async def _enter_again(self, state: KnownState, reader: Reader) -> None:
        """Comes to a state that an earlier visitor was in, and sees whether they have left the site changed."""
        lab = self._lab
        self._enter(state, reader)
        if lab.app or len(self.states) == 1:
            return
        reads = [read for read in (*state.reads, *state.tested.values()) if lab.is_own(read)]
        of_flows = [read for read in reads if read.request.url in lab.wanted]
        for read in dict.fromkeys([*spread(of_flows, MOST_RECHECKED), *spread(reads, MOST_RECHECKED)]):
            now = await reader.again(read)
            if now and not lab.same(read, now) and (control := await reader.again(read)) and lab.same(now, control):
                lab.job.warn(shared_state_warning(read.request.url))
                self._state = None
                return

    def _writes(self, record: Run, step: int) -> list[Exchange]:
        return [write for write in record.writes() if write.asked.step <= step]

    def _reads_in_state(self, record: Run, step: int, only_step: int | None = None) -> list[Exchange]:
        """The flow's reads in the state in which this step ends."""
        entries, changes = record.index()
        depth = sum(change.step <= step for change in changes)
        reads = (e.exchange for e in entries if e.role == "read" and e.state == depth and not e.shows_message)
        return [read for read in reads if only_step in (None, read.asked.step)]

    async def _see_whether_it_wrote(self, run: Run, record: Run) -> None:
        """A step that only seemed to read is a write, if it has changed a page that came before it."""
        reads, recorded = run.in_step(run.step), record.in_step(run.step)
        if reads and recorded and self._witness and (changed := await self._witness.changed(reads)):
            why = f"{changed.request.url} was different after {recorded[0].request.url}"
            self._lab.find(operations=[Operation(name=operation_of(recorded[0].request), does="write", why=why)])

    async def _study_writes(self, run: Run, record: Run, writes: list[Exchange]) -> None:
        lab, step, reader = self._lab, run.step, await run.reader()
        live_writes = run.writes()
        landing = await run.read_landing_again(reader, live_writes[-1]) if live_writes else []
        if known := self.states.get(name := record.state_after(step)):
            return await self._enter_again(known, reader)
        title = f"after step {writes[-1].asked.step} of {record.flow.name or 'the flow'}"
        state = self.states[name] = KnownState(lab, reader, title, (record.visit, step), self._state, writes)
        self._enter(state, reader)
        if landing and all(self._is_mostly_other(*pair) for pair in landing) and not await self._is_signed_in(state):
            self._state = None
            return
        for _, now in landing:
            await state.keep(now)
        state.note(self._reads_in_state(record, step))
        await self._repeat_other_reads(state, record, step)
        depth = len([*state.lineage()]) - 1
        await EffectSurvey(state, max(LEAST_REPEATED, self._pages * 4 // min(2**depth, 8))).run()
        for page in state.pages.values():
            self._explorer.take_page(page)

    def _is_mostly_other(self, before: Exchange, now: Exchange) -> bool:
        lab = self._lab
        return (
            now.status != before.status or lab.comparer.diff(lab.answer(before), lab.answer(now)).share > _MOSTLY_OTHER
        )

    async def _is_signed_in(self, state: KnownState) -> bool:
        """Whether the site takes the reader for the flow's visitor: their cookies change what it answers."""
        reads = [read for _, read in state.known_reads().values() if self._lab.is_own(read)]
        stranger = Reader(self._lab, [], [])
        for read in reads[-MOST_RECHECKED:]:
            own, other = await state.reader.again(read), await stranger.again(read)
            if own and (self._lab.same(own, read) or not other or not self._lab.same(own, other)):
                return True
        return False

    async def _repeat_other_reads(self, state: KnownState, record: Run, step: int) -> None:
        """Records here what the flow reads only in states that are not studied, or not yet."""
        lab, known = self._lab, state.known_reads()
        here = {lab.key(read.request) for read in self._reads_in_state(record, step)}
        reads = [e.exchange for e in record.index()[0] if e.role == "read" and lab.is_content(e.exchange)]
        unknown = {key: read for read in reads if (key := lab.key(read.request)) not in known and key not in here}
        for read in [*unknown.values()][: max(LEAST_REPEATED, self._pages)]:
            is_of_other_instance = read.asked.step > step and read.request.is_navigation and lab.drawn_values(read)
            if not is_of_other_instance and (now := await state.reader.again(read)):
                await state.keep(now)
        await read_without_history(state)

    async def _look_around(self, run: Run, steps_left: int) -> None:
        """Explores from the flow's screen, and tries its searches, sorts and filters."""
        state, here = self._state, page_address(run.screens[-1])
        if not state or not self._pages:
            return
        typed = [step.action.text for step in run.flow.steps[-2:] if isinstance(step.action, Fill | Type)]
        reads = [read for read in run.in_step(run.step) if read.request not in self._lab.unrepeatable]
        boxes = [box for text in typed for box in boxes_of_reads(reads, text.strip(), run.screens[run.step - 1])]
        if boxes:
            await self._query(boxes, [], self._pages // 2)
        if (state, here) in self._looked_at or not self._lab.policy.is_on_site(here):
            return
        self._explorer.take_screen(here, await survey(run.session), run.session.may_reopen(here))
        if (pages_left := self._pages - self._explorer.pages) > 0:
            await self.open_browser_beside(run)
            await self._explore(ceil(2 * pages_left / (steps_left + 2)))
        if self._state and (page := state.known_pages().get(here)):
            await self._query(boxes_of_forms(state, [page]), [here], self._pages // 8)
        self._looked_at.add((state, here))

    async def _query(self, boxes: list[SearchBox], urls: list[str], size: int) -> None:
        """Searches with these boxes, and sorts and filters these pages, in about `size` reads and a half."""
        if not (state := self._state) or not self._witness:
            return
        kept, searcher, pages = len(state.reads), Searcher(state), state.known_pages()
        await self._explorer.companions.fetch(state)
        boxes, self._explorer.search_boxes = [*self._explorer.search_boxes, *boxes], []
        await searcher.run(boxes, size * 3 // 4)
        await try_choices(state, [pages[url] for url in urls], size // 2, self._explorer.looks.is_safe)
        await self._referrers.run(state, [*searcher.result_pages[:MOST_RECHECKED], *urls], size // 4)
        await try_cookies(state)
        if len(state.reads) > kept and (changed := await self._witness.changed(state.reads[kept:])):
            state.forget([], kept)
            self._looked_at.update((state, url) for url in ("", *urls))
            await self._after_disturbing(Disturbed(state.reads[-1].request.url, changed.request.url))

    async def _explore(self, budget: int) -> bool:
        """Returns False if that broke off."""
        if not self._visitor or not self._state:
            return True
        try:
            await self._explorer.explore(self._visitor, budget, time.monotonic() + budget * self._seconds_a_page)
        except EnvError as error:
            await self._break_off(error)
            return False
        except Disturbed as disturbed:
            await self._after_disturbing(disturbed)
            return False
        if self._visitor.unwelcome:
            self._lab.job.warn("Exploring stopped early, because the site blocked several pages in a row.")
        return True

    async def _after_disturbing(self, disturbed: Disturbed) -> None:
        """Reading has changed the site. Only an app can be put back."""
        visits = [self._visitor.visit] if self._visitor else []
        await self._close_browser()
        if self._lab.app:
            raise disturbed
        self._lab.job.warn(
            f"{disturbed.changed} changed when {disturbed.cause} was read, so reading may change this site for its "
            "next visitor. Record with --app or --reset."
        )
        if self._state and len(self.states) == 1 and not self._lab.wanted:  # the flows will start from how it is now
            self._state.forget(visits)
            self._explorer.forget()
        else:
            self._state = None

    async def _open_browser(self, url: str, beside: Run | None) -> Visitor:
        job = self._lab.job
        state = self._state if beside else None
        visit = job.add_visit(f"exploring {state.title}", state.after) if state else job.add_visit(EXPLORING)
        origin, local, in_session = beside and await beside.session.page.evaluate(_STORAGE) or ("", [], [])
        storage = None
        if beside:
            items = [{"name": name, "value": value} for name, value in local]
            origins = [{"origin": origin, "localStorage": items}] if origin == origin_of(url) else []
            storage = StorageState(cookies=await beside.session.page.cookies(), origins=origins)
        session = await self._browser.enter_async_context(await job.open_for_exploring(visit, storage))
        if in_session:
            await session.page.run_first(_SET_SESSION_STORAGE % (json.dumps(origin), json.dumps(in_session)))
        self._visitor = Visitor(job, visit, session, self._lab.policy, beside.flow if beside else Flow(steps=()))
        await self._visitor.arrive(url)
        return self._visitor

    async def _break_off(self, error: Exception) -> None:
        """A page that hangs ends the explorer's visit, and not the recording."""
        where = self._visitor.url if self._visitor else ""
        self._lab.job.warn(f"Exploring broke off after {where or 'its start'}: {str(error).partition(' Reset')[0]}")
        self._restarts += bool(self._state and self._state.after)
        await self._close_browser()

    async def _close_browser(self) -> None:
        self.held_back |= self._visitor.held_back if self._visitor else set()
        self._visitor = None
        await self._browser.aclose()


def _can_be_studied(run: Run) -> bool:
    """Whether no message can be waiting for the next page: one has loaded since the write, or the app loads none."""
    writes, shown = run.writes(), run.shown_page(run.step)
    return not writes or not shown or not shown.asked.step or shown.asked.order >= writes[-1].asked.order
