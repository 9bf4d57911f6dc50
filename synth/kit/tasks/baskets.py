"""Adding to the basket and changing it, in each of its variants."""

from pydantic import JsonValue

from weblica.synth.kit.records import SiteRecord
from weblica.synth.kit.tasks.builder import TaskBuilder, require
from weblica.synth.kit.tasks.english import listed
from weblica.synth.kit.tasks.forms import Filling, choose

Line = dict[str, JsonValue]
_CLOSE_DRAWER = "[data-dialog=basket] [data-close]"


def held(trip: TaskBuilder) -> list[Line]:
    """What is in it at the start."""
    return [dict(line) for line in trip.site.basket.lines]


def add(trip: TaskBuilder, record: SiteRecord) -> tuple[Line, dict[str, str]]:
    """From the record's page. Returns the line that must result, and the words for it."""
    basket, variant = trip.site.basket, trip.site.widgets["cart"]
    require(all(line["id"] != record.id for line in basket.lines))
    option = trip.pick(basket.option.options[1:]) if trip.maybe(0.7) else None
    quantity = trip.pick((1, 2, 2, 3, 4)) if basket.counted else 1
    if option and variant != "quick":
        choose(trip, ".w-add", basket.option, option)
    if quantity > 1 and variant == "page":
        trip.fill(".w-add [data-quantity]", str(quantity))
    trip.click("[data-add]")
    trip.in_the_way = _CLOSE_DRAWER if variant == "drawer" else None
    if variant == "quick" and (option or quantity > 1):
        show(trip)
        change(trip, record, option, quantity)
    elif variant == "drawer" and quantity > 1:
        show(trip)
        change(trip, record, None, quantity)
    trip.needs("cart")
    wishes = _wishes(trip, option, quantity)
    trip.facts += [f"It is added to the {basket.noun}, and nothing else is", *(f"It has {wish}" for wish in wishes)]
    gaps = {"basket": basket.noun, "wishes": f", with {listed(wishes)}" if wishes else ""}
    line: Line = {"id": record.id, "quantity": quantity}
    if option:
        line["option"] = option
    return line, gaps


def show(trip: TaskBuilder) -> None:
    if trip.in_the_way == _CLOSE_DRAWER:
        trip.in_the_way = None
    elif trip.site.widgets["cart"] == "drawer":
        trip.click("[data-open=basket]")
    else:
        trip.follow(".w-tools", trip.site.pages["basket"].url)
    trip.needs("cart")


def change(trip: TaskBuilder, record: SiteRecord, option: str | None, quantity: int) -> str:
    """Of a line with a quantity of one, in the open basket. Returns the words for it."""
    row, variant = f'[data-line="{record.id}"]', trip.site.widgets["cart"]
    if option:
        trip.select(f"{row} [data-line-option]", option)
    if variant == "drawer":
        for _ in range(quantity - 1):
            trip.click(f'{row} [data-by="1"]')
        trip.in_the_way = _CLOSE_DRAWER
    elif quantity > 1:
        (trip.fill if variant == "page" else trip.select)(f"{row} [data-quantity]", str(quantity))
    return listed(_wishes(trip, option, quantity))


def remove(trip: TaskBuilder, lines: list[Line]) -> SiteRecord:
    """Takes one of these lines out, of the list too."""
    line = trip.pick(lines)
    lines.remove(line)
    show(trip)
    trip.click(f'[data-line="{line["id"]}"] [data-remove]')
    trip.in_the_way = _CLOSE_DRAWER if trip.site.widgets["cart"] == "drawer" else None
    trip.facts.append(f"{record_of(trip, line).name} is removed")
    return record_of(trip, line)


def check_out(trip: TaskBuilder, lines: JsonValue) -> str:
    """Returns the sentence with the buyer's details."""
    show(trip)
    trip.follow(".w-basket", trip.site.pages["checkout"].url)
    filling = Filling(trip, "checkout")
    filling.enter_rest()
    filling.send(lines=lines)
    trip.needs("form")
    return filling.details


def record_of(trip: TaskBuilder, line: Line) -> SiteRecord:
    return next(record for record in trip.site.records if record.id == line["id"])


def _wishes(trip: TaskBuilder, option: str | None, quantity: int) -> list[str]:
    wishes = [trip.say("field.choice", value=option, label=trip.site.basket.option.label)] if option else []
    return [f"a quantity of {quantity}"] * (quantity > 1) + wishes
