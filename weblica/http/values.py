"""What a field's value looks like: a time, or something drawn at random."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from os.path import commonprefix

from weblica.core.exchange import Body, Exchange

LARGEST_SEARCHED = 4 << 20
SHORTEST_ID = 5
"""The least length of an id. A shorter value could occur anywhere by chance."""
FAR_S = 400 * 86_400
"""A number this far from the page's clock is more likely an id than a time."""

_EPOCH = re.compile(r"\d{10}(\d{3}){0,3}(\.\d+)?")
_COMPACT = re.compile(r"(20\d{6})T?(\d{6})(\d{3})?Z?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.{0,20}")
_SPELLED = re.compile(r"[A-Z][a-z]{2},? (\w+ \w+ \d{4} \d\d:\d\d:\d\d) GMT([+-]\d{4})?( \(.*\))?")  # a JavaScript Date
_GRAINS_S = (3600, 900, 300, 60, 30, 15, 10, 5)


def as_time(value: str) -> float | None:
    """Seconds since 1970, from a date and time or from a count of seconds, milli-, micro- or nanoseconds."""
    if _EPOCH.fullmatch(value):
        return float(value) / float(10 ** (len(value.partition(".")[0]) - 10))
    try:
        if _ISO.fullmatch(value):
            moment = datetime.fromisoformat(value)
        elif compact := _COMPACT.fullmatch(value):
            moment = datetime.fromisoformat(f"{compact[1]}T{compact[2]}.{compact[3] or 0}")
        elif spelled := _SPELLED.fullmatch(value):
            moment = parsedate_to_datetime(f"{spelled[1]} {spelled[2] or '+0000'}")
        else:
            return None
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def looks_random(value: str) -> bool:
    """Whether the value is long and mixed enough not to be a word or a small number."""
    if len(value) > 4096 or re.search(r"\s", value):
        return False
    mixed = len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z]", value))
    return bool(re.search(r"\d{8}", value)) or (len(value) >= 6 and mixed >= 1) or len(value) >= 20


def could_be_random(value: str) -> bool:
    """Whether it is anything but a word or a small number, which is weaker than `looks_random`."""
    gibberish = len(value) >= 6 and re.search(r"[b-df-hj-np-tv-xz]{4}|^[a-f]+$", value)
    return looks_random(value) or bool(gibberish) or (len(value) >= 4 and bool(re.search(r"\d", value)))


def far_apart(one: str, other: str) -> bool:
    """Whether two values differ in many places, as random draws do and the numbers of neighbouring products do not."""
    start = len(commonprefix([one, other]))
    end = len(commonprefix([one[start:][::-1], other[start:][::-1]]))
    cores = [value[start : len(value) - end] for value in (one, other)]
    return all(len(core) >= 4 + core.isdigit() and not re.search(r"\s", core) for core in cores)


def holds_clock(value: str, now: float, slack: float) -> bool:
    """Whether a time near `now` is a part of it, in decimal or in base 36, as in `note-1700000000000`."""
    numbers = [int(digits[:13]) for digits in re.findall(r"\d{13,}", value)]
    numbers += [int(word[:8], 36) for word in re.findall(r"[0-9a-z]{8,}", value)]
    return any(abs(number / 1000 - now) <= slack for number in numbers)


def as_number(value: str) -> float | None:
    return float(value) if re.fullmatch(r"\d{1,15}(\.\d+)?", value) else None


def grain(one: float, other: float) -> float:
    """The step, in seconds, to which two times seem to be rounded. 0 if there is none."""
    return next((step for step in _GRAINS_S if one % step == other % step == 0), 0)


def words(token: str) -> list[str]:
    """Splits a token into words, each with the punctuation that follows it."""
    return re.findall(r"[^\W_]+[\W_]*|[\W_]+", token)


def was_sent(value: str, exchanges: Iterable[Exchange], read: Callable[[Body], bytes]) -> bool:
    """Whether, in these exchanges, the site gave out this value before any request held it."""
    needle = value.encode("utf-8", "surrogateescape")
    whole = re.compile(rb"(?<![A-Za-z0-9])" + re.escape(needle) + rb"(?![A-Za-z0-9])")
    for exchange in exchanges:
        request = exchange.request
        if exchange.body.size > LARGEST_SEARCHED or request.is_socket or request.method == "SEND":
            continue
        if len(needle) >= SHORTEST_ID and whole.search(f"{request.url} {request.headers} ".encode() + request.body):
            return False
        response = repr(exchange.headers).encode() + read(exchange.body)
        if needle in response and whole.search(response):
            return True
    return False
