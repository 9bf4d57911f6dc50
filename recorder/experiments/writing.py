"""The experiments that write. They run only on an app that can be put back, and each begins in its seed state."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from weblica.core.actions import Goto
from weblica.core.errors import EnvError
from weblica.core.exchange import Exchange
from weblica.http.findings import Join, Operation
from weblica.http.kinds import operation_of
from weblica.http.rules import endpoint
from weblica.recorder.drivers.flow import StepFailed
from weblica.recorder.experiments.free_text import FreeTextExperiment, MarkedFlow, response_template, searches
from weblica.recorder.experiments.run import Run
from weblica.recorder.experiments.trials import Trial, forked, paired
from weblica.recorder.experiments.variations import Variation, Variations
from weblica.recorder.explore.explorer import Writer
from weblica.recorder.lab.lab import Lab, spread
from weblica.recorder.lab.state import KnownState
from weblica.snapshots.format.entries import START

MOST_IDLE = 2
"""A list of variations is given up after this many in a row that wrote nothing."""
_ITEM_TURNS = 4
"""How many turns in a row go to the same write for other items, which tasks ask for most."""
_FIRST_SIGN_INS = 2
_JOIN_SAMPLE = 6
_MOST_COMPARED = 60


@dataclass
class _Queue:
    """Variations of one kind, of one flow."""

    flow: "_Flow"
    variations: Iterator[Variation]
    patience: float = MOST_IDLE
    idle: int = 0
    tried: int = 0


@dataclass
class _Flow:
    """A recorded flow, and what is known about it."""

    record: Run
    states: dict[int, KnownState]
    marked: MarkedFlow | None
    variations: Variations


class WriteExperiments:
    """Runs up to `count` variations of the flows, and begins none after `deadline`."""

    def __init__(self, lab: Lab, states: dict[str, KnownState], count: int, deadline: float) -> None:
        self._lab = lab
        self._states = states
        self._count = count
        self._deadline = deadline
        self._done = 0
        self._joined: set[str] = set()
        """The operations for which a join has held through the rest of the flow."""

    async def run(self, records: Sequence[Run], writers: Sequence[Writer]) -> None:
        flows = [await self._prepare(record) for record in records if START in self._states]
        siblings = [(flow, *each) for flow in flows for each in flow.variations.siblings()]
        # These come first, since a task that signs in from another page gets nowhere without them.
        sign_ins = [_Queue(flow, islice(each, _FIRST_SIGN_INS)) for flow, write, each in siblings if write.has_secret]
        await self._take_turns(sign_ins)
        for flow in flows:
            await self._take_turns([_Queue(flow, flow.variations.of_the_flow(), patience=float("inf"))])
        queues = [_Queue(flow, each) for flow, _, each in siblings]
        queues += [_Queue(flow, flow.variations.of_controls(writers), patience=4 * MOST_IDLE) for flow in flows]
        await self._take_turns(queues)

    async def _prepare(self, record: Run) -> _Flow:
        states: dict[int, KnownState] = {}
        for step in range(record.step + 1):
            if (state := self._states.get(record.state_after(step))) and state not in states.values():
                states[step] = state
        marked = None
        if time.monotonic() < self._deadline:
            try:
                marked = await FreeTextExperiment(record, states).run()
            except (StepFailed, EnvError) as error:
                self._lab.job.remarks.append(f"No other text could be tried. {error}")
        return _Flow(record, states, marked, Variations(record, states, marked))

    async def _take_turns(self, queues: Sequence[_Queue]) -> None:
        waiting = deque(queues)
        while waiting and self._done < self._count and time.monotonic() < self._deadline:
            queue = waiting.popleft()
            if variation := next(queue.variations, None):
                self._done += 1
                self._lab.job.progress(f"Experiment {self._done} of up to {self._count}: {variation.title}")
                queue.idle = 0 if await self._try(queue.flow, variation) else queue.idle + 1
                queue.tried += 1
                if queue.idle < queue.patience:
                    is_favoured = variation.is_other_item and queue.tried % _ITEM_TURNS
                    waiting.insert(0 if is_favoured else len(waiting), queue)

    async def _try(self, flow: _Flow, variation: Variation) -> bool:
        """Runs a variation and keeps what it shows. Returns whether it wrote."""
        try:
            async with forked(flow.record, variation.fork) as trial:
                is_done = await trial.take(variation.actions)
                last_step = trial.run.step
                joined = await self._joins(flow, variation, trial) if is_done and trial.writes else None
                if is_done and trial.writes and trial.run.step == last_step:
                    await trial.take(variation.then)
        except (StepFailed, EnvError) as error:
            self._lab.job.progress(f"That experiment broke off: {str(error).splitlines()[0]}")
            return False
        if is_done and variation.leaves_out and self._only_read(flow, variation.leaves_out, trial):
            return False
        if not trial.writes or trial.has_lost_news:
            return False
        last_step = self._drop_doubtful(flow.marked, trial, last_step if joined else trial.run.step)
        if any(write.asked.step <= last_step for write in trial.writes):
            visit = trial.keep(variation.title, flow.variations.state_at(variation.fork), last_step)
            if joined:
                why = "the same reads gave the same responses after both, and the rest of the flow went alike"
                self._lab.find(joins=[Join(visit=visit, same_as=joined.visit, why=why)])
        return True

    def _drop_doubtful(self, marked: MarkedFlow | None, trial: Trial, last_step: int) -> int:
        """Removes the responses of kinds that depend on a marker's very text. Returns the last step to keep."""
        markers = [marker.split()[0].encode() for marker in marked.markers.values()] if marked else []
        with_markers = [write for write in trial.writes if any(marker in write.request.body for marker in markers)]
        if not marked or not with_markers:
            return last_step

        trial_writes = trial.writes

        def is_true(exchange: Exchange) -> bool:
            is_search = exchange not in trial_writes and searches(trial.record, exchange.request)
            return not is_search and response_template(exchange.request) not in marked.doubtful

        first = with_markers[0].asked
        changes = [
            e.exchange for e in trial.run.index()[0] if e.changes_state and e.exchange.asked.order >= first.order
        ]
        trial.run.exchanges = [e for e in trial.run.exchanges if e.asked.order < first.order or is_true(e)]
        for step in (step for step in trial.nearby if step >= first.step):
            trial.nearby[step] = list(filter(is_true, trial.nearby[step]))
        return min([last_step, *(change.asked.step - 1 for change in changes if not is_true(change))])

    async def _joins(self, flow: _Flow, variation: Variation, trial: Trial) -> KnownState | None:
        """The flow's state, if the variation has come to it by a write that differs in nothing that matters."""
        lab, record, step = self._lab, flow.record, variation.stands_for
        if step is None or not (state := flow.states.get(step)):
            return None
        name = operation_of(trial.writes[0].request)
        theirs = next(write for write in record.writes() if write.asked.step == step)
        ours = trial.writes[0].request
        if endpoint(ours) != endpoint(theirs.request) or lab.key(ours) == lab.key(theirs.request):
            return None
        signs_in = lab.signs_in(trial.writes[0])
        if not await (self._shows_same_account if signs_in else self._shows_same_changes)(state, trial):
            return None
        if not (signs_in and name in self._joined) and not await self._goes_on_alike(record, step, trial):
            return None
        self._joined.add(name)
        return state

    async def _shows_same_account(self, state: KnownState, trial: Trial) -> bool:
        """Signing in changes every page, and was done with the flow's own password. So most of a sample will do."""
        sample = spread(self._changed_in(state), _JOIN_SAMPLE)
        return await self._count_same(sample, trial) > len(sample) / 2

    async def _shows_same_changes(self, state: KnownState, trial: Trial) -> bool:
        """Any other write may differ from the flow's in a single read, so all are compared."""
        lab, changed = self._lab, self._changed_in(state)
        seen = {**state.tested, **{lab.key(read.request): read for read in state.reads if lab.is_own(read)}}
        nearby = [read for read in trial.nearby.get(trial.run.step, ()) if lab.key(read.request) in seen]
        if not 0 < len(changed) <= _MOST_COMPARED or not all(lab.same(seen[lab.key(r.request)], r) for r in nearby):
            return False
        return await self._count_same(changed, trial) == len(changed)

    def _changed_in(self, state: KnownState) -> list[Exchange]:
        return [read for read in state.changed if self._lab.is_own(read) and not self._lab.drawn_values(read.request)]

    async def _count_same(self, reads: list[Exchange], trial: Trial) -> int:
        reader = await trial.run.reader()
        return len([read for read in reads if (now := await reader.again(read)) and self._lab.same(read, now)])

    async def _goes_on_alike(self, record: Run, step: int, trial: Trial) -> bool:
        """Plays the rest of the flow, since a choice may show only pages later."""
        if not await trial.run.attempt(Goto(url=record.screens[step])):
            return False
        began = trial.run.step
        for each in record.flow.steps[step:]:
            if not await trial.run.attempt(each.action):
                return False
        return self._alike(record, step, trial.run, began)

    def _alike(self, record: Run, after: int, run: Run, run_after: int) -> bool:
        """Whether the site answered the two runs alike, after these steps."""
        lab = self._lab
        sides = ((record, after), (run, run_after))
        theirs, ours = ([e for e in side.exchanges if e.asked.step > step and lab.is_own(e)] for side, step in sides)
        return all(other and lab.same(one, other) for one, other in paired(theirs, ours))

    def _only_read(self, flow: _Flow, step: int, trial: Trial) -> bool:
        """Finds that a step was no write, if it changed no read and the flow goes the same way without it."""
        record, state = flow.record, flow.states.get(step)
        writes = [write for write in record.writes() if write.asked.step == step]
        is_plain = all(write.status == 200 and not self._lab.has_secret(write) for write in writes)
        if not writes or not is_plain or not state or not state.tested or state.changed:
            return False
        if not self._alike(record, step, trial.run, step - 1):
            return False
        why = f"it changed none of {len(state.tested)} reads, and the flow went the same way without it"
        self._lab.find(operations=[Operation(name=operation_of(w.request), does="read", why=why) for w in writes])
        return True
