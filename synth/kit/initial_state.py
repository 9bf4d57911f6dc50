"""What a site already holds about its visitor and other members when an episode starts."""

import re
from dataclasses import dataclass

from weblica.synth.kit.conventions import WORDS, Scheme
from weblica.synth.kit.description import Description
from weblica.synth.kit.forms import FormField
from weblica.synth.kit.records import SiteRecord, Value, make_value, past_day

COMMENTS = 32


@dataclass(frozen=True, eq=False)
class SavedEntry:
    """A row of the table of past activity."""

    reference: str
    record: SiteRecord
    cells: dict[str, Value]


@dataclass(frozen=True, eq=False)
class Comment:
    id: str
    author: str
    record: SiteRecord
    remark: str
    day: Value
    votes: Value


@dataclass(frozen=True)
class Basket:
    name: str
    counted: bool
    """Nobody wants three of one job, so a mere list has no quantities and no checkout."""
    option: FormField
    lines: list[dict[str, str | int]]

    @property
    def noun(self) -> str:
        """What follows "my"."""
        return re.sub(r"^(my|your|the) ", "", self.name.lower())


def make_history(scheme: Scheme, records: list[SiteRecord], date_style: str) -> list[SavedEntry]:
    chance, prefix = scheme.chance, scheme.chance.choice(("RQ", "TX", "REF", "ID", "LG"))
    count, statuses = min(len(records), chance.randint(10, 14)), chance.sample(WORDS["statuses"], 4)
    handler, units = chance.choice(("Handler", "Agent", "Contact person")), chance.choice(("Points", "Credits"))
    numbers, people = chance.sample(range(10_000, 100_000), count), chance.sample(WORDS["family_names"], count)
    return [
        SavedEntry(
            f"{prefix}-{number}",
            record,
            {
                "status": make_value("Status", "choice", chance.choice(statuses)),
                "date": past_day(chance, date_style, "Date"),
                "handler": make_value(handler, "code", person),
                "points": make_value(units, "number", str(chance.randrange(101, 990))),
            },
        )
        for number, person, record in zip(numbers, people, chance.sample(records, count), strict=True)
    ]


def make_comments(scheme: Scheme, records: list[SiteRecord], date_style: str) -> list[Comment]:
    chance = scheme.chance
    return [
        Comment(
            f"c{place}",
            f"{given} {chance.choice(WORDS['family_names'])}",
            chance.choice(records),
            chance.choice(WORDS["remarks"]),
            past_day(chance, date_style, "Date"),
            make_value("Votes", "number", str(chance.randrange(11, 400))),
        )
        for place, given in enumerate(chance.sample(WORDS["given_names"], COMMENTS))
    ]


def make_switches(scheme: Scheme) -> dict[str, dict[str, bool]]:
    """The settings by tab, and whether each is on at first."""
    chance = scheme.chance
    return {
        tab: {name: chance.random() < 0.4 for name in chance.sample(WORDS["switches"][tab], 4)}
        for tab in chance.sample(list(WORDS["switches"]), 4)
    }


def make_basket(description: Description, scheme: Scheme, records: list[SiteRecord]) -> Basket:
    counted = description.brand.archetype == "shop"
    choice = description.text.choices[0]
    label, options = (choice.label, choice.options) if counted else ("Priority", WORDS["priorities"])
    option = FormField("option", label, "buttons" if scheme.widgets["cart"] == "drawer" else "select", tuple(options))
    held = scheme.chance.sample(records, scheme.chance.choice((0, 2, 3)))
    lines: list[dict[str, str | int]] = [{"id": record.id, "option": options[0], "quantity": 1} for record in held]
    return Basket(description.text.basket, counted, option, lines)
