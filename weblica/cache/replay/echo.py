"""Echo: where a recorded response repeats a value of the recorded request, puts in the value that the page sent now."""

import base64
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from weblica.core.exchange import Headers, Request
from weblica.core.traffic import Difference
from weblica.http.rules import is_callback
from weblica.http.spellings import pick, to_bytes
from weblica.http.value_encodings import from_base64
from weblica.http.value_parts import changes
from weblica.http.values import SHORTEST_ID

_SPELLINGS = pick("percent", "plain")
_UNMISTAKABLE = 8
"""A value of this length is replaced even inside a longer word."""
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_BASE64_JSON = re.compile(rb"eyJ[\w+/-]{13,}={0,2}")
_GRPC_TEXT = re.compile(rb"[A-Za-z0-9+/=]+")


class Echo:
    """Rewrites one response for the request that it now serves.

    `differences` are that request's own. `nonces` and `item_ids` map what the recorded visit made up to this episode's.
    """

    def __init__(
        self, differences: list[Difference], nonces: Mapping[bytes, bytes], item_ids: Mapping[str, str]
    ) -> None:
        self._differences = differences
        self._nonces = nonces
        self._item_ids = item_ids
        self._own = echo_pairs(differences)

    def headers(self, headers: Headers) -> Headers:
        return _swap_headers(headers, self._replacements())

    def body(self, body: bytes) -> bytes:
        pairs = self._replacements()
        rest = [d for d in self._differences if to_bytes(d["recorded"] or "") not in pairs]
        return _swap(echo_in_protocol(body, rest), pairs)

    def _replacements(self) -> dict[bytes, bytes]:
        """Built anew for each use, since the maps grow while a stream is open."""
        nonces = {recorded: asked for recorded, asked in self._nonces.items() if recorded != asked}
        return nonces | self._own | spelled_pairs(self._item_ids)


def echo_anywhere(body: bytes, differences: list[Difference]) -> bytes:
    """Echoes long values wherever they stand, and short ones as `echo_in_protocol` does."""
    return Echo(differences, {}, {}).body(body)


def echo_in_protocol(body: bytes, differences: Iterable[Difference]) -> bytes:
    """Echoes only where a protocol puts a value: a JSONP call, a packet's id, or the field of that name in JSON."""
    in_json: dict[tuple[str, str], str] = {}
    for difference in differences:
        field, recorded, asked = difference["field"], difference["recorded"], difference["asked"]
        if not recorded or not asked:
            continue
        old, new = re.escape(to_bytes(recorded)), to_bytes(asked)
        if field == "packet.id":
            if packet := re.match(rb"(\d\d(?:/[^,]*,)?)" + old + rb"(?=\[)", body):
                body = packet[1] + new + body[packet.end() :]
        elif field.startswith("query.") and (call := re.match(rb"[^(]{0,200}?(?<![\w$.])" + old + rb"\s*\(", body)):
            # perhaps as `typeof name === 'function' && name(...)`
            body = new.join(re.split(rb"(?<![\w$])" + old + rb"(?![\w$])", call[0])) + body[call.end() :]
        elif name := re.fullmatch(r"(?:query|form|json(?:\.\d+)?)\.([^.]+)", field):
            in_json[name[1], recorded] = asked
    return _in_json(body, in_json) if in_json else body


def spelled_pairs(pairs: Mapping[str, str]) -> dict[bytes, bytes]:
    """The replacements as bytes, both percent-encoded and plain."""
    return {to_bytes(spell(old)): to_bytes(spell(new)) for spell in _SPELLINGS for old, new in pairs.items()}


def swap_request(request: Request, pairs: Mapping[bytes, bytes]) -> Request:
    return replace(
        request,
        url=_swap_text(request.url, pairs),
        headers=_swap_headers(request.headers, pairs),
        body=_swap(request.body, pairs),
    )


