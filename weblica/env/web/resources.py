"""What outlasts an episode when a snapshot grows: the spool of its new visits, and the app's instances."""

import asyncio
from collections import Counter
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar

from weblica.core.parallel import off_the_loop, to_its_end
from weblica.core.urls import origin_of
from weblica.env.apps.pool import AppConfig, AppPool
from weblica.env.apps.sharing import KnownPages
from weblica.env.web.paths import KnownPaths
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.growth.merge import merge_with_abandoned
from weblica.snapshots.growth.spool import GrowthSpool

_PoolKey = tuple[asyncio.AbstractEventLoop, str, AppConfig]


class Growth:
    """The visits that one snapshot has gained, and that are not merged into it yet."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with Snapshot(path) as snapshot:
            self.spool = GrowthSpool.begin(snapshot)
        self.paths = KnownPaths()

    @cached_property
    def pages(self) -> KnownPages:
        with Snapshot(self._path) as snapshot:
            return KnownPages(snapshot)


class Resources(AbstractAsyncContextManager["Resources"]):
    """Those of one environment, or of all the environments of a job, which then learn from each other.

    Closing it ends the instances and merges the visits. A worker, which `leaves_merging`, only unlocks their spools.
    """

    _pools: ClassVar[dict[_PoolKey, AppPool]] = {}
    """Shared by the whole event loop, so that the bound holds over all its environments."""
    _users: ClassVar[Counter[_PoolKey]] = Counter()

    def __init__(self, leaves_merging: bool = False) -> None:
        self._leaves_merging = leaves_merging
        self._growths: dict[Path, Growth] = {}
        self._used: set[_PoolKey] = set()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def growth(self, snapshot: Path) -> Growth:
        path = snapshot.resolve()
        if path not in self._growths:
            self._growths[path] = Growth(path)
        return self._growths[path]

    def pool(self, url: str, config: AppConfig) -> AppPool:
        key = asyncio.get_running_loop(), origin_of(url), config
        if key not in self._used:
            self._used.add(key)
            self._users[key] += 1
        if key not in self._pools:
            self._pools[key] = AppPool(url, config)
        return self._pools[key]

    async def close(self) -> None:
        stack = AsyncExitStack()
        while self._growths:
            path, growth = self._growths.popitem()
            stack.callback(growth.spool.close)
            if not self._leaves_merging:
                stack.push_async_callback(off_the_loop, partial(merge_with_abandoned, path, growth.spool))
        while self._used:
            self._users[key := self._used.pop()] -= 1
            if not self._users[key]:
                del self._users[key]
                stack.push_async_callback(self._pools.pop(key).close)
        await to_its_end(stack.aclose())
