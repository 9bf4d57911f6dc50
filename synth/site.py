"""What a writer is asked for, and what it hands in: a static site with drafts of tasks."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, Field

from weblica.core.checks import Check
from weblica.core.task import StoredAction
from weblica.synth.skills import Skill

T = TypeVar("T")

TODAY = datetime(2026, 3, 9, 10, tzinfo=UTC)
"""The clock of every synthesized site, so that its dates keep their meaning."""
LEAST_TASKS = 10
MOST_SKILLS = 5


@dataclass(frozen=True)
class SiteSpec:
    """The site of this `number` in the run with this `seed`."""

    seed: int
    number: int
    skills: tuple[Skill, ...]

    def rng(self, purpose: str) -> random.Random:
        return random.Random(f"{self.seed} {self.number} {purpose}")

    def deal(self, choices: Sequence[T], purpose: str) -> T:
        """As from a shuffled deck, so that a run repeats no choice before it has had them all."""
        deck, (round_, place) = list(choices), divmod(self.number, len(choices))
        random.Random(f"{self.seed} {purpose} {round_}").shuffle(deck)
        return deck[place]


def draw_brief(seed: int, number: int, skills: tuple[Skill, ...]) -> SiteSpec:
    """A site has all of a few skills, or its share of many. A run gives each skill about as many sites."""
    if len(skills) <= MOST_SKILLS:
        return SiteSpec(seed, number, skills)
    places = range(number * MOST_SKILLS, (number + 1) * MOST_SKILLS)
    dealt = {SiteSpec(seed, place, ()).deal(skills, "skills") for place in places}
    return SiteSpec(seed, number, tuple(skill for skill in skills if skill in dealt))


class TaskDraft(BaseModel):
    """A task before its proof."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    instruction: str = Field(min_length=1)
    skills: tuple[str, ...] = Field(min_length=1)
    facts: tuple[str, ...] = Field(min_length=1)
    """Its rubric: one for each thing that the instruction asks for. Their number is its difficulty."""
    checks: tuple[Check, ...] = Field(min_length=1)
    steps: tuple[StoredAction, ...] = Field((), max_length=60)
    """Without the `stop`. The proof adds the scrolling that brings each selector's element onto the screen."""
    answer: str | None = None
    evidence: str | None = None
    """A selector of what shows the answer after the last step."""
    near_miss: tuple[StoredAction, ...] = Field((), max_length=60)
    """Steps that do the same with another item, and must earn nothing."""


@dataclass(frozen=True)
class Site:
    name: str
    """The brand, as people would write it."""
    category: str
    style: str
    files: Mapping[str, bytes]
    """By path, such as `index.html` or `css/site.css`. One with no suffix is HTML."""
    drafts: Sequence[TaskDraft]
