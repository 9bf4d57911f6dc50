"""Turns one visit's exchanges into index entries: requests that can be looked up, each with its state."""

import bisect
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from urllib.parse import urlsplit

from weblica.core.exchange import Body, Exchange, Moment, Piece, Request, cookies, emptied_cookies, set_cookies
from weblica.http.fields import request_fields
from weblica.http.findings import Operation
from weblica.http.kinds import kind_of, operation_of
from weblica.http.roles import SAFE_METHODS, guess_role, is_keepalive, is_static
from weblica.http.rules import Role, Rules, Signature, endpoint
from weblica.http.values import as_time, looks_random
from weblica.snapshots.format import limits

START = ""
"""The name of the state before any write."""
REPLY_WINDOW_MS = 1000
"""A server's message this soon after the page's is taken for its reply."""
_SHOWN = "shown"
_USES_MADE_UP_ID = "#"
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
    """A recorded request as the matcher sees it: its key, role and state, and the timing of its response."""

    exchange: Exchange
    """A socket message gets a synthetic one, whose `request` is the message and whose body is the whole socket's."""
    key: str
    role: Role
    state: int
    """How many changes of state came before its response, with those that its visit began after."""
    since: int
    """Page time from the last of those writes, or from the start, to the request."""
    delay: int = 0
    deliveries: tuple[Delivery, ...] = ()
    id: int = 0
    shows_message: bool = False
    """Whether this read used up a message that a write had left."""

    @property
    def changes_state(self) -> bool:
        return self.role == "write" or self.shows_message

    @property
    def fits_any_state(self) -> bool:
        exchange = self.exchange
        is_asset = self.role == "read" and is_static(exchange.request, exchange.status, exchange.headers)
        return is_asset or self.role == "beacon"


@dataclass(frozen=True, slots=True)
class Change:
    """A write, or a read that used up a message."""

    state: str
    """The name of the state that it led to, which is a hash of all the changes so far."""
    step: int
    message: Operation | None = None
    """The finding for a message that is still to be shown."""
    item_ids: tuple[str, ...] = ()
    """The ids that the page made up and sent with it."""
    cookies: tuple[str, ...] = ()
    """The names of the cookies that it set."""


@dataclass
class _Sent:
    """A request or a socket message that the page sent, with the pieces that came in response."""

    exchange: Exchange
    signature: Signature
    role: Role = "read"
    replies: list[tuple[int, Piece]] = field(default_factory=list)


def write_name(signature: Signature, now: float) -> str:
    """What tells a write from others. Two that differ only in a meaningful time are different writes."""
    times = [(as_time(field.value) or 0) - now for field in signature.volatile if field.treat == "time"]
    return signature.key + "".join(f"@{round(offset / 60)}" for offset in times)


def visit_entries(
    exchanges: Sequence[Exchange],
    rules: Rules,
    start_url: str,
    started: float,
    read: Callable[[Body], bytes],
    earlier: Sequence[Change] = (),
) -> tuple[list[Entry], list[Change]]:
    """The entries of one visit, and its changes of state in order. It begins after the `earlier` ones."""
    all_sent = [sent for exchange in exchanges for sent in _sent_on(exchange, rules, read)]
    all_sent.sort(key=lambda sent: sent.exchange.asked.order)
    _assign_roles(all_sent, rules, start_url)
    changes = list(_changes(all_sent, rules, started, earlier))
    writes = [sent for sent, _ in changes]
    shows_message = {id(sent) for sent in writes if sent.role != "write"}
    orders = [sent.exchange.asked.order for sent in writes]

    def state_at(moment: Moment, by_http: bool = False) -> tuple[int, int]:
        """How many writes came before this moment, and the page time of the last."""
        count = bisect.bisect_left(orders, moment.order)
        while by_http and count and _races(writes[count - 1].exchange, moment):
            count -= 1
        return len(earlier) + count, writes[count - 1].exchange.asked.ms if count else 0

    entries = []
    for sent in all_sent:
        asked = sent.exchange.asked
        deliveries = []
        for offset, piece in sent.replies:
            state, began = state_at(piece.moment)
            deliveries.append(Delivery(offset, piece.size, piece.kind, state, piece.moment.ms - max(began, asked.ms)))
        request = sent.exchange.request
        is_change = sent.role == "write" or id(sent) in shows_message
        by_http = not is_change and request.method != "SEND"
        state, began = state_at(asked if is_change or request.is_socket else sent.exchange.answered, by_http)
        delay = max(0, sent.exchange.answered.ms - max(began, asked.ms))
        since = max(0, asked.ms - began)
        timing = since, delay, tuple(deliveries)
        shows = id(sent) in shows_message
        entries.append(Entry(sent.exchange, sent.signature.key, sent.role, state, *timing, shows_message=shows))
    return entries, [*earlier, *(change for _, change in changes)]


