"""Follows a person in a headed window, and turns what they do into the steps of a flow."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from weblica.browser import scripts
from weblica.browser.process.devtools import CommandError, Params
from weblica.browser.tab import Tab
from weblica.browser.window import Window
from weblica.core.actions import Action, Back, Click, Drag, Fill, Forward, Goto, Scroll, Select, Type, parse_action
from weblica.core.errors import ActionError, EnvError
from weblica.core.flow import Flow, Step

REACTION_S = 0.3
"""A change of page this soon after an action is the page's own doing."""

_TAKEOVER_S = 5
_WORLD = "weblica-watch"
_BINDING = "weblicaSaw"


class PersonWatcher:
    """Follows what a person does in each tab, and keeps the cache told which step each request belongs to."""

    def __init__(self, window: Window, screen_height: int, tell_cache: Callable[[], Awaitable[None]]) -> None:
        self._window = window
        self._tell_cache = tell_cache
        self.transcript = Transcript(screen_height)
        self.step = 0
        """The number of the person's latest step."""
        self._places: dict[Tab, int] = {}
        """Where each tab stands in its history."""
        self._asked = ""
        """The address that a page itself has just asked for, in its own tab or in a new one."""
        self._history_moves: dict[Tab, int] = {}
        """The step of a move through history, whose direction is known only once it has been made."""
        self._started = False
        self._acted = 0.0
        self._tasks: set[asyncio.Task[None]] = set()
        self._lock = asyncio.Lock()

    def adopt_tabs(self) -> None:
        for tab in self._window.tabs:
            if tab not in self._places and not tab.cdp.closed:
                self._adopt(tab)

    async def stop(self) -> None:
        await asyncio.gather(*self._tasks)

    def _adopt(self, tab: Tab) -> None:
        """Puts a listener of ours in front of the tab's own, and watch.js into its pages."""
        self._places[tab] = 0
        pass_on = tab.cdp.listener

        async def release(params: Params) -> None:
            async with self._lock:
                await self._sync_cache()
                pass_on("Fetch.requestPaused", params)

        def listen(event: str, params: Params) -> None:
            if event == "Fetch.requestPaused":  # it must not reach the cache before the news of what caused it
                return self._spawn(release(params))
            if event == "Runtime.bindingCalled" and params["name"] == _BINDING:
                return self._on_input(json.loads(params["payload"]))
            pass_on(event, params)
            if event == "closed":
                self._on_closed(tab)
            elif params.get("frameId", params.get("frame", {}).get("id", tab.target)) == tab.target:
                self._on_page_event(tab, event, params)

        tab.cdp.listener = listen
        selectors, watch = (scripts.source(name) for name in ("selectors", "watch"))
        source = f"({watch}\n)(({selectors}\n)(), (seen) => {_BINDING}(JSON.stringify(seen)))"
        tab.cdp.send("Runtime.addBinding", name=_BINDING, executionContextName=_WORLD)
        tab.cdp.send("Page.addScriptToEvaluateOnNewDocument", source=source, worldName=_WORLD, runImmediately=True)

    def _on_input(self, seen: dict[str, Any]) -> None:
        self.transcript.add_event(seen)
        self._acted = time.monotonic()
        self._note_step(acting=True)

    def _on_page_event(self, tab: Tab, event: str, params: Params) -> None:
        if event in ("Page.frameRequestedNavigation", "Page.windowOpen"):
            self._asked = params["url"]
        elif event == "Page.frameStartedNavigating":
            self._on_navigation(tab, params["url"], params["navigationType"])
        elif event in ("Page.frameNavigated", "Page.navigatedWithinDocument"):
            url = params["url"] if "url" in params else params["frame"]["url"]
            self._spawn(self._follow_history(tab, url, self._history_moves.pop(tab, None)))

    def _on_navigation(self, tab: Tab, url: str, kind: str) -> None:
        """Adds a step for a navigation made with the browser's own controls. One that the page made is no step."""
        if not url.startswith("http"):
            return
        asked, self._asked = self._asked, ""
        first = not self._started
        self._started = True
        if first or asked.partition("#")[0] == url.partition("#")[0] or time.monotonic() - self._acted < REACTION_S:
            return
        if kind.startswith("history"):
            self._history_moves[tab] = self.transcript.add(Back())
        else:
            self.transcript.add(Goto(url=url))
        self._note_step(acting=False)

    async def _follow_history(self, tab: Tab, url: str, history_move: int | None) -> None:
        if (place := await _place_in_history(tab)) is None:
            return
        moved = place - self._places[tab]
        self._places[tab] = place
        if history_move is not None and moved != -1:
            self.transcript.correct(history_move, Forward() if moved == 1 else Goto(url=url))

    def _on_closed(self, tab: Tab) -> None:
        """Notes a closed tab as steps back past its first page, which is how an agent leaves one."""
        if self._window.has_open_tab and tab is self._window.tabs[-1] and time.monotonic() - self._acted > REACTION_S:
            self.transcript.leave_tab(self._places[tab] + 1)

    def _note_step(self, acting: bool) -> None:
        self.step = len(self.transcript)
        self._window.acting = acting
        self._spawn(self._sync_cache())  # socket messages do not wait at the gate

    async def _sync_cache(self) -> None:
        with suppress(EnvError):
            await self._tell_cache()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


