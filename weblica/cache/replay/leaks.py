"""Detects a recorded response that would show something which its visit had done and this episode has not."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from urllib.parse import unquote

from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.cache.replay.state import State
from weblica.cache.replay.variants import cookie_differences
from weblica.core.exchange import Exchange, Request, cookies
from weblica.http.intent import names_operation
from weblica.http.roles import is_static
from weblica.http.rules import endpoint
from weblica.http.spellings import pick
from weblica.http.values import LARGEST_SEARCHED
from weblica.snapshots.format.entries import Entry

_SPELLINGS = pick("plain", "html", "json_ascii")
_CONTEXT_BYTES = 10
_MOST_COMPARED = 300
_LISTED = re.compile(r'[,|+"\[\] ]')
_SWITCHES = ("true", "false", "yes", "off", "all", "none", "null", "accept", "accepted", "allow", "deny", "seen")


def shows_unmade_write(cache: SnapshotCache, state: State, entry: Entry) -> bool:
    """Whether the response holds text from a write that the episode skipped, in a place that did not show it before."""
    exchange = entry.exchange
    missing = cache.state_of(entry) - state.writes
    if not missing or exchange.request.method == "SEND" or not 0 < exchange.body.size <= LARGEST_SEARCHED:
        return False
    made = [e for e in cache.in_visit(exchange.visit) if e.role == "write" and e.state < entry.state]
    skipped = [e for e in made if cache.name_of(e) in missing]
    own = {text for e in (entry, *made) if e not in skipped for text in _texts(cache, e.exchange.request)}
    for write in skipped:
        request = write.exchange.request
        if request.method not in ("POST", "GET") and endpoint(request) != endpoint(exchange.request):
            continue  # a saved layout or draft is full of words that any response may hold
        before = [e for e in _exchanges(cache, entry) if e.answered.order < write.exchange.asked.order]
        if _is_news(cache, set(_texts(cache, request)) - own, exchange, before):
            return True
    return False


def shows_other_choice(cache: SnapshotCache, request: Request, entry: Entry) -> bool:
    """Whether the response repeats a word from a cookie that this request lacks, as with a cart kept in a cookie."""
    exchange = entry.exchange
    if exchange.body.size > LARGEST_SEARCHED or request.is_socket or is_static(request, 200, exchange.headers):
        return False
    for choice in cookie_differences(request, exchange):
        theirs, mine = (set(_LISTED.split(unquote(value or ""))) for value in (choice["recorded"], choice["asked"]))
        texts = {word for word in theirs - mine if word.isalpha() and len(word) >= 3 and word.lower() not in _SWITCHES}
        name = choice["field"].removeprefix("cookie.")
        unchosen = (e for e in _exchanges(cache, entry) if cookies(e.request.headers).get(name) != choice["recorded"])
        if texts and _is_news(cache, texts, exchange, unchosen):
            return True
    return False


def _is_news(cache: SnapshotCache, texts: set[str], exchange: Exchange, others: Iterable[Exchange]) -> bool:
    """Whether the response holds one of these texts in a context in which none of the other responses does."""
    places = {place for text in texts for place in _places(text, cache.body(exchange.body))}
    for other in islice(others, _MOST_COMPARED) if places else ():
        if other.body.size <= LARGEST_SEARCHED:
            places = {place for place in places if place not in cache.body(other.body)}
    return bool(places)


def _exchanges(cache: SnapshotCache, entry: Entry) -> Iterator[Exchange]:
    yield from (other.exchange for other in cache.in_visit(entry.exchange.visit))


def _texts(cache: SnapshotCache, request: Request) -> Iterator[str]:
    """The values of a request that a response could show back."""
    for name, value in cache.signature(request).fixed:
        says_what = name.startswith(("form.", "json.", "query.")) and not name.endswith("=")
        if says_what and not names_operation(name) and len(value) >= 2 and re.search(r"[^\W\d]", value):
            yield value


def _places(text: str, body: bytes) -> Iterator[bytes]:
    """Each occurrence of the text in the body, with the bytes around it."""
    for spelled in {spell(text) for spell in _SPELLINGS}:
        for found in re.finditer(rb"(?<!\w)" + re.escape(spelled.encode("utf-8", "replace")) + rb"(?!\w)", body):
            yield body[max(0, found.start() - _CONTEXT_BYTES) : found.end() + _CONTEXT_BYTES]
