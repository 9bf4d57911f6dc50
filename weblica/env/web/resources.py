"""What outlasts an episode when a snapshot grows: the spool of its new visits, and the app's instances."""

import asyncio
from collections import Counter
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from pathlib import Path
from typing import ClassVar
from urllib.parse import parse_qs, urlsplit

from weblica.core.exchange import Exchange, Request
from weblica.core.parallel import off_the_loop, to_its_end
from weblica.core.urls import origin_of
from weblica.env.apps.pool import AppConfig, AppPool
from weblica.env.web.paths import KnownPaths
from weblica.http.kinds import template_of
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.growth.merge import merge_with_abandoned
from weblica.snapshots.growth.spool import GrowthSpool

_PoolKey = tuple[asyncio.AbstractEventLoop, str, AppConfig]


class Growth:
    """The visits that one snapshot has gained, and that are not merged into it yet."""

    def __init__(self, path: Path) -> None:
        with Snapshot(path) as snapshot:
            self.spool = GrowthSpool.begin(snapshot)
            self.harmless_pages = {
                page_template(each.request) for each in snapshot.exchanges() if _is_shared(snapshot, each)
            }
            """The kinds of read that were recorded, or that were seen to change nothing."""
        self.paths = KnownPaths()


def page_template(request: Request) -> str:
    """One name for the reads that probably run one piece of the app."""
    return " ".join([template_of(request.url), *sorted(parse_qs(urlsplit(request.url).query))])


def _is_shared(snapshot: Snapshot, exchange: Exchange) -> bool:
    grown = snapshot.manifest.grown_of(exchange.visit)
    return exchange.request.method == "GET" and (not grown or grown.shares(exchange.asked.step))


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
