"""One episode's session, which is exchanged for another when the episode moves.

An episode is its seed and its actions, so it moves by playing them again. At a miss it moves to a visit that an earlier
episode made with the same actions, or else to a clean instance of the app, where it makes such a visit itself.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from weblica.core.actions import Action
from weblica.core.episode import Move, Route
from weblica.core.errors import EnvError
from weblica.core.password_entry import given_passwords
from weblica.core.urls import is_at_app
from weblica.env.apps.on_app import AppBehind, clean_instance
from weblica.env.apps.pool import AppPool
from weblica.env.apps.screens import MaskedScreen, masked_screen
from weblica.env.session import Session, SessionConfig, StepResult
from weblica.env.web.new_visit import AppVisit, FetchVisit
from weblica.env.web.password_fields import PasswordTracker
from weblica.env.web.paths import KnownPaths, first_path, next_path, screen_hash
from weblica.env.web.resources import Growth
from weblica.snapshots.redaction.standins import is_password_stand_in

MOST_TRIED = 4
"""How many earlier visits one step may try to follow."""

Attempt = Callable[[], Awaitable[StepResult]]


@dataclass(frozen=True)
class Ground:
    """Where an episode may go beyond its snapshot's own recordings."""

    stored: KnownPaths = field(default_factory=KnownPaths)
    growth: Growth | None = None
    app: AppBehind | None = None
    pool: AppPool | None = None
    route: Route | None = None
    """If given, the episode makes just these moves, since it repeats one that did."""


