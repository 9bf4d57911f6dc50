"""`TaskBuilder`, which collects a task's steps and checks, and the types of the functions that fill one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from random import Random

from pydantic import JsonValue

from weblica.core.actions import Action, Click, Fill, Select
from weblica.core.checks import AnswerCheck, AnswerType, Check, StorageCheck, TextCheck, UrlCheck
from weblica.synth.kit import data
from weblica.synth.kit.records import SiteRecord, Value
from weblica.synth.kit.site_model import SiteModel
from weblica.synth.site import T
from weblica.tasks.answers import amounts

WORDINGS: dict[str, list[str]] = data.read_table("tasks/wordings.json")
"""The ways to word each part of an instruction, by name. They have gaps such as `{section}`."""
_ANSWER_TYPES: dict[str, AnswerType] = {"number": "number", "money": "money", "date": "date"}


class BadDraw(Exception):
    """These random choices make no sound task on this site, so the task is drawn again."""


def require(condition: object) -> None:
    """Raises BadDraw unless the condition holds."""
    if not condition:
        raise BadDraw


@dataclass(frozen=True)
class FirstPage:
    """The site's start page, which must not give a task's goal or answer away."""

    html: str
    text: str

    def links_to(self, url: str) -> int:
        return self.html.count(f'href="{url}"')


@dataclass
class TaskBuilder:
    """A task in the making: the steps of its solution, its checks and its rubric. Methods may raise BadDraw."""

    site: SiteModel
    first_page: FirstPage
    rng: Random
    steps: list[Action] = field(default_factory=list)
    skills: list[str] = field(default_factory=list)
    facts: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    """Those besides `account_check`, which every task has."""
    reference: str | None = None
    """The reference that the site gives for the form that the task sends."""
    answer: str | None = None
    evidence: str | None = None
    mentions: list[str] = field(default_factory=list)
    """Names and values that are met on the way, and that a full answer may repeat."""
    near_miss: list[Action] = field(default_factory=list)
    at_start: bool = True
    is_shallow: bool = False
    """Whether it only asks for a page that the first one links to, which a random click may reach."""
    _reserved: set[str] = field(default_factory=set)
    _changes: dict[str, list[JsonValue]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.overlay_closer = "[data-consent=none]" if self.site.consent_banner else None
        """The selector of a button that must be clicked before the next step, to close a banner or a drawer."""

    def use_skill(self, skill: str) -> None:
        """Tags the task with the skill, if it is one that the site was made for."""
        if skill in self.site.conventions.skills and skill not in self.skills:
            self.skills.append(skill)

    def reserve(self, what: str) -> None:
        """Keeps two parts of one task from changing the same thing."""
        require(what not in self._reserved)
        self._reserved.add(what)

    def pick(self, choices: Iterable[T]) -> T:
        return self.sample(choices, 1)[0]

    def sample(self, choices: Iterable[T], count: int) -> list[T]:
        among = list(choices)
        require(len(among) >= count)
        return self.rng.sample(among, count)

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return self.sample(items, len(items))

    def maybe(self, share: float = 0.5) -> bool:
        return self.rng.random() < share

    def do(self, action: Action) -> None:
        if self.overlay_closer:
            self.steps.append(Click(selector=self.overlay_closer))
        self.overlay_closer = None
        self.steps.append(action)

    def click(self, selector: str) -> None:
        self.do(Click(selector=selector))

    def follow(self, within: str, url: str) -> None:
        """Clicks the link to `url` inside the element that `within` selects."""
        self.click(f'{within} a[href="{url}"]')
        self.at_start = False

    def fill(self, selector: str, text: str) -> None:
        self.do(Fill(selector=selector, text=text))

    def select(self, selector: str, value: str) -> None:
        self.do(Select(selector=selector, value=value))

    def say(self, wording: str, **gaps: object) -> str:
        """Draws one of the `WORDINGS` of this name, and fills its gaps."""
        entity = self.site.description.entity
        common = {"thing": entity.singular, "things": entity.plural, "brand": self.site.name}
        return self.pick(WORDINGS[wording]).format_map(common | gaps)

    def expect_stored(self, name: str, items: Iterable[JsonValue]) -> None:
        """Expects the stored list of this name to end with just these items."""
        self.reserve(name)
        if name in self.site.account:
            self._changes[name] = list(items)
        else:
            self.checks.append(StorageCheck(key=self.site.conventions.storage_prefix + name, value=list(items)))

    def expect_among(self, name: str, item: str) -> None:
        """Expects one of the account's lists to gain the item. Other parts of the task may add to the same list."""
        items = self._changes.setdefault(name, self.site.account[name])
        require(item not in items)
        items.append(item)

    def account_check(self) -> StorageCheck:
        """The check that the visitor's data has the changes that the task asks for, and no others."""
        expected: dict[str, JsonValue] = {**self.site.account, **self._changes}
        return StorageCheck(key=f"{self.site.conventions.storage_prefix}account", value=expected)

    def expect_at(self, url: str) -> None:
        self.checks.append(UrlCheck(url=url))

    def expect_matches(self, records: Iterable[SiteRecord]) -> None:
        """Adds a check that the list on the screen holds just these records, however it came to."""
        ids = " ".join(sorted(record.id for record in records))
        expression = "document.querySelector('[data-matches]').dataset.matches"
        self.checks.append(TextCheck(text=ids, match="exact", expression=expression))

    def expect_value(self, value: Value, evidence: str, others: Iterable[Value] = ()) -> None:
        """Makes the value the answer. `evidence` selects the element that shows it, and `others` are wrong answers."""
        kind = _ANSWER_TYPES.get(value.kind, "text")
        rivals = tuple(dict.fromkeys(other.shown for other in others if other.bare != value.bare))
        unit_misleads = kind == "number" and _numbers_in(value.shown) != _numbers_in(value.bare)
        expected = value.bare if kind == "date" or unit_misleads else value.shown
        self._expect(AnswerCheck(type=kind, expected=expected, rivals=rivals[:12]), value.shown, evidence)
        self.facts.append(f"The answer gives the right value of {value.label}")

    def expect_names(self, names: Sequence[str], evidence: str, others: Iterable[str]) -> None:
        """Makes the names the answer, as `expect_value` does for a value."""
        kind: AnswerType = "list" if len(names) > 1 else "text"
        rivals = tuple(dict.fromkeys(other for other in others if other not in names))
        self._expect(AnswerCheck(type=kind, expected=tuple(names), rivals=rivals), ", ".join(names), evidence)
        self.facts.append("The answer names all that was asked for, and nothing else")

    def _expect(self, check: AnswerCheck, answer: str, evidence: str) -> None:
        mentions = (one for one in dict.fromkeys(self.mentions) if one not in (answer, *check.values, *check.rivals))
        self.checks.append(check.model_copy(update={"mentions": tuple(mentions)}))
        self.answer = answer
        self.evidence = evidence


@dataclass(frozen=True)
class Found:
    """A record that a finder has led to, and how the instruction refers to it."""

    record: SiteRecord
    phrase: str
    lead: str = "lead"
    """The name of the wordings for a sentence that only asks to find the record."""
    named: bool = False
    """Whether the phrase holds the record's name."""


Wording = tuple[str, dict[str, str]]
"""A name in `WORDINGS`, and what fills its gaps."""
Finder = Callable[[TaskBuilder], Found]
Goal = Callable[[TaskBuilder, SiteRecord], Wording]
Recipe = Callable[[TaskBuilder], str]


def _numbers_in(text: str) -> list[object]:
    return [amount.value for amount in amounts(text)]
