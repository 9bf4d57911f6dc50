"""A model writes a site's description in a dozen short calls. One too small for that rewrites the generator's."""

import asyncio
import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import TypeVar

from weblica.core.prompts import filled
from weblica.llm import CallFailed, Model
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
from weblica.synth.kit.generate import describe
from weblica.synth.kit.match_profile import nearest_style
from weblica.synth.kit.normalize import (
    LEAST_RECORDS,
    LEAST_SECTIONS,
    UnusableDescription,
    normalize_choices,
    normalize_description,
    normalize_entity,
    normalize_options,
    normalize_sections,
    usable_articles,
    usable_records,
)
from weblica.synth.site import TODAY, SiteSpec, T, draw_topic
from weblica.synth.site_profile import SiteProfile
from weblica.synth.writers.description import replies
from weblica.tasks.answers import words

RECORDS = 60
ARTICLES = 4
THEMES = (
    "fees and payment",
    "changes and cancellations",
    "the organisation and its history",
    "getting in touch",
    "accounts and membership",
    "what newcomers ask most",
    "rules and limits",
    "privacy",
)
ROUNDS = 3
"""How often a question is put. A weak model repeats itself when asked for a repair, so each round allows just one."""
SMALL_BILLIONS = 4
"""A model with fewer billions of parameters than this cannot plan a site."""

R = TypeVar("R", bound=replies.Reply)

_PER_SECTION = LEAST_RECORDS // LEAST_SECTIONS
_SIZE = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?(?=b)|\d{2,3}(?=m))([bm])(?![a-z])")


async def write_description(
    model: Model, spec: SiteSpec, like: SiteProfile | None = None, restarts: int = 0
) -> Description:
    """A normalized description. Raises CallFailed if this site is lost, and ModelUnusable if every site would be."""
    writer = _Rewriter if is_small_model(model.name) else _Author
    # Seeds are part of the reply cache's key, so a site that was given up gets new replies.
    rng = spec.rng("interview" + " again" * restarts)
    try:
        return normalize_description(await writer(model, spec, like, rng).description())
    except UnusableDescription as problem:
        raise CallFailed(f"The model's description is unusable. {problem} Try a stronger model.", "invalid") from None


@dataclass
class DescriptionPrompter:
    """Asks a model for the parts of one site's description."""

    model: Model
    spec: SiteSpec
    like: SiteProfile | None
    rng: Random
    known: dict[str, object] = field(default_factory=dict)
    """Values that every later prompt may use."""

    async def ask(self, prompt: str, schema: type[R], use: Callable[[R], T], **values: object) -> T:
        """Returns what `use` makes of the reply. If that raises UnusableDescription, the model is told why."""

        def check(reply: R) -> None:
            use(reply)

        text = filled(__package__, f"prompts/{prompt}.txt", **self.known, **values).strip()
        rounds = 0
        while True:
            rounds += 1
            seed = self.rng.getrandbits(31)
            try:
                return use(await self.model.ask_for(schema, text, repairs=1, check=check, temperature=1, seed=seed))
            except CallFailed as error:
                if error.reason != "invalid" or rounds == ROUNDS:
                    raise

    def refuse_names(self, *names: str) -> None:
        if not all(map(words, names)):
            raise UnusableDescription("A name or a label is empty. Each must have a word.")
        if any(map(self.is_borrowed, names)):
            raise UnusableDescription("It uses a name from the real site. Invent another.")

    def is_borrowed(self, name: str) -> bool:
        """Whether the name is taken from the recorded site that this one is to resemble."""
        return bool(self.like and (self.like.is_named_in(name) or name in self.like.items))


