"""How the generator follows a recorded site: its nearest category, its labels and words where they fit, its style."""

import math
import random
import re
from collections import Counter
from functools import cache
from statistics import mean

from weblica.synth.kit.category import Category, categories
from weblica.synth.kit.look.tables import read_styles
from weblica.synth.kit.phrases import alternatives
from weblica.synth.site_profile import SiteProfile, is_common, terms_of
from weblica.tasks.answers import words

_NEARLY = 0.9
"""A category that scores this share of the best is as good."""
_NEAR_STYLES = 3
_DARK, _PLAIN = ("dark", "black", "deep"), ("white", "grey")
_SERIFS = ("gelasio", "cormorant-garamond", "libre-bodoni", "fraunces", "zilla-slab")
_BESIDE, _IN_ROWS = ("sidebar", "rail", "column"), ("row", "line")
_LABEL = re.compile(r"[^\W\d_][\w'’&,-]*( [\w'’&,-]*[\w&]){0,2}")  # it has no sign of the category files' language


def follow(like: SiteProfile, rng: random.Random) -> Category:
    category = nearest_category(like, rng)
    things = [each for each in alternatives(category.thing) if _stems(each) & _stems(" ".join(like.terms[:10]))]
    last_words = (found[0] for item in like.items if (found := re.search(r"(?<= )[A-Z][a-z]{3,11}$", item)))
    nouns = [category.words["noun"], *(word for word in last_words if not is_common(word))]
    return category.model_copy(
        update={
            "thing": "|".join(things) or category.thing,
            "sections": _sections(category, like),
            "words": category.words | {"noun": "|".join(nouns)},
        }
    )


def nearest_category(like: SiteProfile, rng: random.Random) -> Category:
    """By shared words, of which the rare ones count most. With none, any that has a basket if the site has one."""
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
    """One of the few whose traits are most likely to come out as the site's."""
    styles = read_styles()
    usual, subject = styles.pop("any"), {archetype, motif}

    def distance(name: str) -> float:
        traits = {trait: values.split() for trait, values in (usual | styles[name]).items()}

        def miss(trait: str, values: tuple[str, ...], wanted: bool) -> float:
            return mean((value in values) != wanted for value in traits[trait])

        return (
            8 * miss("scheme", _DARK, like.dark)
            + 2 * miss("scheme", _PLAIN, min(bytes.fromhex(like.background[1:])) > 240)
            + 2 * miss("font", _SERIFS, like.serif)
            + miss("heads", _SERIFS, like.serif)
            + 3 * miss("shell", _BESIDE, like.placement == "side")
            + bool(like.columns) * 2 * miss("card", _IN_ROWS, like.columns == 1)
            + min(abs(mean(map(int, traits["radius"])) - like.radius) / 6, 2)
            + 3 * subject.isdisjoint([*traits.get("suits", ()), *traits.get("made_for", ())])
            + 3 * bool(subject.intersection(traits.get("never", ())))
        )

    return rng.choice(sorted(styles, key=distance)[:_NEAR_STYLES])


@cache
def _vocabularies() -> list[dict[str, int]]:
    """What a category is about counts more than how it talks."""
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
    """The site's labels, if some of them show that its navigation divides things as this category does."""
    labels = {words(label): label for label in like.navigation if _LABEL.fullmatch(label) and not is_common(label)}
    spaced = {stems: re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label) for stems, label in labels.items() if stems}
    known = {name: kinds for label, kinds in category.sections.items() for name in _names(label)}
    if len(spaced.keys() & {*known, *_names("|".join(category.sections.values()))}) < 2:
        return category.sections
    thing, sections = alternatives(category.thing)[0].split("/")[0], {}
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
