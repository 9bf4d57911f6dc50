"""The ways in which one text is written in URLs, forms, JSON, HTML and base64."""

import base64
import html
import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import quote, quote_plus

_SEXTETS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"


def to_bytes(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # JSON can hold half a surrogate pair
        return text.encode("utf-8", "surrogatepass")


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def _percent(safe: str) -> Callable[[str], str]:
    return lambda text: quote(to_bytes(text), safe)


def _json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _json_escaping(characters: str, digits: str) -> Callable[[str], str]:
    return lambda text: "".join(f"\\u{ord(c):{digits}}" if c in characters else _json(c) for c in text)


def _html(double: str, single: str, plus: str = "+") -> Callable[[str], str]:
    return lambda text: html.escape(text, quote=False).translate({34: double, 39: single, 43: plus})


_ESCAPES: tuple[Callable[[str], str], ...] = (
    str,
    _percent(""),
    _percent("/"),
    _percent("!*'()"),  # encodeURIComponent
    _percent("!*'();/?:@&=+$,#"),  # encodeURI
    _percent("!*();/?:@&=+$,[]{}|\\^`%"),  # a browser's address bar
    lambda text: quote_plus(to_bytes(text)),
    lambda text: quote_plus(to_bytes(text), "*").replace("~", "%7E"),  # a browser's form
    lambda text: re.sub("%..", lambda escape: escape[0].lower(), quote(to_bytes(text), "")),
    lambda text: to_text(text.encode("latin-1")) if max(text) <= "\xff" else text,
    lambda text: quote_plus(text.encode("cp1252", "xmlcharrefreplace"), "*"),
    _json,
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    _json_escaping("<>&", "04x"),
    _json_escaping("<>&'=", "04x"),
    _json_escaping("<>&'\"+`", "04X"),
    lambda text: _json(_json(text)),
    lambda text: _percent("!*'()")(_json(text)),
    lambda text: quote(quote(to_bytes(text), ""), ""),
    lambda text: html.escape(_json(text)),
    _html('"', "'"),
    _html("&quot;", "'"),
    _html("&quot;", "&#x27;"),
    _html("&quot;", "&#x27;", "&#x2B;"),
    _html("&quot;", "&#39;"),
    _html("&quot;", "&#039;"),
    _html("&#34;", "&#39;"),
    _html("&#34;", "&#39;", "&#43;"),
)


def spellings(old: str, new: str) -> dict[bytes, bytes]:
    """Each spelling of `old`, with `new` spelled in the same way."""
    found: dict[bytes, bytes] = {}
    for escape in _ESCAPES[:1] if re.fullmatch(r"[\w.-]+", old, re.ASCII) else _ESCAPES:
        if (spelled := to_bytes(escape(old))) not in found:
            found[spelled] = to_bytes(escape(new))
    return found


class Edge(NamedTuple):
    """The bits that a text owns of a base64 character which it shares with its neighbour."""

    mask: int
    bits: int

    def applied(self, character: bytes) -> bytes:
        sextet = _SEXTETS.find(character.translate(bytes.maketrans(b"-_", b"+/"))) if character else -1
        changed = sextet & ~self.mask | self.bits
        return character if sextet < 0 or changed == sextet else _SEXTETS[changed : changed + 1]


def base64_spellings(old: bytes, new: bytes) -> Iterator[tuple[bytes, bytes, Edge, Edge]]:
    """For each alignment, the characters that `old` alone decides, those of `new`, and its edges. Both are as long."""
    for shift in range(3):
        first, (last, trailing) = -(-8 * shift // 6), divmod(8 * (shift + len(old)), 6)
        before, after = (base64.b64encode(bytes(shift) + text + bytes(2)) for text in (old, new))
        lead = Edge((1 << -8 * shift % 6) - 1, _SEXTETS.index(after[first - 1]) if shift else 0)
        trail = Edge(63 & ~(63 >> trailing), _SEXTETS.index(after[last]))
        flavours = [(b"+", b"/"), (b"-", b"_"), (b"%2B", b"%2F"), (b"+", b"\\/")]
        for plus, slash in flavours if re.search(rb"[+/]", before[first:last]) else flavours[:1]:
            spelled = [text[first:last].replace(b"+", plus).replace(b"/", slash) for text in (before, after)]
            yield spelled[0], spelled[1], lead, trail
