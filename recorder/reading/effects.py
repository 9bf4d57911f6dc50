"""Finds out what the writes that led to a state have changed, by repeating the reads of the states before it."""

import heapq
import itertools
import re
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeGuard
from urllib.parse import urlsplit

from weblica.core.exchange import Exchange, header
from weblica.core.urls import without_origin
from weblica.http.fields import request_fields
from weblica.http.findings import Edit, Effect, edited
from weblica.http.kinds import kind_of
from weblica.http.spellings import to_bytes
from weblica.http.texts import is_marked
from weblica.recorder.lab.chances import chances
from weblica.recorder.lab.lab import spread
from weblica.recorder.lab.state import KnownState, redirect_of
from weblica.recorder.reading.traces import Witness

LEAST_SAMPLE = 6
"""The sample of a kind has this many reads, and a tenth of the rest."""
MOST_EDITS_TRIED = 4
_TOLD_EVERY = 25

SAME: Edit = ()


@dataclass
class _Group:
    """The reads of one kind that were last recorded in one state."""

    base: KnownState
    kind: str
    reads: list[Exchange] = field(default_factory=list)
    suspects: dict[Exchange, None] = field(default_factory=dict)
    """Those that have to do with what was written. Nothing is inferred about them."""
    results: dict[Exchange, tuple[Exchange, Edit | None]] = field(default_factory=dict)
    """For each read that was repeated, the new response and the edit that leads to it, if any does."""

    @cached_property
    def sample(self) -> list[Exchange]:
        others = [read for read in self.reads if read not in self.suspects]
        return spread(others, LEAST_SAMPLE + len(others) // 10)

    @property
    def is_unanimous(self) -> bool:
        """Whether the whole sample has been repeated, and all but the suspects have shown one edit or none."""
        edits = {edit for read, (_, edit) in self.results.items() if read not in self.suspects}
        return len(edits) == 1 and None not in edits and all(read in self.results for read in self.sample)


class EffectSurvey:
    """Repeats reads in a state, the likeliest first. Each is then recorded there, covered by an effect, or left a miss.

    It repeats `budget` of them. For `spare_s` seconds more it goes on, until that many have to be recorded.
    """

    def __init__(self, state: KnownState, witness: Witness, budget: int, spare_s: float) -> None:
        self._witness = witness
        self._state = state
        self._lab = state.lab
        self._budget = budget
        self._spare_s = spare_s
        self._repeated = self._to_record = 0
        self._edits: Counter[Edit] = Counter()
        """How many responses each edit explains. The first is the one that it was learned from."""
        self._sources: set[Exchange] = set()

    async def run(self) -> None:
        """Raises Disturbed, before anything is concluded."""
        self._lab.job.progress(f"Seeing what has changed {self._state.title}")
        groups = self._groups()
        await self._repeat_likeliest(groups)
        if tested := list(self._state.tested.values()):
            await self._witness.check(tested, f"one of {len(tested)} known addresses")
        covered: dict[tuple[KnownState, Edit], list[Exchange]] = defaultdict(list)
        for group in groups:
            for read, edit in (await self._conclude(group)).items():
                covered[group.base, edit].append(read)
                self._state.covered.add(read.request.url)
        self._lab.find(effects=[self._effect(base, edit, reads) for (base, edit), reads in covered.items()])

    def _groups(self) -> list[_Group]:
        groups: dict[tuple[KnownState, str], _Group] = {}
        for base, read in self._state.known_reads().values():
            if base is not self._state:
                kind = kind_of(read.request)
                groups.setdefault((base, kind), _Group(base, kind)).reads.append(read)
        for group in groups.values():
            group.suspects = dict.fromkeys(self._suspects(group.reads) if len(group.reads) > LEAST_SAMPLE else ())
        return list(groups.values())

    async def _repeat_likeliest(self, groups: list[_Group]) -> None:
        """A kind's sample stands for all its reads. If it is not unanimous, each of the others waits for its own turn."""
        worth = self._worth([read for group in groups for read in group.reads])
        waiting: list[tuple[bool, float, int, _Group, list[Exchange]]] = []
        numbers = itertools.count()

        def offer(group: _Group, reads: list[Exchange], gain: float) -> None:
            has_ids = bool(self._lab.drawn_values(reads[0].request))  # which the other reads must have shown first
            heapq.heappush(waiting, (has_ids, -gain / len(reads), next(numbers), group, reads))

        for group in groups:
            offer(
                group,
                [*itertools.islice(group.suspects, LEAST_SAMPLE), *group.sample],
                sum(map(worth.__getitem__, group.reads)),
            )
            for read in group.reads:
                offer(group, [read], worth[read])
        while waiting and not self._is_spent:
            *_, group, reads = heapq.heappop(waiting)
            if len(reads) > 1 or reads[0] in group.suspects or not group.is_unanimous:
                await self._repeat(group, reads)

    def _worth(self, reads: list[Exchange]) -> dict[Exchange, float]:
        """How likely each read is. The flows' own come first, and those to which no link leads share one move."""
        pages, wanted = self._state.known_pages(), self._lab.wanted
        likely = chances(dict(pages), {*self._state.pages, *(url for url in wanted if url in pages)})
        worth = {}
        for read in reads:
            page = read.request.url if read.request.is_navigation else header(read.request.headers, "referer")
            worth[read] = likely.get(page, 0) + (read.request.url in wanted)
        unlinked = [read for read in reads if not worth[read]]
        return worth | {read: 1 / len(unlinked) for read in unlinked}

    def _suspects(self, reads: list[Exchange]) -> list[Exchange]:
        """The reads that name a value of a write, or whose response names a page that a write was made on or led to.

        What all the reads have alike tells nothing. A search may show any content, so no sample speaks for one.
        """
        writes = self._state.writes
        is_search = any(is_marked(value) for _, value in request_fields(reads[0].request))
        if is_search and not all(map(self._lab.signs_in, writes)):
            return reads
        addresses = {url for write in writes for url in (header(write.request.headers, "referer"), redirect_of(write))}
        paths = {to_bytes(without_origin(url) + '"') for url in addresses if url}
        written = {word for write in writes for _, word in _words(write)}
        written |= {word for url in addresses for word in _WORD.findall(urlsplit(url).path.lower())}
        signs: list[set[object]] = [
            {(name, word) for name, word in _words(read) if word in written}
            | {path for path in paths if path in self._lab.read(read.body)}
            for read in reads
        ]
        of_all = set.intersection(*signs)
        return [read for read, own in zip(reads, signs, strict=True) if own - of_all]

    async def _repeat(self, group: _Group, reads: Sequence[Exchange]) -> None:
        for read in reads:
            if read in group.results or self._is_spent or not self._is_of_this_instance(read):
                continue
            self._repeated += 1
            if not self._repeated % _TOLD_EVERY:
                self._lab.job.progress(f"Seeing what has changed {self._state.title}: {read.request.url}")
            began = time.monotonic()
            if now := await self._state.reader.again(read):
                if now.status == 200 != read.status:  # it has never been read, as one behind a sign-in
                    await self._witness.check([now], now.request.url)
                self._state.tested[self._lab.key(read.request)] = now
                group.results[read] = now, (edit := self._edit(read, now))
                self._to_record += 0 if self._is_proven(edit) else 1
                if edit != SAME:
                    self._state.changed.append(now)
            if self._repeated > self._budget:
                self._spare_s -= time.monotonic() - began

    @property
    def _is_spent(self) -> bool:
        return self._to_record >= self._budget or (self._repeated >= self._budget and self._spare_s <= 0)

    def _is_of_this_instance(self, read: Exchange) -> bool:
        if not (values := self._lab.drawn_values(read.request)):
            return True
        seen = [*self._state.tested.values(), *(each for each in self._state.reads if each.visit == self._state.visit)]
        return all(any(to_bytes(v) in self._lab.read(each.body) for each in seen) for v in values)

    def _edit(self, read: Exchange, now: Exchange) -> Edit | None:
        comparer = self._lab.comparer
        before, after = self._lab.answer(read), self._lab.answer(now)
        if comparer.same(before, after):
            return SAME
        fitting = [edit for edit, _ in self._edits.most_common() if edited(before.body, edit) is not None]
        edit = next((edit for edit in fitting[:MOST_EDITS_TRIED] if comparer.explains(edit, before, after)), None)
        if not edit and (edit := comparer.edit_between(before, after)):
            self._sources.add(now)  # kept, so that redaction sees whatever the edit holds
        if edit:
            self._edits[edit] += 1
        return edit

    async def _conclude(self, group: _Group) -> dict[Exchange, Edit]:
        """The edit for each read that one holds for. The other responses are stored."""
        edits = {}
        for read, (now, edit) in group.results.items():
            if self._is_proven(edit) and now not in self._sources:
                edits[read] = edit
            else:
                await self._state.keep(now)
        if group.is_unanimous and self._is_proven(common := group.results[group.sample[0]][1]):
            unread = (read for read in group.reads if read not in group.results and read not in group.suspects)
            edits |= {read: common for read in unread if not self._lab.drawn_values(read.request)}
        # An effect names reads by their addresses, which reads with different bodies or headers may share.
        outcomes = defaultdict(set)
        for read in (read for read in group.reads if read in edits or read not in group.results):
            outcomes[read.request.url].add(edits.get(read))
        return {read: edit for read, edit in edits.items() if len(outcomes[read.request.url]) == 1}

    def _is_proven(self, edit: Edit | None) -> TypeGuard[Edit]:
        """Whether the edit has held on a page that it was not learned from."""
        return edit == SAME or (edit is not None and self._edits[edit] > 1)

    def _effect(self, base: KnownState, edit: Edit, reads: list[Exchange]) -> Effect:
        tested = sum(self._lab.key(read.request) in self._state.tested for read in reads)
        outcome = f"showed the edit, which fits {self._edits[edit]} responses" if edit else "was unchanged"
        return Effect(
            visit=self._state.visit,
            since=base.visit if base.after else None,
            kinds=tuple(dict.fromkeys(kind_of(read.request) for read in reads)),
            only=tuple(dict.fromkeys(read.request.url for read in reads)),
            edit=edit,
            why=f"{self._state.title}, each read that was repeated ({tested} of {len(reads)}) {outcome}",
        )


_WORD = re.compile(r"[^\W_]+")


def _words(exchange: Exchange) -> set[tuple[str, str]]:
    """Each word of the request, with its field."""
    fields = (field for field in request_fields(exchange.request) if not field[0].startswith("header."))
    return {(name, word) for name, value in fields for word in _WORD.findall(value.lower())}
