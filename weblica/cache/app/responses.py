"""Makes an instance's responses look as the snapshot's do: at its address, with its stand-ins and no history."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from weblica.core.exchange import Headers, header, media_type
from weblica.core.urls import port_of
from weblica.http.findings import History, with_least_history
from weblica.http.values import LARGEST_SEARCHED
from weblica.snapshots.redaction.rewrite import Rewriter
from weblica.snapshots.redaction.secrecy import is_word

_TEXT = re.compile(r"text/.+|.+[/+](json|javascript|xml|x-ndjson)")
_UNFINISHED_ADDRESS = re.compile(rb"[\w.:%\[\]-]{0,300}\Z")


class ResponseRewriter:
    """The changes for one instance. An app that is told its port may put that into its links."""

    def __init__(self, url: str, port: int, histories: tuple[History, ...]) -> None:
        self._histories = histories
        self._has_other_port = port != port_of(url)
        hosts = "|".join(map(re.escape, {urlsplit(url).hostname or "", "127.0.0.1", "localhost", "[::1]", "0.0.0.0"}))
        self._own_address = re.compile(rf"((?:{hosts})(?::|%3[Aa])){port}(?!\d)".encode())
        self._public_address = rf"\g<1>{port_of(url)}".encode()
        self._stand_ins: dict[str, str] = {}
        self._hider: Rewriter | None = None

    def hide(self, stand_ins: Mapping[str, str]) -> None:
        """An app may fill a password into its form again. One that is a word would spoil every page that has it."""
        if stand_ins != self._stand_ins:
            self._stand_ins = dict(stand_ins)
            self._hider = Rewriter({real: stand_in for real, stand_in in stand_ins.items() if not is_word(real)})

    def may_change(self, headers: Headers) -> bool:
        kind = media_type(headers)
        return bool((self._has_other_port or self._hider) and _TEXT.fullmatch(kind)) or bool(
            self._histories and "html" in kind
        )

    def headers(self, headers: Headers) -> Headers:
        return tuple((name, self.text(value.encode("latin-1")).decode("latin-1")) for name, value in headers)

    def text(self, text: bytes) -> bytes:
        return self._own_address.sub(self._public_address, self._hider.data(text) if self._hider else text)

    def page(self, text: bytes) -> bytes:
        return with_least_history(self.text(text), self._histories)


class BodyRewriter:
    """Rewrites one body as it comes. A page is held until it is whole, and a stream only inside an address."""

    def __init__(self, rewriter: ResponseRewriter, headers: Headers) -> None:
        self._rewriter = rewriter
        self._is_page = "html" in media_type(headers)
        self._waits = self._is_page or bool(header(headers, "content-length"))
        self._held = bytearray()

    def feed(self, chunk: bytes, is_last: bool) -> bytes:
        self._held += chunk
        if is_last:
            return (self._rewriter.page if self._is_page else self._rewriter.text)(bytes(self._held))
        if self._waits and len(self._held) <= LARGEST_SEARCHED:
            return b""
        tail = _UNFINISHED_ADDRESS.search(self._held, max(0, len(self._held) - 300))
        ready = bytes(self._held[: tail.start() if tail else None])
        del self._held[: len(ready)]
        return self._rewriter.text(ready)
