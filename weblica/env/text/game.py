"""The base class of the games: a boxed move, a count of turns, and GEM's rewards."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from weblica.env.text.answers import boxed, last_boxed, strip_latex
from weblica.env.text.base import MAX_TURNS, TextEnv, TextTransition, checked_int, format_error


class MoveResult(NamedTuple):
    """The observation and the reward after a move."""

    text: str
    reward: float = 0.0
    won: bool | None = None
    """None while the game goes on."""


class Game(TextEnv):
    """A game of boxed moves. A reply without a move ends the game, and an illegal move only costs its turn."""

    move: str
    """The pattern of what is in the box."""
    form: str
    """A move's form in words, as the rules give it."""

    def __init__(self, max_turns: int) -> None:
        self.max_turns = checked_int("max_turns", max_turns, 1, MAX_TURNS)

    @abstractmethod
    def deal(self) -> str:
        """Sets up a new game, and returns its rules."""

    @abstractmethod
    def play(self, *parts: str) -> MoveResult:
        """Makes a move, which comes as the groups of the pattern `move`."""

    @abstractmethod
    def moves(self) -> Sequence[object]:
        """The moves that can be made now."""

    def begin(self) -> tuple[str, dict[str, Any]]:
        self.turns_left = self.max_turns
        return self.deal(), {"choices": tuple(map(boxed, self.moves()))}

    def respond(self, reply: str) -> TextTransition:
        self.turns_left -= 1
        if not (move := re.fullmatch(self.move, strip_latex(last_boxed(reply) or ""), re.IGNORECASE | re.ASCII)):
            return format_error(boxed(self.form))
        text, reward, won = self.play(*move.groups())
        if won is not None:
            return text, reward, True, False, {"success": won}
        if not self.turns_left:
            return f"{text}\nYou are out of turns.", reward, False, True, {"success": False}
        return text, reward, False, False, {"choices": tuple(map(boxed, self.moves()))}


def draw_board(cells: Sequence[Sequence[object]], first: int) -> str:
    """A board, with its rows and columns numbered from `first`."""
    width = len(str(max(len(cells), len(cells[0])) - 1 + first))
    rows = [("", range(first, first + len(cells[0]))), *enumerate(cells, first)]
    return "\n".join(f"{name:>{width}} | " + " ".join(f"{cell:>{width}}" for cell in row) for name, row in rows)
