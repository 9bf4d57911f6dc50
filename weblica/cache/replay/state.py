"""An episode's state, on which the choice of a recording depends."""

from collections import Counter, defaultdict
from collections.abc import Sequence


class State:
    """The writes that an episode has made, by name, with their order and their page times. Repeats count."""

    def __init__(self) -> None:
        self.writes: Counter[str] = Counter()
        self.order: list[str] = []
        self.changed_ms = 0
        self._times: dict[str, list[int]] = defaultdict(list)

    def add(self, write: str, ms: int) -> None:
        self.writes[write] += 1
        self.order.append(write)
        self._times[write].append(ms)
        self.changed_ms = ms

    def has(self, needed: Counter[str]) -> bool:
        """Whether the episode has made all of these writes, each at least as often."""
        return all(self.writes[write] >= count for write, count in needed.items())

    def reached_at(self, needed: Counter[str]) -> int | None:
        """The page time at which the last of these writes was made, or None if one is still missing."""
        if not self.has(needed):
            return None
        return max((self._times[write][count - 1] for write, count in needed.items()), default=0)

    def depth(self, writes: Sequence[str]) -> int:
        """How many writes at the start of this recorded sequence the episode has made, in any order."""
        left = self.writes.copy()
        for place, write in enumerate(writes):
            left[write] -= 1
            if left[write] < 0:
                return place
        return len(writes)
