"""Decides how much of an episode on the app may serve episodes that took other actions.

No experiments are made on such a visit. So it is shared only up to the first step about which there is a doubt.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from urllib.parse import parse_qs, urlsplit

from weblica.core.actions import Goto
from weblica.core.errors import EnvError
from weblica.core.exchange import Exchange, Request
from weblica.env.apps.screens import MaskedScreen, masked_screen
from weblica.env.session import Session, StepResult
from weblica.http.findings import History
from weblica.http.kinds import template_of
from weblica.http.roles import SAFE_METHODS, is_analytics, is_static, last_push
from weblica.snapshots.compare.visible import masked_words
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool

MOST_WITNESSES = 3

_ASKS_FOR_PASSWORD = "() => [...document.querySelectorAll('input[type=password]')].some(each => each.checkVisibility())"


class KnownPages:
    """What a snapshot knows about its site's pages."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.harmless: set[str] = set()
        """The kinds of read that were recorded, or that were seen to change nothing."""
        pages: dict[str, None] = {}
        for entry in snapshot.index.entries():
            exchange, grown = entry.exchange, snapshot.manifest.grown_of(entry.exchange.visit)
            if exchange.request.method == "GET" and (not grown or grown.shares(exchange.asked.step)):
                self.harmless.add(_kind(exchange.request))
            is_page = exchange.request.is_navigation and exchange.status == 200 and not entry.changes_state
            if is_page and exchange.request.method == "GET" and snapshot.manifest.has_flow(exchange.visit):
                pages[exchange.request.url] = None
        self.witnesses = [url for url in pages if masked_words(url) == (url,)][:MOST_WITNESSES]
        """The flows' first pages, but for those whose addresses only the recorded instance knew."""


class Sharing:
    """Goes along with one episode on the app.

    Opening a page may change the site, as opening a mail does. So a new kind of page is in doubt until witnesses have
    cleared it: the page before it and some recorded ones, which are opened again when the episode has ended.
    """

    def __init__(self, known: KnownPages, histories: Sequence[History]) -> None:
        self._known = known
        self._histories = histories
        self.passwords: set[str] = set()
        """All that were typed."""
        self.sent_passwords: set[str] = set()
        self.was_refused = False
        """Whether the page asked for a password again once it had sent one."""
        self._unsent: set[str] = set()
        self._second_password: int | None = None
        """The step in which it was typed. Replay cannot tell which of several belongs in which field."""
        self._step = 0
        self._page: object = None
        self._new_kinds: set[str] = set()
        self._first_new: int | None = None
        """The step in which the first of those was read."""
        self._page_before: tuple[str, MaskedScreen] | None = None
        self._has_changed = False

    async def watch(
        self, session: Session, step: int, result: StepResult, exchanges: list[Exchange], typed: list[str]
    ) -> None:
        """Call this after each action, with what it exchanged and the passwords that it typed."""
        self._step = step
        exchanges = [each for each in exchanges if not is_analytics(each.request, session.config.channel.start_url)]
        has_sent = any(each.request.method not in SAFE_METHODS for each in exchanges)
        await self._watch_passwords(session, typed, has_sent)
        if has_sent:  # which may change any page. What it leads to belongs to the write
            self._page_before = None
        else:
            self._watch_reads(exchanges)
        self._has_changed |= bool(self._new_kinds) and result.report.has_changed_page
        is_new_page = session.page.response is not self._page
        self._page = session.page.response
        # With no page before it, the first one in doubt can still bear witness for those that follow.
        is_in_time = not self._new_kinds or (step == self._first_new and not self._page_before)
        if is_new_page and is_in_time and session.may_reopen(url := result.observation.url):
            self._page_before = url, await masked_screen(session, result.observation, self._histories)

    async def hear_witnesses(self, session: Session) -> None:
        """Call this when the episode has no more use for the session."""
        if not self._new_kinds or not self._page_before or self._has_changed:
            return
        before, screen = self._page_before
        with suppress(EnvError):
            for url in dict.fromkeys([before, *self._known.witnesses]):
                result = await session.do(Goto(url=url), self._step + 1)
                if result.report.has_changed_page:
                    return
                if url == before and await masked_screen(session, result.observation, self._histories) != screen:
                    return
            self._known.harmless.update(self._new_kinds)
            self._first_new = None

    def shared_steps(self, log: Spool, first_step: int) -> int | None:
        """The first step that is not shared, if there is one. The episode came to the app in `first_step`."""
        exchanges = [each for each in log.exchanges() if each.asked.step <= self._step]
        # Another episode's stream is not this one's, and would not tell of these writes.
        pushed = max((last_push(each, partial(read_body, log)) for each in exchanges), default=-1)
        steps = [each.asked.step for each in exchanges if each.request.method not in SAFE_METHODS]
        steps += [piece.moment.step for each in exchanges for piece in each.pieces if piece.from_page]
        told_of = [step for step in steps if first_step <= step <= pushed]
        return min(
            (step for step in (self._first_new, self._second_password, *told_of) if step is not None), default=None
        )

    async def _watch_passwords(self, session: Session, typed: list[str], has_sent: bool) -> None:
        self.passwords.update(typed)
        if len(self.passwords) > 1 and self._second_password is None:
            self._second_password = self._step
        self._unsent.update(typed)
        if self._unsent and has_sent:
            self.sent_passwords |= self._unsent
            self._unsent.clear()
            self.was_refused |= bool(await session.page.call(_ASKS_FOR_PASSWORD))

    def _watch_reads(self, exchanges: list[Exchange]) -> None:
        reads = (
            each for each in exchanges if each.status < 400 and not is_static(each.request, each.status, each.headers)
        )
        if kinds := {_kind(each.request) for each in reads} - self._known.harmless:
            self._new_kinds |= kinds
            self._first_new = self._step if self._first_new is None else self._first_new


def _kind(request: Request) -> str:
    """One name for the reads that probably run one piece of the app."""
    return " ".join([template_of(request.url), *sorted(parse_qs(urlsplit(request.url).query))])
