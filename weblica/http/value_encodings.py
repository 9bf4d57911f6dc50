"""Decodes the encodings in which pages wrap what they send, such as base64, a JWT or protobuf.

A random id must not pass for one of them by chance, so each is taken only if it accounts for every byte.
"""

import base64
import json
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

import msgpack

from weblica.http.spellings import to_bytes, to_text

Member = tuple[str, str]
"""A name and a value. The name is empty for what a plain encoding held."""

UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"

_MOST_INFLATION = 20
_LONGEST_NAME = 200
_SHORTEST_TEXT = 10
_BINARY = re.compile("[\x00-\x1f\udc80-\udcff]")
_BASE64 = re.compile(r"[\w+/-]{12,}={0,2}", re.ASCII)
_HEX = re.compile(r"(?:0x)?((?:[0-9a-fA-F]{2}){10,})")
_JWT = re.compile(r"eyJ[\w+/=-]+(\.[\w+/=-]*){1,2}", re.ASCII)
_FIXED_SIZES = {1: 8, 5: 4}
"""The size in bytes of each of protobuf's fixed-size wire types."""
_GZIP = b"\x1f\x8b\x08"


def unwrap(value: str) -> list[Member]:
    """The members of the value's outermost encoding. Empty if it has none."""
    decoders = _BINARY_DECODERS if is_binary(value) else _TEXT_DECODERS
    for decoder in (_json, *decoders):
        try:
            if members := decoder(value):
                return members
        except (ValueError, TypeError, RecursionError, zlib.error):
            continue
    return []


def is_binary(value: str) -> bool:
    return bool(_BINARY.search(value))


def from_base64(text: bytes) -> bytes:
    """Decodes base64 in either alphabet, padded or not. Raises ValueError."""
    return base64.urlsafe_b64decode(text + b"==")


def _json(value: str) -> list[Member]:
    if value.lstrip()[:1] not in ("{", "["):
        return []
    return list(_members(json.loads(value)))


def _members(data: Any, above: str = "") -> Iterator[Member]:
    """The leaves of nested objects and lists."""
    if not isinstance(data, dict | list):
        return
    for key, item in data.items() if isinstance(data, dict) else enumerate(data):
        name = above + (str(key) or '""')
        if len(name) > _LONGEST_NAME:
            raise ValueError("every leaf would repeat this name")
        if isinstance(item, dict | list) and item:
            yield from _members(item, f"{name}.")
        else:
            yield name, _as_text(item)


def _as_text(leaf: Any) -> str:
    if isinstance(leaf, bytes):
        return to_text(leaf)
    return leaf if isinstance(leaf, str) else json.dumps(leaf, default=str)


def _percent(value: str) -> list[Member]:
    decoded = unquote(value, errors="surrogateescape")
    return [("", decoded)] if decoded != value and " " not in value else []


def _jwt(value: str) -> list[Member]:
    """The parts of a JWT, or of a similar token that lacks the header or the signature."""
    if not _JWT.fullmatch(value):
        return []
    pieces = value.split(".")
    names = ("header", "payload", "signature")[-len(pieces) :]
    return list(zip(names, pieces, strict=True))


def _base64(value: str) -> list[Member]:
    if not _BASE64.fullmatch(value):
        return []
    return _if_meaningful(from_base64(value.encode()))


def _hex(value: str) -> list[Member]:
    digits = _HEX.fullmatch(value)
    if not digits or digits[1].isdigit():
        return []
    return _if_meaningful(bytes.fromhex(digits[1]))


def _if_meaningful(data: bytes) -> list[Member]:
    text = to_text(data)
    is_text = len(data) >= _SHORTEST_TEXT and re.sub(r"[\t\r\n]", " ", text).isprintable()
    if is_text or data.startswith(_GZIP) or re.search(UUID, text) or _grpc_frames(text):
        return [("", text)]
    return []


def _gzip(value: str) -> list[Member]:
    data = to_bytes(value)
    if not data.startswith(_GZIP):
        return []
    unpacker = zlib.decompressobj(wbits=31)
    content = unpacker.decompress(data, _MOST_INFLATION * len(data))
    return [("", to_text(content))] if unpacker.eof and not unpacker.unused_data else []


def _grpc_frames(value: str) -> list[Member]:
    """The frames of gRPC-web or Connect, each of which starts with a byte of flags and four of length."""
    data = to_bytes(value)
    place = 0
    frames: list[Member] = []
    while place < len(data):
        start = place + 5
        end = start + int.from_bytes(data[place + 1 : start])
        if data[place] > 1 or end > len(data):
            return []
        frames.append((f"frame{len(frames)}", to_text(data[start:end])))
        place = end
    return frames


def _msgpack(value: str) -> list[Member]:
    return list(_members(msgpack.unpackb(to_bytes(value), strict_map_key=False)))


def _protobuf(value: str) -> list[Member]:
    """The fields of a protobuf message. With no schema, each is named by its number."""
    members = []
    seen = Counter[int]()
    for number, content in _protobuf_fields(to_bytes(value)):
        members.append((f"{number}[{seen[number]}]" if seen[number] else str(number), content))
        seen[number] += 1
    return members


def _protobuf_fields(data: bytes) -> Iterator[tuple[int, str]]:
    place = 0
    while place < len(data):
        tag, place = _varint(data, place)
        number, wire_type = divmod(tag, 8)
        if not number or wire_type not in (0, 2, *_FIXED_SIZES):
            raise ValueError("no field")
        if wire_type == 0:
            integer, place = _varint(data, place)
            yield number, str(integer)
            continue
        size, start = _varint(data, place) if wire_type == 2 else (_FIXED_SIZES[wire_type], place)
        place = start + size
        if place > len(data):
            raise ValueError("cut short")
        content = data[start:place]
        yield number, to_text(content) if wire_type == 2 else str(int.from_bytes(content, "little"))


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = 0
    for count, byte in enumerate(data[start : start + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, start + count + 1
    raise ValueError("cut short")


_TEXT_DECODERS: tuple[Callable[[str], list[Member]], ...] = (_percent, _jwt, _hex, _base64)
_BINARY_DECODERS: tuple[Callable[[str], list[Member]], ...] = (_gzip, _grpc_frames, _protobuf, _msgpack)
