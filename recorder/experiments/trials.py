"""An experiment that writes: on a clean app, a flow is played up to a step, and then something else is done."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from weblica.core.actions import Action, Fill, Type
from weblica.core.exchange import Exchange, Request
from weblica.http.roles import last_push
from weblica.recorder.experiments.run import Run, unrecorded_run
from weblica.recorder.lab.lab import Lab
from weblica.recorder.lab.state import KnownState, fetch_assets, may_open, redirect_of

MOST_NEW_LINKS = 3
"""How many of the links that a write has brought onto the screen are followed."""


@dataclass
class Trial:
    """A run that has followed `record` as far as the step `fork`."""

    lab: Lab
    record: Run
    run: Run
    fork: int
    nearby: dict[int, list[Exchange]] = field(default_factory=dict)
    """By step, what was read beside the browser in the state that the step had led to."""
    _has_ended: bool = False
    """Whether such a read has changed what the browser would see next, as by using up a message."""

    @property
    def own(self) -> list[Exchange]:
        """What the browser exchanged after the fork."""
        return [each for each in self.run.exchanges if each.asked.step > self.fork or not self.fork]

    @property
    def writes(self) -> list[Exchange]:
        return [write for write in self.run.writes() if write.asked.step > self.fork]

    @property
    def has_lost_news(self) -> bool:
        """Whether its writes were told of on a stream from before the fork, which is not kept with it."""
        older = (each for each in self.run.exchanges if self.fork and each.asked.step <= self.fork)
        first = min((write.asked.step for write in self.writes), default=self.run.step)
        return any(last_push(stream, self.lab.read) >= first for stream in older)

    def reads_from(self, step: int) -> list[Exchange]:
        """What was read, by the browser or beside it, after the first write from this step on."""
        writes = self.writes
        if not (first := next((write.asked for write in writes if write.asked.step >= step), None)):
            return []
        by_browser = [each for each in self.own if each.asked.order > first.order and each not in writes]
        return by_browser + [read for at, reads in self.nearby.items() if at >= first.step for read in reads]

    async def take(self, actions: Sequence[Action], also_read: Sequence[Request] = ()) -> bool:
        """Acts until something fails, and returns whether nothing did. After each write, it reads what is near."""
        for action in actions:
            if self._has_ended:
                return False
            is_done = await self.run.attempt(action)
            if (writes := self.writes) and writes[-1].asked.step == self.run.step:
                await self._read_nearby(writes[-1], also_read)
            if not is_done:
                return False
        return True

    def keep(self, title: str, known: KnownState, last_step: int | None = None) -> int:
        """Adds the run to the snapshot, up to `last_step`. Returns its visit."""
        lab, job = self.lab, self.lab.job
        last_step = self.run.step if last_step is None else last_step
        known_reads = known.known_reads()
        first_change = min(
            e.exchange.asked.order for e in self.run.index()[0] if e.changes_state and e.exchange in self.own
        )
        kept = [each for each in self.own if each.asked.step <= last_step]
        kept = [each for each in kept if each.asked.order >= first_change or lab.key(each.request) not in known_reads]
        visit = job.add_visit(title, (self.record.visit, self.fork) if self.fork else None)
        lab.store(visit, kept)
        for step, reads in self.nearby.items():
            if reads and step <= last_step:
                lab.store(lab.add_reading_visit(f"reading after {title}", (visit, step)), reads)
        return visit

    async def _read_nearby(self, write: Exchange, also_read: Sequence[Request]) -> None:
        lab, run = self.lab, self.run
        reader = await run.reader()
        reads = [now for _, now in await run.read_landing_again(reader, write)]
        with_message = await run.take_waiting_message(reader, write)
        self._has_ended = bool(with_message)
        urls = [lab.site, run.screens[-2], *self._new_links()[:MOST_NEW_LINKS]]
        waiting = [*(reader.page_request(url.partition("#")[0]) for url in urls), *also_read]
        asked = {lab.key(read.request) for read in reads}
        while waiting:
            request = waiting.pop(0)
            if lab.key(request) in asked or (request.is_navigation and not await may_open(lab, request.url)):
                continue
            asked.add(lab.key(request))
            if read := await reader.fetch(request):
                reads.append(read)
                waiting += map(reader.page_request, self._leads_on(read))
        if reads and (now := await reader.again(reads[0])) and await reader.has_changed(reads[0], now):
            reads, self._has_ended = [], True  # one of them has written
        pages = filter(None, map(lab.page, reads))
        reads += [asset for page in pages for asset in await fetch_assets(lab, reader, page)]
        self.nearby[run.step] = [with_message, *reads] if with_message else reads
        await run.renew_tokens(reader)

    def _leads_on(self, read: Exchange) -> list[str]:
        """Where a read redirects, or where its links lead that are named by a text which the trial has typed."""
        if target := redirect_of(read):
            return [target]
        actions = (step.action for step in self.run.flow.steps[self.fork :])
        typed = {action.text.strip() for action in actions if isinstance(action, Fill | Type)}
        page = self.lab.page(read) if typed else None
        return [link.url for link in page.links if link.name in typed][:MOST_NEW_LINKS] if page else []

    def _new_links(self) -> list[str]:
        shown = (self.run.shown_page(step) for step in (self.run.step - 1, self.run.step))
        before, after = (self.lab.page(each) if each else None for each in shown)
        old = {link.url for link in before.links} if before else set()
        return [link.url for link in after.links if link.url not in old] if after else []


@asynccontextmanager
async def forked(record: Run, step: int) -> AsyncIterator[Trial]:
    """A trial on a clean app, which has played the flow of `record` up to this step. Raises StepFailed."""
    lab = record.lab
    assert lab.app
    prefix = record.flow.model_copy(update={"steps": record.flow.steps[:step]})
    async with unrecorded_run(lab, record.visit, prefix) as run:
        await lab.app.clean()
        async for _ in run.play(prefix):
            pass
        yield Trial(lab, record, run, step)


def paired(
    ours: Sequence[Exchange], theirs: Sequence[Exchange], respell: Callable[[str], str] = str
) -> Iterator[tuple[Exchange, Exchange | None]]:
    """Each of our exchanges with the one of theirs that was the same request, for the same time in a row."""

    def numbered(
        exchanges: Sequence[Exchange], spell: Callable[[str], str]
    ) -> Iterator[tuple[tuple[str, int], Exchange]]:
        seen: Counter[str] = Counter()
        for exchange in exchanges:
            name = f"{exchange.request.method} {_without_ids(spell(exchange.request.url))}"
            seen[name] += 1
            yield (name, seen[name]), exchange

    counterparts = dict(numbered(theirs, str))
    return ((exchange, counterparts.get(place)) for place, exchange in numbered(ours, respell))


def _without_ids(url: str) -> str:
    """The address without the tokens and times by which two instances differ."""
    return re.sub(r"\b(?=[a-z_-]*\d)[\w-]{10,}", "*", url.replace("%20", "+"), flags=re.IGNORECASE)
