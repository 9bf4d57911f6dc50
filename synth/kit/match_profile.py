"""For `synth --like`: picks the category, the sections and the style that are nearest to a recorded site's profile."""

import math
import random
import re
from collections import Counter
from functools import cache
from statistics import mean

from weblica.synth.kit.category import Category, categories
from weblica.synth.kit.look.choose import STYLES, style_options
from weblica.synth.kit.phrases import alternatives
from weblica.synth.site_profile import SiteProfile, is_common, terms_of
from weblica.tasks.answers import words

_NEARLY = 0.9
"""A category that scores this share of the best is as good."""
_NEAR_STYLES = 3
_SERIFS = ("gelasio", "cormorant-garamond", "libre-bodoni", "fraunces", "zilla-slab")
_LABEL = re.compile(r"[^\W\d_][\w'’&,-]*( [\w'’&,-]*[\w&]){0,2}")  # no character of the phrase syntax


def adapt_category(like: SiteProfile, rng: random.Random) -> Category:
    """The nearest category, with the site's own section labels and nouns where they fit."""
    category = nearest_category(like, rng)
    things = [each for each in alternatives(category.thing) if _stems(each) & _stems(" ".join(like.terms[:10]))]
    last_words = (word for item in like.items for word in re.findall(r"(?<= )[A-Z][a-z]{3,11}$", item))
    nouns = [category.words["noun"], *(word for word in last_words if not is_common(word))]
    return category.model_copy(
        update={
            "thing": "|".join(things) or category.thing,
            "sections": _sections(category, like),
            "words": category.words | {"noun": "|".join(nouns)},
        }
    )


def nearest_category(like: SiteProfile, rng: random.Random) -> Category:
    """Scores each category by the words that it shares with the site, weighted by inverse document frequency.

    A shop scores one more if the site has a cart, which decides when no word is shared.
    """
    said = Counter(dict.fromkeys(_stems(" ".join([*like.navigation, *like.headings, *like.links])), 0.5))
    for rank, term in enumerate(like.terms):
        said.update(dict.fromkeys(_stems(term), 12 / (rank + 6)))
    vocabularies = _vocabularies()
    users = Counter(stem for vocabulary in vocabularies for stem in vocabulary)
    scores = [
        sum(said[stem] * weight * math.log(len(vocabularies) / users[stem]) for stem, weight in vocabulary.items())
        + (category.archetype == "shop" and "cart" in like.widgets)
        for category, vocabulary in zip(categories(), vocabularies, strict=True)
    ]
    return rng.choice(
        [each for each, score in zip(categories(), scores, strict=True) if score >= _NEARLY * max(scores)]
    )


def nearest_style(like: SiteProfile, archetype: str, motif: str, rng: random.Random) -> str:
    """One of the few styles whose traits are most likely to be drawn as the site has them."""

    def distance(style: str) -> float:
        traits = style_options(style)

        def miss(trait: str, values: tuple[str, ...], wanted: bool) -> float:
            return mean((value in values) != wanted for value in traits[trait])

        return (
            8 * miss("scheme", ("dark", "black", "deep"), like.dark)
            + 2 * miss("scheme", ("white", "grey"), min(bytes.fromhex(like.background[1:])) > 240)
            + 2 * miss("font", _SERIFS, like.serif)
            + miss("heads", _SERIFS, like.serif)
            + 3 * miss("shell", ("sidebar", "rail", "column"), like.placement == "side")
            + (2 * miss("card", ("row", "line"), like.columns == 1) if like.columns else 0)
            + min(abs(mean(map(int, traits["radius"])) - like.radius) / 6, 2)
            + 3 * {archetype, motif}.isdisjoint([*traits.get("suits", ()), *traits.get("made_for", ())])
            + 3 * bool({archetype, motif}.intersection(traits.get("never", ())))
        )

    return rng.choice(sorted(STYLES, key=distance)[:_NEAR_STYLES])


@cache
def _vocabularies() -> list[dict[str, int]]:
    """The weight of each stem, for each category. What a category is about weighs more than how it talks."""
    found = []
    for each in categories():
        weights = {
            1: [each.tagline, each.headline, each.pitch, each.summary, each.remark, *each.attributes.values()],
            2: [each.brand, each.request, *each.sections, *each.sections.values(), *each.attributes],
            4: [each.title, each.thing],
        }
        texts = {weight: re.sub(r"\{\w+\}", "", " ".join(texts)) for weight, texts in weights.items()}
        found.append({stem: weight for weight, text in texts.items() for stem in sorted(_stems(text))})
    return found


def _sections(category: Category, like: SiteProfile) -> dict[str, str]:
    """Sections with the site's navigation labels, if two of those are among the category's. Else the category's."""
    labels = {words(label): label for label in like.navigation if _LABEL.fullmatch(label) and not is_common(label)}
    spaced = {stems: re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label) for stems, label in labels.items() if stems}
    known = {name: kinds for label, kinds in category.sections.items() for name in _names(label)}
    if len(spaced.keys() & {*known, *_names("|".join(category.sections.values()))}) < 2:
        return category.sections
    thing = alternatives(category.thing)[0].split("/")[0]
    sections = {}
    for stems, label in spaced.items():
        if stems in known:
            sections[label] = known[stems]
        elif not _stems(label) & _stems(category.thing) and not any(label.startswith(f"{each} ") for each in sections):
            is_named = "{kind}" in category.name.lower()
            sections[label] = re.sub(r"(?<=[^sui])s$", "", label) if is_named else f"{label} {thing}"
    for label, kinds in category.sections.items():
        if len(sections) < 7 and spaced.keys().isdisjoint(_names(label)):
            sections[label] = kinds
    return sections


def _names(phrase: str) -> list[tuple[str, ...]]:
    return [words(name) for name in alternatives(phrase.strip("[]+- "))]


def _stems(text: str) -> set[str]:
    return set(words(" ".join(terms_of(text))))
