"""`AsyncWebEnv`: Gymnasium's `reset` and `step` on a snapshot or a live site, with a new `WebEpisode` each time."""

import asyncio
import hashlib
import time
import warnings
from collections.abc import Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from weblica.browser.locate import Spot
from weblica.cache.proxy.protocol import Report
from weblica.core.actions import Action, Goto, Scroll, Stop, parse_action
from weblica.core.episode import Route
from weblica.core.errors import ActionError, EnvError, InputError, WeblicaError
from weblica.core.observation import Observation
from weblica.core.password_entry import Typing
from weblica.core.step_info import StepInfo, Transition
from weblica.core.task import Task
from weblica.core.traffic import is_missed_page
from weblica.env.apps.on_app import AppBehind
from weblica.env.apps.screens import MaskedScreen
from weblica.env.runtime import Runtime
from weblica.env.session import SessionConfig, StepResult
from weblica.env.web.blocked import BlockedAtStart, why_blocked
from weblica.env.web.episode import Ground, WebEpisode
from weblica.env.web.miss_log import MissTracker
from weblica.env.web.page_state import BrowserPageState
from weblica.env.web.paths import KnownPaths, stored_paths
from weblica.env.web.rate_limit import PACE, host_for
from weblica.env.web.resources import Resources
from weblica.env.web.setup import play_setup
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_snapshot
from weblica.tasks.grading import why_unmet

_CLOSED = "This environment is closed. Make another."
_NOT_RUNNING = "No episode is running. Call reset() first."


def episode_seed(recorded: int, seed: int) -> int:
    """The seed of the page's random numbers, from the recording's and the episode's. Seed 0 keeps the recording's."""
    return recorded if seed == 0 else int.from_bytes(hashlib.sha256(f"{recorded} {seed}".encode()).digest()[:8])


