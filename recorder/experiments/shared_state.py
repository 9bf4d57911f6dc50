"""Notices that the visitors of one site see each other's work, from recordings that were made anyway."""

from functools import partial

from cachetools import LRUCache

from weblica.core.exchange import header
from weblica.core.urls import same_site
from weblica.http.roles import is_static
from weblica.recorder.lab.comparer import Answer, Comparer, answer_of
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.entries import START, visit_entries
from weblica.snapshots.format.spool import Spool

_KEPT_BYTES = 32 << 20
_LARGEST = 1 << 20


def shared_state_warning(url: str) -> str:
    return (
        f"One visitor has changed what the next sees, such as {url}, so replay may show the work of earlier visitors. "
        "Record with --app or --reset."
    )


class SharedStateWatch:
    """Compares each recording of one visit with those before it."""

    def __init__(self) -> None:
        self._comparer = Comparer()
        self._seen: LRUCache[tuple[str, ...], Answer] = LRUCache(_KEPT_BYTES, lambda answer: len(answer.body) + 1024)
        """By state and request, the first response."""
        self._written: set[str] = set()
        """The start pages of the visits that wrote."""

    def warning_for(self, spool: Spool) -> str | None:
        """A warning if, after another visitor has written, a read differs from theirs in the same state."""
        start, read = spool.manifest.start_url, partial(read_body, spool)
        entries, changes = visit_entries(
            [*spool.exchanges()], spool.rules, start, spool.manifest.started.timestamp(), read
        )
        states = [START, *(change.state for change in changes)]
        was_written = any(same_site(start, other) for other in self._written)
        self._written |= {start} if changes else set()
        own, differing = {}, []
        for entry in entries:
            exchange, request = entry.exchange, entry.exchange.request
            is_content = (
                exchange.status == 200 and not is_static(request, 200, exchange.headers) and not exchange.pieces
            )
            if entry.role == "read" and is_content and same_site(request.url, start) and exchange.body.size <= _LARGEST:
                place = states[entry.state], entry.key, header(request.headers, "referer")
                own[place] = answer = answer_of(exchange, read(exchange.body))
                if place in self._seen and not self._comparer.same(self._seen[place], answer):
                    differing.append(request.url)
        self._seen.update({place: answer for place, answer in own.items() if place not in self._seen})
        return shared_state_warning(differing[0]) if was_written and differing else None
