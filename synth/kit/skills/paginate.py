"""Tasks for `paginate`: open a later page of a list, or find a record by its position."""

from weblica.synth.kit.tasks import Found, TaskBuilder, english, lists, navigation, require

_MOST_CLICKS = 4


def find_by_position(task: TaskBuilder) -> Found:
    listing = lists.Listing(task)
    size = task.site.page_size
    count = len(listing.records)
    place = count - 1 if task.maybe(0.15) else task.pick(range(size, min(count, 7 * size)))
    record = listing.records[place]
    page = place // size + 1
    _turn_to(task, page, listing.last_page)
    navigation.open_result(task, record)
    task.facts.append(f"It takes the {english.ordinal(place + 1)} of the list")
    if place == count - 1:
        return Found(record, task.say("position.last", list=listing.name()))
    if task.maybe(0.25):
        return Found(record, task.say("position.after", other=listing.records[place - 1].name, list=listing.name()))
    if task.site.widgets["paginate"] == "more":
        return Found(record, task.say("position", nth=english.ordinal(place + 1), list=listing.name()))
    nth = english.ordinal(place % size + 1)
    return Found(record, task.say("position.page", nth=nth, page=page, list=listing.name()))


def show_page(task: TaskBuilder) -> str:
    require(task.site.widgets["paginate"] != "more")
    listing = lists.Listing(task)
    page = task.pick(range(2, listing.last_page + 1))
    _turn_to(task, page, listing.last_page)
    task.expect_at(f"{listing.url}?{task.site.conventions.parameters['page']}={page}")
    task.expect_matches(listing.records)
    task.facts.append(f"It ends on page {page}")
    return task.say("page", page=page, list=listing.name())


def _turn_to(task: TaskBuilder, page: int, last_page: int) -> None:
    """Goes from a list's first page to this one."""
    variant = task.site.widgets["paginate"]
    buttons: list[int | str] = ["next"] * (page - 1)
    if variant == "numbers":
        buttons = [page] if page == last_page else [*range(3, page, 2), page]
    elif variant == "field" and page > 2:
        task.fill(".w-pager input", str(page))
        buttons = ["typed"]
    require(len(buttons) <= _MOST_CLICKS)
    for button in buttons:
        task.click(f'[data-go="{button}"]')
    task.use_skill("paginate")
