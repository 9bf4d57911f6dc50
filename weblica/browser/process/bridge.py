"""Lets Playwright share the browser's pipe.

Chromium's own debugging port would be open to every user of the machine. This one wants a secret, and takes one caller.
"""

import asyncio
import json
import secrets
from typing import Self

from aiohttp import web

from weblica.browser.process.devtools import DevTools


class Bridge:
    """A WebSocket server that relays between Playwright and the DevTools session `root`."""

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
