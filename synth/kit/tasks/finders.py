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


def by_name(task: TaskBuilder) -> Found:
    """For tasks that are about what happens on the record's page."""
    record = task.pick(task.pick(task.site.sections).records[: task.site.page_size])
    navigation.reach(task, record)
    return _in_section(task, record)


def by_browsing(task: TaskBuilder) -> Found:
    record = _unlinked(task, task.pick(task.site.sections).records[: task.site.page_size])
    navigation.reach(task, record)
    task.use_skill("nav")
    return _in_section(task, record, "lead.browse")


def by_index(task: TaskBuilder) -> Found:
    require("index" in task.site.pages)
    record = _unlinked(task, task.site.records)
    navigation.go_to_page(task, "index")
    task.follow(".w-letters", task.site.letters[record.letter])
    task.follow(".w-index", record.url)
    task.use_skill("nav")
    task.facts.append(f"It finds {record.name}")
    return Found(record, task.say("named", name=record.name), "lead.browse", named=True)


def by_relation(task: TaskBuilder) -> Found:
    first = by_browsing(task)
    place, record = task.pick(enumerate(first.record.related, 1))
    task.follow(".w-related", record.url)
    task.facts.append(f"It takes the {ordinal(place)} related link")
    heading = task.site.labels["related"]
    return Found(record, task.say("related", nth=ordinal(place), heading=heading, other=first.phrase))


def by_search(task: TaskBuilder) -> Found:
    record = _deep(task)
    navigation.search_for(task, record, record.name)
    task.facts.append(f"It finds {record.name}")
    return Found(record, task.say("named", name=record.name), "lead.search", named=True)


def by_code(task: TaskBuilder) -> Found:
    code, record = task.pick(one for one in task.site.attributes if one.kind == "code"), _deep(task)
    query = record.values[code.index].bare
    starts = tuple(_words(query))
    others = (" ".join((other.name, *(value.bare for value in other.values))) for other in task.site.records)
    require(0 < sum(any(word.startswith(starts) for word in _words(text)) for text in others) <= 4)
    require(sum(other.values[code.index].bare == query for other in task.site.records) == 1)
    navigation.search_for(task, record, query)
    task.facts.append(f"It finds the one with {code.name} {query}")
    return Found(record, task.say("coded", noun=noun(code), code=query), "lead.search")


def by_filters(task: TaskBuilder) -> Found:
    listing = Listing(task)
    record = task.pick(listing.whole[task.site.page_size :])
    listing.narrow(record, down_to=1)
    require(listing.records == [record])
    navigation.open_result(task, record)
    return Found(record, task.say("only", where=listing.where()))


def by_order(task: TaskBuilder) -> Found:
    listing, place = Listing(task), task.pick((0, 0, 0, 1, 2))
    if task.has("filter") and task.maybe():
        listing.narrow(task.pick(listing.whole), down_to=4, most_conditions=task.pick((1, 2)))
    by, falling = listing.sort(place + 1)
    record, where = listing.records[place], listing.where()
    require(record not in listing.first_page)
    navigation.open_result(task, record)
    most = f"{ordinal(place + 1)}-" * bool(place) + extreme(by, falling)
    return Found(record, task.say("extreme.among" if where else "extreme", most=most, where=where))


def by_position(task: TaskBuilder) -> Found:
    listing, size = Listing(task), task.site.page_size
    count = len(listing.whole)
    place = count - 1 if task.maybe(0.15) else task.pick(range(size, min(count, 7 * size)))
    record, page = listing.whole[place], place // size + 1
    navigation.turn_to(task, page, count)
    navigation.open_result(task, record)
    task.facts.append(f"It takes the {ordinal(place + 1)} of the list")
    if place == count - 1:
        return Found(record, task.say("position.last", list=listing.name()))
    if task.maybe(0.25):
        return Found(record, task.say("position.after", other=listing.whole[place - 1].name, list=listing.name()))
    if task.site.widgets["paginate"] == "more":
        return Found(record, task.say("position", nth=ordinal(place + 1), list=listing.name()))
    return Found(record, task.say("position.page", nth=ordinal(place % size + 1), page=page, list=listing.name()))


