"""Tells what an action typed into a password field, and what the fields on the screen hold."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from weblica.core.actions import Action, Fill, Press, Type
from weblica.core.password_entry import PasswordEntry, Typing
from weblica.env.session import Session, StepResult
from weblica.snapshots.redaction.secrecy import names_password

_UNSEEN = {"event": "unseen"}
"""What secret_fields.js reports of a field that no script can reach."""


class PasswordTracker:
    """Wraps a session's `do`, and keeps in `latest` what that action typed into password fields."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._boxes = ""
        """The code typed so far into a row of one-character boxes."""
        self._has_typed = False
        self.latest = Typing()

    async def do(self, action: Action, step: int) -> StepResult:
        watch = self._session.page.watch_secret_input()
        try:
            result = await self._session.do(action, step)
        finally:
            reports = watch.take_reports()
            is_unseen = _UNSEEN in reports
            entries = unsure_entries(action) if is_unseen else self._joined(action, _entries(action, reports))
            self.latest = Typing(entries)
        if is_unseen and not watch.navigated:
            is_secret = await watch.focus_is_masked()
            self.latest = Typing(self._joined(action, list(_lines(typed_text(action))) if is_secret else []))
        self._has_typed |= bool(self.latest.entries)
        if self._has_typed or self._session.online:  # or else no field can hold a secret
            readable = tuple(field for field in await self._session.page.filled_fields() if field.is_readable)
            self.latest = replace(self.latest, readable=readable)
        return result

    def take(self) -> Typing:
        """Returns `latest`, whose entries are given out only once."""
        latest = self.latest
        self.latest = replace(latest, entries=())
        return latest

    def _joined(self, action: Action, entries: list[PasswordEntry]) -> tuple[PasswordEntry, ...]:
        """Joins characters typed into one-character boxes, since together they are one code."""
        if len(entries) == 1 and len(entries[0].whole) == 1:
            entry = replace(entries[0], before=self._boxes, longest=None)
            self._boxes = entry.whole
            return (entry,)
        if entries or (isinstance(action, Press) and action.key.lower() != "tab"):
            self._boxes = ""
        return tuple(entries)


def typed_text(action: Action) -> str:
    """The characters that an action types, as far as the action alone tells."""
    if isinstance(action, Press):
        key = action.key.removeprefix("Shift+").removeprefix("Key").removeprefix("Digit")
        return key if len(key) == 1 else ""
    return action.text if isinstance(action, Fill | Type) else ""


def aimed_entries(action: Action) -> list[PasswordEntry]:
    """All that an action types, if its selector names a password field."""
    if isinstance(action, Fill | Type) and action.selector:
        last_part = re.split(r"[\s>]+", action.selector.strip())[-1]
        if names_password(last_part):
            return list(_lines(action.text))
    return []


def unsure_entries(action: Action) -> tuple[PasswordEntry, ...]:
    """All that an action types, for when the field that took it is unknown."""
    return tuple(replace(entry, is_sure=False) for entry in _lines(typed_text(action)))


def _entries(action: Action, reports: list[dict[str, Any]]) -> list[PasswordEntry]:
    """What an action typed into password fields, by the `reports` of secret_fields.js."""
    if not reports:
        return aimed_entries(action)
    if not isinstance(action, Fill | Type | Press):
        return []
    reports = [report for report in reports if report["event"] == "beforeinput"] or reports
    if isinstance(action, Press):
        return [_placed(PasswordEntry(reports[0]["text"]), reports[0])]
    return _arrived(action.text, reports) or list(_lines(action.text))


def _arrived(text: str, reports: list[dict[str, Any]]) -> list[PasswordEntry]:
    """The lines of the text that the reports spell out. It works from the end, since a user's name may be the same."""
    characters = [
        (character, report) for report in reports for character in report["text"] if character not in "\t\r\n"
    ]
    entries: list[PasswordEntry] = []
    for line in reversed(list(_lines(text))):
        last = characters[-len(line.text) :]
        if "".join(character for character, _ in last) == line.text:
            entries.insert(0, _placed(line, last[0][1]))
            del characters[-len(line.text) :]
    return [] if characters else entries


def _lines(text: str) -> Iterator[PasswordEntry]:
    """An entry for each part of the text between Tab and Enter, which may lead to another field."""
    for line in re.finditer(r"[^\t\r\n]+", text):
        yield PasswordEntry(line[0], line.start())


def _placed(entry: PasswordEntry, report: dict[str, Any]) -> PasswordEntry:
    longest = report["longest"] if report["longest"] > 1 else None
    return replace(entry, name=report["name"], before=report["before"], after=report["after"], longest=longest)
