"""What outlasts an episode when a snapshot grows: the spool of its new visits, and the app's instances."""

import asyncio
from collections import Counter
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from pathlib import Path
from typing import ClassVar

from weblica.core.parallel import off_the_loop
from weblica.core.urls import origin_of
from weblica.env.apps.pool import AppConfig, AppPool
from weblica.env.web.paths import KnownPaths
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.growth.merge import merge_with_abandoned
from weblica.snapshots.growth.spool import GrowthSpool

_PoolKey = tuple[asyncio.AbstractEventLoop, str, AppConfig]


class Growth:
    """The visits that one snapshot has gained, and that are not merged into it yet."""

    def __init__(self, path: Path) -> None:
        with Snapshot(path) as snapshot:
            self.spool = GrowthSpool.begin(snapshot)
        self.paths = KnownPaths()


class Resources(AbstractAsyncContextManager["Resources"]):
    """Those of one environment, or of all the environments of a job, which then learn from each other.

    Closing it ends the instances and merges the visits. A worker, which `leaves_merging`, only unlocks their spools.
    """

    _pools: ClassVar[dict[_PoolKey, AppPool]] = {}
    """Shared by the whole event loop, so that the bound holds over all its environments."""
    _users: ClassVar[Counter[_PoolKey]] = Counter()

    def __init__(self, leaves_merging: bool = False) -> None:
        self._leaves_merging = leaves_merging
        self.growths: dict[Path, Growth] = {}
        self._used: set[_PoolKey] = set()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def growth(self, snapshot: Path) -> Growth:
        path = snapshot.resolve()
        if path not in self.growths:
            self.growths[path] = Growth(path)
        return self.growths[path]

    def pool(self, url: str, config: AppConfig) -> AppPool:
        key = asyncio.get_running_loop(), origin_of(url), config
        if key not in self._used:
            self._used.add(key)
            self._users[key] += 1
        return self._pools.setdefault(key, AppPool(url, config))

    async def close(self) -> None:
        stack = AsyncExitStack()
        while self.growths:
            path, growth = self.growths.popitem()
            stack.callback(growth.spool.close)
            if not self._leaves_merging:
                stack.push_async_callback(off_the_loop, partial(merge_with_abandoned, path, growth.spool))
        while self._used:
            self._users[key := self._used.pop()] -= 1
            if not self._users[key]:
                del self._users[key]
                stack.push_async_callback(self._pools.pop(key).close)
        closing = asyncio.ensure_future(stack.aclose())
        try:
            await asyncio.shield(closing)
        except asyncio.CancelledError:  # Ctrl-C must leave no instance running
            await closing
            raise
