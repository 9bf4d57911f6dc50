"""What differs from site to site in how it works: its widgets, its words, its addresses and its storage keys."""

import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from weblica.synth.kit.description import Description
from weblica.synth.pack import slug
from weblica.synth.site import SiteSpec

WIDGETS: dict[str, tuple[str, ...]] = {
    "nav": ("bar", "hub", "index"),
    "search": ("box", "icon", "scope", "palette"),
    "filter": ("checkboxes", "chips", "lists", "drawer"),
    "sort": ("list", "buttons", "menu"),
    "paginate": ("numbers", "arrows", "more", "field"),
    "form": ("stacked", "columns", "floating"),
    "wizard": ("numbered", "progress", "accordion"),
    "menu": ("hover", "click", "mega", "drawer"),
    "tabs": ("strip", "vertical", "accordion", "overflow"),
    "dialog": ("modal", "sheet", "confirm"),
    "datepicker": ("popup", "double", "inline", "lists"),
    "autocomplete": ("plain", "grouped", "tags", "picker"),
    "table": ("bulk", "grid", "expanding", "actions"),
    "compare": ("tray", "pickers", "pages"),
    "cart": ("page", "drawer", "quick"),
    "scroll": ("long", "endless", "panel", "carousel"),
}
WORDS: dict[str, Any] = json.loads((files("weblica.synth.kit") / "words.json").read_text(encoding="utf-8"))

_STRANGER_SHARE = 0.5
"""How likely a site is to have the pages of a skill that was not asked for."""


def choose_widgets(spec: SiteSpec) -> dict[str, str]:
    return {skill: spec.deal(variants, f"widget {skill}") for skill, variants in WIDGETS.items()}


class Conventions:
    def __init__(self, description: Description, spec: SiteSpec, widgets: Mapping[str, str]) -> None:
        self.rng = rng = spec.rng("scheme")
        self._nouns = {"{things}": description.entity.plural, "{thing}": description.entity.singular}
        self.widgets = dict(widgets)
        self.skills = tuple(skill.name for skill in spec.skills)
        self.present_skills = [skill for skill in WIDGETS if rng.random() < _STRANGER_SHARE or skill in self.skills]
        self.labels, self.titles = self._pick("labels"), self._pick("pages")
        self.folders, self.parameters = self._pick("folders"), self._pick("parameters")
        basket = description.text.basket.lower()
        self.bookmark_words: dict[str, str] = rng.choice(
            [words for words in WORDS["keeping"] if words["verb"][:4].lower() not in basket] or WORDS["keeping"]
        )
        """How the site calls marking a record for later."""
        self._suffix = rng.choice(("", "/", ".html"))
        self._prefix = rng.choice(("", "app:", f"{slug(description.brand.name)[:12]}.", "v2_", "user-"))
        self._paths = {"", "index", "site"}

    def url(self, *parts: str) -> str:
        """One that no other page has."""
        path = unique("/".join(slug(part) or "page" for part in parts), self._paths)
        return f"/{path}{'-list' if path.endswith('/index') else ''}{self._suffix}"

    def key(self, name: str) -> str:
        return self._prefix + name

    def _pick(self, group: str) -> dict[str, str]:
        picked = {name: self.rng.choice(choices) for name, choices in WORDS[group].items()}
        for gap, noun in self._nouns.items():
            picked = {name: text.replace(gap, noun) for name, text in picked.items()}
        return picked


def unique(name: str, taken: set[str]) -> str:
    """The name, with a number after it if it is taken. It is then taken too."""
    free = next(one for n in range(1, len(taken) + 2) if (one := name if n == 1 else f"{name}-{n}") not in taken)
    taken.add(free)
    return free
