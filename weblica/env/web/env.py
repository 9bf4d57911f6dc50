"""The web environment, on a snapshot or on a live site."""

import asyncio
import hashlib
import time
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import urljoin

from weblica.browser.locate import Spot, locate
from weblica.cache.proxy.protocol import Report
from weblica.core.actions import Action, Goto, Scroll, Stop, parse_action
from weblica.core.errors import ActionError, EnvError, InputError, WeblicaError
from weblica.core.observation import Observation
from weblica.core.parallel import off_the_loop
from weblica.core.password_entry import Typing
from weblica.core.step_info import StepInfo, Transition
from weblica.core.task import Task
from weblica.core.traffic import is_missed_page
from weblica.env.runtime import Runtime
from weblica.env.session import Session, SessionConfig, StepResult
from weblica.env.web.blocked import BlockedAtStart, why_blocked
from weblica.env.web.miss_log import MissTracker
from weblica.env.web.page_state import BrowserPageState
from weblica.env.web.password_fields import PasswordTracker
from weblica.env.web.rate_limit import PACE, host_for
from weblica.env.web.record_on_miss import RecordOnMiss
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_snapshot
from weblica.tasks.grading import why_unmet


def episode_seed(recorded: int, seed: int) -> int:
    """Seed 0 is the recording's own."""
    return recorded if seed == 0 else int.from_bytes(hashlib.sha256(f"{recorded} {seed}".encode()).digest()[:8])