async def _place_in_history(tab: Tab) -> int | None:
    """The tab's index in its history. This retries, since Chromium refuses while it takes over a document."""
    deadline = time.monotonic() + _TAKEOVER_S
    while not tab.cdp.closed and time.monotonic() < deadline:
        with suppress(CommandError, EnvError):
            return int((await tab.cdp.send("Page.getNavigationHistory"))["currentIndex"])
        await asyncio.sleep(0.01)
    return None


class Transcript:
    """Condenses what a person does, key by key and notch by notch, into the steps of a flow."""

    def __init__(self, screen_height: int) -> None:
        self._screen_height = screen_height
        self._actions: list[Action] = []
        self._leaving = 0

    def __len__(self) -> int:
        return len(self._actions)

    def flow(self, name: str) -> Flow:
        return Flow(name=name, steps=tuple(Step(action=action) for action in self._actions))

    def add(self, action: Action) -> int:
        """Appends a step, and returns its index for `correct`."""
        self._actions += [*[Back()] * self._leaving, action]
        self._leaving = 0
        return len(self._actions) - 1

    def correct(self, place: int, action: Action) -> None:
        self._actions[place] = action

    def leave_tab(self, pages: int) -> None:
        """Goes back this many pages before the next step, if one comes: closing the window closes each tab too."""
        self._leaving += pages

    def add_event(self, seen: dict[str, Any]) -> None:
        """Takes an action from the page script. Text always comes as the field's whole content."""
        try:
            action = parse_action(seen)
        except ActionError:
            return
        last = self._actions[-1] if self._actions else None
        match last, action:
            case Fill() | Type(), Fill() | Type() if last.selector == action.selector:
                self._actions[-1] = action
            case Select(), Select() if last.selector == action.selector:
                self._actions[-1] = action
            case _, Type() if len(action.text) > 1:  # the rest of it is in the field already
                self.add(Fill(selector=action.selector, text=action.text))
            case Scroll(), Scroll() if self._continues(last, action):
                self._actions[-1] = last.model_copy(update={"amount": (last.amount or 0) + (action.amount or 0)})
            case Click(), Click(count=2) if self._actions[-2:] == [last, last]:
                self._actions[-2:] = [last.model_copy(update={"count": 2})]
            case _, Click(count=2):
                pass  # its two clicks are steps already
            case Click(), Drag():
                self._actions[-1] = action
            case _:
                self.add(action)

    def _continues(self, last: Scroll, scroll: Scroll) -> bool:
        """Whether two scrolls are one step. A step is at most a screen, so that replay passes all that loads lazily."""
        total = (last.amount or 0) + (scroll.amount or 0)
        return (last.direction, last.selector) == (scroll.direction, scroll.selector) and total <= self._screen_height