class _Author(DescriptionPrompter):
    """Every word is the model's. Code supplies the codes, and values that are missing, invalid or all alike."""

    async def description(self) -> Description:
        like = self.like
        category, style = draw_topic(self.spec)
        section_count = self.rng.randint(5, 7)
        outline, sections = await self.ask(
            "outline",
            replies.outline_of(section_count),
            self._outlined,
            subject=like.text() if like else f"Subject: {category}\nLook: {style}",
            initial=self.rng.choice("ABCDEFGHJKLMNOPRSTVW"),
            sections=section_count,
        )
        names = ", ".join(section.name for section in sections)
        category = outline.plural if like else category
        site = f'The web site "{outline.brand}" ({category}) lists {outline.plural}, in the sections {names}.'
        self.known |= {"site": f"{site}\n\n{like.text(8)}" if like else site, "plural": outline.plural}

        entity, options = await self.ask("properties", replies.Properties, lambda reply: _entity(outline, reply))
        records: list[Record] = []
        for section in sections:
            used = [outline.brand, *(record.name for record in records)]
            records += await self._records(section, math.ceil(RECORDS / len(sections)), entity, options, used)
        self._vary(records, entity, options)
        wording, choices = await self.ask("wording", replies.Wording, self._worded)
        return Description(
            category=category,
            brand=Brand(name=outline.brand, tagline=outline.tagline, archetype=outline.archetype),
            entity=entity,
            sections=sections,
            records=records,
            text=Copy(**wording.model_dump(exclude={"choices"}), choices=choices, articles=await self._articles()),
            style=nearest_style(like, outline.archetype, outline.picture, self.rng) if like else outline.style,
            colour=(like and like.colour) or outline.colour,
        )

    def _outlined(self, outline: replies.Outline) -> tuple[replies.Outline, list[Section]]:
        self.refuse_names(outline.brand, outline.tagline, outline.singular, outline.plural)
        return outline, normalize_sections(Section(**part.model_dump()) for part in outline.sections)

    async def _records(
        self, section: Section, count: int, entity: Entity, options: dict[str, list[str]], used: list[str]
    ) -> list[Record]:
        """One section's records. It keeps the usable ones of each reply, and asks again while they are too few."""
        kept: list[Record] = []
        units = ", ".join(f"{each.name} in {each.unit}" for each in entity.attributes if each.unit) or "none"
        for _ in range(ROUNDS):
            names = [*used[1:], *(record.name for record in kept)]
            items = await self.ask(
                "items",
                replies.items_of(count - len(kept), entity.attributes, options),
                lambda reply: reply.items[:count],
                count=count - len(kept),
                section=section.name,
                units=units,
                today=TODAY.date(),
                taken=_list_taken("names", names[-40:]),
            )
            fresh = [_record(item, section, entity) for item in items if not self.is_borrowed(item.name)]
            kept = usable_records([*kept, *fresh], [section], used)
            if len(kept) >= _PER_SECTION:
                break
        return kept

    def _vary(self, records: list[Record], entity: Entity, options: dict[str, list[str]]) -> None:
        """Draws the values of each choice for which the model gave every record the same."""
        for place, attribute in enumerate(entity.attributes):
            if attribute.kind == "choice" and len({record.values[place] for record in records}) < 2:
                for record in records:
                    record.values[place] = self.rng.choice(options[attribute.name])

    def _worded(self, reply: replies.Wording) -> tuple[replies.Wording, list[Choice]]:
        self.refuse_names(reply.headline, reply.basket, reply.request)
        return reply, normalize_choices(Choice(**choice.model_dump()) for choice in reply.choices[:6])

    async def _articles(self) -> list[Article]:
        """Asks for an article on one theme after another, until enough are usable."""
        articles: list[Article] = []
        for theme in self.rng.sample(THEMES, len(THEMES)):
            labels = [fact.label for article in articles for fact in article.facts]
            page = await self.ask(
                "page", replies.Page, lambda page: page, theme=theme, taken=_list_taken("labels", labels)
            )
            facts = [Fact(**figure.model_dump()) for figure in page.facts[:3]]
            article = Article(title=page.title, paragraphs=page.paragraphs[:5], facts=facts)
            articles = usable_articles([*articles, article])
            if len(articles) == ARTICLES:
                break
        return articles


class _Rewriter(DescriptionPrompter):
    """For a model too small to plan a site: it rewrites a part of the generator's description.

    The model writes the brand, tagline and headline, and the names and summaries of the first few records of some
    sections. The category, sections, attributes, values, forms, articles and all other records stay the generator's.
    """

    async def description(self) -> Description:
        draft = await asyncio.to_thread(describe, self.spec, self.like)
        old = draft.brand.name
        self.known = {"category": draft.category, "plural": draft.entity.plural}
        new = await self.ask("branding", replies.Branding, self._branded, name=old, tagline=draft.brand.tagline)
        draft.brand.name, draft.brand.tagline = new.name, new.tagline
        draft.text.headline = new.headline
        draft.text.pitch = draft.text.pitch.replace(old, new.name)
        for article in draft.text.articles:
            article.title = article.title.replace(old, new.name)
            article.paragraphs = [paragraph.replace(old, new.name) for paragraph in article.paragraphs]

        renamed = False
        for place, section in enumerate(draft.sections):
            if renamed and place >= LEAST_SECTIONS:
                break
            records = [record for record in draft.records if record.section == section.name]
            reply = await self.ask("names", replies.NAMES, lambda reply: reply, section=section.name)
            for record, item in zip(records, reply.items, strict=False):
                others = [new.name, *(each.name for each in draft.records)]
                proposed = record.model_copy(update={"name": item.name})
                if usable_records([proposed], [section], others) and not self.is_borrowed(item.name):
                    record.name, record.summary = item.name, item.summary
                    renamed = True
        if not renamed:
            raise UnusableDescription(f"It names no {draft.entity.plural} of its own.")
        return draft

    def _branded(self, reply: replies.Branding) -> replies.Branding:
        self.refuse_names(reply.name, reply.tagline, reply.headline)
        return reply


def _entity(outline: replies.Outline, reply: replies.Properties) -> tuple[Entity, dict[str, list[str]]]:
    """The entity, and the options of each of its choices."""
    measures = [Attribute(name=each.label, kind=each.kind, unit=each.unit) for each in reply.measures[:4]]
    offered = ((each.label, normalize_options(each.options)) for each in reply.properties[:4])
    options = {label: values for label, values in offered if len(values) > 1}
    choices = [Attribute(name=label, kind="choice") for label in options]
    rest = [Attribute(name=reply.date_label, kind="date"), Attribute(name=reply.code_label, kind="code")]
    attributes = [*measures[:1], *choices[:1], *measures[1:2], *choices[1:], *measures[2:], *rest]
    entity = Entity(singular=outline.singular, plural=outline.plural, attributes=attributes, picture=outline.picture)
    return normalize_entity(entity), options


def _record(item: replies.Item, section: Section, entity: Entity) -> Record:
    given = item.values.model_dump(by_alias=True)
    values = [given.get(attribute.name) or "" for attribute in entity.attributes]
    return Record(name=item.name, section=section.name, summary=item.summary, values=values)


def _list_taken(what: str, names: list[str]) -> str:
    return f"\nThese {what} are taken: {json.dumps(names, ensure_ascii=False)}" if names else ""


def is_small_model(model_name: str) -> bool:
    """Goes by the size that open models have in their names: "SmolLM2-135M-Instruct", "qwen3:1.7b"."""
    sizes = [float(number) / (1000 if unit == "m" else 1) for number, unit in _SIZE.findall(model_name.lower())]
    return bool(sizes) and max(sizes) < SMALL_BILLIONS
