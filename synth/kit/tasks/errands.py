"""Tasks that change what the site stores, away from any record's page. Each returns its instruction."""

from weblica.synth.kit.tasks import baskets, finders, goals, navigation
from weblica.synth.kit.tasks.builder import TaskBuilder, require
from weblica.synth.kit.tasks.english import listed, quoted
from weblica.synth.kit.tasks.forms import Filling


def contact(trip: TaskBuilder) -> str:
    trip.needs("form")
    return _send(trip, _open_form(trip, "contact"))


def profile(trip: TaskBuilder) -> str:
    trip.needs("form")
    return _send(trip, _open_form(trip, "profile"))


def callback(trip: TaskBuilder) -> str:
    filling = _open_form(trip, "callback")
    [day] = filling.pick_days(filling.form.field("date"))
    return _send(trip, filling, day=day)


def pause(trip: TaskBuilder) -> str:
    filling = _open_form(trip, "pause")
    first, last = filling.pick_days(filling.form.field("dates"))
    return _send(trip, filling, first=first, last=last)


def alert(trip: TaskBuilder) -> str:
    filling = _open_form(trip, "alerts")
    field = filling.form.field("items")
    names = trip.some(field.options, trip.pick((1, 2, 3)) if trip.site.widgets["autocomplete"] == "tags" else 1)
    filling.suggest(field, names)
    return _send(trip, filling, names=listed([quoted(name) for name in names]))


def location(trip: TaskBuilder) -> str:
    filling = _open_form(trip, "location")
    field = filling.form.field("city")
    filling.suggest(field, [place := trip.pick(field.options)])
    city, land = place.split(", ")
    return _send(trip, filling, city=city, land=f"the {land}" if land.startswith("United") else land)


def request(trip: TaskBuilder) -> str:
    filling, record = _open_form(trip, "request"), trip.pick(trip.site.records)
    filling.choose(filling.form.field("item"), record.name)
    filling.press()
    wording, gaps = goals.finish_request(trip, filling, record)
    return trip.say(wording, item=trip.say("named", name=record.name), **gaps)


def cookies(trip: TaskBuilder) -> str:
    on_banner = trip.site.consent_banner and not trip.steps
    if on_banner:
        trip.in_the_way = None
    trip.click(f"{'.w-consent' if on_banner else '.w-footer'} [data-open=cookies]")
    filling = Filling(trip, "cookies")
    allowed = trip.some(filling.form.fields, trip.pick((1, 2)))
    filling.values = {field.name: False for field in filling.form.fields}
    for field in allowed:
        filling.tick(field)
        trip.facts.append(f"{field.label} cookies are allowed")
    filling.send()
    trip.needs("dialog")
    return trip.say("cookies", kinds=listed([field.label.lower() for field in allowed]))


def settings(trip: TaskBuilder) -> str:
    page, tabs = navigation.go_to_page(trip, "settings"), list(trip.site.switches.values())
    switched_on, wishes = trip.site.switched_on, []
    for place in sorted(trip.some(range(1, len(tabs)), trip.pick((1, 1, 2, 3)))):
        name, was_on = trip.pick(tabs[place].items())
        navigation.open_tab(trip, place)
        trip.click(f'[data-switch][value="{name}"]')
        switched_on = [other for other in switched_on if other != name] + [name] * (not was_on)
        wishes.append(trip.say("switch.off" if was_on else "switch.on", name=name))
        trip.facts.append(f"{name} is {'off' if was_on else 'on'}")
    require(switched_on)  # an empty list would also fit storage that was never touched
    trip.expect_stored("settings", list(switched_on))
    return trip.say("settings", page=page, wishes=listed(wishes))


def archive(trip: TaskBuilder) -> str:
    site, page = trip.site, navigation.go_to_page(trip, "history")
    entries, variant = trip.some(site.history, trip.pick((1, 1, 2))), site.widgets["table"]
    rows = listed([trip.say("row", reference=entry.reference, name=entry.record.name) for entry in entries])
    if trip.maybe(0.3):
        status = entries[0].cells["status"].bare
        entries = [entry for entry in site.history if entry.cells["status"].bare == status]
        rows = trip.say("rows.status", status=status)
    require(len(entries) <= 4)
    entries.sort(key=site.history.index)
    for entry in entries:
        row = f'[data-entry="{entry.reference}"]'
        if opener := {"expanding": "[data-expand]", "actions": ".w-opener"}.get(variant):
            trip.click(f"{row} {opener}")
        trip.click(f"{row} {'input' if variant == 'bulk' else '[data-archive]'}")
        trip.facts.append(f"{entry.reference} is {site.archived.lower()}")
    if variant == "bulk":
        trip.click("[data-bulk=on]")
    trip.needs("table")
    trip.expect_stored("archived", [entry.reference for entry in entries])
    return trip.say("archive", verb=site.labels["archive"].lower(), rows=rows, page=page)


def edit_cell(trip: TaskBuilder) -> str:
    require(trip.site.widgets["table"] == "grid")
    page, entry = navigation.go_to_page(trip, "history"), trip.pick(trip.site.history)
    row, cell, value = f'[data-entry="{entry.reference}"]', entry.cells["points"], trip.chance.randrange(5, 100)
    trip.click(f"{row} [data-edit]")
    trip.fill(f"{row} input", str(value))
    trip.click(f"{row} .w-editor button")
    trip.needs("table")
    trip.facts += [f"Only the row {entry.reference} is changed", f"Its {cell.label} are {value}"]
    trip.expect_stored("edits", [{"entry": entry.reference, "value": value}])
    which = trip.say("row", reference=entry.reference, name=entry.record.name)
    return trip.say("edit", page=page, row=which, column=cell.label.lower(), value=value)


def vote(trip: TaskBuilder) -> str:
    comment, page = finders.far_comment(trip), navigation.go_to_page(trip, "comments")
    trip.click(f"[data-comment={comment.id}] [data-helpful]")
    trip.facts.append("It is marked, and no other is unless asked for")
    trip.expect_among("helpful", comment.id)
    return trip.say("vote", page=page, author=comment.author, helpful=trip.site.labels["helpful"].lower())


def remove_line(trip: TaskBuilder) -> str:
    lines = baskets.held(trip)
    record = baskets.remove(trip, lines)
    trip.expect_stored("basket", list(lines))
    return trip.say("remove", name=record.name, basket=trip.site.basket.noun)


def change_line(trip: TaskBuilder) -> str:
    basket, lines = trip.site.basket, baskets.held(trip)
    line, quantity = trip.pick(lines), trip.pick((1, 2, 3, 4)) if basket.counted else 1
    option = trip.pick(basket.option.options[1:]) if quantity == 1 else None
    record = baskets.record_of(trip, line)
    baskets.show(trip)
    wishes = baskets.change(trip, record, option, quantity)
    line.update(quantity=quantity, option=option or line["option"])
    trip.facts += [f"{record.name} has {wishes}", "The rest is unchanged"]
    trip.expect_stored("basket", list(lines))
    return trip.say("change", name=record.name, basket=basket.noun, wishes=wishes)


def _open_form(trip: TaskBuilder, name: str) -> Filling:
    navigation.go_to_page(trip, name)
    return Filling(trip, name)


def _send(trip: TaskBuilder, filling: Filling, **gaps: str) -> str:
    name = filling.form.name
    filling.enter_rest()
    filling.send()
    return trip.say(name, page=trip.site.pages[name].title, **gaps) + filling.details
