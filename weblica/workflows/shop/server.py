"""A tea shop with a real server: each visitor has a cart, kept under a cookie."""

import json
import secrets
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from aiohttp import web

_COOKIE = "visitor"
_ASSETS = {"shop.css": "text/css", "shop.js": "text/javascript"}


def read_file(name: str) -> str:
    return (files("weblica.workflows.shop") / name).read_text(encoding="utf-8")


@asynccontextmanager
async def open_shop() -> AsyncIterator[str]:
    """Serves the shop on a free loopback port, and gives its address."""
    runner = web.AppRunner(_Shop().application, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()


class _Shop:
    def __init__(self) -> None:
        self._teas: dict[str, dict[str, Any]] = json.loads(read_file("teas.json"))
        self._carts: dict[str, Counter[str]] = defaultdict(Counter)
        self.application = web.Application()
        self.application.add_routes(
            [
                web.get("/", self._shelf),
                web.get("/tea/{slug}", self._tea),
                web.get("/tins/{slug}.svg", self._tin),
                web.get("/cart", self._cart),
                web.post("/api/cart/add", self._add),
                web.get(r"/{name:shop\.(css|js)}", self._asset),
            ]
        )

    async def _shelf(self, request: web.Request) -> web.Response:
        query = request.query.get("q", "").strip()
        found = [
            slug for slug, tea in self._teas.items() if query.casefold() in f"{tea['name']} {tea['kind']}".casefold()
        ]
        heading = f"Teas for “{query}”: {len(found)} found" if query else "This season’s teas"
        cards = "".join(self._render_tea(slug, "card.html") for slug in found)
        return self._page(request, _fill("shelf.html", heading=escape(heading), cards=cards))

    async def _tea(self, request: web.Request) -> web.Response:
        return self._page(request, self._render_tea(request.match_info["slug"], "tea.html"))

    async def _tin(self, request: web.Request) -> web.Response:
        return web.Response(text=self._render_tea(request.match_info["slug"], "tin.svg"), content_type="image/svg+xml")

    async def _cart(self, request: web.Request) -> web.Response:
        cart = self._cart_of(request)
        rows = "".join(self._render_tea(slug, "row.html", number) for slug, number in cart.items())
        total = sum(self._teas[slug]["cents"] * number for slug, number in cart.items())
        return self._page(request, _fill("cart.html", rows=rows, total=_dollars(total)))

    async def _add(self, request: web.Request) -> web.Response:
        if (slug := str((await request.post()).get("tea"))) not in self._teas:
            raise web.HTTPNotFound
        self._cart_of(request)[slug] += 1
        return web.json_response({"tins": self._cart_of(request).total(), "name": self._teas[slug]["name"]})

    async def _asset(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        return web.Response(text=read_file(name), content_type=_ASSETS[name])

    def _cart_of(self, request: web.Request) -> Counter[str]:
        return self._carts[request.cookies.get(_COOKIE, "")]

    def _render_tea(self, slug: str, template: str, number: int = 1) -> str:
        if not (tea := self._teas.get(slug)):
            raise web.HTTPNotFound
        return _fill(template, **tea, slug=slug, number=number, price=_dollars(tea["cents"] * number))

    def _page(self, request: web.Request, content: str) -> web.Response:
        query = escape(request.query.get("q", ""))
        page = _fill("page.html", content=content, query=query, tins=self._cart_of(request).total())
        response = web.Response(text=page, content_type="text/html")
        if _COOKIE not in request.cookies:
            response.set_cookie(_COOKIE, secrets.token_hex(16), httponly=True)
        return response


def _fill(template: str, **values: object) -> str:
    return Template(read_file(template)).substitute(values)


def _dollars(cents: int) -> str:
    return f"${cents / 100:.2f}"