class AsyncWebEnv:
    """Made by `weblica.make_async`. The browser and the proxy start at the first `reset`."""

    def __init__(
        self, plan: SessionConfig, miss_log: Path | None = None, task: Task | None = None, max_steps: int | None = None
    ) -> None:
        self.task = task
        self._plan, self._miss_log, self._max_steps = plan, miss_log, max_steps
        self._runtime: Runtime | None = None
        self._session: Session | None = None
        self._typist: PasswordTracker | None = None
        self._way: MissTracker | None = None
        self._growth: RecordOnMiss | None = None
        self._last: Observation | None = None
        self._seed = self._steps = 0
        self._actions: list[Action] = []
        self._ended = self._closed = self._catching_up = False
        self._turn = asyncio.Lock()
        self._lost = False
        self._sent: Mapping[str, int] = {}

    @property
    def digest(self) -> str | None:
        """The snapshot's. None on a live site."""
        return self._plan.line.digest or None

    @property
    def screen_size(self) -> tuple[int, int]:
        return self._plan.profile.width, self._plan.profile.height

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def reset(self, *, seed: int | None = None) -> tuple[Observation, StepInfo]:
        """Starts a new episode, which shares nothing with any other. With no seed it keeps the last, at first 0."""
        if not isinstance(seed, int | None):
            raise InputError(f"The seed must be a whole number, not {seed!r}.")
        async with self._turn:
            if self._closed:
                raise WeblicaError("This environment is closed. Make another.")
            self._runtime = self._runtime or Runtime.acquire()
            await self._end_episode()
            self._seed, self._actions, self._ended = self._seed if seed is None else seed, [], True
            self._steps, self._lost = 0, True
            self._session = session = await self._open_session()
            self._typist = PasswordTracker(session)
            self._way = MissTracker(session, self._typist) if self._miss_log else None
            if self._plan.mode == "auto" and session.why_not_exact:
                warnings.warn(f"Episodes will not repeat to the pixel: {session.why_not_exact}.", stacklevel=2)
            start = urljoin(self._plan.line.start_url, self.task.url) if self.task else self._plan.line.start_url
            result = await self._do(session, Goto(url=start))
            if result.error:
                raise EnvError(result.error)
            if self.task and is_missed_page(result.observation.url, result.report.misses):
                raise EnvError(f"The snapshot lacks the start page {result.observation.url}. Mend the task's url.")
            if self._plan.line.guards and (why := await why_blocked(session, result.observation)):
                raise BlockedAtStart(f"{result.observation.url} is blocked: {why}.")
            if self._plan.line.guards and (answer := session.window.answer) and answer.status >= 500:
                raise EnvError(f"{result.observation.url} answers {answer.status}. Try again when the site is up.")
            self._last, self._ended = result.observation, False
            return result.observation, self._info(result) | {
                "fingerprint": session.window.chromium.fingerprint.model_dump(),
                "instruction": self.task.instruction if self.task else None,
            }

    async def step(self, action: Action | Mapping[str, Any] | str) -> Transition:
        """Returns the observation, the reward, `terminated`, `truncated` and `info`.

        An action that cannot be done is reported in `info["error"]`, and the episode goes on. If the browser fails,
        the episode is truncated and `info["env_error"]` says why.
        """
        async with self._turn:
            if not self._session or not self._last or self._ended:
                raise WeblicaError(
                    "This environment is closed. Make another."
                    if self._closed
                    else "No episode is running. Call reset() first."
                )
            self._steps, self._sent = self._steps + 1, {}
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
                    info |= await self._grade(self._session, self._last, parsed.answer)
                    return self._last, float(bool(info["success"])), True, False, info
                self._session.step += 1
                result = await self._do(self._session, parsed)
            except EnvError as error:
                info = self._info(unchanged) | {"env_error": str(error)}
                await self._end_episode()
                return self._last, 0.0, False, True, info
            self._last, self._ended = result.observation, at_limit
            return self._last, 0.0, False, at_limit, self._info(result)

    async def fork(self) -> "AsyncWebEnv":
        """An independent environment in the same state, reached by playing this episode's actions again."""
        if not self._plan.line.snapshot:
            raise WeblicaError("A live site cannot be forked, since its writes would be made twice. Record it first.")
        async with self._turn:
            if not self._session or not self._last:
                raise WeblicaError("No episode is running. Call reset() first.")
            seed, actions, seen, exact = self._seed, list(self._actions), self._last, self._session.exact
            steps = self._steps
        twin = AsyncWebEnv(self._plan, self._miss_log, self.task, self._max_steps)
        twin._catching_up = True
        try:
            await twin.reset(seed=seed)
            for action in actions:
                if failure := (await twin.step(action))[4]["env_error"]:
                    raise EnvError(failure)
            if not twin._last or (twin._last != seen if exact else twin._last.url != seen.url):
                raise EnvError(
                    "The fork did not reach the same screen, so this page does not repeat. Run `weblica check`."
                )
        except BaseException:
            await twin.close()
            raise
        twin._catching_up, twin._steps = False, steps
        twin._ended |= steps == self._max_steps
        return twin

    async def close(self) -> None:
        """With `on_miss="record"`, this adds what was fetched to the snapshot. Closing twice is safe."""
        async with self._turn:
            self._closed = True
            runtime, self._runtime = self._runtime, None
            growth, self._growth = self._growth, None
            try:
                await self._end_episode()
            finally:
                if runtime:
                    await runtime.release()
            if growth:
                await off_the_loop(growth.merge)

    async def _do(self, session: Session, action: Action) -> StepResult:
        if rate := self._plan.rate:
            await PACE.wait_turn(host_for(action, self._plan.line.start_url, self._last), rate)
        result = await (self._way or self._typist or session).do(action)
        self._sent = result.report.sent
        if rate:
            PACE.charge(self._sent, rate)
        return result

    async def _grade(self, session: Session, seen: Observation, answer: str | None) -> StepInfo:
        doubt = session.fidelity.doubts.done  # before a check opens another page
        if not self.task or not self.task.checks:
            return {"success": None, "reason": None, "doubt": doubt}
        reason = await why_unmet(self.task, BrowserPageState(session, seen), answer)
        return {"success": reason is None, "reason": reason, "doubt": doubt}

    async def _open_session(self) -> Session:
        """If the snapshot has grown, and the cache no longer has it as it was, the grown one is taken.

        A task stays with its own, which the library has kept.
        """
        while True:
            try:
                return await Session.open(self._episode_plan())
            except InputError:
                line = self._plan.line
                if not line.snapshot:
                    raise
                if self.task:
                    if (kept := find_snapshot(line.snapshot, line.digest)) == line.snapshot:
                        raise
                    self._plan = replace(self._plan, line=replace(line, snapshot=kept))
                    continue
                with Snapshot(line.snapshot) as present:
                    manifest = present.manifest
                    origin = manifest.start_url, manifest.started.timestamp(), manifest.seed
                    if present.digest == line.digest or origin != (line.start_url, line.clock, self._plan.seed):
                        raise
                    self._plan = replace(self._plan, line=replace(line, digest=present.digest))

    def _episode_plan(self) -> SessionConfig:
        plan, recorded = self._plan, self._plan.seed
        if recorded is None:
            return replace(plan, line=replace(plan.line, clock=int(time.time())))
        if plan.line.snapshot and plan.line.on_miss == "record":
            self._growth = self._growth or RecordOnMiss(plan.line.snapshot)
            plan = replace(plan, line=self._growth.next_episode(plan.line))
        return replace(plan, seed=episode_seed(recorded, self._seed))

    async def _end_episode(self) -> None:
        session, self._session = self._session, None
        if session:
            self._lost = session.lost
            await session.close()

    def _info(self, result: StepResult) -> StepInfo:
        assert self._session
        report, fidelity = result.report, self._session.fidelity
        if self._miss_log and self._way and not self._catching_up:
            self._way.log(self._miss_log, result)
        return {
            "error": result.error,
            "env_error": None,
            "misses": report.misses,
            "left_snapshot": bool(report.misses) and fidelity.left_snapshot,
            "false_page": fidelity.doubts.shown is not None,
            "inexact": report.inexact,
            "refused": report.refused,
            "fetched": self._growth.fetched() if self._growth else [],
            "analytics": report.analytics,
            "site_reads": report.site_reads,
            "dialogs": result.dialogs,
            "downloads": result.downloads,
            "page_errors": result.page_errors,
            "points": [[round(x), round(y)] for x, y in result.points],
            "exact": self._session.exact,
            "page_ms": self._session.clock.ms,
        }


