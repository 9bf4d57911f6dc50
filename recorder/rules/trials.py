"""Replays of a recorded visit under changed conditions, which show what the values in its requests follow from."""

import string
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from playwright.async_api import Error as PlaywrightError

from weblica.cache.proxy.protocol import Pairing
from weblica.cache.replay.fallbacks.fuzzy_matcher import decode_pairing
from weblica.core.actions import Action, Fill, Select, Type
from weblica.core.errors import EnvError
from weblica.core.flow import Flow, Step
from weblica.core.observation import Mark
from weblica.core.urls import origin_of
from weblica.env.make import replay_config
from weblica.env.session import Session, SessionConfig
from weblica.env.web.env import episode_seed
from weblica.recorder.drivers.flow import StepFailed, play
from weblica.snapshots.format.reader import Snapshot

CLOCK_SHIFT_S = 67
"""How far ahead a trial's clock is: past the next whole minute, and too little for a sign-in to expire."""

_MOST_DIGESTS = 1000
_NEXT = str.maketrans(
    string.digits + string.ascii_letters,
    "1234567891" + "bcdefghijklmnopqrstuvwxyza" + "BCDEFGHIJKLMNOPQRSTUVWXYZA",
)


def visit_config(snapshot: Snapshot, visit: int | None, seed: int) -> SessionConfig:
    """A session that replays one visit, which may have a site, clock and seed of its own."""
    config = replay_config(snapshot)
    setting = snapshot.manifest.setting_of(visit)
    start = config.channel.start_url if origin_of(config.channel.start_url) == setting.site else f"{setting.site}/"
    return replace(config, seed=episode_seed(setting.seed, seed)).with_channel(
        start_url=start, clock=setting.started.timestamp()
    )


def typed_texts(flow: Flow) -> dict[int, str]:
    """What each step enters or chooses, by the step's number."""
    texts = {}
    for number, step in enumerate(flow.steps, 1):
        if isinstance(step.action, Fill | Type):
            texts[number] = step.action.text.strip()
        elif isinstance(step.action, Select):
            texts[number] = step.action.value
    return {number: text for number, text in texts.items() if text}


class Digest(NamedTuple):
    """One use of `crypto.subtle` to hash, sign or encrypt."""

    operation: str
    input: bytes
    output: bytes


@dataclass
class Outcome:
    """What one run of a trial showed."""

    pairings: list[Pairing] = field(default_factory=list)
    """The near misses, which were served as if they matched."""
    finished: bool = False
    digests: list[Digest] = field(default_factory=list)
    draws: list[object] = field(default_factory=list)
    """After each step, the page's clock and its next random number."""
    marks: tuple[Mark, ...] = ()
    """The marks of the last screen, if they were asked for."""

    def note_digest(self, operation: str, input_hex: str, output_hex: str) -> None:
        if len(self.digests) < _MOST_DIGESTS:
            self.digests.append(Digest(operation, bytes.fromhex(input_hex), bytes.fromhex(output_hex)))

    def drew_alike(self, other: "Outcome", step: int) -> bool:
        """Whether the page had the same clock and the same random numbers for this step in both."""
        return self.draws[step - 1 : step] == other.draws[step - 1 : step]


@dataclass(frozen=True, eq=False)
class ReplayTrial:
    """Replays a visit's flow with another seed, clock and pace, which are the same in all its runs."""

    snapshot: Snapshot
    visit: int
    flow: Flow
    attempt: int

    async def run(self) -> Outcome:
        return await self._run(self.flow.steps)

    async def run_retyped(self, step: int, until: int) -> Outcome:
        """The steps up to `until`, with something else entered or chosen in one of them."""
        if not (action := await self._other_action(step)):
            return Outcome()
        earlier, later = self.flow.steps[: step - 1], self.flow.steps[step:until]
        # What the later steps expect may hold the old text.
        return await self._run([*earlier, Step(action=action), *(Step(action=each.action) for each in later)])

    async def _other_action(self, step: int) -> Action | None:
        action = self.flow.steps[step - 1].action
        if isinstance(action, Fill | Type):
            return action.model_copy(update={"text": _other_text(action.text)})
        if isinstance(action, Select):
            before = await self._run(self.flow.steps[: step - 1], marks=True)
            choice = next(_other_choices(action.value, before.marks), None)
            return None if choice is None else action.model_copy(update={"value": choice})
        return None

    async def _run(self, steps: Sequence[Step], marks: bool = False) -> Outcome:
        config = visit_config(self.snapshot, self.visit, -1 - self.attempt)
        config = config.with_channel(clock=config.channel.clock + CLOCK_SHIFT_S, fuzzy_visit=self.visit)
        outcome = Outcome()
        with suppress(EnvError, PlaywrightError):
            async with await Session.open(replace(config, marks=marks)) as session:
                await session.page.watch_digests(outcome.note_digest)
                try:
                    async for result in play(session, self.flow.model_copy(update={"steps": tuple(steps)}), waits=True):
                        outcome.pairings += map(decode_pairing, result.report.pairings)
                        outcome.marks = result.observation.marks or ()
                        outcome.draws.append(await session.page.evaluate("[Date.now(), Math.random()]"))
                    outcome.finished = True
                except StepFailed as failure:
                    outcome.pairings += map(decode_pairing, failure.result.report.pairings)
        return outcome


def _other_text(text: str) -> str:
    """The text with only its last letter or digit changed, so that a date stays a date and an address an address."""
    place = max((place for place, character in enumerate(text) if character.isalnum()), default=None)
    if place is None:
        return f"x{text}"
    other = text[place].translate(_NEXT) if text[place].isascii() else "x"
    return text[:place] + other + text[place + 1 :]


def _other_choices(value: str, marks: tuple[Mark, ...]) -> Iterator[str]:
    """Other options, last first, since the first is often a prompt. Any list may do: a value need not be a label."""
    lists = sorted((mark.choices for mark in marks), key=lambda choices: value not in choices)
    for choices in lists:
        yield from (choice for choice in reversed(choices) if choice != value)
