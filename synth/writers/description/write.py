"""A model writes a description, in a dozen short calls. One that is too small for that rewrites the generator's.

Here, every word is the model's. Code supplies the reference codes, and other values only where the model's are missing,
invalid or all alike.
"""

import math

from weblica.llm import CallFailed, Model
from weblica.synth.kit import normalize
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
from weblica.synth.kit.match_profile import nearest_style
from weblica.synth.kit.normalize import UnusableDescription
from weblica.synth.site import TODAY, SiteSpec, draw_topic
from weblica.synth.site_profile import SiteProfile
from weblica.synth.writers.description import replies
from weblica.synth.writers.description.prompter import ROUNDS, DescriptionPrompter, taken
from weblica.synth.writers.description.rewrite import is_small_model, rewrite_generated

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
_PER_SECTION = normalize.LEAST_RECORDS // normalize.LEAST_SECTIONS


async def write_description(
    model: Model, spec: SiteSpec, like: SiteProfile | None = None, restarts: int = 0
) -> Description:
    """A tidy one. Raises CallFailed if this site is lost, and ModelUnusable if all would be."""
    try:
        if is_small_model(model.name):
            return await rewrite_generated(DescriptionPrompter(model, spec, like, restarts))
        return await _Author(model, spec, like, restarts).description()
    except UnusableDescription as problem:
        raise CallFailed(f"The model's description is unusable. {problem} Try a stronger model.", "invalid") from None


class _Author(DescriptionPrompter):
    async def description(self) -> Description:
        like, (category, style) = self.like, draw_topic(self.spec)
        outline, sections = await self.ask(
            "outline",
            replies.outline_of(parts := self.rng.randint(5, 7)),
            self._outlined,
            subject=like.text() if like else f"Subject: {category}\nLook: {style}",
            initial=self.rng.choice("ABCDEFGHJKLMNOPRSTVW"),
            sections=parts,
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
        description = Description(
            category=category,
            brand=Brand(name=outline.brand, tagline=outline.tagline, archetype=outline.archetype),
            entity=entity,
            sections=sections,
            records=records,
            text=Copy(**wording.model_dump(exclude={"choices"}), choices=choices, articles=await self._articles()),
            style=nearest_style(like, outline.archetype, outline.picture, self.rng) if like else outline.style,
            colour=(like and like.colour) or outline.colour,
        )
        return normalize.normalize_description(description)

    def _outlined(self, outline: replies.Outline) -> tuple[replies.Outline, list[Section]]:
        self.refuse_names(outline.brand, outline.tagline, outline.singular, outline.plural)
        return outline, normalize.normalize_sections(Section(**part.model_dump()) for part in outline.sections)

    async def _records(
        self, section: Section, count: int, entity: Entity, options: dict[str, list[str]], used: list[str]
    ) -> list[Record]:
        """Keeps the usable ones of each reply, and asks for more while they are too few."""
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
                taken=taken("names", names[-40:]),
            )
            fresh = [_record(item, section, entity) for item in items if not self.is_borrowed(item.name)]
            kept = normalize.usable_records([*kept, *fresh], [section], used)
            if len(kept) >= _PER_SECTION:
                break
        return kept

    def _vary(self, records: list[Record], entity: Entity, options: dict[str, list[str]]) -> None:
        for place, attribute in enumerate(entity.attributes):
            if attribute.kind == "choice" and len({record.values[place] for record in records}) < 2:
                for record in records:
                    record.values[place] = self.rng.choice(options[attribute.name])

    def _worded(self, reply: replies.Wording) -> tuple[replies.Wording, list[Choice]]:
        self.refuse_names(reply.headline, reply.basket, reply.request)
        return reply, normalize.normalize_choices(Choice(**choice.model_dump()) for choice in reply.choices[:6])

    async def _articles(self) -> list[Article]:
        """Goes on to further themes while too few are usable."""
        articles: list[Article] = []
        for theme in self.rng.sample(THEMES, len(THEMES)):
            labels = [fact.label for article in articles for fact in article.facts]
            page = await self.ask("page", replies.Page, lambda page: page, theme=theme, taken=taken("labels", labels))
            facts = [Fact(**figure.model_dump()) for figure in page.facts[:3]]
            article = Article(title=page.title, paragraphs=page.paragraphs[:5], facts=facts)
            if len(articles := normalize.usable_articles([*articles, article])) == ARTICLES:
                break
        return articles


def _entity(outline: replies.Outline, reply: replies.Properties) -> tuple[Entity, dict[str, list[str]]]:
    """With the options of each choice."""
    measures = [Attribute(name=each.label, kind=each.kind, unit=each.unit) for each in reply.measures[:4]]
    options = {
        each.label: found for each in reply.properties[:4] if (found := normalize.normalize_options(each.options))[1:]
    }
    choices = [Attribute(name=label, kind="choice") for label in options]
    rest = [Attribute(name=reply.date_label, kind="date"), Attribute(name=reply.code_label, kind="code")]
    attributes = [*measures[:1], *choices[:1], *measures[1:2], *choices[1:], *measures[2:], *rest]
    singular, plural = outline.singular, outline.plural
    entity = Entity(singular=singular, plural=plural, attributes=attributes, picture=outline.picture)
    return normalize.normalize_entity(entity), options


def _record(item: replies.Item, section: Section, entity: Entity) -> Record:
    given = item.values.model_dump(by_alias=True)
    values = [given.get(attribute.name) or "" for attribute in entity.attributes]
    return Record(name=item.name, section=section.name, summary=item.summary, values=values)
