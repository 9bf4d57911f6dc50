"""What a writer is asked for (`SiteSpec`), and what it hands in: a static `Site` with drafts of tasks."""

import random
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files
from typing import TypeVar

from pydantic import BaseModel, Field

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
    """Which site to make: the one of this `number` in the run with this `seed`. All its randomness comes from here."""

    seed: int
    number: int
    skills: tuple[Skill, ...]

    def rng(self, purpose: str) -> random.Random:
        """A generator of its own for each purpose, so that more draws for one leave the others as they were."""
        return random.Random(f"{self.seed} {self.number} {purpose}")

    def deal(self, choices: Sequence[T], purpose: str) -> T:
        """Deals this site one choice from a deck that the run shares, so none repeats before all have been used."""
        round_, place = divmod(self.number, len(choices))
        deck = list(choices)
        random.Random(f"{self.seed} {purpose} {round_}").shuffle(deck)
        return deck[place]


def draw_spec(seed: int, number: int, skills: tuple[Skill, ...]) -> SiteSpec:
    """A site has all of a few skills, or its share of many. A run gives each skill about as many sites."""
    if len(skills) <= MOST_SKILLS:
        return SiteSpec(seed, number, skills)
    places = range(number * MOST_SKILLS, (number + 1) * MOST_SKILLS)
    dealt = {SiteSpec(seed, place, ()).deal(skills, "skills") for place in places}
    return SiteSpec(seed, number, tuple(skill for skill in skills if skill in dealt))


def draw_topic(spec: SiteSpec) -> tuple[str, str]:
    """A category and a visual style for a model to write. Left to choose, it makes the same site every time."""
    categories, styles = (
        (files(__package__) / "subjects" / name).read_text(encoding="utf-8").splitlines()
        for name in ("categories.txt", "styles.txt")
    )
    return spec.deal(categories, "topic"), spec.deal(styles, "topic's style")


def slug(text: str) -> str:
    """The text in lower-case ASCII with hyphens, fit for a host, a path or a file's name."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower().replace("'", "")
    return "-".join(re.findall(r"[a-z0-9]+", plain))[:60].strip("-")


class TaskDraft(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    """A task before its proof."""

    instruction: str = Field(min_length=1)
    skills: tuple[str, ...] = Field(min_length=1)
    facts: tuple[str, ...] = Field(min_length=1)
    """Its rubric: one for each thing that the instruction asks for. Their number is its difficulty."""
    checks: tuple[Check, ...] = Field(min_length=1)
    steps: tuple[StoredAction, ...] = Field((), max_length=60)
    """The solution, without its `stop`. The proof adds the scrolling that brings each element onto the screen."""
    answer: str | None = None
    evidence: str | None = None
    """A selector of what shows the answer after the last step."""
    near_miss: tuple[StoredAction, ...] = Field((), max_length=60)
    """Steps that do the same with another item, and must earn nothing."""


@dataclass(frozen=True)
class Site:
    """A static site with drafts of its tasks, before it is packed and proven."""

    name: str
    """The brand, as people would write it."""
    category: str
    style: str
    files: Mapping[str, bytes]
    """The content of each file by its path, such as `index.html` or `css/site.css`. One with no suffix is HTML."""
    drafts: Sequence[TaskDraft]
