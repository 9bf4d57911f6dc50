"""A visit that an episode is recording: on the app, or of the reads that it fetches from the live site."""

from datetime import UTC, datetime

from weblica.core.exchange import Exchange
from weblica.core.password_entry import given_passwords
from weblica.core.urls import origin_of
from weblica.env.session import Session, SessionConfig
from weblica.env.web.resources import Growth
from weblica.http.roles import SAFE_METHODS
from weblica.snapshots.format.manifest import Grown, Setting, Visit
from weblica.snapshots.format.spool import Tail
from weblica.snapshots.growth.visits import FETCHED, name_of
from weblica.snapshots.redaction.given import Given, save_given
from weblica.snapshots.redaction.standins import is_password_stand_in

ON_APP = "played on the app"

_ASKS_FOR_PASSWORD = "() => [...document.querySelectorAll('input[type=password]')].some(each => each.checkVisibility())"


class OpenVisit:
    """The log into which a session records. `finish` it once that session has closed."""

    def __init__(self, growth: Growth, config: SessionConfig) -> None:
        self._growth = growth
        self._log = growth.spool.new_log()
        self._tail = Tail(self._log)
        self.name = name_of(self._log)
        self.config = config.with_channel(spool=self._log.folder)
        self._new: list[Exchange] = []

    def fetched(self) -> list[dict[str, object]]:
        """What has been answered since the last call. The status is 0 if the site gave no response."""
        new, self._new = sorted([*self._new, *self._tail.read_new()], key=lambda each: each.request.url), []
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
        growth.spool.keep(self._log, self._visit(FETCHED, Grown(name=self.name)))

    @property
    def has_fetched(self) -> bool:
        return self._log.exists() and self._log.has_responses()

    def finish(self) -> None:
        if self.has_fetched:
            self._growth.spool.finish(self.name)
        else:
            self._log.remove()


class AppVisit(OpenVisit):
    """A whole episode on an instance. It counts from the step at which the episode moved there."""

    def __init__(self, growth: Growth, config: SessionConfig) -> None:
        super().__init__(growth, config)
        self._screens: list[tuple[str, str]] = []
        self._last_step = 0
        self._typed: set[str] = set()
        self._unproven: set[str] = set()
        """The typed passwords that may be wrong, until the page sends something."""
        self._was_refused = False

    async def watch_passwords(self, session: Session, typed: list[str]) -> None:
        """Call this after each action. A password counts as refused if the page asks for one again once it is sent."""
        self._typed.update(typed)
        known = given_passwords().values()
        self._unproven.update(word for word in typed if word not in known and not is_password_stand_in(word))
        new = self._tail.read_new()
        self._new += new
        if self._unproven and any(each.request.method not in SAFE_METHODS for each in new):
            self._was_refused |= bool(await session.page.call(_ASKS_FOR_PASSWORD))
            self._unproven.clear()

    def add_step(self, step: int, path: str, screen: str) -> None:
        self._last_step = step
        self._screens.append((path, screen))

    def finish(self) -> None:
        if not self._screens:
            return self._log.remove()
        # Replay cannot tell a wrong password from the right one, so what followed it must serve nobody else.
        grown = Grown(name=self.name, screens=tuple(self._screens), is_private=self._was_refused)
        passwords = (*self._typed, *given_passwords().values())
        given = Given(headers=self.config.channel.headers, storage=self.config.profile.storage, passwords=passwords)
        save_given(self._log, given)
        self._growth.spool.keep(self._log, self._visit(ON_APP, grown), self._last_step)
        self._growth.spool.finish(self.name)
        self._growth.paths.add(grown)