class AsyncWebEnv(AbstractAsyncContextManager["AsyncWebEnv"]):
    """A web environment, made by `weblica.make_async`. The browser and the proxy start at the first `reset`."""

    def __init__(
        self,
        config: SessionConfig,
        miss_log: Path | None = None,
        task: Task | None = None,
        max_steps: int | None = None,
        app: AppBehind | None = None,
    ) -> None:
        self.task = task
        self._config = config
        self._miss_log = miss_log
        self._max_steps = max_steps
        self._runtime: Runtime | None = None
        self._episode: WebEpisode | None = None
        self._latest: WebEpisode | None = None
        """The same, but it stays after a crash."""
        self._miss_tracker: MissTracker | None = None
        self._app = app
        self._file = config.channel.snapshot
        """Where the snapshot grows, also if episodes come to read a copy of it."""
        self._stored_paths = stored_paths(self._file) if self._file else KnownPaths()
        self._resources = self._own_resources = Resources()
        self._route: Route | None = None
        self._last: Observation | None = None
        self._seed = self._steps = 0
        self._actions: list[Action] = []
        self._ended = self._closed = self._catching_up = self._lost = False
        self._lock = asyncio.Lock()
        self._sent: Mapping[str, int] = {}
        self._writes: list[str] = []

    @property
    def digest(self) -> str | None:
        """The snapshot's digest, or None on a live site."""
        return self._config.channel.digest or None

    @property
    def screen_size(self) -> tuple[int, int]:
        return self._config.profile.width, self._config.profile.height

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def reset(self, *, seed: int | None = None) -> tuple[Observation, StepInfo]:
        """Starts a new episode, which shares nothing with any other. With no seed it keeps the last, at first 0."""
        if not isinstance(seed, int | None):
            raise InputError(f"The seed must be a whole number, not {seed!r}.")
        async with self._lock:
            if self._closed:
                raise WeblicaError(_CLOSED)
            self._runtime = self._runtime or Runtime.acquire()
            await self._end_episode()
            self._seed = self._seed if seed is None else seed
            self._actions = []
            self._steps = 0
            self._ended = self._lost = True  # unless the episode starts
            self._episode = self._latest = episode = await self._open_episode()
            self._miss_tracker = MissTracker(episode, self._miss_log) if self._miss_log else None
            if self._config.mode == "auto" and (why_not_exact := episode.session.why_not_exact):
                warnings.warn(f"Episodes will not repeat to the pixel: {why_not_exact}.", stacklevel=2)
            start = (
                urljoin(self._config.channel.start_url, self.task.url) if self.task else self._config.channel.start_url
            )
            try:
                result = await self._do(episode, Goto(url=start))
            except EnvError:
                await episode.leave_app()
                raise
            session, url = episode.session, result.observation.url
            if result.error:
                raise EnvError(result.error)
            if self.task and is_missed_page(url, result.report.misses):
                raise EnvError(f"The snapshot lacks the start page {url}. Mend the task's url.")
            if self._config.channel.guards and (why := await why_blocked(session, result.observation)):
                raise BlockedAtStart(f"{url} is blocked: {why}.")
            if self._config.channel.guards and session.page.response and session.page.response.status >= 500:
                raise EnvError(f"{url} answers {session.page.response.status}. Try again when the site is up.")
            if self.task and self.task.setup:
                result = await self._set_up(episode, self.task)
            self._last = result.observation
            self._ended = False
            return result.observation, self._info(result) | {
                "fingerprint": session.fingerprint.model_dump(),
                "instruction": self.task.instruction if self.task else None,
            }

    async def step(self, action: Action | Mapping[str, Any] | str) -> Transition:
        """Returns the observation, the reward, `terminated`, `truncated` and `info`.

        An action that cannot be done is reported in `info["error"]`, and the episode goes on. If the browser fails,
        the episode is truncated and `info["env_error"]` says why.
        """
        async with self._lock:
            if not (episode := self._episode) or not self._last or self._ended:
                raise WeblicaError(_CLOSED if self._closed else _NOT_RUNNING)
            self._steps += 1
            self._sent = {}
            self._writes = []
            at_limit = self._steps == self._max_steps
            unchanged = StepResult(self._last, Report(), None)
            try:
                parsed = parse_action(action)
            except ActionError as error:
                self._ended = at_limit
                return self._last, 0.0, False, at_limit, self._info(replace(unchanged, error=str(error)))
            self._actions.append(parsed)
            self._ended = True  # unless the step comes to its end
            try:
                if isinstance(parsed, Stop):
                    info = self._info(unchanged) | {"answer": parsed.answer}
                    info |= await self._grade(episode, self._last, parsed)
                    info["fetched"] = episode.take_fetched()
                    await episode.leave_app()
                    return self._last, float(bool(info["success"])), True, False, info
                result = await self._do(episode, parsed)
            except EnvError as error:
                info = self._info(unchanged) | {"env_error": str(error)}
                await self._end_episode()
                return self._last, 0.0, False, True, info
            self._last = result.observation
            self._ended = at_limit
            if at_limit:
                await episode.leave_app()
            return self._last, 0.0, False, at_limit, self._info(result)

    async def fork(self) -> "AsyncWebEnv":
        """An independent environment in the same state, reached by playing this episode's actions again."""
        if not self._config.channel.snapshot:
            raise WeblicaError("A live site cannot be forked, since its writes would be made twice. Record it first.")
        async with self._lock:
            if not self._episode or not self._last:
                raise WeblicaError(_NOT_RUNNING)
            # Copied while the lock is held, since this environment may go on stepping.
            seed, actions, steps, seen = self._seed, list(self._actions), self._steps, self._last
            exact = self._episode.session.exact
        fork = AsyncWebEnv(self._config, self._miss_log, self.task, self._max_steps, self._app)
        fork._catching_up = True
        try:
            await fork.reset(seed=seed)
            for action in actions:
                if failure := (await fork.step(action))[4]["env_error"]:
                    raise EnvError(failure)
            compared = MaskedScreen.of if self._app else (lambda each: each if exact else each.url)
            if not fork._last or compared(fork._last) != compared(seen):
                raise EnvError(
                    "The fork did not reach the same screen, so this page does not repeat. Run `weblica check`."
                )
        except BaseException:
            await fork.close()
            raise
        fork._catching_up = False
        fork._steps = steps
        fork._ended |= steps == self._max_steps
        return fork

    async def close(self) -> None:
        """With an app or `on_miss="record"`, this adds the new visits to the snapshot. Closing twice is safe."""
        async with self._lock:
            self._closed = True
            runtime, self._runtime = self._runtime, None
            async with self._own_resources:
                try:
                    await self._end_episode()
                finally:
                    if runtime:
                        await runtime.release()

    async def _do(self, episode: WebEpisode, action: Action) -> StepResult:
        if rate := self._config.rate:
            await PACE.wait_turn(host_for(action, self._config.channel.start_url, self._last), rate)
        result = await episode.do(action)
        if self._miss_tracker:
            self._miss_tracker.note(action, result.observation.url, episode.passwords.latest.entries)
        self._sent = result.report.sent
        self._writes = [f"{request.method} {request.url}" for request in result.report.requests if request.writes]
        if rate:
            PACE.charge(self._sent, rate)
        return result

    async def _set_up(self, episode: WebEpisode, task: Task) -> StepResult:
        async def do(action: Action) -> StepResult:
            result = await self._do(episode, action)
            self._last = result.observation
            return result

        try:
            result = await play_setup(task, do, lambda: episode.passwords)
        except WeblicaError:
            await episode.leave_app()
            raise
        episode.end_setup()
        return result

    async def _grade(self, episode: WebEpisode, seen: Observation, stop: Stop) -> StepInfo:
        """A check may open a page that the snapshot lacks. The episode then moves, and is graded again."""
        graded: StepInfo = {"success": None, "reason": None, "doubt": episode.session.fidelity.doubts.done}

        async def attempt() -> StepResult:
            assert self.task
            graded["doubt"] = episode.session.fidelity.doubts.done  # before a check opens another page
            page = BrowserPageState(episode.session, seen)
            graded["reason"] = await why_unmet(self.task, page, stop.answer)
            graded["success"] = graded["reason"] is None
            return StepResult(seen, page.report, None)

        if self.task and self.task.checks:
            await episode.take(stop, attempt)
        return graded

    async def _open_episode(self) -> WebEpisode:
        """Opens an episode, also if the snapshot's file has been added to since this environment was made.

        A task keeps to its own version, which the library has. Otherwise the new version is used.
        """
        while True:
            try:
                episode = WebEpisode(self._episode_config(), self._ground(), watches_triggers=bool(self._miss_log))
                await episode.open()
                return episode
            except InputError:
                channel = self._config.channel
                if not channel.snapshot:
                    raise
                if self.task:
                    if (kept := find_snapshot(channel.snapshot, channel.digest)) == channel.snapshot:
                        raise
                    self._config = self._config.with_channel(snapshot=kept)
                    continue
                with Snapshot(channel.snapshot) as present:
                    manifest = present.manifest
                    theirs = manifest.start_url, manifest.started.timestamp(), manifest.seed
                    ours = channel.start_url, channel.clock, self._config.seed
                    if present.digest == channel.digest or theirs != ours:
                        raise
                    self._config = self._config.with_channel(digest=present.digest)

    def _episode_config(self) -> SessionConfig:
        config = self._config
        if config.seed is None:  # a live site
            return config.with_channel(clock=int(time.time()))
        return replace(config, seed=episode_seed(config.seed, self._seed))

    def _ground(self) -> Ground:
        channel, app = self._config.channel, self._app
        grows = app or channel.on_miss == "record"
        growth = self._resources.growth(self._file) if self._file and grows else None
        pool = self._resources.pool(channel.start_url, app.config) if app else None
        return Ground(self._stored_paths, growth, app, pool, self._route)

    async def _end_episode(self) -> None:
        episode, self._episode = self._episode, None
        if episode:
            self._lost = episode.session.lost
            await episode.close()

    def _info(self, result: StepResult) -> StepInfo:
        assert self._episode
        session, report = self._episode.session, result.report
        if self._miss_tracker and not self._catching_up:
            self._miss_tracker.log(report.misses)
        return {
            "error": result.error,
            "env_error": None,
            "misses": report.misses,
            "left_snapshot": bool(report.misses) and session.fidelity.left_snapshot,
            "false_page": session.fidelity.doubts.shown is not None,
            "inexact": report.inexact,
            "refused": report.refused,
            "fetched": self._episode.take_fetched(),
            "analytics": report.analytics,
            "site_reads": report.site_reads,
            "dialogs": result.dialogs,
            "downloads": result.downloads,
            "page_errors": result.page_errors,
            "points": [[round(x), round(y)] for x, y in result.points],
            "exact": session.exact,
            "page_ms": session.page_ms,
        }


