"""Replays of a recorded visit under changed conditions, which show what the values in its requests follow from."""

import string
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from weblica.cache.lenience import received
from weblica.cache.protocol import Pairing
from weblica.core.actions import Action, Fill, Select, Type
from weblica.core.errors import EnvError
from weblica.core.flow import Flow
from weblica.core.observation import Mark
from weblica.core.urls import origin_of
from weblica.env.making import replay_plan
from weblica.env.session import Plan, Session
from weblica.env.web import episode_seed
from weblica.recorder.play import StepFailed, play
from weblica.snapshots.reader import Snapshot

CLOCK_SHIFT_S = 67
"""How far ahead a trial's clock is: past the next whole minute, and too little for a sign-in to expire."""

_NEXT = str.maketrans(
    string.digits + string.ascii_letters,
    "1234567891" + "bcdefghijklmnopqrstuvwxyza" + "BCDEFGHIJKLMNOPQRSTUVWXYZA",
)


def visit_plan(snapshot: Snapshot, visit: int | None, seed: int) -> Plan:
    """A visit may have a site, clock and seed of its own."""
    plan, setting = replay_plan(snapshot), snapshot.manifest.setting_of(visit)
    start = plan.line.start_url if origin_of(plan.line.start_url) == setting.site else f"{setting.site}/"
    line = replace(plan.line, start_url=start, clock=setting.started.timestamp())
    return replace(plan, line=line, seed=episode_seed(setting.seed, seed))


def typed_texts(flow: Flow) -> dict[int, str]:
    """What each step enters or chooses, by the step's number."""
    texts = {}
    for number, step in enumerate(flow.steps, 1):
        if isinstance(step.action, Fill | Type):
            texts[number] = step.action.text.strip()
        elif isinstance(step.action, Select):
            texts[number] = step.action.value
    return {number: text for number, text in texts.items() if text}


@dataclass(frozen=True)
class Outcome:
    pairings: list[Pairing]
    """The near misses, which were answered as if they matched."""
    finished: bool
    marks: tuple[Mark, ...] = ()
    """Those of the last screen, if they were asked for."""


@dataclass(frozen=True)
class Trial:
    """A visit's flow with another seed, clock and pace. All of its runs have the same."""

    snapshot: Snapshot
    visit: int
    flow: Flow
    attempt: int

    async def run(self) -> Outcome:
        return await self._run(self.flow)

    async def run_retyped(self, step: int, until: int) -> list[Pairing]:
        """The steps up to `until`, with something else entered or chosen in one of them."""
        steps = [each.model_copy(update={"expect": None}) for each in self.flow.steps[:until]]
        if not (action := await self._other_action(step)):
            return []
        # What a step expects may hold the old text. Earlier steps must wait as they did.
        steps[: step - 1] = self.flow.steps[: step - 1]
        steps[step - 1] = steps[step - 1].model_copy(update={"action": action})
        return (await self._run(self.flow.model_copy(update={"steps": tuple(steps)}))).pairings

    async def _other_action(self, step: int) -> Action | None:
        action = self.flow.steps[step - 1].action
        if isinstance(action, Fill | Type):
            return action.model_copy(update={"text": _other_text(action.text)})
        if isinstance(action, Select):
            before = await self._run(self.flow.model_copy(update={"steps": self.flow.steps[: step - 1]}), marks=True)
            choice = next(_other_choices(action.value, before.marks), None)
            return None if choice is None else action.model_copy(update={"value": choice})
        return None

    async def _run(self, flow: Flow, marks: bool = False) -> Outcome:
        plan = visit_plan(self.snapshot, self.visit, -1 - self.attempt)
        line = replace(plan.line, clock=plan.line.clock + CLOCK_SHIFT_S, lenient_visit=self.visit)
        results, finished = [], False
        with suppress(EnvError):
            async with await Session.open(replace(plan, line=line, marks=marks)) as session:
                try:
                    async for result in play(session, flow, waits=True):
                        results.append(result)
                    finished = True
                except StepFailed as failure:
                    results.append(failure.result)
        pairings = [received(pairing) for result in results for pairing in result.report.pairings]
        last_marks = results[-1].observation.marks if results else None
        return Outcome(pairings, finished, last_marks or ())


def _other_text(text: str) -> str:
    """With only its last letter or digit changed, so that a date stays a date and an address an address."""
    place = max((place for place, character in enumerate(text) if character.isalnum()), default=None)
    if place is None:
        return f"x{text}"
    other = text[place].translate(_NEXT) if text[place].isascii() else "x"
    return text[:place] + other + text[place + 1 :]


def _other_choices(value: str, marks: tuple[Mark, ...]) -> Iterator[str]:
    """The last come first, since the first is often no choice. An option's value need not be its label."""
    lists = sorted((mark.choices for mark in marks), key=lambda choices: value not in choices)
    for choices in lists:
        yield from (choice for choice in reversed(choices) if choice != value)
