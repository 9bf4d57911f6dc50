"""Makes a description fit to build. It drops what is unusable and repairs values, but never writes words of its own."""

import random
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from statistics import median

from weblica.synth.kit.description import Article, Attribute, Choice, Copy, Description, Entity, Fact, Record, Section
from weblica.synth.site import TODAY, T
from weblica.tasks.answers import amounts, dates, words

LEAST_SECTIONS, MOST_SECTIONS = 4, 7
LEAST_RECORDS = 16
LEAST_IN_SECTION = 3
MOST_OPTIONS = 8
LEAST_FACT = 11
"""Smaller whole numbers stand on any page, so they cannot be answers."""

_CURRENCIES = {"usd": "$", "dollars": "$", "eur": "€", "euros": "€", "gbp": "£", "pounds": "£"}


class UnusableDescription(ValueError):
    """A fault that only the description's writer can mend. The message is worded for a model."""


def normalize_description(description: Description) -> Description:
    """Raises UnusableDescription if too little is left. Normalizing a second time changes nothing."""
    rng = random.Random(description.brand.name)
    sections = normalize_sections(description.sections)
    records = usable_records(description.records, sections, [description.brand.name])
    sizes = Counter(record.section for record in records)
    sections = [section for section in sections if sizes[section.name] >= LEAST_IN_SECTION]
    records = [record for record in records if sizes[record.section] >= LEAST_IN_SECTION]
    _need(LEAST_SECTIONS, sections, f"sections that have {LEAST_IN_SECTION} items or more")
    _need(LEAST_RECORDS, records, "items, none with another's name inside its own")

    columns: dict[str, tuple[Attribute, list[str]]] = {}
    for place, attribute in enumerate(description.entity.attributes):
        given = [record.values[place] if place < len(record.values) else "" for record in records]
        if column := _column(attribute, given, rng):
            columns.setdefault(spaced(attribute.name), (attribute, column))
    entity = normalize_entity(
        description.entity.model_copy(update={"attributes": [each for each, _ in columns.values()]})
    )
    rows = zip(*(columns[attribute.name][1] for attribute in entity.attributes), strict=True)
    options = {value for each, column in columns.values() if each.kind == "choice" for value in column}
    records = [
        record.model_copy(update={"values": list(row), "summary": _without(record.summary, {*options, *row})})
        for record, row in zip(records, rows, strict=True)
    ]
    articles = usable_articles(description.text.articles)
    _need(3, articles, f"articles, each with two facts that no other has, of values from {LEAST_FACT} up")
    text = _hide_facts(description.text, articles)
    text.choices = normalize_choices(text.choices)
    colour = description.colour.lower() if re.fullmatch(r"#[0-9a-fA-F]{6}", description.colour) else ""
    return description.model_copy(
        update={"entity": entity, "sections": sections, "records": records, "text": text, "colour": colour}
    )


def normalize_sections(sections: Iterable[Section]) -> list[Section]:
    kept = _distinct((Section(name=spaced(each.name), blurb=each.blurb) for each in sections), lambda each: each.name)
    return _need(LEAST_SECTIONS, kept, "sections with different names")[:MOST_SECTIONS]


def normalize_entity(entity: Entity) -> Entity:
    kept = [
        Attribute(name=spaced(each.name), kind=each.kind, unit=_unit(each))
        for each in _distinct(entity.attributes, lambda each: each.name)
    ]
    _need(2, [each for each in kept if each.kind == "choice"], "differently named properties that have a few options")
    _need(2, [each for each in kept if each.kind in ("number", "money")], "differently named measures or prices")
    return entity.model_copy(update={"attributes": kept})


def usable_records(records: Iterable[Record], sections: Sequence[Section], taken: Iterable[str] = ()) -> list[Record]:
    """The records of known sections, less each whose name overlaps an earlier one's, as "Oak Desk" does "Oak"."""
    section_names = {words(each.name): each.name for each in sections}
    names = [name.casefold() for name in taken]
    kept = []
    for record in records:
        name = spaced(record.name)
        section = section_names.get(words(record.section))
        is_name = words(name) and not re.search(r"[{}]", name)  # a weak model's JSON leaks into its texts
        if section and is_name and not overlaps(name.casefold(), names):
            names.append(name.casefold())
            kept.append(record.model_copy(update={"name": name, "section": section}))
    return kept


def overlaps(name: str, others: Iterable[str]) -> bool:
    """Whether the name holds one of the others, or is held in one."""
    return any(name in other or other in name for other in others)


def normalize_options(options: Iterable[str]) -> list[str]:
    return _distinct(map(spaced, options), str)[:MOST_OPTIONS]


def normalize_choices(choices: Iterable[Choice]) -> list[Choice]:
    mended = (Choice(label=spaced(each.label), options=normalize_options(each.options)) for each in choices)
    kept = _distinct((each for each in mended if len(each.options) > 1), lambda each: each.label)
    return _need(3, kept, "form choices, with different labels and each with different options")


