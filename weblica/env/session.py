"""One episode from start to end: a browser window joined to a line of the cache."""

import asyncio
import itertools
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Self

from playwright.async_api import Download
from playwright.async_api import Error as PlaywrightError

from weblica.browser.clock import Clock, ExactClock, RealClock
from weblica.browser.input import ActionExecutor
from weblica.browser.locate import NotYet, Point
from weblica.browser.observe import read_marks, read_text, read_tree
from weblica.browser.process.devtools import CommandError
from weblica.browser.window import Window, first_line
from weblica.cache.proxy.client import ChannelClient
from weblica.cache.proxy.protocol import ChannelConfig, Report, Tick, Upstream, Writes
from weblica.core import actions
from weblica.core.errors import ActionError, EnvError, InputError
from weblica.core.observation import Observation
from weblica.core.profile import Profile
from weblica.core.traffic import Sent
from weblica.core.trigger import Trigger
from weblica.env.runtime import Mode, Runtime
from weblica.env.web.failures import explain_failure, explain_refusal
from weblica.env.web.fidelity import Fidelity

TYPING_PAUSE_MS = 3000
"""A page is this old before it is typed on, and gets this long afterwards. Then the timers with which it starts up,
searches and autosaves do not depend on the agent's pace."""
_NOT_INPUT = (actions.Goto, actions.Back, actions.Forward, actions.Wait, actions.Stop)


@dataclass(frozen=True)
class SessionConfig:
    """Everything that an episode's start depends on."""

    line: ChannelConfig
    profile: Profile
    seed: int | None
    """None leaves the page its real randomness."""
    mode: Mode = "auto"
    upstream: Upstream = field(default_factory=Upstream)
    tree: bool = False
    marks: bool = False
    screenshots: bool = True
    timeout: float = 120
    rate: float | None = None
    """The actions a second that all episodes together may take on one host."""
    crypto_salt: int = 0
    """On replay, changes what `crypto` gives and nothing else."""


@dataclass(frozen=True)
class StepResult:
    """What came of one action."""

    observation: Observation
    report: Report
    error: str | None
    retry: bool = False
    """The action's target was not ready, and may be later."""
    dialogs: list[dict[str, str]] = field(default_factory=list)
    downloads: list[dict[str, object]] = field(default_factory=list)
    page_errors: list[str] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)


