"""For a model too small to plan a site: it rewrites a part of the generator's description.

The model writes the brand, tagline and headline, and the names and summaries of the first few records of some sections.
The category, sections, attributes, values, forms, articles and all other records stay the generator's.
"""

import asyncio
import re

from weblica.synth.kit import normalize
from weblica.synth.kit.description import Description
from weblica.synth.kit.generate import describe
from weblica.synth.writers.description import replies
from weblica.synth.writers.description.prompter import DescriptionPrompter

SMALL_BILLIONS = 4

_SIZE = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?(?=b)|\d{2,3}(?=m))([bm])(?![a-z])")


def is_small_model(model_name: str) -> bool:
    """By the size that open models have in their names: "SmolLM2-135M-Instruct", "qwen3:1.7b"."""
    sizes = [float(number) / (1000 if unit == "m" else 1) for number, unit in _SIZE.findall(model_name.lower())]
    return bool(sizes) and max(sizes) < SMALL_BILLIONS


async def rewrite_generated(prompter: DescriptionPrompter) -> Description:
    draft = await asyncio.to_thread(describe, prompter.spec, prompter.like)
    old, plural = draft.brand.name, draft.entity.plural

    def branded(reply: replies.Branding) -> replies.Branding:
        prompter.refuse_names(reply.name, reply.tagline, reply.headline)
        return reply

    prompter.known = {"category": draft.category, "plural": plural}
    new = await prompter.ask("branding", replies.Branding, branded, name=old, tagline=draft.brand.tagline)
    draft.brand.name, draft.brand.tagline, draft.text.headline = new.name, new.tagline, new.headline
    draft.text.pitch = draft.text.pitch.replace(old, new.name)
    for article in draft.text.articles:
        article.title = article.title.replace(old, new.name)
        article.paragraphs = [paragraph.replace(old, new.name) for paragraph in article.paragraphs]

    renamed = 0
    for place, section in enumerate(draft.sections):
        if renamed and place >= normalize.LEAST_SECTIONS:
            break
        records = [record for record in draft.records if record.section == section.name]
        reply = await prompter.ask("names", replies.Names, lambda reply: reply, section=section.name)
        for record, item in zip(records, reply.items, strict=False):
            others = [new.name, *(each.name for each in draft.records)]
            proposed = record.model_copy(update={"name": item.name})
            if normalize.usable_records([proposed], [section], others) and not prompter.is_borrowed(item.name):
                record.name, record.summary, renamed = item.name, item.summary, renamed + 1
    if not renamed:
        raise normalize.UnusableDescription(f"It names no {plural} of its own.")
    return normalize.normalize_description(draft)
