"""Gives back the page's own ids where a recorded answer repeats the ids of the recorded request."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from urllib.parse import quote

from weblica.core.exchange import Headers, Request
from weblica.core.traffic import Difference
from weblica.snapshots.values import as_time

SHORTEST_ID = 8
"""A shorter value could stand anywhere by chance, so it is echoed only where a protocol puts it."""


class Ids:
    """The ids that this episode's writes and sockets made up. Later requests and answers speak of them too."""

    def __init__(self) -> None:
        self._recorded: dict[bytes, bytes] = {}
        self.asked: dict[bytes, bytes] = {}

    def learn(self, differences: Iterable[Difference]) -> None:
        for recorded, asked in _long_pairs(differences).items():
            if as_time(recorded.decode("latin-1")) is None:
                self._recorded[asked], self.asked[recorded] = recorded, asked

    def as_recorded(self, request: Request) -> Request:
        if not self._recorded:
            return request
        url, headers = _swap_text(request.url, self._recorded), _swap_headers(request.headers, self._recorded)
        return replace(request, url=url, headers=headers, body=_swap(request.body, self._recorded))


class Echo:
    """Rewrites one answer."""

    def __init__(self, ids: Ids, differences: list[Difference]) -> None:
        self._ids, self._differences = ids, differences
        self._own = _long_pairs(differences)

    def headers(self, headers: Headers) -> Headers:
        return _swap_headers(headers, self._ids.asked | self._own)

    def body(self, body: bytes) -> bytes:
        for difference in self._differences:
            if (recorded := difference["recorded"]) and (asked := difference["asked"]):
                body = _in_protocol(body, difference["field"], _bytes(recorded), _bytes(asked))
        return _swap(body, self._ids.asked | self._own)


def _in_protocol(body: bytes, field: str, recorded: bytes, asked: bytes) -> bytes:
    if field == "json.id" and body.lstrip()[:1] == b"{":
        try:
            reply = json.loads(body)
        except ValueError:
            return body
        if str(reply.get("id")).encode() == recorded and len(recorded) < SHORTEST_ID:
            number = isinstance(reply["id"], int) and asked.isdigit()
            return json.dumps(reply | {"id": int(asked) if number else asked.decode()}).encode()
    elif field == "packet.id":
        return re.sub(rb"\A(\d\d(?:/[^,]*,)?)" + re.escape(recorded) + rb"(?=\[)", lambda m: m[1] + asked, body)
    elif field.startswith("query."):  # JSONP, perhaps as `typeof name === 'function' && name(...)`
        call = re.match(rb"[^(]{0,200}?(?<![\w$.])" + re.escape(recorded) + rb"\s*\(", body)
        return call[0].replace(recorded, asked) + body[call.end() :] if call else body
    return body


def _long_pairs(differences: Iterable[Difference]) -> dict[bytes, bytes]:
    pairs = {}
    for difference in differences:
        if (recorded := difference["recorded"]) and (asked := difference["asked"]) and len(recorded) >= SHORTEST_ID:
            pairs[quote(_bytes(recorded), safe="").encode()] = quote(_bytes(asked), safe="").encode()
            pairs[_bytes(recorded)] = _bytes(asked)
    return {recorded: asked for recorded, asked in pairs.items() if len(asked) >= SHORTEST_ID}


def _swap(data: bytes, pairs: Mapping[bytes, bytes]) -> bytes:
    found = [old for old in pairs if old in data]
    if found and b"\0" in data:  # binary data holds lengths and offsets, which must stay true
        found = [old for old in found if len(old) == len(pairs[old])]
    if not found:
        return data
    choices = b"|".join(map(re.escape, sorted(found, key=len, reverse=True)))
    return re.sub(rb"(?<!\d)(?:" + choices + rb")(?!\d)", lambda match: pairs[match[0]], data)


def _swap_text(text: str, pairs: Mapping[bytes, bytes]) -> str:
    safe = {old: new for old, new in pairs.items() if not re.search(rb"[\x00-\x1f\x7f]", new)}
    return _swap(text.encode("latin-1"), safe).decode("latin-1")


def _swap_headers(headers: Headers, pairs: Mapping[bytes, bytes]) -> Headers:
    return tuple((name, _swap_text(value, pairs)) for name, value in headers) if pairs else headers


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
