"""The finder and the goals that need no particular skill, and what several skills' modules share."""

from weblica.synth.kit.records import SiteRecord, Value
from weblica.synth.kit.tasks import Found, TaskBuilder, Wording, english, navigation

_LEAST_VALUES = 5
"""A property with fewer different values would pay a blind guess too often."""


def find_by_name(task: TaskBuilder) -> Found:
    """An easy way to a record, for tasks that are about what happens on its page."""
    record = task.pick(task.pick(task.site.sections).records[: task.site.page_size])
    return open_in_section(task, record)


def stay(task: TaskBuilder, record: SiteRecord) -> Wording:
    """The goal of ending on the record's page."""
    task.expect_at(record.url)
    task.facts.append("It ends on that page")
    return "stay", {}


def bookmark(task: TaskBuilder, record: SiteRecord) -> Wording:
    words = task.site.conventions.bookmark_words
    task.click("[data-keep]")
    task.expect_among("saved", record.id)
    task.facts.append(f"It is {words['done'].lower()}, and no other is unless asked for")
    return "keep", {"verb": words["verb"].lower(), "page": words["page"].lower()}


def read(task: TaskBuilder, record: SiteRecord, among: list[Value] | None = None) -> Wording:
    """Asks for one of the record's values that is hard to guess."""
    value = task.pick(
        one
        for one in among or record.values
        if len({other.bare for other in _peers(task, record, one)}) >= _LEAST_VALUES
    )
    task.mentions += [record.name, record.section.name]
    task.expect_value(value, navigation.reveal(task, record, value), _peers(task, record, value))
    return "read", {"noun": english.noun(value)}


def open_in_section(task: TaskBuilder, record: SiteRecord, lead: str = "lead") -> Found:
    """Opens a record that the instruction gives by its name and section."""
    navigation.open_record(task, record)
    task.facts.append(f"It finds {record.name}")
    return Found(record, task.say("named.section", name=record.name, section=record.section.name), lead, named=True)


def pick_unlinked(task: TaskBuilder, records: list[SiteRecord]) -> SiteRecord:
    """One of the records that the start page does not link to."""
    return task.pick(record for record in records if not task.first_page.links_to(record.url))


def _peers(task: TaskBuilder, record: SiteRecord, value: Value) -> list[Value]:
    """The same property of every record, those of the record's own section first."""
    place = (record.values + record.extras).index(value)
    return [(other.values + other.extras)[place] for other in record.section.records + task.site.records]
