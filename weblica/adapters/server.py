"""The OpenEnv server behind `weblica serve`: its messages, its sessions, and who may connect for how long.

OpenEnv itself is not imported.
"""

import asyncio
import base64
import hmac
import itertools
import logging
import os
import re
import uuid
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from ipaddress import ip_address
from typing import Any, Literal

from aiohttp import WSCloseCode, WSMsgType, web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from yarl import URL

from weblica.adapters.catalog import EnvCatalog
from weblica.core.actions import Action, Say
from weblica.core.errors import InputError, WeblicaError, first_problem
from weblica.core.observation import Mark, Observation
from weblica.core.peers import is_own_connection
from weblica.core.progress import Progress
from weblica.core.step_info import StepInfo
from weblica.core.task import Task
from weblica.env.make import Options, checked_options, make_async, require_one_app
from weblica.env.runtime import Runtime
from weblica.env.seeds import Seeds
from weblica.env.sources import Sources
from weblica.env.text.tasks import as_observation
from weblica.env.web.env import join_job
from weblica.env.web.resources import Resources

TOKEN = "WEBLICA_TOKEN"
LARGEST_MESSAGE = 4 << 20

_TOKEN_ADVICE = f"Set {TOKEN} to a secret of 16 or more letters and digits, as from `openssl rand -hex 16`."
_FAILED = "The environment failed. The server's log says why."

Json = dict[str, Any]


