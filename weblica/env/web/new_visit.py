"""A visit that an episode is recording: on the app, or of the reads that it fetches from the live site."""

from datetime import UTC, datetime

from weblica.core.actions import Goto
from weblica.core.errors import EnvError
from weblica.core.exchange import Exchange
from weblica.core.observation import Observation
from weblica.core.password_entry import given_passwords
from weblica.core.urls import origin_of
from weblica.env.apps.on_app import AppBehind
from weblica.env.apps.pool import Instance
from weblica.env.apps.screens import MaskedScreen, masked_screen
from weblica.env.session import Session, SessionConfig
from weblica.env.web.paths import screen_hash
from weblica.env.web.resources import Growth, page_template
from weblica.http.roles import SAFE_METHODS, is_analytics, is_static
from weblica.snapshots.format.manifest import Grown, Setting, Visit
from weblica.snapshots.format.spool import Tail
from weblica.snapshots.growth.visits import name_of
from weblica.snapshots.redaction.given import Given, save_given

_ASKS_FOR_PASSWORD = "() => [...document.querySelectorAll('input[type=password]')].some(each => each.checkVisibility())"


class OpenVisit:
    """The log into which a session records. `finish` it once that session has closed."""

    def __init__(self, growth: Growth, config: SessionConfig) -> None:
        self._growth = growth
        self._log = growth.spool.new_log()
        self._tail = Tail(self._log)
        self.name = name_of(self._log)
        self.config = config.with_channel(spool=self._log.folder)
        self._unlisted: list[Exchange] = []

    def fetched(self) -> list[dict[str, object]]:
        """What has been answered since the last call. The status is 0 if the site gave no response."""
        new = sorted([*self._unlisted, *self._tail.read_new()], key=lambda each: each.request.url)
        self._unlisted = []
        return [{"method": each.request.method, "url": each.request.url, "status": each.status} for each in new]

    def _visit(self, title: str, grown: Grown) -> Visit:
        channel = self.config.channel
        started = datetime.fromtimestamp(channel.clock, UTC)
        setting = Setting(site=origin_of(channel.start_url), started=started, seed=self.config.seed or 0)
        return Visit(title=title, setting=setting, grown=grown)


class FetchVisit(OpenVisit):
    """The reads that `on_miss="record"` fetches. Each counts as soon as it is stored."""

    def __init__(self, growth: Growth, config: SessionConfig) -> None:
        super().__init__(growth, config)
        save_given(self._log, Given(headers=config.channel.headers))
        growth.spool.keep(self._log, self._visit("fetched on a miss", Grown(name=self.name)))

    @property
    def has_fetched(self) -> bool:
        return self._log.exists() and self._log.has_responses()

    def finish(self) -> None:
        if self.has_fetched:
            self._growth.spool.finish(self.name)
        else:
            self._log.remove()


class AppVisit(OpenVisit):
    """A whole episode on an instance, and what decides how much of it may serve other episodes.

    Opening a page may change the site, as opening a mail does. So a new kind of page, and all that came after it, serves
    others only if a witness shows that it has not: the page before it, opened again when the episode has ended.
    """

    def __init__(self, growth: Growth, config: SessionConfig, app: AppBehind, instance: Instance) -> None:
        super().__init__(growth, app.session_config(config, instance))
        self._app = app
        self.instance = instance
        self._screens: list[tuple[str, str]] = []
        self._last_step = 0
        self._typed: set[str] = set()
        self._has_unsent_password = self._was_refused = False
        self._page: object = None
        self._witness: tuple[str, MaskedScreen] | None = None
        self._new_kinds: set[str] = set()
        self._first_doubt: int | None = None
        """The step in which the first of those was read."""

    async def watch(self, session: Session, step: int, seen: Observation, typed: list[str]) -> None:
        """Call this after each action, with the passwords that it typed. Raises EnvError if the app has died."""
        if problem := self.instance.app.why_ended():
            raise EnvError(problem)
        new = self._tail.read_new()
        self._unlisted += new
        new = [each for each in new if not is_analytics(each.request, self.config.channel.start_url)]
        has_sent = any(each.request.method not in SAFE_METHODS for each in new)
        self._typed.update(typed)
        self._has_unsent_password |= bool(typed)
        if self._has_unsent_password and has_sent:
            self._has_unsent_password = False
            self._was_refused |= bool(await session.page.call(_ASKS_FOR_PASSWORD))
        if has_sent:  # which may change the witness. What it leads to belongs to the write
            self._witness = None
        else:
            self._note_reads(step, new)
        is_new_page = session.page.response is not self._page
        self._page = session.page.response
        # With no page before it, the first doubtful one can still bear witness for those that follow.
        is_in_time = not self._new_kinds or (step == self._first_doubt and not self._witness)
        if is_new_page and is_in_time and session.may_reopen(seen.url):
            self._witness = seen.url, await masked_screen(session, seen, self._app.histories)

    def add_step(self, step: int, path: str, seen: Observation) -> None:
        """Notes a step that the agent saw on the app."""
        self._last_step = step
        shows_password = any(password in f"{seen.url} {seen.title} {seen.text}" for password in self._typed)
        self._screens.append((path, "" if shows_password else screen_hash(seen)))

    async def hear_witness(self, session: Session) -> None:
        """Call this when the episode has no more use for the session."""
        if not self._new_kinds or not self._witness or not self._screens:
            return
        url, before = self._witness
        try:
            result = await session.do(Goto(url=url), self._last_step + 1)
        except EnvError:
            return
        if not result.error and await masked_screen(session, result.observation, self._app.histories) == before:
            self._growth.harmless_pages.update(self._new_kinds)
            self._first_doubt = None

    def finish(self) -> None:
        if not self._screens:
            return self._log.remove()
        grown = Grown(
            name=self.name, screens=tuple(self._screens), is_private=self._was_refused, shared_steps=self._first_doubt
        )
        passwords = (*self._typed, *given_passwords().values())
        given = Given(headers=self.config.channel.headers, storage=self.config.profile.storage, passwords=passwords)
        save_given(self._log, given)
        self._growth.spool.keep(self._log, self._visit("played on the app", grown), self._last_step)
        self._growth.spool.finish(self.name)
        self._growth.paths.add(grown)

    def _note_reads(self, step: int, exchanges: list[Exchange]) -> None:
        reads = (
            each for each in exchanges if each.status < 400 and not is_static(each.request, each.status, each.headers)
        )
        if kinds := {page_template(each.request) for each in reads} - self._growth.harmless_pages:
            self._new_kinds |= kinds
            self._first_doubt = step if self._first_doubt is None else self._first_doubt
