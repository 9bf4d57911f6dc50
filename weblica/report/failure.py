"""Finds the check that an episode failed, and the screens on which it did."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urljoin

from weblica.core.checks import Check, RequestCheck, TextCheck, UrlCheck, singles
from weblica.core.episode import Episode
from weblica.core.task import Task
from weblica.tasks.grading import is_at

_REASON = re.compile(r"Check (\d{1,6}) \((\w+)\) does not hold: (.*?)\.?", re.DOTALL)
_REQUEST = re.compile(r"\b([A-Z]{3,7}) ((?:\w+://|/)\S*[^\s.,;]|/)")
_COMPARED = 150
"""How much of a request is compared. A reason and a run each cut long ones, at different lengths."""


@dataclass(frozen=True)
class FailedCheck:
    """The check that decided a failure. Checks and screens are numbered from 1."""

    number: int
    check: Check
    found: str
    """What the check found, as a clause."""
    senders: list[int]
    """The screens that sent the requests to blame, if there are any."""
    last_screen: int

    @property
    def screens(self) -> list[int]:
        return self.senders or [self.last_screen]

    @property
    def opened(self) -> list[str]:
        """The addresses that the check itself opened. The run has no screen of them."""
        return [one.at for one in singles((self.check,)) if isinstance(one, TextCheck) and one.at]


def failed_check(task: Task, episode: Episode) -> FailedCheck | None:
    """None unless the verdict's reason names one of the task's checks."""
    reason = _REASON.fullmatch(episode.verdict.reason) if episode.verdict.by == "checks" else None
    if not reason or not episode.start or not 1 <= int(reason[1]) <= len(task.checks):
        return None
    number, found = int(reason[1]), reason[3]
    check = task.checks[number - 1]
    senders: list[int] = []
    with suppress(ValueError):  # a page can send an address that does not parse
        start_url = episode.start.url
        senders = _senders_of_named(episode, found, start_url) or _senders_of_checked(episode, check, start_url)
    return FailedCheck(number, check, found, senders, len(episode.screens))


def _senders_of_named(episode: Episode, found: str, start_url: str) -> list[int]:
    """The screens that sent a request which the reason names, with its query or without."""
    named = {f"{method} {urljoin(start_url, url)}"[:_COMPARED] for method, url in _REQUEST.findall(found)}
    exact = _senders(episode, lambda request: request[:_COMPARED] in named)
    return exact or _senders(episode, lambda request: request.partition("?")[0][:_COMPARED] in named)


def _senders_of_checked(episode: Episode, check: Check, start_url: str) -> list[int]:
    """The screens that sent a request to the endpoint that the check is about."""
    wanted = [one for one in singles((check,)) if isinstance(one, RequestCheck)]

    def is_wanted(request: str) -> bool:
        method, _, url = request.partition(" ")
        return any(method == one.method.upper() and is_at(url, UrlCheck(url=one.url), start_url) for one in wanted)

    return _senders(episode, is_wanted)


def _senders(episode: Episode, is_blamed: Callable[[str], bool]) -> list[int]:
    """A screen keeps the requests on the way to it, so the screen before it sent them."""
    return [
        number
        for number, turn in enumerate(episode.turns, 1)
        if any(map(is_blamed, (*turn.screen.writes, *turn.screen.misses)))
    ]
