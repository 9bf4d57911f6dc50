"""`game:Minesweeper`. The first cell is safe, and the rest follows by logic."""

from itertools import product

from weblica.env.text.answers import boxed
from weblica.env.text.base import checked_int
from weblica.env.text.game import Game, MoveResult, draw_board

_MAX_DRAWS = 200
"""How often mines are drawn in search of a board that needs no guess. If none is found, the last is kept."""

Cell = tuple[int, int]
Shown = dict[Cell, int]
"""The revealed cells, each with the number of mines around it."""


class Minesweeper(Game):
    """Reveal every cell that has no mine."""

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
