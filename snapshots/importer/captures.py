"""What every archive reader produces: requests and responses, cleaned to the form in which the proxy would see them."""

import hashlib
import io
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from ipaddress import IPv6Address
from itertools import starmap
from sys import intern
from typing import IO, Any, Literal, NamedTuple
from urllib.parse import quote

from weblica.core.errors import InputError
from weblica.core.exchange import Body, Headers, Outcome, Request, well_formed
from weblica.http.spellings import to_bytes
from weblica.snapshots.format.bodies import CHUNK_BYTES, FileSlice
from weblica.snapshots.importer.limits import HEADER_WEIGHT, MAX_HEAD_BYTES, Allowance, Unusable

EMPTY = Body(hashlib.sha256().hexdigest(), 0)
NOT_SAVED = "the archive did not save its body"
ONLY_START = "the archive has only the start of its body"
HEAD_TOO_LONG = f"its headers are longer than {MAX_HEAD_BYTES >> 20} MB"

_URL = re.compile(
    r"(http|ws)(s?)://(?:[^/?#]*@)?(\[[0-9a-f:.]+\]|[^/?#:]+)(?::(\d{0,5}))?([/?][^#]*)?(#.*)?", re.IGNORECASE
)
_HOST = re.compile(r"[a-z0-9_.-]+|\[.+\]")
_OF_THE_CONNECTION = re.compile(r"connection|keep-alive|proxy-(connection|authorization)|te|alt-svc|x-firefox-.+")
_LAST_TIME = 3e9

Frame = tuple[object, bytes, Literal["text", "binary", "close"], bool]
"""A WebSocket message as an archive has it: its time in any form, its bytes, its kind, and if the page sent it."""


class BodyStore:
    """The bodies of an import, each once, in a file that has no name, so that not even a kill leaves secrets."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._end = file, 0
        self._offsets: dict[str, int] = {}

    def add(self, chunks: Iterable[bytes]) -> Body:
        """Appends a body. If `chunks` raises, or the body is here already, the next one overwrites it."""
        running, size = hashlib.sha256(), 0
        self._file.seek(self._end)
        for chunk in chunks:
            running.update(chunk)
            size += self._file.write(chunk)
        self._file.flush()
        if (digest := running.hexdigest()) not in self._offsets:
            self._offsets[digest] = self._end
            self._end += size
        return Body(digest, size) if size else EMPTY

    def open(self, body: Body) -> IO[bytes]:
        offset = self._offsets[body.digest] if body.size else 0
        if body.size <= CHUNK_BYTES:
            return io.BytesIO(os.pread(self._file.fileno(), body.size, offset))
        return io.BufferedReader(FileSlice(self._file.fileno(), offset, offset + body.size))


class Message(NamedTuple):
    """A WebSocket message. Its bytes are the next `size` of the capture's body."""

    time: float
    size: int
    kind: Literal["text", "binary", "close"]
    from_page: bool


@dataclass(slots=True)
class Capture:
    """One request and its response, as an archive has them."""

    request: Request
    time: float | None
    """Seconds since 1970, if the archive says."""
    status: int = 0
    headers: Headers = ()
    body: Body = EMPTY
    outcome: Outcome = "complete"
    note: str = ""
    messages: tuple[Message, ...] = ()
    original: tuple[str, ...] = ()
    """For a revisit that still lacks its body, the names by which that may be found."""


@dataclass
class ImportState:
    """What all the files of one import share: the bodies, the counts, and the originals for revisits."""

    store: BodyStore
    responses: int = 0
    revisits: int = 0
    resources: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    originals: dict[str, Capture] = field(default_factory=dict)
    """The captures that have a body, by each name that a revisit may use."""
    pages: list[str] = field(default_factory=list)
    """The addresses that the archives call their pages, the main ones first."""
    local_storage: dict[str, dict[str, Any]] = field(default_factory=dict)