def _in_json(body: bytes, swaps: Mapping[tuple[str, str], str]) -> bytes:
    """Replaces top-level values, given by name and old value, in an object or in each of a JSON-RPC batch."""
    if not any(to_bytes(f'"{name}"') in body for name, _ in swaps):
        return body
    try:
        content = json.loads(body)
    except (ValueError, RecursionError):
        return body
    objects = [content] if isinstance(content, dict) else []
    if isinstance(content, list):
        objects = [item for item in content if isinstance(item, dict) and "jsonrpc" in item]
    changed = False
    for members in objects:
        for name, value in members.items():
            if isinstance(value, str | int) and (asked := swaps.get((name, str(value)))):
                members[name] = int(asked) if isinstance(value, int) and asked.isdecimal() else asked
                changed = True
    return json.dumps(content).encode() if changed else body


def echo_pairs(differences: Iterable[Difference]) -> dict[bytes, bytes]:
    """Maps recorded to asked, for the values that are long enough to replace anywhere and for the ids inside them."""
    pairs = {}
    for difference in differences:
        recorded, asked = difference["recorded"] or "", difference["asked"] or ""
        shortest = _UNMISTAKABLE if is_callback(difference["field"], recorded) else SHORTEST_ID  # it may be a word
        if min(len(recorded), len(asked)) < shortest:
            continue
        pairs[recorded] = asked
        for change in changes(recorded, asked) or ():
            if min(len(change.recorded), len(change.asked)) >= _UNMISTAKABLE:
                pairs[change.recorded] = change.asked
    return spelled_pairs(pairs)


def _swap(data: bytes, pairs: Mapping[bytes, bytes]) -> bytes:
    """Replaces each old value by its new one, also inside base64, as a nonce stands in a JWT."""
    if not pairs:
        return data
    data = _swap_plain(data, pairs)
    if data.startswith(b"AAAA") and _GRPC_TEXT.fullmatch(data):
        return re.sub(rb"[^=]+=*", lambda chunk: _swap_in_base64(chunk[0], pairs), data)
    return _BASE64_JSON.sub(lambda token: _swap_in_base64(token[0], pairs), data) if b"eyJ" in data else data


def _swap_in_base64(text: bytes, pairs: Mapping[bytes, bytes]) -> bytes:
    try:
        content = from_base64(text)
    except ValueError:
        return text
    swapped = _swap_plain(content, pairs)
    if swapped == content:
        return text
    if text.startswith(b"AAAA") or re.search(rb"[+/=]", text):
        return base64.b64encode(swapped)
    return base64.urlsafe_b64encode(swapped).rstrip(b"=")


def _swap_plain(data: bytes, pairs: Mapping[bytes, bytes]) -> bytes:
    """Replaces values where they stand alone. In binary data, only those whose length stays the same."""
    found = [old for old in pairs if old in data]
    is_binary = bool(found and _BINARY.search(data))
    if is_binary:  # it holds lengths and offsets, which must stay true
        found = [old for old in found if len(old) == len(pairs[old])]
    if not found:
        return data
    patterns = []
    for old in sorted(found, key=len, reverse=True):
        edge = rb"\d" if len(old) >= _UNMISTAKABLE else rb"[A-Za-z\d]"
        if is_binary and len(old) >= _UNMISTAKABLE:  # the length before it may be any byte
            patterns.append(re.escape(old))
        else:
            patterns.append(rb"(?:(?<!%b)|(?<=%%[\dA-F]{2}))%b(?!%b)" % (edge, re.escape(old), edge))
    return re.sub(b"|".join(patterns), lambda match: pairs[match[0]], data)


def _swap_text(text: str, pairs: Mapping[bytes, bytes]) -> str:
    """Replaces values in a URL or a header, where a control character may not be put."""
    safe = {old: new for old, new in pairs.items() if not re.search(rb"[\x00-\x1f\x7f]", new)}
    return _swap(text.encode("latin-1"), safe).decode("latin-1")


def _swap_headers(headers: Headers, pairs: Mapping[bytes, bytes]) -> Headers:
    return tuple((name, _swap_text(value, pairs)) for name, value in headers) if pairs else headers
