"""Drafts the tasks that write: the flows' own writes, for other items and with other texts, as far as replay serves them."""

import re
import tomllib
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from random import Random
from typing import Any
from urllib.parse import urlsplit

from weblica.browser.locate import NotYet
from weblica.core.actions import Action, Fill, Goto, Type, Wait
from weblica.core.errors import ActionError, EnvError, InputError
from weblica.core.flow import Flow, shows
from weblica.core.parallel import each
from weblica.core.task import Task
from weblica.env.runtime import cores
from weblica.env.web.setup import MOST_TRIES
from weblica.http.findings import FreeText
from weblica.http.kinds import page_address, page_kind
from weblica.rollout.proof.outcome import needed_writes
from weblica.rollout.proof.proof import PASSIVE, Rejection
from weblica.rollout.proof.walkthrough import Walkthrough
from weblica.rollout.proof.write_checks import write_checks
from weblica.synth.mine.drafts import Draft, answer_check, draft, is_askable
from weblica.synth.mine.outline import Value, read_outline
from weblica.synth.mine.site_map import SiteMap, clean, is_name
from weblica.synth.mine.survey import Place
from weblica.synth.mine.wording import Described, describe, instruction_for

MOST_MISSES = 3
"""Other items are given up after this many in a row that replay does not serve."""
MOST_TEXTS = 3
"""How many times one write on one page is asked for, with other texts."""
_CART = re.compile(r"cart|basket|\bbag\b|checkout|order", re.IGNORECASE)


@dataclass(frozen=True)
class PlayedFlow:
    """A flow as it replays."""

    start: Task
    steps: tuple[Action, ...]
    urls: tuple[str, ...]
    """The address before each step."""
    signed_in: int
    """How many steps it takes to sign in. 0 if it does not."""
    writes: tuple[int, ...]
    """The places of the steps that write, after that."""
    fields: dict[str, str]
    """By each text that a write has sent, its field."""

    def start_after(self, steps: int) -> Task:
        return self.start.model_copy(update={"setup": self.steps[:steps]})


@dataclass(frozen=True)
class _Attempt:
    """From a `page` of the site, or else after `setup` steps of the flow, these steps."""

    steps: tuple[Action, ...]
    site: SiteMap
    page: Place | None = None
    setup: int = 0
    has_new_texts: bool = True
    seed: str = ""


class _NoSuchForm(Exception):
    """The page lacks a control that the flow has used."""


async def play_flow(start: Task, flow: Flow) -> PlayedFlow:
    """Plays the flow as far as it replays. Raises EnvError."""
    async with Walkthrough.begin(start) as walk:
        with suppress(ActionError):
            for step in flow.steps:
                await _take_patiently(walk, step.action, step.expect)
        played = [place for place, moment in enumerate(walk.moments[1:]) if not moment.result.error]
    needed = {place: needed_writes(walk, place) for place in played}
    signed_in = next(
        (at + 1 for at, place in enumerate(played) if walk.moments[place + 1].signs_in and not needed[place]), 0
    )
    steps = [walk.taken[place] for place in played]
    return PlayedFlow(
        start=start,
        steps=tuple(steps),
        urls=tuple(page_address(walk.moments[place].seen.url) for place in played),
        signed_in=signed_in,
        writes=tuple(at for at, place in enumerate(played) if needed[place] and at >= signed_in),
        fields={
            " ".join(text.split()): name for writes in needed.values() for write in writes for name, text in write.texts
        },
    )


