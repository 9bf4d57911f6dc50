"""One visitor's way through the live site, step by step, with all that their browser exchanged."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from weblica.cache.guards.writes import ReadLog
from weblica.core.actions import Action
from weblica.core.exchange import Exchange, Request
from weblica.core.flow import Flow, Step
from weblica.env.session import Session, StepResult
from weblica.http.findings import Operation
from weblica.http.kinds import kind_of, operation_of
from weblica.http.roles import SAFE_METHODS
from weblica.http.rules import NEVER_MATTERS, Rule, endpoint
from weblica.recorder.drivers.flow import play
from weblica.recorder.experiments.tokens import is_given_token
from weblica.recorder.lab.lab import Lab
from weblica.recorder.lab.reader import Reader
from weblica.snapshots.format.entries import START, Change, Entry, visit_entries
from weblica.snapshots.format.spool import Spool, Tail

_TRIES = 3
_RETRY_S = 0.1
_SET_HIDDEN = """values => {
  for (const field of document.querySelectorAll("input[type=hidden]")) {
    if (values[field.name]?.[0] === field.value) field.value = values[field.name][1];
  }
}"""


class Run:
    """Follows a session that records into `spool`. It has the seed and the clock of the snapshot's `visit`."""

    def __init__(self, lab: Lab, session: Session, spool: Spool, visit: int, flow: Flow) -> None:
        self.lab = lab
        self.session = session
        self.visit = visit
        self.flow = flow.model_copy(update={"steps": ()})
        """What has been done so far."""
        self.exchanges: list[Exchange] = []
        self.screens: list[str] = []
        """The address after each step. Step 0 is the start."""
        self._tail = Tail(spool)
        self._log = ReadLog(spool.folder)
        self._index: tuple[list[Entry], list[Change]] = [], []
        self._indexed = 0, lab.rules
        """The number of exchanges, and the rules, for which that was made."""

    @property
    def step(self) -> int:
        return len(self.flow.steps)

    async def play(self, flow: Flow) -> AsyncIterator[StepResult]:
        """Plays a flow from its start. Raises StepFailed."""
        async for result in play(self.session, flow):
            await self._note(flow.steps[: len(self.screens)], result)
            yield result

    async def attempt(self, action: Action) -> bool:
        """Takes one more step, and returns whether that could be done."""
        for _ in range(_TRIES):
            if not (result := await self.session.do(action, self.step + 1)).retry:
                break
            await asyncio.sleep(_RETRY_S)
        await self._note((*self.flow.steps, Step(action=action)), result)
        return not result.error

    def collect(self) -> None:
        """Takes up the exchanges that have ended. A stream ends when the session closes."""
        new = [exchange for exchange in self._tail.read_new() if exchange.visit == self.visit]
        self.exchanges = sorted([*self.exchanges, *new], key=lambda exchange: exchange.asked.order)
        reads = self._log.names()
        self.lab.unrepeatable.update(each.request for each in new if ReadLog.name(each) not in reads)

    def in_step(self, step: int) -> list[Exchange]:
        """The site's own responses in a step, without assets and streams."""
        return [each for each in self.exchanges if each.asked.step == step and self.lab.is_own(each)]

    def index(self) -> tuple[list[Entry], list[Change]]:
        """The entries and the changes of state that replay will make of the run, by what is known now."""
        lab, started = self.lab, self.session.config.channel.clock
        if self._indexed != (len(self.exchanges), lab.rules):
            self._indexed = len(self.exchanges), lab.rules
            self._index = visit_entries(self.exchanges, lab.rules, lab.site, started, lab.read)
        return self._index

    def writes(self) -> list[Exchange]:
        return [entry.exchange for entry in self.index()[0] if entry.role == "write"]

    def state_after(self, step: int) -> str:
        return next((change.state for change in self.index()[1][::-1] if change.step <= step), START)

    def shown_page(self, step: int) -> Exchange | None:
        """The latest page that had loaded when this step ended."""
        pages = (e for e in self.exchanges[::-1] if e.asked.step <= step and e.request.is_navigation)
        return next((e for e in pages if e.status == 200 and self.lab.is_own(e)), None)

    def landed(self, write: Exchange) -> list[Exchange]:
        """What the page read after this write."""
        later = (entry for entry in self.index()[0] if entry.exchange.asked.order > write.asked.order)
        return [e.exchange for e in later if e.role == "read" and self.lab.is_own(e.exchange)]

    async def reader(self) -> Reader:
        return Reader(self.lab, await self.session.page.cookies(), self.exchanges)

    async def read_landing_again(self, reader: Reader, write: Exchange) -> list[tuple[Exchange, Exchange]]:
        """Repeats what was read after a write. If that now shows something else, the write had left a message."""
        lab, pairs, showing = self.lab, [], []
        landed = {lab.key(read.request): read for read in self.landed(write)[::-1] if read.status == 200}
        for read in landed.values():
            if not (now := await reader.again(read)):
                continue
            pairs.append((read, now))
            # What the page has sent since, such as an autosave, may be why it differs.
            if not self._sent_data_after(read) and await reader.has_changed(read, now):
                showing.append(read.request)
        if showing:
            self._find_message(write, showing)
        return pairs

    async def take_waiting_message(self, reader: Reader, write: Exchange) -> Exchange | None:
        """If no page has loaded since the write, reads one. Returns it if it had a message, which is then used up."""
        shown = self.shown_page(self.step)
        if not shown or shown.asked.order >= write.asked.order or not (first := await reader.again(shown)):
            return None
        if not (second := await reader.again(shown)) or not await reader.has_changed(first, second):
            return None
        self._find_message(write, [first.request])
        return first

    def _find_message(self, write: Exchange, showing: list[Request]) -> None:
        name = operation_of(write.request)
        if all((found.name, found.does) != (name, "message") for found in self.lab.findings.operations):
            kinds = () if any(request.is_navigation for request in showing) else tuple(map(kind_of, showing))
            why = f"{showing[0].url} was different the first time that it was read afterwards"
            self.lab.find(operations=[Operation(name=name, does="message", shown_by=kinds, why=why)])

    async def renew_tokens(self, reader: Reader) -> None:
        """Gives the forms on the screen fresh tokens, since other reads in its session may have used up theirs."""
        shown = self.shown_page(self.step)
        page = self.lab.page(shown) if shown else None
        if not shown or not page or not any(form.hidden for form in page.forms if form.method == "POST"):
            return
        fresh = self.lab.page(now) if (now := await reader.again(shown)) else None
        values, rules = {}, []
        for old, new in zip(page.forms, fresh.forms if fresh else (), strict=False):
            for name in old.hidden.keys() & new.hidden.keys() if old.action == new.action else ():
                if old.method == "POST" and is_given_token(f"form.{name}", old.hidden[name], new.hidden[name]):
                    values[name] = old.hidden[name], new.hidden[name]
                    why = "the site gives another each time that the form is read"
                    where = endpoint(replace(shown.request, method="POST", url=old.action))
                    rules.append(Rule(endpoint=where, field=f"form.{name}", treat="token", why=why))
        if values:
            await self.session.page.call(_SET_HIDDEN, values)
            self.lab.find(rule for rule in rules if not NEVER_MATTERS.fullmatch(rule.field or ""))

    def _sent_data_after(self, read: Exchange) -> bool:
        """Whether the page has since sent the site anything but a GET, whatever role that has."""
        later = (each for each in self.exchanges if each.asked.order > read.asked.order and self.lab.is_own(each))
        return any(each.request.method not in SAFE_METHODS for each in later)

    async def _note(self, steps: Sequence[Step], result: StepResult) -> None:
        self.flow = self.flow.model_copy(update={"steps": tuple(steps)})
        self.screens.append(result.observation.url)
        self.collect()
        for name in self.lab.history_cookies:
            await self.session.page.drop_cookie(name)


@asynccontextmanager
async def unrecorded_run(lab: Lab, visit: int, flow: Flow) -> AsyncIterator[Run]:
    """A run on the app as it is now, of which nothing is in the snapshot. It has not begun."""
    spool = lab.job.spool.side_spool()
    ReadLog(spool.folder).clear()
    config = replace(lab.job.config_of(visit), screenshots=False).with_channel(spool=spool.folder.absolute())
    async with await Session.open(config) as session:
        session.hurry()
        session.limit_writes("own")
        run = Run(lab, session, spool, visit, flow)
        yield run
    run.collect()
