"""Compares the times in two requests by what they mean: how far they lie from each page's clock."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from weblica.http.rules import Signature, VolatileField
from weblica.http.values import FAR_S, as_number, as_time, grain

_STAMP_SLACK_S = 300
_STRICT_SLACK_S = 20
"""Too little for "in a minute". The cache may hear of page time this late, as it does for a worker's requests."""


@dataclass(frozen=True, slots=True)
class Period:
    """What a page's clock showed at its start, and when it sent a request."""

    start: float
    now: float

    def holds(self, moment: float, slack: float) -> bool:
        return self.start - slack <= moment <= self.now + slack


class _Pair(NamedTuple):
    """A time in the episode's request, and the recorded one."""

    now: float
    then: float
    is_stamp: bool
    tolerance: float


def time_gap(asked: Signature, episode: Period, recorded: Signature, visit: Period, strict: bool = False) -> int | None:
    """For two requests with one key: None if their times mean different things, and otherwise lower is closer.

    With `strict`, the episode's clock is known to be the page's, and a stamp must keep close to it.
    """
    fields = list(zip(asked.loose, recorded.loose, strict=True))
    if not all(_can_have_passed(mine, episode, theirs, visit) for mine, theirs in fields if mine.treat == "elapsed"):
        return None
    pairs = [pair for mine, theirs in fields for pair in _times(mine, theirs, visit)]
    meant: list[tuple[float, float]] = []
    read_off: list[float] = []
    for now, then, is_stamp, tolerance in pairs:
        if not is_stamp:
            meant.append((now - then, tolerance))
        elif now != then and not _are_stamps(now, episode, then, visit, strict):
            return None  # somebody chose this time
        if episode.holds(now, tolerance) and visit.holds(then, tolerance):
            read_off.append(now - then)
    # The page may have read its clock just now, or at the moment that one of several times shows, or at its start.
    shifts = [episode.now - visit.now, *(read_off if len(pairs) > 1 else ()), episode.start - visit.start]
    for gap, shift in enumerate(shifts):
        if all(abs(moved - shift) <= tolerance for moved, tolerance in meant):
            return min(gap, 1)
    each = all(any(abs(moved - shift) <= tolerance for shift in (shifts[0], shifts[-1])) for moved, tolerance in meant)
    return 2 if each else None


def _times(mine: VolatileField, theirs: VolatileField, visit: Period) -> Iterator[_Pair]:
    """The field's value, or the times among its random parts."""
    if mine.treat in ("clock", "time"):
        yield _Pair(as_time(mine.value) or 0, as_time(theirs.value) or 0, mine.treat == "clock", mine.tolerance)
    for asked, recorded in zip(mine.times, theirs.times, strict=False):
        now, then = as_time(asked) or 0, as_time(recorded) or 0
        is_a_draw = recorded.isdigit() and not (visit.holds(then, FAR_S) and visit.holds(now, FAR_S))
        if now != then and not is_a_draw:
            yield _Pair(now, then, visit.holds(then, mine.tolerance), max(mine.tolerance, grain(now, then)))


def _are_stamps(now: float, episode: Period, then: float, visit: Period, strict: bool) -> bool:
    if not visit.holds(then, _STAMP_SLACK_S):
        return False
    if not strict:  # somebody else's client has today's date
        return episode.holds(now, _STAMP_SLACK_S) or abs(now - time.time()) <= _STAMP_SLACK_S
    rounded_down = min(grain(now, then), _STAMP_SLACK_S)
    earliest = episode.start - max(0, visit.start - then, rounded_down)
    latest = episode.now + max(0, then - visit.now)
    return Period(earliest, latest).holds(now, _STRICT_SLACK_S)


def _can_have_passed(mine: VolatileField, episode: Period, theirs: VolatileField, visit: Period) -> bool:
    asked, recorded = as_number(mine.value) or 0, as_number(theirs.value) or 0
    in_seconds = recorded <= visit.now - visit.start + theirs.tolerance
    limit = episode.now - episode.start + mine.tolerance
    return asked == recorded or asked <= (limit if in_seconds else 1000 * limit)
