"""GEM's games, `game:`: their base class, which has the boxed move, the turns and the rewards, and the four games."""

import math
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

from weblica.core.errors import InputError
from weblica.env.text.answers import boxed, last_boxed, strip_latex
from weblica.env.text.base import MAX_TURNS, TextEnv, TextTransition, checked_int, format_error

_LARGEST = 10**12
_MAX_CHOICES = 1000

_FEWEST_CLUES = {4: 4, 9: 25}

Grid = list[int]
"""Row after row, with 0 for an empty cell."""

_MAX_DRAWS = 200
"""How often mines are drawn in search of a board that needs no guess. If none is found, the last is kept."""

Cell = tuple[int, int]
Shown = dict[Cell, int]
"""The revealed cells, each with the number of mines around it."""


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


class GuessTheNumber(Game):
    """Find a number from hints of higher and lower. The best policy is known: bisection."""

    move, form = r"(-?\d{1,18})", "number"

    def __init__(self, min_number: int = 1, max_number: int = 20, max_turns: int = 20) -> None:
        super().__init__(max_turns)
        self.min_number = checked_int("min_number", min_number, -_LARGEST, _LARGEST - 1)
        self.max_number = checked_int("max_number", max_number, min_number + 1, _LARGEST)

    def deal(self) -> str:
        self._low, self._high = self.min_number, self.max_number
        self.target = self.chance.randint(self._low, self._high)
        return f"Guess my number, from {self._low} to {self._high}, in {self.max_turns} turns. Reply {boxed('number')}."

    def play(self, *parts: str) -> MoveResult:
        guess = int(parts[0])
        if guess == self.target:
            return MoveResult(f"Yes, it is {guess}.", 1.0, won=True)
        if not self.min_number <= guess <= self.max_number:
            return MoveResult(f"{guess} is not from {self.min_number} to {self.max_number}.")
        if guess < self.target:
            hint, self._low = "higher", max(self._low, guess + 1)
        else:
            hint, self._high = "lower", min(self._high, guess - 1)
        nearness = 1 - abs(guess - self.target) / (self.max_number - self.min_number)
        return MoveResult(f"The target is {hint} than {guess}.", 0.0 if self.turns_left else nearness)

    def moves(self) -> range:
        every = range(self.min_number, self.max_number + 1)
        return every if len(every) <= _MAX_CHOICES else range(0)

    def solve(self) -> str:
        return boxed((self._low + self._high) // 2)


class Wordle(Game):
    """Find a word from which of each guess's letters are in it. The word list is our own."""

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


class Sudoku(Game):
    """Fill in a grid, one cell a turn. Every puzzle has one solution."""

    move, form = r"(\d{1,9})[ ,]+(\d{1,9})[ ,]+(\d{1,9})", "row column number"

    def __init__(self, scale: int = 9, clues: int = 50, max_turns: int = 50) -> None:
        super().__init__(max_turns)
        if scale not in _FEWEST_CLUES:
            raise InputError(f"scale must be 4 or 9, not {scale!r:.40}.")
        self.scale = checked_int("scale", scale, 4, 9)
        self.clues = checked_int("clues", clues, _FEWEST_CLUES[scale], scale**2 - 1)
        self._blanks = scale**2 - clues
        if max_turns < self._blanks:
            raise InputError(f"{max_turns} turns cannot fill {self._blanks} cells. Raise max_turns or clues.")

    def deal(self) -> str:
        self._solution, self.grid = self._puzzle()
        while self.grid.count(0) < self._blanks:
            self._solution, self.grid = self._puzzle()
        side = math.isqrt(self.scale)
        return (
            f"Solve this Sudoku in {self.max_turns} turns. Each row, each column and each {side}x{side} block needs "
            f"every number from 1 to {self.scale}. Fill one dot a turn: reply {boxed(self.form)}.\n{self._board()}"
        )

    def play(self, *parts: str) -> MoveResult:
        row, column, number = numbers = list(map(int, parts))
        if not all(1 <= each <= self.scale for each in numbers):
            return MoveResult(f"Rows, columns and numbers go from 1 to {self.scale}.")
        cell = (row - 1) * self.scale + column - 1
        if self.grid[cell]:
            return MoveResult(f"Row {row}, column {column} is filled already.")
        if number != self._solution[cell]:
            return MoveResult(f"Row {row}, column {column} is not {number}.")
        self.grid[cell] = number
        if all(self.grid):
            return MoveResult(f"Solved.\n{self._board()}", 1 / self._blanks, won=True)
        return MoveResult(f"Right.\n{self._board()}", 1 / self._blanks)

    def moves(self) -> list[str]:
        empty = (cell for cell, number in enumerate(self.grid) if not number)
        return [self._format_move(cell, number) for cell in empty for number in range(1, self.scale + 1)]

    def solve(self) -> str:
        cell = self.grid.index(0)
        return boxed(self._format_move(cell, next(solutions(self.grid))[cell]))

    def _format_move(self, cell: int, number: int) -> str:
        return f"{cell // self.scale + 1} {cell % self.scale + 1} {number}"

    def _board(self) -> str:
        cells = [number or "." for number in self.grid]
        return draw_board([cells[start : start + self.scale] for start in range(0, len(cells), self.scale)], 1)

    def _puzzle(self) -> tuple[Grid, Grid]:
        """A full grid, and a puzzle made from it by emptying cells for as long as the solution stays unique."""
        size = self.scale**2
        full = next(solutions([0] * size, self.chance.shuffle))
        grid = list(full)
        for cell in self.chance.sample(range(size), size):
            if grid.count(0) < self._blanks:
                grid[cell] = 0
                if len(list(islice(solutions(grid), 2))) > 1:
                    grid[cell] = full[cell]
        return full, grid


def solutions(grid: Grid, arrange: Callable[[list[int]], None] = list.sort) -> Iterator[Grid]:
    """Every solution, by backtracking on the cell with the fewest numbers left. `arrange` orders those numbers."""
    scale = math.isqrt(len(grid))
    every, peers = set(range(1, scale + 1)), _peers(scale)
    tightest = None
    for cell in (cell for cell, number in enumerate(grid) if not number):
        left = every.difference(map(grid.__getitem__, peers[cell]))
        if not tightest or len(left) < len(tightest[1]):
            tightest = cell, sorted(left)
        if len(left) < 2:
            break
    if not tightest:
        yield grid
        return
    cell, numbers = tightest
    arrange(numbers)
    for number in numbers:
        yield from solutions([*grid[:cell], number, *grid[cell + 1 :]], arrange)


@cache
def _peers(scale: int) -> list[list[int]]:
    """For each cell, the cells in its row, column or block."""
    side = math.isqrt(scale)
    places = [(row, column, (row // side, column // side)) for row in range(scale) for column in range(scale)]
    return [
        [peer for peer, theirs in enumerate(places) if any(a == b for a, b in zip(ours, theirs, strict=True))]
        for ours in places
    ]


class Minesweeper(Game):
    """Reveal every cell that has no mine. The first cell is safe, and the rest follows by logic."""

    move, form = r"(reveal|flag)[ ,]+(\d{1,9})[ ,]+(\d{1,9})", "reveal row column"

    def __init__(self, rows: int = 8, cols: int = 8, num_mines: int = 12, max_turns: int = 64) -> None:
        super().__init__(max_turns)
        self.rows, self.cols = checked_int("rows", rows, 4, 30), checked_int("cols", cols, 4, 30)
        self.num_mines = checked_int("num_mines", num_mines, 1, rows * cols - 9)
        cells = set(product(range(rows), range(cols)))
        self._neighbours = {
            (row, col): cells & set(product(range(row - 1, row + 2), range(col - 1, col + 2))) - {(row, col)}
            for row, col in sorted(cells)
        }

    def deal(self) -> str:
        self.mines, self._flags, self._shown = set[Cell](), set[Cell](), Shown()
        return (
            f"Play Minesweeper: in {self.max_turns} turns, reveal every cell but the {self.num_mines} mines. "
            "A number counts the mines around its cell, a dot is hidden, and F is a flag. The first cell is safe. "
            f"Reply {boxed(self.form)}, or {boxed('flag row column')} to set or lift a flag.\n{self._board()}"
        )

    def play(self, *parts: str) -> MoveResult:
        if (cell := (int(parts[1]), int(parts[2]))) not in self._neighbours:
            return MoveResult(f"Rows go from 0 to {self.rows - 1}, and columns from 0 to {self.cols - 1}.")
        if cell in self._shown:
            return MoveResult("That cell is revealed already.")
        if parts[0].lower() == "flag":
            self._flags ^= {cell}
            return MoveResult(self._board())
        if cell in self._flags:
            return MoveResult("That cell has a flag. Flag it again to lift it.")
        self.mines = self.mines or self._lay_mines(cell)
        if cell in self.mines:
            return MoveResult("That is a mine.", won=False)
        before = len(self._shown)
        self._reveal({cell}, self.mines, self._shown)
        safe = self.rows * self.cols - self.num_mines
        share = (len(self._shown) - before) / safe
        if len(self._shown) == safe:
            return MoveResult(f"Cleared.\n{self._board()}", share, won=True)
        return MoveResult(self._board(), share)

    def moves(self) -> list[str]:
        closed = (cell for cell in self._neighbours if cell not in self._shown and cell not in self._flags)
        return [f"reveal {row} {col}" for row, col in closed]

    def solve(self) -> str:
        """A move that follows from the revealed numbers alone."""
        hidden = self._neighbours.keys() - self._shown.keys()
        row, col = min(self._deduce_safe(self._shown) or hidden) if self._shown else (self.rows // 2, self.cols // 2)
        return boxed(f"{'flag' if (row, col) in self._flags else 'reveal'} {row} {col}")

    def _lay_mines(self, first: Cell) -> set[Cell]:
        room = sorted(self._neighbours.keys() - self._neighbours[first] - {first})
        for _ in range(_MAX_DRAWS):
            mines = set(self.chance.sample(room, self.num_mines))
            shown, safe = Shown(), {first}
            while safe:
                self._reveal(safe, mines, shown)
                safe = self._deduce_safe(shown)
            if len(shown) + len(mines) == len(self._neighbours):
                break
        return mines

    def _reveal(self, cells: set[Cell], mines: set[Cell], shown: Shown) -> None:
        waiting = set(cells)
        while waiting:
            cell = waiting.pop()
            shown[cell] = len(self._neighbours[cell] & mines)
            if not shown[cell]:
                waiting.update(near for near in self._neighbours[cell] if near not in shown)

    def _deduce_safe(self, shown: Shown) -> set[Cell]:
        """The hidden cells that are surely safe: the other neighbours of each number whose mines are all known.

        A mine is known when a number beside it has exactly that many hidden neighbours.
        """
        borders = [
            ({near for near in self._neighbours[cell] if near not in shown}, n) for cell, n in shown.items() if n
        ]
        mines = {cell for hidden, number in borders if len(hidden) == number for cell in hidden}
        return {cell for hidden, number in borders if len(hidden & mines) == number for cell in hidden - mines}

    def _board(self) -> str:
        signs = dict.fromkeys(self._flags, "F") | self._shown
        return draw_board([[signs.get((row, col), ".") for col in range(self.cols)] for row in range(self.rows)], 0)
