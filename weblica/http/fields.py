"""Takes a request apart into named fields, so that order, spacing and boundaries stop mattering.

Names are `path.2`, `query.q`, `header.x-token`, `form.title`, `json.items.0.id` and `body`.
"""

import hashlib
import json
import re
import struct
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any
from urllib.parse import unquote_plus, urlsplit

from weblica.core.exchange import Request, header, media_type

Field = tuple[str, str]

MAX_PARSED_BYTES = 8 << 20
MAX_DEPTH = 64
MAX_NAME = 1000
"""The longest name of a field. Every leaf repeats the names above it, so JSON with a longer one is matched whole."""

# The browser, not the page, chooses these. Those that can select a response only rank the matches.
_BROWSER_HEADERS = re.compile(
    r"accept(-.+)?|authorization|cache-control|connection|content-(length|type|encoding)|cookie|dnt|expect|host"
    r"|if-.+|keep-alive|origin|ping-.+|pragma|priority|proxy-.+|purpose|range|referer|sec-.+|te|transfer-encoding"
    r"|upgrade-insecure-requests|user-agent|via|x-forwarded-.+|x-client-data|access-control-request-.+"
    r"|device-memory|downlink|dpr|ect|rtt|save-data|viewport-width|width"
)
_PACKET = re.compile(r"(\d\d(?:/[^,]*,)?)(\d*)([\[{].*)", re.DOTALL)  # socket.io: type and namespace, id, JSON

_FORM = re.compile(r"[\w.%\[\]-]+=[^\s&]*(&[\w.%\[\]-]+=[^\s&]*)+")
_ID_NAME = re.compile(
    r"path\.\d+|(query|form|json)\.(.*[\W_])?((?i:u?u?id|guid|key)s?|[a-z]\w*(Id|ID|Key)s?)(\.[\d*]+)?"
)
_NOT_AN_ITEM = re.compile(
    r"sess|request|req_?id|trace|span|correlation|device|tab|window|visit|user|message|msg|event|mutation|idempotency"
    r"|packet|api",
    re.IGNORECASE,
)
_COUNTER_NAME = re.compile(
    r"(query|header|form|json)\.(x-)?"
    r"(_|r|n|rid|seq|sequence|draw|s?echo|counter|nonce|call|tick|(req|request)[_-]?(id|no|num|n)?)",
    re.IGNORECASE,
)
_VISITOR = re.compile(r"header\..*|.*\.[^.]*(sess|device|client|tab|window|visit|user)[^.]*", re.IGNORECASE)


def request_fields(request: Request) -> list[Field]:
    """The path segments, query, headers and body of a request as (name, value) pairs, sorted by name."""
    parts = urlsplit(request.url)
    fields = [(f"path.{place}", segment) for place, segment in enumerate(parts.path.split("/")[1:], 1)]
    fields += _pairs("query", parts.query)
    fields += [(f"header.{name.lower()}", value) for name, value in request.headers if not is_browser_header(name)]
    fields += _body_fields(request)
    return sorted(fields, key=lambda field: field[0])  # stable: repeats of one name keep their order


@lru_cache(maxsize=1024)
def is_browser_header(name: str) -> bool:
    """Whether the browser chooses this header, not the page. Such a header is no field."""
    return bool(_BROWSER_HEADERS.fullmatch(name.lower()))


def general_name(name: str) -> str:
    """The name by which rules know a field, with `*` for each list index: `json.items.*.id`."""
    return name if name.startswith("path.") else re.sub(r"(?<=\.)\d+(?=\.|$)", "*", name)


def names_item(name: str) -> bool:
    """Whether a field of this name holds the id of a thing, rather than of a request or a visitor."""
    return len(name) <= MAX_NAME and bool(_ID_NAME.fullmatch(name)) and not _NOT_AN_ITEM.search(name.rpartition(".")[2])


def names_visitor(name: str) -> bool:
    """Whether a field of this name says who asks, rather than what for."""
    return len(name) <= MAX_NAME and bool(_VISITOR.fullmatch(name))


