"""A description's records, sections and articles, with their addresses and their values as pages show them."""

import zlib
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from random import Random

from weblica.synth.kit.conventions import Conventions, unique
from weblica.synth.kit.description import Description, Kind
from weblica.synth.site import TODAY, slug

MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
DATE_STYLES = ("{day} {month} {year}", "{month} {day}, {year}", "{day} {month:.3} {year}", "{month:.3} {day}, {year}")


@dataclass(frozen=True)
class Value:
    """Something that a page states, and that a task can ask for."""

    label: str
    kind: Kind
    bare: str
    """The value without a unit or formatting: "1250.5", "2026-04-01"."""
    shown: str

    @property
    def key(self) -> str:
        """An id that tells the value from the others on its page, and is safe in a selector."""
        return f"{zlib.crc32(self.label.encode()):x}"


@dataclass(frozen=True)
class SiteAttribute:
    """An attribute, with its place among a record's values and its spelling in addresses."""

    index: int
    name: str
    kind: Kind
    unit: str
    key: str
    """Its name in a query string."""
    options: dict[str, str]
    """For a choice: each value, and how a query string spells it."""

    def rank_of(self, record: "SiteRecord") -> float:
        """The record's value as a number to sort by. The attribute must be a number, a price or a date."""
        bare = record.values[self.index].bare
        return date.fromisoformat(bare).toordinal() if self.kind == "date" else float(bare)

    def sort_key(self, descending: bool) -> str:
        """How a query string spells an order by this attribute."""
        return f"{self.key}-{'desc' if descending else 'asc'}"


@dataclass(frozen=True, eq=False)
class SiteSection:
    """A section, with its address and its records."""

    name: str
    blurb: str
    url: str
    key: str
    records: list["SiteRecord"] = field(default_factory=list, repr=False)


@dataclass(frozen=True, eq=False)
class SiteRecord:
    """A record, with its address and its values as pages show them."""

    id: str
    name: str
    url: str
    summary: str
    section: SiteSection
    values: list[Value]
    """One for each attribute."""
    extras: list[Value]
    """Values about the entry itself, such as its page views. Only the record's own page shows them."""

    @property
    def shown(self) -> list[str]:
        return [value.shown for value in self.values]

    @property
    def related(self) -> list["SiteRecord"]:
        """The next few records of its section."""
        others = self.section.records
        return [others[(others.index(self) + step) % len(others)] for step in range(1, min(4, len(others)))]

    @property
    def letter(self) -> str:
        first = slug(self.name)[:1].upper()
        return first if first.isalpha() else "0-9"


@dataclass(frozen=True, eq=False)
class SiteArticle:
    """An article, with its address and its facts as its page shows them."""

    title: str
    url: str
    paragraphs: list[str]
    facts: list[Value]


def show_date(day: date, style: str) -> str:
    return style.format(day=day.day, month=MONTHS[day.month - 1], year=day.year)


def past_day(rng: Random, date_style: str, label: str) -> Value:
    day = TODAY.date() - timedelta(days=rng.randrange(3, 400))
    return make_value(label, "date", day.isoformat(), "", date_style)


def make_value(label: str, kind: Kind, bare: str, unit: str = "", date_style: str = DATE_STYLES[0]) -> Value:
    if kind == "date":
        shown = show_date(date.fromisoformat(bare), date_style)
    elif kind == "money":
        sign = f"{unit} " if unit[-1:].isalpha() else unit or "$"
        shown = f"{sign}{Decimal(bare):,.{2 if '.' in bare else 0}f}"
    elif kind == "number":
        digits = f"{Decimal(bare):,f}" if abs(Decimal(bare)) >= 10_000 else bare  # a year has no comma
        shown = digits + unit if unit[:1] in "%°/" else f"{digits} {unit}"
    else:
        shown = bare
    return Value(label, kind, bare, shown)


def resolve_attributes(description: Description, conventions: Conventions) -> list[SiteAttribute]:
    keys = set(conventions.parameters.values())
    attributes = []
    for index, one in enumerate(description.entity.attributes):
        values = sorted({record.values[index] for record in description.records}) if one.kind == "choice" else []
        tokens: set[str] = set()
        options = {value: unique(slug(value) or "option", tokens) for value in values}
        key = unique(slug(one.name).replace("-", "_") or "field", keys)
        attributes.append(SiteAttribute(index, one.name, one.kind, one.unit, key, options))
    return attributes


def resolve_records(
    description: Description, conventions: Conventions, date_style: str
) -> tuple[list[SiteSection], list[SiteRecord]]:
    """The sections, and the records in the order of the site's unsorted lists."""
    rng = conventions.rng
    keys: set[str] = set()
    sections = {
        one.name: SiteSection(
            one.name,
            one.blurb,
            conventions.url(conventions.folders["section"], one.name),
            unique(slug(one.name) or "c", keys),
        )
        for one in description.sections
    }
    folder = conventions.folders["record"]
    url_pattern = rng.randrange(4)
    code_label = rng.choice(("Listing code", "Catalogue code", "Internal code"))
    day_label = rng.choice(("Last review date", "Last edit date", "Page update date"))
    count = len(description.records)
    ids = map(str, rng.sample(range(1000, 10_000 + count), count))
    records = []
    for id_, one in zip(ids, rng.sample(description.records, count), strict=True):
        paths = (folder, one.name), (folder, id_), (one.section, one.name), (folder, id_, one.name)
        values = [
            make_value(attribute.name, attribute.kind, bare, attribute.unit, date_style)
            for attribute, bare in zip(description.entity.attributes, one.values, strict=True)
        ]
        code = f"{''.join(rng.sample('BCDFGHJKLMPRTVWXZ', 2))}-{rng.randrange(10_000, 100_000)}"
        views = make_value("Page views", "number", str(rng.randrange(120, 9000)))
        extras = [make_value(code_label, "code", code), past_day(rng, date_style, day_label), views]
        url = conventions.url(*paths[url_pattern])
        records.append(SiteRecord(id_, one.name, url, one.summary, sections[one.section], values, extras))
        sections[one.section].records.append(records[-1])
    return list(sections.values()), records


def resolve_articles(description: Description, conventions: Conventions, date_style: str) -> list[SiteArticle]:
    return [
        SiteArticle(
            one.title,
            conventions.url(conventions.folders["article"], one.title),
            one.paragraphs,
            [make_value(fact.label, fact.kind, fact.value, fact.unit, date_style) for fact in one.facts],
        )
        for one in description.text.articles
    ]
