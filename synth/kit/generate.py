"""The generator: describes a site with no model, from a category's phrases and the spec's seed."""

import random
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import cycle, islice

from weblica.synth.kit.category import Category, Topic, categories
from weblica.synth.kit.description import (
    Article,
    Attribute,
    Brand,
    Choice,
    Copy,
    Description,
    Entity,
    Fact,
    Record,
    Section,
)
from weblica.synth.kit.match_profile import adapt_category, nearest_style
from weblica.synth.kit.normalize import is_distinctive, overlaps
from weblica.synth.kit.phrases import PhraseExpander, ValueSpec, alternatives
from weblica.synth.site import SiteSpec, T
from weblica.synth.site_profile import SiteProfile

_TRIES = 200
_SIZES = {" +": (0.55, 1.0), " -": (0.0, 0.45)}
"""The range of a record's size, by the end of its section's label."""


def describe(spec: SiteSpec, like: SiteProfile | None = None) -> Description:
    """A normalized description, the same for the same arguments. `like` is a recorded site to resemble."""
    rng = spec.rng("description")
    if not like:
        return _Writer(spec.deal(categories(), "category"), rng, SiteProfile()).description()
    category = adapt_category(like, rng)
    look = {"style": nearest_style(like, category.archetype, category.picture, rng), "colour": like.colour}
    return _Writer(category, rng, like).description().model_copy(update=look)