def names_counter(name: str) -> bool:
    """Whether a field of this name may number a page's requests."""
    return bool(_COUNTER_NAME.fullmatch(name))


def _pairs(prefix: str, text: str) -> Iterator[Field]:
    """The fields of a query or a URL-encoded form."""
    for pair in filter(None, text.split("&")):
        name, equals, value = (unquote_plus(part, errors="surrogateescape") for part in pair.partition("="))
        yield from _nested(f"{prefix}.{name}", value) if equals else [(prefix, name)]


def _nested(name: str, text: str, depth: int = 0) -> list[Field]:
    """The leaves of `text` if it is a JSON object or list, or else the text itself. Numbers stay as they were written."""
    if text.lstrip()[:1] in ("{", "[") and depth < MAX_DEPTH:
        try:
            return list(_leaves(name, json.loads(text, parse_int=str, parse_float=str), depth))
        except (ValueError, RecursionError):
            pass
    return [(name, text)]


def _leaves(name: str, value: Any, depth: int) -> Iterator[Field]:
    if depth > MAX_DEPTH or len(name) > MAX_NAME:
        raise RecursionError
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _leaves(f"{name}.{key.replace('~', '~0').replace('.', '~1')}", item, depth + 1)
    elif isinstance(value, list) and value:
        for place, item in enumerate(value):
            yield from _leaves(f"{name}.{place}", item, depth + 1)
    elif isinstance(value, str):
        yield from _nested(name, value, depth + 1)
    else:
        yield f"{name}=", json.dumps(value)  # a name of its own keeps null apart from "null"


def _body_fields(request: Request) -> list[Field]:
    """The body as multipart, frames, JSON, a socket.io packet or a form, whichever fits first; or else whole."""
    if not (body := request.body):
        return []
    kind = media_type(request.headers)
    if kind.startswith("multipart/") and (fields := list(_multipart(body, header(request.headers, "content-type")))):
        return fields
    if len(body) > MAX_PARSED_BYTES and not kind.startswith("multipart/"):
        return [("body", _text(body))]
    if request.method == "SEND" and (frames := _offset_frames(body)):
        return [field for place, frame in enumerate(frames) for field in _nested(f"frame{place}", _text(frame))]
    text = _text(body)
    if (fields := _nested("json", text)) != [("json", text)]:
        return fields
    if packet := _PACKET.fullmatch(text):
        return [("packet", packet[1]), ("packet.id", packet[2]), *_nested("json", packet[3])]
    if kind == "application/x-www-form-urlencoded" or _FORM.fullmatch(text):  # a script's string goes as text/plain
        return list(_pairs("form", text))
    return [("body", text)]


def _multipart(body: bytes, content_type: str) -> Iterator[Field]:
    boundary = re.search(r'boundary="?([^";]+)', content_type, re.IGNORECASE)
    for part in (b"\r\n" + body).split(b"\r\n--" + boundary[1].encode("latin-1"))[1:-1] if boundary else ():
        head, _, content = part.partition(b"\r\n\r\n")
        labels = dict(re.findall(r'; ?(name|filename)="([^"]*)"', _text(head)))
        name = f"form.{labels.get('name', '')}"
        if "filename" in labels:
            yield f"{name}.filename", labels["filename"]
        yield from _nested(name, _text(content))


def _offset_frames(message: bytes) -> list[bytes]:
    """The parts of a message that starts with a table of their offsets, as Jupyter's kernel protocol does."""
    count = int.from_bytes(message[:8], "little")
    if not 2 <= count <= (len(message) - 8) // 8:
        return []
    offsets = struct.unpack_from(f"<{count}Q", message, 8)
    if offsets[0] != 8 * (count + 1) or offsets[-1] != len(message) or list(offsets) != sorted(offsets):
        return []
    return [message[start:end] for start, end in pairwise(offsets)]


def _text(content: bytes) -> str:
    """The content as text, or its hash if it is too large to hold as a field."""
    if len(content) > MAX_PARSED_BYTES:
        return f"sha256:{hashlib.sha256(content).hexdigest()}"
    return content.decode("utf-8", "surrogateescape")
