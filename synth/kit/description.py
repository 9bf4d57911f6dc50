"""What the kit renders. A model or the generator writes it; every word on a site and every answer comes from here."""

from typing import Literal

from pydantic import BaseModel

Kind = Literal["choice", "number", "money", "date", "code"]
"""`choice` has a few values that many records share. `code` is a short text that differs for each."""
Archetype = Literal["shop", "booking", "directory", "media", "learning", "app", "institution"]


class Brand(BaseModel):
    name: str
    tagline: str
    archetype: Archetype


class Attribute(BaseModel):
    name: str
    """As a label: "Battery life"."""
    kind: Kind
    unit: str = ""
    """After a number, or before money."""


class Entity(BaseModel):
    """The things that the site lists."""

    singular: str
    plural: str
    attributes: list[Attribute]
    """Cards show the first two or three. There are two choices and two numbers or prices at least."""
    picture: str = ""
    """What its pictures are of."""


class Section(BaseModel):
    name: str
    blurb: str


class Record(BaseModel):
    name: str
    section: str
    summary: str
    values: list[str]
    """One for each attribute, bare: "12.5", "2026-04-01", "Walnut"."""


class Fact(BaseModel):
    label: str
    """A noun phrase that fits "What is the ...?": "return window"."""
    kind: Kind
    value: str
    unit: str = ""


class Article(BaseModel):
    """A page of help or information."""

    title: str
    paragraphs: list[str]
    facts: list[Fact]


class Choice(BaseModel):
    """Something that a visitor picks in a form: "Delivery speed", of "Standard" and "Express"."""

    label: str
    options: list[str]


class Copy(BaseModel):
    headline: str
    pitch: str
    highlights: list[str]
    """Short claims or notices."""
    basket: str
    """Where visitors collect records: "Cart", "Reading list"."""
    request: str
    """What they can ask for about a record, with its article: "a test drive", "a quote"."""
    choices: list[Choice]
    articles: list[Article]


class Description(BaseModel):
    category: str
    brand: Brand
    entity: Entity
    sections: list[Section]
    records: list[Record]
    text: Copy
    style: str = ""
    """The name of one of the kit's visual styles, which decides layout and theme. Any other name leaves it to chance."""
    colour: str = ""
    """The brand's, as #rrggbb. Without it, the style picks one."""
