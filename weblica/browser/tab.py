"""One page of an episode: its DevTools session, its frames and its workers."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from playwright.async_api import Page

from weblica.browser import scripts
from weblica.browser.network import NetworkTracker
from weblica.browser.process.devtools import CdpSession, CommandError, Params

WORLD = "weblica"
"""Our own scripts run in a world of their own, which a page can neither see nor break."""
MAX_ERRORS = 20
_SIGNAL = "__weblicaSignal"
_NO_BUFFERS = {"maxTotalBufferSize": 1, "maxResourceBufferSize": 1, "maxPostDataSize": 1}


@dataclass(frozen=True)
class InitScript:
    """The script that runs first in every page, frame and worker, to take over its clock and its random numbers."""

    exact: bool
    seed: int | None
    shift_ms: int
    """In portable mode, how far the page's clock is from the real one."""
    real_crypto: bool
    """Whether `crypto` stays really random, whatever the seed, as it must on a site that keeps what it is sent."""
    crypto_salt: int = 0
    """Changes what `crypto` gives, and nothing else."""
    loads: Counter[str] = field(default_factory=Counter)
    """How often each address has loaded. Each load gets random numbers of its own."""

    def source(self, worker: bool) -> str:
        parts = []
        if self.seed is not None:
            parts.append(scripts.call("seed_random", str(self.seed), self.loads, self.real_crypto, self.crypto_salt))
        set_date = scripts.source("set_date")
        if self.exact:
            parts.append(f"({scripts.source('lockstep')})({set_date});")
            if worker:
                parts.append(scripts.call("worker"))
        elif self.shift_ms:
            parts.append(f"({set_date})((now => () => now() + {self.shift_ms})(Date.now));")
        parts.append(scripts.call("shared_worker"))
        return "".join(parts if worker else [*parts, scripts.call("page")])


