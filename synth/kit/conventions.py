"""What differs from site to site in how it works: its widgets, its labels, its addresses and its storage keys."""

from collections.abc import Mapping

from weblica.synth.kit import data
from weblica.synth.kit.description import Description
from weblica.synth.site import SiteSpec, slug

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
"""The widgets that each skill can have. A site gets one of them."""
WORDS = data.read_table("words.json")

_DISTRACTOR_SHARE = 0.5
"""How likely a site is to have the pages of a skill that was not asked for."""


def choose_widgets(spec: SiteSpec) -> dict[str, str]:
    return {skill: spec.deal(variants, f"widget {skill}") for skill, variants in WIDGETS.items()}


class Conventions:
    """One site's choice of labels, page titles, addresses, query parameters and storage keys."""

    def __init__(self, description: Description, spec: SiteSpec, widgets: Mapping[str, str]) -> None:
        self.rng = spec.rng("scheme")
        self.widgets = dict(widgets)
        self.skills = tuple(skill.name for skill in spec.skills)
        self.present_skills = [one for one in WIDGETS if self.rng.random() < _DISTRACTOR_SHARE or one in self.skills]
        """The skills whose pages the site has: its own, and some others as distractors."""
        self.labels, self.titles, self.folders, self.parameters = (
            self._draw_words(group, description) for group in ("labels", "pages", "folders", "parameters")
        )
        unlike_basket = [
            one for one in WORDS["keeping"] if one["verb"][:4].lower() not in description.text.basket.lower()
        ]
        self.bookmark_words: dict[str, str] = self.rng.choice(unlike_basket or WORDS["keeping"])
        """What the site calls marking a record for later: the `verb`, the state when it is `done`, and the `page`."""
        self._url_suffix = self.rng.choice(("", "/", ".html"))
        self.storage_prefix = self.rng.choice(("", "app:", f"{slug(description.brand.name)[:12]}.", "v2_", "user-"))
        """What every key in localStorage starts with."""
        self._paths = {"", "index", "site"}

    def url(self, *parts: str) -> str:
        """A new address, made of these words, that no other page has."""
        path = unique("/".join(slug(part) or "page" for part in parts), self._paths)
        return f"/{path}{'-list' if path.endswith('/index') else ''}{self._url_suffix}"

    def _draw_words(self, group: str, description: Description) -> dict[str, str]:
        entity = description.entity
        return {
            name: self.rng.choice(choices).replace("{things}", entity.plural).replace("{thing}", entity.singular)
            for name, choices in WORDS[group].items()
        }


def unique(name: str, taken: set[str]) -> str:
    """The name, with a number after it if it is taken. The result is added to `taken`."""
    numbered = (f"{name}-{number}" for number in range(2, len(taken) + 2))
    free = next(one for one in numbered if one not in taken) if name in taken else name
    taken.add(free)
    return free
