"""Compares the timestamps of two requests by what they mean: how far each lies from its page's clock."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from weblica.http.rules import Signature, VolatileField
from weblica.http.values import FAR_S, as_number, as_time, grain

_STAMP_SLACK_S = 300
_STRICT_SLACK_S = 20
"""The cache may learn of page time this late, as for a worker's requests. It is too little for "in a minute"."""


class Period(NamedTuple):
    """What a page's clock showed at its start, and when it sent a request."""

    start: float
    now: float

    def holds(self, moment: float, slack: float) -> bool:
        return self.start - slack <= moment <= self.now + slack


class _Pair(NamedTuple):
    """A time in the episode's request, and the recorded one. A stamp is a plain reading of the page's clock."""

    now: float
    then: float
    is_stamp: bool
    tolerance: float


def time_gap(asked: Signature, episode: Period, recorded: Signature, visit: Period, strict: bool = False) -> int | None:
    """For two requests with one key: 0, 1 or 2 by how closely their times agree, or None if they mean other times.

    With `strict`, the episode's clock is known to be the page's, and a stamp must keep close to it.
    """
    fields = list(zip(asked.volatile, recorded.volatile, strict=True))
    if not all(
        _can_have_passed(field, episode, recorded_field, visit)
        for field, recorded_field in fields
        if field.treat == "elapsed"
    ):
        return None
    pairs = [pair for field, recorded_field in fields for pair in _times(field, recorded_field, visit)]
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


def _times(field: VolatileField, recorded_field: VolatileField, visit: Period) -> Iterator[_Pair]:
    """The times in a field: its whole value, or those among its random parts."""
    if field.treat in ("clock", "time"):
        yield _Pair(
            as_time(field.value) or 0, as_time(recorded_field.value) or 0, field.treat == "clock", field.tolerance
        )
    for asked, recorded in zip(field.times, recorded_field.times, strict=False):
        now, then = as_time(asked) or 0, as_time(recorded) or 0
        is_a_draw = recorded.isdigit() and not (visit.holds(then, FAR_S) and visit.holds(now, FAR_S))
        if now != then and not is_a_draw:
            yield _Pair(now, then, visit.holds(then, field.tolerance), max(field.tolerance, grain(now, then)))


def _are_stamps(now: float, episode: Period, then: float, visit: Period, strict: bool) -> bool:
    """Whether both times can be readings of their pages' clocks."""
    if not visit.holds(then, _STAMP_SLACK_S):
        return False
    if not strict:  # somebody else's client has today's date
        return episode.holds(now, _STAMP_SLACK_S) or abs(now - time.time()) <= _STAMP_SLACK_S
    rounded_down = min(grain(now, then), _STAMP_SLACK_S)
    earliest = episode.start - max(0, visit.start - then, rounded_down)
    latest = episode.now + max(0, then - visit.now)
    return Period(earliest, latest).holds(now, _STRICT_SLACK_S)


def _can_have_passed(field: VolatileField, episode: Period, recorded_field: VolatileField, visit: Period) -> bool:
    """Whether a duration is the recorded one, or fits in the episode so far, as seconds or milliseconds."""
    asked, recorded = as_number(field.value) or 0, as_number(recorded_field.value) or 0
    in_seconds = recorded <= visit.now - visit.start + recorded_field.tolerance
    limit = episode.now - episode.start + field.tolerance
    return asked == recorded or asked <= (limit if in_seconds else 1000 * limit)
