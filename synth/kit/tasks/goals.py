"""What to do on a record's page. Each returns the name of its wordings, and what fills their gaps."""

from collections.abc import Callable

from pydantic import JsonValue

from weblica.synth.kit.records import SiteRecord, Value
from weblica.synth.kit.tasks import baskets, navigation
from weblica.synth.kit.tasks.builder import TaskBuilder, require
from weblica.synth.kit.tasks.english import noun
from weblica.synth.kit.tasks.forms import Filling

_LEAST_VALUES = 5
"""A property with fewer different values would pay a blind guess too often."""

Said = tuple[str, dict[str, str]]
Goal = Callable[[TaskBuilder, SiteRecord], Said]


def stay(trip: TaskBuilder, record: SiteRecord) -> Said:
    trip.expect_at(record.url)
    trip.facts.append("It ends on that page")
    return "stay", {}


def keep(trip: TaskBuilder, record: SiteRecord) -> Said:
    words = trip.site.scheme.keeping
    trip.click("[data-keep]")
    trip.expect_among("saved", record.id)
    trip.facts.append(f"It is {words['done'].lower()}, and no other is unless asked for")
    return "keep", {"verb": words["verb"].lower(), "page": words["page"].lower()}


def read(trip: TaskBuilder, record: SiteRecord) -> Said:
    return _read(trip, record, record.values)


def read_tab(trip: TaskBuilder, record: SiteRecord) -> Said:
    return _read(trip, record, trip.pick(list(trip.site.panels(record).values())[1:]))


def report(trip: TaskBuilder, record: SiteRecord) -> Said:
    return _in_dialog(trip, record, "report")


def share(trip: TaskBuilder, record: SiteRecord) -> Said:
    trip.needs("form")
    return _in_dialog(trip, record, "share")


def request(trip: TaskBuilder, record: SiteRecord) -> Said:
    site = trip.site
    trip.follow(".w-actions", f"{site.pages['request'].url}?{site.scheme.parameters['item']}={record.id}")
    return finish_request(trip, Filling(trip, "request"), record)


def finish_request(trip: TaskBuilder, filling: Filling, record: SiteRecord) -> Said:
    """From the wizard's second step."""
    for fields in list(trip.site.stages.values())[1:-1]:
        for field in fields:
            filling.enter(field)
        if fields[-1].control != "buttons":  # these go on by themselves
            filling.press()
    filling.send(item=record.name)
    trip.needs("wizard")
    return "request", {"request": trip.site.text.request, "details": filling.details}


def add(trip: TaskBuilder, record: SiteRecord) -> Said:
    line, gaps = baskets.add(trip, record)
    trip.expect_stored("basket", [*baskets.held(trip), line])
    return "add", gaps


def swap(trip: TaskBuilder, record: SiteRecord) -> Said:
    (line, gaps), lines = baskets.add(trip, record), baskets.held(trip)
    other = baskets.remove(trip, lines)
    trip.expect_stored("basket", [*lines, line])
    return "swap", gaps | {"other": other.name}


def order(trip: TaskBuilder, record: SiteRecord) -> Said:
    require(trip.site.basket.counted)
    trip.claim("basket")
    line, gaps = baskets.add(trip, record)
    lines: JsonValue = [*baskets.held(trip), line]
    return "order", gaps | {"details": baskets.check_out(trip, lines)}


def _read(trip: TaskBuilder, record: SiteRecord, values: list[Value]) -> Said:
    value = trip.pick(
        one for one in values if len({other.bare for other in _peers(trip, record, one)}) >= _LEAST_VALUES
    )
    trip.mentions += [record.name, record.section.name]
    trip.expect_value(value, navigation.reveal(trip, record, value), _peers(trip, record, value))
    return "read", {"noun": noun(value)}


def _peers(trip: TaskBuilder, record: SiteRecord, value: Value) -> list[Value]:
    """The same property of every record, the nearest first."""
    place = (record.values + record.extras).index(value)
    return [(other.values + other.extras)[place] for other in record.section.records + trip.site.records]


def _in_dialog(trip: TaskBuilder, record: SiteRecord, name: str) -> Said:
    trip.click(f"[data-open={name}]")
    filling = Filling(trip, name)
    filling.enter_rest()
    filling.send(record=record.id)
    trip.needs("dialog")
    return name, {"details": filling.details}
