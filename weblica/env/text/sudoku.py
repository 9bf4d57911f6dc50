"""`game:Sudoku`. Every puzzle has one solution."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice

from weblica.core.errors import InputError
from weblica.env.text.answers import boxed
from weblica.env.text.base import checked_int
from weblica.env.text.game import Game, MoveResult, draw_board

_FEWEST_CLUES = {4: 4, 9: 25}

Grid = list[int]
"""Row after row, with 0 for an empty cell."""


class Sudoku(Game):
    """Fill in a grid, one cell a turn."""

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