def _changes(
    all_sent: list[_Sent], rules: Rules, started: float, earlier: Sequence[Change]
) -> Iterator[tuple[_Sent, Change]]:
    """The writes, and the reads that use up their messages."""
    messages = {found.name: found for found in rules.findings.operations if found.does == "message"}
    last = earlier[-1] if earlier else Change(START, 0)
    creators = {item_id: change.state for change in reversed(earlier) for item_id in change.item_ids}
    written = {name for change in earlier for name in change.cookies}
    for sent in all_sent:
        exchange, request = sent.exchange, sent.exchange.request
        if sent.role == "write":
            name = write_name(sent.signature, started + exchange.asked.ms / 1000)
            if request.method != "SEND":
                name += "".join(f"#{creators[value]}" for _, value in request_fields(request) if value in creators)
            state = _hash(last.state, name) + (_USES_MADE_UP_ID if "#" in name else "")
            item_ids = tuple(loose.value for loose in sent.signature.volatile if loose.is_item_id)
            for item_id in item_ids:
                creators.setdefault(item_id, state)
            message = messages.get(operation_of(request)) if messages else None
            last = Change(
                state, exchange.asked.step, message or last.message, item_ids, (*set_cookies(exchange.headers),)
            )
            written.update(last.cookies)
            yield sent, last
        elif sent.role == "read" and (_shows(exchange, last.message) or _takes_back(exchange, written)):
            last = Change(_hash(last.state, _SHOWN), exchange.asked.step)
            yield sent, last


def uses_made_up_id(state: str) -> bool:
    """Whether the write that led to this state names an item by an id that the page had made up."""
    return state.endswith(_USES_MADE_UP_ID)


def count_writes(states: Sequence[str]) -> int:
    """How many writes led through these states. The other changes are reads that used up a message."""
    return sum(after != _hash(before, _SHOWN) for before, after in pairwise(states))


def _hash(state: str, change: str) -> str:
    return hashlib.sha256(f"{state} {change}".encode()).hexdigest()[:32]


def _shows(exchange: Exchange, message: Operation | None) -> bool:
    if not message or exchange.status != 200:
        return False
    return kind_of(exchange.request) in message.shown_by if message.shown_by else exchange.request.is_navigation


def _takes_back(exchange: Exchange, written: set[str]) -> bool:
    """Whether a page empties a cookie that a write had set. So a message shows even where nothing was tested."""
    if not written or not exchange.request.is_navigation or exchange.status != 200:
        return False
    sent = cookies(exchange.request.headers)
    return any(name in written and sent.get(name) for name in emptied_cookies(exchange.headers))


def _races(write: Exchange, moment: Moment) -> bool:
    """Whether the write is a socket message of this same instant. On replay it counts only from the next one."""
    return write.request.method == "SEND" and write.asked.ms == moment.ms


