"""The numbers behind the summary of a run, or of two."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from weblica.core.episode import Episode
from weblica.core.task import Task
from weblica.report.compare import Key
from weblica.rollout.runs.agreement import agreement
from weblica.rollout.runs.scores import Breakdown, Score, break_down, score

_MAX_GROUPS = 100
_MAX_BARS = 24


@dataclass
class Rates:
    """A table: for each label, the score of each run."""

    name: str
    rows: dict[str, list[Score]]
    left_out: int


def summarize(sides: Sequence[Sequence[Episode]], tasks: Mapping[Key, Task]) -> dict[str, Any]:
    """Every side has episodes of the same tasks."""
    breakdowns = [break_down(episodes, tasks) for episodes in sides]
    longest = max((len(episode.turns) for episodes in sides for episode in episodes), default=0)
    bar_steps = math.ceil((longest + 1) / _MAX_BARS)
    is_text = all(task.env for task in tasks.values())
    left_out = ("difficulty", "site") if is_text else ()
    return {
        "is_text": is_text,
        "scores": [score(episodes) for episodes in sides],
        "rates": [_rates(field.name, breakdowns) for field in fields(Breakdown) if field.name not in left_out],
        "bar_steps": bar_steps,
        "histograms": [_histogram(episodes, bar_steps, max(longest, 5)) for episodes in sides],
        "endings": [Counter(episode.ending for episode in episodes) for episodes in sides],
        "agreements": [agreement(episodes) for episodes in sides],
    }


def _rates(name: str, breakdowns: Sequence[Breakdown]) -> Rates:
    groups: list[dict[str, Score]] = [getattr(breakdown, name) for breakdown in breakdowns]
    largest = set(sorted(groups[0], key=lambda label: -groups[0][label].episodes)[:_MAX_GROUPS])
    rows = {label: [side[label] for side in groups] for label in groups[0] if label in largest}
    return Rates(name, rows, len(groups[0]) - len(rows))


def _histogram(episodes: Sequence[Episode], bar_steps: int, longest: int) -> list[Counter[str]]:
    """The outcomes of the episodes of each length."""
    bars = [Counter[str]() for _ in range(longest // bar_steps + 1)]
    for episode in episodes:
        bars[len(episode.turns) // bar_steps][episode.verdict.outcome] += 1
    return bars