class WriteMiner:
    """Tries variations of one flow on replay. `sites` has the map of a stranger, and last that of the flow's visitor."""

    def __init__(self, flow: PlayedFlow, sites: Sequence[SiteMap], free: Sequence[FreeText], seed: str) -> None:
        self._flow = flow
        self._sites = sites
        self._free = free
        self._seed = seed

    async def drafts(self, count: int) -> AsyncIterator[Draft]:
        """About `count`. The series take turns, and one is given up when replay no longer serves it."""
        series = dict(enumerate(self._series()))
        misses: Counter[int] = Counter()
        found: dict[int, list[Draft]] = {}
        instructions: set[str] = set()

        async def advance(number: int) -> None:
            attempt = replace(series[number].pop(0), seed=f"{self._seed} {number} {len(series[number])}")
            try:
                found[number] = await self._try(attempt) or await self._try(replace(attempt, has_new_texts=False))
            except _NoSuchForm:
                found[number] = []
                misses[number] += 1  # that counts twice, since the page's like will lack it too
            misses[number] = 0 if found[number] else misses[number] + 1

        while len(instructions) < count and (going := [n for n in series if series[n] and misses[n] < MOST_MISSES]):
            await each(going, advance, cores() + 1)
            for new in (new for number in going for new in found[number] if new.task.instruction not in instructions):
                instructions.add(new.task.instruction)
                yield new

    def _series(self) -> Iterator[list[_Attempt]]:
        """For each write: it alone, it with the next write's button, and the flow up to it."""
        flow = self._flow
        begins = [flow.signed_in, *(place + 1 for place in flow.writes)]
        for number, place in enumerate(flow.writes):
            steps = flow.steps[begins[number] : place + 1]
            yield from self._alone(begins[number], steps)
            if number and len(steps) == 1:
                yield from self._alone(begins[number - 1], (*flow.steps[begins[number - 1] : place - 1], *steps))
            if number:
                yield from self._alone(flow.signed_in, flow.steps[flow.signed_in : place + 1], until=flow.writes[0])

    def _alone(self, begin: int, steps: Sequence[Action], until: int | None = None) -> Iterator[list[_Attempt]]:
        """These steps, which the flow began after `begin` of its own, from each page like one that they pass."""
        flow, own = self._flow, self._sites[-1]
        last = begin + len(steps) - 1 if until is None else until
        last = next((at for at in range(begin, last + 1) if self._is_sent(flow.steps[at])), last)
        times = MOST_TEXTS if any(map(self._free_field, steps)) else 1
        rewrites_page = any(isinstance(step, Fill | Type) and "\n" in step.text.strip() for step in steps)
        has_own_page = False
        for site in self._sites[::-1]:
            at, pages = self._pages_like(site, range(last, begin - 1, -1))
            has_own_page |= site is own and any(page.url == flow.urls[at] for page in pages)
            if pages := [page for page in pages if not rewrites_page or page.url == flow.urls[at]]:
                yield [_Attempt(tuple(steps[at - begin :]), site, page) for _ in range(times) for page in pages]
        if begin > flow.signed_in or not has_own_page:
            arrival = min(at for at in range(begin, last + 1) if len({*flow.urls[at : last + 1]}) == 1)
            if len(rest := tuple(steps[arrival - begin :])) > 1:  # one click on the first screen is no task
                yield [_Attempt(rest, own, setup=arrival)] * times

    def _pages_like(self, site: SiteMap, places: Sequence[int]) -> tuple[int, list[Place]]:
        """The latest of these steps that begins on a kind of page which can be named, and the pages of that kind."""
        flow, written = self._flow, site.survey.recorded.written_from
        arrivals = [at for at in places if at == places[-1] or flow.urls[at] != flow.urls[at - 1]]
        for needs_own_name in True, False:
            for at in arrivals:
                named = [page for page, name in site.names.items() if not (needs_own_name and name.within)]
                alike = [page for page in named if _is_alike(page.url, flow.urls[at])]
                if any(page.url == flow.urls[at] for page in alike) or any(map(site.is_item, alike)):
                    return at, sorted(alike, key=lambda page: (page.url != flow.urls[at], page.url not in written))
        return 0, []

    def _is_sent(self, action: Action) -> bool:
        return isinstance(action, Fill | Type) and " ".join(action.text.split()) in self._flow.fields

    def _free_field(self, action: Action) -> FreeText | None:
        name = self._flow.fields.get(" ".join(action.text.split())) if isinstance(action, Fill | Type) else None
        return next((free for free in self._free if free.field == name), None)

    def _with_new_text(self, step: Described, rng: Random) -> Described:
        """Of a text with several lines, only the last is free."""
        if not (free := self._free_field(step.action)) or not isinstance(step.action, Fill | Type):
            return step
        kind = next(kind for kind in _texts() if re.search(kind["labels"], step.label or free.field, re.IGNORECASE))
        fitting = [text for text in kind["texts"] if free.shortest <= len(text) <= free.longest]
        head, newline, own = step.action.text.rpartition("\n")
        text = head + newline + rng.choice(fitting or [own])
        return replace(step, action=step.action.model_copy(update={"text": text}))

    async def _try(self, attempt: _Attempt) -> list[Draft]:
        if not attempt.has_new_texts and not any(map(self._free_field, attempt.steps)):
            return []
        survey = attempt.site.survey
        start = survey.start if attempt.page else self._flow.start_after(attempt.setup)
        try:
            async with Walkthrough.begin(start) as walk:
                for action in attempt.page.route if attempt.page else ():
                    await walk.take(action)
                described, wrote = await self._take(walk, attempt)
                name = attempt.site.names[attempt.page] if attempt.page else None
                if not wrote[-1] or not (instruction := instruction_for(name, described, wrote)):
                    return []
                checks = write_checks(walk, instruction)
                result = await _result_of(walk)
        except NotYet:
            raise _NoSuchForm from None
        except (ActionError, EnvError, InputError, Rejection):
            return []
        skills = _skills(described, wrote)
        if result and Random(attempt.seed).random() < 1 / 2:
            instruction += f' What does the page then show as "{result.label}"?'
            checks = [*checks, answer_check(result.text, mentions=[name.label] if name else [])]
        return draft(replace(survey, start=start), instruction, skills, walk.taken, checks)

    async def _take(self, walk: Walkthrough, attempt: _Attempt) -> tuple[list[Described], list[bool]]:
        """Raises ActionError where a step fails or leaves the snapshot."""
        rng = Random(attempt.seed)
        described, first, passwords = [], len(walk.taken), len(walk.passwords)
        for action in attempt.steps:
            if isinstance(action, Goto):
                raise ActionError("an instruction gives no address")
            step = Described(action, "") if isinstance(action, PASSIVE) else await describe(walk, action)
            step = self._with_new_text(step, rng) if attempt.has_new_texts else step
            await walk.take(step.action)
            if walk.moments[-1].has_left_snapshot:
                raise ActionError("it leaves the snapshot")
            if len(walk.passwords) > passwords:
                raise ActionError("an instruction gives no password")
            described.append(step)
        return described, [bool(needed_writes(walk, step)) for step in range(first, len(walk.taken))]


