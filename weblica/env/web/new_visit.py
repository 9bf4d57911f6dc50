"""A visit that an episode is recording: on the app, or of the reads that it fetches from the live site."""

from datetime import UTC, datetime

from weblica.core.errors import EnvError
from weblica.core.exchange import Exchange
from weblica.core.observation import Observation
from weblica.core.password_entry import given_passwords
from weblica.core.urls import origin_of
from weblica.env.apps.on_app import AppBehind
from weblica.env.apps.pool import Instance
from weblica.env.apps.sharing import Sharing
from weblica.env.session import Session, SessionConfig, StepResult
from weblica.env.web.paths import screen_hash
from weblica.env.web.resources import Growth
from weblica.snapshots.format.manifest import Grown, Setting, Visit
from weblica.snapshots.format.spool import Tail
from weblica.snapshots.growth.visits import name_of
from weblica.snapshots.redaction.given import Given, save_given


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
    """A whole episode on an instance."""

    def __init__(self, growth: Growth, config: SessionConfig, app: AppBehind, instance: Instance) -> None:
        super().__init__(growth, app.session_config(config, instance))
        self.instance = instance
        self.sharing = Sharing(growth.pages, app.histories)
        self._screens: dict[int, tuple[str, str]] = {}

    async def watch(self, session: Session, step: int, result: StepResult, typed: list[str]) -> None:
        """Call this after each action, with the passwords that it typed. Raises EnvError if the app has died."""
        if problem := self.instance.app.why_ended():
            raise EnvError(problem)
        new = self._tail.read_new()
        self._unlisted += new
        await self.sharing.watch(session, step, result, new, typed)

    def add_step(self, step: int, path: str, seen: Observation) -> None:
        """Notes a step that the agent saw on the app."""
        shows_password = any(password in f"{seen.url} {seen.title} {seen.text}" for password in self.sharing.passwords)
        self._screens[step] = path, "" if shows_password else screen_hash(seen)

    def finish(self) -> None:
        if not self._screens:
            return self._log.remove()
        grown = Grown(
            name=self.name,
            screens=tuple(self._screens.values()),
            is_private=self.sharing.was_refused,
            shared_steps=self.sharing.shared_steps(self._log, min(self._screens)),
        )
        passwords = (*self.sharing.sent_passwords, *given_passwords().values())
        given = Given(headers=self.config.channel.headers, storage=self.config.profile.storage, passwords=passwords)
        save_given(self._log, given)
        self._growth.spool.keep(self._log, self._visit("played on the app", grown), max(self._screens))
        self._growth.spool.finish(self.name)
        self._growth.paths.add(grown)
