"""Serves a `Range` request from whichever parts of the file were recorded."""

import re
from dataclasses import dataclass

from weblica.core.exchange import Body, Exchange, Headers, Request, header, without


@dataclass(frozen=True, slots=True)
class Span:
    """A slice of a stored body."""

    body: Body
    offset: int
    size: int


def range_response(
    request: Request, chosen: Exchange, others: list[Exchange]
) -> tuple[int, Headers, list[Span]] | None:
    """The status, headers and bytes to send, or None if the recording has a gap there."""
    if chosen.outcome == "cut" and chosen.note and not chosen.body.size:  # an archive that did not save the body
        return None
    asked = re.fullmatch(r"bytes=(\d{1,18})?-(\d{1,18})?", header(request.headers, "range").strip())
    asked = asked if asked and asked.groups() != (None, None) else None
    whole = chosen.status == 200 and not _is_cut_short(chosen)
    same_range = header(chosen.request.headers, "range") == header(request.headers, "range")
    as_recorded = chosen.status, chosen.headers, [Span(chosen.body, 0, chosen.body.size)]
    if chosen.status not in (200, 206) or request.method != "GET" or (whole and (same_range or not asked)):
        return as_recorded
    if not (place := place_of(chosen)):
        return as_recorded if same_range and chosen.status == 206 else None
    total = place[1]
    headers = without(chosen.headers, "content-range", "content-length")
    first, end = 0, total
    if asked:
        first = int(asked[1]) if asked[1] else max(0, total - int(asked[2]))
        end = min(total, int(asked[2]) + 1) if asked[1] and asked[2] else total
        if first >= end:
            return 416, (*headers, ("Content-Range", f"bytes */{total}")), []
    same_file = [e for e in others if header(e.headers, "etag") == header(chosen.headers, "etag")]
    spans = _cover([chosen] if whole else same_file, total, first, end)
    reached = first + sum(span.size for span in spans)
    open_ended = asked and asked[1] and not asked[2]  # the client takes what it gets, and asks for the rest
    if reached < end and not (open_ended and spans):
        return None
    if not asked:
        return 200, headers, spans
    return 206, (*headers, ("Content-Range", f"bytes {first}-{reached - 1}/{total}")), spans


def _is_cut_short(exchange: Exchange) -> bool:
    """Whether the body stopped before its end. A stream has no end to fall short of."""
    all_came = header(exchange.headers, "content-length") == str(exchange.body.size)
    return exchange.outcome == "cut" and not exchange.pieces and not all_came


def place_of(exchange: Exchange) -> tuple[int, int] | None:
    """Where this response's bytes start in the file, and the file's size."""
    if exchange.status == 200:
        length = header(exchange.headers, "content-length")
        if _is_cut_short(exchange):
            return (0, int(length)) if length.isdecimal() else None
        return 0, exchange.body.size
    found = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", header(exchange.headers, "content-range").strip())
    return (int(found[1]), int(found[2])) if found and exchange.status == 206 else None


def _cover(exchanges: list[Exchange], total: int, first: int, end: int) -> list[Span]:
    """The recorded spans that run on from byte `first` without a gap, up to `end` at most."""
    parts = [(place[0], e.body) for e in exchanges if (place := place_of(e)) and place[1] == total]
    spans = []
    for start, body in sorted(parts, key=lambda part: (part[0], -part[1].size)):
        if start <= first < min(end, start + body.size):
            spans.append(Span(body, first - start, min(end, start + body.size) - first))
            first += spans[-1].size
    return spans
