"""Puts stand-ins in the place of secrets, in every spelling: in texts, streams and a recording's bodies."""

import base64
import bisect
import hashlib
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain
from pathlib import Path
from sys import intern
from typing import IO, NamedTuple

from weblica.core.exchange import Body, Exchange, Piece, header, media_type
from weblica.http.fields import MAX_PARSED_BYTES
from weblica.http.spellings import Edge, base64_spellings, spellings, to_bytes, to_text
from weblica.snapshots.format.bodies import CHUNK_BYTES, chunks_of
from weblica.snapshots.format.contents import Contents, read_body
from weblica.snapshots.format.spool import BodyWriter
from weblica.snapshots.redaction.multi_search import MultiSearch
from weblica.snapshots.redaction.search import is_code

_AFTER_NAME = (b"=", b"%3D", b'":"', b'": "', b'\\":\\"', b"%22%3A%22", b"': '", b'"\r\n\r\n', b'" value="')
_BEFORE_NUMBER = (b'":', b'": ')
_IN_WORD = re.compile(rb"[\w.-]")
_NO_EDGE = Edge(0, 0)
_LONGEST_HASH_CHAIN = 4
"""A page holds the hash of a script, which may hold that of another."""
_INLINE = re.compile(rb"<(script|style)\b[^>]*>(.*?)</\1", re.DOTALL | re.IGNORECASE)


class Edit(NamedTuple):
    """Replaces the bytes from `start` to `end`, which spell `secret`, with `new`."""

    start: int
    end: int
    new: bytes
    secret: str


class _Swap(NamedTuple):
    """What to write where one spelling of a secret is found. The edges are for a secret inside base64."""

    secret: str
    new: bytes
    kept: int = 0
    """How many bytes of the match are the field's name, which stays."""
    lead: Edge = _NO_EDGE
    trail: Edge = _NO_EDGE


class Rewriter:
    """Replaces secrets with their stand-ins, in every spelling.

    `everywhere` maps secrets to stand-ins. `by_name` does so for (name, secret), only where a field has that name.
    """

    def __init__(self, everywhere: Mapping[str, str], by_name: Mapping[tuple[str, str], str] | None = None) -> None:
        self._by_name = dict(by_name or {})
        self._swaps: dict[bytes, _Swap] = {}
        for (name, secret), stand_in in self._by_name.items():
            joints = _AFTER_NAME + (_BEFORE_NUMBER if secret.isdigit() else ())
            labels = [label + joint for label in spellings(name, name) for joint in joints]
            for old, new in spellings(secret, stand_in).items():
                self._swaps |= {label + old: _Swap(secret, new, len(label)) for label in labels}
        for secret, stand_in in everywhere.items():
            for old, new in spellings(secret, stand_in).items():
                self._swaps[old] = _Swap(secret, new)
                if old in (to_bytes(secret), to_bytes(secret.replace("\\", "\\\\").replace('"', '\\"'))):
                    for core, other, lead, trail in base64_spellings(old, _fitted(new, len(old))):
                        self._swaps.setdefault(core, _Swap(secret, other, 0, lead, trail))

    def also_replace(self, texts: Mapping[str, str]) -> None:
        """Also replaces these texts, which are no secrets themselves but follow from some."""
        for text, other in texts.items():
            self._swaps |= {old: _Swap(text, new) for old, new in spellings(text, other).items()}
        self.__dict__.pop("_needles", None)

    def data(self, data: bytes, seen: set[str] | None = None) -> bytes:
        """Rewrites bytes, and adds the secrets found to `seen`. Binary data holds offsets, so it keeps its length."""
        if len(data) < CHUNK_BYTES and not self._needles.find(data):
            return data
        binary = b"\0" in data
        parts, done = [], 0
        for edit in self.edits(io.BytesIO(data)):
            parts += [data[done : edit.start], (same_length(edit) if binary else edit).new]
            done = edit.end
            if seen is not None:
                seen.add(edit.secret)
        return b"".join([*parts, data[done:]])

    def text(self, text: str, name: str = "", seen: set[str] | None = None) -> str:
        """Rewrites a text. `name` is that of the field whose value it is."""
        if (name, text) in self._by_name:
            return self._by_name[name, text]
        old = to_bytes(text)
        return text if (new := self.data(old, seen)) == old else to_text(new)

    def edits(self, source: IO[bytes], *, code: bool = False, chunk_bytes: int = CHUNK_BYTES) -> Iterator[Edit]:
        """The edits to a stream, in order and never overlapping. In `code`, a name beside a word is no field."""
        window = b""
        base = done = searched = 0  # where the window starts, the last edit ended, and the last search ended
        margin = self._needles.longest + 1
        while self._swaps:
            chunk = source.read(chunk_bytes)
            window += chunk
            if chunk and len(window) < chunk_bytes:
                continue
            limit = len(window) - margin if chunk else len(window)
            for place, needle in self._needles.find(window):
                swap = self._swaps[needle]
                wanted = max(done, searched) <= base + place and place < limit and not (code and swap.kept)
                if wanted and (edit := _edit(window, place, place + len(needle), swap, done - base)):
                    done = base + edit.end
                    yield edit._replace(start=base + edit.start, end=done)
            if not chunk:
                return
            if limit > 1:  # one byte more stays, since a match looks at what comes before it
                window, base, searched = window[limit - 1 :], base + limit - 1, base + limit

    @cached_property
    def _needles(self) -> MultiSearch:
        return MultiSearch(self._swaps)


