"""Reads a survey as a whole: what each page is called, which of its links are its items, and which pages show one list."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Literal
from urllib.parse import parse_qsl, urlsplit

from weblica.core.checks import Check, TextCheck, UrlCheck
from weblica.core.urls import without_origin
from weblica.http.kinds import page_address
from weblica.synth.mine.outline import Link, Table
from weblica.synth.mine.survey import Place, Survey
from weblica.tasks.grading import is_at

MENU_PAGES = 3
"""Links that stand alike on this many different pages are a menu, and no list of items."""
_LONGEST_NAME = 60
_TRAILING_COUNT = re.compile(r"\s*\(\d+\)$")
_COUNTS = re.compile(r"\d+ ")
"""A label such as "3 Closed" changes with the site."""
_ORDER_FIELD = re.compile("sort|order")
_PAGE_FIELD = re.compile(r"_?(p|page|paged|next|offset|start|after|cursor)")
_HEADING = "[...document.querySelectorAll('h1')].map(each => each.innerText).join(' | ')"

ViewKind = Literal["sort", "filter", "paginate"]


@dataclass(frozen=True)
class Row:
    """An entry of a list or a table."""

    title: str
    text: str
    selector: str
    link: Link | None = None


@dataclass(frozen=True)
class Name:
    """How a stranger can find a page: by its `label`, which may be a link `within` another page."""

    label: str
    within: str = ""

    def __str__(self) -> str:
        return f'"{self.label}" of "{self.within}"' if self.within else f'"{self.label}"'


class SiteMap:
    """One visitor's view of a site."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.places = list(survey.places.values())
        self.start = self.places[0]
        self._rows: dict[Place, tuple[object, list[Row]]] = {}

    def rows(self, place: Place) -> list[Row]:
        """The entries of the page's main list."""
        return self._list_of(place)[1]

    def view_kind(self, place: Place) -> ViewKind | None:
        """What it is, if the page shows its parent's list in another way."""
        parent = place.parent
        if not parent or urlsplit(place.url).path != urlsplit(parent.url).path or not self.rows(place):
            return None
        if self._list_of(place)[0] != self._list_of(parent)[0]:
            return None
        changed = {pair for pair in parse_qsl(urlsplit(place.url).query)} - {*parse_qsl(urlsplit(parent.url).query)}
        if any(_ORDER_FIELD.search(name) for name, _ in changed):
            return "sort"
        return "paginate" if any(_PAGE_FIELD.fullmatch(name) for name, _ in changed) else "filter"

    @cached_property
    def names(self) -> dict[Place, Name]:
        """Of the pages that can be named without doubt. A view of a list has no name of its own."""
        targets: dict[str, set[str]] = defaultdict(set)
        labels: dict[str, list[str]] = defaultdict(list)
        for link in (link for place in self.places for link in place.outline.links):
            targets[clean(link.label).casefold()].add(page_address(link.url))
            labels[page_address(link.url)].append(clean(link.label))
        names: dict[Place, Name] = {}
        for place in (place for place in self.places[1:] if not self.view_kind(place) and _is_plain(place.url)):
            own = [each for each in (clean(place.label), *labels[place.url]) if is_name(each)]
            unique = [each for each in own if len(targets[each.casefold()]) == 1]
            heading = place.outline.heading
            if titles := [each for each in unique if each.casefold() in heading.casefold()]:
                names[place] = Name(heading if titles[0].casefold() == heading.casefold() else titles[0])
            elif _COUNTS.match(place.label):
                continue
            elif clean(place.label) in unique:
                names[place] = Name(clean(place.label))
            elif (within := self._context_of(place, names)) and is_name(clean(place.label)):
                names[place] = Name(clean(place.label), within)
        return names

    def is_item(self, place: Place) -> bool:
        """Whether it is an entry of some list, and has that entry's title for its heading."""
        name = self.names.get(place)
        return bool(
            name
            and not name.within
            and place.url in self._listed
            and name.label.casefold() in place.outline.heading.casefold()
        )

    def arrival_checks(self, place: Place) -> list[Check]:
        """Checks that the browser is on this page, however it came there."""
        address = UrlCheck(url=without_origin(place.url))
        others = [each for each in self.places if each is not place and is_at(each.url, address, place.url)]
        if all(self.view_kind(each) for each in others):
            return [address]
        headings = {each.outline.heading for each in others if not self.view_kind(each)}
        if not (heading := place.outline.heading) or any(heading.casefold() in other.casefold() for other in headings):
            return [address.model_copy(update={"match": "exact"})]
        return [address, TextCheck(text=heading, expression=_HEADING)]

    @cached_property
    def _listed(self) -> set[str]:
        return {page_address(link.url) for place in self.places for link in place.outline.links if link.row}

    def _context_of(self, place: Place, names: dict[Place, Name]) -> str:
        """The parent's name, if the label leads from there to this page alone."""
        parent = place.parent
        if not parent or not (name := names.get(parent)) or name.within:
            return ""
        same = {page_address(link.url) for link in parent.outline.links if clean(link.label) == clean(place.label)}
        return name.label if len(same) == 1 and clean(place.label) != name.label else ""

    def _list_of(self, place: Place) -> tuple[object, list[Row]]:
        """What tells the list from others, and its entries."""
        if place not in self._rows:
            table = place.outline.table
            if table and (key := key_column(table)) is not None:
                rows = [Row(row.cells[key], " ".join(row.cells), row.selector) for row in table.rows]
                self._rows[place] = table.columns, rows
            else:
                groups = {shape: links for shape, links in _groups(place).items() if self._is_list(place, shape, links)}
                shape = max(groups, key=lambda each: sum(len(link.label) for link in groups[each]), default="")
                self._rows[place] = (
                    shape,
                    [Row(each.label, each.row, each.selector, each) for each in groups.get(shape, ())],
                )
        return self._rows[place]

    def _is_list(self, place: Place, shape: str, links: list[Link]) -> bool:
        has_titles = all(is_name(link.label) for link in links) and len({link.label for link in links}) == len(links)
        has_views = any(_only_adds_to_query(link.url, place.url) for link in links)
        return has_titles and not has_views and len(self._menus[shape, _labels(links)]) < MENU_PAGES

    @cached_property
    def _menus(self) -> dict[tuple[str, tuple[str, ...]], set[tuple[str, str]]]:
        """By each group of links, the different pages that have it."""
        found = defaultdict(set)
        for place in self.places:
            for shape, links in _groups(place).items():
                found[shape, _labels(links)].add((urlsplit(place.url).path, place.outline.heading))
        return found


