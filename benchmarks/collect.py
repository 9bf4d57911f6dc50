"""The collector: beside lock-step batches, beside bare Chromium and BrowserGym, its memory, and a long run."""

import argparse
import asyncio
import itertools
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from support.collect_overlap import overlap
from support.collect_speed import speed
from support.figures import give, reporting_failure, run
from support.usage import Meter, by_kind, megabytes, parts

import weblica
from weblica.agent.baselines import Idle, Random
from weblica.agent.policy import Decision, View
from weblica.env.runtime import cores
from weblica.rollout.collector import Collector
from weblica.rollout.episode import Job, Played
from weblica.synth.run import synthesize_async

PARTS = ("overlap", "speed", "memory", "long")


class Size(NamedTuple):
    sites: int = 6
    envs: int = 32
    """Of `overlap` and `memory`."""
    batches: int = 4
    delays: float = 1
    run_lock_step: bool = True
    episodes_a_core: int = 12
    """Of `speed`."""
    rounds: int = 2
    memory_steps: int = 6
    long_episodes: int = 5000


SHORT = Size(sites=3, batches=3, run_lock_step=False, episodes_a_core=5, rounds=3, long_episodes=100)
SMALL = Size(sites=1, envs=4, batches=2, delays=0.1, episodes_a_core=1, rounds=1, memory_steps=2, long_episodes=20)


async def memory(tasks: list[weblica.Task], envs: int, steps: int, workers: int | None) -> None:
    arrived, everybody = itertools.count(1), asyncio.Event()

    class Gathering(Random):
        """Before its last step, each episode waits for all the others."""

        async def act(self, view: View) -> Decision:
            if view.steps_left == 1:
                if next(arrived) == envs:
                    used = megabytes()
                    print(f"MB: {parts(used)}")
                    with Meter() as waiting:
                        await asyncio.sleep(3)
                    give(
                        "Memory of an environment",
                        f"{used.total() / envs:.0f} MB (aim: 100)",
                        method=f"{envs} at once, after {steps - 1} steps, with browsers and proxy (PSS)."
                        f" While all wait for the policy, they use {waiting.cpu / waiting.wall:.2f} of a core",
                    )
                    everybody.set()
                await everybody.wait()
            return await super().act(view)

    async def hand_in(played: Played) -> None:
        assert everybody.is_set(), f"One ended early, so the rest would wait for ever: {played.episode.verdict.reason}"

    async with Collector(Gathering(), envs=envs, workers=workers) as collector:
        await collector.stream((Job(tasks[n * len(tasks) // envs], steps, attempt=n) for n in range(envs)), hand_in)


async def long_run(tasks: list[weblica.Task], episodes: int, workers: int | None) -> None:
    """What could leak is made and ended with each episode, so each only loads its start page and stops."""
    ended, rows = itertools.count(1), []

    async def hand_in(played: Played) -> None:
        assert played.episode.is_finished, played.episode.verdict.reason
        if (number := next(ended)) % (episodes // 20) == 0:
            files = sum(len(names) + len(folders) for _, folders, names in os.walk(tempfile.gettempdir()))
            rows.append((megabytes().total(), by_kind(lambda process: process.num_fds()).total(), files))
            print(f"{number:8} {rows[-1][0]:8.0f} {rows[-1][1]:12} {files:16}", flush=True)

    print("episodes       MB  descriptors  temporary files")
    async with Collector(Idle(), envs=2 * cores(), workers=workers) as collector:
        with Meter() as meter:
            await collector.stream((Job(tasks[n % len(tasks)], 1, attempt=n) for n in range(episodes)), hand_in)
    memory, descriptors, files = (
        ", ".join(f"{max(column[n : n + 5]):.0f}" for n in range(0, 20, 5)) for column in zip(*rows, strict=True)
    )
    give(
        f"Peak memory in each quarter of {episodes:,} episodes",
        f"{memory} MB",
        method=f"Each loads a page and stops, for {1000 * meter.cpu / episodes:.0f} ms of CPU."
        f" Descriptors: {descriptors}. Temporary files: {files}. Begun again: {collector.retried}",
    )


async def measure(options: argparse.Namespace, folder: Path) -> None:
    size, workers = options.size, options.workers
    if not options.tasks and set(options.parts) - {"overlap"}:
        sites = options.sites or folder / "sites"
        options.tasks = (await synthesize_async("all", sites, sites=size.sites, writer="generator")).task_file
    tasks = options.tasks and weblica.load_tasks(options.tasks)
    runs = {
        "overlap": lambda: overlap(size.envs, size.batches, size.delays, size.run_lock_step, workers),
        "speed": lambda: speed(tasks, size.episodes_a_core * cores(), size.rounds, workers, options.browsergym),
        "memory": lambda: memory(tasks, size.envs, size.memory_steps, workers),
        "long": lambda: long_run(tasks, size.long_episodes, workers),
    }
    for part in options.parts:
        print(f"\n-- {part}", flush=True)
        with reporting_failure(f"The collector's part `{part}`"):
            await runs[part]()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--short", dest="size", action="store_const", const=SHORT, help="as `make bench` runs it")
    parser.add_argument("--small", dest="size", action="store_const", const=SMALL, help="only to see that it works")
    parser.add_argument("--tasks", type=Path, help="of synthesized sites; without it, some are made")
    parser.add_argument("--sites", type=Path, help="a folder to make them in; those that it has are used again")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--browsergym", metavar="PYTHON", help="the Python of an environment with browsergym-core")
    parser.set_defaults(size=Size())
    with tempfile.TemporaryDirectory() as scratch:
        (temporary := Path(scratch, "tmp")).mkdir()
        tempfile.tempdir = os.environ["TMPDIR"] = str(temporary)
        asyncio.run(measure(parser.parse_args(), Path(scratch)))


if __name__ == "__main__":
    run(main)
