"""Finds the passwords that one episode typed, and copies the episode and its observations without their secrets."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from urllib.parse import unquote

from PIL import Image

from weblica.core.actions import Action, Goto, Press, Stop
from weblica.core.episode import Episode, Screen, Turn, screen_hash
from weblica.core.observation import Observation
from weblica.core.password_entry import FilledField, PasswordEntry, Typing
from weblica.env.web.password_fields import typed_text
from weblica.rollout.episode import Played
from weblica.rollout.redaction.snapshot_passwords import is_own_stand_in
from weblica.rollout.redaction.text import (
    Change,
    StandIns,
    TextRedactor,
    has_labelled,
    has_word,
    in_reply,
    is_plain,
    map_model_texts,
    map_observation_texts,
    with_typed,
)
from weblica.rollout.runs.store import keeps_secrets
from weblica.snapshots.redaction.secrecy import names_password

_SHORTEST_SOUGHT = 3


class TypedPasswords:
    """The passwords that one episode typed. Those in `own` are the user's, and so secret even if a page shows them."""

    def __init__(self, played: Played, own: set[str]) -> None:
        self._played = played
        self.by_turn = played.typing[1:] or tuple((Typing(),) * len(turn.actions) for turn in played.episode.turns)
        """For each turn, one `Typing` for each action. They are empty for a stored episode."""
        entries = [entry for typings in self.by_turn for typing in typings for entry in typing.entries]
        finished = [entry for entry, later in zip(entries, [*entries[1:], None], strict=False) if _ends(entry, later)]
        self.public = {entry.whole for entry in finished if entry.whole not in own and self._is_public(entry.whole)}
        """The passwords that the snapshot gives to anybody."""
        self.finished = [entry for entry in finished if not self.is_public(entry.whole)]
        """The entries after which a password was complete."""
        self.wholes = {entry.whole for entry in entries if not self.is_public(entry.whole)}
        """What a password field held after each entry, whether the password was complete or not."""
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
        snapshot = self._played.task.snapshot
        if is_own_stand_in(snapshot, password):
            return True
        shows = has_labelled if is_plain(password) else has_word
        was_shown = any(shows(seen.text, password) for seen in self._seen_before(password))
        return bool(was_shown and snapshot and not keeps_secrets(snapshot))

    def _seen_before(self, password: str) -> Iterator[Observation]:
        """The observations up to the turn in which the episode itself could have put the password on a screen."""
        typed = ""
        for seen, turn, typings in zip(self._played.seen, self._played.episode.turns, self.by_turn, strict=False):
            yield seen
            typed += "".join(unquote(repr(one)) if isinstance(one, Goto) else typed_text(one) for one in turn.actions)
            if password in typed or any(entry.whole == password for typing in typings for entry in typing.entries):
                return

    def _typed_openly(self) -> Iterator[str]:
        """What each action typed outside password fields."""
        for turn, typings in zip(self._played.episode.turns, self.by_turn, strict=True):
            for action, typing in zip(turn.actions, typings, strict=True):
                text = typed_text(action)
                for entry in typing.entries:
                    text = text[: entry.start] + " " * len(entry.text) + text[entry.start + len(entry.text) :]
                yield text


def _ends(entry: PasswordEntry, later: PasswordEntry | None) -> bool:
    """Whether this entry completes a password, which the next entry does not continue."""
    return not later or later.before + later.after != entry.whole


