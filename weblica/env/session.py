"""One episode from start to end: a browser window joined to a channel of the cache."""

import asyncio
import itertools
import os
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any, Self

from playwright.async_api import Download, Error as PlaywrightError

from weblica.browser.clock import Clock, ExactClock, RealClock
from weblica.browser.input import ActionExecutor
from weblica.browser.inspector import PageInspector
from weblica.browser.locate import NotYet, Point
from weblica.browser.observe import read_text, read_tree
from weblica.browser.person import PersonWatcher
from weblica.browser.process.devtools import CommandError
from weblica.browser.window import Notices, Window, first_line
from weblica.cache.proxy.protocol import ChannelConfig, Report, Tick, Upstream, Writes
from weblica.core import actions
from weblica.core.errors import ActionError, EnvError, InputError
from weblica.core.observation import Observation
from weblica.core.parallel import to_its_end
from weblica.core.profile import Profile
from weblica.core.traffic import Sent
from weblica.core.trigger import Trigger
from weblica.env.runtime import Mode, Runtime
from weblica.env.web.failures import explain_failure, explain_refusal
from weblica.env.web.fidelity import Fidelity

TYPING_PAUSE_MS = 3000
"""A page must be this old before it is typed on, and gets this long afterwards. So the timers with which it starts up,
searches and autosaves do not depend on the agent's pace."""
_NOT_INPUT = (actions.Goto, actions.Back, actions.Forward, actions.Wait, actions.Stop)


@dataclass(frozen=True)
class SessionConfig:
    """Everything that an episode's start depends on."""

    channel: ChannelConfig
    profile: Profile
    seed: int | None
    """Seeds the page's random numbers. None leaves them really random."""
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
    disposable: bool = False
    """Whether the live site is an instance that will be thrown away. There `crypto` is seeded too."""

    def with_channel(self, **changes: Any) -> Self:
        """A copy with these fields of the channel's configuration replaced."""
        return replace(self, channel=replace(self.channel, **changes))


@dataclass(frozen=True)
class StepResult:
    """What came of one action: the page as it is now, and the cache's report of the requests."""

    observation: Observation
    report: Report
    error: str | None
    retry: bool = False
    """The action's target was not ready, and may be later."""
    dialogs: list[dict[str, str]] = field(default_factory=list)
    downloads: list[dict[str, object]] = field(default_factory=list)
    page_errors: list[str] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    """Where on the screen the action was aimed."""
    scrolled: bool = False
    """The action was a scroll, and moved something."""


