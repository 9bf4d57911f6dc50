"""The words by which Weblica judges where no structure tells, in the web's main languages.

Each topic is a TOML file in this folder. It has a table for each concept, and in that a list of terms for each language.
"""

import tomllib
from functools import cache
from importlib.resources import files


@cache
def terms(topic: str, concept: str) -> frozenset[str]:
    """In all languages, as the file spells them."""
    return frozenset(term for listed in concepts(topic)[concept].values() for term in listed)


@cache
def concepts(topic: str) -> dict[str, dict[str, list[str]]]:
    """The terms of each concept, by language."""
    return tomllib.loads((files(__name__) / f"{topic}.toml").read_text(encoding="utf-8"))
