"""The tools of an MCP server. Results are read in their wire form, which versions 1 and 2 of the SDK share."""

import asyncio
import json
import os
import re
import shlex
import tempfile
import threading
from collections.abc import Awaitable, Coroutine
from contextlib import AbstractAsyncContextManager, suppress
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

from weblica.core.errors import EnvError, InputError
from weblica.core.extras import require
from weblica.env.tools.calls import MCP, MCP_FORM, Call, Result, Tool, prompt

if TYPE_CHECKING:
    from mcp import ClientSession

T = TypeVar("T")

_CONNECTION_CLOSED = -32000
_TIMEOUT_S = 60


class McpTool(Tool):
    """All tools of one MCP server. Each episode gets a new session, and a new process, which is not sandboxed."""

    tag = MCP

    def __init__(self, server: str) -> None:
        """`server` is a URL or a command. `$NAME` in it is expanded, which keeps a secret out of a stored run."""
        require("mcp", "An MCP server", "mcp")
        try:
            self._words = [os.path.expandvars(os.path.expanduser(word)) for word in shlex.split(server)]
        except ValueError as error:
            raise InputError(f"Cannot read the MCP server's command: {error}. Quote it as for a shell.") from None
        self._name = without_secrets(server)
        self._connection: _McpConnection | None = None
        self.functions: dict[str, dict[str, Any]] = {}

    def begin(self) -> str:
        self._connection = connection = _McpConnection(self._name)
        self.functions = {function["name"]: function for function in connection.wait_for(connection.open(self._words))}
        if not self.functions:
            raise InputError(f"The MCP server {self._name} has no tools. Give another.")
        lines = (
            f"- {name}: {' '.join(one.get('description', '').split())} Arguments: {json.dumps(one['inputSchema'])}"
            for name, one in self.functions.items()
        )
        return prompt("mcp", form=MCP_FORM, functions="\n".join(lines))

    def takes(self, call: Call) -> bool:
        return call.tag == MCP and call.function in self.functions

    def run(self, call: Call) -> Result:
        assert self._connection
        arguments = None
        with suppress(ValueError, RecursionError):
            parsed = json.loads(call.text.strip() or "{}", strict=False)
            arguments = json.loads(json.dumps(parsed, ensure_ascii=False).encode(errors="replace"))
        if not isinstance(arguments, dict):
            return Result("The arguments must be one JSON object.", ok=False)
        return self._connection.wait_for(self._connection.call(call.function, arguments))

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()


def without_secrets(text: str) -> str:
    """The text without the passwords and queries of its URLs."""
    return re.sub(r"(://)(?:[^/\s]*@)?([^\s?]*)(?:\?[^\s'\"]*)?", r"\1\2", text)


class _McpConnection:
    """A session with an MCP server, on an event loop of its own.

    The caller's loop could have all its threads waiting here, and none left to look up a host. The SDK's contexts must
    be left by the task that entered them, so one task, the holder, keeps them open.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._stderr = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._closing = asyncio.Event()
        self._session: ClientSession
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="weblica-mcp", daemon=True)
        self._thread.start()

    def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def open(self, words: list[str]) -> list[dict[str, Any]]:
        """Connects to a URL or starts a command, and lists the server's tools."""
        opened = asyncio.Event()
        self._holder = asyncio.create_task(self._hold(words, opened))
        try:
            await self._while_connected(opened.wait())
            return await self._while_connected(self._list_tools())
        except Exception as error:  # noqa: BLE001 - each transport has errors of its own
            raise self._failure(error) from None

    async def call(self, function: str, arguments: dict[str, Any]) -> Result:
        try:
            result = _wire_form(await self._request(self._session.call_tool(function, arguments)))
        except TimeoutError:
            return Result(f"There was no answer within {_TIMEOUT_S} seconds.", ok=False)
        except Exception as error:  # noqa: BLE001
            if getattr(getattr(error, "error", None), "code", _CONNECTION_CLOSED) == _CONNECTION_CLOSED:
                raise self._failure(error) from None
            return Result(str(error), ok=False)
        texts = [part.get("resource", part).get("text", f"[{part['type']}]") for part in result["content"]]
        return Result("\n".join(texts) or json.dumps(result.get("structuredContent", {})), not result.get("isError"))

    def close(self) -> None:
        self.wait_for(self._disconnect())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _disconnect(self) -> None:
        self._closing.set()
        with self._stderr, suppress(Exception):
            await asyncio.wait_for(self._holder, _TIMEOUT_S)
        if callers := asyncio.all_tasks() - {asyncio.current_task()}:  # they end with the holder
            await asyncio.wait(callers, timeout=1)

    async def _hold(self, words: list[str], opened: asyncio.Event) -> None:
        from mcp import ClientSession

        async with _transport(words, self._stderr) as streams, ClientSession(*streams[:2]) as self._session:
            opened.set()
            await self._closing.wait()

    async def _list_tools(self) -> list[dict[str, Any]]:
        from mcp.types import PaginatedRequestParams

        await self._session.initialize()
        page = _wire_form(await self._session.list_tools())
        functions: list[dict[str, Any]] = page["tools"]
        while cursor := page.get("nextCursor"):
            page = _wire_form(await self._session.list_tools(params=PaginatedRequestParams(cursor=cursor)))
            functions += page["tools"]
        return functions

    async def _request(self, request: Awaitable[T]) -> T:
        """Awaits a request. After a timeout it sends another, since only that tells a dead server from a slow one."""
        try:
            return await self._while_connected(request)
        except TimeoutError:
            await self._while_connected(self._session.list_tools(), 5)
            raise

    async def _while_connected(self, work: Awaitable[T], seconds: float = _TIMEOUT_S) -> T:
        """Awaits `work` while the holder lives. A broken transport ends that, but may leave a request waiting."""
        task = asyncio.ensure_future(work)
        try:
            await asyncio.wait([task, self._holder], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                return task.result()
            if self._holder.done():
                raise self._holder.exception() or EOFError()
            raise TimeoutError("it gave no answer")
        finally:
            task.cancel()

    def _failure(self, error: BaseException) -> EnvError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        self._stderr.seek(0)
        why = str(error).partition("\n")[0].rstrip(".")[:200] or "Connection closed"
        if last_line := self._stderr.read().strip().rpartition("\n")[2].strip():
            why += f", after it said {last_line[:200]!r}"
        return EnvError(f"The MCP server {self._name} failed: {without_secrets(why)}. Check its command or URL.")


def _transport(words: list[str], errors: TextIO) -> AbstractAsyncContextManager[Any]:
    from mcp.client import sse, stdio, streamable_http

    if not re.match("(?i)https?://", words[0]):
        return stdio.stdio_client(stdio.StdioServerParameters(command=words[0], args=words[1:]), errors)
    is_older_kind = words[0].partition("?")[0].rstrip("/").endswith("/sse")
    return sse.sse_client(words[0]) if is_older_kind else streamable_http.streamable_http_client(words[0])


def _wire_form(result: Any) -> dict[str, Any]:
    return dict(result.model_dump(mode="json", by_alias=True, exclude_none=True))
