"""Rewrites a recording's bodies into a folder. A body that holds no secret is not copied."""

import base64
import bisect
import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path
from sys import intern
from typing import IO

from weblica.core.exchange import Body, Exchange, Piece, header, media_type
from weblica.http.fields import MAX_PARSED_BYTES
from weblica.snapshots.format.bodies import chunks_of
from weblica.snapshots.format.contents import Contents, read_body
from weblica.snapshots.format.spool import BodyWriter
from weblica.snapshots.redaction.rewrite import Edit, Rewriter, apply_edits, same_length
from weblica.snapshots.redaction.search import is_code

_LONGEST_HASH_CHAIN = 4
"""A page holds the hash of a script, which may hold that of another."""
_INLINE = re.compile(rb"<(script|style)\b[^>]*>(.*?)</\1", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Rewritten:
    """A body after redaction, with the new sizes of its pieces and the secrets that it held."""

    body: Body
    pieces: tuple[Piece, ...]
    secrets: frozenset[str] = frozenset()


class RedactedBodies:
    """The bodies of `source`, each rewritten once, when it is first asked for."""

    def __init__(self, source: Contents, rewriter: Rewriter, folder: Path) -> None:
        self._source, self._rewriter, self._folder = source, rewriter, folder
        self._done: dict[tuple[object, ...], Rewritten] = {}
        self._written: set[Body] = set()

    def open(self, body: Body) -> IO[bytes]:
        return (self._folder / body.digest).open("rb") if body in self._written else self._source.open_body(body)

    def renew_hashes(self, exchanges: list[Exchange]) -> None:
        """Makes `integrity` attributes and security policies name the rewritten scripts and styles."""
        known: dict[str, str] = {}
        exchanges = list({(e.body, media_type(e.headers), _has_hashes(e)): e for e in exchanges}.values())
        for _ in range(_LONGEST_HASH_CHAIN):
            renewed = dict(chain.from_iterable(map(self._hashes, exchanges)))
            if renewed == known:
                return
            known = renewed
            self._rewriter.respell(renewed)
            self._done.clear()

    def rewrite(self, exchange: Exchange) -> Rewritten:
        key = exchange.body, exchange.pieces, exchange.status == 206, intern(media_type(exchange.headers))
        if key not in self._done:
            self._done[key] = self._rewrite(exchange)
        return self._done[key]

    def _rewrite(self, exchange: Exchange) -> Rewritten:
        secrets: set[str] = set()
        with self._source.open_body(exchange.body) as searched:
            edits = self._edits(exchange, searched, secrets)
            if not (first := next(edits, None)):
                return Rewritten(exchange.body, exchange.pieces)
            writer = BodyWriter(self._folder)
            with self._source.open_body(exchange.body) as copied:
                pieces = apply_edits(copied, chain([first], edits), writer.write, exchange.pieces)
        body = writer.finish()
        self._written.add(body)
        return Rewritten(body, pieces, frozenset(secrets))

    def _edits(self, exchange: Exchange, body: IO[bytes], secrets: set[str]) -> Iterator[Edit]:
        """The edits to a body. Binary data and byte ranges depend on offsets, so they keep their lengths."""
        textual = re.search("^text/|json|xml|script|urlencoded|^$", media_type(exchange.headers))
        rigid = exchange.status == 206 or not (textual or exchange.status == 101)
        ends = list(accumulate(piece.size for piece in exchange.pieces))
        for edit in self._rewriter.edits(body, code=is_code(exchange)):
            secrets.add(edit.secret)
            place = bisect.bisect_right(ends, edit.start)
            in_binary_message = place < len(ends) and exchange.pieces[place].kind == "binary"
            yield same_length(edit) if rigid or in_binary_message else edit

    def _hashes(self, exchange: Exchange) -> Iterator[tuple[str, str]]:
        """The old and new hashes of each script or style in this response that has changed."""
        old = exchange.body
        if is_code(exchange) and (new := self.rewrite(exchange).body) != old:
            with self._source.open_body(old) as before, self.open(new) as after:
                yield from zip(_digests(chunks_of(before)), _digests(chunks_of(after)), strict=True)
        elif "html" in media_type(exchange.headers) and old.size <= MAX_PARSED_BYTES:
            page = read_body(self._source, old)
            if _has_hashes(exchange) or b"'sha" in page:
                for _, inline in _INLINE.findall(page.replace(b"\r\n", b"\n")):
                    if (changed := self._rewriter.data(inline)) != inline:
                        yield from zip(_digests([inline]), _digests([changed]), strict=True)


def _has_hashes(exchange: Exchange) -> bool:
    return "'sha" in header(exchange.headers, "content-security-policy")


def _digests(chunks: Iterable[bytes]) -> list[str]:
    hashes = [hashlib.sha256(), hashlib.sha384(), hashlib.sha512()]
    for chunk in chunks:
        for running in hashes:
            running.update(chunk)
    return [base64.b64encode(running.digest()).decode().rstrip("=") for running in hashes]
