"""The site's forms, as data. One template draws them, one script runs them, and tasks fill them in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import JsonValue

from weblica.synth.kit.conventions import WORDS, Conventions
from weblica.synth.kit.description import Description
from weblica.synth.kit.records import SiteRecord

Control = Literal[
    "text", "email", "tel", "textarea", "checkbox", "select", "radios", "buttons", "listbox", "date", "range", "suggest"
]
_COMMON_FIELDS: dict[str, Control] = {
    "name": "text",
    "email": "email",
    "phone": "tel",
    "message": "textarea",
    "agree": "checkbox",
}
_CHOICE_CONTROLS: dict[str, Control] = {"stacked": "select", "columns": "radios", "floating": "listbox"}


@dataclass(frozen=True)
class Receipt:
    """How the site shows what a form has sent."""

    title: str
    code: str = ""
    """What its reference starts with. A form that only saves a setting gives no reference."""
    undo: str = ""
    """The label of the button that takes it back. What has gone to another person has none."""


_RECEIPTS = {
    "contact": Receipt("Message sent", "MSG"),
    "request": Receipt("Request received", "REQ", "Withdraw"),
    "callback": Receipt("Call booked", "TEL", "Cancel call"),
    "alerts": Receipt("Alert created", "ALT", "Delete alert"),
    "checkout": Receipt("Order placed", "ORD"),
    "report": Receipt("Report received", "REP"),
    "share": Receipt("Link sent", "SHR"),
    "newsletter": Receipt("Subscribed", undo="Unsubscribe"),
}
_SAVED = Receipt("Saved", undo="Clear")


@dataclass(frozen=True)
class FormField:
    """One field of a form, and the kind of control that it is drawn with."""

    name: str
    label: str
    control: Control
    options: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    """The heading that each suggestion stands under."""
    required: bool = True


@dataclass(frozen=True)
class Form:
    """A form whose values are stored in localStorage when it is sent."""

    name: str
    """Also the name of the stored list that holds what was sent."""
    button: str
    fields: tuple[FormField, ...]
    receipt: Receipt
    replaces: bool
    """Whether only what was sent last is kept."""

    def field(self, name: str) -> FormField:
        return next(field for field in self.fields if field.name == name)

    def reference(self, entry: Mapping[str, JsonValue], site_name: str) -> str:
        """The reference that the site gives to this entry. `referenceFor` in sent.js must agree with this."""
        values = [entry[field.name] for field in self.fields]
        texts = [",".join(sorted(map(str, value))) if isinstance(value, list) else str(value) for value in values]
        gist = "|".join([self.name, str(entry.get("record", "")), *texts, site_name])
        number = 0
        for sign in " ".join(gist.lower().split()):
            number = (number * 131 + ord(sign)) % 899_981
        return f"{self.receipt.code}-{100_000 + number}"


def make_forms(description: Description, conventions: Conventions, records: list[SiteRecord]) -> dict[str, Form]:
    """Every form that a site can have, by name."""
    rng = conventions.rng
    labels = conventions.labels
    control = _CHOICE_CONTROLS[conventions.widgets["form"]]
    thing = description.entity.singular[:1].upper() + description.entity.singular[1:]

    def choice(name: str, label: str, words: str) -> FormField:
        kept = rng.sample(WORDS[words], rng.randint(4, min(5, len(WORDS[words]))))
        return FormField(name, label, control, tuple(word for word in WORDS[words] if word in kept))

    def maybe(*fields: FormField) -> list[FormField]:
        return [field for field in fields if rng.random() < 0.5]

    name, email, phone, message, agree = (FormField(key, labels[key], kind) for key, kind in _COMMON_FIELDS.items())
    names, sections = zip(*sorted((record.name, record.section.name) for record in records), strict=True)
    places = sorted((f"{city}, {land}", land) for land, within in WORDS["cities"].items() for city in within)
    cities, lands = zip(*places, strict=True)
    wizard_control: Control = "buttons" if conventions.widgets["wizard"] == "progress" else control
    choices = [
        FormField(f"choice{place}", one.label, wizard_control, tuple(one.options))
        for place, one in enumerate(description.text.choices[: rng.randint(2, 3)])
    ]
    topic = choice("topic", "Topic", "topics")
    appending = {
        "contact": [*rng.sample([name, email], 2), *maybe(phone), topic, message, *maybe(agree)],
        "request": [FormField("item", thing, "select", names), *choices, rng.choice((name, email)), *maybe(agree)],
        "callback": [
            FormField("date", "Date of the call", "date"),
            *maybe(choice("time", "Time of day", "times"), phone),
        ],
        "alerts": [
            FormField("items", thing, "suggest", names, sections),
            *maybe(choice("often", "Frequency", "frequencies")),
        ],
        "checkout": [name, email, *maybe(agree)],
        "report": [choice("reason", "Reason", "reasons"), *maybe(email)],
        "share": [FormField("email", "Recipient's email", "email"), *maybe(name)],
    }
    replacing = {
        "profile": [name, rng.choice((phone, email)), choice("language", "Language", "languages")],
        "pause": [FormField("dates", "First and last day", "range")],
        "location": [FormField("city", "City", "suggest", cities, lands)],
        "newsletter": [FormField("email", "Email", "email")],
        "cookies": [
            FormField(f"allow{n}", kind, "checkbox", required=False) for n, kind in enumerate(WORDS["cookies"])
        ],
    }
    buttons = dict.fromkeys(replacing, labels["store"]) | {"request": labels["confirm"], "alerts": "Create alert"}
    return {
        key: Form(key, buttons.get(key, labels["send"]), tuple(fields), _RECEIPTS.get(key, _SAVED), key in replacing)
        for key, fields in (appending | replacing).items()
    }
