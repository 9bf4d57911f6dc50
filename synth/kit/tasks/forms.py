"""Fills in a site's form: makes up the values, enters them with whichever controls it has, and words them."""

from pydantic import JsonValue

from weblica.synth.kit.conventions import WORDS
from weblica.synth.kit.forms import FormField
from weblica.synth.kit.records import make_value
from weblica.synth.kit.tasks import TaskBuilder, english, navigation


class FormFiller:
    """Adds to a task the steps that fill in the form of this name, which must be on the screen."""

    def __init__(self, task: TaskBuilder, name: str) -> None:
        self._task = task
        self.form = task.site.forms[name]
        self.values: dict[str, JsonValue] = {}
        """What has been entered, as the site will store it."""
        self._phrases: list[str] = []
        self._person = task.pick(WORDS["given_names"]), task.pick(WORDS["family_names"])

    def box(self, field: FormField) -> str:
        """The selector of the element around a field's label and control."""
        return f"[data-form={self.form.name}] [data-field={field.name}]"

    def enter(self, field: FormField) -> None:
        """Makes up a value for the field, enters it, and keeps a phrase about it for `details`."""
        if field.control == "checkbox":
            self.tick(field)
        elif field.options:
            option = self._task.pick(field.options)
            self.choose(field, option)
            wording = f"field.{field.name}" if field.name in ("topic", "reason", "language") else "field.choice"
            self._phrases.append(self._task.say(wording, value=option, label=field.label))
        else:
            text = self._make_up(field.name)
            self._task.fill(f"{self.box(field)} :is(input, textarea)", text)
            self.note(field, text.replace("-", "") if field.control == "tel" else text, text)
            wording = "field.recipient" if (self.form.name, field.name) == ("share", "email") else f"field.{field.name}"
            self._phrases.append(self._task.say(wording, value=text))

    def tick(self, field: FormField) -> None:
        self._task.click(f"{self.box(field)} input")
        self.values[field.name] = True

    def choose(self, field: FormField, option: str) -> None:
        choose(self._task, self.box(field), field, option)
        self.note(field, option, option)

    def note(self, field: FormField, stored: JsonValue, shown: str) -> None:
        """Keeps a field's value for the check, and adds a fact about it to the rubric."""
        self.values[field.name] = stored
        self._task.mentions.append(shown)
        self._task.facts.append(f'It gives "{shown}" for {english.lowered(field.label)}')

    def press_button(self) -> None:
        self._task.click(f"[data-form={self.form.name}] [data-send]")

    def send(self, **added_by_page: JsonValue) -> None:
        """Enters the fields that have no value yet, sends the form, and expects the values to be stored."""
        for field in self.form.fields:
            if field.name not in self.values | added_by_page:
                self.enter(field)
        self.press_button()
        if self.form.name in ("report", "share", "cookies") and self._task.site.widgets["dialog"] == "confirm":
            self._task.click("[data-yes]")
        entry = self.values | added_by_page
        self._task.expect_stored(self.form.name, [entry])
        if self.form.receipt.code:
            self._task.reference = self.form.reference(entry, self._task.site.name)
        self._task.facts.append("The form is sent")

    def details(self) -> str:
        """A space and a sentence that gives the values which `enter` made up, or nothing if there are none."""
        return f" {self._task.say('details', details=english.listed(self._phrases))}" if self._phrases else ""

    def finish(self, **gaps: str) -> str:
        """Sends a form that has a page of its own, and returns the task's instruction."""
        self.send()
        page = self._task.site.pages[self.form.name]
        return self._task.say(self.form.name, page=page.title, **gaps) + self.details()

    def _make_up(self, name: str) -> str:
        task = self._task
        given, family = self._person
        if name == "email":
            given = task.pick(WORDS["given_names"]) if self.form.name == "share" else given
            user = task.pick((f"{given}.{family}", given[0] + family, f"{given}{task.rng.randint(2, 99)}"))
            return f"{user.lower()}@example.{task.pick(('com', 'org', 'net'))}"
        if name == "phone":
            return f"{task.rng.randint(201, 989)}-555-01{task.rng.randrange(100):02}"
        return f"{given} {family}" if name == "name" else str(task.pick(WORDS["messages"]))


def open_form(task: TaskBuilder, name: str) -> FormFiller:
    """Goes to the page of the form of this name."""
    navigation.go_to_page(task, name)
    return FormFiller(task, name)


def ask_reference(task: TaskBuilder, reference: str) -> str:
    """Makes the reference of the form just sent the answer. Returns the sentence that asks for it."""
    task.expect_value(make_value("the reference", "code", reference), f'[data-reference="{reference}"]')
    return task.say("reference")


def choose(task: TaskBuilder, box: str, field: FormField, option: str) -> None:
    """Chooses an option with the control that is inside `box`."""
    if field.control == "listbox":
        task.click(f"{box} .w-opener")
    if field.control == "select":
        task.select(f"{box} select", option)
    else:
        task.click(f'{box} [data-option="{field.options.index(option)}"]')
