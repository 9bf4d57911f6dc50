"""A recording in progress, and the seed and clock of each visit that is added to it."""

import math
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

from weblica.cache.guards.writes import may_be_probed
from weblica.core.errors import InputError
from weblica.core.exchange import Exchange, Request
from weblica.core.flow import Flow
from weblica.core.password_entry import given_passwords
from weblica.core.profile import StorageState
from weblica.core.progress import Progress
from weblica.env.runtime import Mode
from weblica.env.session import Session, SessionConfig, StepResult
from weblica.http.roles import is_analytics
from weblica.recorder.rules.generated_values import carries_made_up
from weblica.recorder.rules.trials import typed_texts
from weblica.snapshots.format.contents import read_body
from weblica.snapshots.format.manifest import Manifest, Setting, Visit, screen_name
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.redaction.given import Given, save_given
from weblica.snapshots.redaction.sightings import Sighting, add_sighting

_LONGEST_GAP_S = 30

_starts_given: set[int] = set()


class RecordingJob:
    """A spool that is being recorded into, and the sessions that visit the site for it.

    A visit starts from the clock and seed that every episode will, unless it needs ids of its own.
    """

    def __init__(self, spool: Spool, live: SessionConfig, progress: Progress) -> None:
        self.spool = spool
        self.progress = progress
        manifest = spool.manifest
        live = live.with_channel(clock=manifest.started.timestamp(), spool=spool.folder.absolute())
        profile = manifest.profile.model_copy(update={"storage": live.profile.storage or manifest.profile.storage})
        self.live = replace(live, profile=profile, seed=manifest.seed)
        self.given = Given(
            headers=live.channel.headers,
            addresses=(live.channel.start_url, live.upstream.proxy or ""),
            storage=profile.storage,
            passwords=tuple(given_passwords().values()),
        )
        save_given(spool, self.given)  # so that `recover` knows them too
        names = {*manifest.given_headers, *(name.lower() for name, _ in live.channel.headers)}
        self.update(given_headers=tuple(sorted(names)))
        self.remarks: list[str] = []
        """Warnings about this run, which the snapshot does not keep."""
        self.explored = 0
        self.blocked: list[str] = []
        self.typed_passwords: set[str] = set()
        self._unwanted: list[Callable[[Exchange], bool]] = []
        self.to_learn: dict[int, Flow] = {}
        """What to replay, for each visit, to find out what varies."""

    @classmethod
    def begin(cls, output: Path, live: SessionConfig, progress: Progress, base: Snapshot | None = None) -> Self:
        """Creates the spool beside `output`. With `base`, the recording goes on from that snapshot."""
        fresh = Manifest(
            start_url=live.channel.start_url, started=new_start(time.time()), seed=new_seed(), profile=live.profile
        )
        folder = output.with_name(f"{output.name}.partial")
        try:
            spool = Spool.create(
                folder, base.manifest.model_copy(update={"parents": (base.digest,)}) if base else fresh
            )
        except FileExistsError:
            remedy = f"Save it with `weblica recover {folder}`, or delete it"
            raise InputError(f"{folder} holds a recording that is running or was cut short. {remedy}.") from None
        except OSError as error:
            raise InputError(
                f"Cannot write in {output.parent}: {error.strerror}. Choose another place with -o."
            ) from None
        try:
            if base:
                spool.add_all(base)
        except BaseException:
            spool.remove()
            raise
        return cls(spool, live, progress)

    def update(self, **changes: Any) -> None:
        self.spool.save_manifest(self.spool.manifest.model_copy(update=changes))

    def warn(self, warning: str) -> None:
        if warning not in (warnings := self.spool.manifest.warnings):
            self.update(warnings=(*warnings, warning))

    def mark_blocked(self, visit: int, url: str, why: str) -> None:
        self.warn(f"{url} is blocked, and was left out: {why}.")
        if url not in self.blocked:
            self.blocked.append(url)
        # As a miss, it can be added later.
        self.discard(lambda exchange: (exchange.visit, exchange.request.url) == (visit, url.partition("#")[0]))

    def discard(self, unwanted: Callable[[Exchange], bool]) -> None:
        """Marks exchanges for `drop_discarded`."""
        self._unwanted.append(unwanted)

    def drop_discarded(self) -> None:
        """No visit may be open."""
        if self._unwanted:
            self.spool.drop(lambda exchange: any(unwanted(exchange) for unwanted in self._unwanted))

    def add_visit(self, title: str, after: tuple[int, int] | None = None) -> int:
        """A visit that begins `after` a step of another has that one's seed and clock, and so its ids."""
        visits = self.spool.manifest.visits
        self.update(
            visits=(*visits, Visit(title=title, after=after, setting=visits[after[0]].setting if after else None))
        )
        return len(visits)

    def set_flow(self, number: int, flow: Flow) -> None:
        """Stores what the visit has done so far, so that a recording cut short holds a flow that replays."""
        self._update_visit(number, flow=flow)
        self.to_learn[number] = flow

    async def save_step(self, visit: int, session: Session, so_far: Flow, result: StepResult) -> None:
        """Stores the flow so far, its latest screen, and that screen's text and passwords for redaction to go by."""
        step = len(so_far.steps)
        fields = await session.page.filled_fields()
        shown = "\n".join([result.observation.text, *(field.value for field in fields if not field.is_secret)])
        passwords = [(field.name, field.value) for field in fields if field.is_secret]
        self.typed_passwords.update(value for _, value in passwords)
        add_sighting(self.spool, Sighting(visit=visit, step=step, text=shown, passwords=passwords))
        self.spool.save_screen(screen_name(visit, step), result.observation.screenshot)
        self.set_flow(visit, so_far)

    def _update_visit(self, number: int, **changes: Any) -> None:
        visits = list(self.spool.manifest.visits)
        visits[number] = visits[number].model_copy(update=changes)
        self.update(visits=tuple(visits))

    def config_of(self, visit: int) -> SessionConfig:
        setting = self.spool.manifest.setting_of(visit)
        return replace(self.live.with_channel(visit=visit, clock=setting.started.timestamp()), seed=setting.seed)

    async def open(self, visit: int, mode: Mode | None = None, *, reads_only: bool = False) -> Session:
        """Opens a session on a blank page that records into this visit."""
        may_overwrite = not reads_only and not self.live.disposable
        if may_overwrite and (own := setting_for_next_visit(self.spool, extending=bool(self.spool.manifest.parents))):
            self._update_visit(visit, setting=own)
        return await self._open(replace(self.config_of(visit), mode=mode or self.live.mode))

    async def open_for_exploring(self, visit: int, storage: StorageState | None) -> Session:
        """Opens a session that takes no screenshots. `storage` replaces the recording's."""
        config = replace(self.config_of(visit), screenshots=False)
        profile = config.profile.model_copy(update={"storage": storage or config.profile.storage})
        return await self._open(replace(config, profile=profile))

    async def _open(self, config: SessionConfig) -> Session:
        session = await Session.open(config)
        try:
            if not (manifest := self.spool.manifest).fingerprint:
                profile = manifest.profile.model_copy(update={"user_agent": session.user_agent})
                self.update(fingerprint=session.fingerprint, profile=profile, exact=session.exact)
        except BaseException:
            await session.close()
            raise
        return session

    @asynccontextmanager
    async def visit(
        self, title: str, mode: Mode | None = None, number: int | None = None, *, reads_only: bool = False
    ) -> AsyncIterator[tuple[int, Session]]:
        """Yields a visit's number and its session. The visit is new, unless `add_visit` has given out its `number`."""
        number = self.add_visit(title) if number is None else number
        async with await self.open(number, mode, reads_only=reads_only) as session:
            yield number, session