# What Weblica's own parts need of an environment. As methods, these would be public interface.


async def locate_in(env: AsyncWebEnv, selector: str) -> Spot | Scroll:
    """Where the element is on the screen, or a scroll towards it. It is no step, and changes nothing."""
    async with env._turn:
        if not env._session:
            raise WeblicaError("No episode is running. Call reset() first.")
        return await env._session.window.guard(locate(env._session.window, selector))


def take_typing(env: AsyncWebEnv) -> Typing:
    """What went into password fields since this was last asked, and what the screen's fields hold."""
    return env._typist.take() if env._typist else Typing()


def signs_in(env: AsyncWebEnv, password: str) -> bool:
    """Whether replay takes this for the site's password. A snapshot's own stand-ins do not count."""
    accepted = env._plan.line.passwords
    return bool(password) and (accepted is None or password in accepted)


def accept_passwords(env: AsyncWebEnv, passwords: Iterable[str] | None) -> None:
    """From the next reset on, these sign in too. With None, any does."""
    line = env._plan.line
    accepted = None if passwords is None or line.passwords is None else (*line.passwords, *passwords)
    env._plan = replace(env._plan, line=replace(line, passwords=accepted))


def requests_sent(env: AsyncWebEnv) -> Mapping[str, int]:
    """How many the latest action sent to each live host."""
    return env._sent


def lost_a_process(env: AsyncWebEnv) -> bool:
    """Once it is closed: whether the last episode lost its renderer, its browser or the proxy, or never got them."""
    return env._lost
