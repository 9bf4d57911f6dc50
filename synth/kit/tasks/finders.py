"""Ways to single out a record. Each takes the trip to the record's page, and says how the instruction names it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from weblica.core.actions import Fill
from weblica.synth.kit.initial_state import Comment
from weblica.synth.kit.records import SiteAttribute, SiteRecord
from weblica.synth.kit.tasks import navigation
from weblica.synth.kit.tasks.builder import TaskBuilder, require
from weblica.synth.kit.tasks.english import extreme, listed, noun, ordinal, quoted
from weblica.synth.kit.tasks.lists import Listing


@dataclass(frozen=True)
class Found:
    record: SiteRecord
    phrase: str
    lead: str = "lead"
    """The wordings of a sentence that only asks to find it."""
    named: bool = False
    """Whether the phrase holds its name."""


Finder = Callable[[TaskBuilder], Found]


def by_name(trip: TaskBuilder) -> Found:
    """For tasks that are about what happens on the record's page."""
    record = trip.pick(trip.pick(trip.site.sections).records[: trip.site.page_size])
    navigation.reach(trip, record)
    return _in_section(trip, record)


def by_browsing(trip: TaskBuilder) -> Found:
    record = _unlinked(trip, trip.pick(trip.site.sections).records[: trip.site.page_size])
    navigation.reach(trip, record)
    trip.needs("nav")
    return _in_section(trip, record, "lead.browse")


def by_index(trip: TaskBuilder) -> Found:
    require("index" in trip.site.pages)
    record = _unlinked(trip, trip.site.records)
    navigation.go_to_page(trip, "index")
    trip.follow(".w-letters", trip.site.letters[record.letter])
    trip.follow(".w-index", record.url)
    trip.needs("nav")
    trip.facts.append(f"It finds {record.name}")
    return Found(record, trip.say("named", name=record.name), "lead.browse", named=True)


def by_relation(trip: TaskBuilder) -> Found:
    first = by_browsing(trip)
    place, record = trip.pick(enumerate(first.record.related, 1))
    trip.follow(".w-related", record.url)
    trip.facts.append(f"It takes the {ordinal(place)} related link")
    heading = trip.site.labels["related"]
    return Found(record, trip.say("related", nth=ordinal(place), heading=heading, other=first.phrase))


def by_search(trip: TaskBuilder) -> Found:
    record = _deep(trip)
    navigation.search_for(trip, record, record.name)
    trip.facts.append(f"It finds {record.name}")
    return Found(record, trip.say("named", name=record.name), "lead.search", named=True)


def by_code(trip: TaskBuilder) -> Found:
    code, record = trip.pick(one for one in trip.site.attributes if one.kind == "code"), _deep(trip)
    query = record.values[code.index].bare
    starts = tuple(_words(query))
    others = (" ".join((other.name, *(value.bare for value in other.values))) for other in trip.site.records)
    require(0 < sum(any(word.startswith(starts) for word in _words(text)) for text in others) <= 4)
    require(sum(other.values[code.index].bare == query for other in trip.site.records) == 1)
    navigation.search_for(trip, record, query)
    trip.facts.append(f"It finds the one with {code.name} {query}")
    return Found(record, trip.say("coded", noun=noun(code), code=query), "lead.search")


def by_filters(trip: TaskBuilder) -> Found:
    listing = Listing(trip)
    record = trip.pick(listing.whole[trip.site.page_size :])
    listing.narrow(record, down_to=1)
    require(listing.records == [record])
    navigation.open_result(trip, record)
    return Found(record, trip.say("only", where=listing.where()))


def by_order(trip: TaskBuilder) -> Found:
    listing, place = Listing(trip), trip.pick((0, 0, 0, 1, 2))
    if trip.has("filter") and trip.maybe():
        listing.narrow(trip.pick(listing.whole), down_to=4, most_conditions=trip.pick((1, 2)))
    by, falling = listing.sort(place + 1)
    record, where = listing.records[place], listing.where()
    require(record not in listing.first_page)
    navigation.open_result(trip, record)
    most = f"{ordinal(place + 1)}-" * bool(place) + extreme(by, falling)
    return Found(record, trip.say("extreme.among" if where else "extreme", most=most, where=where))


