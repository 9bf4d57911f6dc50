"""Tasks for `datepicker`: pick a day, or a range of days, in a calendar."""

from datetime import date, timedelta

from weblica.synth.kit.records import DATE_STYLES, MONTHS, show_date
from weblica.synth.kit.tasks import TaskBuilder, english, forms
from weblica.synth.site import TODAY

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def book_callback(task: TaskBuilder) -> str:
    filler = forms.open_form(task, "callback")
    day = _draw_day(task)
    _pick(task, filler, "date", [day])
    if task.maybe(0.3):
        nth = english.ordinal((day.day + 6) // 7)
        return filler.finish(day=f"the {nth} {_WEEKDAYS[day.weekday()]} of {MONTHS[day.month - 1]} {day.year}")
    return filler.finish(day=show_date(day, task.pick(DATE_STYLES)))


def set_pause(task: TaskBuilder) -> str:
    filler = forms.open_form(task, "pause")
    first = _draw_day(task)
    last = first + timedelta(days=task.rng.randint(3, 30))
    _pick(task, filler, "dates", [first, last])
    style = task.pick(DATE_STYLES)
    return filler.finish(first=show_date(first, style), last=show_date(last, style))


def _draw_day(task: TaskBuilder) -> date:
    """Lists of months and years reach any day in two steps, so with them it may be further off."""
    return TODAY.date() + timedelta(
        days=task.rng.randint(12, 600 if task.site.widgets["datepicker"] == "lists" else 125)
    )


def _pick(task: TaskBuilder, filler: forms.FormFiller, name: str, days: list[date]) -> None:
    """Turns the calendar of the field of this name to each day, and clicks it."""
    box = filler.box(filler.form.field(name))
    variant = task.site.widgets["datepicker"]
    shown = _month_number(TODAY.date())
    if variant != "inline":
        task.click(f"{box} .w-opener")
    for day in days:
        month = _month_number(day)
        if variant == "lists":
            if month // 12 != shown // 12:
                task.select(f"{box} [data-list=Year]", str(day.year))
            if month % 12 != shown % 12:
                task.select(f"{box} [data-list=Month]", MONTHS[day.month - 1])
            shown = month
        while shown + (2 if variant == "double" else 1) <= month:
            task.click(f'{box} [data-shift="1"]')
            shown += 1
        task.click(f'{box} [data-day="{day}"]')
        task.facts.append(f"The day {day} is chosen")
    filler.values[name] = "/".join(map(str, days))
    task.use_skill("datepicker")


def _month_number(day: date) -> int:
    return day.year * 12 + day.month - 1