def usable_articles(articles: Iterable[Article]) -> list[Article]:
    """The articles that have two facts with labels of their own. A whole number that repeats another is raised."""
    kept: list[Article] = []
    values: set[str] = set()
    for article in _distinct(articles, lambda each: each.title):
        labels = {words(fact.label) for earlier in kept for fact in earlier.facts}
        normalized = map(_fact, _distinct(article.facts, lambda each: each.label))
        facts = [fact for fact in normalized if fact and words(fact.label) not in labels]
        if len(facts) >= 2:
            for fact in facts:
                while fact.value in values and fact.value.isdigit():
                    fact.value = str(int(fact.value) + 1)
                values.add(fact.value)
            kept.append(Article(title=spaced(article.title), paragraphs=article.paragraphs, facts=facts))
    return kept


def is_distinctive(kind: str, value: str) -> bool:
    """Whether the value can be an answer: it is not one of the small whole numbers that stand on any page."""
    return kind not in ("number", "money") or float(value) not in range(LEAST_FACT)


def _fact(fact: Fact) -> Fact | None:
    value = _value(fact.kind, fact.value)
    if not value or not is_distinctive(fact.kind, value):
        return None
    label = re.sub(r"^(what is )?the |[?:.]+$", "", spaced(fact.label), flags=re.IGNORECASE)
    return Fact(label=label, kind=fact.kind, value=value, unit=_unit(fact))


def _hide_facts(text: Copy, articles: list[Article]) -> Copy:
    """The text with these articles, less the sentences that give a fact's value away. The kit states each once."""
    secrets = {fact.value for article in articles for fact in article.facts}

    def cleared(texts: list[str]) -> list[str]:
        return list(filter(None, (_without(each, secrets) for each in texts)))

    articles = [each.model_copy(update={"paragraphs": cleared(each.paragraphs)}) for each in articles]
    changes = {"pitch": _without(text.pitch, secrets), "highlights": cleared(text.highlights), "articles": articles}
    return text.model_copy(update=changes)


def _column(attribute: Attribute, given: list[str], rng: random.Random) -> list[str] | None:
    """One attribute's values, valid and varied enough to ask about, or None. A gap gets another record's value."""
    read = {text: _value(attribute.kind, text) for text in set(given)}
    values = [read[text] for text in given]
    valid = [value for value in values if value]
    if attribute.kind == "code":
        if len(set(valid)) == len(values):
            return values
        prefix = "".join(rng.sample("ABCDEFGHKLMNPRSTVWX", 2))
        return [f"{prefix}-{number}" for number in rng.sample(range(10_000, 100_000), len(values))]
    if not valid:
        return None
    values = [value or rng.choice(valid) for value in values]
    if attribute.kind == "choice":
        keys = {value: words(value) for value in values}
        spellings = {key: value for value, key in reversed(keys.items())}
        return [spellings[keys[value]] for value in values] if 1 < len(spellings) <= MOST_OPTIONS else None
    if attribute.kind == "date":
        days = rng.sample(range(1, 2 * len(values)), len(values))
        return values if len(set(values)) > 2 else [str(TODAY.date() + timedelta(days=day)) for day in days]
    numbers = list(map(float, values))
    decimals = max(len(value.partition(".")[2]) for value in values)
    if len(set(numbers)) <= 2:
        middle = max(median(numbers), len(numbers) / 10**decimals)
        numbers = [middle * rng.uniform(0.5, 1.5) for _ in numbers]
    return [f"{number:.{decimals}f}" for number in numbers]


def _value(kind: str, text: str) -> str:
    """The value in the text, without a unit. Empty unless the text holds exactly one value of this kind."""
    text = spaced(text)
    if kind in ("number", "money"):
        found = amounts(text)
        if len(found) != 1 or not 0 <= found[0].value < 10**9:
            return ""
        decimals = re.search(r"\d\.(\d\d?)", text)
        return f"{found[0].value:z.{len(decimals[1]) if decimals else 0}f}"
    if kind == "date":
        days: list[date] = [day for readings in dates(text) for day in readings]
        return days[0].isoformat() if len(days) == 1 and 1000 <= days[0].year < 3000 else ""
    return text if words(text) else ""


def _unit(of: Attribute | Fact) -> str:
    unit = spaced(of.unit)
    if of.kind == "money":
        return next((sign for sign in unit if sign in "$£€¥₹"), _CURRENCIES.get(unit.lower(), "$"))
    return "" if of.kind != "number" or re.search(r"[\d$£€¥₹]", unit) else unit  # it would read as a second amount


def _without(text: str, values: Iterable[str]) -> str:
    """The text without the sentences that hold any of these values."""
    shown = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, values))})(?!\w|\.\d)", re.IGNORECASE)
    sentences = re.split(r"(?<=[.!?]) ", spaced(text))
    return " ".join(each for each in sentences if not shown.search(re.sub(r"(?<=\d),(?=\d{3})", "", each)))


def _distinct(items: Iterable[T], name: Callable[[T], str]) -> list[T]:
    """The first item of each name. Names are compared as answers are, so "Chairs" and "the chair" are one."""
    kept: dict[tuple[str, ...], T] = {}
    for item in items:
        kept.setdefault(words(name(item)), item)
    return [item for key, item in kept.items() if key]


def _need(least: int, items: list[T], what: str) -> list[T]:
    if len(items) < least:
        raise UnusableDescription(f"It needs {least} {what}, and has {len(items)}.")
    return items


def spaced(text: str) -> str:
    """The text on one line, with single spaces and no control characters."""
    return " ".join("".join(sign if sign.isprintable() else " " for sign in text).split())