class Session:
    window: Window
    clock: Clock
    _channel: ChannelClient
    hands: ActionExecutor

    def __init__(self, config: SessionConfig) -> None:
        self.config = config
        self.step = 0
        """Labels what is recorded. The caller counts, since a step of a flow may take several actions."""
        self.writes: Writes = "all"
        """A line with guards may send fewer."""
        self.trigger = Trigger()
        """That of the latest action, where triggers are watched."""
        self.why_not_exact: str | None = None
        self.fidelity = Fidelity()
        self._loaded_ms = 0
        self._serials = itertools.count(1)
        self._has_begun = self._in_history = False
        self._repeatable: dict[str, bool] = {}
        self._cleanup = AsyncExitStack()

    @classmethod
    async def open(cls, config: SessionConfig) -> Self:
        """A blank page at page time 0."""
        session = cls(config)
        try:
            async with session._deadline():
                await session._open()
        except BaseException:
            await session.close()
            raise
        return session

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        closing = asyncio.ensure_future(self._cleanup.aclose())
        try:
            await asyncio.shield(closing)
        except asyncio.CancelledError:  # Ctrl-C must not leave a recording unsaved, or a process behind
            await closing
            raise

    @property
    def exact(self) -> bool:
        return isinstance(self.clock, ExactClock)

    @property
    def online(self) -> bool:
        return not self.config.line.snapshot or self.config.line.on_miss == "record"

    @property
    def lost(self) -> bool:
        """Whether its renderer, its browser or the proxy has died."""
        return not (self._cache.alive and self.window.chromium.alive) or any(tab.crashed for tab in self.window.tabs)

    async def do(self, action: actions.Action) -> StepResult:
        """Acts, lets the page settle, and looks. Raises EnvError if the episode cannot go on."""
        wait_ms = round(1000 * max(action.seconds, 1)) if isinstance(action, actions.Wait) else 0
        typing = isinstance(action, actions.Fill | actions.Type) and self.exact
        async with self._deadline(wait_ms / 1000):
            if typing and (age_ms := self.clock.ms - self._loaded_ms) < TYPING_PAUSE_MS:
                await self.clock.settle(TYPING_PAUSE_MS - age_ms)
            error, response, began_ms = None, self.window.response, self.clock.ms
            if not isinstance(action, actions.Wait | actions.Stop):
                self.window.acting = not isinstance(action, _NOT_INPUT)
                self._in_history = isinstance(action, actions.Back | actions.Forward)
                self._set_trigger(Trigger("start" if self._opens_start(action) else "input"))
                self._has_begun = True
            if not self.exact or self.config.line.guards or self.writes != "all":  # a worker's requests pass no gate
                await self.tell(self.clock.ms)
            elif self.window.network.streams:  # a socket's messages pass no gate, yet belong to this step
                await self.window.before_requests()
            try:
                await self.hands.do(action)
            except ActionError as problem:
                error = problem
            screenshot = await self.clock.settle(TYPING_PAUSE_MS if typing and not error else wait_ms)
            if self.window.response is not response:
                self._loaded_ms = began_ms
            result = await self._observe(screenshot, error)
            self.fidelity.note(action, result.report.requests, self.window, result.observation)
            return result

    def watch_triggers(self) -> None:
        """Has each control examined before it is used."""
        self.window.announce = self.announce

    async def announce(self, trigger: Trigger) -> None:
        """Tells the line what sets off the requests that follow."""
        self._set_trigger(trigger)
        if self.online:
            await (self.window.before_requests() if self.exact else self.tell(self.clock.ms))

    def may_reopen(self, url: str) -> bool:
        """Whether the latest request for this live page was a read that opening its address would repeat."""
        return self._repeatable.get(url.partition("#")[0], False)

    async def tell(self, ms: int) -> Sent | None:
        network = self.window.network
        streams = network.streams
        connecting = sum(stream.kind == "WebSocket" and not stream.responded for stream in streams)
        urls = tuple(stream.url for stream in streams)
        # An agent that may write has not asked to write again by going back to a page.
        writes = "new" if self._in_history and self.config.line.guards else self.writes
        window, messages = self.window, network.messages_sent
        return await self._channel.tick(
            Tick(ms, self.step, window.acting, writes, urls, connecting, messages, window.trigger)
        )

    async def report(self) -> Report:
        """What has happened on the line since the last action, or since this was last asked."""
        return await self._channel.report()

    def _opens_start(self, action: actions.Action) -> bool:
        """An explorer comes back to the start page as a visitor who has done nothing."""
        if not isinstance(action, actions.Goto):
            return False
        return not self._has_begun or (self.writes == "none" and action.url == self.config.line.start_url)

    def _set_trigger(self, trigger: Trigger) -> None:
        self.trigger = self.window.trigger = replace(trigger, serial=next(self._serials))

    async def _open(self) -> None:
        config, runtime = self.config, await self._cleanup.enter_async_context(Runtime.shared())
        self._cache = await runtime.cache(config.upstream)  # it loads while the browser starts
        chromium = await runtime.borrow(config.mode)
        self._cleanup.push_async_callback(runtime.give_back, chromium)
        self.why_not_exact, exact = runtime.why_not_exact, chromium.kind == "exact"
        self._channel = await self._cache.open(replace(config.line, browser="exact" if exact else "portable"))
        self._cleanup.push_async_callback(self._channel.close)
        live = not config.line.snapshot
        self.window = await Window.open(
            chromium, config.profile, self._channel.port, config.line.clock, config.seed, live, config.crypto_salt
        )
        self._cleanup.push_async_callback(self.window.close)
        self._channel.on_held = self.window.network.hold
        self.clock = (ExactClock if exact else RealClock)(self.window, self.tell)
        self.clock.pictures = config.screenshots
        self.hands = ActionExecutor(self.window, self.clock, config.line.start_url)
        if config.line.guards or config.line.spool:
            self.watch_triggers()
        await self.clock.start(config.line.clock)

    async def _observe(self, screenshot: bytes, problem: ActionError | None) -> StepResult:
        window, guard = self.window, self.window.guard
        notices = await window.take_notices()
        downloads = [await _finished(download) for download in notices.downloads]
        (url, title, text), report = await asyncio.gather(guard(read_text(window)), self._channel.report())
        if report.damage:
            raise InputError(report.damage)
        report.misses.sort(key=lambda miss: (miss["url"], miss["method"]))  # assets are asked for in any order
        report.inexact.sort(key=lambda response: (response["url"], response["method"]))
        lines = [f"[{dialog['kind']}, accepted] {dialog['text']}" for dialog in notices.dialogs]
        lines += [f"[downloaded] {download['name']}" for download in downloads]
        lines += ["[a file chooser is open; answer it with upload]"] * bool(window.chooser)
        tree = await guard(read_tree(window)) if self.config.tree else None
        marks = await guard(read_marks(window)) if self.config.marks else None
        observation = Observation(screenshot, url, title, "\n".join([*lines, text]), tree, marks)
        failed = notices.failed_page or (
            (url, report.failures[url.partition("#")[0]]) if url.partition("#")[0] in report.failures else None
        )
        error = str(problem) if problem else explain_failure(*failed) if failed else None
        if self.step and self.config.line.guards:  # what the start page tries by itself is not the agent's doing
            error = error or explain_refusal(report.refused)
        self._repeatable |= report.repeatable
        retry = isinstance(problem, NotYet)
        return StepResult(
            observation, report, error, retry, notices.dialogs, downloads, notices.errors, self.hands.points
        )

    @asynccontextmanager
    async def _deadline(self, extra: float = 0) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self.config.timeout + extra):
                yield
        except TimeoutError:
            if hasattr(self, "window"):
                self.window.chromium.suspect = True
            raise EnvError(
                f"The page did not settle in {self.config.timeout:g} seconds. Reset to start again."
            ) from None
        except Exception as error:
            if not isinstance(error, PlaywrightError | CommandError) and type(error) is not Exception:
                raise  # a bare Exception is how Playwright says that its driver has died
            raise EnvError(f"The browser failed ({first_line(error)}). Reset to start again.") from None


async def _finished(download: Download) -> dict[str, object]:
    """The file is in a folder that goes when the episode does."""
    size = None
    with suppress(PlaywrightError):
        size = os.path.getsize(await download.path())
    return {"name": download.suggested_filename, "url": download.url, "bytes": size}
