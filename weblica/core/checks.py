"""What must hold when an episode stops. Checks are data, so a task file from anywhere is safe to load."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, model_validator

AnswerType = Literal["text", "number", "money", "date", "list", "exact", "caseless", "contains", "json"]


def _readable(url: str) -> str:
    urlsplit(url)
    return url


def _field_name(name: str) -> str:
    if not re.match(r"(path|query|header|form|json|packet|body)([.=]|$)", name):
        raise ValueError(f"a field's name begins with its place in the request, as in form.{name} or query.{name}")
    return name


_Address = Annotated[str, Field(min_length=1), AfterValidator(_readable)]


class _Check(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class AnswerCheck(_Check):
    """The answer given with `stop`, compared as a value of its `type`."""

    kind: Literal["answer"] = "answer"
    type: AnswerType = "text"
    expected: str | tuple[str, ...]
    """Several for `list` and `contains`."""
    rivals: tuple[str, ...] = ()
    """Other values of the same sort. An answer that names one of them too is wrong."""
    mentions: tuple[str, ...] = ()
    """What an answer may also say, such as the item's name. These count neither for it nor against it."""
    ordered: bool = False
    """Whether the order of a list counts."""

    @property
    def values(self) -> tuple[str, ...]:
        return (self.expected,) if isinstance(self.expected, str) else self.expected

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if not self.values or not all(value.strip() for value in self.values):
            raise ValueError("the expected answer is empty")
        if len(self.values) > 1 and self.type not in ("list", "contains"):
            raise ValueError('several expected values need the type "list"')
        return self


class UrlCheck(_Check):
    """The final address: a full URL, or a path on the start site.

    `page` wants that very path, and the query values and fragment that are given. `within` also takes what lies below
    the path. `exact` takes nothing more or less.
    """

    kind: Literal["url"] = "url"
    url: _Address
    match: Literal["page", "within", "exact"] = "page"


class TextCheck(_Check):
    """The page shows `text`, ignoring case and spacing."""

    kind: Literal["text"] = "text"
    text: str = Field(min_length=1)
    match: Literal["contains", "exact", "absent"] = "contains"
    expression: str | None = None
    """JavaScript whose value is read instead of the whole page."""
    at: _Address | None = None
    """An address to open before the page is read."""


class StorageCheck(_Check):
    """An item of the start site's web storage, read as JSON if it is that.

    An object in `value` names only the keys that matter. A list names every item, in any order. Null means absent.
    """

    kind: Literal["storage"] = "storage"
    key: str = Field(min_length=1)
    value: JsonValue
    area: Literal["local", "session"] = "local"


class RequestPattern(_Check):
    """Some requests. `fields` are named as in rules: `query.q`, `form.title`, `json.items.0.id`."""

    method: str = "POST"
    url: _Address
    fields: dict[Annotated[str, AfterValidator(_field_name)], str] = {}


class RequestCheck(RequestPattern):
    """The page sent such a request, and the site accepted it."""

    kind: Literal["request"] = "request"
    count: int | None = Field(None, ge=1)
    """Exactly so often. Without it, at least once."""
    redirects: bool = False
    """Whether the site redirects once it has accepted this form. A page in its place then means a refusal."""


class NothingElseCheck(_Check):
    """The episode made no write but those that the task's `request` checks ask for, and those that it may `allow`."""

    kind: Literal["nothing_else"] = "nothing_else"
    allow: tuple[RequestPattern, ...] = ()


class ScriptCheck(_Check):
    """A JavaScript expression that is truthy in the final page."""

    kind: Literal["script"] = "script"
    expression: str = Field(min_length=1)


SingleCheck = AnswerCheck | UrlCheck | TextCheck | StorageCheck | RequestCheck | ScriptCheck


class AnyCheck(_Check):
    """Holds if at least one of its checks does."""

    kind: Literal["any"] = "any"
    of: tuple[Annotated[SingleCheck, Field(discriminator="kind")], ...] = Field(min_length=1)


Check = Annotated[SingleCheck | AnyCheck | NothingElseCheck, Field(discriminator="kind")]


def singles(checks: tuple[Check, ...]) -> list[SingleCheck | NothingElseCheck]:
    """The checks, with each `any` replaced by its alternatives."""
    return [single for check in checks for single in (check.of if isinstance(check, AnyCheck) else (check,))]
