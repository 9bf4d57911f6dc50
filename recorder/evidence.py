"""Decides, for a field that changed while the user's intent did not, whether it can be ignored."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from weblica.cache.protocol import Pairing
from weblica.core.traffic import Difference
from weblica.recorder.probe import Prober
from weblica.snapshots.rules import Treatment
from weblica.snapshots.values import as_time, looks_random

_SLACK_S = 2
_LOOSE_TOLERANCE_S = 30
_GRAINS_S = (3600, 900, 300, 60, 30, 15, 10, 5)
_TOKEN_NAME = re.compile(r"^header\.|tok|nonce|sig|sess|sid$|csrf|verif|viewstate|validation|form_?key|build_id", re.IGNORECASE)
_DURATION_NAME = re.compile(r"elapsed|duration|dwell|uptime|time_?(on|spent|stamp)|[._](ms|t|ts|time)$|[a-z]Ms$")


@dataclass(frozen=True)
class Verdict:
    treat: Treatment
    why: str
    tolerance: float = _SLACK_S


@dataclass(frozen=True)
class Case:
    pairing: Pairing
    change: Difference
    started: float
    """The page's clock at the start of the recording."""
    sent_then: Callable[[str], bool]
    """Whether the site had given out a value in the recorded visit."""

    @property
    def values(self) -> tuple[str, str]:
        return self.change["recorded"] or "", self.change["asked"] or ""

    @property
    def then(self) -> float:
        return self.started + self.pairing.exchange.asked.ms / 1000


async def judge(case: Case, prober: Prober | None) -> Verdict | None:
    """None if the field may choose content. Without a prober, the origin is gone and only clear cases are decided."""
    recorded, asked = case.values
    then, now = as_time(recorded), as_time(asked)
    if then is not None and now is not None and _follows_clock(case, then, now):
        return await _judge_time(case, then, now, prober)
    field, long = case.change["field"], looks_random(recorded) and looks_random(asked)
    if long and (case.sent_then(recorded) or asked in case.pairing.served):
        own_to_each = recorded not in case.pairing.served and not case.sent_then(asked)
        return (
            Verdict("random", "a token that each visitor is given")
            if own_to_each and _TOKEN_NAME.search(field)
            else None
        )
    finding = await prober.compare(case.pairing.exchange, case.change) if prober else "unknown"
    if finding == "same":
        return Verdict("random", "the origin gave the same answer to another value")
    if finding == "unknown" and long and (case.pairing.role != "read" or not field.startswith("path.")):
        return Verdict("random", "the page makes it up anew each time")
    if finding == "unknown" and _DURATION_NAME.search(field):
        return Verdict("any", "it measures how long the user took")
    return None


def _follows_clock(case: Case, then: float, now: float) -> bool:
    return 0 < now - then <= case.pairing.now - case.then + _grain(then, now) + _LOOSE_TOLERANCE_S


def _grain(then: float, now: float) -> float:
    return next((grain for grain in _GRAINS_S if then % grain == now % grain == 0), _SLACK_S)


async def _judge_time(case: Case, then: float, now: float, prober: Prober | None) -> Verdict:
    drift = abs((now - case.pairing.now) - (then - case.then))
    tolerance = max(_grain(then, now), _SLACK_S if drift <= _SLACK_S else _LOOSE_TOLERANCE_S)
    if not case.started - _SLACK_S <= then <= case.then + _SLACK_S:
        return Verdict("time", "a time that is worked out from the page's clock", tolerance)
    change = Difference(field=case.change["field"], recorded=case.values[0], asked=_month_earlier(case.values[0]))
    finding = await prober.compare(case.pairing.exchange, change) if prober else "unknown"
    if finding == "differs":
        return Verdict("time", "the page's clock, and the origin answers otherwise for another time", tolerance)
    shown = "the origin gave the same answer for another time" if finding == "same" else "it stamps the request"
    return Verdict("clock", f"the page's clock; {shown}")


def _month_earlier(value: str) -> str:
    """In the same notation."""
    if value[4] == "-":
        return f"{datetime.fromisoformat(value[:10]) - timedelta(days=30):%Y-%m-%d}{value[10:]}"
    return f"{int(value[:10]) - 30 * 86_400}{value[10:]}"
