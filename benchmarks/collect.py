"""The collector: beside lock-step batches, beside bare Chromium and BrowserGym, its memory, and a long run."""

import argparse
import asyncio
import itertools
import os
import tempfile
from pathlib import Path

from collect_overlap import overlap
from collect_speed import speed
from usage import Meter, by_kind, megabytes, parts

import weblica
from weblica.agent.baselines import Idle, Random
from weblica.agent.policy import Decision, View
from weblica.env.runtime import cores
from weblica.rollout.collecting import Collector
from weblica.rollout.playing import Job, Played
from weblica.synth.run import synthesize_async

PARTS = ("overlap", "speed", "memory", "long")


async def memory(tasks: list[weblica.Task], small: bool, workers: int | None) -> None:
    envs, steps = (8, 3) if small else (32, 6)
    arrived, everybody = itertools.count(1), asyncio.Event()

    class Gathering(Random):
        """Before its last step, each episode waits for all the others."""

        async def act(self, view: View) -> Decision:
            if view.steps_left == 1:
                if next(arrived) == envs:
                    used = megabytes()
                    print(
                        f"{envs} environments at once, after {steps - 1} steps each: {used.total():.0f} MB ({parts(used)})"
                    )
                    print(f"{used.total() / envs:.1f} MB each (target: under 100)")
                    with Meter() as waiting:
                        await asyncio.sleep(3)
                    print(f"While all wait for the policy, they use {waiting.cpu / waiting.wall:.2f} of a core")
                    everybody.set()
                await everybody.wait()
            return await super().act(view)

    async def hand_in(played: Played) -> None:
        assert everybody.is_set(), f"One ended early, so the rest would wait for ever: {played.episode.verdict.reason}"

    async with Collector(Gathering(), envs=envs, workers=workers) as collector:
        await collector.stream((Job(tasks[n * len(tasks) // envs], steps, attempt=n) for n in range(envs)), hand_in)


async def long_run(tasks: list[weblica.Task], small: bool, workers: int | None) -> None:
    """What could leak is made and ended with each episode, so each only loads its start page and stops."""
    episodes, ended, rows = 100 if small else 5000, itertools.count(1), []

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
    for name, column in zip(("MB", "descriptors", "temporary files"), zip(*rows, strict=True), strict=True):
        print(f"Most {name} in each quarter: {', '.join(f'{max(column[n : n + 5]):.0f}' for n in range(0, 20, 5))}")
    print(
        f"{meter.wall:.0f} s; {1000 * meter.cpu / episodes:.0f} ms of CPU an episode; {collector.retried} begun again"
    )


async def main(options: argparse.Namespace, folder: Path) -> None:
    if not options.tasks and set(options.parts) - {"overlap"}:
        await synthesize_async("all", folder / "sites", sites=2 if options.small else 6)
        options.tasks = folder / "sites" / "tasks.jsonl"
    shared = options.tasks and weblica.load_tasks(options.tasks), options.small, options.workers
    runs = {
        "overlap": lambda: overlap(*shared[1:]),
        "speed": lambda: speed(*shared, options.browsergym),
        "memory": lambda: memory(*shared),
        "long": lambda: long_run(*shared),
    }
    for part in options.parts:
        print(f"\n== {part}", flush=True)
        await runs[part]()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--small", action="store_true", help="only to see that it works")
    parser.add_argument("--tasks", type=Path, help="of synthesized sites; without it, six are made")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--browsergym", metavar="PYTHON", help="the Python of an environment with browsergym-core")
    with tempfile.TemporaryDirectory() as scratch:
        (temporary := Path(scratch, "tmp")).mkdir()
        tempfile.tempdir = os.environ["TMPDIR"] = str(temporary)
        os.environ["WEBLICA_HOME"] = str(Path(scratch, "home"))
        asyncio.run(main(parser.parse_args(), Path(scratch)))