def _assign_roles(all_sent: list[_Sent], rules: Rules, start_url: str) -> None:
    for sent in all_sent:
        exchange = sent.exchange
        request = exchange.request
        sent.role = rules.role(request) or guess_role(
            request, start_url, acting=exchange.asked.acting, exchange=exchange
        )
    # What the page also sends unprompted is a poll, even when it happens to follow a click.
    unprompted = Counter(sent.signature.key for sent in all_sent if not sent.exchange.asked.acting)
    for sent in all_sent:
        request = sent.exchange.request
        if sent.role != "write" or rules.role(request):
            continue
        polled = unprompted[sent.signature.key] and guess_role(request, start_url, acting=False) == "read"
        refused = (
            sent.exchange.outcome == "failed" or 400 <= sent.exchange.status < 500 or sent.exchange.status in (502, 503)
        )
        if refused or (polled and request.method not in SAFE_METHODS):
            sent.role = "read"
    for sent in _repeated_autosaves(all_sent):
        sent.role = rules.role(sent.exchange.request) or "read"


def saves_silently(exchange: Exchange) -> bool:
    """Whether it is a PUT that the site took without a word."""
    return exchange.request.method == "PUT" and exchange.status in (200, 204) and not exchange.body.size


def _repeated_autosaves(all_sent: list[_Sent]) -> Iterator[_Sent]:
    """The PUTs that only repeat the one before, at an address where the page also saves unprompted."""
    latest: dict[str, str] = {}
    for sent in all_sent:
        address = endpoint(sent.exchange.request)
        if saves_silently(sent.exchange) and (sent.role == "read" or address in latest):
            if latest.get(address) == sent.signature.key:
                yield sent
            latest[address] = sent.signature.key


def _sent_on(exchange: Exchange, rules: Rules, read: Callable[[Body], bytes]) -> Iterator[_Sent]:
    """The exchange itself, then each message that the page sent on it. Each gets the server's replies to it."""
    opening = _Sent(exchange, rules.signature(exchange.request))
    yield opening
    content = read(exchange.body) if any(piece.from_page for piece in exchange.pieces) else b""
    by_id: dict[str, _Sent] = {}
    recent = [opening]
    offset = 0
    for piece in exchange.pieces:
        message = Request("SEND", exchange.request.url, (), content[offset : offset + piece.size])
        if piece.from_page:
            synthetic = Exchange(message, 101, (), exchange.body, exchange.visit, piece.moment, piece.moment)
            recent = [*recent[-8:], _Sent(synthetic, rules.signature(message))]
            by_id |= {name: recent[-1] for name in _ids(message) if name not in by_id}
            yield recent[-1]
        else:
            named = [by_id[name] for name in _ids(message) if name in by_id] if by_id else []
            (_cause(message, piece, named, recent) or opening).replies.append((offset, piece))
        offset += piece.size


def _ids(message: Request) -> Iterator[str]:
    """The values in a socket message by which a reply may refer to it."""
    for name, value in request_fields(message):
        if value and (name in ("packet.id", "json.id")):
            yield f"{name}={value}"
        elif not name.startswith(("path.", "query")) and len(value) >= 8 and looks_random(value):
            yield value


def _cause(message: Request, piece: Piece, named: list[_Sent], recent: list[_Sent]) -> _Sent | None:
    """The message that this one replies to: the newest whose id it repeats, or else the one just before it.

    A pong goes with its ping.
    """
    if named:
        return max(named, key=lambda sent: sent.exchange.asked.order)
    for sent in reversed(recent):
        soon = piece.moment.ms - sent.exchange.asked.ms <= REPLY_WINDOW_MS
        if is_keepalive(sent.exchange.request):
            if soon and is_keepalive(message) and not sent.replies and message.body != b"2":
                return sent
        elif not is_keepalive(message):
            return sent if soon and piece.kind != "close" else None
    return None


def is_plausible(entry: Entry) -> bool:
    """Whether a recording could hold this entry. A forged one might otherwise make its readers fail."""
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
        and 0 <= size <= limits.MAX_UNPACKED_BYTES
        and bool(_DIGEST.fullmatch(exchange.body.digest))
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


def _is_moment(moment: Moment) -> bool:
    return abs(moment.ms) <= _LONGEST_MS and abs(moment.step) < 1 << 62
