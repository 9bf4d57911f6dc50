"""Takes one value apart, to tell what the page made up in it from the content around that.

A part of a wrapped value goes by its name there, as `meta.nonce`. A part of a text goes by its place: `2/3` is the
second of three. A part of bytes in no known format goes by its offsets, as `bytes 4-20`.
"""

import json
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from weblica.http.spellings import to_bytes, to_text
from weblica.http.value_encodings import UUID, Member, is_binary, unwrap
from weblica.http.values import as_time, could_be_random, looks_random

LARGEST_TAKEN_APART = 1 << 20
"""A larger value matches only itself."""

WHOLE = "*"
"""The name of the part that is all of a value."""

_MOST_LAYERS = 12
_LAYERS_AFTER_INFLATING = 4
"""Nothing is inflated twice, or a small value could fill the memory."""
_MOST_DRAWN_BYTES = 64
_BETWEEN = " "
"""The name of what stands between the parts of a text."""
_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?|\d?\d:\d\d:\d\d(?:\.\d+)?(?!\d)"
_RUN = re.compile(rf"({UUID}|{_TIME}|(?:(?!{UUID})[\w+/.~-])+=*)")
_SPAN = re.compile(r"bytes (\d{1,9})-(\d{1,9})")
_NUMBER_BESIDE_ID = re.compile(r"(\d{1,7}[-_])?([a-z\d]{6,})([-_]\d{1,7})?")
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
"""What stands for a body that is too large to hold."""


class PartChange(NamedTuple):
    """A part in which two values differ."""

    part: str
    recorded: str
    asked: str


class Shape(NamedTuple):
    """A value without its random parts, and those of them that are times."""

    text: str
    times: tuple[str, ...] = ()


def shape(value: str, parts: Collection[str] = ()) -> Shape:
    """The value with its random parts masked: those named in `parts`, or if it has none, those that look random."""
    if not _can_vary(value):
        return Shape(value)
    if WHOLE in parts and _is_one_piece(value) and not _members(value):
        return Shape(_mask(value))
    leaves = list(_leaves("", value, parts, _MOST_LAYERS))
    named = {name for name, _ in leaves if name in parts}
    if not named and len(leaves) == 1:
        return Shape(_whole_shape(leaves[0][1]))
    masked = named or _drawn_by_look(leaves)
    shown = [(name, _mask(text) if name in masked else text, name in masked) for name, text in leaves]
    times = tuple(text for name, text in leaves if name in masked and as_time(text) is not None)
    return Shape(_describe(shown), times)


def changes(recorded: str, asked: str) -> list[PartChange] | None:
    """The smallest parts in which two values differ, or None if their structure differs."""
    if not (_can_vary(recorded) and _can_vary(asked)):
        return None
    found = _changes("", recorded, asked, _MOST_LAYERS)
    if found is None and is_binary(recorded):
        return _changed_span(recorded, asked)
    return found


def _can_vary(value: str) -> bool:
    return len(value) <= LARGEST_TAKEN_APART and not _DIGEST.fullmatch(value)


def _members(value: str) -> list[Member]:
    """The value's parts, one level down. Empty if it has none."""
    if as_time(value) is not None:
        return []
    if members := unwrap(value):
        return members
    pieces = _RUN.split(value)
    count = len(pieces) // 2
    names = (f"{place // 2 + 1}/{count}" if place % 2 else _BETWEEN for place in range(len(pieces)))
    members = [(name, piece) for name, piece in zip(names, pieces, strict=True) if piece]
    return members if len(members) > 1 else []


def _joined(outer: str, inner: str) -> str:
    return _BETWEEN if inner == _BETWEEN else ".".join(filter(None, (outer, inner)))


def _leaves(name: str, value: str, whole: Collection[str], layers: int) -> Iterator[Member]:
    """The innermost parts. Those named in `whole` are not opened, since random bytes may look like a message."""
    members = []
    if layers and name != _BETWEEN and name not in whole:
        members = (not name and _around_span(value, whole)) or _members(value)
    left = _layers_left(value, members, layers)
    if not members or left < 0:
        yield name, value
        return
    for inner, text in members:
        yield from _leaves(_joined(name, inner), text, whole, left)


def _layers_left(value: str, members: list[Member], layers: int) -> int:
    """How many more layers may be opened below these members. Negative if not even they may be used."""
    is_inflated = len(members) == 1 and len(members[0][1]) > len(value)
    if not is_inflated:
        return layers - 1
    return _LAYERS_AFTER_INFLATING if layers > _LAYERS_AFTER_INFLATING else -1


