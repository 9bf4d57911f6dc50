"""Whether a write's answer would show what an earlier write did, when this episode has left that one out."""

import html
import json
import re
from collections.abc import Iterator

from weblica.cache.shelf import Shelf
from weblica.cache.state import State
from weblica.core.exchange import Request
from weblica.snapshots.entries import Entry
from weblica.snapshots.roles import names_operation
from weblica.snapshots.rules import endpoint
from weblica.snapshots.values import LARGEST_SEARCHED

_CONTEXT_BYTES = 10


def shows_unmade_write(shelf: Shelf, state: State, entry: Entry) -> bool:
    """True if the answer holds text from such a write, in a place where the site had not shown it before."""
    exchange = entry.exchange
    missing = shelf.state_of(entry) - state.writes
    if not missing or exchange.request.method == "SEND" or not 0 < exchange.body.size <= LARGEST_SEARCHED:
        return False
    made = [e for e in shelf.in_visit(exchange.visit) if e.role == "write" and e.state < entry.state]
    skipped = [e for e in made if shelf.name_of(e) in missing]
    own = {text for e in (entry, *made) if e not in skipped for text in _texts(shelf, e.exchange.request)}
    for write in skipped:
        request = write.exchange.request
        if request.method not in ("POST", "GET") and endpoint(request) != endpoint(exchange.request):
            continue  # a saved layout or draft is full of words that any answer may hold
        places = {
            place for text in set(_texts(shelf, request)) - own for place in _places(text, shelf.body(exchange.body))
        }
        for earlier in (e.exchange for e in shelf.in_visit(exchange.visit)):
            if places and earlier.answered.order < write.exchange.asked.order and earlier.body.size <= LARGEST_SEARCHED:
                places = {place for place in places if place not in shelf.body(earlier.body)}
        if places:
            return True
    return False


def _texts(shelf: Shelf, request: Request) -> Iterator[str]:
    for name, value in shelf.signature(request).fixed:
        says_what = name.startswith(("form.", "json.", "query.")) and not name.endswith("=")
        if says_what and not names_operation(name) and len(value) >= 3 and re.search(r"[^\W\d]", value):
            yield value


def _places(text: str, body: bytes) -> Iterator[bytes]:
    """Each occurrence, with the bytes around it."""
    for spelled in {text, html.escape(text), json.dumps(text)[1:-1]}:
        for found in re.finditer(rb"(?<!\w)" + re.escape(spelled.encode("utf-8", "replace")) + rb"(?!\w)", body):
            yield body[max(0, found.start() - _CONTEXT_BYTES) : found.end() + _CONTEXT_BYTES]
