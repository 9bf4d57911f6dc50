"""`game:Wordle`, on a word list of our own."""

from functools import cache
from pathlib import Path

from weblica.env.text.answers import boxed
from weblica.env.text.base import checked_int
from weblica.env.text.game import Game, MoveResult


class Wordle(Game):
    """Find a word from which of each guess's letters are in it."""

    move, form = r"([a-z]+)", "word"

    def __init__(self, word_length: int = 5, max_turns: int = 25) -> None:
        super().__init__(max_turns)
        self.word_length = checked_int("word_length", word_length, 3, 6)

    def deal(self) -> str:
        self._possible, self._placed = self.moves(), set[int]()
        self.secret = self.chance.choice(self._possible)
        return (
            f"Guess my {self.word_length}-letter English word in {self.max_turns} turns. Reply {boxed('word')}. "
            "I mark each letter: G is in the right place, Y belongs in another place, and X is not needed."
        )

    def play(self, *parts: str) -> MoveResult:
        """Half of the reward is for the places, each paid when it is first right, and half for the word."""
        if len(guess := parts[0].upper()) != self.word_length:
            return MoveResult(f"That has {len(guess)} letters, and my word has {self.word_length}.")
        marks = mark_guess(guess, self.secret)
        self._possible = tuple(word for word in self._possible if mark_guess(guess, word) == marks)
        new = {place for place, mark in enumerate(marks) if mark == "G"} - self._placed
        self._placed |= new
        reward = len(new) / self.word_length / 2
        if guess == self.secret:
            return MoveResult(f"Yes, it is {guess}.", reward + 0.5, won=True)
        return MoveResult(f"{' '.join(guess)}\n{' '.join(marks)}", reward)

    def moves(self) -> tuple[str, ...]:
        """The words that can be the secret. Any other letters are accepted as a guess too."""
        return _words(self.word_length)

    def solve(self) -> str:
        return boxed(self._possible[0])


def mark_guess(guess: str, secret: str) -> str:
    """G, Y or X for each letter of the guess. A letter gets Y only as often as the secret has it to spare."""
    marks = ["G" if letter == hidden else "X" for letter, hidden in zip(guess, secret, strict=True)]
    spare = [hidden for hidden, mark in zip(secret, marks, strict=True) if mark != "G"]
    for place, letter in enumerate(guess):
        if marks[place] != "G" and letter in spare:
            marks[place] = "Y"
            spare.remove(letter)
    return "".join(marks)


@cache
def _words(length: int) -> tuple[str, ...]:
    listed = (Path(__file__).parent / "data" / "words.txt").read_text(encoding="utf-8")
    return tuple(word for word in listed.upper().split() if len(word) == length)