def by_comparing(task: TaskBuilder) -> Found:
    rivals, by, highest = draw_rivals(task)
    names = listed([quoted(record.name) for record in task.some(rivals, len(rivals))])
    task.mentions += [record.values[by.index].shown for record in rivals]
    if compare(task, rivals, by):
        task.follow(".w-compare", rivals[-1].url)
    return Found(rivals[-1], task.say("winner", names=names, most=extreme(by, highest, len(rivals) == 2)))


def by_entry(task: TaskBuilder) -> Found:
    entry, page = task.pick(task.site.history), navigation.go_to_page(task, "history")
    task.follow(f'[data-entry="{entry.reference}"]', entry.record.url)
    task.use_skill("table")
    task.facts.append(f"It reads the row {entry.reference}")
    return Found(entry.record, task.say("entry", reference=entry.reference, page=page))


def by_comment(task: TaskBuilder) -> Found:
    comment, page = far_comment(task), navigation.go_to_page(task, "comments")
    task.follow(f"[data-comment={comment.id}]", comment.record.url)
    return Found(comment.record, task.say("commented", author=comment.author, page=page))


def far_comment(task: TaskBuilder) -> Comment:
    comment = task.pick(task.site.comments[12:26])
    task.use_skill("scroll")
    task.facts.append(f"It finds the comment by {comment.author}")
    return comment


def draw_rivals(task: TaskBuilder) -> tuple[list[SiteRecord], SiteAttribute, bool]:
    """A few records of one section, the clear winner last. Also by what it wins, and whether by being highest."""
    by, highest = task.pick(task.site.measures), task.maybe()
    rivals = task.some(task.pick(task.site.sections).records, task.pick((2, 2, 3)))
    rivals.sort(key=lambda record: record.values[by.index].rank, reverse=not highest)
    require(rivals[-1].values[by.index].rank != rivals[-2].values[by.index].rank)
    return rivals, by, highest


def compare(task: TaskBuilder, rivals: list[SiteRecord], by: SiteAttribute | None = None) -> bool:
    """Ends on the table of comparison. Where the site has none, ends on the last one's page and returns False."""
    variant = task.site.widgets["compare"]
    task.claim("comparison")
    task.use_skill("compare")
    task.facts += [f"It considers {record.name}" for record in rivals]
    if variant == "pickers":
        task.follow(".w-tools", task.site.pages["compare"].url)
    for place, record in enumerate(rivals if variant == "pages" else task.some(rivals, len(rivals))):
        if variant == "pickers":
            task.select(f'[data-column="{place}"]', record.id)
            continue
        navigation.reach(task, record)
        if variant == "tray":
            task.click("[data-compare]")
        elif by and record is not rivals[-1]:
            navigation.reveal(task, record, record.values[by.index])
    if variant == "tray":
        task.follow(".w-tray", task.site.pages["compare"].url)
    return variant != "pages"


def _in_section(task: TaskBuilder, record: SiteRecord, lead: str = "lead") -> Found:
    task.facts.append(f"It finds {record.name}")
    return Found(record, task.say("named.section", name=record.name, section=record.section.name), lead, named=True)


def _unlinked(task: TaskBuilder, records: list[SiteRecord]) -> SiteRecord:
    return task.pick(record for record in records if not task.first_page.links_to(record.url))


def _deep(task: TaskBuilder) -> SiteRecord:
    """One to search for: not on the first page of its section, if the site has enough such."""
    require("search" in task.skills or not any(isinstance(step, Fill) for step in task.steps))  # proof reads the first
    task.use_skill("search")
    deep = [record for section in task.site.sections for record in section.records[task.site.page_size :]]
    return _unlinked(task, deep if len(deep) >= 12 else task.site.records)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())
