"""Decides which passwords sign in on replay, where the snapshot has only a stand-in for the real one."""

import base64
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.core.exchange import Request, header
from weblica.http.fields import general_name
from weblica.http.rules import PASSWORD_WHY, TOKEN_WHY, Signature, password_hashes
from weblica.http.spellings import to_bytes, to_text
from weblica.snapshots.format.entries import Entry

WRONG_PASSWORD = "its password is empty, or is not one that signs in"
"""The reason that a miss gives for a failed sign-in."""


@dataclass(frozen=True, slots=True)
class _PasswordPair:
    """What one password field held in the recording, and what it holds now."""

    recorded: str
    asked: str


@dataclass(repr=False)
class Passwords:
    """One episode's password check.

    The stand-in signs in, and so do the `accepted` passwords, or any if that is None. An empty one never does.
    """

    cache: SnapshotCache
    accepted: Collection[str] | None = None
    misplaced: Collection[tuple[str, str]] = ()
    """Pairs of a stand-in and an accepted password that is meant for another field."""
    _bound: dict[str, str] = field(default_factory=dict)
    """By stand-in, the password that has signed in for it. In a task, no other does afterwards."""

    def fitting(self, request: Request, signature: Signature, candidates: list[Entry]) -> list[Entry]:
        """Narrows the candidates, which match but for their passwords, to what the site would have sent for these."""
        if not signature.volatile and not _basic_login(request):
            return candidates
        pairs = {entry.id: list(self._pairs(request, signature, entry)) for entry in candidates}
        if same := [entry for entry in candidates if all(pair.asked == pair.recorded for pair in pairs[entry.id])]:
            if same[0].exchange.status < 400:
                self._bound = {pair.recorded: pair.asked for pair in pairs[same[0].id]} | self._bound
            return same
        refusals = [entry for entry in candidates if 400 <= entry.exchange.status < 500]
        signed_in = [entry for entry in candidates if entry not in refusals and self._sign_in(pairs[entry.id])]
        if self.accepted is None and signed_in:
            return [entry for entry in candidates if entry in signed_in or entry in refusals]  # in recorded order
        for entry in signed_in:
            self._bound |= {pair.recorded: pair.asked for pair in pairs[entry.id] if pair.asked != pair.recorded}
        return signed_in or refusals

    def _sign_in(self, pairs: list[_PasswordPair]) -> bool:
        """Whether these passwords sign in.

        Fields that were equal, as a password and its confirmation are, must be equal again. Others must differ again.
        """
        is_alike = len(set(pairs)) == len({pair.recorded for pair in pairs}) == len({pair.asked for pair in pairs})
        return is_alike and all(self._accepts(pair) for pair in pairs)

    def _accepts(self, pair: _PasswordPair) -> bool:
        if pair.asked == pair.recorded:
            return True
        user, asked = _unwrapped(pair.asked, like=pair.recorded)
        recorded_user, recorded = _unwrapped(pair.recorded, like=pair.recorded)
        if user != recorded_user or not asked or asked in password_hashes(""):
            return False
        if self.accepted is None or asked == recorded:
            return True
        if self._bound.get(pair.recorded, pair.asked) != pair.asked:
            return False
        if any(recorded in forms_of(stand_in) and asked in forms_of(other) for stand_in, other in self.misplaced):
            return False
        return any(asked in forms_of(password) for password in self.accepted)

    def _pairs(self, request: Request, signature: Signature, entry: Entry) -> Iterator[_PasswordPair]:
        recorded = entry.exchange.request
        if _basic_login(recorded):
            yield _PasswordPair(header(recorded.headers, "authorization"), header(request.headers, "authorization"))
        reasons = {rule.field: rule.why for rule in self.cache.snapshot.rules.covering(recorded)}
        asked = {volatile.name: volatile.value for volatile in signature.volatile}
        for volatile in self.cache.signature(recorded).volatile:
            why = reasons.get(volatile.name) or reasons.get(general_name(volatile.name))
            # A token that a flow typed, such as an invitation code, counts as a password.
            if why == PASSWORD_WHY or (why == TOKEN_WHY and volatile.value in self.cache.typed_texts):
                yield _PasswordPair(volatile.value, asked.get(volatile.name, ""))


def _basic_login(request: Request) -> bool:
    return header(request.headers, "authorization").lower().startswith("basic ")


def _unwrapped(value: str, like: str) -> tuple[str, str]:
    """The user and the password, if `like` shows that the field holds both in base64. Otherwise the user is empty."""
    if ":" not in _decoded(like):
        return "", value
    user, _, password = _decoded(value).partition(":")
    return user, password


def _decoded(value: str) -> str:
    """The text that the value's last word holds in base64, or "" if there is none."""
    with suppress(ValueError):
        return base64.b64decode(value.rpartition(" ")[2], validate=True).decode()
    return ""


def forms_of(password: str) -> list[str]:
    """The forms in which pages send a password: plain, in base64 or hashed."""
    return [password, to_text(base64.b64encode(to_bytes(password))), *password_hashes(password)]
