"""A task in the making: the steps so far, and what they must have achieved."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from random import Random
from typing import TypeVar

from pydantic import JsonValue

from weblica.core.actions import Action, Click, Fill, Select
from weblica.core.checks import AnswerCheck, AnswerType, Check, StorageCheck, UrlCheck
from weblica.synth.kit.records import Value
from weblica.synth.kit.site_model import SiteModel
from weblica.tasks.answers import amounts

T = TypeVar("T")

WORDINGS: dict[str, list[str]] = json.loads((files(__package__) / "wordings.json").read_text(encoding="utf-8"))
_ANSWER_TYPES: dict[str, AnswerType] = {"number": "number", "money": "money", "date": "date"}


class BadDraw(Exception):
    """This draw makes no sound task on this site. Another is drawn."""


def require(condition: object) -> None:
    if not condition:
        raise BadDraw


@dataclass(frozen=True)
class FirstPage:
    html: str
    text: str

    def links_to(self, url: str) -> int:
        return self.html.count(f'href="{url}"')


class TaskBuilder:
    def __init__(self, site: SiteModel, first_page: FirstPage, rng: Random) -> None:
        self.site, self.first_page, self.rng = site, first_page, rng
        self.steps: list[Action] = []
        self.skills: list[str] = []
        self.facts: list[str] = []
        self.checks: list[Check] = []
        self.answer: str | None = None
        self.evidence: str | None = None
        self.mentions: list[str] = []
        """Names and values that are met on the way, and that a full answer may repeat."""
        self.near_miss: list[Action] = []
        self.at_start = True
        self.is_shallow = False
        """Whether it only asks for a page that the first one links to, which chance alone may reach."""
        self.overlay_closer = "[data-consent=none]" if site.consent_banner else None
        """What must be clicked away before the next step."""
        self._claims: set[str] = set()
        self._lists: dict[str, list[str]] = {}

    def has(self, skill: str) -> bool:
        return skill in self.site.conventions.skills

    def use_skill(self, skill: str) -> None:
        if self.has(skill) and skill not in self.skills:
            self.skills.append(skill)

    def claim(self, what: str) -> None:
        """Two parts of one task must not change the same thing."""
        require(what not in self._claims)
        self._claims.add(what)

    def pick(self, choices: Iterable[T]) -> T:
        return self.some(choices, 1)[0]

    def some(self, choices: Iterable[T], count: int) -> list[T]:
        among = list(choices)
        require(len(among) >= count)
        return self.rng.sample(among, count)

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
        self.click(f'{within} a[href="{url}"]')
        self.at_start = False

    def fill(self, selector: str, text: str) -> None:
        self.do(Fill(selector=selector, text=text))

    def select(self, selector: str, value: str) -> None:
        self.do(Select(selector=selector, value=value))

    def say(self, wording: str, **gaps: object) -> str:
        site = self.site
        common = {"thing": site.entity.singular, "things": site.entity.plural, "brand": site.name}
        return self.pick(WORDINGS[wording]).format_map(common | gaps)

    def expect_stored(self, name: str, value: JsonValue) -> None:
        self.claim(name)
        self.checks.append(StorageCheck(key=self.site.conventions.key(name), value=value))

    def expect_among(self, name: str, item: str) -> None:
        """In a stored list, to which other parts of the task may add."""
        key = self.site.conventions.key(name)
        items = self._lists.setdefault(key, [])
        require(item not in items)
        items.append(item)
        self.checks = [check for check in self.checks if not (isinstance(check, StorageCheck) and check.key == key)]
        self.checks.append(StorageCheck(key=key, value=list(items)))

    def expect_at(self, url: str) -> None:
        self.checks.append(UrlCheck(url=url))

    def expect_value(self, value: Value, evidence: str, others: Iterable[Value] = ()) -> None:
        kind = _ANSWER_TYPES.get(value.kind, "text")
        rivals = [other.shown for other in others if other.bare != value.bare]
        has_plain_unit = kind == "number" and [a.value for a in amounts(value.shown)] == [
            a.value for a in amounts(value.bare)
        ]
        expected = value.bare if kind in ("number", "date") and not has_plain_unit else value.shown
        self._expect(AnswerCheck(type=kind, expected=expected, rivals=_few(rivals)), value.shown, evidence)
        self.facts.append(f"The answer gives the right value of {value.label}")

    def expect_names(self, names: Sequence[str], evidence: str, others: Iterable[str]) -> None:
        kind: AnswerType = "list" if len(names) > 1 else "text"
        rivals = tuple(dict.fromkeys(other for other in others if other not in names))
        self._expect(AnswerCheck(type=kind, expected=tuple(names), rivals=rivals), ", ".join(names), evidence)
        self.facts.append("The answer names all that was asked for, and nothing else")

    def _expect(self, check: AnswerCheck, answer: str, evidence: str) -> None:
        mentions = (one for one in dict.fromkeys(self.mentions) if one not in (answer, *check.values, *check.rivals))
        self.checks.append(check.model_copy(update={"mentions": tuple(mentions)}))
        self.answer, self.evidence = answer, evidence


def _few(rivals: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(rivals))[:12]