def _around_span(value: str, parts: Collection[str]) -> list[Member]:
    for span in filter(None, map(_SPAN.fullmatch, parts)):
        data, start, end = to_bytes(value), int(span[1]), int(span[2])
        if start < end <= len(data):
            before, inside, after = map(to_text, (data[:start], data[start:end], data[end:]))
            return [(_BETWEEN, before), (span[0], inside), (_BETWEEN, after)]
    return []


def _changes(name: str, recorded: str, asked: str, layers: int) -> list[PartChange] | None:
    if recorded == asked:
        return []
    if name == _BETWEEN or not layers:
        return None
    old_members, new_members = _members(recorded), _members(asked)
    left = min(_layers_left(recorded, old_members, layers), _layers_left(asked, new_members, layers))
    if old_members and left >= 0 and [inner for inner, _ in old_members] == [inner for inner, _ in new_members]:
        below = [
            _changes(_joined(name, inner), old, new, left)
            for (inner, old), (_, new) in zip(old_members, new_members, strict=True)
        ]
        if None not in below:
            return [change for found in below for change in found or ()]
    if _is_one_piece(recorded) and _is_one_piece(asked) and not (old_members and new_members):
        return [PartChange(name or WHOLE, recorded, asked)]
    if name and is_binary(recorded + asked) and _are_drawn_bytes(to_bytes(recorded), to_bytes(asked)):
        return [PartChange(name, recorded, asked)]
    return None


def _is_one_piece(value: str) -> bool:
    return as_time(value) is not None or _RUN.findall(value) == [value]


def _changed_span(recorded: str, asked: str) -> list[PartChange] | None:
    old, new = to_bytes(recorded), to_bytes(asked)
    if len(old) != len(new):
        return None
    places = [place for place in range(len(old)) if old[place] != new[place]]
    start, end = places[0], places[-1] + 1
    if not _are_drawn_bytes(old[start:end], new[start:end]):
        return None
    return [PartChange(f"bytes {start}-{end}", to_text(old[start:end]), to_text(new[start:end]))]


def _are_drawn_bytes(one: bytes, other: bytes) -> bool:
    if len(one) != len(other) or not 4 <= len(one) <= _MOST_DRAWN_BYTES:
        return False
    return sum(a != b for a, b in zip(one, other, strict=True)) >= 0.75 * len(one)


def _whole_shape(value: str) -> str:
    """The mask of a value that is one piece. A small number beside an id, as in `10-k3j9x7`, is content and stays."""
    if numbered := _NUMBER_BESIDE_ID.fullmatch(value):
        before, drawn, after = numbered.groups("")
        return f"{before}*{after if as_time(drawn) is None else ''}"  # what follows a time is the random part
    return _mask(value) if _is_one_piece(value) else value


def _drawn_by_look(leaves: list[Member]) -> set[str]:
    """The names of the parts that look most random, and of the times. Beside a UUID, an order's number is content."""
    parts = [(name, text) for name, text in leaves if name != _BETWEEN]
    times = {name for name, text in parts if as_time(text) is not None or re.fullmatch(_TIME, text)}
    for looks_drawn in (_is_surely_drawn, _is_mixed, looks_random, _is_no_word):
        if drawn := {name for name, text in parts if name not in times and looks_drawn(text)}:
            return drawn | times
    return times


def _is_surely_drawn(text: str) -> bool:
    turns = len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z]", text))
    return (len(text) >= 16 and turns >= 3) or bool(re.fullmatch(rf"{UUID}|0\.[\da-z]{{8,}}", text))


def _is_mixed(text: str) -> bool:
    return looks_random(text) and not text.isdigit()


def _is_no_word(text: str) -> bool:
    return could_be_random(text) and len(text) >= 6


def _mask(text: str) -> str:
    return "UUID" if re.fullmatch(UUID, text) else "*"


def _describe(parts: list[tuple[str, str, bool]]) -> str:
    """The parts as one text, for a key and for a miss's report. Content is quoted, so that none can pass for a mask."""
    words = []
    for name, text, is_masked in parts:
        label = "" if name == _BETWEEN else f"{name}="
        words.append(label + (text if is_masked else json.dumps(text)))
    return " ".join(words)
