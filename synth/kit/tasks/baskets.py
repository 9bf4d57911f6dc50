"""Adding to the basket and changing it, in each of its variants."""

from pydantic import JsonValue

from weblica.synth.kit.records import SiteRecord
from weblica.synth.kit.tasks.builder import TaskBuilder, require
from weblica.synth.kit.tasks.english import listed
from weblica.synth.kit.tasks.forms import FormFiller, choose

Line = dict[str, JsonValue]
_CLOSE_DRAWER = "[data-dialog=basket] [data-close]"


def held(task: TaskBuilder) -> list[Line]:
    """What is in it at the start."""
    return [dict(line) for line in task.site.basket.lines]


def add(task: TaskBuilder, record: SiteRecord) -> tuple[Line, dict[str, str]]:
    """From the record's page. Returns the line that must result, and the words for it."""
    basket, variant = task.site.basket, task.site.widgets["cart"]
    require(all(line["id"] != record.id for line in basket.lines))
    option = task.pick(basket.option.options[1:]) if task.maybe(0.7) else None
    quantity = task.pick((1, 2, 2, 3, 4)) if basket.counted else 1
    if option and variant != "quick":
        choose(task, ".w-add", basket.option, option)
    if quantity > 1 and variant == "page":
        task.fill(".w-add [data-quantity]", str(quantity))
    task.click("[data-add]")
    task.overlay_closer = _CLOSE_DRAWER if variant == "drawer" else None
    if variant == "quick" and (option or quantity > 1):
        show(task)
        change(task, record, option, quantity)
    elif variant == "drawer" and quantity > 1:
        show(task)
        change(task, record, None, quantity)
    task.use_skill("cart")
    wishes = _wishes(task, option, quantity)
    task.facts += [f"It is added to the {basket.noun}, and nothing else is", *(f"It has {wish}" for wish in wishes)]
    gaps = {"basket": basket.noun, "wishes": f", with {listed(wishes)}" if wishes else ""}
    line: Line = {"id": record.id, "quantity": quantity}
    if option:
        line["option"] = option
    return line, gaps


def show(task: TaskBuilder) -> None:
    if task.overlay_closer == _CLOSE_DRAWER:
        task.overlay_closer = None
    elif task.site.widgets["cart"] == "drawer":
        task.click("[data-open=basket]")
    else:
        task.follow(".w-tools", task.site.pages["basket"].url)
    task.use_skill("cart")


def change(task: TaskBuilder, record: SiteRecord, option: str | None, quantity: int) -> str:
    """Of a line with a quantity of one, in the open basket. Returns the words for it."""
    row, variant = f'[data-line="{record.id}"]', task.site.widgets["cart"]
    if option:
        task.select(f"{row} [data-line-option]", option)
    if variant == "drawer":
        for _ in range(quantity - 1):
            task.click(f'{row} [data-by="1"]')
        task.overlay_closer = _CLOSE_DRAWER
    elif quantity > 1:
        (task.fill if variant == "page" else task.select)(f"{row} [data-quantity]", str(quantity))
    return listed(_wishes(task, option, quantity))


def remove(task: TaskBuilder, lines: list[Line]) -> SiteRecord:
    """Takes one of these lines out, of the list too."""
    line = task.pick(lines)
    lines.remove(line)
    show(task)
    task.click(f'[data-line="{line["id"]}"] [data-remove]')
    task.overlay_closer = _CLOSE_DRAWER if task.site.widgets["cart"] == "drawer" else None
    task.facts.append(f"{record_of(task, line).name} is removed")
    return record_of(task, line)


def check_out(task: TaskBuilder, lines: JsonValue) -> str:
    """Returns the sentence with the buyer's details."""
    show(task)
    task.follow(".w-basket", task.site.pages["checkout"].url)
    filler = FormFiller(task, "checkout")
    filler.enter_rest()
    filler.send(lines=lines)
    task.use_skill("form")
    return filler.details


def record_of(task: TaskBuilder, line: Line) -> SiteRecord:
    return next(record for record in task.site.records if record.id == line["id"])


def _wishes(task: TaskBuilder, option: str | None, quantity: int) -> list[str]:
    wishes = [task.say("field.choice", value=option, label=task.site.basket.option.label)] if option else []
    return [f"a quantity of {quantity}"] * (quantity > 1) + wishes
