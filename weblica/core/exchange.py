"""HTTP requests and responses, as they were recorded. Header text is Latin-1, which keeps every byte."""

import re
from dataclasses import dataclass
from typing import Literal

from pydantic import ConfigDict, with_config

Headers = tuple[tuple[str, str], ...]

Outcome = Literal["complete", "cut", "unanswered", "failed"]
"""`cut`: the body stopped early. `unanswered`: the page left first. `failed`: the origin could not be reached."""

_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def well_formed(name: str, value: str) -> tuple[str, str] | None:
    """The header with its value on one line, or None if its name is not valid."""
    return (name, _CONTROL.sub(" ", value).strip(" \t")) if _TOKEN.fullmatch(name) else None


def header(headers: Headers, name: str) -> str:
    """The values of a header, whose name is given in lower case, joined by commas."""
    return ", ".join(value for key, value in headers if key.lower() == name)


def without(headers: Headers, *names: str) -> Headers:
    return tuple((key, value) for key, value in headers if key.lower() not in names)


def media_type(headers: Headers) -> str:
    return header(headers, "content-type").partition(";")[0].strip().lower()


def cookies(headers: Headers) -> dict[str, str]:
    """The cookies that a request carries."""
    pairs = (pair.partition("=") for key, value in headers if key.lower() == "cookie" for pair in value.split(";"))
    return {name.strip(): value.strip() for name, _, value in pairs}


def emptied_cookies(headers: Headers) -> set[str]:
    """The names of the cookies that a response takes back."""
    return {name for name, value in set_cookies(headers).items() if value in ("", '""', "deleted")}


def set_cookies(headers: Headers) -> dict[str, str]:
    """The cookies that a response sets."""
    pairs = (value.partition(";")[0].partition("=") for key, value in headers if key.lower() == "set-cookie")
    return {name.strip(): value.strip() for name, _, value in pairs}


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
@dataclass(frozen=True, slots=True)
class Request:
    """An HTTP request, or with the method `SEND` a message that a page sent on the WebSocket at `url`."""

    method: str
    url: str
    headers: Headers = ()
    body: bytes = b""

    @property
    def is_navigation(self) -> bool:
        """Whether it opens a page or frame. Over plain HTTP, Chromium sends no `Sec-Fetch-*` headers."""
        mode = header(self.headers, "sec-fetch-mode")
        return mode == "navigate" if mode else bool(header(self.headers, "upgrade-insecure-requests"))

    @property
    def is_socket(self) -> bool:
        return header(self.headers, "upgrade").lower() == "websocket"


@dataclass(frozen=True, slots=True)
class Moment:
    """When something happened in a visit."""

    order: int = 0
    """Counts every request, response and message of the visit."""
    step: int = 0
    """0 while the first page loads."""
    ms: int = 0
    """Page time since the visit began."""
    acting: bool = False
    """Whether the user had acted on the page since it loaded."""


@dataclass(frozen=True, slots=True)
class Piece:
    """The next `size` bytes of a body that came over time: a chunk of a stream, or a WebSocket message."""

    size: int
    moment: Moment
    kind: Literal["chunk", "text", "binary", "close"] = "chunk"
    from_page: bool = False


@dataclass(frozen=True, slots=True)
class Body:
    """Names a body by the SHA-256 of its decoded bytes."""

    digest: str
    size: int


@dataclass(frozen=True, slots=True)
class Exchange:
    """A request and its response. A WebSocket is one exchange, whose body is the messages of both sides in a row."""

    request: Request
    status: int
    headers: Headers
    body: Body
    visit: int = 0
    asked: Moment = Moment()
    answered: Moment = Moment()
    pieces: tuple[Piece, ...] = ()
    outcome: Outcome = "complete"
    note: str = ""
    """Why it failed, or what was odd about it."""
