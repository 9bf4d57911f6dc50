"""Markers: texts that stand in a recording where an agent's own will, and that no page holds by chance.

Free text is recorded as a made-up phrase. A search is recorded in alternating case, as `tRoWeL`, so that the places
where a page repeats the query can be told from those where it names a trowel.
"""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from weblica.http.spellings import SPELLINGS, Spelling, to_bytes

PUNCTUATION = ".,!?:'-"
"""What free text may hold beside letters, digits and spaces. Other signs are markup on too many sites."""

_WORD = r"[A-Za-z0-9]+(?:['-][A-Za-z0-9]+)*[.,!?:]?"
_PROSE = re.compile(rf"(?!\d+\.){_WORD}(?: {_WORD})*")  # `1. ` begins a list


def slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", re.sub(r"[^\w\s-]", "", text.lower())))


def _slug_keeping_breaks(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))


DERIVED: tuple[Spelling, ...] = (slug, _slug_keeping_breaks, str.lower, str.upper)
"""What sites and pages make of a text, beside escaping it."""


def is_prose(text: str, punctuation: str) -> bool:
    """Whether the text is one line of plain words, with no other signs than these."""
    return bool(_PROSE.fullmatch(text)) and all(sign in punctuation for sign in text if sign in PUNCTUATION)


def marked(query: str) -> str:
    return re.sub(r"(?i)([a-z])([a-z]?)", lambda pair: pair[1].lower() + pair[2].upper(), query)


def is_marked(value: str) -> bool:
    return value == marked(value) and bool(re.search("[a-z][A-Z][a-z]", value))


def plain_query(query: str, ignored: Collection[str]) -> str:
    """The one spelling of all the queries that differ only in what a search ignores."""
    if "spacing" in ignored:
        query = " ".join(filter(None, query.split(" ")))
    if "punctuation" in ignored:
        query = query.rstrip(".?!")
    if "order" in ignored:
        query = " ".join(sorted(query.split(" "), key=str.lower))
    return marked(query)


def query_markers(query: str, recorded: str) -> dict[str, str]:
    """Maps a recorded query, and each of its words, to the agent's spelling."""
    words = {marked(word): word for word in re.findall(r"[^\s.?!]+", query)}
    return {marker: text for marker, text in (words | {recorded: query}).items() if is_marked(marker)}


def show(content: bytes, texts: Mapping[str, str]) -> bytes:
    """Puts each text in place of its marker, in whatever spelling the content has that."""
    if not texts:
        return content
    pattern, spelled = _replacements(tuple(texts.items()))
    return pattern.sub(lambda found: spelled[found[0]], content)


@lru_cache(maxsize=256)
def _replacements(texts: tuple[tuple[str, str], ...]) -> tuple[re.Pattern[bytes], dict[bytes, bytes]]:
    spelled: dict[bytes, bytes] = {}
    for marker, text in texts:
        # A query in lower case is an ordinary word.
        for spell in (*SPELLINGS.values(), *(() if is_marked(marker) else DERIVED)):
            spelled.setdefault(to_bytes(spell(marker)), to_bytes(spell(text)))
    markers = b"|".join(map(re.escape, sorted(spelled, key=len, reverse=True)))
    starts_word = rb"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-Fa-f]{2})|(?<=\\[nrt])|(?<=\\u[0-9A-Fa-f]{4}))"
    first = b"[%b]" % re.escape(bytes({marker[0] for marker in spelled}))
    return re.compile(b"(?=%b)%b(?:%b)(?![A-Za-z0-9])" % (first, starts_word, markers)), spelled
