"""Chromium's DevTools protocol over its pipe.

Playwright hides what exact mode needs: workers and popups before their first line runs, and events in their true order.
"""

import asyncio
import itertools
import json
import re
import secrets
import time
from collections.abc import Callable
from typing import Any, Self

from aiohttp import web

from weblica.core.errors import EnvError

Params = dict[str, Any]
Listener = Callable[[str, Params], None]

_TIMED_INPUT = ("Input.dispatchMouseEvent", "Input.dispatchKeyEvent")
_SESSION = re.compile(rb',"sessionId":"(\w+)"}\Z')


class CommandError(Exception):
    """Chromium refused a command, mostly because its page or frame is gone."""


class CdpSession:
    """A DevTools session with one target: the browser, a page or a worker. Its events go to `listener`."""

    def __init__(self, devtools: "DevTools", id: str) -> None:
        self._devtools = devtools
        self.id = id
        self.listener: Listener = lambda event, params: None
        self.closed = False
        self._calls: dict[int, asyncio.Future[Params]] = {}

    def send(self, method: str, **params: Any) -> "asyncio.Future[Params]":
        """Sends at once. A result that nobody awaits is dropped, and so is its error."""
        call: asyncio.Future[Params] = asyncio.get_running_loop().create_future()
        call.add_done_callback(lambda done: done.cancelled() or done.exception())
        if self.closed:
            call.set_exception(self._devtools.failure or CommandError("the page is closed"))
        else:
            number = next(self._devtools.numbers)
            self._calls[number] = call
            self._devtools.write({"id": number, "method": method, "params": params}, self.id)
        return call

    def receive(self, message: Params) -> None:
        if "id" not in message:
            self.listener(message["method"], message.get("params", {}))
        elif (call := self._calls.pop(message["id"], None)) and not call.done():
            if "error" in message:
                call.set_exception(CommandError(message["error"]["message"]))
            else:
                call.set_result(message["result"])

    def close(self, error: Exception) -> None:
        self.closed = True
        for call in self._calls.values():
            if not call.done():
                call.set_exception(error)
        self._calls.clear()
        self.listener("closed", {})


class DevTools:
    """The connection to one browser. It routes each message to its session, in the order of arrival."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self.numbers = itertools.count(1)
        self.browser = CdpSession(self, "")
        self.sessions = {"": self.browser}
        self.failure: EnvError | None = None
        self.input_lead_s = 0
        """How far in the future input events are dated, ours and Playwright's alike."""
        self.foreign: Callable[[str, bytes], None] = lambda session, message: None
        """Gets the messages of sessions that are not ours."""
        self.reading = asyncio.create_task(self._read(reader))

    def write(self, message: Params, session: str) -> None:
        if self.input_lead_s and message["method"] in _TIMED_INPUT:
            message["params"]["timestamp"] = time.time() + self.input_lead_s
        if not self._writer.is_closing():
            self._writer.write(json.dumps(message | {"sessionId": session} if session else message).encode() + b"\0")

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            while True:
                raw = (await reader.readuntil(b"\0"))[:-1]
                found = _SESSION.search(raw[-64:])  # so that Playwright's messages need not be parsed
                name = found[1].decode() if found else ""
                if session := self.sessions.get(name):
                    self._dispatch(session, json.loads(raw))
                else:
                    self.foreign(name, raw)
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            self.failure = EnvError("The browser has crashed or was closed. Reset to start another.")
            for session in list(self.sessions.values()):
                session.close(self.failure)

    def _dispatch(self, session: CdpSession, message: Params) -> None:
        event = message.get("method")
        params = message.get("params", {})
        if event == "Target.attachedToTarget" and params["targetInfo"]["type"] != "browser":
            params["session"] = self.sessions[params["sessionId"]] = CdpSession(self, params["sessionId"])
        elif event == "Target.detachedFromTarget" and (gone := self.sessions.pop(params["sessionId"], None)):
            gone.close(CommandError("the page is closed"))
        try:
            session.receive(message)
        except Exception as error:  # noqa: BLE001 - one episode's trouble must not end the others
            session.close(EnvError(f"The browser sent something unexpected ({error!r}). Reset to start again."))


class Bridge:
    """A WebSocket server that lets Playwright share the pipe, as the DevTools session `root`.

    Chromium's own debugging port would be open to every user of the machine. This one wants a secret, and takes one
    caller.
    """

    url: str
    _runner: web.ServerRunner

    def __init__(self, devtools: DevTools, root: str) -> None:
        self._devtools = devtools
        self._root = root
        self._path: str | None = f"/{secrets.token_urlsafe()}"
        self._outbox: asyncio.Queue[bytes] = asyncio.Queue()
        self.ended = False
        """Playwright has hung up, or its driver has died."""
        devtools.foreign = self._forward

    @classmethod
    async def start(cls, devtools: DevTools) -> Self:
        bridge = cls(devtools, (await devtools.browser.send("Target.attachToBrowserTarget"))["sessionId"])
        bridge._runner = web.ServerRunner(web.Server(bridge._serve, access_log=None), shutdown_timeout=0.1)
        await bridge._runner.setup()
        await web.TCPSite(bridge._runner, "127.0.0.1", 0).start()
        bridge.url = f"ws://127.0.0.1:{bridge._runner.addresses[0][1]}{bridge._path}"
        return bridge

    async def close(self) -> None:
        await self._runner.cleanup()

    def _forward(self, session: str, message: bytes) -> None:
        if session == self._root:  # to Playwright, this session is the browser itself
            message = message[: message.rindex(b',"sessionId"')] + b"}"
        self._outbox.put_nowait(message)

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        if not self._path or not secrets.compare_digest(request.path.encode(), self._path.encode()):
            return web.Response(status=404)
        self._path = None
        socket = web.WebSocketResponse(max_msg_size=0, compress=False)
        await socket.prepare(request)

        async def to_playwright() -> None:
            while not socket.closed:
                await socket.send_str((await self._outbox.get()).decode(errors="replace"))

        async def to_browser() -> None:
            async for frame in socket:
                message = json.loads(frame.data)
                self._devtools.write(message, message.get("sessionId") or self._root)

        tasks = [asyncio.create_task(to_playwright()), asyncio.create_task(to_browser())]
        try:
            await asyncio.wait([*tasks, self._devtools.reading], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.ended = True
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        return socket
