"""A description resolved into one site. Templates know it as `site`, and tasks are derived from it."""

from collections.abc import Mapping
from typing import NamedTuple

from weblica.synth.kit import initial_state, records
from weblica.synth.kit.conventions import Conventions, unique
from weblica.synth.kit.description import Description
from weblica.synth.kit.forms import FormField, make_forms
from weblica.synth.kit.look import choose_look
from weblica.synth.kit.records import SiteRecord, SiteSection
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
_PERSONAL = ("saved", "history", "alerts", "profile", "location", "pause", "callback", "request", "settings")
_DIRECTORIES = ("account", "all", "index")
_PUBLIC = ("help", "contact", "comments")
_FALLING = {"low to high": "high to low", "lowest first": "highest first", "ascending": "descending"}
_DONE = {"Archive": "Archived", "Flag": "Flagged"}


class Link(NamedTuple):
    title: str
    url: str


class SiteModel:
    def __init__(self, description: Description, spec: SiteSpec, widgets: Mapping[str, str]) -> None:
        self.conventions = conventions = Conventions(description, spec, widgets)
        rng, asked = conventions.rng, conventions.skills
        self.description, self.brand, self.entity = description, description.brand, description.entity
        self.name, self.text = description.brand.name, description.text
        self.look = choose_look(description, spec)
        self.widgets, self.labels = conventions.widgets, conventions.labels

        self.date_style = dates = rng.choice(records.DATE_STYLES)
        self.attributes = records.resolve_attributes(description, conventions)
        self.sections, self.records = records.resolve_records(description, conventions, dates)
        self.articles = records.resolve_articles(description, conventions, dates)
        self.card_attributes = self.attributes[: min(rng.randint(2, 3), len(self.attributes) - 1)]
        self.facets = [one for one in self.attributes if 1 < len(one.options) <= 12][:3]
        self.measures = [one for one in self.attributes if one.kind in ("number", "money", "date")][:4]
        self.limited = next(one for one in self.attributes if one.kind in ("number", "money"))
        """What the filters' range fields are for."""
        self.page_size = max(4, min(rng.choice((6, 6, 8, 9)), len(self.records) // len(self.sections) * 2 // 3))
        firsts = [section.records[place] for place in range(2) for section in self.sections]
        self.featured = firsts[: max(4, min(8, len(self.records) // 4))]

        self.forms = make_forms(description, conventions, self.records)
        self.history = initial_state.make_history(conventions, self.records, dates)
        self.comments = initial_state.make_comments(conventions, self.records, dates)
        self.switches = initial_state.make_switches(conventions)
        self.basket = initial_state.make_basket(description, conventions, self.records)

        self.filters_beside = self.widgets["filter"] == "checkboxes"
        self.sections_in_menu = "menu" in asked or ("nav" not in asked and rng.random() < 0.3)
        self.account_in_menu = rng.random() < 0.5
        self.tabbed = "tabs" in conventions.present_skills
        self.consent_banner = rng.random() < (0.4 if "dialog" in asked else 0 if "nav" in asked else 0.1)
        self.loose_search = rng.random() < 0.6
        """Whether one word of a query is enough for a match."""
        self.pages = self._pages()
        self.personal = [self.pages[name] for name in _PERSONAL if name in self.pages]
        self.public = [self.pages[name] for name in _PUBLIC if name in self.pages]
        self.directories = [self.pages[name] for name in _DIRECTORIES if name in self.pages]
        self.letters = {
            letter: conventions.url(conventions.titles["index"], letter)
            for letter in sorted({record.letter for record in self.records if "index" in self.pages})
        }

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
        everything, facet = self.pages["all"], self.facets[:1]
        by_facet = {
            self.labels["by"].replace("{}", one.name): [
                Link(value, f"{everything.url}?{one.key}={token}") for value, token in one.options.items()
            ]
            for one in facet
        }
        return by_facet | {
            self.pages["sections"].title: [*(Link(one.name, one.url) for one in self.sections), everything],
            self.pages["help"].title: [*(Link(one.title, one.url) for one in self.articles), *self.public[1:]],
        }

    @property
    def orders(self) -> dict[str, str]:
        """The ways to sort, by how a query string spells them."""
        rising = self.labels["rising"]
        ways = {"date": ("earliest first", "latest first"), "amount": (rising, _FALLING[rising])}
        return {"": self.labels["unsorted"]} | {
            f"{one.key}-{way}": f"{one.name}: {words}"
            for one in self.measures
            for way, words in zip(("asc", "desc"), ways.get(one.kind, ways["amount"]), strict=True)
        }

    @property
    def stages(self) -> dict[str, list[FormField]]:
        """The steps of the wizard. The last is the review."""
        item, *rest = self.forms["request"].fields
        choices = [one for one in rest if one.options]
        taken = {item.label, "About you", "Check and send"}
        apart = {unique(one.label, taken): [one] for one in choices}
        middle = apart if self.widgets["wizard"] == "progress" else {"Your options": choices}
        return {item.label: [item]} | middle | {"About you": rest[len(choices) :], "Check and send": []}

    @property
    def switched_on(self) -> list[str]:
        return [name for switches in self.switches.values() for name, on in switches.items() if on]

    @property
    def archived(self) -> str:
        return _DONE[self.labels["archive"]]

    def panels(self, record: SiteRecord) -> dict[str, list[records.Value]]:
        """The tabs of a record's page. Its properties are spread over them only where tabs are the skill."""
        split = len(self.card_attributes) if "tabs" in self.conventions.skills else len(record.values)
        panels = {"overview": record.values[:split], "specifics": record.values[split:], "listing": record.extras}
        return {self.labels[name]: values for name, values in panels.items() if values}

    def listed(self, section: SiteSection | None) -> list[SiteRecord]:
        return section.records if section else self.records

    def _pages(self) -> dict[str, Link]:
        conventions = self.conventions
        titles = conventions.titles | {"saved": conventions.bookmark_words["page"], "basket": self.basket.name}
        absent = {name for name, skill in _NEEDED_BY.items() if skill not in conventions.present_skills}
        absent |= {"index"} if self.widgets["nav"] != "index" else set()
        absent |= {"compare"} if self.widgets["compare"] == "pages" else set()
        absent |= {"checkout"} if not self.basket.counted else set()
        return {name: Link(title, conventions.url(title)) for name, title in titles.items() if name not in absent}
