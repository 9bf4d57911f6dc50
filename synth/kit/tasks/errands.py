"""Tasks that change what the site stores, away from any record's page. Each returns its instruction."""

from weblica.synth.kit.tasks import baskets, finders, goals, navigation
from weblica.synth.kit.tasks.builder import TaskBuilder, require
from weblica.synth.kit.tasks.english import listed, quoted
from weblica.synth.kit.tasks.forms import FormFiller


def contact(task: TaskBuilder) -> str:
    task.use_skill("form")
    return _send(task, _open_form(task, "contact"))


def profile(task: TaskBuilder) -> str:
    task.use_skill("form")
    return _send(task, _open_form(task, "profile"))


def callback(task: TaskBuilder) -> str:
    filler = _open_form(task, "callback")
    [day] = filler.pick_days(filler.form.field("date"))
    return _send(task, filler, day=day)


def pause(task: TaskBuilder) -> str:
    filler = _open_form(task, "pause")
    first, last = filler.pick_days(filler.form.field("dates"))
    return _send(task, filler, first=first, last=last)


def alert(task: TaskBuilder) -> str:
    filler = _open_form(task, "alerts")
    field = filler.form.field("items")
    names = task.some(field.options, task.pick((1, 2, 3)) if task.site.widgets["autocomplete"] == "tags" else 1)
    filler.suggest(field, names)
    return _send(task, filler, names=listed([quoted(name) for name in names]))


def location(task: TaskBuilder) -> str:
    filler = _open_form(task, "location")
    field = filler.form.field("city")
    filler.suggest(field, [place := task.pick(field.options)])
    city, land = place.split(", ")
    return _send(task, filler, city=city, land=f"the {land}" if land.startswith("United") else land)


def request(task: TaskBuilder) -> str:
    filler, record = _open_form(task, "request"), task.pick(task.site.records)
    filler.choose(filler.form.field("item"), record.name)
    filler.press()
    wording, gaps = goals.finish_request(task, filler, record)
    return task.say(wording, item=task.say("named", name=record.name), **gaps)


def cookies(task: TaskBuilder) -> str:
    on_banner = task.site.consent_banner and not task.steps
    if on_banner:
        task.overlay_closer = None
    task.click(f"{'.w-consent' if on_banner else '.w-footer'} [data-open=cookies]")
    filler = FormFiller(task, "cookies")
    allowed = task.some(filler.form.fields, task.pick((1, 2)))
    filler.values = {field.name: False for field in filler.form.fields}
    for field in allowed:
        filler.tick(field)
        task.facts.append(f"{field.label} cookies are allowed")
    filler.send()
    task.use_skill("dialog")
    return task.say("cookies", kinds=listed([field.label.lower() for field in allowed]))


def settings(task: TaskBuilder) -> str:
    page, tabs = navigation.go_to_page(task, "settings"), list(task.site.switches.values())
    switched_on, wishes = task.site.switched_on, []
    for place in sorted(task.some(range(1, len(tabs)), task.pick((1, 1, 2, 3)))):
        name, was_on = task.pick(tabs[place].items())
        navigation.open_tab(task, place)
        task.click(f'[data-switch][value="{name}"]')
        switched_on = [other for other in switched_on if other != name] + [name] * (not was_on)
        wishes.append(task.say("switch.off" if was_on else "switch.on", name=name))
        task.facts.append(f"{name} is {'off' if was_on else 'on'}")
    require(switched_on)  # an empty list would also fit storage that was never touched
    task.expect_stored("settings", list(switched_on))
    return task.say("settings", page=page, wishes=listed(wishes))


def archive(task: TaskBuilder) -> str:
    site, page = task.site, navigation.go_to_page(task, "history")
    entries, variant = task.some(site.history, task.pick((1, 1, 2))), site.widgets["table"]
    rows = listed([task.say("row", reference=entry.reference, name=entry.record.name) for entry in entries])
    if task.maybe(0.3):
        status = entries[0].cells["status"].bare
        entries = [entry for entry in site.history if entry.cells["status"].bare == status]
        rows = task.say("rows.status", status=status)
    require(len(entries) <= 4)
    entries.sort(key=site.history.index)
    for entry in entries:
        row = f'[data-entry="{entry.reference}"]'
        if opener := {"expanding": "[data-expand]", "actions": ".w-opener"}.get(variant):
            task.click(f"{row} {opener}")
        task.click(f"{row} {'input' if variant == 'bulk' else '[data-archive]'}")
        task.facts.append(f"{entry.reference} is {site.archived.lower()}")
    if variant == "bulk":
        task.click("[data-bulk=on]")
    task.use_skill("table")
    task.expect_stored("archived", [entry.reference for entry in entries])
    return task.say("archive", verb=site.labels["archive"].lower(), rows=rows, page=page)


def edit_cell(task: TaskBuilder) -> str:
    require(task.site.widgets["table"] == "grid")
    page, entry = navigation.go_to_page(task, "history"), task.pick(task.site.history)
    row, cell, value = f'[data-entry="{entry.reference}"]', entry.cells["points"], task.rng.randrange(5, 100)
    task.click(f"{row} [data-edit]")
    task.fill(f"{row} input", str(value))
    task.click(f"{row} .w-editor button")
    task.use_skill("table")
    task.facts += [f"Only the row {entry.reference} is changed", f"Its {cell.label} are {value}"]
    task.expect_stored("edits", [{"entry": entry.reference, "value": value}])
    which = task.say("row", reference=entry.reference, name=entry.record.name)
    return task.say("edit", page=page, row=which, column=cell.label.lower(), value=value)


def vote(task: TaskBuilder) -> str:
    comment, page = finders.far_comment(task), navigation.go_to_page(task, "comments")
    task.click(f"[data-comment={comment.id}] [data-helpful]")
    task.facts.append("It is marked, and no other is unless asked for")
    task.expect_among("helpful", comment.id)
    return task.say("vote", page=page, author=comment.author, helpful=task.site.labels["helpful"].lower())


def remove_line(task: TaskBuilder) -> str:
    lines = baskets.held(task)
    record = baskets.remove(task, lines)
    task.expect_stored("basket", list(lines))
    return task.say("remove", name=record.name, basket=task.site.basket.noun)


def change_line(task: TaskBuilder) -> str:
    basket, lines = task.site.basket, baskets.held(task)
    line, quantity = task.pick(lines), task.pick((1, 2, 3, 4)) if basket.counted else 1
    option = task.pick(basket.option.options[1:]) if quantity == 1 else None
    record = baskets.record_of(task, line)
    baskets.show(task)
    wishes = baskets.change(task, record, option, quantity)
    line.update(quantity=quantity, option=option or line["option"])
    task.facts += [f"{record.name} has {wishes}", "The rest is unchanged"]
    task.expect_stored("basket", list(lines))
    return task.say("change", name=record.name, basket=basket.noun, wishes=wishes)


def _open_form(task: TaskBuilder, name: str) -> FormFiller:
    navigation.go_to_page(task, name)
    return FormFiller(task, name)


def _send(task: TaskBuilder, filler: FormFiller, **gaps: str) -> str:
    name = filler.form.name
    filler.enter_rest()
    filler.send()
    return task.say(name, page=task.site.pages[name].title, **gaps) + filler.details
