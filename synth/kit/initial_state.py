"""What a site holds when an episode starts: the visitor's history, settings and basket, and others' comments."""

import re
from dataclasses import dataclass
from random import Random

from pydantic import JsonValue

from weblica.synth.kit.conventions import WORDS, Conventions
from weblica.synth.kit.description import Description
from weblica.synth.kit.forms import Control, FormField
from weblica.synth.kit.records import SiteRecord, Value, make_value, past_day

COMMENTS = 32


@dataclass(frozen=True, eq=False)
class HistoryEntry:
    """A row of the table of past activity."""

    reference: str
    record: SiteRecord
    cells: dict[str, Value]

    @property
    def selector(self) -> str:
        return f'[data-entry="{self.reference}"]'


@dataclass(frozen=True, eq=False)
class Comment:
    """Another member's remark on a record."""

    id: str
    author: str
    record: SiteRecord
    remark: str
    day: Value
    votes: Value


@dataclass(frozen=True)
class Basket:
    """The cart, or what stands for it on a site that sells nothing, with the lines that it starts with."""

    name: str
    counted: bool
    """Whether it has quantities and a checkout. Only a shop's has, since nobody wants three of one job."""
    option: FormField | None
    """What is chosen for each line, such as a size. Only what is bought or booked has one."""
    lines: list[dict[str, JsonValue]]

    @property
    def noun(self) -> str:
        """Its name as it follows "my": "cart", "reading list"."""
        return re.sub(r"^(my|your|the) ", "", self.name.lower())


def make_history(rng: Random, records: list[SiteRecord], date_style: str) -> list[HistoryEntry]:
    prefix = rng.choice(("RQ", "TX", "REF", "ID", "LG"))
    count = min(len(records), rng.randint(10, 14))
    statuses = rng.sample(WORDS["statuses"], 4)
    handler_label = rng.choice(("Handler", "Agent", "Contact person"))
    points_label = rng.choice(("Points", "Credits"))
    columns = [rng.sample(among, count) for among in (range(10_000, 100_000), WORDS["family_names"], records)]
    return [
        HistoryEntry(
            f"{prefix}-{number}",
            record,
            {
                "status": make_value("Status", "choice", rng.choice(statuses)),
                "date": past_day(rng, date_style, "Date"),
                "handler": make_value(handler_label, "code", person),
                "points": make_value(points_label, "number", str(rng.randrange(101, 990))),
            },
        )
        for number, person, record in zip(*columns, strict=True)
    ]


def make_comments(rng: Random, records: list[SiteRecord], date_style: str) -> list[Comment]:
    return [
        Comment(
            f"c{place}",
            f"{given} {rng.choice(WORDS['family_names'])}",
            rng.choice(records),
            rng.choice(WORDS["remarks"]),
            past_day(rng, date_style, "Date"),
            make_value("Votes", "number", str(rng.randrange(11, 400))),
        )
        for place, given in enumerate(rng.sample(WORDS["given_names"], COMMENTS))
    ]


def make_switches(rng: Random) -> dict[str, dict[str, bool]]:
    """The settings on each tab, and whether each is on at first."""
    return {
        tab: {name: rng.random() < 0.4 for name in rng.sample(WORDS["switches"][tab], 4)}
        for tab in rng.sample(list(WORDS["switches"]), 4)
    }


def make_basket(description: Description, conventions: Conventions, records: list[SiteRecord]) -> Basket:
    archetype = description.brand.archetype
    held = conventions.rng.sample(records, conventions.rng.choice((0, 2, 3)))
    lines: list[dict[str, JsonValue]] = [{"id": record.id, "quantity": 1} for record in held]
    if archetype not in ("shop", "booking"):
        return Basket(description.text.basket, False, None, lines)
    choice = description.text.choices[0]
    control: Control = "buttons" if conventions.widgets["cart"] == "drawer" else "select"
    option = FormField("option", choice.label, control, tuple(choice.options))
    lines = [line | {"option": option.options[0]} for line in lines]
    return Basket(description.text.basket, archetype == "shop", option, lines)