class Session(AbstractAsyncContextManager["Session"]):
    """One episode's browser window, clock and channel. Start it with `open`, act with `do`, and look through `page`.

    Only the session moves the clock, and tells the cache which step and trigger each request belongs to.
    """

    def __init__(self, config: SessionConfig) -> None:
        self.config = config
        self.fidelity = Fidelity()
        self.trigger = Trigger()
        """The trigger of the latest action. It describes the control only after `watch_triggers`."""
        self._step = 0
        self._writes: Writes = "all"
        self._loaded_ms = 0
        self._serials = itertools.count(1)
        self._has_begun = self._in_history = False
        self._repeatable: dict[str, bool] = {}
        self._cleanup = AsyncExitStack()

    @classmethod
    async def open(cls, config: SessionConfig) -> Self:
        """Starts a session on a blank page, at page time 0."""
        session = cls(config)
        try:
            async with session._deadline():
                await session._open()
        except BaseException:
            await session.close()
            raise
        return session

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await to_its_end(self._cleanup.aclose())

    @property
    def exact(self) -> bool:
        return isinstance(self._clock, ExactClock)

    @property
    def live(self) -> bool:
        """Whether the site itself answers: there is no snapshot, or the episode is on the app."""
        return not self.config.channel.snapshot or bool(self.config.channel.app_port)

    @property
    def online(self) -> bool:
        """Whether any request can reach the site."""
        return self.live or self.config.channel.on_miss == "record"

    @property
    def outruns_site(self) -> bool:
        """Whether page time passes faster than a live server's. With a stream open, only if it is hurried."""
        return self.live and self.exact and (self._window.hurried or not self._window.network.streams)

    @property
    def lost(self) -> bool:
        """Whether the renderer, the browser or the proxy has died."""
        return not (self._cache.alive and self._window.chromium.alive) or any(tab.crashed for tab in self._window.tabs)

    @property
    def page_ms(self) -> int:
        """Page time since the episode began."""
        return self._clock.ms

    @property
    def request_count(self) -> int:
        return self._window.network.request_count

    @property
    def socket_message_count(self) -> int:
        return self._window.network.messages_sent

    async def do(self, action: actions.Action, step: int | None = None, *, screenshot: bool = False) -> StepResult:
        """Acts, lets the page settle, and observes it. Raises EnvError if the episode cannot go on.

        `step` labels the requests that follow. Without it the action belongs to the current step, since one step of a
        flow may take several actions. `screenshot` asks for one even if the configuration turns them off.
        """
        if step is not None:
            self._step = step
        wait_ms = round(1000 * max(action.seconds, 1)) if isinstance(action, actions.Wait) else 0
        typing = isinstance(action, actions.Fill | actions.Type) and self.exact
        screenshot |= self.config.screenshots
        async with self._deadline(wait_ms / 1000):
            age_ms = self.page_ms - self._loaded_ms
            if typing and age_ms < TYPING_PAUSE_MS:
                await self._clock.settle(TYPING_PAUSE_MS - age_ms, screenshot)
            response = self._window.response
            began_ms = self.page_ms
            error = await self._act(action)
            image = await self._clock.settle(TYPING_PAUSE_MS if typing and not error else wait_ms, screenshot)
            if self._window.response is not response:
                self._loaded_ms = began_ms
            result = await self._observe(image, error)
            self.fidelity.note(action, result.report.requests, self._window, result.observation)
            return result

    def limit_writes(self, writes: Writes) -> None:
        """Sets which writes reach a live site from the next action on. A channel with guards may send fewer."""
        self._writes = writes

    def hurry(self) -> None:
        """From now on, an open socket or event stream does not hold page time to real time."""
        self._window.hurried = True

    def watch_triggers(self) -> None:
        """From now on, examines each control before an action uses it."""
        self._window.announce = self.announce

    async def announce(self, trigger: Trigger) -> None:
        """Tells the cache what sets off the requests that follow."""
        self._set_trigger(trigger)
        if self.online:
            await (self._window.before_requests() if self.exact else self._sync_cache())

    def may_reopen(self, url: str) -> bool:
        """Whether the latest request for this live page was a read that opening its address would repeat."""
        return self._repeatable.get(url.partition("#")[0], False)

    # For a headed window, in which a person acts in place of `do`

    def watch_person(self) -> PersonWatcher:
        """From now on, the person's actions count as the session's steps."""

        async def tell_cache() -> None:
            self._step = watcher.step
            await self._sync_cache()

        watcher = PersonWatcher(self._window, self.config.profile.height, tell_cache)
        return watcher

    @property
    def has_open_tab(self) -> bool:
        """False once the person has closed the window."""
        return self._window.has_open_tab

    async def show_start(self) -> Report:
        """Opens the start page for a person, who may close the window before it has loaded."""
        self._window.context.on("dialog", lambda dialog: None)  # with no listener, Playwright dismisses it at once
        self._window.tab.cdp.send("Emulation.setScrollbarsHidden", hidden=True)  # so the page is as wide as an agent's
        try:
            result = await self.do(actions.Goto(url=self.config.channel.start_url))
        except EnvError:
            if self.has_open_tab:
                raise
            return Report()
        if result.error and self.has_open_tab:
            raise EnvError(result.error)
        return result.report

    async def hand_over(self) -> None:
        """Lets a person browse unwatched. Every request from now on counts as their own doing."""
        self._window.acting = True
        await self._sync_cache()

    async def _sync_cache(self) -> None:
        """Tells the cache the present page time, step and trigger."""
        await self._send_tick(self.page_ms)

    async def report(self) -> Report:
        """What has happened on the channel since the last action or the last call."""
        return await self._channel.report()

    async def _open(self) -> None:
        config = self.config
        runtime = await self._cleanup.enter_async_context(Runtime.shared())
        self._cache = await runtime.cache(config.upstream)  # it loads while the browser starts
        chromium = await runtime.borrow(config.mode)
        self._cleanup.push_async_callback(runtime.give_back, chromium)
        self.fingerprint = chromium.fingerprint
        self.user_agent = chromium.user_agent  # the browser's own, which the profile may override
        self.why_not_exact = runtime.why_not_exact
        exact = chromium.kind == "exact"
        self._channel = await self._cache.open(replace(config.channel, browser="exact" if exact else "portable"))
        self._cleanup.push_async_callback(self._channel.close)
        self._window = await Window.open(
            chromium,
            config.profile,
            self._channel.port,
            config.channel.clock,
            config.seed,
            self.live,
            config.crypto_salt,
            config.disposable,
        )
        self._cleanup.push_async_callback(self._window.close)
        self._channel.on_held = self._window.network.hold
        self._clock: Clock = (ExactClock if exact else RealClock)(self._window, self._send_tick)
        self._executor = ActionExecutor(self._window, self._clock, config.channel.start_url)
        self.page: PageInspector = PageInspector(self._window)
        if config.channel.guards or config.channel.spool:
            self.watch_triggers()
        await self._clock.start(config.channel.clock)

    async def _act(self, action: actions.Action) -> ActionError | None:
        """Tells the cache what is coming and carries out the action. Returns the error if it cannot be done."""
        if not isinstance(action, actions.Wait | actions.Stop):
            self._window.acting = not isinstance(action, _NOT_INPUT)
            self._in_history = isinstance(action, actions.Back | actions.Forward)
            self._set_trigger(Trigger("start" if self._opens_start(action) else "input"))
            self._has_begun = True
        if not self.exact or self.config.channel.guards or self._writes != "all":  # a worker's requests pass no gate
            await self._sync_cache()
        elif self._window.network.streams:  # a socket's messages pass no gate, yet belong to this step
            await self._window.before_requests()
        try:
            await self._executor.do(action)
        except ActionError as error:
            return error
        return None

    def _opens_start(self, action: actions.Action) -> bool:
        """Whether this is the first page, or an explorer's return to it as a visitor who has done nothing."""
        if not isinstance(action, actions.Goto):
            return False
        return not self._has_begun or (self._writes == "none" and action.url == self.config.channel.start_url)

    def _set_trigger(self, trigger: Trigger) -> None:
        self.trigger = self._window.trigger = replace(trigger, serial=next(self._serials))

    async def _send_tick(self, ms: int) -> Sent | None:
        streams = self._window.network.streams
        tick = Tick(
            ms=ms,
            step=self._step,
            acting=self._window.acting,
            # An agent that may write has not asked to write again by going back to a page.
            writes="new" if self._in_history and self.config.channel.guards else self._writes,
            streams=tuple(stream.url for stream in streams),
            connecting=sum(stream.kind == "WebSocket" and not stream.responded for stream in streams),
            messages=self.socket_message_count,
            trigger=self._window.trigger,
        )
        return await self._channel.tick(tick)

    async def _observe(self, screenshot: bytes, problem: ActionError | None) -> StepResult:
        window = self._window
        notices = await window.take_notices()
        downloads = [await _describe_download(download) for download in notices.downloads]
        (url, title, text), report = await asyncio.gather(window.guard(read_text(window)), self._channel.report())
        if report.damage:
            raise InputError(report.damage)
        if report.app_failure:
            raise EnvError(report.app_failure)
        for requests in (report.misses, report.inexact):  # assets are asked for in any order
            requests.sort(key=itemgetter("url", "method"))
        self._repeatable |= report.repeatable
        lines = [f"[{dialog['kind']}, accepted] {dialog['text']}" for dialog in notices.dialogs]
        lines += [f"[downloaded] {download['name']}" for download in downloads]
        if window.chooser:
            lines.append("[a file chooser is open; answer it with upload]")
        tree = await window.guard(read_tree(window)) if self.config.tree else None
        marks = await self.page.marks() if self.config.marks else None
        return StepResult(
            Observation(screenshot, url, title, "\n".join([*lines, text]), tree, marks),
            report,
            error=str(problem) if problem else self._page_error(url, notices, report),
            retry=isinstance(problem, NotYet),
            dialogs=notices.dialogs,
            downloads=downloads,
            page_errors=notices.errors,
            points=self._executor.points,
            scrolled=self._executor.scrolled,
        )

    def _page_error(self, url: str, notices: Notices, report: Report) -> str | None:
        """Why the page did not load, or else why a guard held back one of its writes."""
        if notices.failed_page:
            return explain_failure(*notices.failed_page)
        if url.partition("#")[0] in report.failures:
            return explain_failure(url, report.failures[url.partition("#")[0]])
        # What the start page tries by itself is not the agent's doing.
        return explain_refusal(report.refused) if self._step and self.config.channel.guards else None

    @asynccontextmanager
    async def _deadline(self, extra_s: float = 0) -> AsyncIterator[None]:
        """Turns a timeout, or a failure of the browser, into EnvError."""
        try:
            async with asyncio.timeout(self.config.timeout + extra_s):
                yield
        except TimeoutError:
            if hasattr(self, "_window"):
                self._window.chromium.suspect = True
            raise EnvError(
                f"The page did not settle in {self.config.timeout:g} seconds. Reset to start again."
            ) from None
        except Exception as error:
            if not isinstance(error, PlaywrightError | CommandError) and type(error) is not Exception:
                raise  # a bare Exception is how Playwright says that its driver has died
            raise EnvError(f"The browser failed ({first_line(error)}). Reset to start again.") from None


async def _describe_download(download: Download) -> dict[str, object]:
    """Waits for the download to end. The file itself is removed with the episode."""
    size = None
    with suppress(PlaywrightError):
        size = os.path.getsize(await download.path())
    return {"name": download.suggested_filename, "url": download.url, "bytes": size}