async def _take_patiently(walk: Walkthrough, action: Action, expect: str | None) -> None:
    for _ in range(MOST_TRIES):
        await walk.attempt(action)
        if not walk.moments[-1].result.retry:
            break
    for _ in range(MOST_TRIES):
        if error := walk.moments[-1].result.error:
            raise ActionError(error)
        if shows(walk.seen.text, expect or ""):
            return
        await walk.attempt(Wait())
    raise ActionError(f"{expect!r} did not appear")


async def _result_of(walk: Walkthrough) -> Value | None:
    """A labelled value that the writes have brought about."""
    earlier = "\n".join(moment.seen.text for moment in walk.moments[:-1])
    values = (await read_outline(walk.session)).values
    labels = Counter(clean(value.label) for value in values)
    new = [
        value
        for value in values
        if labels[clean(value.label)] == 1 and is_askable(value.text) and value.text not in earlier
    ]
    return next((replace(value, label=clean(value.label)) for value in new[::-1] if is_name(clean(value.label))), None)


def _skills(steps: Sequence[Described], wrote: Sequence[bool]) -> list[str]:
    found = {
        "cart": any(_CART.search(step.label) for step in steps),
        "form": any(isinstance(step.action, Fill | Type) for step in steps),
        "wizard": sum(wrote) > 2,
    }
    return [skill for skill, is_used in found.items() if is_used] or ["form"]


def _is_alike(url: str, own: str) -> bool:
    """A page that is opened from a search may have more in its query. `/issues/new` is not like `/issues/3`."""
    is_numbered, own_is_numbered = (bool(re.search(r"\d[^/]*/?$", urlsplit(each).path)) for each in (url, own))
    kind, _, names = page_kind(url).partition("?")
    own_kind, _, own_names = page_kind(own).partition("?")
    return kind == own_kind and is_numbered == own_is_numbered and (names == own_names or not names)


@cache
def _texts() -> list[dict[str, Any]]:
    return list(tomllib.loads((files(__package__) / "texts.toml").read_text(encoding="utf-8"))["kinds"])
