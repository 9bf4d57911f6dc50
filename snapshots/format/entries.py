"""Turns one visit's exchanges into entries: requests that can be looked up, each under the writes made before it."""

import bisect
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from weblica.core.exchange import Body, Exchange, Moment, Piece, Request
from weblica.http.fields import request_fields
from weblica.http.roles import SAFE_METHODS, guess_role, is_keepalive
from weblica.http.rules import Role, Rules, Signature
from weblica.http.values import as_time, looks_random
from weblica.snapshots.format import limits

REPLY_WINDOW_MS = 1000
"""A server's message this soon after the page's is taken for its reply."""
_DIGEST = re.compile(r"[0-9a-f]{64}")
_METHOD = re.compile(r"[!-~]{1,100}")
_LONGEST_MS = 100 * 365 * 86_400_000


@dataclass(frozen=True, slots=True)
class Delivery:
    """A slice of the body, due `delay` ms after the later of its request and the last write of its state."""

    offset: int
    size: int
    kind: str
    state: int
    delay: int


@dataclass(frozen=True, slots=True)
class Entry:
    exchange: Exchange
    """For a socket message, one made up for it: its `request` is the message and its body is the whole socket's."""
    key: str
    role: Role
    state: int
    """How many of its visit's writes came before its answer."""
    since: int
    """Page time from the last of those writes, or from the start, to the request."""
    delay: int = 0
    deliveries: tuple[Delivery, ...] = ()
    id: int = 0


@dataclass
class _Ask:
    exchange: Exchange
    signature: Signature
    role: Role = "read"
    replies: list[tuple[int, Piece]] = field(default_factory=list)


def write_name(signature: Signature, now: float) -> str:
    """What a write adds to the state. Two that differ only in a meaningful time are different writes."""
    times = [(as_time(field.value) or 0) - now for field in signature.loose if field.treat == "time"]
    return signature.key + "".join(f"@{round(offset / 60)}" for offset in times)


def visit_entries(
    exchanges: Sequence[Exchange], rules: Rules, start_url: str, started: float, read: Callable[[Body], bytes]
) -> tuple[list[Entry], list[str]]:
    """The entries of one visit, and the names of its writes in order."""
    asks = [ask for exchange in exchanges for ask in _asks(exchange, rules, read)]
    asks.sort(key=lambda ask: ask.exchange.asked.order)
    _assign_roles(asks, rules, start_url)
    writes = [ask for ask in asks if ask.role == "write"]
    orders = [ask.exchange.asked.order for ask in writes]

    def state_at(moment: Moment, by_http: bool = False) -> tuple[int, int]:
        count = bisect.bisect_left(orders, moment.order)
        while by_http and count and _races(writes[count - 1].exchange, moment):
            count -= 1
        return count, writes[count - 1].exchange.asked.ms if count else 0

    entries = []
    for ask in asks:
        asked = ask.exchange.asked
        deliveries = []
        for offset, piece in ask.replies:
            state, began = state_at(piece.moment)
            deliveries.append(Delivery(offset, piece.size, piece.kind, state, piece.moment.ms - max(began, asked.ms)))
        request = ask.exchange.request
        by_http = ask.role != "write" and request.method != "SEND"
        state, began = state_at(asked if ask.role == "write" or request.is_socket else ask.exchange.answered, by_http)
        delay = max(0, ask.exchange.answered.ms - max(began, asked.ms))
        since = max(0, asked.ms - began)
        entries.append(Entry(ask.exchange, ask.signature.key, ask.role, state, since, delay, tuple(deliveries)))
    return entries, _write_names(writes, started)


def _write_names(writes: list[_Ask], started: float) -> list[str]:
    """A write that names an item by an id which the page made up carries, after `#`, the write that made the item."""
    names: list[str] = []
    makers: dict[str, str] = {}
    for ask in writes:
        signature, request = ask.signature, ask.exchange.request
        name = write_name(signature, started + ask.exchange.asked.ms / 1000)
        if request.method != "SEND":
            name += "".join(f"#{makers[value]}" for _, value in request_fields(request) if value in makers)
            for value in (loose.value for loose in signature.loose if loose.is_item_id):
                makers.setdefault(value, f"{name[:12]}.{names.count(name)}")
        names.append(name)
    return names


def _races(write: Exchange, moment: Moment) -> bool:
    """A socket message of this very instant. On replay it counts only from the next."""
    return write.request.method == "SEND" and write.asked.ms == moment.ms


def _assign_roles(asks: list[_Ask], rules: Rules, start_url: str) -> None:
    for ask in asks:
        exchange = ask.exchange
        request = exchange.request
        ask.role = rules.role(request) or guess_role(request, start_url, acting=exchange.asked.acting, answer=exchange)
    # What the page also sends unprompted is a poll, even when it happens to follow a click.
    unprompted = Counter(ask.signature.key for ask in asks if not ask.exchange.asked.acting)
    for ask in asks:
        request = ask.exchange.request
        if ask.role != "write" or rules.role(request):
            continue
        polled = unprompted[ask.signature.key] and guess_role(request, start_url, acting=False) == "read"
        refused = (
            ask.exchange.outcome == "failed" or 400 <= ask.exchange.status < 500 or ask.exchange.status in (502, 503)
        )
        if refused or (polled and request.method not in SAFE_METHODS):
            ask.role = "read"


def _asks(exchange: Exchange, rules: Rules, read: Callable[[Body], bytes]) -> Iterator[_Ask]:
    """The exchange itself, then each message that the page sent on it, with the server's shared out among them."""
    opening = _Ask(exchange, rules.signature(exchange.request))
    yield opening
    content = read(exchange.body) if any(piece.from_page for piece in exchange.pieces) else b""
    by_id: dict[str, _Ask] = {}
    recent, offset = [opening], 0
    for piece in exchange.pieces:
        message = Request("SEND", exchange.request.url, (), content[offset : offset + piece.size])
        if piece.from_page:
            sent = Exchange(message, 101, (), exchange.body, exchange.visit, piece.moment, piece.moment)
            recent = [*recent[-8:], _Ask(sent, rules.signature(message))]
            by_id |= {name: recent[-1] for name in _ids(message) if name not in by_id}
            yield recent[-1]
        else:
            named = [by_id[name] for name in _ids(message) if name in by_id] if by_id else []
            (_cause(message, piece, named, recent) or opening).replies.append((offset, piece))
        offset += piece.size


def _ids(message: Request) -> Iterator[str]:
    for name, value in request_fields(message):
        if value and (name in ("packet.id", "json.id")):
            yield f"{name}={value}"
        elif not name.startswith(("path.", "query")) and len(value) >= 8 and looks_random(value):
            yield value


def _cause(message: Request, piece: Piece, named: list[_Ask], recent: list[_Ask]) -> _Ask | None:
    """The page's newest message whose id this one repeats, or else the one just before it. Pongs go with pings."""
    if named:
        return max(named, key=lambda ask: ask.exchange.asked.order)
    for ask in reversed(recent):
        soon = piece.moment.ms - ask.exchange.asked.ms <= REPLY_WINDOW_MS
        if is_keepalive(ask.exchange.request):
            if soon and is_keepalive(message) and not ask.replies and message.body != b"2":
                return ask
        elif not is_keepalive(message):
            return ask if soon and piece.kind != "close" else None
    return None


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
