"""One Chromium process. It ends when its pipe closes, so it never outlives its parent."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal, Self

from playwright.async_api import Browser, Playwright

from weblica.browser.process.devtools import Bridge, CdpSession, DevTools, Params
from weblica.browser.process.find import find_browser, font_digest
from weblica.core.errors import EnvError
from weblica.core.io.scratch import scratch_folder
from weblica.core.parallel import off_the_loop
from weblica.core.profile import Fingerprint

Kind = Literal["exact", "portable", "headed"]

START_DEADLINE_S = 60

_FEATURES_OFF = (
    "AcceptCHFrame,AutofillServerCommunication,BackForwardCache,CompressionDictionaryTransport,HttpsUpgrades,"
    "IsolateSandboxedIframes,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,Prerender2,Translate,"
    "RasterInducingScroll,"  # or a scrolled panel would be drawn a step late
    "DeferRendererTasksAfterInput"  # or a click's requests would wait for a frame
)
_FLAGS = [
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    "--password-store=basic",
    "--use-mock-keychain",
    "--disable-field-trial-config",
    f"--disable-features={_FEATURES_OFF}",
    "--disable-back-forward-cache",
    "--disable-breakpad",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    "--disable-hang-monitor",
    "--disable-ipc-flooding-protection",
    "--disable-popup-blocking",
    "--disable-prompt-on-repost",
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-smooth-scrolling",
    "--force-color-profile=srgb",
    "--enable-unsafe-swiftshader",
    # Nothing may leave but through an episode's proxy.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
    # One renderer for each episode, so that its frames, popups and later pages all share one clock.
    "--disable-site-isolation-trials",
    "--renderer-process-limit=1",
]
_HEADLESS = [
    "--headless",
    "--hide-scrollbars",
    "--mute-audio",
    "--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4",
]
_KIND_FLAGS = {
    "exact": [*_HEADLESS, "--deterministic-mode", "--disable-partial-raster"],
    "portable": _HEADLESS,
    "headed": [],
}
# Chromium wants its pipe on descriptors 3 and 4. The shell stays, to remove its folder even if we have been killed.
_RUN_THEN_TIDY = 'folder=$1; shift; "$@" 3<&0 4>&1 0</dev/null 1>&2; rm -rf -- "$folder"'


class Chromium:
    """A running browser, with our DevTools connection and Playwright's. Start one with `launch`."""

    playwright: Browser
    fingerprint: Fingerprint
    user_agent: str
    sandboxed: bool

    def __init__(self, kind: Kind, process: asyncio.subprocess.Process, files: ExitStack) -> None:
        assert process.stdout and process.stdin
        self.kind = kind
        self._process = process
        self._files = files
        self.devtools = DevTools(process.stdout, process.stdin)
        self.devtools.browser.listener = self._on_event
        # Page time outruns real time, and a click dated before its page was loaded crashes the renderer.
        self.devtools.input_lead_s = 30 * 86_400 if kind == "exact" else 0
        self._bridge: Bridge | None = None
        self.drawing = asyncio.Lock()
        """Two frames at once, even of different pages, crash the browser."""
        self.owners: dict[str, Callable[[CdpSession, Params], object]] = {}
        """For each browser context, the callback that takes its new pages."""
        self.unclaimed: dict[str, CdpSession] = {}
        self.suspect = False
        """A page hung or crashed here, so no new episode should start in this browser."""

    @classmethod
    async def launch(cls, playwright: Playwright, kind: Kind, trusted_key: str) -> Self:
        program = find_browser(headed=kind == "headed")
        flags = [*_FLAGS, *_KIND_FLAGS[kind], f"--ignore-certificate-errors-spki-list={trusted_key}"]
        if os.geteuid() != 0:
            with suppress(EnvError):  # the sandbox needs rights that many containers lack
                return await cls._start(playwright, kind, program, flags)
        return await cls._start(playwright, kind, program, [*flags, "--no-sandbox"])

    @classmethod
    async def _start(cls, playwright: Playwright, kind: Kind, program: Path, flags: list[str]) -> Self:
        with ExitStack() as files:
            folder = files.enter_context(scratch_folder())
            log = files.enter_context((folder / "log").open("a+", errors="replace"))
            (folder / "downloads").mkdir()
            shell = ["/bin/sh", "-c", _RUN_THEN_TIDY, "sh", str(folder)]
            command = [*shell, str(program), *flags, f"--user-data-dir={folder}/profile"]
            process = await asyncio.create_subprocess_exec(
                *command,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
                limit=1 << 30,
                start_new_session=True,
            )
            chromium = cls(kind, process, files.pop_all())
        chromium.sandboxed = "--no-sandbox" not in flags
        try:
            async with asyncio.timeout(START_DEADLINE_S):
                await chromium._connect(playwright, folder / "downloads")
        except BaseException as error:
            log.seek(0)
            lines = log.read().strip().splitlines() or ["it said nothing"]
            await chromium.close()
            if not isinstance(error, Exception):
                raise
            cause = next((line for line in lines if "rror" in line or "ERROR" in line), lines[-1])
            raise EnvError(f"{program} did not start ({cause[-200:]}). Run `weblica doctor`.") from None
        return chromium

    async def _connect(self, playwright: Playwright, downloads: Path) -> None:
        version = await self.devtools.browser.send("Browser.getVersion")
        self.user_agent = version["userAgent"].replace("HeadlessChrome", "Chrome")
        self._bridge = await Bridge.start(self.devtools)
        self.playwright = await playwright.chromium.connect_over_cdp(self._bridge.url, artifacts_dir=downloads)
        await self.devtools.browser.send(
            "Target.setAutoAttach",
            autoAttach=True,
            waitForDebuggerOnStart=True,
            flatten=True,
            filter=[{"type": "page"}],
        )
        self.fingerprint = Fingerprint(browser=version["product"], fonts=await asyncio.to_thread(font_digest))

    @property
    def alive(self) -> bool:
        return not self.devtools.failure and not (self._bridge and self._bridge.ended)

    async def close(self) -> None:
        if self.alive:
            self.devtools.browser.send("Browser.close")
            await asyncio.wait([self.devtools.reading], timeout=2)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # the group that this process was started as the leader of
        assert self._process.stdin
        self._process.stdin.close()
        await self._process.wait()
        if self._bridge:
            await self._bridge.close()
        await off_the_loop(self._files.close)

    def _on_event(self, event: str, params: Params) -> None:
        if event == "Target.attachedToTarget" and (session := params.get("session")):
            target = params["targetInfo"]
            if owner := self.owners.get(target.get("browserContextId")):
                owner(session, target)
            else:
                self.unclaimed[target["targetId"]] = session
                session.send("Runtime.runIfWaitingForDebugger")
        elif event == "Target.detachedFromTarget":
            self.unclaimed.pop(params.get("targetId", ""), None)
