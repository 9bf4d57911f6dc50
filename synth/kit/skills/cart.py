"""Tasks for `cart`: add, change, remove or swap a line of the basket, or check out."""

from pydantic import JsonValue

from weblica.synth.kit.records import SiteRecord
from weblica.synth.kit.tasks import TaskBuilder, Wording, english, forms, require

_Line = dict[str, JsonValue]
_CLOSE_DRAWER = "[data-dialog=basket] [data-close]"


def add(task: TaskBuilder, record: SiteRecord) -> Wording:
    line, gaps = _add(task, record)
    task.expect_stored("basket", [*_initial_lines(task), line])
    return "add", gaps


def swap(task: TaskBuilder, record: SiteRecord) -> Wording:
    line, gaps = _add(task, record)
    removed, rest = _remove_one(task)
    task.expect_stored("basket", [*rest, line])
    return "swap", gaps | {"other": removed.name}


def order(task: TaskBuilder, record: SiteRecord) -> Wording:
    require(task.site.basket.counted)
    task.expect_stored("basket", [])
    line, gaps = _add(task, record)
    _open_basket(task)
    task.follow(".w-basket", task.site.pages["checkout"].url)
    filler = forms.FormFiller(task, "checkout")
    filler.send(lines=[*_initial_lines(task), line])
    task.use_skill("form")
    return "order", gaps | {"details": filler.details()}


def remove_line(task: TaskBuilder) -> str:
    removed, rest = _remove_one(task)
    task.expect_stored("basket", rest)
    return task.say("remove", name=removed.name, basket=task.site.basket.noun)


def change_line(task: TaskBuilder) -> str:
    basket = task.site.basket
    lines = _initial_lines(task)
    line = task.pick(lines)
    quantity = task.pick((1, 2, 3, 4)) if basket.counted else 1
    option = task.pick(_other_options(task)) if quantity == 1 else None
    record = _record_of(task, line)
    wishes = _change(task, record, option, quantity)
    line.update(quantity=quantity, option=option or line["option"])
    task.facts += [f"{record.name} has {wishes}", "The rest is unchanged"]
    task.expect_stored("basket", lines)
    return task.say("change", name=record.name, basket=basket.noun, wishes=wishes)


def _initial_lines(task: TaskBuilder) -> list[_Line]:
    return [dict(line) for line in task.site.basket.lines]


def _other_options(task: TaskBuilder) -> tuple[str, ...]:
    """The options that a line does not have by default."""
    field = task.site.basket.option
    return field.options[1:] if field else ()


def _add(task: TaskBuilder, record: SiteRecord) -> tuple[_Line, dict[str, str]]:
    """Adds the record from its own page. Returns the line that must result, and the gaps of the wording."""
    basket = task.site.basket
    variant = task.site.widgets["cart"]
    require(all(line["id"] != record.id for line in basket.lines))
    option = task.pick(_other_options(task)) if basket.option and task.maybe(0.7) else None
    quantity = task.pick((1, 2, 2, 3, 4)) if basket.counted else 1
    if basket.option and option and variant != "quick":
        forms.choose(task, ".w-add", basket.option, option)
    if quantity > 1 and variant == "page":
        task.fill(".w-add [data-quantity]", str(quantity))
    task.click("[data-add]")
    task.overlay_closer = _CLOSE_DRAWER if variant == "drawer" else None
    if variant == "quick" and (option or quantity > 1):
        _change(task, record, option, quantity)
    elif variant == "drawer" and quantity > 1:
        _change(task, record, None, quantity)
    task.use_skill("cart")
    wishes = _wishes(task, option, quantity)
    task.facts += [f"It is added to the {basket.noun}, and nothing else is", *(f"It has {wish}" for wish in wishes)]
    line: _Line = {"id": record.id, "quantity": quantity}
    if option:
        line["option"] = option
    return line, {"basket": basket.noun, "wishes": f", with {english.listed(wishes)}" if wishes else ""}


def _open_basket(task: TaskBuilder) -> None:
    if task.overlay_closer == _CLOSE_DRAWER:  # the drawer is open already, and now stays so
        task.overlay_closer = None
    elif task.site.widgets["cart"] == "drawer":
        task.click("[data-open=basket]")
    else:
        task.follow(".w-tools", task.site.pages["basket"].url)
    task.use_skill("cart")


def _change(task: TaskBuilder, record: SiteRecord, option: str | None, quantity: int) -> str:
    """Opens the basket, and changes a line whose quantity is one. Returns the words for the change."""
    row = f'[data-line="{record.id}"]'
    variant = task.site.widgets["cart"]
    _open_basket(task)
    if option:
        task.select(f"{row} [data-line-option]", option)
    if variant == "drawer":
        for _ in range(quantity - 1):
            task.click(f'{row} [data-by="1"]')
        task.overlay_closer = _CLOSE_DRAWER
    elif quantity > 1:
        enter = task.fill if variant == "page" else task.select
        enter(f"{row} [data-quantity]", str(quantity))
    return english.listed(_wishes(task, option, quantity))


def _remove_one(task: TaskBuilder) -> tuple[SiteRecord, list[_Line]]:
    """Removes one of the initial lines. Returns its record, and the other lines."""
    lines = _initial_lines(task)
    record = _record_of(task, task.pick(lines))
    _open_basket(task)
    task.click(f'[data-line="{record.id}"] [data-remove]')
    task.overlay_closer = _CLOSE_DRAWER if task.site.widgets["cart"] == "drawer" else None
    task.facts.append(f"{record.name} is removed")
    return record, [line for line in lines if line["id"] != record.id]


def _record_of(task: TaskBuilder, line: _Line) -> SiteRecord:
    return next(record for record in task.site.records if record.id == line["id"])


def _wishes(task: TaskBuilder, option: str | None, quantity: int) -> list[str]:
    wishes = [f"a quantity of {quantity}"] if quantity > 1 else []
    if option and (field := task.site.basket.option):
        wishes.append(task.say("field.choice", value=option, label=field.label))
    return wishes