@dataclass
class Source:
    """One file that is being read, with all that is packed in it."""

    state: ImportState
    allowance: Allowance
    on_record: Callable[[], None]
    captures: list[Capture] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)
    suspects: list[str] = field(default_factory=list)
    """The addresses of the records that fail their own digests."""

    @contextmanager
    def record(self) -> Iterator[None]:
        """Counts the record as skipped if the block finds it unusable."""
        self.allowance.record()
        self.on_record()
        try:
            yield
        except Unusable as reason:
            self.state.skipped[str(reason)] += 1

    def add_messages(self, capture: Capture, frames: Iterable[Frame]) -> None:
        """Stores a WebSocket's messages as the capture's body. One without a time takes that of the one before it."""
        contents, messages = [], []
        time = capture.time or 0
        for timestamp, content, kind, from_page in frames:
            time = clean_time(timestamp) or time
            contents.append(content)
            messages.append(Message(time, len(content), kind, from_page))
        capture.body = self.state.store.add(contents)
        capture.messages = tuple(messages)


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """Turns the errors that a malformed record causes into `Unusable`."""
    try:
        yield
    except InputError:
        raise
    except (AttributeError, TypeError, ValueError, LookupError, OverflowError):
        raise Unusable(f"it is not a well-formed {what}") from None


@lru_cache(maxsize=64)
def clean_url(text: str) -> str:
    """The URL as a browser would request it. A WebSocket gets the URL of its handshake."""
    if not (parts := _URL.fullmatch(text.strip())):
        raise Unusable("it is not a web address")
    try:
        host = parts[3].lower() if parts[3].isascii() else parts[3].encode("idna").decode()
    except UnicodeError:
        host = ""
    scheme, usual = ("https", 443) if parts[2] else ("http", 80)
    port = int(parts[4] or usual)
    if not _HOST.fullmatch(host) or not 0 < port < 65536 or not _is_host(host):
        raise Unusable("it is not a web address")
    path = quote(to_bytes(parts[5] or ""), safe="%/:?[]@!$&'()*+,;=|{}^`\\")
    return f"{scheme}://{host}{'' if port == usual else f':{port}'}{'' if path.startswith('/') else '/'}{path}"


def _is_host(host: str) -> bool:
    try:
        return not host.startswith("[") or bool(IPv6Address(host[1:-1]).version)
    except ValueError:
        return False


def clean_method(text: str) -> str:
    text = text.strip()
    if not re.fullmatch(r"[A-Za-z-]{1,32}", text) or text.upper() in ("CONNECT", "SEND"):
        raise Unusable("its HTTP method is invalid, or only opens a tunnel")
    return intern(text.upper())


def clean_headers(pairs: Iterable[tuple[str, str]]) -> Headers:
    """Well-formed headers from Latin-1 text, without pseudo-headers and those of the connection."""
    headers = tuple(filter(None, starmap(_clean_header, pairs)))
    if sum(len(name) + len(value) + HEADER_WEIGHT for name, value in headers) > MAX_HEAD_BYTES:
        raise Unusable(HEAD_TOO_LONG)
    return headers


def text_header(name: str, value: str) -> Headers:
    """One header whose value an archive gives as Unicode."""
    return clean_headers([(name, to_bytes(value).decode("latin-1"))])


@lru_cache(maxsize=8192)
def _clean_header(name: str, value: str) -> tuple[str, str] | None:
    """The cache also lets captures share their equal headers, which saves most of their memory."""
    return None if _OF_THE_CONNECTION.fullmatch(name.lower()) else well_formed(intern(name), value)


def clean_time(value: object) -> float | None:
    """Seconds since 1970, from ISO 8601 or a number. None if it is neither, or implausible."""
    try:
        if isinstance(value, str):
            moment = datetime.fromisoformat(value.strip())
            value = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
    return float(value) if isinstance(value, int | float) and 0 < value < _LAST_TIME else None


def has_body(method: str, status: int) -> bool:
    return method != "HEAD" and status not in (101, 204, 205, 304)
