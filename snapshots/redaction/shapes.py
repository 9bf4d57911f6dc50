"""Finds keys of well-known shapes, such as `ghp_...`. The shapes come from Kingfisher, whose scanner uses no network."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from weblica.http.spellings import to_bytes
from weblica.snapshots.redaction.secrecy import is_drawn

if TYPE_CHECKING:
    from kingfisher_sdk import Finding, Scanner

_OWN_RULES = Path(__file__).with_name("shapes.yml")
_OWN_RULE = "weblica.prefixed"
_HANDLED_ELSEWHERE = re.compile(r"\.(jwt|generic-credential-uri)")
_LONG_RUN = re.compile(rb"[\w+/.-]{20}")

# The rules are made for source code, where a key ends at a quote or a space. On the web it also ends at these.
_DELIMITERS = bytes.maketrans(b"<>&,()[]{}?#|*", b" " * 14)
_ESCAPE = re.compile(rb"\\(?:[nrt]|u00[0-9a-fA-F]{2})|%[0-9a-fA-F]{2}|\.(?![\w-])")
_BLOB = re.compile(rb"[\w+/-]{60}")
_BASE64 = re.compile(rb"[A-Za-z0-9+/]")


def shaped_keys(text: bytes) -> Iterator[str]:
    """The keys in a text. A private key gives each of its lines, and a URL such as a webhook's its random parts."""
    if not _LONG_RUN.search(text):
        return
    text = _ESCAPE.sub(b" ", text.translate(_DELIMITERS))
    for finding in _scanner().scan(text):
        key = finding.secret
        if not _is_wanted(finding) or _is_in_blob(to_bytes(key), text, finding):
            continue
        if "://" in key:
            yield from filter(is_drawn, re.findall(r"[\w-]{16,}", key))
        elif re.search(r"\s", key):
            yield from filter(is_drawn, re.findall(r"[A-Za-z0-9+/]{16,}", key))
        elif finding.rule_id == _OWN_RULE or _looks_like_key(key):
            yield key


@cache
def _scanner() -> "Scanner":
    from kingfisher_sdk import Rules, Scanner  # most commands never need it

    return Scanner(Rules([_OWN_RULES]), base64=False)


def _is_wanted(finding: "Finding") -> bool:
    """A finding that is not `visible` is half of a pair, and may be the public half."""
    is_secret = finding.visible or "secret" in finding.rule_id.rpartition(".")[2]
    return is_secret and not _HANDLED_ELSEWHERE.search(finding.rule_id)


def _looks_like_key(key: str) -> bool:
    """A name in a script may fit a rule too, and to replace it could break the page."""
    return is_drawn(key) or (len(key) >= 20 and bool(re.search(r"\d{4}", key)))


def _is_in_blob(key: bytes, text: bytes, finding: "Finding") -> bool:
    """Whether the match is part of longer base64, such as a picture's, where any short prefix may turn up."""
    start = text.find(key, finding.location["start_offset"])
    if start < 0:
        return False
    end = start + len(key)
    before, after = text[max(0, start - 60) : start], text[end : end + 60]
    if key.isalnum():
        return bool(_BASE64.match(before[-1:]) or _BASE64.match(after))
    return bool(_BLOB.fullmatch(before) and _BLOB.fullmatch(after))
