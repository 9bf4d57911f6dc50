"""What all the experiments of one recording share: the site, the findings so far, and the means to compare."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import TypeVar

from weblica.cache.guards.writes import ReadLog, may_be_probed
from weblica.core.exchange import Exchange, Request, header, media_type
from weblica.core.urls import is_at_origin, origin_of, same_site
from weblica.env.apps.commands import App
from weblica.http.charset import body_text
from weblica.http.fields import request_fields
from weblica.http.findings import Finding, Findings
from weblica.http.intent import has_secret
from weblica.http.roles import is_analytics, is_static
from weblica.http.rules import Rule, Rules
from weblica.recorder.job import RecordingJob
from weblica.recorder.lab.comparer import Answer, Comparer, answer_of
from weblica.recorder.lab.crawl_policy import CrawlPolicy
from weblica.recorder.lab.pages import Page, read_page
from weblica.recorder.site_client import LARGEST, SiteClient
from weblica.snapshots.format.contents import read_body

_LONG_ID = re.compile(r"(?=.*\d)([0-9a-fA-F-]{16,}|[A-Za-z0-9]{20,})")

_MESSAGE = re.compile(
    r"\b(e?mails?|messages?|msg|inbox|notifications?|conversations?|chats?|dms?)\b[^#]*[/=][\w-]*\d", re.IGNORECASE
)
_KEPT_SIGNATURES = 20_000

T = TypeVar("T")

ReadKey = tuple[str, str, str]
"""Equal for two reads of which either could be served for the other."""


class Lab:
    """The recording as experiments see it. With an `app`, they may write and start again from the seed state."""

    def __init__(self, job: RecordingJob, client: SiteClient, policy: CrawlPolicy, app: App | None) -> None:
        self.job = job
        self.client = client
        self.policy = policy
        self.app = app
        self.site = job.live.channel.start_url
        self.rules = job.spool.rules
        self.comparer = Comparer()
        self.comparer.histories = self.findings.histories
        self.read = lru_cache(maxsize=32)(partial(read_body, job.spool))
        self.assets: set[str] = set()
        """The addresses of the static files that have been recorded."""
        self.unrepeatable: set[Request] = set()
        """The flows' reads that the write guard would not let anybody else send."""
        self.wanted: set[str] = set()
        """The addresses that the flows have asked for."""
        self.tried_cookies: set[tuple[str, str]] = set()
        self.tried_searches: Counter[tuple[str, str]] = Counter()
        """By endpoint and field, how often its spellings were tried."""
        self._reading_visits: set[int] = set()
        job.discard(self._is_write_among_reads)
        self.suspects: dict[str, set[str]] = defaultdict(set)
        """By the address of a witness, the operations after which it has changed once."""
        self.orders = itertools.count()
        self._signature = lru_cache(maxsize=_KEPT_SIGNATURES)(self.rules.signature)
        self.key_version = 0
        """Rises whenever `key` may come out otherwise."""

    @property
    def findings(self) -> Findings:
        return self.rules.findings

    @property
    def history_cookies(self) -> list[str]:
        return [cookie.name for cookie in self.findings.cookies if cookie.does == "history"]

    def find(self, rules: Iterable[Rule] = (), **findings: Sequence[Finding]) -> None:
        """Adds findings, under the names of their lists, and rules to the recording."""
        before = self.rules
        self.rules = Rules([*rules, *before.all], self.findings + Findings.model_validate(findings))
        if self.rules.all != before.all or self.findings.referrers != before.findings.referrers:
            self._signature = lru_cache(maxsize=_KEPT_SIGNATURES)(self.rules.signature)
            self.key_version += 1
        self.comparer.histories = self.findings.histories
        self.job.spool.save_rules(self.rules)

    def key(self, request: Request) -> ReadKey:
        wanted = header(request.headers, "accept").partition(",")[0]
        return self._signature(request).key, wanted, self.findings.origin_that_shows(request)

    def may_repeat(self, request: Request) -> bool:
        """On somebody else's site, only what its very protocol makes a read."""
        is_own_app = self.app and is_at_origin(request.url, self.site)
        is_safe = request not in self.unrepeatable and self.rules.role(request) != "write"
        return is_safe and bool(is_own_app or may_be_probed(request, self.site))

    def opening_may_write(self, url: str) -> bool:
        """Whether it is known to. Where nothing can be undone, a message is left unopened too, to stay unread."""
        is_message = not self.app and url not in self.wanted and _MESSAGE.search(url.removeprefix(origin_of(url)))
        return bool(is_message) or self.rules.role(Request("GET", url)) == "write"

    def signs_in(self, write: Exchange) -> bool:
        """Whether it sends what a flow typed into a password field, whatever that field is called."""
        return any(value in self.job.typed_passwords for _, value in request_fields(write.request))

    def has_secret(self, write: Exchange) -> bool:
        return self.signs_in(write) or has_secret(write.request)

    def add_reading_visit(self, title: str, after: tuple[int, int] | None = None) -> int:
        """A visit that only reads. Whatever in it turns out to write is left out, or it would shift the rest's state."""
        visit = self.job.add_visit(title, after)
        self._reading_visits.add(visit)
        return visit

    def _is_write_among_reads(self, exchange: Exchange) -> bool:
        is_get = exchange.request.method == "GET"
        return is_get and exchange.visit in self._reading_visits and self.rules.role(exchange.request) == "write"

    def answer(self, exchange: Exchange) -> Answer:
        return answer_of(exchange, self.read(exchange.body))

    def same(self, one: Exchange, other: Exchange) -> bool:
        return self.comparer.same(self.answer(one), self.answer(other))

    def page(self, exchange: Exchange) -> Page | None:
        if exchange.status != 200 or media_type(exchange.headers) != "text/html" or exchange.body.size > LARGEST:
            return None
        return read_page(exchange.request.url, body_text(self.read(exchange.body), exchange.headers))

    def is_content(self, exchange: Exchange) -> bool:
        """Whether it is a whole response that may depend on the state: no asset, stream or analytics."""
        request = exchange.request
        is_stream = request.is_socket or bool(exchange.pieces) or media_type(exchange.headers) == "text/event-stream"
        is_whole = exchange.outcome == "complete" and exchange.body.size <= LARGEST
        is_asset = is_static(request, exchange.status, exchange.headers)
        return is_whole and not (
            is_stream or is_asset or request.method == "OPTIONS" or is_analytics(request, self.site)
        )

    def is_own(self, exchange: Exchange) -> bool:
        return self.is_content(exchange) and same_site(exchange.request.url, self.site)

    def drawn_values(self, read: Request) -> list[str]:
        """The values in a page's address that another instance of the app would not know, such as a revision's time."""
        if not self.app or not read.is_navigation:
            return []
        values = (value for name, value in request_fields(read) if not name.startswith("header."))
        return [value for value in values if self.comparer.is_recent(value) or _LONG_ID.fullmatch(value)]

    def note_assets(self, exchanges: Iterable[Exchange]) -> None:
        self.assets.update(e.request.url for e in exchanges if e.status == 200 and is_static(e.request, 200, e.headers))

    def store(self, visit: int, exchanges: Sequence[Exchange]) -> None:
        """Adds exchanges to a visit, but for the assets that are recorded already."""
        for exchange in exchanges:
            if exchange.request.url not in self.assets or not is_static(exchange.request, 200, exchange.headers):
                self.job.spool.add(stored := replace(exchange, visit=visit))
                if exchange.request not in self.unrepeatable:
                    ReadLog(self.job.spool.folder).add(stored)
        self.note_assets(exchanges)


def spread(items: Sequence[T], count: int) -> list[T]:
    """Up to `count` of the items, evenly spaced, with the first and the last among them."""
    if len(items) <= count:
        return list(items)
    return [items[round(place * (len(items) - 1) / (count - 1))] for place in range(count)]
