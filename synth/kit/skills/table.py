"""Tasks for `table`: read, edit or archive rows in the table of the visitor's past activity."""

from weblica.synth.kit.initial_state import HistoryEntry
from weblica.synth.kit.tasks import Found, TaskBuilder, english, navigation, require


def find_by_row(task: TaskBuilder) -> Found:
    entry = task.pick(task.site.history)
    page = _open_table(task)
    task.follow(entry.selector, entry.record.url)
    task.facts.append(f"It reads the row {entry.reference}")
    return Found(entry.record, task.say("entry", reference=entry.reference, page=page))


def read_cell(task: TaskBuilder) -> str:
    page = _open_table(task)
    entry = task.pick(task.site.history)
    column = task.pick(("date", "handler", "points", "reference"))
    cell = f"{entry.selector} [data-cell={column}]"
    task.facts.append(f"It reads the row {entry.reference}")
    task.mentions += [entry.record.name, entry.reference]
    if column == "reference":
        task.expect_names([entry.reference], cell, (one.reference for one in task.site.history))
        return task.say("cell.reference", page=page, name=entry.record.name)
    if column != "date" and task.site.widgets["table"] == "expanding":
        task.click(f"{entry.selector} [data-expand]")
    task.expect_value(entry.cells[column], cell, (one.cells[column] for one in task.site.history))
    return task.say("cell", page=page, row=_say_row(task, entry), noun=english.noun(entry.cells[column]))


def name_rows(task: TaskBuilder) -> str:
    page = _open_table(task)
    status = task.pick(task.site.history).cells["status"].bare
    entries = [entry for entry in task.site.history if entry.cells["status"].bare == status]
    require(1 < len(entries) <= 4)
    task.facts.append(f"It keeps to the rows that are {status}")
    task.mentions += [entry.record.name for entry in entries]
    task.expect_names([one.reference for one in entries], ".w-table", (one.reference for one in task.site.history))
    return task.say("rows", page=page, status=status)


def archive_rows(task: TaskBuilder) -> str:
    page = _open_table(task)
    variant = task.site.widgets["table"]
    entries = task.sample(task.site.history, task.pick((1, 1, 2)))
    rows = english.listed([_say_row(task, entry) for entry in entries])
    if task.maybe(0.3):
        status = entries[0].cells["status"].bare
        entries = [entry for entry in task.site.history if entry.cells["status"].bare == status]
        rows = task.say("rows.status", status=status)
    require(len(entries) <= 4)
    entries.sort(key=task.site.history.index)
    for entry in entries:
        if opener := {"expanding": "[data-expand]", "actions": ".w-opener"}.get(variant):
            task.click(f"{entry.selector} {opener}")
        task.click(f"{entry.selector} {'input' if variant == 'bulk' else '[data-archive]'}")
        task.facts.append(f"{entry.reference} is {task.site.archived.lower()}")
    if variant == "bulk":
        task.click("[data-bulk=on]")
    task.expect_stored("archived", [entry.reference for entry in entries])
    return task.say("archive", verb=task.site.labels["archive"].lower(), rows=rows, page=page)


def edit_cell(task: TaskBuilder) -> str:
    require(task.site.widgets["table"] == "grid")
    page = _open_table(task)
    entry = task.pick(task.site.history)
    column = entry.cells["points"].label
    value = task.rng.randrange(5, 100)
    task.click(f"{entry.selector} [data-edit]")
    task.fill(f"{entry.selector} input", str(value))
    task.click(f"{entry.selector} .w-editor button")
    task.facts += [f"Only the row {entry.reference} is changed", f"Its {column} are {value}"]
    task.expect_stored("edits", [{"entry": entry.reference, "value": value}])
    return task.say("edit", page=page, row=_say_row(task, entry), column=column.lower(), value=value)


def _open_table(task: TaskBuilder) -> str:
    """Goes to the table's page, and returns its title."""
    page = navigation.go_to_page(task, "history")
    task.use_skill("table")
    return page


def _say_row(task: TaskBuilder, entry: HistoryEntry) -> str:
    return task.say("row", reference=entry.reference, name=entry.record.name)
