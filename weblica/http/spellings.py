"""The spellings of a text: the ways in which it is written in URLs, forms, JSON, HTML and base64.

Code that looks for a value in a request or a response takes the spellings that it needs from here, with `pick`.
"""

import base64
import html
import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import quote, quote_plus

Spelling = Callable[[str], str]

_SEXTETS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"


def to_bytes(text: str) -> bytes:
    """Encodes as UTF-8 without ever failing, and restores the invalid bytes that `to_text` kept."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # JSON can hold half a surrogate pair
        return text.encode("utf-8", "surrogatepass")


def to_text(data: bytes) -> str:
    """Decodes UTF-8, and keeps invalid bytes as surrogates."""
    return data.decode("utf-8", "surrogateescape")


def _percent(safe: str) -> Spelling:
    return lambda text: quote(to_bytes(text), safe)


def _json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _json_escaping(characters: str, digits: str) -> Spelling:
    return lambda text: "".join(f"\\u{ord(c):{digits}}" if c in characters else _json(c) for c in text)


def _html(double: str, single: str, plus: str = "+") -> Spelling:
    return lambda text: html.escape(text, quote=False).translate({34: double, 39: single, 43: plus})


SPELLINGS: dict[str, Spelling] = {
    "plain": str,
    # In URLs and forms
    "percent": _percent(""),
    "percent_path": _percent("/"),
    "percent_but_brackets": _percent("()"),
    "percent_but_punctuation": _percent("():,+/"),
    "encodeURIComponent": _percent("!*'()"),
    "encodeURI": _percent("!*'();/?:@&=+$,#"),
    "address_bar": _percent("!*();/?:@&=+$,[]{}|\\^`%"),
    "form": lambda text: quote_plus(to_bytes(text)),
    "form_by_browser": lambda text: quote_plus(to_bytes(text), "*").replace("~", "%7E"),
    "percent_lower_case": lambda text: re.sub("%..", lambda escape: escape[0].lower(), quote(to_bytes(text), "")),
    # On pages that are not in UTF-8
    "latin_1": lambda text: to_text(text.encode("latin-1")) if max(text) <= "\xff" else text,
    "form_cp1252": lambda text: quote_plus(text.encode("cp1252", "xmlcharrefreplace"), "*"),
    # In a JSON string
    "json": _json,
    "json_ascii": lambda text: json.dumps(text)[1:-1],
    "json_php": lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    "json_go": _json_escaping("<>&", "04x"),
    "json_gson": _json_escaping("<>&'=", "04x"),
    "json_dotnet": _json_escaping("<>&'\"+`", "04X"),
    # Escaped twice
    "json_in_json": lambda text: _json(_json(text)),
    "json_in_url": lambda text: _percent("!*'()")(_json(text)),
    "url_in_url": lambda text: quote(quote(to_bytes(text), ""), ""),
    "json_in_html": lambda text: html.escape(_json(text)),
    # In HTML, where libraries disagree on how to write quotes
    "html_text": _html('"', "'"),
    "html_attribute": _html("&quot;", "'"),
    "html": html.escape,
    "html_dotnet": _html("&quot;", "&#x27;", "&#x2B;"),
    "html_ruby": _html("&quot;", "&#39;"),
    "html_php": _html("&quot;", "&#039;"),
    "html_jinja": _html("&#34;", "&#39;"),
    "html_go": _html("&#34;", "&#39;", "&#43;"),
}
_REDACTED = [spell for name, spell in SPELLINGS.items() if not name.startswith("percent_but_")]


def pick(*names: str) -> list[Spelling]:
    """The spellings of these names, in this order."""
    return [SPELLINGS[name] for name in names]


def spellings(old: str, new: str) -> dict[bytes, bytes]:
    """Maps each spelling of `old` that redaction looks for to `new` in the same spelling."""
    found: dict[bytes, bytes] = {}
    for spell in _REDACTED[:1] if re.fullmatch(r"[\w.-]+", old, re.ASCII) else _REDACTED:
        if (spelled := to_bytes(spell(old))) not in found:
            found[spelled] = to_bytes(spell(new))
    return found


class Edge(NamedTuple):
    """The bits that a text contributes to the base64 character at one of its ends, which it shares with its neighbour."""

    mask: int
    bits: int

    def applied(self, character: bytes) -> bytes:
        """The character with these bits set."""
        sextet = _SEXTETS.find(character.translate(bytes.maketrans(b"-_", b"+/"))) if character else -1
        changed = sextet & ~self.mask | self.bits
        return character if sextet < 0 or changed == sextet else _SEXTETS[changed : changed + 1]


def base64_spellings(old: bytes, new: bytes) -> Iterator[tuple[bytes, bytes, Edge, Edge]]:
    """The spellings of `old` and `new`, which are equally long, inside a longer base64 text.

    For each of the three alignments and each alphabet, yields the characters that `old` alone decides, those of `new`,
    and the edges of `new`.
    """
    for shift in range(3):
        first = (0, 2, 3)[shift]  # the characters that hold the bytes before the text
        last, trailing = divmod(8 * (shift + len(old)), 6)
        before, after = (base64.b64encode(bytes(shift) + text + bytes(2)) for text in (old, new))
        lead = Edge((1 << -8 * shift % 6) - 1, _SEXTETS.index(after[first - 1]) if shift else 0)
        trail = Edge(63 & ~(63 >> trailing), _SEXTETS.index(after[last]))
        flavours = [(b"+", b"/"), (b"-", b"_"), (b"%2B", b"%2F"), (b"+", b"\\/")]
        for plus, slash in flavours if re.search(rb"[+/]", before[first:last]) else flavours[:1]:
            spelled = [text[first:last].replace(b"+", plus).replace(b"/", slash) for text in (before, after)]
            yield spelled[0], spelled[1], lead, trail
