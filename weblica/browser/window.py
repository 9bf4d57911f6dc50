"""One episode's part of the browser: a context with its own cookies, cache, storage and tabs."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar, cast

from playwright.async_api import BrowserContext, Dialog, Download, Error as PlaywrightError, FileChooser, Page

from weblica.browser.network import PAGE_PATIENCE_S, NetworkTracker, TrackedRequest
from weblica.browser.process.chromium import Chromium
from weblica.browser.process.devtools import CdpSession, Params
from weblica.browser.tab import InitScript, Tab
from weblica.core.errors import EnvError, InputError
from weblica.core.profile import Profile
from weblica.core.traffic import GRACE_S
from weblica.core.trigger import Trigger

T = TypeVar("T")

HANG_S = 20
"""A page that keeps its thread busy for this long is taken to be stuck."""
MAX_NOTICES = 100


@dataclass
class Notices:
    """What has happened that no screenshot shows, since `Window.take_notices` was last called."""

    dialogs: list[dict[str, str]] = field(default_factory=list)
    downloads: list[Download] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    failed_page: tuple[str, str] | None = None
    """The URL that did not load, and why."""


@dataclass(frozen=True)
class PageResponse:
    """The response to a tab's navigation. The names of its headers are in lower case."""

    url: str
    status: int
    headers: dict[str, str]


