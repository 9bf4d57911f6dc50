"""The site's forms, as data. One template draws them, one script runs them, and tasks fill them in."""

from dataclasses import dataclass
from typing import Literal

from weblica.synth.kit.conventions import WORDS, Conventions
from weblica.synth.kit.description import Description
from weblica.synth.kit.records import SiteRecord

Control = Literal[
    "text", "email", "tel", "textarea", "checkbox", "select", "radios", "buttons", "listbox", "date", "range", "suggest"
]
_CHOICE_CONTROLS: dict[str, Control] = {"stacked": "select", "columns": "radios", "floating": "listbox"}


@dataclass(frozen=True)
class FormField:
    name: str
    label: str
    control: Control
    options: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    """The heading that each suggestion stands under."""
    required: bool = True


@dataclass(frozen=True)
class Form:
    name: str
    key: str
    """Of the list in localStorage that holds what was sent."""
    button: str
    fields: tuple[FormField, ...]
    replaces: bool = False
    """Only what was sent last is kept."""

    def field(self, name: str) -> FormField:
        return next(field for field in self.fields if field.name == name)


def make_forms(description: Description, conventions: Conventions, records: list[SiteRecord]) -> dict[str, Form]:
    rng, labels, control = conventions.rng, conventions.labels, _CHOICE_CONTROLS[conventions.widgets["form"]]
    thing = description.entity.singular[:1].upper() + description.entity.singular[1:]

    def choice(name: str, label: str, words: str) -> FormField:
        kept = rng.sample(WORDS[words], rng.randint(4, min(5, len(WORDS[words]))))
        return FormField(name, label, control, tuple(word for word in WORDS[words] if word in kept))

    def some(*fields: FormField) -> list[FormField]:
        return [field for field in fields if rng.random() < 0.5]

    name, email = FormField("name", labels["name"], "text"), FormField("email", labels["email"], "email")
    phone, agree = FormField("phone", labels["phone"], "tel"), FormField("agree", labels["agree"], "checkbox")
    by_name = sorted(records, key=lambda record: record.name)
    names, sections = tuple(r.name for r in by_name), tuple(r.section.name for r in by_name)
    cities = sorted((f"{city}, {land}", land) for land, within in WORDS["cities"].items() for city in within)
    asking: Control = "buttons" if conventions.widgets["wizard"] == "progress" else control
    choices = [
        FormField(f"choice{place}", one.label, asking, tuple(one.options))
        for place, one in enumerate(description.text.choices[: rng.randint(2, 3)])
    ]
    topic, message = choice("topic", "Topic", "topics"), FormField("message", labels["message"], "textarea")
    cookies = [FormField(f"allow{n}", kind, "checkbox", required=False) for n, kind in enumerate(WORDS["cookies"])]
    city = FormField("city", "City", "suggest", tuple(city for city, _ in cities), tuple(land for _, land in cities))
    sent = {
        "contact": [*rng.sample([name, email], 2), *some(phone), topic, message, *some(agree)],
        "request": [FormField("item", thing, "select", names), *choices, rng.choice((name, email)), *some(agree)],
        "callback": [
            FormField("date", "Date of the call", "date"),
            *some(choice("time", "Time of day", "times"), phone),
        ],
        "alerts": [
            FormField("items", thing, "suggest", names, sections),
            *some(choice("often", "Frequency", "frequencies")),
        ],
        "checkout": [name, email, *some(agree)],
        "report": [choice("reason", "Reason", "reasons"), *some(email)],
        "share": [FormField("email", "Recipient's email", "email"), *some(name)],
    }
    kept = {
        "profile": [name, rng.choice((phone, email)), choice("language", "Language", "languages")],
        "pause": [FormField("dates", "First and last day", "range")],
        "location": [city],
        "cookies": cookies,
    }
    buttons = dict.fromkeys(kept, labels["store"]) | {"request": labels["confirm"], "alerts": "Create alert"}
    return {
        name: Form(name, conventions.key(name), buttons.get(name, labels["send"]), tuple(fields), name in kept)
        for name, fields in (sent | kept).items()
    }
