"""The pace that all the episodes of a process keep together on each live host.

It is an action that waits, never a request, so pages load at full speed. What they cost is paid before the next action.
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
"""So many requests take as long to pay for as one action."""


class RateLimiter:
    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now, self._lock = now, threading.Lock()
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
