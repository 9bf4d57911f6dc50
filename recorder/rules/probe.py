"""Probing: repeats a read on the live site with one field changed, to see whether the response depends on it."""

import json
import re
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial
from typing import Literal
from urllib.parse import urljoin

from weblica.cache.guards.writes import ReadLog, may_be_probed
from weblica.cache.replay.echo import echo_anywhere, echo_in_protocol
from weblica.core.exchange import Exchange, Request, header, without
from weblica.core.traffic import Difference
from weblica.env.session import SessionConfig
from weblica.http.rules import Rules
from weblica.http.spellings import pick
from weblica.recorder.site_client import SEND_ERRORS, SiteClient

Finding = Literal["same", "differs", "unknown"]

_SPELLINGS = pick("plain", "form", "percent", "percent_but_brackets", "percent_but_punctuation")


class Prober(AbstractAsyncContextManager["Prober"]):
    """Sends probes straight to the site, with the headers, proxy and guards of the `live` session."""

    def __init__(self, live: SessionConfig) -> None:
        self._config = live.channel
        self._reads = ReadLog(self._config.spool).names() if self._config.spool else None
        self._client = SiteClient(live)

    async def __aexit__(self, *_: object) -> None:
        await self._client.__aexit__()

    async def compare(self, exchange: Exchange, change: Difference, *, echoed: bool) -> Finding:
        """Whether the site gives the same response with this change.

        The changed request goes between two unchanged ones, which show what differs from call to call anyway. With
        `echoed`, a response may repeat the value anywhere and still be the same.
        """
        request = exchange.request
        changed = with_change(request, change)
        if not self.may_repeat(exchange) or changed == request:
            return "unknown"
        try:
            before, other, after = [await self._send(each) for each in (request, changed, request)]
        except SEND_ERRORS:
            return "unknown"
        if not before[0] == after[0] == exchange.status:  # signed out, say, and now every response is alike
            return "unknown"
        if other[0] != before[0]:
            return "differs"
        echo = partial(echo_anywhere if echoed else echo_in_protocol, differences=[change])
        return _compare(*(_compact(body) for body in (echo(before[1]), other[1], echo(after[1]))))

    async def compare_each(self, exchange: Exchange, changed: list[Request]) -> Finding:
        """Whether the site gives the same response to each of these variations. It stops at the first that differs."""
        if not self.may_repeat(exchange):
            return "unknown"
        try:
            before, after = await self._send(exchange.request), None
            if before[0] != exchange.status:
                return "unknown"
            for request in changed:
                if (other := await self._send_as_corrected(request)) == before:
                    continue
                after = after or await self._send(exchange.request)
                if other[0] != before[0]:
                    return "differs"
                if (finding := _compare(*(_compact(body) for _, body in (before, other, after)))) != "same":
                    return finding
        except SEND_ERRORS:
            return "unknown"
        return "same"

    async def read_range(self, exchange: Exchange, first: int, end: int) -> bytes:
        """These bytes of the file that was recorded, or as many as the site gives. Empty if the file has changed."""
        if not self.is_read(exchange):
            return b""
        tag = header(exchange.headers, "etag")
        version = tag if tag.startswith('"') else header(exchange.headers, "last-modified")  # a weak tag never matches
        headers = (*without(exchange.request.headers, "range", "if-range"), ("Range", f"bytes={first}-{end - 1}"))
        headers += (("If-Range", version),) if version else ()
        try:
            status, content = await self._send(replace(exchange.request, headers=headers))
        except SEND_ERRORS:
            return b""
        return content if status == 206 and len(content) <= end - first else b""

    def may_repeat(self, exchange: Exchange) -> bool:
        return self.is_read(exchange) and not exchange.pieces and exchange.outcome == "complete"

    async def _send_as_corrected(self, request: Request) -> tuple[int, bytes]:
        """Follows a bare redirect to the same request, by which a site corrects a hash of the headers in the query."""
        status, content = await self._send(request)
        if status in (307, 308):
            corrected = replace(request, url=urljoin(request.url, content.decode("latin-1")))
            if Rules().signature(corrected).key == Rules().signature(request).key:
                return await self._send(corrected)
        return status, content

    def is_read(self, exchange: Exchange) -> bool:
        """Whether it is safe to repeat: also by the verdict of the recording's guard, which saw what set it off."""
        was_read = self._reads is None or ReadLog.name(exchange) in self._reads
        return was_read and may_be_probed(exchange.request, self._config.start_url)

    async def _send(self, request: Request) -> tuple[int, bytes]:
        """The status, and the body followed by the `Location` header."""
        reply = await self._client.send(request)
        return reply.status, reply.body + header(reply.headers, "location").encode("latin-1")


def with_change(request: Request, change: Difference) -> Request:
    """The request with the recorded value of one field replaced by the asked one, in the same spelling."""
    old, new = change["recorded"] or "", change["asked"] or ""
    place, _, name = change["field"].partition(".")

    def swap(text: str) -> str:
        for spell in [*pick({"query": "form", "form": "form", "json": "json"}.get(place, "plain")), *_SPELLINGS]:
            value = rf"(?<![\w.-]){re.escape(spell(old))}(?![\w.-])"
            for pattern in (rf"({re.escape(name.rpartition('.')[2])}(?:=|\":\s*\"?)){value}", f"(){value}"):
                if found := re.search(pattern, text):
                    return text[: found.end(1)] + spell(new) + text[found.end() :]
        return text

    if place == "header":
        return replace(request, headers=tuple((k, swap(v) if k.lower() == name else v) for k, v in request.headers))
    if place in ("path", "query"):
        origin, path, query = re.split(r"(?<=[^/:])(/[^?]*)", request.url, maxsplit=1)
        return replace(request, url=origin + (swap(path) + query if place == "path" else path + swap(query)))
    return replace(request, body=swap(request.body.decode("latin-1")).encode("latin-1"))


def _compact(body: bytes) -> bytes:
    """JSON in one layout, since echo may change its spacing. Any other body is unchanged."""
    try:
        return json.dumps(json.loads(body)).encode()
    except (ValueError, RecursionError):
        return body


def _compare(before: bytes, other: bytes, after: bytes) -> Finding:
    """Compares word by word, and ignores the words in which the two unchanged requests' responses differ."""
    first, middle, last = (re.findall(rb"[\w.:+/=-]+|[^\w.:+/=-]+", body) for body in (before, other, after))
    if len(first) != len(last):
        return "unknown"
    if len(middle) != len(first) or any(a == c != b for a, b, c in zip(first, middle, last, strict=True)):
        return "differs"
    return "same"
