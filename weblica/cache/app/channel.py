"""The channel of an episode that has moved to an instance of the app."""

from dataclasses import replace

from mitmproxy import http

from weblica.cache.app.passwords import NoPassword, RealPasswords
from weblica.cache.app.responses import BodyRewriter, ResponseRewriter
from weblica.cache.proxy.channel import read_request
from weblica.cache.proxy.protocol import ChannelConfig, Report, Tick
from weblica.cache.proxy.relay import Relay
from weblica.cache.record.channel import PendingExchange, RecordChannel
from weblica.cache.replay.channel import ReplayChannel
from weblica.cache.replay.matcher import Match
from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.core.exchange import Exchange, Outcome, Request, without
from weblica.core.password_entry import PASSWORD_VARIABLE
from weblica.core.traffic import Sent
from weblica.core.urls import is_at_app, port_of
from weblica.http.charset import body_text
from weblica.http.findings import with_least_history
from weblica.http.values import LARGEST_SEARCHED
from weblica.snapshots.compare.visible import words_of_html
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.spool import Spool

_REPLAYED = "weblica.replayed"
_MATCH = "weblica.match"
_SIGNS_IN = "weblica.signs_in"


class AppChannel(RecordChannel):
    """Sends what is for the app's own origin to the instance, and replays the rest. Nothing else is ever reached."""

    def __init__(self, config: ChannelConfig, cache: SnapshotCache, relay: Relay) -> None:
        super().__init__(config)
        assert config.app_port
        self.ports = {port_of(config.start_url): config.app_port}
        self._cache = cache
        self._recorded_pages: dict[Request, Exchange] = {}
        """For the pages that are on their way, what the snapshot has in this very state."""
        self._findings = cache.snapshot.rules.findings
        self._passwords = RealPasswords(cache, config.app_passwords)
        self._rewriter = ResponseRewriter(config.start_url, config.app_port, self._findings.histories)
        self._replay = ReplayChannel(replace(config, spool=None), cache, relay)
        self._replay.report = self.report
        self._replay.on_held = lambda url: self.on_held(url)

    async def tick(self, tick: Tick) -> Sent | None:
        await super().tick(tick)
        return await self._replay.tick(tick)

    def take_report(self) -> Report:
        report = super().take_report()
        self._replay.report = self.report
        return report

    def close(self) -> None:
        self._replay.close()
        super().close()

    def watch(self, flow: http.HTTPFlow) -> None:
        if is_at_app(read_request(flow).url, self.config.start_url):
            super().watch(flow)
        else:
            flow.metadata[_REPLAYED] = True

    def request(self, flow: http.HTTPFlow) -> None:
        if _REPLAYED in flow.metadata:
            return self._replay.request(flow)
        self._refuse_history_cookies(flow.request)
        request = read_request(flow)
        try:
            real = self._passwords.put_into(request)
        except NoPassword as error:
            self.report.app_failure = str(error)
            return
        match = self._replay.keep_up(request)
        if role := match.entry.role if match else self._cache.snapshot.rules.role(request):
            self.correct_role(flow, role)
        flow.metadata |= {_MATCH: match, _SIGNS_IN: real != request}
        is_exact = match and not (
            match.effect or match.state.texts or match.wording.values or match.entry.changes_state
        )
        if match and is_exact and request.is_navigation:
            self._recorded_pages[request] = match.entry.exchange
        self._rewriter.hide(self._passwords.sent)
        super().request(flow)  # which records the request as the page made it
        if real.body != request.body:
            flow.request.content = real.body
        flow.request.headers.update(set(real.headers) - set(request.headers))

    def response_head(self, flow: http.HTTPFlow) -> None:
        if _REPLAYED in flow.metadata:
            return self._replay.response_head(flow)
        if flow.response and flow.id in self._pending:
            self.report.app_failure = self.report.app_failure or _failure(flow, flow.response.status_code)
        super().response_head(flow)

    def _prepare(self, pending: PendingExchange) -> None:
        pending.headers = self._rewriter.headers(pending.headers)
        if pending.decoder.understood and pending.status == 200 and self._rewriter.may_change(pending.headers):
            pending.rewrite = BodyRewriter(self._rewriter, pending.headers).feed
            pending.headers = without(pending.headers, "content-length")

    def _store(self, pending: PendingExchange, outcome: Outcome, note: str = "") -> None:
        if outcome == "failed":
            self.report.app_failure = f"The app gave no answer to {pending.request.url}: {note}."
        super()._store(pending, outcome, note)

    def _add_to_spool(self, spool: Spool, exchange: Exchange) -> None:
        super()._add_to_spool(spool, exchange)
        recorded = self._recorded_pages.pop(exchange.request, None)
        if (
            recorded
            and exchange.outcome == "complete"
            and max(recorded.body.size, exchange.body.size) <= LARGEST_SEARCHED
        ):
            then = self._words(recorded, self._cache.body(recorded.body))
            self.report.has_changed_page |= then != self._words(exchange, read_body(spool, exchange.body))

    def _words(self, page: Exchange, body: bytes) -> tuple[str, ...]:
        return words_of_html(body_text(with_least_history(body, self._findings.histories), page.headers))

    def _refuse_history_cookies(self, request: http.Request) -> None:
        """The snapshot is of a visitor who blocks them."""
        refused = {cookie.name for cookie in self._findings.cookies if cookie.does == "history"}
        sent = [cookie.strip() for line in request.headers.get_all("cookie") for cookie in line.split(";")]
        kept = [cookie for cookie in sent if cookie.partition("=")[0] not in refused]
        if kept != sent:
            request.headers.set_all("cookie", ["; ".join(kept)] if kept else [])


def _failure(flow: http.HTTPFlow, status: int) -> str | None:
    """What a status says against the app or its password. A server's error may pass, so it must never be kept."""
    match: Match | None = flow.metadata.get(_MATCH)
    recorded = match.entry.exchange.status if match else None
    if status >= 500 and status != recorded:
        return f"The app answers {status} for {read_request(flow).url}."
    if flow.metadata.get(_SIGNS_IN) and recorded and status // 100 != recorded // 100:
        return f"The app answers {status} to a sign-in that was recorded with {recorded}. Check {PASSWORD_VARIABLE}."
    return None
