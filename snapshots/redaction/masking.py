"""Keeps secrets out of what is no snapshot: runs, logs, task files and messages."""

from collections.abc import Mapping
from typing import Any

from weblica.snapshots.redaction.given import Given, add_environment
from weblica.snapshots.redaction.reach import password_hashes, rewriter_for
from weblica.snapshots.redaction.search import Secrets
from weblica.snapshots.redaction.standins import is_password_stand_in

MASK = "REDACTED"


class Mask:
    """Writes `MASK` for each secret that was given or is in the environment, in any spelling.

    It draws nothing, so equal texts stay equal in every process. `stand_ins` names other replacements for some secrets.
    """

    def __init__(self, *given: Given, stand_ins: Mapping[str, str] | None = None) -> None:
        found = Secrets()
        for part in given:
            part.add_to(found)
        add_environment(found)
        chosen = stand_ins or {}
        passwords = {
            password: password if is_password_stand_in(password) else chosen.get(password, MASK)
            for password in found.passwords
        }
        tokens = {token: chosen.get(token, MASK) for token in found.tokens}
        self._rewriter = rewriter_for(found, tokens | passwords | password_hashes(passwords))

    def text(self, text: str, name: str = "") -> str:
        """A secret that could be a word is replaced only beside its name, or if `name` is that of its field."""
        return self._rewriter.text(text, name)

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

    def holds(self, text: str) -> bool:
        """Whether the text has a secret in it."""
        return self.text(text) != text
