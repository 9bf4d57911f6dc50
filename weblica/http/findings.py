"""What experiments on a site have shown. Findings are stored with the rules, each with its evidence in `why`."""

import hashlib
import html
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from weblica.core.exchange import Request, header
from weblica.core.urls import origin_of
from weblica.http.kinds import template_of
from weblica.http.spellings import to_bytes
from weblica.http.texts import is_prose, slug

Edit = tuple[tuple[str, str], ...]
"""Passages of a response, each with what takes its place."""
Ignored = Literal["case", "spacing", "order", "punctuation"]
_KINDS_NAMED = 2


@lru_cache(maxsize=4096)
def id_of(said: BaseModel) -> str:
    """The short name by which a rule or a finding is withdrawn. It follows from what that says."""
    return hashlib.sha256(to_bytes(repr(said))).hexdigest()[:8]


class Finding(BaseModel, frozen=True, extra="forbid"):
    """Something that an experiment has shown, with its evidence in words."""

    why: str = ""

    @property
    def id(self) -> str:
        return id_of(self)

    def describe(self) -> str:
        """What was found, as a sentence without its evidence."""
        raise NotImplementedError

    def details(self) -> list[str]:
        """What that sentence has no room for, as lines."""
        return []

    @property
    def evidence(self) -> str:
        """Its `why`. One that a person wrote without any stands for itself."""
        return self.why or self.describe()


class Effect(Finding, frozen=True):
    """Where `visit` ends, reads of these kinds are as they were recorded where `since` ends, but for the `edit`."""

    visit: int = Field(ge=0)
    since: int | None = Field(None, ge=0)
    """None is the state before any write."""
    kinds: tuple[str, ...]
    only: tuple[str, ...] = ()
    """The addresses for which it holds, if not for all. A read that is recorded later is then not covered by chance."""
    edit: Edit = ()

    def describe(self) -> str:
        places = "one place" if len(self.edit) == 1 else f"{len(self.edit)} places"
        change = f"change alike in {places}" if self.edit else "are unchanged"
        since = "" if self.since is None else f" since that of visit {self.since}"
        more = f" and {len(self.kinds) - _KINDS_NAMED} more" if self.kinds[_KINDS_NAMED:] else ""
        named = ", ".join(self.kinds[:_KINDS_NAMED])
        return f"In the state of visit {self.visit}, these reads {change}{since}: {named}{more}."

    def details(self) -> list[str]:
        edits = (line for old, new in self.edit for line in (f"- {old}", f"+ {new}"))
        return [*edits, *self.kinds[_KINDS_NAMED:], *(f"for {address}" for address in self.only)]


class Operation(Finding, frozen=True):
    """What requests of one kind do, where their method and words do not tell."""

    name: str
    does: Literal["read", "write", "message"]
    """`message`: it leaves one, which is shown once."""
    shown_by: tuple[str, ...] = ()
    """The kinds of read that show the message. Without any, the next page does."""

    def describe(self) -> str:
        told = {"read": "only reads", "write": "writes", "message": "leaves a message that is shown once"}
        return f"{self.name} {told[self.does]}."

    def details(self) -> list[str]:
        return [f"shown by {kind}" for kind in self.shown_by]


class Join(Finding, frozen=True):
    """Two visits end in one state, though their last writes differ, as by the page that a form came from."""

    visit: int = Field(ge=0)
    same_as: int = Field(ge=0)

    def describe(self) -> str:
        return f"Visit {self.visit} ends in the same state as visit {self.same_as}."


class FreeText(Finding, frozen=True):
    """A field that takes any plain text. It was recorded with `marker`, between `before` and `after`."""

    operation: str
    field: str
    marker: str = Field(pattern=r"^[A-Za-z][ -~]{4,999}$")
    before: str = ""
    after: str = ""
    punctuation: str = ""
    shortest: int = Field(ge=1)
    longest: int
    taken: tuple[str, ...] = ()
    """If the text becomes part of an address, the slugs that the site has already."""

    def text_in(self, value: str) -> str | None:
        """The agent's text in a value of this field, if it is of the kind that was tested."""
        text = value.removeprefix(self.before).removesuffix(self.after)
        fits = self.shortest <= len(text) <= self.longest and is_prose(text, self.punctuation)
        return text if fits and value == self.before + text + self.after and slug(text) not in self.taken else None

    def describe(self) -> str:
        return f"{self.field} of {self.operation} takes plain text of {self.shortest} to {self.longest} characters."


class Search(Finding, frozen=True):
    """A field that searches, and the differences between queries that make none to the results."""

    endpoint: str
    field: str
    ignores: tuple[Ignored, ...]

    def describe(self) -> str:
        return f"The search in {self.field} of {self.endpoint} ignores {', '.join(self.ignores)}."


class Cookie(Finding, frozen=True):
    """What a cookie changes that no write has set."""

    name: str
    does: Literal["nothing", "history", "chooses"]
    same: tuple[str, ...] = ()
    """For one that chooses content, the kinds of read that it leaves unchanged."""

    def describe(self) -> str:
        told = {"nothing": "changes nothing", "history": "only adds a history of reading", "chooses": "chooses content"}
        return f"The cookie {self.name} {told[self.does]}."

    def details(self) -> list[str]:
        return [f"but not that of {kind}" for kind in self.same]