def same_length(edit: Edit) -> Edit:
    return edit._replace(new=_fitted(edit.new, edit.end - edit.start))


def apply_edits(
    source: IO[bytes], edits: Iterable[Edit], write: Callable[[bytes], object], pieces: Sequence[Piece] = ()
) -> tuple[Piece, ...]:
    """Copies a stream with its edits, and returns the pieces with their new sizes.

    The stand-in for a secret that spans two pieces is cut where the secret was.
    """
    ends = list(accumulate(piece.size for piece in pieces))
    moved = [0]
    done = growth = 0
    for edit in edits:
        while len(moved) <= len(ends) and (end := ends[len(moved) - 1]) < edit.end:
            moved.append(growth + min(end, edit.start + len(edit.new)))
        for start in range(done, edit.start, CHUNK_BYTES):
            write(source.read(min(CHUNK_BYTES, edit.start - start)))
        source.read(edit.end - edit.start)
        write(edit.new)
        done, growth = edit.end, growth + len(edit.new) - (edit.end - edit.start)
    for chunk in chunks_of(source):
        write(chunk)
    moved += [end + growth for end in ends[len(moved) - 1 :]]
    return tuple(replace(piece, size=moved[place + 1] - moved[place]) for place, piece in enumerate(pieces))


def _edit(window: bytes, start: int, end: int, swap: _Swap, free_from: int) -> Edit | None:
    """The edit for a match, widened to the base64 characters that it shares. None if it is part of a longer word."""
    before, after, new = window[max(0, start - 1) : start], window[end : end + 1], swap.new
    if swap.kept and (_IN_WORD.match(before) or _IN_WORD.match(after)):
        return None
    if swap.lead.mask and before and start > free_from:
        start, new = start - 1, swap.lead.applied(before) + new
    if swap.trail.mask and after:
        end, new = end + 1, new + swap.trail.applied(after)
    return Edit(start + swap.kept, end, new, swap.secret)


def _fitted(text: bytes, size: int) -> bytes:
    return text[:size].ljust(size, b"x")


@dataclass(frozen=True, slots=True)
class Rewritten:
    """A body after redaction, with the new sizes of its pieces and the secrets that it held."""

    body: Body
    pieces: tuple[Piece, ...]
    secrets: frozenset[str] = frozenset()


class RedactedBodies:
    """The bodies of `source`, each rewritten into `folder` on first use. One without secrets is not copied."""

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
            if (renewed := dict(chain.from_iterable(map(self._hashes, exchanges)))) == known:
                return
            known = renewed
            self._rewriter.also_replace(renewed)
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
