"""The generator's vocabulary: `categories/ARCHETYPE/NAME.toml`, on top of `ARCHETYPE.toml` and `common.toml`.

Their texts are in the syntax of `phrases`. A later file replaces a text, and adds to a table or to the articles.
A category with `atypical = true` does without its archetype's file.
"""

from functools import cache
from typing import Any, get_args

from pydantic import BaseModel

from weblica.synth.kit import data
from weblica.synth.kit.description import Archetype


class Topic(BaseModel):
    """The phrases from which an article is made."""

    title: str
    text: str
    """Each alternative is a paragraph."""
    facts: dict[str, str]


class Category(BaseModel, frozen=True, extra="forbid"):
    """The phrases from which the generator describes one kind of site, such as a bookshop."""

    title: str
    archetype: Archetype
    thing: str
    """Singular and plural, as in `book/books`."""
    picture: str
    brand: str
    tagline: str
    headline: str
    pitch: str
    highlights: str
    basket: str
    request: str
    blurb: str
    name: str
    """A record's name. `{Kind}` stands for one of the kinds in its section."""
    summary: str
    remark: str
    """A second sentence for the summary."""
    closing: str
    """Paragraphs that suit any article."""
    sections: dict[str, str]
    """The kinds of thing in each. A name that ends in " +" holds large or dear things, and one in " -" small ones."""
    attributes: dict[str, str]
    """The values of each attribute, by its name. Every site has the first."""
    choices: dict[str, str]
    articles: list[Topic]
    words: dict[str, str]


@cache
def categories() -> tuple[Category, ...]:
    found = []
    common = data.read_table("categories/common.toml")
    for archetype in get_args(Archetype):
        typical = _merged(common, data.read_table(f"categories/{archetype}.toml"))
        for name in sorted(file.name for file in (data.FOLDER / "categories" / archetype).iterdir()):
            if name.endswith(".toml"):
                own = data.read_table(f"categories/{archetype}/{name}") | {"archetype": archetype}
                base = common if own.pop("atypical", False) else typical
                found.append(Category.model_validate(_merged(base, own)))
    return tuple(found)


def _merged(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    """`above` laid over `below`. In tables and lists, the entries of `above` come first."""
    merged = dict(below)
    for key, value in above.items():
        if isinstance(value, dict):
            value = value | {name: entry for name, entry in below.get(key, {}).items() if name not in value}
        elif isinstance(value, list):
            value = value + below.get(key, [])
        merged[key] = value
    return merged
