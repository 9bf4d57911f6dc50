"""Studies the site in each state that the flows lead through, by reading alone."""

from collections.abc import Sequence

from weblica.core.errors import EnvError
from weblica.core.exchange import Exchange
from weblica.env.web.miss_log import LoggedMiss
from weblica.recorder.experiments.budget import Budget
from weblica.recorder.experiments.run import Run
from weblica.recorder.experiments.shared_state import shared_state_warning
from weblica.recorder.experiments.surroundings import Surroundings
from weblica.recorder.explore.browser import ExplorerBrowser
from weblica.recorder.explore.explorer import Explorer
from weblica.recorder.lab.lab import Lab, spread
from weblica.recorder.lab.reader import Reader
from weblica.recorder.lab.state import KnownState
from weblica.recorder.reading.effects import EffectSurvey
from weblica.recorder.reading.traces import Disturbed, Referrers, read_without_history
from weblica.snapshots.format.entries import START

MOST_RECHECKED = 10
_MOSTLY_OTHER = 0.5
"""The share of a page that must differ for it to be another page."""


class Study:
    """Explores from the start, and then goes along with each flow.

    With an app, it raises Disturbed when its reading has changed the site, and may be led the same way on a clean one.
    """

    def __init__(self, lab: Lab, explorer: Explorer, budget: Budget) -> None:
        self._lab = lab
        self._explorer = explorer
        self._budget = budget
        self._referrers = Referrers()
        self.browser = ExplorerBrowser(lab)
        self.states: dict[str, KnownState] = {}
        """By name."""
        self.here: Surroundings | None = None
        """The state that the site is in. None while it cannot be studied."""

    async def leave(self) -> None:
        """Stops studying, until a flow begins."""
        self.here = None
        await self.browser.close()

    async def explore_start(self, url: str, misses: Sequence[LoggedMiss], also: Sequence[str]) -> None:
        """Explores as a visitor who has done nothing. It `also` starts from these pages."""
        while not self.browser.has_given_up:
            try:
                if await self._explore_start_once(url, misses, also):
                    return
            except EnvError as error:
                await self.browser.break_off(error)
            except Disturbed as disturbed:
                if self._lab.app:
                    raise
                # The flows will begin from how the site is now, so what came before the change is taken back.
                self.states[START].forget([self.browser.visitor.visit] if self.browser.visitor else [])
                self._explorer.forget()
                await self.browser.fail(_disturbed_warning(disturbed))

    async def follow(self, run: Run, record: Run, steps_left: int, is_last: bool) -> None:
        """Studies what the latest step of `run` has led to. `record` is the run of that flow which the snapshot has."""
        lab, requests_before = self._lab, self._lab.client.sent
        lab.wanted.update(exchange.request.url for exchange in record.exchanges)
        self._explorer.companions.learn(record.exchanges)
        try:
            if not run.step:
                await self._begin(run, record)
            if self.here and await self._keep_up(self.here, run, record, is_last) and self.here:
                if self._budget.pages or lab.app:
                    await self.here.witness.add(run.in_step(run.step))
                if self._budget.pages:
                    await self.here.look_around(run, steps_left)
        except Disturbed as disturbed:
            if lab.app:
                raise
            later = f"The screens of {run.flow.name or 'the flow'} after step {run.step} may show that change."
            lab.job.warn(f"{_disturbed_warning(disturbed)} {later}")
            await self.leave()
        if not is_last and lab.client.sent > requests_before:
            await run.renew_tokens(await run.reader())

    async def _explore_start_once(self, url: str, misses: Sequence[LoggedMiss], also: Sequence[str]) -> bool:
        lab = self._lab
        visitor = await self.browser.open_afresh(url)
        lab.policy.settle_at(visitor.url)
        reader = Reader(lab, await visitor.session.page.cookies(), visitor.exchanges)
        here = self._enter(self.states.setdefault(START, KnownState(lab, reader)), reader)
        if self._budget.pages:
            await here.witness.add(visitor.exchanges)
        for start in url, *also:
            self._explorer.start_at(start)
        await here.remake(misses)
        if not here.state.is_queried and not await here.explore(self._budget.start_pages - self._explorer.pages):
            return False
        if self._budget.pages:
            await here.query_all(also)
        return True

    def _enter(self, state: KnownState, reader: Reader) -> Surroundings:
        state.reader = reader
        self.here = Surroundings(state, self._explorer, self.browser, self._referrers, self._budget)
        return self.here

    async def _begin(self, run: Run, record: Run) -> None:
        """Takes up a flow at its start."""
        is_still_there = self.here and not self.here.state.after and self.browser.visitor
        if not is_still_there:
            await self.leave()
            reader = await run.reader()
            await self._enter_again(self.states.setdefault(START, KnownState(self._lab, reader)), reader)
        if self.here and self._lab.app:
            await self.here.witness.add(run.in_step(0))
            await self._repeat_other_reads(self.here, record, 0)

    async def _enter_again(self, state: KnownState, reader: Reader) -> None:
        """Comes to a state that an earlier visitor may have been in, and sees whether they have changed the site."""
        lab = self._lab
        self._enter(state, reader)
        if lab.app or len(self.states) == 1:
            return
        reads = [read for read in (*state.reads, *state.tested.values()) if lab.is_own(read)]
        of_flows = [read for read in reads if read.request.url in lab.wanted]
        for read in dict.fromkeys([*spread(of_flows, MOST_RECHECKED), *spread(reads, MOST_RECHECKED)]):
            if (now := await reader.again(read)) and await reader.has_changed(read, now):
                lab.job.warn(shared_state_warning(read.request.url))
                return await self.leave()

    async def _keep_up(self, here: Surroundings, run: Run, record: Run, is_last: bool) -> bool:
        """Moves on to the state that the flow has come to. Returns False if that cannot be studied yet."""
        step = run.step
        if step and len(_writes(record, step)) == len(here.state.writes):
            await self._see_whether_it_wrote(here, run, record)
        if len(writes := _writes(record, step)) == len(here.state.writes):
            here.state.note(read for read in _reads_in_state(record, step) if read.asked.step == step)
            return True
        if not is_last and _may_have_a_message_waiting(run):
            return False
        await self.browser.close()
        await self._study_writes(here.state, run, record, writes, is_last)
        return True

    async def _see_whether_it_wrote(self, here: Surroundings, run: Run, record: Run) -> None:
        """A step that only seemed to read is a write, if it has changed a page that came before it."""
        reads, recorded = run.in_step(run.step), record.in_step(run.step)
        changed = await here.witness.changed(reads) if reads and recorded else None
        if changed and not here.witness.blame(recorded[0], changed):
            raise Disturbed(recorded[0].request.url, changed.request.url)

    async def _study_writes(
        self, before: KnownState, run: Run, record: Run, writes: list[Exchange], is_last: bool
    ) -> None:
        lab, step, reader = self._lab, run.step, await run.reader()
        live_writes = run.writes()
        landing = await run.read_landing_again(reader, live_writes[-1]) if live_writes else []
        if known := self.states.get(name := record.state_after(step)):
            return await self._enter_again(known, reader)
        with_message = await run.take_waiting_message(reader, live_writes[-1]) if live_writes else None
        if with_message:
            return await self._end_at_message(run, record, with_message, is_last)
        title = f"after step {writes[-1].asked.step} of {record.flow.name or 'the flow'}"
        state = self.states[name] = KnownState(lab, reader, title, (record.visit, step), before, writes)
        here = self._enter(state, reader)
        if landing and all(self._is_mostly_other(*pair) for pair in landing) and not await self._is_signed_in(state):
            return await self.leave()
        try:
            await self._repeat_reads(here, [now for _, now in landing], record, step)
        except Disturbed:
            state.forget([])
            if lab.app:
                del self.states[name]
            raise
        for page in list(state.pages.values()):
            self._explorer.take_page(page)

    async def _end_at_message(self, run: Run, record: Run, page: Exchange, is_last: bool) -> None:
        """Keeps the page that has used up a write's message. The flow is then no longer as the site would have it."""
        lab, name = self._lab, run.flow.name or "the flow"
        lab.store(
            lab.add_reading_visit(f"the message after step {run.step} of {name}", (record.visit, run.step)), [page]
        )
        if not lab.app and not is_last:
            lab.job.warn(
                f"Reading used up the message that step {run.step} of {name} left. Record with --app or --reset."
            )
        await self.leave()

    async def _repeat_reads(self, here: Surroundings, landing: list[Exchange], record: Run, step: int) -> None:
        state = here.state
        if self._budget.pages or self._lab.app:
            await here.witness.add(landing)
        for read in landing:
            await state.keep(read)
        state.note(_reads_in_state(record, step))
        await self._repeat_other_reads(here, record, step)
        repeats = self._budget.repeats(len([*state.lineage()]) - 2)
        await EffectSurvey(state, here.witness, repeats, self._budget.spare_seconds).run()

    def _is_mostly_other(self, before: Exchange, now: Exchange) -> bool:
        lab = self._lab
        return (
            now.status != before.status or lab.comparer.diff(lab.answer(before), lab.answer(now)).share > _MOSTLY_OTHER
        )

    async def _is_signed_in(self, state: KnownState) -> bool:
        """Whether the site takes the reader for the flow's visitor, and not for a stranger."""
        reads = [read for _, read in state.known_reads().values() if self._lab.is_own(read)]
        stranger = Reader(self._lab, [], [])
        for read in reads[-MOST_RECHECKED:]:
            own, other = await state.reader.again(read), await stranger.again(read)
            if own and (self._lab.same(own, read) or not other or not self._lab.same(own, other)):
                return True
        return False

    async def _repeat_other_reads(self, here: Surroundings, record: Run, step: int) -> None:
        """Records here what the flow reads only in states that are not studied, or not yet."""
        lab, state, known = self._lab, here.state, here.state.known_reads()
        in_state = {lab.key(read.request) for read in _reads_in_state(record, step)}
        reads = [e.exchange for e in record.index()[0] if e.role == "read" and lab.is_content(e.exchange)]
        unknown = {key: read for read in reads if (key := lab.key(read.request)) not in known and key not in in_state}
        for read in [*unknown.values()][: self._budget.repeats(1)]:
            is_of_other_instance = read.asked.step > step and lab.drawn_values(read.request)
            if not is_of_other_instance and (now := await state.reader.again(read)):
                if read.asked.step > step:  # which the flow has not made yet, and so may yet write
                    await here.witness.check([now], now.request.url)
                await state.keep(now)
        await read_without_history(state)


def _writes(record: Run, step: int) -> list[Exchange]:
    return [write for write in record.writes() if write.asked.step <= step]


def _reads_in_state(record: Run, step: int) -> list[Exchange]:
    """A flow's reads in the state in which this step ends."""
    entries, changes = record.index()
    depth = sum(change.step <= step for change in changes)
    return [e.exchange for e in entries if e.role == "read" and e.state == depth and not e.shows_message]


def _may_have_a_message_waiting(run: Run) -> bool:
    """Whether no page has loaded since the latest write, though the site loads pages."""
    writes, shown = run.writes(), run.shown_page(run.step)
    return bool(writes and shown and shown.asked.step and shown.asked.order < writes[-1].asked.order)


def _disturbed_warning(disturbed: Disturbed) -> str:
    return (
        f"{disturbed.changed} changed when {disturbed.cause} was read, so reading may change this site for its next "
        "visitor. Record with --app or --reset."
    )
