"""The kit's input. A model or the generator writes it, and every word on a site and every answer comes from it."""

from typing import Literal

from pydantic import BaseModel

Kind = Literal["choice", "number", "money", "date", "code"]
"""`choice` has a few values that many records share. `code` is a short text that differs for each."""
Archetype = Literal["shop", "booking", "directory", "media", "learning", "app", "institution"]


class Brand(BaseModel):
    """Who runs the site, and what kind of site it is."""

    name: str
    tagline: str
    archetype: Archetype


class Attribute(BaseModel):
    """A property that every record has."""

    name: str
    """Its label: "Battery life"."""
    kind: Kind
    unit: str = ""
    """What follows a number, or the currency sign before money."""


class Entity(BaseModel):
    """The kind of thing that the site lists."""

    singular: str
    plural: str
    attributes: list[Attribute]
    """Cards show the first two or three. There are two choices and two numbers or prices at least."""
    picture: str = ""
    """What its pictures show: one of `look.pictures.MOTIFS`, or words that suggest one."""


class Section(BaseModel):
    """A group of records, with a page of its own."""

    name: str
    blurb: str


class Record(BaseModel):
    """One of the things that the site lists."""

    name: str
    section: str
    summary: str
    values: list[str]
    """One for each attribute, without a unit: "12.5", "2026-04-01", "Walnut"."""


class Fact(BaseModel):
    """A value that an article states, and that a task can ask for."""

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
    """Something that a visitor picks in a form: "Delivery speed", with the options "Standard" and "Express"."""

    label: str
    options: list[str]


class Copy(BaseModel):
    """The site's text, apart from its records."""

    headline: str
    pitch: str
    highlights: list[str]
    """Short claims or notices."""
    basket: str
    """Where visitors collect records: "Cart", "Reading list"."""
    request: str
    """What visitors can request for a record, with its article: "a test drive", "a quote"."""
    choices: list[Choice]
    articles: list[Article]


class Description(BaseModel):
    """All the content of one site."""

    category: str
    brand: Brand
    entity: Entity
    sections: list[Section]
    records: list[Record]
    text: Copy
    style: str = ""
    """The name of one of the kit's visual styles, which decides layout and theme. Any other name leaves it to chance."""
    colour: str = ""
    """The brand's colour, as #rrggbb. Without it, the style picks one."""
