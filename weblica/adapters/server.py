"""The OpenEnv server behind `weblica serve`: its routes, and who may connect for how long."""

import asyncio
import base64
import hmac
import itertools
import logging
import os
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from ipaddress import ip_address

from aiohttp import WSCloseCode, WSMsgType, web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from yarl import URL

from weblica.adapters.catalog import EnvCatalog
from weblica.adapters.sessions import (
    OpenEnvSession,
    SessionPool,
    error,
    schema,
)
from weblica.core.errors import InputError, WeblicaError
from weblica.core.peers import is_own_connection
from weblica.core.progress import Progress
from weblica.core.task import Task
from weblica.env.make import Options, checked_options, make_async, require_one_app
from weblica.env.runtime import Runtime
from weblica.env.sources import Sources

TOKEN = "WEBLICA_TOKEN"
LARGEST_MESSAGE = 4 << 20

_TOKEN_ADVICE = f"Set {TOKEN} to a secret of 16 or more letters and digits, as from `openssl rand -hex 16`."


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Keeps malformed requests out of the log. They get a 400, and are the client's affair."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


_HTTP_LOG = logging.getLogger(f"{__name__}.http")
_HTTP_LOG.addFilter(_is_our_fault)


@dataclass(frozen=True)
class Served:
    """What `weblica serve` reports when it stops."""

    url: str
    tasks: int
    episodes: int


async def serve(
    sources: Sources, host: str, port: int, capacity: int, lease: float, log: Progress, options: Options | None = None
) -> Served:
    """Serves the sources until it is cancelled."""
    server = EnvServer(sources, capacity, lease, os.environ.get(TOKEN, "").strip(), log, options)
    async with AsyncExitStack() as stack:
        url = await stack.enter_async_context(server.listening(host, port))
        whom = " to clients with the token" if server.token else ""
        log(f"Serving at {url}{whom}, with sessions on the WebSocket /ws. Ctrl-C stops it.")
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        closing = asyncio.ensure_future(stack.pop_all().aclose())
    while not closing.done():
        with suppress(asyncio.CancelledError):  # supervisors such as `timeout` signal twice
            await asyncio.wait([closing])
    closing.result()
    return Served(url, len(server.catalog.names), server.pool.episodes)


