"""`game:GuessTheNumber`, whose best policy is known: bisection."""

from weblica.env.text.answers import boxed
from weblica.env.text.base import checked_int
from weblica.env.text.game import Game, MoveResult

_LARGEST = 10**12
_MAX_CHOICES = 1000


class GuessTheNumber(Game):
    """Find a number from hints of higher and lower."""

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