class RedactedEpisode:
    """A redacted copy of an episode, as `episode` and `seen`. A screenshot that shows a secret becomes a blank one.

    `prose` redacts every text that is not part of an action.
    """

    def __init__(
        self, played: Played, typed: TypedPasswords, stand_ins: StandIns, text_redactor: TextRedactor, prose: Change
    ) -> None:
        self._typed = typed
        self._stand_ins = stand_ins
        self._exact, self._prose = text_redactor.exact, prose
        self._altered = played.episode.altered
        self._typed_at: str | None = None
        """The URL at which a secret went into an ordinary field, for as long as the episode stays there."""
        self._fields: tuple[FilledField, ...] | None = None
        self.seen: list[Observation] = []

        old = played.episode
        start = old.start and self._redact_screen(old.start, played.seen[0], played.typing[0] if played.typing else ())
        turns = []
        for index, (turn, typing) in enumerate(zip(old.turns, typed.by_turn, strict=True), 1):
            hidden = self._redact_turn(turn, typing, played.seen[index - 1].url)
            screen = self._redact_screen(turn.screen, played.seen[index], typing)
            turns.append(hidden.model_copy(update={"screen": screen}))
        self.episode: Episode = old.model_copy(
            update={
                "start": start,
                "turns": tuple(turns),
                "answer": old.answer and prose(old.answer),
                "doubt": old.doubt and prose(old.doubt),
                "verdict": map_model_texts(old.verdict, prose),
                "second_opinion": old.second_opinion and map_model_texts(old.second_opinion, prose),
                "altered": self._altered,
            }
        )

    def _redact_turn(self, turn: Turn, typing: Sequence[Typing], url: str) -> Turn:
        said = {name: getattr(turn, name) for name in ("reply", "reasoning", "error", "tool_output")}
        actions: list[Action] = []
        for action, typed in zip(turn.actions, typing, strict=True):
            for entry in typed.entries:
                if not self._typed.is_public(entry.whole):
                    piece = self._stand_ins[entry.whole][len(entry.before) :][: len(entry.text)]
                    spoken = action.key if isinstance(action, Press) else entry.text
                    said = {name: text and in_reply(text, spoken, piece) for name, text in said.items()}
                    action = with_typed(action, entry.start, piece)
                    self._altered |= not entry.is_sure
            actions.append(
                self._redact_action(action, url, failed=bool(turn.error) and len(actions) + 1 == len(typing))
            )
        said = {name: text and self._prose(text) for name, text in said.items()}
        return turn.model_copy(update={**said, "actions": tuple(actions)})

    def _redact_action(self, action: Action, url: str, failed: bool) -> Action:
        if isinstance(action, Stop):
            return map_model_texts(action, self._prose)
        hidden = map_model_texts(action, self._exact)
        if hidden != action and not failed:
            self._altered = True
            self._typed_at = url
        return hidden

    def _redact_screen(self, screen: Screen, seen: Observation, typing: Sequence[Typing]) -> Screen:
        if seen.url != self._typed_at:
            self._typed_at = None
        fields = self._fields = typing[-1].readable if typing else self._fields
        revealed = [field.value for field in fields or () if self._is_secret(field)]
        self._stand_ins.add(revealed)

        def change(text: str) -> str:
            return self._stand_ins[text] if text in revealed else self._prose(text)

        hidden = map_observation_texts(seen, change)
        for value in revealed if hidden.tree else ():
            hidden = replace(hidden, tree=in_reply(hidden.tree or "", value, self._stand_ins[value]))
        shows = revealed or hidden.text != seen.text or (fields is None and self._typed_at is not None)
        screen = map_model_texts(screen, self._prose)
        if shows:
            screen = screen.model_copy(update={"withheld": True})
            if seen.screenshot:
                hidden = replace(hidden, screenshot=_blank_like(seen.screenshot))
                screen = screen.model_copy(update={"hash": screen_hash(hidden.screenshot)})
            if seen.is_text:  # the hash of the real text could confirm a guess
                screen = screen.model_copy(update={"hash": screen_hash(hidden.text.encode(errors="replace"))})
        self.seen.append(hidden)
        return screen

    def _is_secret(self, field: FilledField) -> bool:
        if field.is_secret:
            return not self._typed.is_public(field.value)
        return self._prose(field.value) != field.value


def _blank_like(png: bytes) -> bytes:
    blank = io.BytesIO()
    with Image.open(io.BytesIO(png)) as picture:
        Image.new("L", picture.size, "lightgray").save(blank, "PNG")
    return blank.getvalue()
