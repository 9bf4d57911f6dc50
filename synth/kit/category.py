"""The generator's vocabulary: `categories/ARCHETYPE/NAME.toml`, on top of `ARCHETYPE.toml` and `common.toml`.

Their texts are in the language of `phrases`. A later file replaces a text, and adds to a table or to the articles.
A category with `atypical = true` does without its archetype's file.
"""

import tomllib
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict

from weblica.synth.kit.description import Archetype


class Topic(BaseModel):
    """What an article is made from."""

    title: str
    text: str
    """Each alternative is a paragraph."""
    facts: dict[str, str]


class Category(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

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
    """Of a record. `{Kind}` is one of its section's."""
    summary: str
    remark: str
    """A second sentence for the summary."""
    closing: str
    """Paragraphs that suit any article."""
    sections: dict[str, str]
    """The kinds of thing in each. A name that ends in " +" holds large or dear things, and one in " -" small ones."""
    attributes: dict[str, str]
    """Every site has the first."""
    choices: dict[str, str]
    articles: list[Topic]
    words: dict[str, str]


@cache
def categories() -> tuple[Category, ...]:
    folder, found = files(__package__) / "categories", []
    common = _read(folder / "common.toml")
    for archetype in get_args(Archetype):
        typical = _over(common, _read(folder / f"{archetype}.toml"))
        for file in sorted((folder / archetype).iterdir(), key=lambda file: file.name):
            if file.name.endswith(".toml"):
                own = _read(file) | {"archetype": archetype}
                found.append(Category.model_validate(_over(common if own.pop("atypical", False) else typical, own)))
    return tuple(found)


def _read(file: Traversable) -> dict[str, Any]:
    return tomllib.loads(file.read_text(encoding="utf-8"))


def _over(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    """In tables and lists, the more particular entries come first."""
    merged = dict(below)
    for key, value in above.items():
        if isinstance(value, dict):
            value = value | {name: entry for name, entry in below.get(key, {}).items() if name not in value}
        elif isinstance(value, list):
            value = value + below.get(key, [])
        merged[key] = value
    return merged