class History(Finding, frozen=True):
    """An element in which the site lists the pages that a visitor has read."""

    start: str = Field(pattern=r"^<[A-Za-z][^<>]*>$")
    """Its start tag."""
    least: str
    """The whole element, as a visitor saw it on their first page."""

    def describe(self) -> str:
        return f"{self.start} holds a history of reading."


class Referrer(Finding, frozen=True):
    """Pages of one template show something else when they are opened from a page of another, such as a way back."""

    pages: str
    opened_from: str
    only_links_back: bool = False
    """Whether all such pages give the same, but for a link to themselves. If not, each needs a recording."""

    def describe(self) -> str:
        return f"A page like {self.pages} is different when it is opened from one like {self.opened_from}."


class Findings(BaseModel, frozen=True, extra="forbid"):
    """All the findings of a snapshot."""

    effects: tuple[Effect, ...] = ()
    operations: tuple[Operation, ...] = ()
    joins: tuple[Join, ...] = ()
    texts: tuple[FreeText, ...] = ()
    searches: tuple[Search, ...] = ()
    cookies: tuple[Cookie, ...] = ()
    histories: tuple[History, ...] = ()
    referrers: tuple[Referrer, ...] = ()

    def origin_that_shows(self, request: Request) -> str:
        """The page that the request comes from, or its template, if that changes the response."""
        if not (found := self.referrer_of(request)):
            return ""
        return found.opened_from if found.only_links_back else header(request.headers, "referer")

    def referrer_of(self, request: Request) -> Referrer | None:
        if not self.referrers or not (referrer := header(request.headers, "referer")):
            return None
        pair = template_of(request.url), template_of(referrer)
        return next((found for found in self.referrers if (found.pages, found.opened_from) == pair), None)

    def each(self) -> Iterator[tuple[str, Finding]]:
        """Each finding, after the name of its list."""
        return ((name, finding) for name, listed in self for finding in listed)

    def passages(self) -> set[str]:
        """What the findings quote from the site's responses."""
        edits = {passage for effect in self.effects for pair in effect.edit for passage in pair}
        return edits | {history.least for history in self.histories}

    def __add__(self, other: Self) -> Self:
        return self.model_validate({name: (*dict.fromkeys(listed + getattr(other, name)),) for name, listed in self})

    def without(self, ids: Collection[str]) -> Self:
        return self.model_validate({name: [each for each in listed if each.id not in ids] for name, listed in self})

    def renumbered(self, visits: Mapping[int, int]) -> Self:
        """The findings for visits that have these new numbers. Those about any other visit are left out."""

        def moved(findings: tuple[Finding, ...], *names: str) -> tuple[Finding, ...]:
            numbers = [{name: old for name in names if (old := getattr(each, name)) is not None} for each in findings]
            return tuple(
                each.model_copy(update={name: visits[old] for name, old in own.items()})
                for each, own in zip(findings, numbers, strict=True)
                if visits.keys() >= set(own.values())
            )

        changes = {"effects": moved(self.effects, "visit", "since"), "joins": moved(self.joins, "visit", "same_as")}
        return self.model_copy(update=changes)

    def rewritten(self, rewrite: Callable[[str], str]) -> Self:
        """The findings with each text that comes from the site passed through `rewrite`."""

        def walk(value: Any) -> Any:
            if isinstance(value, dict):
                own = ("does", "ignores", "marker", "punctuation")
                return {name: item if name in own else walk(item) for name, item in value.items()}
            if isinstance(value, tuple):
                return tuple(map(walk, value))
            return rewrite(value) if isinstance(value, str) else value

        return self.model_validate(walk(self.model_dump()))


def edited(body: bytes, edit: Edit) -> bytes | None:
    """The body after the edit, or None unless each passage stands in it exactly once."""
    for old, new in edit:
        if body.count(passage := to_bytes(old)) != 1:
            return None
        body = body.replace(passage, to_bytes(new))
    return body


def element_span(page: bytes, start: bytes) -> tuple[int, int] | None:
    """Where the first element with this start tag begins and ends."""
    name = re.match(rb"<([^\s/>]+)", start)
    if not name or (begin := page.find(start)) < 0:
        return None
    depth = 0
    for tag in re.compile(rb"<(/?)%b(?=[\s>])[^<>]*>" % re.escape(name[1]), re.IGNORECASE).finditer(page, begin):
        depth += -1 if tag[1] else 1
        if not depth:
            return begin, tag.end()
    return None


def with_least_history(page: bytes, histories: tuple[History, ...]) -> bytes:
    for history in histories:
        if span := element_span(page, to_bytes(history.start)):
            page = page[: span[0]] + to_bytes(history.least) + page[span[1] :]
    return page


def with_referrer(page: bytes, recorded: str, asked: str) -> bytes:
    """The page with its links back to the `recorded` address leading to the `asked` one."""
    for old, new in (
        (recorded, asked),
        (recorded.removeprefix(origin_of(recorded)), asked.removeprefix(origin_of(asked))),
    ):
        for spell in html.escape, str:
            page = page.replace(to_bytes(f'"{spell(old)}"'), to_bytes(f'"{html.escape(new)}"'))
    return page
