"""The collector beside lock-step batches, with a slow model and a slow live origin. All delays are drawn beforehand."""

import asyncio
import heapq
import math
import random
from dataclasses import dataclass
from typing import Self

from aiohttp import web
from support.figures import give
from support.usage import Meter

import weblica
from weblica.agent.policy import Decision, Policy, View
from weblica.core.actions import Click, Stop
from weblica.env.runtime import Runtime, cores
from weblica.rollout.collector import Collector
from weblica.rollout.episode import Job

LONGEST_S = 15
OPTIONS = {"rate": math.inf}


@dataclass
class Delays:
    """An episode takes turns: a page loads, and the model decides. Its last decision is to stop."""

    pages: list[float]
    model: list[float]

    @classmethod
    def draw(cls, chance: random.Random, scale: float) -> "Delays":
        def some(median: float, sigma: float) -> list[float]:
            return [scale * min(LONGEST_S, chance.lognormvariate(math.log(median), sigma)) for _ in range(steps)]

        steps = chance.randint(3, 20)
        return cls(some(0.3, 1), some(1, 1.1))

    @property
    def total(self) -> float:
        return sum(self.pages) + sum(self.model)


class World(Policy):
    """The origin and the model. Page /E/S is what episode E sees at step S."""

    def __init__(self, episodes: list[Delays]) -> None:
        self.episodes = episodes

    async def __aenter__(self) -> Self:
        self._runner = web.ServerRunner(web.Server(self._page))
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    def task(self, number: int) -> weblica.Task:
        url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/{number}/0"
        last = f"/{number}/{len(self.episodes[number].model) - 1}"
        return weblica.Task(id=str(number), instruction="Go on", url=url, checks=[{"kind": "url", "url": last}])

    async def act(self, view: View) -> Decision:
        return Decision((await self.decide(view.observation.url),))

    async def decide(self, url: str) -> Click | Stop:
        number, step = map(int, url.split("/")[-2:])
        await asyncio.sleep((model := self.episodes[number].model)[step])
        return Click(x=80, y=40) if step + 1 < len(model) else Stop()

    async def _page(self, request: web.BaseRequest) -> web.Response:
        if request.path.count("/") != 2:
            return web.Response(status=404)
        number, step = map(int, request.path.split("/")[1:])
        await asyncio.sleep(self.episodes[number].pages[step])
        link = f"<a href={step + 1} style='display:block;height:80px'>Page {step + 1} of episode {number}</a>"
        return web.Response(text=f"<!doctype html>{link}", content_type="text/html")


async def in_lock_step(world: World, numbers: range) -> None:
    envs = [weblica.make_async(world.task(number), **OPTIONS) for number in numbers]
    running = dict(zip(envs, await asyncio.gather(*(env.reset() for env in envs)), strict=True))
    while running:
        actions = await asyncio.gather(*(world.decide(seen[0].url) for seen in running.values()))
        results = await asyncio.gather(*(env.step(action) for env, action in zip(running, actions, strict=True)))
        assert all(reward == ended and not truncated for _, reward, ended, truncated, _ in results)
        running = {env: result for env, result in zip(running, results, strict=True) if not result[2]}
    await asyncio.gather(*(env.close() for env in envs))


def lock_step_floor(batch: list[Delays]) -> float:
    """What lock-step would take if only the delays took time."""
    return sum(
        max(delays[step] for delays in kind if step < len(delays))
        for kind in ([one.pages for one in batch], [one.model for one in batch])
        for step in range(max(map(len, kind)))
    )


def free_floor(episodes: list[Delays], envs: int) -> float:
    """The same, if each episode begins the moment that an environment is free."""
    ends = [0.0] * envs
    for episode in episodes:
        heapq.heapreplace(ends, ends[0] + episode.total)
    return max(ends)


async def overlap(envs: int, batches: int, scale: float, run_lock_step: bool, workers: int | None) -> None:
    """Lock-step batches count with their delays alone, but for the first with `run_lock_step`."""
    chance = random.Random(0)
    episodes = [Delays.draw(chance, scale) for _ in range(envs * batches)]
    floors = [lock_step_floor(episodes[start : start + envs]) for start in range(0, len(episodes), envs)]
    async with World(episodes) as world, Runtime.shared() as runtime:
        async with Collector(world, envs=envs, workers=workers) as collector:
            await collector.fingerprint()
            with Meter() as free:
                played = await collector.group([Job(world.task(n), 20, options=OPTIONS) for n in range(len(episodes))])
        if failed := [one.episode for one in played if one.episode.verdict.outcome != "success"]:
            ends = [(one.task_id, len(one.turns), one.verdict.reason, one.turns[-1:]) for one in failed]
            raise RuntimeError(f"Not every episode succeeded: {ends}")
        if run_lock_step:
            await runtime.fingerprint()  # it too begins with a warm browser
            with Meter() as locked:
                await in_lock_step(world, range(envs))
            print(f"The first lock-step batch took {locked.wall:.1f} s, of which {floors[0]:.1f} s are delays")
            floors[0] = locked.wall
    totals, by_cpu = [episode.total for episode in episodes], free.cpu / cores()
    in_order, foreseen = max(free_floor(episodes, envs), by_cpu), max(sum(totals) / envs, *totals, by_cpu)
    give(
        "The collector, with a slow model and origin",
        f"{free.wall:.0f} s",
        f"lock-step batches: at least {sum(floors):.0f} s",
        f"{sum(floors) / free.wall:.1f} times as fast (aim: 4)",
        method=f"{len(episodes)} episodes, {envs} at once. That is {in_order / free.wall:.0%} of the bound for episodes"
        f" begun in this order (aim: 85%), and {foreseen / free.wall:.0%} of one that knows every delay beforehand",
    )
