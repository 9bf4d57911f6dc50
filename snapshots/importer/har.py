"""Reads a HAR of any size, holding one entry at a time."""

import base64
import codecs
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any
from urllib.parse import urlencode

from weblica.core.exchange import Headers, Request, header, media_type, without
from weblica.http.spellings import to_bytes
from weblica.snapshots.format.bodies import CHUNK_BYTES
from weblica.snapshots.importer.captures import (
    NOT_SAVED,
    ONLY_START,
    Capture,
    Frame,
    Source,
    clean_headers,
    clean_method,
    clean_time,
    clean_url,
    has_body,
    parsing,
    text_header,
)
from weblica.snapshots.importer.limits import MAX_ENTRY_BYTES, MAX_JSON_TOKENS, Unreadable, Unusable
from weblica.snapshots.importer.unpack import joined

_DECODER = json.JSONDecoder(strict=False)
_FILLED = re.compile(r"[^\s\ufeff]")
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[,\[{]')
_LONGEST_ATOM = 32

Attached = Callable[[str], Iterator[bytes] | None]
"""The content of a file beside the HAR, if there is one of that name."""

_TEXTUAL = re.compile(r"^text/|json|xml|script")


class JsonStream:
    """A cursor in a JSON file. Raises UnicodeDecodeError unless that is UTF-8, UTF-16 or UTF-32.

    ijson is slower on large values, and refuses or alters what real HARs hold, such as control characters.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        start = file.read(4)
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(start))("surrogatepass")
        self._text, self._place, self._line = self._decoder.decode(start), 0, 1

    def keys(self) -> Iterator[Any]:
        """The keys of the object that comes next. The caller must read each one's value."""
        for _ in self._items("{", "}"):
            key = self.value()
            self._take(":")
            yield key

    def values(self) -> Iterator[Any]:
        """The items of the list that comes next."""
        return (self.value() for _ in self._items("[", "]"))

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._place)
            except json.JSONDecodeError as error:
                if error.pos < len(self._text) - _LONGEST_ATOM and not error.msg.startswith("Unterminated"):
                    raise self._invalid(error.pos) from None
                if not self._read_on():
                    raise Unreadable("it is cut short") from None
            except (RecursionError, ValueError):
                raise Unreadable("its JSON is nested too deeply, or has an endless number") from None
            else:
                if end < len(self._text) - _LONGEST_ATOM or not isinstance(value, int | float) or not self._read_on():
                    self._place = end
                    return value

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while not (found := _FILLED.search(self._text, self._place)):
            self._place = len(self._text)
            if not self._read_on():
                return ""
        self._place = found.start()
        return found[0]

    def _items(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._take(",")
        self._take(closing)

    def _take(self, character: str) -> None:
        if (found := self.peek()) != character:
            raise self._invalid(self._place) if found else Unreadable("it is cut short")
        self._place += 1

    def _read_on(self) -> bool:
        """Doubles what is held, so that a long value is not parsed too often."""
        if (held := len(self._text) - self._place) >= MAX_ENTRY_BYTES:
            raise Unreadable(f"an entry is larger than {MAX_ENTRY_BYTES >> 20} MB")
        if not (more := self._file.read(min(max(CHUNK_BYTES, held), MAX_ENTRY_BYTES - held))):
            return False
        self._line += self._text.count("\n", 0, self._place)
        self._text, self._place = self._text[self._place :] + self._decoder.decode(more), 0
        if len(self._text) > MAX_JSON_TOKENS and any(islice(_TOKEN.finditer(self._text), MAX_JSON_TOKENS, None)):
            raise Unreadable(f"an entry has more than {MAX_JSON_TOKENS:,} parts")
        return True

    def _invalid(self, place: int) -> Unreadable:
        line = self._line + self._text.count("\n", 0, place)
        return Unreadable(f"it is not valid JSON in line {line}")


def read_har(source: Source, file: IO[bytes], attached: Attached) -> None:
    stream = JsonStream(file)
    has_entries = False
    pages = None
    for key in stream.keys():  # noqa: SIM118
        if key != "log" or stream.peek() != "{":
            stream.value()
            continue
        for part in stream.keys():  # noqa: SIM118
            if part == "entries" and stream.peek() == "[":
                has_entries = True
                for entry in stream.values():
                    with source.record(), parsing("HAR entry"):
                        source.captures.append(_capture(source, entry, attached))
            elif part == "pages":
                pages = stream.value()
            else:
                stream.value()
    if not has_entries:
        raise Unreadable("it is JSON, but has no log.entries as a HAR does")
    _note_first_page(source, pages)
    if stream.peek():
        raise Unreadable("more text follows the end of its JSON")


def _note_first_page(source: Source, pages: Any) -> None:
    """Some tools give a page its address as its title."""
    with suppress(LookupError, TypeError, AttributeError, Unusable):
        url = clean_url(pages[0]["title"])
        if any(capture.request.url == url and capture.status == 200 for capture in source.captures):
            source.state.pages.append(pages[0]["title"])


def _capture(source: Source, entry: Any, attached: Attached) -> Capture:
    if (status := int(entry["response"]["status"] or 0)) <= 0:
        raise Unusable("no response came")
    source.state.responses += 1
    if not (200 <= status <= 999 or status == 101):
        raise ValueError(status)
    headers = without(_headers(entry["response"]), "content-encoding", "transfer-encoding")
    capture = Capture(_request(entry, attached), clean_time(entry.get("startedDateTime")), status, headers)
    if status == 101:
        source.add_messages(capture, _frames(entry.get("_webSocketMessages") or ()))
    else:
        _add_content(source, capture, entry["response"], attached)
    return capture


def _headers(message: Any) -> Headers:
    """Browsers put the repeats of one header on lines of one value."""
    pairs = ((item["name"], str(item.get("value") or "")) for item in message.get("headers") or ())
    return clean_headers(
        (name, to_bytes(line).decode("latin-1")) for name, value in pairs for line in value.split("\n")
    )


def _request(entry: Any, attached: Attached) -> Request:
    asked = entry["request"]
    data, headers = asked.get("postData") or {}, without(_headers(asked), "transfer-encoding")
    if data.get("_file"):
        if (chunks := attached(data["_file"])) is None:
            raise Unusable("the file with its request's body is not beside the HAR")
        body = joined(chunks)
    elif data.get("text"):
        body = joined([_bytes(data)])
    else:
        pairs = [(to_bytes(item["name"]), to_bytes(item.get("value") or "")) for item in data.get("params") or ()]
        body = urlencode(pairs).encode()
    if body and not header(headers, "content-type") and data.get("mimeType"):
        headers += text_header("Content-Type", data["mimeType"])
    return Request(clean_method(asked["method"]), clean_url(asked["url"]), headers, body)


def _bytes(content: Any) -> bytes:
    if str(content.get("encoding") or content.get("_encoding")).lower() == "base64":
        return base64.b64decode(content["text"] + "==")
    return to_bytes(content["text"])


def _add_content(source: Source, capture: Capture, response: Any, attached: Attached) -> None:
    content = response.get("content") or {}
    if not header(capture.headers, "content-type") and "/" in (kind := content.get("mimeType") or ""):
        capture.headers += text_header("Content-Type", kind)
    if not header(capture.headers, "location") and 300 <= capture.status < 400 and response.get("redirectURL"):
        capture.headers += text_header("Location", response["redirectURL"])
    if content.get("_file") and (chunks := attached(content["_file"])) is not None:
        capture.body = source.state.store.add(chunks)
        if _TEXTUAL.search(media_type(capture.headers)):
            with source.state.store.open(capture.body) as body:
                _declare_utf8(capture, body.read(1 << 20))
    elif content.get("text"):
        text = _bytes(content)
        capture.body = source.state.store.add([text])
        if not content.get("encoding"):
            _declare_utf8(capture, text)
    elif content.get("_file"):
        capture.outcome, capture.note = "cut", "the file with its body is not beside the HAR"
    elif _had_content(capture, content):
        capture.outcome, capture.note = "cut", NOT_SAVED
    if content.get("_cut") is True:  # as `weblica export` marks it
        capture.outcome, capture.note = "cut", ONLY_START if capture.body.size else NOT_SAVED
    if capture.status == 304 and capture.body.size:  # Firefox shows what it had in its cache
        capture.status = 200


def _had_content(capture: Capture, content: Any) -> bool:
    """Whether the response had a body, which the HAR then failed to save."""
    method, status = capture.request.method, capture.status
    if not has_body(method, status) or method == "OPTIONS" or 300 <= status < 400:
        return False
    size, length = content.get("size"), header(capture.headers, "content-length")
    if content.get("text") == "":
        return isinstance(size, int | float) and size > 0
    return length != "0" and (size != 0 or bool(length))


def _declare_utf8(capture: Capture, text: bytes) -> None:
    """Labels a body as UTF-8. A HAR re-encodes text, while its header or `meta` tag may name the old charset."""
    label = header(capture.headers, "content-type")
    is_utf8 = "\ufffd" not in text.decode(errors="replace")[:-1] or b"\xef\xbf\xbd" in text
    unaffected = text.isascii() and not re.search("utf-?(16|32)", label, re.IGNORECASE)
    if label and is_utf8 and not unaffected and not re.search("utf-?8", label, re.IGNORECASE):
        label = re.sub(r";\s*charset=[^;]*", "", label, flags=re.IGNORECASE)
        capture.headers = (*without(capture.headers, "content-type"), ("Content-Type", f"{label}; charset=utf-8"))


def _frames(messages: Any) -> Iterator[Frame]:
    for message in messages:
        if message.get("opcode", 1) == 1:
            yield message.get("time"), to_bytes(message["data"]), "text", message["type"] == "send"
        elif message["opcode"] == 2:
            yield message.get("time"), base64.b64decode(message["data"] + "=="), "binary", message["type"] == "send"
