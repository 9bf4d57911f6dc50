"""Notices, while a site is being recorded, the values in a request that its page may have made up."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache, partial

from weblica.core.actions import Action, Goto
from weblica.core.exchange import Body, Exchange, cookies, media_type
from weblica.env.session import Session
from weblica.http.fields import general_name, request_fields
from weblica.http.roles import is_analytics, is_static
from weblica.http.rules import endpoint
from weblica.http.spellings import to_bytes
from weblica.http.value_encodings import UUID, is_binary
from weblica.http.values import FAR_S, LARGEST_SEARCHED, as_time, looks_random, was_sent
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.spool import Spool

_DAY_S = 86_400
_SHORTEST = 3
_MOST_SEARCHED = 40
_MOST_SOCKET_STEPS = 8


def carries_made_up(
    exchange: Exchange, visit: Sequence[Exchange], typed: Collection[str], read: Callable[[Body], bytes]
) -> bool:
    """Whether an exchange's request holds anything that was neither typed nor given by the site."""
    if any(piece.from_page for piece in exchange.pieces):
        return True
    request = exchange.request
    values = {value for name, value in request_fields(request) if not name.endswith("=")}
    values |= set(cookies(request.headers).values())
    earlier = [other for other in visit if other.answered.order < exchange.asked.order and _is_text(other)]
    return any(
        len(value) >= _SHORTEST and value not in typed and not was_sent(value, earlier, read) for value in values
    )


class GeneratedValueWatcher:
    """Follows a visit that has no flow, and tells which of its actions rules must be learned from."""

    def __init__(self, spool: Spool, session: Session) -> None:
        self._session = session
        self._rules = spool.rules
        self._read = lru_cache(maxsize=_MOST_SEARCHED)(partial(read_body, spool))
        self._recent: deque[Exchange] = deque(maxlen=_MOST_SEARCHED)
        self._seen: set[tuple[str, str]] = set()
        self._given: set[str] = set()
        self._messages = session.socket_message_count
        self._socket_steps = 0

    def has_new(self, exchanges: Iterable[Exchange], actions: Iterable[Action]) -> bool:
        """Whether these actions sent something like a stamp or an id in a field that had none before."""
        opened = {action.url for action in actions if isinstance(action, Goto)}
        known = len(self._seen)
        for exchange in sorted(exchanges, key=lambda exchange: exchange.asked.order):
            if exchange.request.url not in opened:
                self._seen.update((endpoint(exchange.request), name) for name in self._stamped_fields(exchange))
            if _is_text(exchange):
                self._recent.appendleft(exchange)
        return self._used_socket() or len(self._seen) > known

    def _used_socket(self) -> bool:
        """Whether this is one of the first steps to send on a socket, whose messages are stored only when it closes."""
        if self._messages == self._session.socket_message_count:
            return False
        self._messages = self._session.socket_message_count
        self._socket_steps += 1
        return self._socket_steps <= _MOST_SOCKET_STEPS

    def _stamped_fields(self, exchange: Exchange) -> list[str]:
        request = exchange.request
        if is_analytics(request, self._session.config.channel.start_url) or exchange.status >= 400:
            return []
        is_linked = request.is_navigation or is_static(request, exchange.status, exchange.headers)
        may_be_stamp = self._is_stamp_in_link if is_linked else self._is_stamp_in_call
        fields = self._rules.signature(request).fixed
        return [general_name(name) for name, value in fields if may_be_stamp(name, value)]

    def _is_stamp_in_call(self, name: str, value: str) -> bool:
        if self._is_near_clock(value, FAR_S):
            return True
        if name.startswith("path."):
            return looks_random(value) and bool(re.search(r"\d", value))
        return is_binary(value) or any(looks_random(word) or re.fullmatch(r"\d{4,}", word) for word in value.split())

    def _is_stamp_in_link(self, name: str, value: str) -> bool:
        """A stricter test for the addresses of pages and assets, which are full of the site's own ids."""
        if self._is_near_clock(value, _DAY_S):
            return True
        drawn = re.search(UUID, value) if name.startswith("path.") else looks_random(value)
        return bool(drawn) and not self._was_given(value)

    def _is_near_clock(self, value: str, seconds: float) -> bool:
        return abs((as_time(value) or 0) - self._session.config.channel.clock) < seconds

    def _was_given(self, value: str) -> bool:
        if value not in self._given:
            longest = to_bytes(max(re.findall(r"[\w-]+", value), key=len, default=value))  # the rest may be escaped
            if any(longest in self._read(e.body) or longest in repr(e.headers).encode() for e in self._recent):
                self._given.add(value)
        return value in self._given


def _is_text(exchange: Exchange) -> bool:
    is_media = media_type(exchange.headers).startswith(("image/", "video/", "audio/", "font/"))
    return not is_media and exchange.body.size <= LARGEST_SEARCHED