class Tab:
    """A page, and the state that its DevTools events keep up to date."""

    def __init__(self, cdp: CdpSession, target: str, network: NetworkTracker, init_script: InitScript) -> None:
        self.cdp = cdp
        self.target = target
        """Its target id, which is also the id of its main frame."""
        self._network = network
        self._init_script = init_script
        self.page: Page | None = None
        self.crashed = False
        self.expired = False
        """Its budget of virtual time has run out."""
        self.documents = 0
        """How many documents it has shown."""
        self.undrawn = False
        """No frame is known to have reached its document."""
        self.grid_us = 0
        """How far its document's origin is from the clock's 0.1 ms grid."""
        self.frame_us = -1
        """The time of its latest frame."""
        self.abandoned = False
        """It was opened for a download, and would only be a blank page in front."""
        self.worlds: dict[str, int] = {}
        """Our world's context in each frame."""
        self.workers: list[CdpSession] = []
        self.workers_coming = self.downloads_coming = self.tabs_coming = 0
        """How many the page has started that the browser has yet to report."""
        self.pending_tasks: set[int] = set()
        """The contexts that wait for work on other threads."""
        self.drag: Params | None = None
        """The data of a drag and drop that the page has begun."""
        self.errors: list[str] = []
        """What the page threw or logged as an error, until somebody takes it."""
        self.secret_input: list[str] = []
        """What secret_fields.js reported of input to a password field, until somebody takes it."""
        cdp.listener = self._on_event
        for domain in ("Page", "Runtime", "Fetch", "Performance", "Inspector"):
            cdp.send(f"{domain}.enable")
        cdp.send("Network.enable", **_NO_BUFFERS)
        cdp.send("Runtime.addBinding", name=_SIGNAL)
        self._script = self._add_script(init_script.source(worker=False), runImmediately=True)
        self._add_script(scripts.call("widgets") + scripts.call("secret_fields"), worldName=WORLD, runImmediately=True)
        self._adopt_workers(cdp)

    async def evaluate(self, expression: str, context: int | None = None) -> Any:
        where = {} if context is None else {"contextId": context}
        result = await self.cdp.send("Runtime.evaluate", expression=expression, returnByValue=True, **where)
        if "exceptionDetails" in result:
            raise CommandError(result["result"].get("description", "the script failed"))
        return result["result"].get("value")

    def _add_script(self, source: str, **options: object) -> "asyncio.Future[Params]":
        return self.cdp.send("Page.addScriptToEvaluateOnNewDocument", source=source, **options)

    def _adopt_workers(self, cdp: CdpSession) -> None:
        wanted = [{"type": "worker"}]
        cdp.send("Target.setAutoAttach", autoAttach=True, waitForDebuggerOnStart=True, flatten=True, filter=wanted)

    def _on_event(self, event: str, params: Params) -> None:
        if event.startswith(("Network.", "Fetch.")):
            return self._network.on_event(self.cdp, event, params)
        if event == "Emulation.virtualTimeBudgetExpired":
            self.expired = True
        elif event == "Runtime.bindingCalled":
            self._on_signal(params["payload"], params["executionContextId"])
        elif event == "Runtime.executionContextCreated" and params["context"]["name"] == WORLD:
            self.worlds[params["context"]["auxData"]["frameId"]] = params["context"]["id"]
        elif event == "Runtime.exceptionThrown" or (event == "Runtime.consoleAPICalled" and params["type"] == "error"):
            self.errors = [*self.errors, _error_text(params)][:MAX_ERRORS]
        elif event == "Runtime.executionContextsCleared":
            self.worlds.clear()
            self.pending_tasks.clear()
        elif event == "Page.frameNavigated":
            self._on_commit(params["frame"])
        elif event == "Page.frameDetached":
            self.worlds.pop(params["frameId"], None)
            self._network.forget(lambda request: request.frame == params["frameId"])
        elif event == "Page.windowOpen":
            self.tabs_coming += 1
        elif event == "Target.attachedToTarget":
            self._on_worker(params)
        elif event == "Input.dragIntercepted":
            self.drag = params["data"]
        elif event in ("Inspector.targetCrashed", "closed"):
            self.crashed |= event != "closed"
            self._network.forget(lambda request: request.cdp is self.cdp)
        self._network.wake()

    def _on_signal(self, signal: str, context: int) -> None:
        """Takes a message from our scripts in the page."""
        self.workers_coming += signal == "worker"
        self.downloads_coming += signal == "download"
        self._network.next_is_blocking |= signal == "blocking"
        if signal == "pending_tasks":
            self.pending_tasks.add(context)
        elif signal.startswith("secret:"):
            self.secret_input.append(signal.removeprefix("secret:"))

    def _on_commit(self, frame: Params) -> None:
        self._network.committed(frame["id"], frame["loaderId"])
        if frame["id"] == self.target:
            self.documents += 1
            self.undrawn = True
            self.workers_coming = 0
            self._network.forget(lambda request: request.cdp is self.cdp and request.kind == "WebSocket")
        if self._init_script.seed is not None and self._script.done() and not self._script.exception():
            self._init_script.loads[frame["url"]] += 1
            self.cdp.send("Page.removeScriptToEvaluateOnNewDocument", identifier=self._script.result()["identifier"])
            self._script = self._add_script(self._init_script.source(worker=False))

    def _on_worker(self, params: Params) -> None:
        worker: CdpSession = params["session"]
        address = params["targetInfo"]["url"]

        def on_event(event: str, params: Params) -> None:
            if event == "Target.attachedToTarget":
                self._on_worker(params)
            elif event == "Debugger.paused":
                worker.send("Runtime.evaluate", expression=self._init_script.source(worker=True), disableBreaks=True)
                worker.send("Debugger.disable")
                self._init_script.loads["blob:" if address.startswith("blob:") else address] += 1
                self.workers.append(worker)
                self.workers_coming = max(0, self.workers_coming - 1)
                self._network.wake()
            elif event == "closed":
                if worker in self.workers:
                    self.workers = [other for other in self.workers if other is not worker]
                else:
                    self.workers_coming = max(0, self.workers_coming - 1)
                self._network.forget(lambda request: request.cdp is worker)
            else:
                self._network.on_event(worker, event, params, in_worker=True)

        worker.listener = on_event
        worker.send("Network.enable", **_NO_BUFFERS)
        self._adopt_workers(worker)
        # While it waits for us it is only half made, and our script would crash it. So it is stopped at its first line.
        worker.send("Debugger.enable")
        worker.send("Debugger.setInstrumentationBreakpoint", instrumentation="beforeScriptExecution")
        worker.send("Runtime.runIfWaitingForDebugger")


def _error_text(event: Params) -> str:
    thrown = event.get("exceptionDetails")
    values = [thrown.get("exception", {"value": thrown["text"]})] if thrown else event["args"]
    text = " ".join(str(value.get("description", value.get("value", ""))) for value in values)[:500]
    return f"{text} ({thrown['url']}, line {thrown['lineNumber'] + 1})" if thrown and "url" in thrown else text
