"""Draws stand-ins at random. None is computed from its secret, so none can confirm a guess."""

import hashlib
import math
import re
import string
from collections.abc import Iterable, Mapping
from random import Random

from weblica.http.spellings import to_bytes, to_text
from weblica.http.values import as_time, looks_random
from weblica.snapshots.redaction.multi_search import MultiSearch

_PASSWORD = re.compile(r"Stand-in-\d[a-z]{6}")
_KIND = re.compile(r"[a-z]{2,6}_([a-z]{2,4}_)?(?=[A-Za-z0-9]{20})")
"""As in `pk_live_...`, which a payment page checks."""
_RUN = re.compile(r"%[0-9A-Fa-f]{2}|([A-Za-z0-9]+)")
_CLASSES = (string.digits, string.ascii_lowercase, string.ascii_uppercase)
_SEAL_BITS = 40
_MOST_DRAWS = 50


def is_password_stand_in(text: str) -> bool:
    return bool(_PASSWORD.fullmatch(text))


def password_stand_in(password: str, rng: Random) -> str:
    """A stand-in that passes the usual rules for passwords and reveals not even a length. A PIN stays a PIN."""
    if is_password_stand_in(password):
        return password
    if password.isascii() and password.isdigit():
        return _draw(password, {password}, rng)
    return f"Stand-in-{rng.choice(string.digits)}{''.join(rng.choices(string.ascii_lowercase, k=6))}"


def token_stand_ins(tokens: Iterable[str], keep_sealed: bool, rng: Random) -> dict[str, str]:
    """Stand-ins with their tokens' length, alphabet and punctuation. A token inside another keeps its own."""
    ordered = sorted(tokens, key=len)
    needles = MultiSearch(map(to_bytes, ordered))
    taken = set(ordered)
    stand_ins: dict[str, str] = {}
    for token in ordered:
        drawn = token if keep_sealed and is_stand_in(token) else _draw(token, taken, rng)
        taken.add(drawn)
        stand_ins[token] = _with_inner(token, drawn, needles, stand_ins)
    return {token: stand_in for token, stand_in in stand_ins.items() if token != stand_in}


def _with_inner(token: str, drawn: str, needles: MultiSearch, stand_ins: Mapping[str, str]) -> str:
    result = bytearray(to_bytes(drawn))
    for place, inner in sorted(needles.find(to_bytes(token)), key=lambda hit: len(hit[1])):
        if stand_in := stand_ins.get(to_text(inner)):
            result[place : place + len(inner)] = to_bytes(stand_in)
    return to_text(bytes(result))


def _draw(token: str, taken: set[str], rng: Random) -> str:
    slots, alphabet = _layout(token)
    drawn = token
    for _ in range(_MOST_DRAWS):
        drawn = _sealed(_filled(token, slots, rng.choices(alphabet, k=len(slots))), slots, alphabet)
        alike = _layout(drawn) == (slots, alphabet) and looks_random(drawn) >= looks_random(token)
        if alike and drawn not in taken and drawn[0] != "0":  # it may stand in JSON as a number
            break
    return drawn


def _layout(token: str) -> tuple[list[int], str]:
    """The positions to draw anew, and their alphabet. Escapes stay, and what a page may read: a prefix, a time."""
    kind = _KIND.match(token)
    runs = list(_RUN.finditer(token, kind.end() if kind else 0))
    drawn = [run for run in runs if run[1] and (len(token) < 2 * len(run[1]) or as_time(run[1]) is None)]
    slots = [place for run in drawn or runs for place in range(*run.span())]
    used = {token[place] for place in slots}
    for alphabet in (string.digits, "0123456789abcdef", "0123456789ABCDEF"):
        if used <= set(alphabet):
            return slots, alphabet
    return slots, "".join(kind for kind in _CLASSES if used & set(kind))


def _sealed(text: str, slots: list[int], alphabet: str) -> str:
    """Ends a long stand-in with a checksum of its random part, by which a later redaction knows to keep it."""
    if not (size := _seal_size(slots, alphabet)):
        return text
    checksum = hashlib.sha256("".join(text[place] for place in slots[:-size]).encode()).digest()
    return _filled(text, slots[-size:], (alphabet[byte % len(alphabet)] for byte in checksum))


def is_stand_in(token: str) -> bool:
    slots, alphabet = _layout(token)
    return bool(_seal_size(slots, alphabet)) and _sealed(token, slots, alphabet) == token


def _seal_size(slots: list[int], alphabet: str) -> int:
    size = math.ceil(_SEAL_BITS / math.log2(len(alphabet)))
    return size if len(slots) >= 2 * size else 0


def _filled(text: str, slots: list[int], characters: Iterable[str]) -> str:
    result = list(text)
    for place, character in zip(slots, characters, strict=False):
        result[place] = character
    return "".join(result)