class EnvServer:
    """Serves OpenEnv sessions, one to a WebSocket. A session ends when that closes, or is idle for `lease` seconds."""

    def __init__(
        self, sources: Sources, capacity: int, lease: float, token: str, log: Progress, options: Options | None = None
    ) -> None:
        if token and not re.fullmatch(r"[\w.~-]{16,}", token, re.ASCII):
            raise InputError(f"The token is too short, or would not fit in a URL. {_TOKEN_ADVICE}")
        self.catalog = EnvCatalog(sources)
        self.pool = SessionPool(capacity, options=checked_options(options or Options()))
        self.token = token
        self.lease = lease
        self._log = log
        self._numbers = itertools.count()
        self._conversations: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def listening(self, host: str, port: int) -> AsyncIterator[str]:
        """Listens while the context lasts, and gives the server's URL."""
        if not self.token and not _is_loopback(host):
            raise InputError(
                f"Other machines could reach {host or 'every address'}, so it needs a token. {_TOKEN_ADVICE}"
            )
        await self._check_sources()
        app = web.Application(middlewares=[self._guard])
        app.add_routes(
            [
                web.get("/ws", self._connect),
                web.get("/{page:health|metadata|schema|tasks}", self._describe),
                web.route("*", "/{other:.*}", _fallback),
            ]
        )
        app.on_shutdown.append(self._end_conversations)
        runner = web.AppRunner(app, access_log=None, logger=_HTTP_LOG)
        async with self.pool.resources, Runtime.shared():
            await runner.setup()
            try:
                try:
                    await web.TCPSite(runner, "127.0.0.1" if host == "localhost" else host, port).start()
                except (OSError, UnicodeError) as failure:
                    why = getattr(failure, "strerror", failure)
                    raise WeblicaError(f"Cannot listen on {host}:{port}: {why}. Change --host or --port.") from None
                yield str(URL.build(scheme="http", host=runner.addresses[0][0], port=runner.addresses[0][1]))
            finally:
                await runner.cleanup()

    async def _check_sources(self) -> None:
        """Makes one task of each snapshot, so that a missing file is found now rather than by a client."""
        sources = self.catalog.sources.values()
        for source in {one.snapshot if isinstance(one, Task) else one: one for one in sources}.values():
            if isinstance(source, str) and re.match(r"\s*https?://", source, re.IGNORECASE):
                raise InputError(f"{source} would let clients browse unguarded. Record it, or give a task file.")
            await make_async(source).close()
        require_one_app(sources, self.pool.options)

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # Any page can open a socket to loopback, or have its own name resolve there. Browsers then say so here.
        if "Origin" in request.headers:
            raise web.HTTPForbidden(text="Web pages may not use this server.")
        if not self.token and not _is_loopback(re.sub(r":\d+$", "", request.host).strip("[]")):
            raise web.HTTPForbidden(text=f"Without {TOKEN}, this server answers only to localhost.")
        if not self.token and not _is_from_this_user(request):
            raise web.HTTPForbidden(text=f"Without {TOKEN}, this server answers only the user who started it.")
        if self.token and request.path != "/health" and not hmac.compare_digest(_token(request), self.token.encode()):
            advice = "Give the server's token, as in http://weblica:TOKEN@HOST:PORT, or as a bearer token."
            raise web.HTTPUnauthorized(text=advice, headers={"WWW-Authenticate": "Bearer"})
        return await handler(request)

    async def _describe(self, request: web.Request) -> web.Response:
        match request.match_info["page"]:
            case "health":
                return web.json_response({"status": "healthy", **self.pool.counts})
            case "metadata":
                about = "Exact environments for web agents"
                return web.json_response({"name": "weblica", "description": about, "version": version("weblica")})
            case "schema":
                return web.json_response(schema())
        sources = self.catalog.sources.items()
        tasks = [{"task": name, "instruction": getattr(source, "instruction", None)} for name, source in sources]
        return web.json_response({"tasks": tasks})

    async def _connect(self, request: web.Request) -> web.StreamResponse:
        socket = web.WebSocketResponse(max_msg_size=LARGEST_MESSAGE, compress=False, timeout=2)
        await socket.prepare(request)
        session = OpenEnvSession(self.catalog, self.pool, next(self._numbers), self._log)
        inbox = asyncio.Queue[str | bytes](1)
        # The socket is read during a step too: a client whose pings go unanswered hangs up.
        reading = asyncio.create_task(_read(socket, inbox))
        conversation = asyncio.create_task(self._converse(socket, session, inbox))
        self._conversations.add(conversation)
        try:
            (ending,) = await asyncio.gather(conversation, return_exceptions=True)
            await session.close()
            code = WSCloseCode.GOING_AWAY if ending else WSCloseCode.OK
            await socket.close(code=code, message=b"The lease expired" if isinstance(ending, TimeoutError) else b"")
        finally:
            self._conversations.discard(conversation)
            reading.cancel()
        return socket

    async def _converse(
        self, socket: web.WebSocketResponse, session: OpenEnvSession, inbox: asyncio.Queue[str | bytes]
    ) -> None:
        while True:
            try:
                message = await asyncio.wait_for(inbox.get(), self.lease)
            except TimeoutError:
                expired = error("SESSION_ERROR", f"The lease expired after {self.lease:g} idle seconds. Connect again.")
                await asyncio.wait_for(socket.send_json(expired), self.lease)
                raise
            if not (response := await session.respond(message)):
                return
            await asyncio.wait_for(socket.send_json(response), self.lease)  # a client that never reads expires too

    async def _end_conversations(self, _: web.Application) -> None:
        for conversation in self._conversations:
            conversation.cancel()


async def _fallback(request: web.Request) -> web.Response:
    text = "Episodes are played over a WebSocket on /ws, in OpenEnv's protocol. Also GET /tasks, /schema and /health.\n"
    return web.Response(text=text, status=200 if (request.method, request.path) == ("GET", "/") else 404)


async def _read(socket: web.WebSocketResponse, inbox: asyncio.Queue[str | bytes]) -> None:
    """Queues a client's messages, and a `close` once it has gone, so no reset is cut off while it starts a browser."""
    async for message in socket:
        if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
            await inbox.put(message.data)
    await inbox.put('{"type": "close"}')


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _is_from_this_user(request: web.Request) -> bool:
    peer, local = request.get_extra_info("peername"), request.get_extra_info("sockname")
    return bool(peer and local) and is_own_connection(peer, local)


def _token(request: web.Request) -> bytes:
    """The bearer token, or Basic's password: OpenEnv's client can set no header, but sends its URL's password."""
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    with suppress(ValueError):
        return base64.b64decode(given).partition(b":")[2] if scheme.lower() == "basic" else given.strip().encode()
    return b""
