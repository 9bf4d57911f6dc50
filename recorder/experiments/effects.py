"""Finds out what the writes that led to a state have changed, by repeating the reads of the states before it."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import urlsplit

from weblica.core.exchange import Exchange, header
from weblica.http.fields import request_fields
from weblica.http.findings import Edit, Effect, edited
from weblica.http.kinds import kind_of
from weblica.http.spellings import to_bytes
from weblica.recorder.experiments.state import KnownState, redirect_of

T = TypeVar("T")

LEAST_SAMPLE = 6
"""The sample of a kind has this many reads, and a tenth of the rest."""
MOST_EDITS_TRIED = 4

SAME: Edit = ()


@dataclass
class _Group:
    """The reads of one kind that were last recorded in one state."""

    base: KnownState
    kind: str
    reads: list[Exchange] = field(default_factory=list)
    suspects: list[Exchange] = field(default_factory=list)
    """Those that have to do with what was written. Nothing is inferred about them."""
    results: dict[Exchange, tuple[Exchange, Edit | None]] = field(default_factory=dict)
    """For each read that was repeated, the new response and the edit that leads to it, if any does."""

    @property
    def sample(self) -> list[Exchange]:
        others = [read for read in self.reads if read not in self.suspects]
        return spread(others, LEAST_SAMPLE + len(others) // 10)

    @property
    def is_unanimous(self) -> bool:
        edits = {self.results[read][1] if read in self.results else None for read in self.sample}
        return len(edits) == 1 and None not in edits


class EffectSurvey:
    """Repeats up to `budget` reads in a state. Each is then recorded there, covered by an effect, or left a miss."""

    def __init__(self, state: KnownState, budget: int) -> None:
        self._state = state
        self._lab = state.lab
        self._budget = budget
        self._edits: Counter[Edit] = Counter()
        """How many responses each edit explains. The first is the one that it was learned from."""
        self._sources: set[Exchange] = set()

    async def run(self) -> None:
        groups = self._groups()
        for group in groups:
            await self._repeat(group, [*group.suspects[:LEAST_SAMPLE], *group.sample])
        for group in groups:
            await self._repeat(group, group.suspects if group.is_unanimous else group.reads)
        effects: dict[tuple[KnownState, Edit], list[tuple[_Group, list[Exchange]]]] = defaultdict(list)
        for group in groups:
            edit, left_out = await self._conclude(group)
            if edit is not None:
                effects[group.base, edit].append((group, left_out))
        self._lab.find(effects=[self._effect(base, edit, covered) for (base, edit), covered in effects.items()])

    def _groups(self) -> list[_Group]:
        groups: dict[tuple[KnownState, str], _Group] = {}
        for base, read in self._state.known_reads().values():
            if base is not self._state:
                kind = kind_of(read.request)
                groups.setdefault((base, kind), _Group(base, kind)).reads.append(read)
        for group in groups.values():
            group.suspects = self._suspects(group.reads) if len(group.reads) > LEAST_SAMPLE else []
        return sorted(groups.values(), key=self._rank)

    def _rank(self, group: _Group) -> tuple[bool, bool]:
        """The flows' own reads come first. Those that name one instance's ids need the others to have come."""
        is_wanted = any(read.request.url in self._lab.wanted for read in group.reads)
        return bool(self._lab.drawn_values(group.reads[0])), not is_wanted

    def _suspects(self, reads: list[Exchange]) -> list[Exchange]:
        """The reads that name a value of a write, or whose response names a page that a write was made on or led to."""
        writes = self._state.writes
        addresses = {url for write in writes for url in (header(write.request.headers, "referer"), redirect_of(write))}
        paths = {to_bytes(urlsplit(url)._replace(scheme="", netloc="").geturl() + '"') for url in addresses if url}
        written = {word for write in writes for word in _words(write)}
        written |= {word for url in addresses for word in _WORD.findall(urlsplit(url).path.lower())}
        signs = [
            (_words(read) & written) | {path for path in paths if path in self._lab.read(read.body)} for read in reads
        ]
        of_all = set.intersection(*signs)
        return [read for read, own in zip(reads, signs, strict=True) if own - of_all]

    async def _repeat(self, group: _Group, reads: Sequence[Exchange]) -> None:
        for read in reads:
            if read in group.results or self._budget <= 0 or not self._is_of_this_instance(read):
                continue
            self._budget -= 1
            self._lab.job.progress(f"Seeing what has changed {self._state.title}: {read.request.url}")
            if now := await self._state.reader.again(read):
                self._state.tested[self._lab.key(read.request)] = now
                group.results[read] = now, self._edit(read, now)
                self._state.has_changed |= group.results[read][1] != SAME

    def _is_of_this_instance(self, read: Exchange) -> bool:
        seen = [*self._state.tested.values(), *(each for each in self._state.reads if each.visit == self._state.visit)]
        return all(any(to_bytes(v) in self._lab.read(each.body) for each in seen) for v in self._lab.drawn_values(read))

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

    async def _conclude(self, group: _Group) -> tuple[Edit | None, list[Exchange]]:
        """Stores the responses that the group's effect does not give. Returns its edit, and the reads left unknown."""
        votes = Counter(edit for _, edit in group.results.values() if edit == SAME or (edit and self._edits[edit] > 1))
        common = next(iter(votes.most_common(1)), (None, 0))[0]
        is_general = group.is_unanimous and group.results[group.sample[0]][1] == common
        for now, edit in group.results.values():
            if common is None or edit != common or now in self._sources:
                await self._state.keep(now)
        doubtful = [
            read for read in group.reads if not is_general or read in group.suspects or self._lab.drawn_values(read)
        ]
        return common, [read for read in doubtful if read not in group.results]

    def _effect(self, base: KnownState, edit: Edit, covered: list[tuple[_Group, list[Exchange]]]) -> Effect:
        agreeing = sum(found == edit for group, _ in covered for _, found in group.results.values())
        outcome = f"each showed the edit, which fits {self._edits[edit]} responses" if edit else "each was unchanged"
        return Effect(
            visit=self._state.visit,
            since=base.visit if base.after else None,
            kinds=tuple(group.kind for group, _ in covered),
            but=tuple(read.request.url for _, left_out in covered for read in left_out),
            edit=edit,
            why=f"{agreeing} reads were repeated {self._state.title}, and {outcome}",
        )


_WORD = re.compile(r"[^\W_]+")


def _words(exchange: Exchange) -> set[str | bytes]:
    fields = request_fields(exchange.request)
    return {word for name, value in fields if not name.startswith("header.") for word in _WORD.findall(value.lower())}


def spread(items: Sequence[T], count: int) -> list[T]:
    """Up to `count` of the items, evenly spaced, with the first and the last among them."""
    if len(items) <= count:
        return list(items)
    return [items[round(place * (len(items) - 1) / (count - 1))] for place in range(count)]
