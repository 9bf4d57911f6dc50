"""Masks secrets outside snapshots (in runs, logs, task files and messages), and decides where each is replaced."""

import base64
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from weblica.core.errors import WeblicaError
from weblica.http.rules import password_hashes
from weblica.http.spellings import to_bytes
from weblica.snapshots.redaction.given import Given, add_environment
from weblica.snapshots.redaction.rewrite import Rewriter
from weblica.snapshots.redaction.search import Secrets
from weblica.snapshots.redaction.secrecy import SHORTEST_TOKEN, is_word
from weblica.snapshots.redaction.standins import is_password_stand_in, is_stand_in

MASK = "REDACTED"


class Mask:
    """Writes `MASK` for each secret that was given, is in the environment or has a well-known shape, in any spelling.

    Nothing in it is random, so equal texts stay equal in every process. `stand_ins` names other replacements for some
    secrets, and `found` has more secrets, from a recording.
    """

    def __init__(self, *given: Given, stand_ins: Mapping[str, str] | None = None, found: Secrets | None = None) -> None:
        found = found or Secrets()
        for part in given:
            part.add_to(found)
        add_environment(found)
        chosen = stand_ins or {}
        self._spared = set(chosen.values())
        passwords = {
            password: password if is_password_stand_in(password) else chosen.get(password, MASK)
            for password in found.passwords
        }
        tokens = {token: chosen.get(token, MASK) for token in found.tokens}
        self._rewriter = rewriter_for(found, tokens | passwords | hash_stand_ins(passwords))

    def text(self, text: str, name: str = "") -> str:
        """Masks a text. A secret that could be a word is masked only beside its name, or if `name` is its field's."""
        text = self._rewriter.text(text, name)
        found = Secrets()
        found.by_shape(to_bytes(text))
        keys = {key: MASK for key in found.tokens if key not in self._spared and not is_stand_in(key)}
        return Rewriter(keys).text(text) if keys else text

    def json(self, value: Any, name: str = "") -> Any:
        """A copy of nested dicts, lists and tuples, with each key and each text masked."""
        if isinstance(value, str):
            return self.text(value, name)
        if isinstance(value, Mapping):
            return {self.json(key): self.json(item, str(key).rpartition(".")[2]) for key, item in value.items()}
        if isinstance(value, list):
            return [self.json(item, name) for item in value]
        if isinstance(value, tuple):
            return tuple(self.json(item, name) for item in value)
        return value

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Masks the message of an expected error that the block raises."""
        try:
            yield
        except WeblicaError as error:
            error.args = self.json(error.args)
            raise

    def holds(self, text: str) -> bool:
        """Whether the text has a secret in it."""
        return self.text(text) != text


def hash_stand_ins(passwords: Mapping[str, str]) -> dict[str, str]:
    """The stand-in for each hash of each password, since some pages send a hash instead."""
    return {
        old: new
        for password, stand_in in passwords.items()
        for old, new in zip(password_hashes(password), password_hashes(stand_in), strict=True)
    }


def rewriter_for(found: Secrets, stand_ins: Mapping[str, str]) -> Rewriter:
    """A rewriter for these secrets. One that a site could also use as a word is replaced only beside its name."""
    everywhere: dict[str, str] = {}
    by_name: dict[tuple[str, str], str] = {}
    for secret, stand_in in stand_ins.items():
        if secret == stand_in:
            continue
        if _is_distinct(found, secret):
            everywhere[secret] = stand_in
        else:
            names = found.passwords.get(secret, set()) | found.tokens.get(secret, set())
            by_name |= {(name, secret): stand_in for name in names if name}
    rewriter = Rewriter(everywhere, by_name)
    rewriter.also_replace(_phrases(found, stand_ins, everywhere))
    return rewriter


def _is_distinct(found: Secrets, secret: str) -> bool:
    """Whether the secret is unusual enough to be replaced wherever it occurs."""
    if secret in found.keys:
        return found.keys[secret]
    return not is_word(secret) and (secret in found.passwords or len(secret) >= SHORTEST_TOKEN)


def _phrases(found: Secrets, stand_ins: Mapping[str, str], everywhere: Mapping[str, str]) -> dict[str, str]:
    """The texts in which even a word is surely the secret."""
    phrases = {}
    for scheme, credential in found.schemes:
        if credential in stand_ins and credential not in everywhere:
            phrases[f"{scheme} {credential}"] = f"{scheme} {stand_ins[credential]}"
    for key in found.keys.keys() & stand_ins.keys() - everywhere.keys():
        for name in found.tokens[key]:
            phrases[f"{name}: {key}"] = f"{name}: {stand_ins[key]}"
    for user, password in found.logins:
        old, new = f"{user}:{password}", f"{everywhere.get(user, user)}:{stand_ins[password]}"
        phrases[f"//{old}@"] = f"//{new}@"
        phrases[base64.b64encode(to_bytes(old)).decode()] = base64.b64encode(to_bytes(new)).decode()
    for (user, spelled), password in found.spelled_logins.items():
        phrases[f"{user}:{spelled}@"] = f"{everywhere.get(user, user)}:{stand_ins[password]}@"
    return phrases