def clean(label: str) -> str:
    """A label without the count that a filter may carry."""
    return re.sub(r"^[^\w(<]+|[\s:»›>]+$", "", _TRAILING_COUNT.sub("", label))


def is_name(label: str) -> bool:
    return (
        len(label) <= _LONGEST_NAME
        and bool(re.search(r"[^\W\d_]{3}|[\u2e80-\ud7af]", label))
        and not re.search('["<]', label)
    )


def key_column(table: Table) -> int | None:
    """The first column that names each row."""
    columns = ([row.cells[place] for row in table.rows] for place in range(len(table.columns)))
    keys = (place for place, cells in enumerate(columns) if len({*cells}) == len(cells) and all(map(is_name, cells)))
    return next(keys, None) if len(table.rows) > 1 else None


def _is_plain(url: str) -> bool:
    """An address with an order or a way back in it is only one of the page's many."""
    return not any(_ORDER_FIELD.search(name) or value.startswith("/") for name, value in parse_qsl(urlsplit(url).query))


def _groups(place: Place) -> dict[str, list[Link]]:
    """The links of the page's content by their shape, each target once."""
    groups: dict[str, dict[str, Link]] = defaultdict(dict)
    for link in place.outline.links:
        if link.row and link.label and page_address(link.url) != place.url:
            groups[link.shape].setdefault(link.url, link)
    return {shape: list(links.values()) for shape, links in groups.items()}


def _labels(links: list[Link]) -> tuple[str, ...]:
    return tuple(clean(link.label) for link in links)


def _only_adds_to_query(url: str, page: str) -> bool:
    there, here = urlsplit(url), urlsplit(page)
    return (
        there.path == here.path
        and dict(parse_qsl(here.query)).keys() <= dict(parse_qsl(there.query)).keys()
        and not ({*parse_qsl(here.query)} and {*parse_qsl(here.query)}.isdisjoint(parse_qsl(there.query)))
    )
