"""Draws what a run has in the place of each password."""

import os
import random
import string
from collections.abc import Iterable

_KINDS = (string.digits, string.ascii_lowercase, string.ascii_uppercase)
_SYMBOLS = "!@#$%^&*"
"""Those that sites ask a new password to have."""


class StandIns(dict[str, str]):
    """By password. A stand-in is as long as its password, so that a field shows as many dots.

    It has as many digits, capitals and symbols, in another order, so that a page rates it alike. Passwords that begin
    alike get stand-ins that begin alike, and part where they part. So a password can be typed in pieces, be corrected,
    and be confirmed rightly or wrongly. Nothing else of a password goes into its stand-in, so none can confirm a guess.
    """

    def add(self, passwords: Iterable[str]) -> None:
        for password in sorted(set(passwords) - self.keys(), key=len, reverse=True):
            self[password] = self._drawn(password)

    def _drawn(self, password: str) -> str:
        shared = {known: len(os.path.commonprefix([known, password])) for known in self}
        size = max(shared.values(), default=0)
        nearest = [self[known] for known in shared if shared[known] == size]
        start = nearest[0][:size] if nearest else ""
        taken = {stand_in[size : size + 1] for stand_in in nearest}

        chance = random.SystemRandom()
        alphabets = chance.sample([_alphabet(character) for character in password[size:]], len(password) - size)
        rest: list[str] = []
        for alphabet, real in zip(alphabets, password[size:], strict=True):
            avoided = set() if rest else {real, *taken}
            rest.append(chance.choice(sorted(set(alphabet) - avoided) or sorted(set(alphabet) - {real})))
        return start + "".join(rest)


def _alphabet(character: str) -> str:
    if character in _SYMBOLS:
        return "!*"
    if character > "\uffff":  # a page counts such a character twice
        return "\U0001f600\U0001f601"
    other = string.ascii_lowercase if character.isalnum() else "-_"
    return next((kind for kind in _KINDS if character in kind), other)
