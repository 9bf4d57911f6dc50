"""Reads the manual, and runs its examples."""

import re
from dataclasses import dataclass
from functools import cache

from markdown_it import MarkdownIt

from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@dataclass(frozen=True)
class Block:
    page: str
    heading: str
    """The last of level 1 or 2 above it."""
    language: str
    code: str


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def headings(page):
    found = tokens(page)
    return [found[place + 1].content for place, token in enumerate(found) if token.type == "heading_open"]


def anchors(page):
    """As GitHub spells them."""
    slugs = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings(page)]
    return {f"{slug}-{count}" if (count := slugs[:place].count(slug)) else slug for place, slug in enumerate(slugs)}


def inline(page, *kinds):
    return [child for token in tokens(page) for child in token.children or () if child.type in kinds]


def blocks(page, *languages):
    found, heading = [], ""
    for place, token in enumerate(tokens(page)):
        if token.type == "heading_open" and token.tag in ("h1", "h2"):
            heading = tokens(page)[place + 1].content
        elif token.type == "fence" and token.info in languages:
            found.append(Block(page.name, heading, token.info, token.content))
    return found


def example(page, heading, number=0):
    return [block.code for block in blocks(ROOT / "docs" / page, "python") if block.heading == heading][number]


def run(code):
    """Returns its variables."""
    exec(code, variables := {})  # noqa: S102 - our own docs
    return variables
