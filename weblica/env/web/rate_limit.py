"""The rate limit that all the episodes of a process share on each live host.

Only actions wait, never requests, so pages load at full speed. An action's requests delay the next action.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from weblica.core.actions import Action, Goto
from weblica.core.errors import InputError
from weblica.core.observation import Observation
from weblica.core.urls import host_of, web_url

REQUESTS_AN_ACTION = 25
"""This many requests count as one action."""


class RateLimiter:
    """Spaces out the actions on each host, at `rate` a second. It is safe to share between threads."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._lock = threading.Lock()
        self._free_at: dict[str, float] = {}

    def book(self, host: str, rate: float, actions: float = 1) -> float:
        """Takes the host's next turn, and returns the seconds until it comes."""
        with self._lock:
            now = self._now()
            turn = max(now, self._free_at.get(host, now))
            self._free_at[host] = turn + actions / rate
        return turn - now

    def charge(self, requests: Mapping[str, int], rate: float) -> None:
        for host, number in requests.items():
            self.book(host, rate, number / REQUESTS_AN_ACTION)

    async def wait_turn(self, host: str, rate: float) -> None:
        if rate != float("inf"):
            await asyncio.sleep(self.book(host, rate))


def host_for(action: Action, start_url: str, seen: Observation | None) -> str:
    """The host whose turn the action takes."""
    with suppress(InputError):
        if isinstance(action, Goto):
            return host_of(web_url(action.url or start_url))
    return host_of(seen.url if seen else start_url)


PACE = RateLimiter()
