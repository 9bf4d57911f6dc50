"""How much a recording may do, all of which follows from `--explore`. docs/experiments.md has the same table."""

from dataclasses import dataclass
from math import ceil, inf

START_SHARE = 0.55
"""The share of the pages that is explored before any flow, if there is one."""
REPEATS_A_PAGE = (2, 1, 0.5)
"""How many reads may be repeated for each page, after a flow's first write, its second, and any later one."""
LEAST_REPEATS = 40
SHARE_WITHOUT_APP = 0.6
LEAST_TRIALS = 12
SECONDS_A_PAGE = 2.2
LEAST_SECONDS = 120
SPARE_SECONDS_A_PAGE = 0.02
WRITING_SHARE = 0.25
"""The share of the time that the experiments which write get, even if reading has used it all up."""
EXPLORING_SHARE = 0.25
"""How much of the time the explorer may take, where experiments that write are waiting for it."""


@dataclass(frozen=True)
class Queries:
    """How many reads of each sort may be made from some pages."""

    searches: int
    choices: int
    referrers: int
    companions: int

    @classmethod
    def of(cls, size: int) -> "Queries":
        return cls(searches=size * 3 // 4, choices=size // 2, referrers=size // 4, companions=size)


@dataclass
class Budget:
    """The budget of a recording that explores up to `pages`."""

    pages: int
    has_flows: bool
    has_app: bool
    spare_searches: int = 0
    """Those that earlier pages had no use for, as on a site that shows nothing before a sign-in."""

    @property
    def start_pages(self) -> int:
        return ceil(START_SHARE * self.pages) if self.has_flows else self.pages

    def screen_pages(self, explored: int, steps_left: int) -> int:
        """The pages for one screen of a flow. Early screens get more, since more tasks pass them."""
        return ceil(2 * (self.pages - explored) / (steps_left + 2))

    @property
    def _reads(self) -> int:
        """What the reads beside the pages are measured by. Somebody else's site is sent fewer."""
        return self.pages if self.has_app else ceil(SHARE_WITHOUT_APP * self.pages)

    @property
    def at_start(self) -> Queries:
        return Queries.of(self._reads)

    @property
    def at_search(self) -> Queries:
        return Queries.of(self._reads // 2)

    @property
    def at_screen(self) -> Queries:
        return Queries.of(self.pages // (4 if self.has_app else 8))

    @property
    def nearby_pages(self) -> int:
        """The pages that are fetched around each of a flow's screens, beyond those that the explorer opens."""
        return self.pages // 4 if self.has_app else 0

    @property
    def spare_seconds(self) -> float:
        """How long fetching those may take, and how long a state's reads may be repeated beyond their number."""
        return SPARE_SECONDS_A_PAGE * self.pages if self.has_app else 0

    def repeats(self, earlier_states: int) -> int:
        """The reads that may be repeated in a state, which comes after this many others beyond the start."""
        return max(LEAST_REPEATS, int(self._reads * REPEATS_A_PAGE[min(earlier_states, len(REPEATS_A_PAGE) - 1)]))

    @property
    def trials(self) -> int:
        return max(LEAST_TRIALS, self.pages // 2)

    @property
    def seconds(self) -> float:
        """With an app, how long the experiments may take."""
        return max(LEAST_SECONDS, SECONDS_A_PAGE * self.pages)

    def writing_deadline(self, began: float, now: float) -> float:
        return max(began + self.seconds, now + WRITING_SHARE * self.seconds)

    def seconds_for(self, pages: int) -> float:
        """How long the explorer may take for this many of the pages."""
        return EXPLORING_SHARE * self.seconds * pages / max(self.pages, 1) if self.has_app and self.has_flows else inf