# What Weblica's own parts need of an environment. As methods, these would be public interface.


async def locate_in(env: AsyncWebEnv, selector: str) -> Spot | Scroll:
    """Where the element is on the screen, or a scroll towards it. It is no step, and changes nothing."""
    async with env._lock:
        if not (episode := env._episode):
            raise WeblicaError(_NOT_RUNNING)
        async with episode.in_use():
            return await episode.session.page.locate(selector)


def take_typing(env: AsyncWebEnv) -> Typing:
    """What went into password fields since this was last asked, and what the screen's fields hold."""
    return env._latest.passwords.take() if env._latest else Typing()


def signs_in(env: AsyncWebEnv, password: str) -> bool:
    """Whether replay takes this for the site's password. A snapshot's own stand-ins do not count."""
    accepted = env._config.channel.passwords
    return bool(password) and (accepted is None or password in accepted)


def accept_passwords(env: AsyncWebEnv, passwords: Iterable[str] | None) -> None:
    """From the next reset on, these passwords sign in too. With None, any password does."""
    known = env._config.channel.passwords
    accepted = None if passwords is None or known is None else (*known, *passwords)
    env._config = env._config.with_channel(passwords=accepted)


def route_of(env: AsyncWebEnv) -> Route:
    """The grown visits that the latest episode has used."""
    return env._latest.route if env._latest else Route()


def repeat_route(env: AsyncWebEnv, route: Route) -> None:
    """From the next reset on, episodes use these grown visits alone, and move to them at the same steps."""
    env._route = route


def join_job(env: object, resources: Resources) -> None:
    """Has the environment leave its instances and its new visits to a job, which merges them once."""
    if isinstance(env, AsyncWebEnv):
        env._resources = resources


def requests_sent(env: AsyncWebEnv) -> Mapping[str, int]:
    """How many requests the latest action sent to each live host."""
    return env._sent


def writes_sent(env: AsyncWebEnv) -> list[str]:
    """The method and URL of each write that the latest action led to, whatever became of it."""
    return env._writes


def lost_a_process(env: AsyncWebEnv) -> bool:
    """Once it is closed: whether the last episode lost its renderer, its browser or the proxy, or never got them."""
    return env._lost
