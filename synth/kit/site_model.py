"""`SiteModel`: a description resolved into one site. Templates render it, as `site`, and tasks are derived from it."""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic import JsonValue

from weblica.synth.kit import forms, initial_state, records
from weblica.synth.kit.conventions import Conventions, unique
from weblica.synth.kit.description import Description
from weblica.synth.kit.look.choose import choose_look
from weblica.synth.site import SiteSpec

_NEEDED_BY = {
    "compare": "compare",
    "request": "wizard",
    "callback": "datepicker",
    "pause": "datepicker",
    "alerts": "autocomplete",
    "location": "autocomplete",
    "history": "table",
    "comments": "scroll",
    "basket": "cart",
    "checkout": "cart",
}
"""The pages that only some sites have, and the skill that each is for."""
_PERSONAL = ("saved", "history", "alerts", "profile", "location", "pause", "callback", "request", "settings")
_DIRECTORIES = ("account", "all", "index")
_PUBLIC = ("help", "contact", "comments")
_FALLING = {"low to high": "high to low", "lowest first": "highest first", "ascending": "descending"}
_DONE = {"Archive": "Archived", "Flag": "Flagged"}


class Link(NamedTuple):
    """A page's title and address."""

    title: str
    url: str


class SiteModel:
    """Everything about one site: its records, pages, forms, widgets and look."""

    def __init__(self, description: Description, spec: SiteSpec, widgets: Mapping[str, str]) -> None:
        self.description = description
        self.name = description.brand.name
        self.look = choose_look(description, spec)
        self.conventions = conventions = Conventions(description, spec, widgets)
        self.widgets = conventions.widgets
        self.labels = conventions.labels
        rng = conventions.rng

        self.date_style = rng.choice(records.DATE_STYLES)
        self.attributes = records.resolve_attributes(description, conventions)
        self.sections, self.records = records.resolve_records(description, conventions, self.date_style)
        self.articles = records.resolve_articles(description, conventions, self.date_style)
        self.card_attributes = self.attributes[: min(rng.randint(2, 3), len(self.attributes) - 1)]
        self.facets = [one for one in self.attributes if 1 < len(one.options) <= 12][:3]
        """The attributes to filter by."""
        self.measures = [one for one in self.attributes if one.kind in ("number", "money", "date")][:4]
        """The attributes to sort and compare by."""
        self.range_attribute = next(one for one in self.attributes if one.kind in ("number", "money"))
        """The attribute that the filters' range fields are for."""
        self.page_size = max(4, min(rng.choice((6, 6, 8, 9)), len(self.records) // len(self.sections) * 2 // 3))
        firsts = [section.records[place] for place in range(2) for section in self.sections]
        self.featured = firsts[: max(4, min(8, len(self.records) // 4))]

        self.forms = forms.make_forms(description, conventions, self.records)
        self.history = initial_state.make_history(rng, self.records, self.date_style)
        self.comments = initial_state.make_comments(rng, self.records, self.date_style)
        self.switches = initial_state.make_switches(rng)
        self.basket = initial_state.make_basket(description, conventions, self.records)

        self.sections_in_menu = "menu" in conventions.skills or ("nav" not in conventions.skills and rng.random() < 0.3)
        self.account_in_menu = rng.random() < 0.5
        self.tabbed = "tabs" in conventions.present_skills
        banner_share = 0 if "nav" in conventions.skills else 0.1
        self.consent_banner = rng.random() < (0.4 if "dialog" in conventions.skills else banner_share)
        self.loose_search = rng.random() < 0.6
        """Whether one word of a query is enough for a match."""
        self.pages = self._pages()
        """By name, the pages other than those of a section, a record or an article."""
        self.personal, self.public, self.directories = (
            [self.pages[name] for name in names if name in self.pages] for names in (_PERSONAL, _PUBLIC, _DIRECTORIES)
        )
        self.letters = {
            letter: conventions.url(conventions.titles["index"], letter)
            for letter in sorted({record.letter for record in self.records if "index" in self.pages})
        }
        """The address of each letter of the A to Z index."""

    @property
    def bar(self) -> list[Link]:
        """The main navigation's plain links."""
        if self.sections_in_menu:
            return self.public if self.widgets["menu"] in ("mega", "drawer") else []
        if self.widgets["nav"] == "hub":
            return [self.pages["sections"], self.pages["all"], *self.public]
        last = self.pages["index" if self.widgets["nav"] == "index" else "all"]
        return [*(Link(section.name, section.url) for section in self.sections), last]

    @property
    def menus(self) -> dict[str, list[Link]]:
        """The main menu's links, by the heading of their group."""
        everything = self.pages["all"]
        by_facet = {
            self.labels["by"].replace("{}", facet.name): [
                Link(value, f"{everything.url}?{facet.key}={token}") for value, token in facet.options.items()
            ]
            for facet in self.facets[:1]
        }
        return by_facet | {
            self.pages["sections"].title: [*(Link(one.name, one.url) for one in self.sections), everything],
            self.pages["help"].title: [*(Link(one.title, one.url) for one in self.articles), *self.public[1:]],
        }

    @property
    def orders(self) -> dict[str, str]:
        """The label of each sort order, by how a query string spells it."""
        rising = self.labels["rising"]
        words = {"date": ("earliest first", "latest first"), "amount": (rising, _FALLING[rising])}
        return {"": self.labels["unsorted"]} | {
            one.sort_key(descending): f"{one.name}: {words.get(one.kind, words['amount'])[descending]}"
            for one in self.measures
            for descending in (False, True)
        }

    @property
    def stages(self) -> dict[str, list[forms.FormField]]:
        """The fields of each step of the wizard, by its title. The last step is the review."""
        item, *rest = self.forms["request"].fields
        choices = [one for one in rest if one.options]
        taken = {item.label, "About you", "Check and send"}
        apart = {unique(one.label, taken): [one] for one in choices}
        middle = apart if self.widgets["wizard"] == "progress" else {"Your options": choices}
        return {item.label: [item]} | middle | {"About you": rest[len(choices) :], "Check and send": []}

    @property
    def account(self) -> dict[str, list[JsonValue]]:
        """Each list of the visitor's data at the start. Cookie choices and the comparison are harmless, so not here."""
        sent = [name for name in self.forms if name != "cookies"]
        empty: dict[str, list[JsonValue]] = {name: [] for name in (*sent, "saved", "archived", "edits", "helpful")}
        return empty | {"basket": list(self.basket.lines), "settings": list(self.switched_on)}

    @property
    def switched_on(self) -> list[str]:
        return [name for switches in self.switches.values() for name, on in switches.items() if on]

    @property
    def archived(self) -> str:
        """What the table calls a row that has been archived."""
        return _DONE[self.labels["archive"]]

    def panels(self, record: records.SiteRecord) -> dict[str, list[records.Value]]:
        """The tabs of a record's page. Its properties are spread over them only where tabs are the skill."""
        split = len(self.card_attributes) if "tabs" in self.conventions.skills else len(record.values)
        panels = {"overview": record.values[:split], "specifics": record.values[split:], "listing": record.extras}
        return {self.labels[name]: values for name, values in panels.items() if values}

    def _pages(self) -> dict[str, Link]:
        titles = self.conventions.titles | {
            "saved": self.conventions.bookmark_words["page"],
            "basket": self.basket.name,
        }
        absent = {name for name, skill in _NEEDED_BY.items() if skill not in self.conventions.present_skills}
        wanted = {
            "index": self.widgets["nav"] == "index",
            "compare": self.widgets["compare"] != "pages",
            "checkout": self.basket.counted,
        }
        return {
            name: Link(title, self.conventions.url(title))
            for name, title in titles.items()
            if name not in absent and wanted.get(name, True)
        }