def new_seed() -> int:
    return secrets.randbits(52)


def new_start(earliest: float) -> datetime:
    """A start time, in whole seconds, that no other recording in this process has. Many may run at once."""
    second = int(earliest)
    while second in _starts_given:
        second += 1
    _starts_given.add(second)
    return datetime.fromtimestamp(second, UTC)


def setting_for_next_visit(spool: Spool, extending: bool) -> Setting | None:
    """A new seed and clock for the next visit, or None if it can use the snapshot's.

    Two visits with the same seed and clock generate the same ids, so on the live site the second would overwrite the
    first's items. Episodes replay with the snapshot's seed and clock, so a visit keeps those while that is harmless.
    An extension always gets its own, since the ids that other copies of the snapshot have sent are not known.
    """
    manifest = spool.manifest
    exchanges = list(spool.exchanges())
    writes = [exchange for exchange in exchanges if _may_write(exchange.request, manifest.start_url)]
    read = lru_cache(maxsize=64)(partial(read_body, spool))
    flows = {number: visit.flow for number, visit in enumerate(manifest.visits) if visit.flow}

    def sent_an_id(write: Exchange) -> bool:
        typed = typed_texts(flows.get(write.visit, Flow(steps=()))).values()
        visit = [exchange for exchange in exchanges if exchange.visit == write.visit]
        return carries_made_up(write, visit, set(typed), read)

    if not extending and not any(map(sent_an_id, writes)):
        return None
    latest = max((_ended_at(write, manifest) for write in writes), default=manifest.started.timestamp())
    started = new_start(math.ceil(latest) + 1 + secrets.randbelow(_LONGEST_GAP_S))
    return manifest.setting_of(None).model_copy(update={"started": started, "seed": new_seed()})


def _may_write(request: Request, start_url: str) -> bool:
    return not may_be_probed(request, start_url) and not is_analytics(request, start_url)


def _ended_at(exchange: Exchange, manifest: Manifest) -> float:
    """The page's time when it last sent anything in this exchange, as a timestamp."""
    ms = max([exchange.asked.ms, *(piece.moment.ms for piece in exchange.pieces if piece.from_page)])
    return manifest.setting_of(exchange.visit).started.timestamp() + ms / 1000
