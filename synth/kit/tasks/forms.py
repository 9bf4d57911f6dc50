"""Makes up the values for a form, enters them with whichever controls it has, and words them."""

from datetime import date, timedelta

from pydantic import JsonValue

from weblica.synth.kit.conventions import WORDS
from weblica.synth.kit.forms import FormField
from weblica.synth.kit.records import DATE_STYLES, MONTHS, show_date
from weblica.synth.kit.tasks.builder import TaskBuilder
from weblica.synth.kit.tasks.english import listed, lowered, ordinal, quoted
from weblica.synth.site import TODAY

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_FEW_SUGGESTIONS = 6


class FormFiller:
    def __init__(self, task: TaskBuilder, name: str) -> None:
        self._task, self.form, self._root = task, task.site.forms[name], f"[data-form={name}]"
        self.values: dict[str, JsonValue] = {}
        """As the site will store them."""
        self._phrases: list[str] = []
        self._person = task.pick(WORDS["given_names"]), task.pick(WORDS["family_names"])
        self._month = _month_of(TODAY.date())

    @property
    def details(self) -> str:
        """A sentence that gives the values which `enter` made up, after a space. It is empty if there are none."""
        return f" {self._task.say('details', details=listed(self._phrases))}" if self._phrases else ""

    def enter_rest(self) -> None:
        for field in self.form.fields:
            if field.name not in self.values:
                self.enter(field)

    def enter(self, field: FormField) -> None:
        task = self._task
        if field.control == "checkbox":
            self.tick(field)
        elif field.options:
            self.choose(field, option := task.pick(field.options))
            wording = f"field.{field.name}" if field.name in ("topic", "reason", "language") else "field.choice"
            self._phrases.append(task.say(wording, value=option, label=field.label))
        else:
            text = self._made_up(field.name)
            task.fill(f"{self._box(field)} :is(input, textarea)", text)
            self._note(field, text.replace("-", "") if field.control == "tel" else text, text)
            wording = "field.recipient" if (self.form.name, field.name) == ("share", "email") else f"field.{field.name}"
            self._phrases.append(task.say(wording, value=text))

    def tick(self, field: FormField) -> None:
        self._task.click(f"{self._box(field)} input")
        self.values[field.name] = True

    def choose(self, field: FormField, option: str) -> None:
        choose(self._task, self._box(field), field, option)
        self._note(field, option, option)

    def suggest(self, field: FormField, options: list[str]) -> None:
        task, box = self._task, self._box(field)
        for option in options:
            if task.site.widgets["autocomplete"] == "picker":
                task.click(f"{box} .w-opener")
            starts = (option[:length] for length in range(3, len(option)))
            few = (s for s in starts if sum(s.lower().strip() in o.lower() for o in field.options) <= _FEW_SUGGESTIONS)
            task.fill(f"{box} input", next(few, option).strip())
            task.click(f'{box} [data-option="{field.options.index(option)}"]')
        self._note(field, list(options), listed(options))
        task.use_skill("autocomplete")

    def pick_days(self, field: FormField) -> list[str]:
        """Returns the day, or the first and the last, in words."""
        task, box, variant = self._task, self._box(field), self._task.site.widgets["datepicker"]
        days = [TODAY.date() + timedelta(days=task.rng.randint(12, 600 if variant == "lists" else 125))]
        if field.control == "range":
            days.append(days[0] + timedelta(days=task.rng.randint(3, 30)))
        if variant != "inline":
            task.click(f"{box} .w-opener")
        for day in days:
            self._show_month(box, day)
            task.click(f'{box} [data-day="{day}"]')
            task.facts.append(f"The day {day} is chosen")
        self.values[field.name] = "/".join(map(str, days))
        task.use_skill("datepicker")
        if len(days) == 1 and task.maybe(0.3):
            [day] = days
            return [
                f"the {ordinal((day.day + 6) // 7)} {_WEEKDAYS[day.weekday()]} of {MONTHS[day.month - 1]} {day.year}"
            ]
        style = task.pick(DATE_STYLES)
        return [show_date(day, style) for day in days]

    def press(self) -> None:
        self._task.click(f"{self._root} [data-send]")

    def send(self, **more: JsonValue) -> None:
        """`more` is what the page adds to the fields."""
        task = self._task
        self.press()
        if self.form.name in ("report", "share", "cookies") and task.site.widgets["dialog"] == "confirm":
            task.click("[data-yes]")
        task.expect_stored(self.form.name, [self.values | more])
        task.facts.append("The form is sent")

    def _box(self, field: FormField) -> str:
        return f"{self._root} [data-field={field.name}]"

    def _note(self, field: FormField, stored: JsonValue, shown: str) -> None:
        self.values[field.name] = stored
        self._task.facts.append(f"It gives {quoted(shown)} for {lowered(field.label)}")

    def _made_up(self, name: str) -> str:
        task, (given, family) = self._task, self._person
        if name == "email":
            given = task.pick(WORDS["given_names"]) if self.form.name == "share" else given
            user = task.pick((f"{given}.{family}", given[0] + family, f"{given}{task.rng.randint(2, 99)}"))
            return f"{user.lower()}@example.{task.pick(('com', 'org', 'net'))}"
        if name == "phone":
            return f"{task.rng.randint(201, 989)}-555-01{task.rng.randrange(100):02}"
        return f"{given} {family}" if name == "name" else str(task.pick(WORDS["messages"]))

    def _show_month(self, box: str, day: date) -> None:
        task, variant, month = self._task, self._task.site.widgets["datepicker"], _month_of(day)
        if variant == "lists":
            if month // 12 != self._month // 12:
                task.select(f"{box} [data-list=Year]", str(day.year))
            if month % 12 != self._month % 12:
                task.select(f"{box} [data-list=Month]", MONTHS[day.month - 1])
            self._month = month
        while self._month + (variant == "double") < month:
            task.click(f'{box} [data-shift="1"]')
            self._month += 1


def choose(task: TaskBuilder, box: str, field: FormField, option: str) -> None:
    if field.control == "select":
        return task.select(f"{box} select", option)
    if field.control == "listbox":
        task.click(f"{box} .w-opener")
    return task.click(f'{box} [data-option="{field.options.index(option)}"]')


def _month_of(day: date) -> int:
    return day.year * 12 + day.month - 1