class Window:
    """A browser context, with the tabs that its pages open. An agent sees and acts on the newest tab."""

    def __init__(
        self, chromium: Chromium, context: BrowserContext, profile: Profile, init_script: InitScript, live: bool
    ) -> None:
        self.chromium = chromium
        self.context = context
        self.profile = profile
        self.init_script = init_script
        self.live = live
        self.hurried = False
        """Whether page time may outrun a live server that holds a stream open, once that has had time to reply."""
        self._id = ""
        self.network = NetworkTracker(gated=init_script.exact, live=live)
        self.network.on_document = self._on_document
        self.tabs: list[Tab] = []
        self.notices = Notices()
        self.response: PageResponse | None = None
        """The response to the latest navigation."""
        self.chooser: FileChooser | None = None
        self.before_requests: Callable[[], Awaitable[object]] = lambda: asyncio.sleep(0)
        """Is awaited before requests pass the gate. The exact clock tells the cache the time here."""
        self.acting = False
        """Whether the user has acted on the page since it loaded."""
        self.trigger = Trigger()
        """What sets off the page's requests at present."""
        self.announce: Callable[[Trigger], Awaitable[None]] | None = None
        """Is given each new trigger before its requests leave. While it is None, controls are not examined."""
        if chromium.kind != "headed":
            context.on("dialog", self._on_dialog)
        context.on("page", self._on_page)

    @classmethod
    async def open(
        cls,
        chromium: Chromium,
        profile: Profile,
        port: int,
        clock: float,
        seed: int | None,
        live: bool,
        crypto_salt: int = 0,
        disposable: bool = False,
    ) -> Self:
        """Opens a blank tab behind the proxy on `port`. Its clock will show `clock`, in seconds since 1970."""
        storage = _storage_state(profile, clock)
        try:
            context = await chromium.playwright.new_context(
                proxy={"server": f"http://127.0.0.1:{port}", "bypass": "<-loopback>"},
                viewport={"width": profile.width, "height": profile.height},
                locale=profile.locale,
                timezone_id=profile.timezone,
                user_agent=profile.user_agent or chromium.user_agent,
                storage_state=storage,
            )
        except PlaywrightError as error:
            if storage and chromium.alive:
                raise InputError(
                    f"The storage state is not usable ({first_line(error)}). Save it again with Playwright."
                ) from None
            raise
        shift_ms = round(1000 * (clock - time.time()))
        init_script = InitScript(chromium.kind == "exact", seed, shift_ms, live and not disposable, crypto_salt)
        window = cls(chromium, context, profile, init_script, live)
        try:
            page = await context.new_page()
            target = await window._target_of(page)
        except BaseException:
            await window.close()
            raise
        window._id = target["browserContextId"]
        chromium.owners[window._id] = window._adopt
        window._adopt(chromium.unclaimed.pop(target["targetId"]), target).page = page
        return window

    @property
    def has_open_tab(self) -> bool:
        return any(not tab.cdp.closed for tab in self.tabs)

    @property
    def tab(self) -> Tab:
        """The newest tab that is still open."""
        if self.chromium.devtools.failure:
            raise self.chromium.devtools.failure
        if not (shown := [tab for tab in self.tabs if not tab.cdp.closed and not tab.abandoned]):
            raise EnvError("The page has closed its last tab. Reset to start again.")
        if any(tab.crashed for tab in self.tabs):
            self.chromium.suspect = True
            raise EnvError("The page has crashed. Reset to start again.")
        return shown[-1]

    async def page(self) -> Page:
        """Playwright's view of the tab."""
        tab = self.tab
        deadline = time.monotonic() + HANG_S
        while not tab.page:
            for page in self.context.pages:
                with suppress(PlaywrightError):
                    unclaimed = all(page is not other.page for other in self.tabs)
                    if unclaimed and (await self._target_of(page))["targetId"] == tab.target:
                        tab.page = page
            if not tab.page:
                if time.monotonic() > deadline or tab is not self.tab:
                    raise PlaywrightError("the new tab has no page yet")
                await asyncio.sleep(0.01)
        return tab.page

    async def guard(self, work: Awaitable[T]) -> T:
        """Awaits work that needs the page's thread. Raises EnvError if the page crashes or hangs.

        Chromium holds back every command while a tab navigates, so a navigation that waits at the gate is let through.
        """
        task = asyncio.ensure_future(work)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        task.add_done_callback(lambda done: self.network.wake())
        try:
            while await self.network.until(lambda: task.done() or self._is_blocked(), HANG_S):
                if task.done():
                    return task.result()
                self.tab  # noqa: B018 - raises if a crash is what blocks it
                await self.before_requests()
                await self.network.drain()
            raise self.stuck()
        finally:
            task.cancel()

    def stuck(self) -> EnvError:
        """Marks the browser as unfit for new episodes, and returns the error to raise."""
        self.chromium.suspect = True
        return EnvError("The page has stopped responding; a script may be in an endless loop. Reset to start again.")

    async def take_notices(self) -> Notices:
        coming = sum(tab.downloads_coming for tab in self.tabs)
        await self.network.until(lambda: len(self.notices.downloads) >= coming, GRACE_S)
        for tab in self.tabs:
            self.notices.errors += tab.errors
            tab.errors.clear()
            tab.downloads_coming = 0
        notices, self.notices = self.notices, Notices()
        return notices

    async def close_tab(self, tab: Tab) -> None:
        async with self.chromium.drawing:
            await self.chromium.devtools.browser.send("Target.closeTarget", targetId=tab.target)
            await self.network.until(lambda: tab.cdp.closed, HANG_S)

    async def close(self) -> None:
        self.chromium.owners.pop(self._id, None)
        try:
            async with asyncio.timeout(HANG_S + 10), self.chromium.drawing:
                await self.context.close()
        except Exception:  # noqa: BLE001 - a dead driver raises nothing narrower
            self.chromium.suspect = True

    def is_navigating(self) -> bool:
        targets = {tab.target for tab in self.tabs}
        return any(t.kind == "Document" and t.frame in targets and not t.committed for t in self.network.pending)

    def _is_blocked(self) -> bool:
        return self.is_navigating() or any(tab.crashed for tab in self.tabs)

    async def _target_of(self, page: Page) -> Params:
        cdp = await self.context.new_cdp_session(page)
        return cast(Params, (await cdp.send("Target.getTargetInfo"))["targetInfo"])

    def _adopt(self, cdp: CdpSession, target: Params) -> Tab:
        for opener in self.tabs:
            opener.tabs_coming = max(0, opener.tabs_coming - 1)
        tab = Tab(cdp, target["targetId"], self.network, self.init_script)
        self.tabs.append(tab)
        cdp.send("Runtime.runIfWaitingForDebugger")
        self.network.wake()
        return tab

    def _on_page(self, page: Page) -> None:
        page.on("download", self._on_download)
        if self.chromium.kind != "headed":
            page.on("filechooser", self._on_chooser)

    def _on_download(self, download: Download) -> None:
        self.notices.downloads.append(download)
        self.network.wake()

    def _on_chooser(self, chooser: FileChooser) -> None:
        self.chooser = chooser
        self.network.wake()

    async def _on_dialog(self, dialog: Dialog) -> None:
        if len(self.notices.dialogs) < MAX_NOTICES:
            self.notices.dialogs.append({"kind": dialog.type, "text": dialog.message})
        if self.announce and dialog.type in ("confirm", "prompt"):
            with suppress(EnvError):
                await self.announce(replace(self.trigger, kind="input", confirmed=True))
        with suppress(PlaywrightError):
            await dialog.accept(dialog.default_value)

    def _on_document(self, request: TrackedRequest, event: str, params: Params) -> None:
        if not (tab := next((tab for tab in self.tabs if tab.target == request.frame), None)):
            return
        if event == "Network.responseReceived":
            headers = {name.lower(): value for name, value in params["response"]["headers"].items()}
            self.response = PageResponse(request.url, params["response"]["status"], headers)
            self.chooser = None
            if self.response.status not in (204, 205):  # those leave the old page in place
                self.acting = False
                if self.trigger.kind != "start":
                    self.trigger = Trigger()
        elif event == "timeout":
            self.notices.failed_page = request.url, f"no answer came in {PAGE_PATIENCE_S} seconds"
            tab.cdp.send("Page.stopLoading")
        elif event == "Network.loadingFailed" and not request.committed:
            if params["errorText"] != "net::ERR_ABORTED":
                self.notices.failed_page = request.url, params["errorText"]
                return
            tab.downloads_coming += bool(request.responded and self.response and self.response.status == 200)
            tab.abandoned = not tab.documents and tab is not self.tabs[0]


def first_line(error: Exception) -> str:
    """The first line of a Playwright error, without the name of the call that failed."""
    line = str(error).partition("\n")[0]
    return line.partition(": ")[2] or line


def _storage_state(profile: Profile, clock: float) -> Any:
    """Playwright's `storage_state`. Cookies that are unexpired on the page's date never expire on the real clock."""
    if not profile.storage:
        return None
    unexpired = [cookie for cookie in profile.storage.cookies if not 0 < (cookie.get("expires") or -1) < clock]
    return profile.storage.model_dump() | {"cookies": [cookie | {"expires": -1} for cookie in unexpired]}
