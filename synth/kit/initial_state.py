"""What a site already holds about its visitor and other members when an episode starts."""

import re
from dataclasses import dataclass

from weblica.synth.kit.conventions import WORDS, Conventions
from weblica.synth.kit.description import Description
from weblica.synth.kit.forms import FormField
from weblica.synth.kit.records import SiteRecord, Value, make_value, past_day

COMMENTS = 32


@dataclass(frozen=True, eq=False)
class HistoryEntry:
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


def make_history(conventions: Conventions, records: list[SiteRecord], date_style: str) -> list[HistoryEntry]:
    rng, prefix = conventions.rng, conventions.rng.choice(("RQ", "TX", "REF", "ID", "LG"))
    count, statuses = min(len(records), rng.randint(10, 14)), rng.sample(WORDS["statuses"], 4)
    handler, units = rng.choice(("Handler", "Agent", "Contact person")), rng.choice(("Points", "Credits"))
    numbers, people = rng.sample(range(10_000, 100_000), count), rng.sample(WORDS["family_names"], count)
    return [
        HistoryEntry(
            f"{prefix}-{number}",
            record,
            {
                "status": make_value("Status", "choice", rng.choice(statuses)),
                "date": past_day(rng, date_style, "Date"),
                "handler": make_value(handler, "code", person),
                "points": make_value(units, "number", str(rng.randrange(101, 990))),
            },
        )
        for number, person, record in zip(numbers, people, rng.sample(records, count), strict=True)
    ]


def make_comments(conventions: Conventions, records: list[SiteRecord], date_style: str) -> list[Comment]:
    rng = conventions.rng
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


def make_switches(conventions: Conventions) -> dict[str, dict[str, bool]]:
    """The settings by tab, and whether each is on at first."""
    rng = conventions.rng
    return {
        tab: {name: rng.random() < 0.4 for name in rng.sample(WORDS["switches"][tab], 4)}
        for tab in rng.sample(list(WORDS["switches"]), 4)
    }


def make_basket(description: Description, conventions: Conventions, records: list[SiteRecord]) -> Basket:
    counted = description.brand.archetype == "shop"
    choice = description.text.choices[0]
    label, options = (choice.label, choice.options) if counted else ("Priority", WORDS["priorities"])
    option = FormField(
        "option", label, "buttons" if conventions.widgets["cart"] == "drawer" else "select", tuple(options)
    )
    held = conventions.rng.sample(records, conventions.rng.choice((0, 2, 3)))
    lines: list[dict[str, str | int]] = [{"id": record.id, "option": options[0], "quantity": 1} for record in held]
    return Basket(description.text.basket, counted, option, lines)
