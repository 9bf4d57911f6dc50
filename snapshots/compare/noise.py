"""Masks what differs between any two recordings of a text, such as times and tokens, so that real changes remain."""

import bisect
import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime

from weblica.http.values import as_time
from weblica.snapshots.redaction.secrecy import is_drawn

_SLACK_S = 30
_DAY_S = 86_400
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_MONTH = rf"(?:{'|'.join(_MONTHS).title()})[a-z]{{0,6}}"
_CANDIDATE = re.compile(
    r"(?<![\w.])(?P<time>\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
    r"|\d{10}(?:\d{3}){0,3}(?:\.\d{1,9})?(?![\w-]))"
    rf"|\b(?P<date>\d{{4}}-\d\d-\d\d|{_WEEKDAY}(?:\d\d? {_MONTH}|{_MONTH} +\d\d?),? \d{{4}})(?![\w-])"
    r"|(?<![\w:])(?P<clock>\d\d?:\d\d:\d\d(?:\.\d{1,9})?)"
    r"|(?P<long>(?<![\w+/-])[\w+/-]{6,2048}+)",
    re.ASCII,
)
_WORD = re.compile(r"[A-Za-z0-9_-]{6,}")
_RANDOM = re.compile(r"[0-9a-f]{16,}|Stand-in-\d[a-z]{6}|(?=[A-Za-z0-9]{16,64}$)(?=.*\d[A-Za-z])(?=.*[a-z]).*[A-Z].*")


@dataclass(frozen=True, slots=True)
class NoisyText:
    """A response's text, with what is needed to recognise its noise."""

    content: str
    clock: float
    """When it was sent."""
    tokens: Collection[str] = ()
    """Values that are known to be random for each visitor or request."""


def mask_noise(one: NoisyText, other: NoisyText) -> tuple[str, str]:
    """Both texts, with `<token>` or `<time>` for each value that only one has, and is random or follows the clock."""
    mine, theirs = _candidates(one), _candidates(other)
    return _masked(one, mine, other, theirs), _masked(other, theirs, one, mine)


def _candidates(text: NoisyText) -> dict[str, str]:
    """Each value that may be noise, with its kind: time, date, clock or long."""
    return {found[0]: str(found.lastgroup) for found in _CANDIDATE.finditer(text.content)}


def _masked(text: NoisyText, own: dict[str, str], other: NoisyText, theirs: dict[str, str]) -> str:
    offsets: dict[str, list[float]] = {"time": [], "date": [], "clock": []}
    for value, kind in theirs.items():
        if kind != "long" and value not in own and (offset := _offset(value, kind, other.clock)) is not None:
            offsets[kind].append(offset)
    for listed in offsets.values():
        listed.sort()

    def mask(found: re.Match[str]) -> str:
        value, kind = found[0], str(found.lastgroup)
        if value in theirs:
            return value
        if _is_token(value, text.tokens) and (kind == "long" or value in text.tokens):
            return "<token>"
        if kind == "long":
            return _WORD.sub(lambda word: "<token>" if _is_token(word[0], text.tokens) else word[0], value)
        if (offset := _offset(value, kind, text.clock)) is None:
            return value
        near = bisect.bisect(offsets[kind], offset + _SLACK_S) > bisect.bisect(offsets[kind], offset - _SLACK_S)
        return "<time>" if near else value

    return _CANDIDATE.sub(mask, text.content)


def _is_token(value: str, known: Collection[str]) -> bool:
    """Whether the value is one token. A path or a slug is several words, and is not."""
    if value in known or _RANDOM.fullmatch(value):
        return True
    return not re.search(r"(^|[/_-])[A-Za-z][a-z]{3,}[/_-]", value) and is_drawn(value)


def _offset(value: str, kind: str, clock: float) -> float | None:
    """The value's distance from the clock, in seconds: by whole days for a date, modulo 12 hours for a time of day."""
    if kind == "time":
        return None if (moment := as_time(value)) is None else moment - clock
    numbers = [int(number) for number in re.findall(r"\d+", value)]
    if kind == "clock":
        return (numbers[0] * 3600 + numbers[1] * 60 + numbers[2] - clock + 600) % (_DAY_S / 2)
    if month := next((place for place, name in enumerate(_MONTHS, 1) if name in value.lower()), None):
        numbers = [numbers[1], month, numbers[0]]
    try:
        return datetime(numbers[0], numbers[1], numbers[2], tzinfo=UTC).timestamp() - clock // _DAY_S * _DAY_S
    except ValueError:
        return None
