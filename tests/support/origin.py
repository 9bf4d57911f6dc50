"""A real web server on loopback, for a test to record and then switch off."""

import asyncio
import inspect
import threading

from aiohttp import web


def page(body, **options):
    return web.Response(text=f"<!doctype html><meta charset=utf-8>{body}", content_type="text/html", **options)


def announcing(path, news):
    """The routes of a socket at /news, and of a write at `path` that is told of on it."""
    sockets = []

    async def listen(request):
        sockets.append(socket := web.WebSocketResponse())
        await socket.prepare(request)
        await socket.receive()
        return socket

    async def write(_):
        await sockets[-1].send_str(news)
        return {}

    return {"/news": listen, path: write}


class Origin:
    """`routes` maps a path to HTML, or to a handler that returns HTML, JSON data or an aiohttp response."""

    def __init__(self, routes, ssl=None, host="127.0.0.1"):
        self.routes, self.requests, self.connections = routes, [], 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.port = self._call(self._start(ssl))
        self.url = f"{'https' if ssl else 'http'}://{host}:{self.port}"

    def stop(self):
        if not self._loop.is_closed():
            self._call(self._runner.cleanup())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _call(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(30)

    async def _start(self, ssl):
        origin = self

        class Counting(web.Server):
            def connection_made(self, *arguments):
                origin.connections += 1
                super().connection_made(*arguments)

        self._runner = web.ServerRunner(Counting(self._answer, handler_cancellation=True), shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=ssl).start()
        return self._runner.addresses[0][1]

    async def _answer(self, request):
        self.requests.append(f"{request.method} {request.path_qs}")
        answer = self.routes.get(request.path, self.routes.get("*"))
        if callable(answer):
            answer = answer(request)
            answer = await answer if inspect.isawaitable(answer) else answer
        if answer is None:
            return web.Response(status=404, text="no such page")
        if isinstance(answer, web.StreamResponse):
            return answer
        return page(answer) if isinstance(answer, str) else web.json_response(answer)