def by_position(trip: TaskBuilder) -> Found:
    listing, size = Listing(trip), trip.site.page_size
    count = len(listing.whole)
    place = count - 1 if trip.maybe(0.15) else trip.pick(range(size, min(count, 7 * size)))
    record, page = listing.whole[place], place // size + 1
    navigation.turn_to(trip, page, count)
    navigation.open_result(trip, record)
    trip.facts.append(f"It takes the {ordinal(place + 1)} of the list")
    if place == count - 1:
        return Found(record, trip.say("position.last", list=listing.name()))
    if trip.maybe(0.25):
        return Found(record, trip.say("position.after", other=listing.whole[place - 1].name, list=listing.name()))
    if trip.site.widgets["paginate"] == "more":
        return Found(record, trip.say("position", nth=ordinal(place + 1), list=listing.name()))
    return Found(record, trip.say("position.page", nth=ordinal(place % size + 1), page=page, list=listing.name()))


def by_comparing(trip: TaskBuilder) -> Found:
    rivals, by, highest = draw_rivals(trip)
    names = listed([quoted(record.name) for record in trip.some(rivals, len(rivals))])
    trip.mentions += [record.values[by.index].shown for record in rivals]
    if compare(trip, rivals, by):
        trip.follow(".w-compare", rivals[-1].url)
    return Found(rivals[-1], trip.say("winner", names=names, most=extreme(by, highest, len(rivals) == 2)))


def by_entry(trip: TaskBuilder) -> Found:
    entry, page = trip.pick(trip.site.history), navigation.go_to_page(trip, "history")
    trip.follow(f'[data-entry="{entry.reference}"]', entry.record.url)
    trip.needs("table")
    trip.facts.append(f"It reads the row {entry.reference}")
    return Found(entry.record, trip.say("entry", reference=entry.reference, page=page))


def by_comment(trip: TaskBuilder) -> Found:
    comment, page = far_comment(trip), navigation.go_to_page(trip, "comments")
    trip.follow(f"[data-comment={comment.id}]", comment.record.url)
    return Found(comment.record, trip.say("commented", author=comment.author, page=page))


def far_comment(trip: TaskBuilder) -> Comment:
    comment = trip.pick(trip.site.comments[12:26])
    trip.needs("scroll")
    trip.facts.append(f"It finds the comment by {comment.author}")
    return comment


def draw_rivals(trip: TaskBuilder) -> tuple[list[SiteRecord], SiteAttribute, bool]:
    """A few records of one section, the clear winner last. Also by what it wins, and whether by being highest."""
    by, highest = trip.pick(trip.site.measures), trip.maybe()
    rivals = trip.some(trip.pick(trip.site.sections).records, trip.pick((2, 2, 3)))
    rivals.sort(key=lambda record: record.values[by.index].rank, reverse=not highest)
    require(rivals[-1].values[by.index].rank != rivals[-2].values[by.index].rank)
    return rivals, by, highest


def compare(trip: TaskBuilder, rivals: list[SiteRecord], by: SiteAttribute | None = None) -> bool:
    """Ends on the table of comparison. Where the site has none, ends on the last one's page and returns False."""
    variant = trip.site.widgets["compare"]
    trip.claim("comparison")
    trip.needs("compare")
    trip.facts += [f"It considers {record.name}" for record in rivals]
    if variant == "pickers":
        trip.follow(".w-tools", trip.site.pages["compare"].url)
    for place, record in enumerate(rivals if variant == "pages" else trip.some(rivals, len(rivals))):
        if variant == "pickers":
            trip.select(f'[data-column="{place}"]', record.id)
            continue
        navigation.reach(trip, record)
        if variant == "tray":
            trip.click("[data-compare]")
        elif by and record is not rivals[-1]:
            navigation.reveal(trip, record, record.values[by.index])
    if variant == "tray":
        trip.follow(".w-tray", trip.site.pages["compare"].url)
    return variant != "pages"


def _in_section(trip: TaskBuilder, record: SiteRecord, lead: str = "lead") -> Found:
    trip.facts.append(f"It finds {record.name}")
    return Found(record, trip.say("named.section", name=record.name, section=record.section.name), lead, named=True)


def _unlinked(trip: TaskBuilder, records: list[SiteRecord]) -> SiteRecord:
    return trip.pick(record for record in records if not trip.first_page.links_to(record.url))


def _deep(trip: TaskBuilder) -> SiteRecord:
    """One to search for: not on the first page of its section, if the site has enough such."""
    require("search" in trip.skills or not any(isinstance(step, Fill) for step in trip.steps))  # proof reads the first
    trip.needs("search")
    deep = [record for section in trip.site.sections for record in section.records[trip.site.page_size :]]
    return _unlinked(trip, deep if len(deep) >= 12 else trip.site.records)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())
