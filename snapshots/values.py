"""What a field's value looks like: a time, or something drawn at random."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from weblica.core.exchange import Body, Exchange

_LARGEST_SEARCHED = 4 << 20

_EPOCH = re.compile(r"\d{10}(\d{3}){0,3}(\.\d+)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.{0,20}")


def as_time(value: str) -> float | None:
    """Seconds since 1970, from an ISO date and time or a count of seconds, milli-, micro- or nanoseconds."""
    if _EPOCH.fullmatch(value):
        return float(value) / float(10 ** (len(value.partition(".")[0]) - 10))
    if _ISO.fullmatch(value):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None


def looks_random(value: str) -> bool:
    """Long enough, and mixed enough, not to be a word or a small number."""
    if len(value) > 4096 or re.search(r"\s", value):
        return False
    mixed = len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z]", value))
    return bool(re.search(r"\d{8}", value)) or (len(value) >= 6 and mixed >= 1) or len(value) >= 20


def shape(value: str) -> str:
    """`x` for anything that could be one token. Other text keeps its punctuation, with `x` for each word."""
    return "x" if re.fullmatch(r"[\w+/=.:%-]+", value) else re.sub(r"[^\W_]+", "x", value)


def was_sent(value: str, exchanges: Iterable[Exchange], read: Callable[[Body], bytes]) -> bool:
    """Whether the site itself gave out this value, in an answer to a request that did not bring it."""
    needle = value.encode("utf-8", "surrogateescape")
    whole = re.compile(rb"(?<![A-Za-z0-9])" + re.escape(needle) + rb"(?![A-Za-z0-9])")
    for exchange in exchanges:
        request = exchange.request
        if exchange.body.size > _LARGEST_SEARCHED or request.is_socket or request.method == "SEND":
            continue
        answer = repr(exchange.headers).encode() + read(exchange.body)
        if needle in answer and whole.search(answer) and needle not in request.url.encode() + request.body:
            return True
    return False
