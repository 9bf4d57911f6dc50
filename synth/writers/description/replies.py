"""What a model is asked for, a part of a description at a time.

The schemas bound every text and list, which keeps a small model from rambling where the server enforces them. Where it
does not, a reply that oversteps is cut to size, since that is cheaper than asking again.
"""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, GetPydanticSchema, create_model

from weblica.synth.kit.description import Archetype, Attribute
from weblica.synth.kit.look.choose import STYLES
from weblica.synth.kit.look.pictures import MOTIFS
from weblica.synth.kit.normalize import LEAST_FACT, spaced

_PROSE = 80
"""A field that may be this long holds a sentence, and not a name."""


def _asking(**schema: Any) -> GetPydanticSchema:
    """Constraints that the JSON schema shows to the model, but that a reply is not validated against."""
    return GetPydanticSchema(get_pydantic_json_schema=lambda core, handler: handler(core) | schema)


def _cut(most: int, text: str) -> str:
    """The text, cut to `most` characters at the end of a sentence, or else of a word."""
    text = spaced(text)
    if len(text) < most - 1 or (len(text) <= most and text.endswith((".", "!", "?"))):
        return text
    whole = re.match(r".{20,}[.!?](?= )", text[: most + 1]) or re.match(r".+[^\s,;:](?=[,;:]? )", text[: most + 1])
    kept = whole[0] if whole else text[:most]
    return kept if most < _PROSE or kept.endswith((".", "!", "?")) else f"{kept}…"


def _text(most: int, least: int = 3) -> GetPydanticSchema:
    cutting = AfterValidator(partial(_cut, most))
    return GetPydanticSchema(
        cutting.__get_pydantic_core_schema__, _asking(minLength=least, maxLength=most).get_pydantic_json_schema
    )


Label = Annotated[str, _text(28)]
Name = Annotated[str, _text(48)]
Line = Annotated[str, _text(80)]
Sentences = Annotated[str, _text(160)]
Unit = Annotated[str, _text(12, 0)]
Options = Annotated[list[Label], _asking(minItems=3, maxItems=5)]


def _untitled(schema: dict[str, Any]) -> None:
    """Drops titles and the class's docstring. The schema is part of the prompt, where they are only more tokens."""
    for each in (schema, *schema["properties"].values()):
        each.pop("title", None)
    schema.pop("description", None)


class Reply(BaseModel):
    """The base of every reply. A subclass's name reaches the model, and its docstring does not."""

    model_config = ConfigDict(coerce_numbers_to_str=True, json_schema_extra=_untitled)


class Part(Reply):
    """One section of the outline."""

    name: Label
    blurb: Line


class Outline(Reply):
    """The first reply: the brand, what the site lists, its sections and its look."""

    brand: Label
    tagline: Name
    archetype: Archetype
    singular: Label
    plural: Label
    sections: list[Part]
    picture: Annotated[str, _asking(enum=list(MOTIFS))]
    style: Annotated[str, _asking(enum=list(STYLES))]
    colour: Annotated[str, _asking(minLength=7, maxLength=7)]


class Property(Reply):
    """A label with a few options, for an attribute or a form."""

    label: Label
    options: Options


class Measure(Reply):
    """An attribute that is a number or a price."""

    label: Label
    kind: Literal["money", "number"]
    unit: Unit


class Properties(Reply):
    """The attributes that every record has."""

    measures: Annotated[list[Measure], _asking(minItems=3, maxItems=3)]
    properties: Annotated[list[Property], _asking(minItems=3, maxItems=3)]
    date_label: Label
    code_label: Label


class Wording(Reply):
    """The start page's copy, and the words of the site's forms."""

    headline: Line
    pitch: Sentences
    highlights: Annotated[list[Name], _asking(minItems=3, maxItems=4)]
    basket: Label
    request: Label
    choices: Annotated[list[Property], _asking(minItems=4, maxItems=4)]


class Figure(Measure):
    """A fact of an article."""

    value: Annotated[str, _asking(type="integer", minimum=LEAST_FACT, maximum=9999)]


class Page(Reply):
    """An article."""

    title: Label
    paragraphs: Annotated[list[Annotated[str, _text(240)]], _asking(minItems=1, maxItems=3)]
    facts: Annotated[list[Figure], _asking(minItems=2, maxItems=3)]


class Item(Reply):
    """A record. `items_of` gives `values` its fields."""

    name: Name
    summary: Sentences
    values: Any


class Items(Reply):
    """The records of one section."""

    items: list[Item]


class Branding(Reply):
    """A small model's name and slogans for a generated site."""

    name: Label
    tagline: Name
    headline: Name


class Named(Reply):
    """A small model's name and summary for a generated record."""

    name: Label
    summary: Line


class NamedItems(Reply):
    """A small model's names for the first records of one section."""

    items: Annotated[list[Named], _asking(minItems=3, maxItems=3)]


NAMES = create_model("Names", __base__=NamedItems)
"""`NamedItems` under the name that the model is told, which is part of the reply cache's key."""


def outline_of(sections: int) -> type[Outline]:
    """An `Outline` that asks for so many sections."""
    parts = Annotated[list[Part], _asking(minItems=sections, maxItems=sections)]
    return create_model("Outline", __base__=Outline, sections=(parts, ...))


def items_of(count: int, attributes: Sequence[Attribute], options: Mapping[str, list[str]]) -> type[Items]:
    """An `Items` that asks for `count` records, with a value for each attribute but the codes, by its name."""
    schemas = {"date": {"format": "date"}, "number": {"type": "number"}, "money": {"type": "number"}}
    fields: dict[str, Any] = {
        f"value_{place}": (
            Annotated[str | None, _asking_only(schemas.get(each.kind) or {"enum": options[each.name]})],
            Field(default_factory=str, alias=each.name),
        )
        for place, each in enumerate(attributes)
        if each.kind != "code"
    }
    item: Any = create_model("Item", __base__=Item, values=(create_model("Values", __base__=Reply, **fields), ...))
    return create_model(
        "Items", __base__=Items, items=(Annotated[list[item], _asking(minItems=count, maxItems=count)], ...)
    )


def _asking_only(schema: dict[str, Any]) -> GetPydanticSchema:
    return GetPydanticSchema(get_pydantic_json_schema=lambda core, handler: {"type": "string", **schema})
