"""What to do on a record's page. Each returns the name of its wordings, and what fills their gaps."""

from collections.abc import Callable

from pydantic import JsonValue

from weblica.synth.kit.records import SiteRecord, Value
from weblica.synth.kit.tasks import baskets, navigation
from weblica.synth.kit.tasks.builder import TaskBuilder, require
from weblica.synth.kit.tasks.english import noun
from weblica.synth.kit.tasks.forms import FormFiller

_LEAST_VALUES = 5
"""A property with fewer different values would pay a blind guess too often."""

Phrase = tuple[str, dict[str, str]]
Goal = Callable[[TaskBuilder, SiteRecord], Phrase]


def stay(task: TaskBuilder, record: SiteRecord) -> Phrase:
    task.expect_at(record.url)
    task.facts.append("It ends on that page")
    return "stay", {}


def keep(task: TaskBuilder, record: SiteRecord) -> Phrase:
    words = task.site.conventions.bookmark_words
    task.click("[data-keep]")
    task.expect_among("saved", record.id)
    task.facts.append(f"It is {words['done'].lower()}, and no other is unless asked for")
    return "keep", {"verb": words["verb"].lower(), "page": words["page"].lower()}


def read(task: TaskBuilder, record: SiteRecord) -> Phrase:
    return _read(task, record, record.values)


def read_tab(task: TaskBuilder, record: SiteRecord) -> Phrase:
    return _read(task, record, task.pick(list(task.site.panels(record).values())[1:]))


def report(task: TaskBuilder, record: SiteRecord) -> Phrase:
    return _in_dialog(task, record, "report")


def share(task: TaskBuilder, record: SiteRecord) -> Phrase:
    task.use_skill("form")
    return _in_dialog(task, record, "share")


def request(task: TaskBuilder, record: SiteRecord) -> Phrase:
    site = task.site
    task.follow(".w-actions", f"{site.pages['request'].url}?{site.conventions.parameters['item']}={record.id}")
    return finish_request(task, FormFiller(task, "request"), record)


def finish_request(task: TaskBuilder, filler: FormFiller, record: SiteRecord) -> Phrase:
    """From the wizard's second step."""
    for fields in list(task.site.stages.values())[1:-1]:
        for field in fields:
            filler.enter(field)
        if fields[-1].control != "buttons":  # these go on by themselves
            filler.press()
    filler.send(item=record.name)
    task.use_skill("wizard")
    return "request", {"request": task.site.text.request, "details": filler.details}


def add(task: TaskBuilder, record: SiteRecord) -> Phrase:
    line, gaps = baskets.add(task, record)
    task.expect_stored("basket", [*baskets.held(task), line])
    return "add", gaps


def swap(task: TaskBuilder, record: SiteRecord) -> Phrase:
    (line, gaps), lines = baskets.add(task, record), baskets.held(task)
    other = baskets.remove(task, lines)
    task.expect_stored("basket", [*lines, line])
    return "swap", gaps | {"other": other.name}


def order(task: TaskBuilder, record: SiteRecord) -> Phrase:
    require(task.site.basket.counted)
    task.claim("basket")
    line, gaps = baskets.add(task, record)
    lines: JsonValue = [*baskets.held(task), line]
    return "order", gaps | {"details": baskets.check_out(task, lines)}


def _read(task: TaskBuilder, record: SiteRecord, values: list[Value]) -> Phrase:
    value = task.pick(
        one for one in values if len({other.bare for other in _peers(task, record, one)}) >= _LEAST_VALUES
    )
    task.mentions += [record.name, record.section.name]
    task.expect_value(value, navigation.reveal(task, record, value), _peers(task, record, value))
    return "read", {"noun": noun(value)}


def _peers(task: TaskBuilder, record: SiteRecord, value: Value) -> list[Value]:
    """The same property of every record, the nearest first."""
    place = (record.values + record.extras).index(value)
    return [(other.values + other.extras)[place] for other in record.section.records + task.site.records]


def _in_dialog(task: TaskBuilder, record: SiteRecord, name: str) -> Phrase:
    task.click(f"[data-open={name}]")
    filler = FormFiller(task, name)
    filler.enter_rest()
    filler.send(record=record.id)
    task.use_skill("dialog")
    return name, {"details": filler.details}
