"""`weblica demo`: records the built-in shop, stops its server, replays it, and mines tasks from it."""

import os
import statistics
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from weblica.core.errors import EnvError, InputError
from weblica.core.flow import Flow, load_flow, shows
from weblica.core.io.files import StrPath, fresh_path, write_whole
from weblica.core.observation import Observation
from weblica.core.progress import Progress, quiet
from weblica.env.make import make_async
from weblica.env.runtime import Runtime
from weblica.env.web.env import AsyncWebEnv
from weblica.recorder.batch import record_many
from weblica.recorder.record import record_async
from weblica.synth.mine.job import mine_tasks_async
from weblica.tasks.files import FILE_NAME, load_tasks
from weblica.workflows.shop.server import open_shop, read_file

EPISODES = 5
EXPLORED = 12
TASKS = 10
RATE = 100
"""The shop is our own, so it need not be spared."""


@dataclass
class Demo:
    """The result of `weblica demo`."""

    ok: bool
    folder: str
    snapshot: str
    responses: int
    exact: bool
    episodes: int
    steps: int
    """The steps of each episode."""
    identical: bool
    identical_episodes: int
    as_recorded: bool
    """Every step showed what the flow expects, and the recording passed its check."""
    misses: int
    step_ms: float
    reset_ms: float
    task_file: str
    tasks: list[str]
    """The instructions of the tasks that were mined."""


@dataclass
class _Episode:
    seen: list[Observation]
    seconds: list[float]
    """How long the reset took, and then each step."""
    misses: int
    exact: bool


async def run_demo(output: StrPath | None = None, progress: Progress = quiet) -> Demo:
    """Runs the demo, and leaves the snapshot, its flow, one episode's screenshots and some tasks in the folder."""
    folder = fresh_path("weblica-demo") if output is None else Path(output)
    snapshot, flow_file = folder / "shop.wacz", folder / "flow.json"
    urls, sites, task_file = folder / "sites.txt", folder / "sites", folder / FILE_NAME
    own_files = [snapshot, flow_file, urls, sites, task_file, *folder.glob("step-*.png")]
    in_the_way = [folder] if folder.is_file() else own_files
    if taken := next(filter(os.path.lexists, in_the_way), None):
        raise InputError(f"{taken} exists. Choose another folder with -o.")
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(flow_file, read_file("flow.json"))
    flow = load_flow(flow_file)
    episodes = []
    async with Runtime.shared():
        try:
            async with open_shop() as url:
                progress(f"The shop is open at {url}")
                recorded = await record_async(url, snapshot, flows=[flow], progress=progress)
                if recorded.check:
                    write_whole(urls, f"{url}\n")
                    await record_many(urls, sites, explore=EXPLORED, rate=RATE, progress=progress)
        finally:
            if not snapshot.exists():  # so that the same folder can be tried again
                flow_file.unlink()
        if not recorded.check:
            raise EnvError(f"The demo was interrupted. What it had recorded is in {recorded.path}.")
        async with make_async(snapshot) as env:
            for number in range(1, EPISODES + 1):
                progress(f"The shop is closed. Replaying episode {number} of {EPISODES}")
                episodes.append(await _play(env, flow))
        mined = await mine_tasks_async(sites, task_file, count=TASKS, progress=progress)
    for number, observation in enumerate(episodes[0].seen):
        write_whole(folder / f"step-{number}.png", observation.screenshot)

    alike = max(Counter(tuple(episode.seen) for episode in episodes).values())
    misses = sum(episode.misses for episode in episodes)
    as_recorded = recorded.check.ok and all(
        shows(seen.text, step.expect or "")
        for episode in episodes
        for step, seen in zip(flow.steps, episode.seen[1:], strict=True)
    )
    return Demo(
        ok=mined.ok and as_recorded and not misses and (alike == EPISODES or not episodes[0].exact),
        folder=str(folder),
        snapshot=str(snapshot),
        responses=recorded.responses,
        exact=episodes[0].exact,
        episodes=EPISODES,
        steps=len(flow.steps),
        identical=alike == EPISODES,
        identical_episodes=alike,
        as_recorded=as_recorded,
        misses=misses,
        step_ms=_median_ms([seconds for episode in episodes for seconds in episode.seconds[1:]]),
        reset_ms=_median_ms([episode.seconds[0] for episode in episodes]),
        task_file=str(task_file),
        tasks=[task.instruction for task in load_tasks(task_file)],
    )


async def _play(env: AsyncWebEnv, flow: Flow) -> _Episode:
    began = time.perf_counter()
    observation, info = await env.reset(seed=0)
    episode = _Episode([observation], [time.perf_counter() - began], len(info["misses"]), info["exact"])
    for step in flow.steps:
        began = time.perf_counter()
        observation, _, _, _, info = await env.step(step.action)
        episode.seconds.append(time.perf_counter() - began)
        if info["env_error"]:
            raise EnvError(info["env_error"])
        episode.seen.append(observation)
        episode.misses += len(info["misses"])
    return episode


def _median_ms(seconds: list[float]) -> float:
    return round(1000 * statistics.median(seconds), 1)
