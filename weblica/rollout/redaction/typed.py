"""The passwords that one episode typed, and how sure it is that a plain word among them means nothing else there."""

from collections.abc import Iterator
from urllib.parse import unquote

from weblica.core.actions import Goto
from weblica.core.observation import Observation
from weblica.core.password_entry import PasswordEntry, Typing
from weblica.env.web.password_fields import typed_text
from weblica.rollout.episode import Played
from weblica.rollout.redaction.snapshot_passwords import is_own_stand_in
from weblica.rollout.redaction.text import has_labelled, has_word, is_plain
from weblica.rollout.runs.privacy import keeps_secrets
from weblica.snapshots.redaction.secrecy import names_password
from weblica.snapshots.redaction.standins import is_password_stand_in

_SHORTEST_SOUGHT = 3


class Typed:
    """`own` are passwords that are the user's, whatever a page shows."""

    def __init__(self, played: Played, own: set[str]) -> None:
        self._played = played
        self.by_turn = played.typing[1:] or tuple((Typing(),) * len(turn.actions) for turn in played.episode.turns)
        """One for each action. A stored episode tells nothing."""
        entries = [entry for typings in self.by_turn for typing in typings for entry in typing.entries]
        finished = [entry for entry, later in zip(entries, [*entries[1:], None], strict=False) if _ends(entry, later)]
        self.public = {entry.whole for entry in finished if entry.whole not in own and self._is_public(entry.whole)}
        """Those that the snapshot gives to anybody."""
        self.finished = [entry for entry in finished if not self.is_public(entry.whole)]
        """The entries after which a password was complete."""
        self.wholes = {entry.whole for entry in entries if not self.is_public(entry.whole)}
        """Also each password as far as it had come."""
        self.passwords = {text for entry in self.finished if entry.is_sure for text in (entry.whole, entry.password)}

    def is_public(self, text: str) -> bool:
        return any(password.startswith(text) for password in self.public)

    def means_nothing_else(self, password: str) -> bool:
        """Whether each use of this plain word in the episode can be taken for the password."""
        if len(password) < _SHORTEST_SOUGHT or names_password(password) or not password.strip():
            return False
        if any(has_word(text, password) for text in self._typed_openly()):
            return False
        return not any(has_word(seen.text, password) for seen in self._seen_before(password))

    def _is_public(self, password: str) -> bool:
        if not (snapshot := self._played.task.snapshot):
            return is_password_stand_in(password)
        if is_own_stand_in(snapshot, password):
            return True
        shows = has_labelled if is_plain(password) else has_word
        return any(shows(seen.text, password) for seen in self._seen_before(password)) and not keeps_secrets(snapshot)

    def _seen_before(self, password: str) -> Iterator[Observation]:
        """The screens until the episode itself could have put it on one."""
        typed = ""
        for seen, turn, typings in zip(self._played.seen, self._played.episode.turns, self.by_turn, strict=False):
            yield seen
            typed += "".join(unquote(repr(one)) if isinstance(one, Goto) else typed_text(one) for one in turn.actions)
            if password in typed or any(entry.whole == password for typing in typings for entry in typing.entries):
                return

    def _typed_openly(self) -> Iterator[str]:
        for turn, typings in zip(self._played.episode.turns, self.by_turn, strict=True):
            for action, typing in zip(turn.actions, typings, strict=True):
                text = typed_text(action)
                for entry in typing.entries:
                    text = text[: entry.start] + " " * len(entry.text) + text[entry.start + len(entry.text) :]
                yield text


def _ends(entry: PasswordEntry, later: PasswordEntry | None) -> bool:
    """Whether the next entry is no more of the same password."""
    return not later or later.before + later.after != entry.whole
