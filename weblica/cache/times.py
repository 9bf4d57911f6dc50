"""Compares the times in two requests by what they mean: how far they lie from each page's clock."""

import time
from dataclasses import dataclass

from weblica.snapshots.rules import Signature
from weblica.snapshots.values import as_time

_STAMP_SLACK_S = 300


@dataclass(frozen=True, slots=True)
class Period:
    """What a page's clock showed at its start, and when it sent a request."""

    start: float
    now: float

    def holds(self, moment: float, slack: float) -> bool:
        return self.start - slack <= moment <= self.now + slack


def time_gap(asked: Signature, episode: Period, recorded: Signature, visit: Period) -> int | None:
    """For two requests with one key: None if their times mean different things, and otherwise lower is closer."""
    meant: list[tuple[float, float]] = []
    read_off: list[float] = []
    for mine, theirs in zip(asked.loose, recorded.loose, strict=True):
        if mine.treat not in ("clock", "time"):
            continue
        now, then = as_time(mine.value) or 0, as_time(theirs.value) or 0
        if mine.treat == "time":
            meant.append((now - then, mine.tolerance))
        elif now != then and not (_is_stamp(now, episode) and visit.holds(then, _STAMP_SLACK_S)):
            return None  # somebody chose this time
        if episode.holds(now, mine.tolerance) and visit.holds(then, mine.tolerance):
            read_off.append(now - then)
    # The page may have read its clock just now, or at the moment that one of several times shows, or at its start.
    several = sum(field.treat in ("clock", "time") for field in asked.loose) > 1
    shifts = [episode.now - visit.now, *read_off[: len(read_off) * several], episode.start - visit.start]
    for gap, shift in enumerate(shifts):
        if all(abs(moved - shift) <= tolerance for moved, tolerance in meant):
            return min(gap, 1)
    each = all(any(abs(moved - shift) <= tolerance for shift in (shifts[0], shifts[-1])) for moved, tolerance in meant)
    return 2 if each else None


def _is_stamp(moment: float, episode: Period) -> bool:
    """Somebody else's client has today's date."""
    return episode.holds(moment, _STAMP_SLACK_S) or abs(moment - time.time()) <= _STAMP_SLACK_S
