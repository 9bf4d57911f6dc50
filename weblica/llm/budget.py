"""Counts what calls cost, and holds them under a cap."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from weblica.core.errors import InputError
from weblica.llm.errors import CapReached

# Both err on the high side for English text and a 1280x720 screen.
_BYTES_PER_TOKEN = 3
_TOKENS_PER_IMAGE = 1500

_CAP_REACHED = (
    "The spending cap is reached: {spent} used, and the next call could take {next_call}. Raise the cap to go on."
)


class Prices(NamedTuple):
    """A model's prices, for a million tokens."""

    tokens_in: float
    tokens_out: float


@dataclass
class Usage:
    """What a model's calls have used so far. `cost` is None without prices."""

    calls: int = 0
    cached_calls: int = 0
    estimated_calls: int = 0  # calls for which the server gave no count of tokens
    tokens_in: int = 0
    tokens_out: int = 0
    cost: float | None = None

    @property
    def tokens(self) -> int:
        return self.tokens_in + self.tokens_out


def estimate_tokens(value: Any) -> int:
    """A generous guess at the tokens in messages, or in any other JSON data."""
    if isinstance(value, str) and value.startswith("data:image/"):
        return _TOKENS_PER_IMAGE
    if isinstance(value, str):
        return math.ceil(len(value.encode("utf-8", "replace")) / _BYTES_PER_TOKEN)
    if isinstance(value, dict):
        return len(value) + sum(map(estimate_tokens, value.values()))
    return sum(map(estimate_tokens, value)) if isinstance(value, list) else 0


class Budget:
    """A spending cap. A call starts only when its worst case fits beside what is spent and what is in flight."""

    def __init__(self, max_tokens: int | None, max_cost: float | None, prices: Prices | None) -> None:
        if max_cost is not None and prices is None:
            raise InputError("A cap in money needs the model's prices. Give them too, or set the cap in tokens.")
        self._max_tokens, self._max_cost = max_tokens, max_cost
        self._prices = prices
        self.is_capped = max_tokens is not None or max_cost is not None
        self.usage = Usage(cost=0.0 if prices else None)
        self._in_flight: list[tuple[int, int]] = []
        self._call_ended = asyncio.Event()

    @asynccontextmanager
    async def reserving(self, tokens_in: int, tokens_out: int) -> AsyncIterator[None]:
        """Reserves a call's worst case while it runs. Waits for room, and raises `CapReached` if none can come."""
        claim = (tokens_in, tokens_out)
        while not self._fits([*self._in_flight, claim]):
            if not self._in_flight:
                raise CapReached(self._refusal(*claim))
            self._call_ended.clear()
            await self._call_ended.wait()
        self._in_flight.append(claim)
        try:
            yield
        finally:
            self._in_flight.remove(claim)
            self._call_ended.set()

    def charge(self, tokens_in: int, tokens_out: int, estimated: bool) -> None:
        self.usage.calls += 1
        self.usage.estimated_calls += estimated
        self.usage.tokens_in += tokens_in
        self.usage.tokens_out += tokens_out
        if self._prices:
            self.usage.cost = self._cost(self.usage.tokens_in, self.usage.tokens_out)

    def _fits(self, claims: list[tuple[int, int]]) -> bool:
        tokens_in = self.usage.tokens_in + sum(claim[0] for claim in claims)
        tokens_out = self.usage.tokens_out + sum(claim[1] for claim in claims)
        if self._max_tokens is not None and tokens_in + tokens_out > self._max_tokens:
            return False
        return self._max_cost is None or self._cost(tokens_in, tokens_out) <= self._max_cost

    def _cost(self, tokens_in: int, tokens_out: int) -> float:
        price_in, price_out = self._prices or (0, 0)
        return (tokens_in * price_in + tokens_out * price_out) / 1e6

    def _refusal(self, tokens_in: int, tokens_out: int) -> str:
        if self._max_tokens is not None and self.usage.tokens + tokens_in + tokens_out > self._max_tokens:
            spent = f"{self.usage.tokens:,} of {self._max_tokens:,} tokens"
            return _CAP_REACHED.format(spent=spent, next_call=f"{tokens_in + tokens_out:,}")
        spent = f"${self.usage.cost:.4g} of ${self._max_cost:g}"
        return _CAP_REACHED.format(spent=spent, next_call=f"${self._cost(tokens_in, tokens_out):.4g}")
