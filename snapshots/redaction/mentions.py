"""Picks out of a text the named values that may be secrets: in JSON, scripts, addresses, XML and HTML tags."""

import html
import re
from collections.abc import Iterator
from urllib.parse import parse_qsl, unquote

from weblica.http.spellings import to_text
from weblica.snapshots.redaction.secrecy import is_link_token, names_personal_link

_QUOTE = rb"(?:\\*+[\"']|&quot;|&#34;|&#39;|&#x27;)"
_QUOTED = rb"(?:[^\s\"'<>\\&]|\\+/|\\+u00[0-9a-f]{2}|&(?!quot;|#34;|#39;|#x27;)){4,8192}+"
_NAMED = re.compile(
    rb"(?:token|secret|key|jwt|bearer|auth|credential|sid|sess|srf|signature|pass|pwd|code)[\w-]{0,14}+()"
    rb"(?:" + _QUOTE + rb"?\]?\s{0,9}[:=]\s{0,9}" + _QUOTE + rb"(?:bearer )?(" + _QUOTED + rb")" + _QUOTE
    + rb"|=([^\s\"'<>\\&;#]{4,8192}+)|>([^\s<]{4,8192}+)</)"
)  # fmt: skip
_NAME_END = re.compile(rb"([?&;#\n]|\\u0026)?([\w-]*)\Z")
_SIGNED = re.compile(rb"eyJ[\w-]{8,8192}+\.[\w-]{2,8192}+\.[\w-]{16,2048}+")
_USER_INFO = re.compile(rb"://([\w.%~+-]{1,200}+):([^\s/@\"'<>\\?#{}]{1,200}+)@[\w\[]")
_LINK = re.compile(
    rb"/(?=((?:[A-Za-z_.\x80-\xff-]|%[0-9A-F]{2}){3,120}+)"
    rb"(?:(?:\\?/[\w-]{1,7}+)?((?:\\?/[\w.~:=%-]{8,2048}+){1,3}+)|\\?/?\?([^\s\"'<>\\#]{10,2048}+)))"
)
_LINK_PARAMETER = re.compile(r"key|code|hash|ticket|[tkch]", re.IGNORECASE)
_TAG = re.compile(rb"<(form|input|meta)\s((?:[^<>\"']|\"[^\"]{0,8192}+\"|'[^']{0,8192}+'){1,2000}+)>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"([\w-]++)\s*=\s*(?:\"([^\"]*)\"|'([^']*)'|([^\s\"']+))")


def named_values(text: bytes) -> Iterator[tuple[str, str]]:
    """Each value whose name hints at a secret, with that name, and without its escapes."""
    for found in _NAMED.finditer(text.lower()):
        label = _NAME_END.search(text[max(0, found.start() - 40) : found.start()])
        if not label:
            continue
        name = to_text(label[2] + text[found.start() : found.end(1)])
        value = to_text(text[slice(*found.span(found.lastindex or 0))])
        if found[3] is None:
            value = re.sub(r"\\+u(00[0-9a-fA-F]{2})|\\+/", lambda escape: chr(int(escape[1] or "2f", 16)), value)
            yield name, html.unescape(value) if ";" in value else value
        elif label[1] or found.start() == len(label[2]):  # in an address or a form, not in a line of code
            yield name, unquote(value)


def signed_tokens(text: bytes) -> list[str]:
    """JWTs, and other tokens of the same form."""
    return [token.decode() for token in _SIGNED.findall(text)]


def link_tokens(text: bytes) -> Iterator[str]:
    """The token of each link that is for one person: to reset a password, accept an invitation, sign in or confirm."""
    for segment, path, query in _LINK.findall(text):
        if names_personal_link(unquote(to_text(segment))):
            values = [unquote(part).rstrip(".:") for part in re.split(r"\\?/", to_text(path))]
            for name, value in parse_qsl(to_text(query).replace("&amp;", "&")):
                if _LINK_PARAMETER.fullmatch(name):
                    values.append(value)
            yield from filter(is_link_token, values)


def user_infos(text: bytes) -> list[tuple[str, str]]:
    """The user and password of each address that has them."""
    return [(unquote(to_text(user)), unquote(to_text(password))) for user, password in _USER_INFO.findall(text)]


def tags(text: bytes) -> Iterator[tuple[str, dict[str, str]]]:
    """Each form, input and meta tag, with its attributes."""
    for tag, rest in _TAG.findall(text):
        pairs = _ATTRIBUTE.findall(to_text(rest))
        yield tag.decode().lower(), {name.lower(): html.unescape("".join(value)) for name, *value in pairs}
