"""Gives the app the real password where a page sends the snapshot's stand-in.

That happens on the wire, so neither the page nor the agent nor the recording ever has the real one.
"""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import replace

from weblica.cache.replay.passwords import forms_of
from weblica.cache.replay.snapshot_cache import SnapshotCache
from weblica.core.exchange import Request, header, media_type, without
from weblica.core.password_entry import PASSWORD_VARIABLE, as_variable
from weblica.http.fields import request_fields
from weblica.http.rules import PASSWORD_WHY
from weblica.http.spellings import Spelling, pick, to_bytes, to_text
from weblica.snapshots.redaction.search import from_base64, own_name
from weblica.snapshots.redaction.secrecy import names_password
from weblica.snapshots.redaction.standins import is_password_stand_in


class NoPassword(Exception):
    """A stand-in was sent, and the user has given no password for it."""


class RealPasswords:
    """One episode's passwords. `given` has them by user, and under "" the one for anybody else."""

    def __init__(self, cache: SnapshotCache, given: Mapping[str, str]) -> None:
        self._given = given
        self._user = ""
        """The latest of those users that a request has named. Some sites ask for the password a page later."""
        stand_ins = filter(is_password_stand_in, cache.typed_texts)
        self._forms = {form: place for stand_in in stand_ins for place, form in enumerate(forms_of(stand_in))}
        """Each stand-in as a page may send it, with its place among `forms_of`."""
        self.sent: dict[str, str] = {}
        """By each real password that the app has been given, its stand-in."""
        self._fields = {rule.field for rule in cache.snapshot.rules.all if rule.why == PASSWORD_WHY}

    def put_into(self, request: Request) -> Request:
        """Raises NoPassword."""
        if not self._forms:
            return request
        fields = list(request_fields(request)) if request.body else []
        self._note_user(value for _, value in fields)
        body, spell = request.body, _spelling_of(request)
        for sent in {value for _, value in fields} & self._forms.keys():
            # From any other field, the app might show it back to the agent.
            if all(self._is_password_field(name) for name, value in fields if sent in value):
                body = body.replace(to_bytes(spell(sent)), to_bytes(spell(self._real(sent))))
        return self._with_basic_login(replace(request, body=body))

    def _with_basic_login(self, request: Request) -> Request:
        scheme, _, login = header(request.headers, "authorization").partition(" ")
        user, _, sent = to_text(from_base64(login)).partition(":") if scheme.lower() == "basic" else ("", "", "")
        if sent not in self._forms:
            return request
        self._note_user([user])
        real = base64.b64encode(to_bytes(f"{user}:{self._real(sent)}")).decode()
        return replace(
            request, headers=(*without(request.headers, "authorization"), ("Authorization", f"Basic {real}"))
        )

    def _note_user(self, values: Iterable[str]) -> None:
        self._user = next((user for user in map(as_variable, values) if user and user in self._given), self._user)

    def _is_password_field(self, name: str) -> bool:
        return name in self._fields or names_password(own_name(name))

    def _real(self, sent: str) -> str:
        if not (password := self._given.get(self._user)):
            raise NoPassword(f"The app does not know the snapshot's stand-in for a password. Set {PASSWORD_VARIABLE}.")
        real = forms_of(password)[self._forms[sent]]
        self.sent[real] = sent
        return real


def _spelling_of(request: Request) -> Spelling:
    kind = media_type(request.headers)
    is_json = "json" in kind or request.body.lstrip().startswith((b"{", b"["))
    return pick("plain" if kind.startswith("multipart/") else "json" if is_json else "form")[0]
