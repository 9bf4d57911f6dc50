"""Drafts the tasks that only read. Each function yields one kind of task, the plainest first."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal
from itertools import pairwise, zip_longest
from urllib.parse import parse_qsl, urlsplit

from weblica.core.actions import Back
from weblica.core.checks import RequestCheck, UrlCheck
from weblica.core.urls import without_origin
from weblica.http.kinds import page_address
from weblica.synth.mine.drafts import MONEY, Draft, answer_check, draft, is_askable
from weblica.synth.mine.outline import Value
from weblica.synth.mine.site_map import Row, SiteMap, clean, is_name, key_column
from weblica.synth.mine.survey import Place
from weblica.tasks.answers import amounts

MOST_ALIKE = 2
"""How often one link, such as "History", is asked for on different pages."""
MOST_ROWS = 12
_COUNT = re.compile(
    r"\b(\d[\d,]*) (results?|products?|items?|rows?|matches|hits|entries|records|found)\b", re.IGNORECASE
)
_VERBS = ("costs", "weighs", "holds", "measures")
_MEASURE = re.compile(r"\b(" + "|".join(_VERBS) + r") ([$€£¥]\d[\d,]*(?:\.\d+)?|\d[\d,]*(?:\.\d+)? ?[a-z]{1,3}\b)")


def pages(site: SiteMap) -> Iterator[Draft]:
    """Open a page. Sections and items take turns."""
    asked: Counter[str] = Counter()
    sections, items = ([place for place in site.names if site.is_item(place) == flag] for flag in (False, True))
    for place in (place for pair in zip_longest(sections, items) for place in pair if place):
        name = site.names[place]
        asked[name.label] += 1
        if asked[name.label] > MOST_ALIKE:
            continue
        above = site.names.get(place.parent) if place.parent and not site.is_item(place) else None
        if within := name.within or (above and above.label):
            instruction = f'Go to "{within}", and from there open "{name.label}".'
        else:
            instruction = f"Open the page {name}." if site.is_item(place) else f"Go to the page {name}."
        yield from draft(site.survey, instruction, _route_skills(site, place), place.route, site.arrival_checks(place))


def values(site: SiteMap) -> Iterator[Draft]:
    """Read a labelled value. One that all items share could be guessed."""
    by_label = _values_by_label(site)
    varying = [pairs for pairs in by_label.values() if len(pairs) == 1 or len({value.text for _, value in pairs}) > 1]
    distinct = {tuple(value.text for _, value in pairs): pairs for pairs in varying[::-1]}  # a price may stand twice
    rotated = [pairs[turn:] + pairs[:turn] for turn, pairs in enumerate(reversed(distinct.values()))]
    for place, value in (pair for pairs in zip_longest(*rotated) for pair in pairs if pair):
        name = site.names[place]
        if any(row.title == name.label and value.text in row.text for row in site.rows(site.start)):
            continue  # the first page shows it
        check = answer_check(value.text, (other.text for _, other in by_label[value.label]), [name.label])
        if value.label in _VERBS:
            instruction = f"How much does {name} {value.label.removesuffix('s')}?"
        else:
            instruction = f'What is the "{value.label}" {"of" if site.is_item(place) else "on the page"} {name}?'
        yield from draft(site.survey, instruction, _route_skills(site, place), place.route, [check], value.selector)


def differences(site: SiteMap) -> Iterator[Draft]:
    """Compare the prices of two items of one list. Asking which is cheaper would pay a guess half the time."""
    priced = [pairs for label, pairs in _values_by_label(site).items() if re.search("price|cost", label, re.IGNORECASE)]
    priced = [pairs for pairs in priced if all(MONEY.fullmatch(value.text) for _, value in pairs)]
    if len({tuple(value.text for _, value in pairs) for pairs in priced}) > 1:  # as with and without tax
        return
    pairs = next((each for each in priced if len({value.text for _, value in each}) > 1), [])
    asked = {Decimal(0)}  # an answer that comes up again could be guessed
    for one, other in pairwise(pairs):
        (cheap, low), (dear, high) = sorted([one, other], key=lambda pair: _amount(pair[1].text))
        gap = _amount(high.text) - _amount(low.text)
        if dear.parent is not cheap.parent or not cheap.parent or gap in asked or high.text[0].isdigit():
            continue
        asked.add(gap)
        names = [site.names[dear].label, site.names[cheap].label]
        check = answer_check(f"{high.text[0]}{gap}", (), [*names, high.text, low.text])
        steps = [*dear.route, Back(), *cheap.route[len(cheap.parent.route) :]]
        yield from draft(
            site.survey, 'How much more does "{}" cost than "{}"?'.format(*names), ["compare"], steps, [check]
        )


def cheapest(site: SiteMap) -> Iterator[Draft]:
    """Find the lowest price in a list that has only one page."""
    for place in site.names:
        rows = site.rows(place)
        prices = [set(MONEY.findall(row.text)) for row in rows]
        if len(rows) < 3 or _count_of(place) != len(rows) or any(len(each) != 1 for each in prices):
            continue
        ranked = sorted(zip((_amount(*each) for each in prices), range(len(rows)), strict=True))
        if ranked[0][0] < ranked[1][0]:
            instruction = f"Which is the cheapest item in {site.names[place]}?"
            yield from _which(site, place, instruction, ["compare"], rows[ranked[0][1]])


def cells(site: SiteMap) -> Iterator[Draft]:
    """Read a table's cell."""
    for place, name in site.names.items():
        if name.within or not (table := place.outline.table) or (key := key_column(table)) is None:
            continue
        columns = [column for column, title in enumerate(table.columns) if column != key and is_name(title)]
        columns = [column for column in columns if len({row.cells[column] for row in table.rows}) > 1]
        for turn, row in enumerate(table.rows[:: max(1, len(table.rows) // MOST_ROWS)]):
            title = row.cells[key]
            usable = [
                each for each in columns if is_askable(row.cells[each]) and row.cells[each].lstrip("0") not in title
            ]
            for column in usable[turn % max(1, len(usable)) :][:1]:
                check = answer_check(row.cells[column], (other.cells[column] for other in table.rows), [title])
                instruction = f'In the table on the page {name}, what is the "{table.columns[column]}" of "{title}"?'
                yield from draft(site.survey, instruction, ["table"], place.route, [check], row.selector)


def views(site: SiteMap, kind: str) -> Iterator[Draft]:
    """Sort, filter or page through a list, and say what it shows or leave it so."""
    shown = [place for place in site.places if site.view_kind(place) == kind and place.parent]
    for turn, place in enumerate(shown):
        parent, label = place.parent, clean(place.label)
        assert parent
        rows, before = site.rows(place), site.rows(parent)
        if not (where := _list_name(site, parent)) or [row.title for row in rows] == [row.title for row in before]:
            continue
        if kind == "paginate" and (label == "2" or "next" in label.lower()):
            change = f"Go to the second page of {where}"
        elif kind == "sort" and is_name(label):
            change = f'Sort {where} by "{label}"'
        elif kind == "filter" and is_name(label) and not label[0].isdigit() and _is_only_link(parent, label):
            change = f'Filter {where} by "{label}"'
        else:
            continue
        skills, count = [kind, *_route_skills(site, place)[1:]], _count_of(place)
        if kind == "filter" and count and count != _count_of(parent) and str(count) not in place.label and turn % 2:
            yield from draft(
                site.survey, f"{change}. How many entries are left?", skills, place.route, [answer_check(str(count))]
            )
        elif rows[0].title != before[0].title and turn % 3 != 2:
            yield from _which(site, place, f"{change}. Which entry comes first?", skills, rows[0])
        else:
            yield from draft(
                site.survey, f"{change}.", skills, place.route, [UrlCheck(url=without_origin(place.url), match="exact")]
            )


def searches(site: SiteMap) -> Iterator[Draft]:
    """Search, and count the results, name the only one, or open one."""
    lists = Counter(tuple(row.title for row in site.rows(place)) for place in site.survey.searches)
    asked_counts = {None, 0, 1}  # these could be guessed, and so could one that comes up again
    by_label = {name.label.casefold(): place for place, name in site.names.items() if not name.within}
    for turn, place in enumerate(site.survey.searches):
        assert place.parent
        rows, count = site.rows(place), _count_of(place)
        name = site.names.get(place.parent)
        if not rows or (place.parent is not site.start and not name) or rows == site.rows(place.parent):
            continue
        search = f'On the page {name}, search for "{place.query}"' if name else f'Search for "{place.query}"'
        found = next((row for row in rows[::-1] if row.link and row.title.casefold() in by_label), None)
        if len(rows) == 1 and place.query not in rows[0].title.lower() and (count or 1) == 1 and found:
            others = [
                other.label
                for other in site.names.values()
                if site.is_item(by_label.get(other.label.casefold(), place))
            ]
            check = answer_check(site.names[by_label[found.title.casefold()]].label, others, [place.query])
            yield from draft(
                site.survey, f"{search}. What is the title of the page that is found?", ["search"], place.route, [check]
            )
        elif count not in asked_counts and (turn % 2 or not found):
            asked_counts.add(count)
            yield from draft(
                site.survey,
                f"{search}. How many results are there?",
                ["search"],
                place.route,
                [answer_check(str(count))],
            )
        elif found and found.link:
            target = by_label[found.title.casefold()]
            instruction = f"{search}, and open {site.names[target]} from the results."
            checks = [*site.arrival_checks(target), *_search_checks(place)]
            yield from draft(site.survey, instruction, ["search"], [*place.route, *found.link.steps], checks)
        elif lists[tuple(row.title for row in rows)] == 1 and place.outline.table:
            yield from _which(site, place, f"{search}. Which entry comes first?", ["search"], rows[0])


def _search_checks(results: Place) -> list[RequestCheck]:
    """That the search was made, if the address of its results tells what it sends."""
    parts = urlsplit(results.url)
    names = (name for name, value in parse_qsl(parts.query) if value == results.query)
    return [RequestCheck(method="GET", url=parts.path, fields={f"query.{name}": results.query}) for name in names][:1]


def _which(site: SiteMap, place: Place, instruction: str, skills: list[str], row: Row) -> list[Draft]:
    if not is_askable(row.title):
        return []
    check = answer_check(row.title, (other.title for other in site.rows(place)))
    return draft(site.survey, instruction, skills, place.route, [check], row.selector)


def _values_by_label(site: SiteMap) -> dict[str, list[tuple[Place, Value]]]:
    found = defaultdict(list)
    for place in site.names:
        listed = [*place.outline.values, *(_measures(place) if site.is_item(place) else ())]
        labels = Counter(clean(value.label) for value in listed)
        for value in listed:
            if is_name(label := clean(value.label)) and labels[label] == 1 and is_askable(value.text):
                found[label].append((place, Value(value.text, value.selector, label)))
    return found


def _measures(place: Place) -> list[Value]:
    """What an item's prose says that it costs or weighs. A page with one sum of money and no label has its price."""
    stated = {found: each.selector for each in place.outline.prose for found in _MEASURE.findall(each.text)}
    sums = {found: each.selector for each in place.outline.prose for found in MONEY.findall(each.text)}
    if len(set(MONEY.findall(place.outline.text))) == len(sums) == 1 and not place.outline.values:
        stated |= {("costs", found): selector for found, selector in sums.items()}
    return [Value(text, selector, verb) for (verb, text), selector in stated.items()]


def _count_of(place: Place) -> int | None:
    """How many entries the page says that its list has, if it says so just once."""
    counts = {int(number.replace(",", "")) for number, _ in _COUNT.findall(place.outline.text)}
    return counts.pop() if len(counts) == 1 else None


def _amount(money: str) -> Decimal:
    return amounts(money)[0].value


def _list_name(site: SiteMap, place: Place) -> str:
    name = site.names.get(place)
    return "the list on this page" if place is site.start else f"the list on the page {name}" if name else ""


def _is_only_link(place: Place, label: str) -> bool:
    return len({page_address(link.url) for link in place.outline.links if clean(link.label) == label}) <= 1


def _route_skills(site: SiteMap, place: Place) -> list[str]:
    """A route has more steps than links where one of them is in a menu."""
    return ["nav", "menu"] if len(place.route) > place.depth else ["nav"]