class _Writer:
    def __init__(self, category: Category, rng: random.Random, like: SiteProfile) -> None:
        self.category = category
        self.rng = rng
        self.wording = PhraseExpander(rng, category.words)
        self.currency = rng.choice("$$$£€")
        singular, plural = self.wording.say(category.thing).split("/")
        brands = (self.wording.say(category.brand) for _ in range(_TRIES))
        brand = next((name for name in brands if not like.is_named_in(name)), None) or self.wording.say("{Coined}")
        self.given = {"thing": singular, "things": plural, "brand": brand}
        self.attributes = self._attributes()

    def description(self) -> Description:
        category = self.category
        labels = self._some(category.sections, self.rng.randint(4, 7))
        sections = {label: self._section(label) for label in labels}
        attributes = [Attribute(name=name, kind=of.kind, unit=self._unit(of)) for name, of in self.attributes.items()]
        return Description(
            category=category.title,
            brand=Brand(name=self.given["brand"], tagline=self._say(category.tagline), archetype=category.archetype),
            entity=Entity(
                singular=self.given["thing"],
                plural=self.given["things"],
                attributes=attributes,
                picture=category.picture,
            ),
            sections=list(sections.values()),
            records=self._records(sections),
            text=Copy(
                headline=self._say(category.headline),
                pitch=self._say(category.pitch),
                highlights=self.wording.several(category.highlights, self.rng.randint(3, 4), **self.given),
                basket=self._say(category.basket),
                request=self._say(category.request),
                choices=self._choices(),
                articles=self._articles(),
            ),
        )

    def _say(self, phrase: str, **more: str) -> str:
        return self.wording.say(phrase, **self.given, **more)

    def _some(self, among: Iterable[T], count: int) -> list[T]:
        """A random sample that keeps the items' order."""
        items = list(among)
        return [items[place] for place in sorted(self.rng.sample(range(len(items)), min(count, len(items))))]

    def _unit(self, values: ValueSpec) -> str:
        return self.currency if values.kind == "money" else values.unit

    def _attributes(self) -> dict[str, ValueSpec]:
        """The category's first attribute and some others, with at least two choices and two amounts."""
        first, *rest = ((self._say(name), ValueSpec.parse(text)) for name, text in self.category.attributes.items())
        self.rng.shuffle(rest)
        choices = [each for each in rest if each[1].kind == "choice"]
        amounts = [each for each in rest if each[1].kind in ("number", "money")]
        needed = [*choices[:2], *amounts[: 1 if first[1].kind in ("number", "money") else 2]]
        self.rng.shuffle(needed)
        spare = [each for each in rest if each not in needed]
        chosen = dict([first, *needed, *spare[: max(2, len(spare) - self.rng.randint(0, 2))]])
        for name, values in chosen.items():
            if values.kind == "choice":
                options = self._some(values.options, self.rng.randint(4, 6))
                chosen[name] = replace(values, options=tuple(dict.fromkeys(map(self._say, options))))
        return chosen

    def _section(self, label: str) -> Section:
        name = self._say(label[:-2] if label[-2:] in _SIZES else label)
        return Section(name=name, blurb=self._say(self.category.blurb, section=name))

    def _records(self, sections: dict[str, Section]) -> list[Record]:
        """No name overlaps another, and no name or summary gives away the value of a choice."""
        count = self.rng.randint(60, 90)
        labels = list(islice(cycle(sections), count * 2 // 3))
        labels += self.rng.choices(list(sections), k=count - len(labels))
        self.rng.shuffle(labels)
        options = (option for of in self.attributes.values() if of.kind == "choice" for option in of.options)
        any_option = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, options))})(?!\w)", re.IGNORECASE)
        records: list[Record] = []
        taken = [self.given["brand"].casefold()]
        stems: set[str] = set()
        for label in labels:
            for attempt in range(_TRIES):
                kind = self._say(self.category.sections[label])
                name = self._say(self.category.name, kind=kind)
                summary = f"{self._say(self.category.summary, kind=kind)} {self._say(self.category.remark, kind=kind)}"
                stem = name.replace(kind, "").casefold()
                repeats = stem in stems and attempt < 5
                if not (repeats or any_option.search(f"{name} {summary}") or overlaps(name.casefold(), taken)):
                    taken.append(name.casefold())
                    stems.add(stem)
                    size = self.rng.uniform(*_SIZES.get(label[-2:], (0.1, 0.9)))
                    values = [
                        self._value(place, of, size, records) for place, of in enumerate(self.attributes.values())
                    ]
                    records.append(Record(name=name, section=sections[label].name, summary=summary, values=values))
                    break
        return records

    def _value(self, place: int, values: ValueSpec, size: float, earlier: list[Record]) -> str:
        """Codes never repeat, and numbers seldom, so that "the cheapest" is one thing."""
        seen = {record.values[place] for record in earlier}
        for _ in range({"choice": 1, "code": _TRIES}.get(values.kind, 3)):
            if (value := values.draw(self.rng, size)) not in seen:
                break
        return value

    def _choices(self) -> list[Choice]:
        labels = {name.casefold() for name in self.attributes}
        choices = [
            Choice(label=self._say(label), options=self._some(alternatives(text), 5))
            for label, text in self.category.choices.items()
        ]
        shared = [choice for choice in choices[2:] if choice.label.casefold() not in labels]
        return choices[:2] + self._some(shared, self.rng.randint(2, 3))

    def _articles(self) -> list[Article]:
        own, *rest = self.category.articles
        seen: set[str] = set()
        return [self._article(topic, seen) for topic in (own, *self._some(rest, self.rng.randint(3, 5)))]

    def _article(self, topic: Topic, seen: set[str]) -> Article:
        facts = []
        for label in self._some(topic.facts, self.rng.randint(2, 3)):
            values = ValueSpec.parse(topic.facts[label])
            drawn = (values.draw(self.rng) for _ in range(_TRIES))
            value = next(value for value in drawn if value not in seen and is_distinctive(values.kind, value))
            seen.add(value)
            facts.append(Fact(label=self._say(label), kind=values.kind, value=value, unit=self._unit(values)))
        paragraphs = [self._say(each) for each in alternatives(topic.text)]
        closing = self.wording.several(self.category.closing, self.rng.randint(1, 3), **self.given)
        return Article(title=self._say(topic.title), paragraphs=paragraphs + closing, facts=facts)
