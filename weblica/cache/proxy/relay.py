"""A loopback server for what a mitmproxy hook cannot give: a body in pieces, and the far end of a WebSocket."""

import asyncio
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Self

from aiohttp import WSMsgType, web

from weblica.core.exchange import Headers, header


@dataclass(frozen=True)
class Head:
    """The status and headers of a response."""

    status: int
    headers: Headers


PipeItem = Head | bytes | str | Iterable[bytes] | None


@dataclass(eq=False)
class Pipe:
    """One response on its way through the relay: a `Head`, then chunks or messages, then None for the end."""

    queue: asyncio.Queue[PipeItem] = field(default_factory=asyncio.Queue)
    on_message: Callable[[bytes], None] = lambda message: None
    head: Head | None = None
    gone: bool = False
    """Whether the relay has finished with it, as it does when the client leaves."""

    def send(self, *items: PipeItem) -> None:
        for item in items:
            if isinstance(item, Head):
                self.head = item
            self.queue.put_nowait(item)


@dataclass(eq=False)
class Relay:
    """Serves each `Pipe` once, at a secret path, to which a channel redirects the flow.

    The recorded headers do not pass through here, since aiohttp would encode them anew. The channel sets them
    afterwards.
    """

    address: tuple[str, int] = ("", 0)
    _pipes: dict[str, Pipe] = field(default_factory=dict)

    @classmethod
    async def start(cls) -> Self:
        relay = cls()
        runner = web.ServerRunner(web.Server(relay._serve, handler_cancellation=True, access_log=None))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        relay.address = runner.addresses[0]
        return relay

    def path_to(self, pipe: Pipe) -> str:
        path = f"/{secrets.token_urlsafe()}"
        self._pipes[path] = pipe
        return path

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        if not (pipe := self._pipes.pop(request.path, None)):
            return web.Response(status=404)
        try:
            head = await pipe.queue.get()
            if not isinstance(head, Head):
                return web.Response(status=502)
            return await (self._socket(request, pipe, head) if head.status == 101 else self._stream(request, pipe))
        finally:
            pipe.gone = True

    async def _stream(self, request: web.BaseRequest, pipe: Pipe) -> web.StreamResponse:
        response = web.StreamResponse()
        await response.prepare(request)
        while (item := await pipe.queue.get()) is not None:
            assert not isinstance(item, Head | str)
            for chunk in [item] if isinstance(item, bytes) else item:
                await response.write(chunk)
        return response

    async def _socket(self, request: web.BaseRequest, pipe: Pipe, head: Head) -> web.StreamResponse:
        protocols = header(head.headers, "sec-websocket-protocol").split()
        socket = web.WebSocketResponse(protocols=protocols, compress=False, max_msg_size=0)
        await socket.prepare(request)

        async def forward() -> None:
            while isinstance(item := await pipe.queue.get(), str | bytes):
                await (socket.send_str(item) if isinstance(item, str) else socket.send_bytes(item))
            await socket.close()

        forwarding = asyncio.create_task(forward())
        try:
            async for message in socket:
                if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                    pipe.on_message(message.data.encode() if message.type == WSMsgType.TEXT else message.data)
        finally:
            forwarding.cancel()
        return socket