class WebEpisode:
    """Start it with `open`, and act with `do`. Both raise EnvError if the episode cannot go on."""

    session: Session
    passwords: PasswordTracker

    def __init__(self, config: SessionConfig, ground: Ground, watches_triggers: bool = False) -> None:
        self._ground = ground
        self._config = config.with_channel(
            growth=ground.growth and ground.growth.spool.folder, only_visits=ground.route and ground.route.visits
        )
        self._watches_triggers = watches_triggers
        self._actions: list[Action] = []
        """Those that are done. The first opened the start page."""
        self._setup_ends: int | None = None
        """The last step of the task's setup."""
        self._path = first_path(config)
        self._masked: MaskedScreen | None = None
        self._used: dict[str, None] = {}
        self._moves: list[Move] = []
        self._fetching: FetchVisit | None = None
        self._on_app: AppVisit | None = None
        self._fetched: list[dict[str, object]] = []
        self._held: AsyncExitStack | None = None
        """The open session, with its instance and its visit. None between two sessions."""
        self._is_broken = False
        self._lock = asyncio.Lock()

    @property
    def route(self) -> Route:
        own = [self._fetching.name] if self._fetching and self._fetching.has_fetched else []
        return Route(visits=(*self._used, *own), moves=tuple(self._moves))

    async def open(self) -> None:
        ground = self._ground
        if ground.route and not ground.stored.names >= {*ground.route.visits, *(m.visit for m in ground.route.moves)}:
            raise EnvError("The snapshot lacks visits that this episode added. Merge them with `weblica recover`.")
        if ground.growth and self._config.channel.on_miss == "record":
            self._fetching = FetchVisit(ground.growth, self._config)
            self._config = self._fetching.config
        if ground.pool:
            ground.pool.start_ahead()
        try:
            await self._enter(self._config, AsyncExitStack())
        except BaseException:
            await self.close()
            raise

    async def do(self, action: Action) -> StepResult:
        return await self.take(action, lambda: self._act(action, len(self._actions)))

    async def take(self, action: Action, attempt: Attempt) -> StepResult:
        """Takes a step by calling `attempt`, and calls it once more after each move."""
        async with self.in_use():
            step = len(self._actions)
            for move in self._ground.route.moves if self._ground.route else ():
                if move.step == step:
                    await self._follow(move)
            result = await attempt()
            self._path = next_path(self._path, action, bool(self.passwords.latest.entries))
            if not self._on_app and not self._ground.route:
                result = await self._follow_earlier(step, result, attempt)
                if self._ground.pool and self._has_missed(result):
                    await self._move_to_app(step)
                    result = await attempt()
            await self._note(step, result)
            self._actions.append(action)
            return result

    @asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        """Makes sure of a session, and keeps the pool from taking its instance meanwhile."""
        async with self._lock:
            if not self._held:  # the pool has taken its instance
                await self._follow(self._moves[-1])
            if self._on_app:
                self._on_app.instance.idle_since = None
            self._is_broken = True  # unless the step comes to its end
            try:
                yield
                self._is_broken = False
            finally:
                if self._on_app:
                    self._on_app.instance.idle_since = time.monotonic()

    def end_setup(self) -> None:
        self._setup_ends = len(self._actions) - 1
        self.session.fidelity.end_setup()

    def take_fetched(self) -> list[dict[str, object]]:
        """What the app or the live site has answered since the last call."""
        fetched, self._fetched = self._fetched, []
        return fetched

    async def leave_app(self) -> None:
        """Gives back the instance. If the episode goes on, it follows the visit that it has made there."""
        async with self._lock:
            if self._on_app:
                await self._end_session()

    async def close(self) -> None:
        async with self._lock:
            try:
                await self._end_session()
            finally:
                if fetching := self._fetching:
                    fetching.finish()

    async def _follow_earlier(self, step: int, result: StepResult, attempt: Attempt) -> StepResult:
        """Moves to a visit that took the same path, if this step has missed or has not shown that visit's screen."""
        growth, followed = self._ground.growth, self._moves[-1].visit if self._moves else None
        earlier = self._ground.stored.along(self._path) | (growth.paths.along(self._path) if growth else {})
        # A mixture of recordings may show other times than any one visit. What the recording alone shows must stay.
        is_mixture = bool(self._used or followed) and followed not in earlier
        is_unlike = is_mixture and screen_hash(result.observation) not in earlier.values()
        for visit in [visit for visit in earlier if visit != followed][-MOST_TRIED:]:
            if not is_unlike and not self._has_missed(result):
                break
            self._moves.append(Move(step=step, visit=visit))
            await self._follow(self._moves[-1])
            result, is_unlike = await attempt(), False
        return result

    def _has_missed(self, result: StepResult) -> bool:
        """A recording with other cookies counts too, since it may show what another visitor had read or chosen."""
        missed = [miss["url"] for miss in result.report.misses]
        doubtful = [sent.url for sent in result.report.requests if sent.had_other_cookies]
        return any(is_at_app(url, self._config.channel.start_url) for url in missed + doubtful)

    async def _follow(self, move: Move) -> None:
        await self._leave()
        await self._enter(self._config.with_channel(follows=move), AsyncExitStack())
        await self._catch_up()

    async def _move_to_app(self, step: int) -> None:
        app, pool, growth = self._ground.app, self._ground.pool, self._ground.growth
        assert app and pool and growth
        await self._leave()
        async with AsyncExitStack() as stack:
            instance = await stack.enter_async_context(clean_instance(pool))
            instance.vacate = self.leave_app
            visit = AppVisit(growth, self._config, app, instance)
            stack.callback(visit.finish)
            await self._enter(visit.config, stack.pop_all())
        self._on_app = visit
        if (result := await self._catch_up()) and self._masked:
            real = await masked_screen(self.session, result.observation, app.histories)
            if difference := real.difference(self._masked):
                remedy = "Check that it starts in the state that was recorded, or run `weblica audit`."
                if any(
                    word not in given_passwords().values() and not is_password_stand_in(word)
                    for word in visit.sharing.passwords
                ):
                    remedy = f"It got the password as it was typed, and may have refused that. {remedy}"
                raise EnvError(f"The app disagrees with the snapshot at step {step - 1}: {difference}. {remedy}")
        visit.fetched()  # the agent had all that from the snapshot

    async def _catch_up(self) -> StepResult | None:
        result = None
        for step, action in enumerate(self._actions):
            result = await self._act(action, step)
        return result

    async def _act(self, action: Action, step: int) -> StepResult:
        result = await self.passwords.do(action, step)
        self._used |= dict.fromkeys(result.report.visits)
        if step == self._setup_ends:
            self.session.fidelity.end_setup()
        if self._on_app:
            typed = [entry.password for entry in self.passwords.latest.entries]
            await self._on_app.watch(self.session, step, result, typed)
        return result

    async def _note(self, step: int, result: StepResult) -> None:
        self._used |= dict.fromkeys(result.report.visits)
        if visit := self._on_app:
            visit.add_step(step, self._path, result.observation)
            self._fetched += visit.fetched()
            if not self._moves or self._moves[-1].visit != visit.name:
                self._moves.append(Move(step=step, visit=visit.name, is_own=True))
        elif self._fetching:
            self._fetched += self._fetching.fetched()
        if app := self._ground.app:
            self._masked = await masked_screen(self.session, result.observation, app.histories)

    async def _enter(self, config: SessionConfig, held: AsyncExitStack) -> None:
        """Opens a session. What is `held` for it is let go after it has closed."""
        async with held:
            self.session = await held.enter_async_context(await self._open_session(config))
            self._held = held.pop_all()
        self.passwords = PasswordTracker(self.session)
        if self._watches_triggers:
            self.session.watch_triggers()

    async def _open_session(self, config: SessionConfig) -> Session:
        """A subclass that records the episode gives its own session here, and watches each step in `_act`."""
        return await Session.open(config)

    async def _end_session(self) -> None:
        try:
            if self._on_app and not self._is_broken:
                await self._on_app.sharing.hear_witnesses(self.session)
        finally:
            await self._leave()

    async def _leave(self) -> None:
        held, self._held, self._on_app = self._held, None, None
        if held:
            await held.aclose()
