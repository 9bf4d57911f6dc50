"""Tells an entry that a recording could hold from one that would only make its readers fail."""

import re
from urllib.parse import urlsplit

from weblica.core.exchange import Body, Moment
from weblica.snapshots.format import limits
from weblica.snapshots.format.entries import Entry

_DIGEST = re.compile(r"[0-9a-f]{64}")
_METHOD = re.compile(r"[!-~]{1,100}")
_LONGEST_MS = 100 * 365 * 86_400_000


def is_plausible(entry: Entry) -> bool:
    exchange, request = entry.exchange, entry.exchange.request
    size, pieces = exchange.body.size, exchange.pieces
    texts = "".join([name + value for name, value in request.headers + exchange.headers])
    return (
        _is_address(request.url)
        and bool(_METHOD.fullmatch(request.method))
        and (texts.isascii() or max(texts) <= "\xff")
        and 0 <= exchange.status <= 999
        and 0 <= exchange.visit <= limits.MAX_ENTRIES
        and 0 <= entry.state <= limits.MAX_ENTRIES
        and _is_body(exchange.body)
        and _is_moment(exchange.asked)
        and _is_moment(exchange.answered)
        and abs(entry.since) + abs(entry.delay) <= 4 * _LONGEST_MS
        and all(piece.size >= 0 and _is_moment(piece.moment) for piece in pieces)
        and sum(piece.size for piece in pieces) <= size
        and (size <= limits.MAX_SOCKET_BYTES or not any(piece.kind != "chunk" or piece.from_page for piece in pieces))
        and all(0 <= part.offset <= part.offset + part.size <= size for part in entry.deliveries)
    )


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.scheme) and (parts.port or 0) >= 0
    except ValueError:
        return False


def _is_body(body: Body) -> bool:
    return 0 <= body.size <= limits.MAX_UNPACKED_BYTES and bool(_DIGEST.fullmatch(body.digest))


def _is_moment(moment: Moment) -> bool:
    return abs(moment.ms) <= _LONGEST_MS and abs(moment.step) < 1 << 62
