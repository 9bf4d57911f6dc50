"""A session on a clean instance of the app."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

from weblica.core.errors import EnvError
from weblica.core.password_entry import given_passwords
from weblica.core.profile import StorageState
from weblica.env.apps.commands import AppFailed
from weblica.env.apps.pool import AppConfig, AppPool, Instance
from weblica.env.session import SessionConfig
from weblica.http.findings import History


class NoInstance(EnvError):
    """The app did not come up."""


@dataclass(frozen=True)
class AppBehind:
    """The app that stands behind a snapshot."""

    config: AppConfig
    histories: tuple[History, ...] = ()
    """The snapshot's, which no comparison of screens reads."""
    storage: StorageState | None = field(default=None, repr=False)
    """The real cookies, for a snapshot that starts signed in with stand-ins."""

    def session_config(self, replay: SessionConfig, instance: Instance) -> SessionConfig:
        """The same episode on this instance. That is thrown away, so `crypto` stays seeded and the episode repeats."""
        profile = replay.profile.model_copy(update={"storage": self.storage or replay.profile.storage})
        config = replace(replay, profile=profile, disposable=True)
        return config.with_channel(app_port=instance.port, app_passwords=given_passwords(), follows=None)


@asynccontextmanager
async def clean_instance(pool: AppPool) -> AsyncIterator[Instance]:
    """An instance for one episode. An app that does not start raises NoInstance."""
    try:
        instance = await pool.take()
    except AppFailed as error:
        raise NoInstance(str(error)) from None
    try:
        yield instance
    finally:
        pool.give_back(instance)
