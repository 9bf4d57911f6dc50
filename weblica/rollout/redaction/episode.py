"""A copy of one episode and its observations, without their secrets."""

import io
from collections.abc import Sequence
from dataclasses import replace

from PIL import Image

from weblica.core.actions import Action, Press, Stop
from weblica.core.episode import Episode, Screen, Turn, screen_hash
from weblica.core.observation import Observation
from weblica.core.password_entry import FilledField, Typing
from weblica.rollout.episode import Played
from weblica.rollout.redaction.standins import StandIns
from weblica.rollout.redaction.text import TextRedactor, in_reply, with_typed
from weblica.rollout.redaction.typed import Typed
from weblica.rollout.redaction.values import Change, model_with, observation_with


class RedactedEpisode:
    """`prose` is for each text that is no action. A screen that shows a secret gives way to a blank one."""

    def __init__(self, played: Played, typed: Typed, stand_ins: StandIns, wording: TextRedactor, prose: Change) -> None:
        self._typed, self._stand_ins, self._wording, self._prose = typed, stand_ins, wording, prose
        self._altered = played.episode.altered
        self._typed_at: str | None = None
        """The address at which a secret went into a plain field, for as long as the episode stays there."""
        self._fields: tuple[FilledField, ...] | None = None
        self.seen: list[Observation] = []

        old = played.episode
        start = old.start and self._screen(old.start, played.seen[0], played.typing[0] if played.typing else ())
        turns = []
        for place, (turn, typing) in enumerate(zip(old.turns, typed.by_turn, strict=True), 1):
            hidden = self._turn(turn, typing, played.seen[place - 1].url)
            screen = self._screen(turn.screen, played.seen[place], typing)
            turns.append(hidden.model_copy(update={"screen": screen}))
        self.episode: Episode = old.model_copy(
            update={
                "start": start,
                "turns": tuple(turns),
                "answer": old.answer and prose(old.answer),
                "doubt": old.doubt and prose(old.doubt),
                "verdict": model_with(old.verdict, prose),
                "second_opinion": old.second_opinion and model_with(old.second_opinion, prose),
                "altered": self._altered,
            }
        )

    def _turn(self, turn: Turn, typing: Sequence[Typing], url: str) -> Turn:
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
            actions.append(self._action(action, url, failed=bool(turn.error) and len(actions) + 1 == len(typing)))
        said = {name: text and self._prose(text) for name, text in said.items()}
        return turn.model_copy(update={**said, "actions": tuple(actions)})

    def _action(self, action: Action, url: str, failed: bool) -> Action:
        if isinstance(action, Stop):
            return model_with(action, self._prose)
        hidden = model_with(action, self._wording.exact)
        if hidden != action and not failed:
            self._altered = True
            self._typed_at = url
        return hidden

    def _screen(self, screen: Screen, seen: Observation, typing: Sequence[Typing]) -> Screen:
        if seen.url != self._typed_at:
            self._typed_at = None
        fields = self._fields = typing[-1].readable if typing else self._fields
        revealed = [field.value for field in fields or () if self._is_secret(field)]
        self._stand_ins.add(revealed)

        def change(text: str) -> str:
            return self._stand_ins[text] if text in revealed else self._prose(text)

        hidden = observation_with(seen, change)
        for value in revealed if hidden.tree else ():
            hidden = replace(hidden, tree=in_reply(hidden.tree or "", value, self._stand_ins[value]))
        shows = revealed or hidden.text != seen.text or (fields is None and self._typed_at is not None)
        screen = model_with(screen, self._prose)
        if shows and seen.screenshot:
            hidden = replace(hidden, screenshot=_blank_like(seen.screenshot))
            screen = screen.model_copy(update={"hash": screen_hash(hidden.screenshot), "withheld": True})
        elif shows:
            screen = screen.model_copy(update={"withheld": True})
        if seen.is_text and shows:  # the hash of a text could confirm a guess
            screen = screen.model_copy(update={"hash": screen_hash(hidden.text.encode(errors="replace"))})
        self.seen.append(hidden)
        return screen

    def _is_secret(self, field: FilledField) -> bool:
        if field.is_secret:
            return not self._typed.is_public(field.value)
        return self._prose(field.value) != field.value


def _blank_like(png: bytes) -> bytes:
    with Image.open(io.BytesIO(png)) as picture:
        Image.new("L", picture.size, "lightgray").save(blank := io.BytesIO(), "PNG")
    return blank.getvalue()