class OpenEnvMessage(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    """A message from a client."""

    type: Literal["reset", "step", "state", "close"]
    data: Json = {}


class ResetRequest(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    """The `data` of a `reset` message."""

    task: str | None = None
    seed: int | None = Field(None, ge=0, lt=2**64)
    episode_id: str | None = Field(None, max_length=255)
    marks: bool = False
    tree: bool = False


class Seen(BaseModel):
    """All that a client is told. The rest of `info` can give away an answer, or what was recorded."""

    task: str
    instruction: str | None = None
    text: str
    url: str
    title: str
    screenshot: str | None = Field(None, description="A PNG, in base 64")
    tree: str | None = None
    marks: tuple[Mark, ...] | None = None
    marked_screenshot: str | None = None
    truncated: bool = False
    success: bool | None = None
    error: str | None = None
    env_error: str | None = None
    misses: list[str] = []


class _EpisodeState(BaseModel, title="State"):  # no docstring, which would reach /schema
    episode_id: str | None = None
    step_count: int = 0
    task: str | None = None
    seed: int | None = None


def schema() -> Json:
    action = TypeAdapter[Any](Action).json_schema()
    return {"action": action, "observation": Seen.model_json_schema(), "state": _EpisodeState.model_json_schema()}


def error(code: str, message: str, **more: object) -> Json:
    return {"type": "error", "data": {"message": message, "code": code, **more}}


@dataclass
class SessionPool:
    """The sessions that hold an environment, and the count of the episodes that were begun."""

    capacity: int
    active: set["OpenEnvSession"] = field(default_factory=set)
    episodes: int = 0
    options: Options = field(default_factory=Options)
    """The server's own, for every web environment."""
    resources: Resources = field(default_factory=Resources)

    @property
    def counts(self) -> Json:
        return {"active_sessions": len(self.active), "max_sessions": self.capacity}


class OpenEnvSession:
    """One client's environment. It joins the pool at its first reset, and stays there until it is closed."""

    def __init__(self, catalog: EnvCatalog, pool: SessionPool, number: int, log: Progress) -> None:
        self._catalog = catalog
        self._pool = pool
        self._seeds = Seeds(number)
        self._log = log
        self._env: Any = None
        self._made: tuple[str, Json] | None = None
        self._state, self._running = _EpisodeState(), False

    async def respond(self, text: str | bytes) -> Json | None:
        """The response to a client's message, or None for `close`."""
        try:
            message = OpenEnvMessage.model_validate_json(text)
        except ValidationError as problem:
            kind = problem.errors()[0]["type"]
            codes = {"json_invalid": "INVALID_JSON", "literal_error": "UNKNOWN_TYPE"}
            return error(codes.get(kind, "VALIDATION_ERROR"), first_problem(problem))
        try:
            match message.type:
                case "reset":
                    return await self._reset(ResetRequest.model_validate(message.data))
                case "step":
                    return await self._step(message.data)
                case "state":
                    return {"type": "state", "data": self._state.model_dump()}
                case "close":
                    return None
        except ValidationError as problem:
            return error("VALIDATION_ERROR", first_problem(problem))
        except Exception as problem:  # noqa: BLE001 - one environment's fault must not go unanswered
            self._running = False
            return error("EXECUTION_ERROR", self._log_failure(str(problem) or repr(problem)))

    async def close(self) -> None:
        try:
            await self._close_env()
        finally:
            self._pool.active.discard(self)

    async def _reset(self, request: ResetRequest) -> Json:
        if self not in self._pool.active and len(self._pool.active) >= self._pool.capacity:
            return error("CAPACITY_REACHED", "Every session is in use. Reset again later.", **self._pool.counts)
        seed = self._seeds.draw(request.seed)
        try:
            name = self._catalog.pick(request.task, seed)
        except InputError as problem:
            return error("VALIDATION_ERROR", str(problem))
        self._pool.active.add(self)
        for_pages = {**request.model_dump(include={"marks", "tree"}), **self._pool.options}
        options = {} if self._catalog.is_text(name) else for_pages
        self._state, self._running = _EpisodeState(task=name, seed=seed), False
        if self._made != (name, options):
            await self._close_env()
            source: Any = self._catalog.sources[name]
            self._env = await asyncio.to_thread(lambda: make_async(source, **options))  # it may read a data set
            join_job(self._env, self._pool.resources)
            self._made = name, options
        observation, info = await self._env.reset(seed=seed)
        self._state.episode_id = request.episode_id or str(uuid.uuid4())
        self._instruction = info.get("instruction")
        self._running = True
        self._pool.episodes += 1
        return self._observed(observation, None, False, False, info)

    async def _step(self, data: Json) -> Json:
        if not self._running:
            return error("EXECUTION_ERROR", "No episode is running. Reset first.")
        # OpenEnv's typed actions have `metadata`, and send every field that they declare.
        fields = {name: value for name, value in data.items() if name != "metadata" and value is not None}
        action = Say.model_validate(fields).text if self._catalog.is_text(self._state.task or "") else fields
        observation, reward, terminated, truncated, info = await self._env.step(action)
        self._state.step_count += 1
        self._running = not (terminated or truncated)
        return self._observed(observation, reward, terminated, truncated, info)

    def _observed(
        self, observation: Observation | str, reward: float | None, terminated: bool, truncated: bool, info: StepInfo
    ) -> Json:
        seen = Seen(
            task=self._state.task or "",
            instruction=self._instruction,
            truncated=truncated,
            success=info.get("success"),
            error=info.get("error"),
            env_error=self._log_failure(failure) if (failure := info.get("env_error")) else None,
            misses=[f"{miss['method']} {miss['url']}" for miss in info.get("misses", ())],
            **_page(as_observation(observation, info)),
        )
        reward = None if seen.env_error else reward
        data = {"observation": seen.model_dump(), "reward": reward, "done": terminated or truncated}
        return {"type": "observation", "data": data}

    def _log_failure(self, why: str) -> str:
        """Logs the reason, and returns what the client is told instead. The reason may name a file or quote a check."""
        self._log(f"{self._state.task}: {why}")
        return _FAILED

    async def _close_env(self) -> None:
        env, self._env = self._env, None
        self._made = None
        if env:
            with suppress(WeblicaError):
                await env.close()


def _page(observation: Observation) -> Json:
    pictures = {name: getattr(observation, name) for name in ("screenshot", "marked_screenshot")}
    encoded = {name: base64.b64encode(png).decode() for name, png in pictures.items() if png}
    return {name: getattr(observation, name) for name in ("url", "title", "text", "tree", "marks")} | encoded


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
