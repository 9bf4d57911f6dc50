"""Whether episodes repeat to the pixel when many run at once and every core is busy. Exits with 1 if they do not."""

import argparse
import asyncio
import hashlib
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.figures import fail, give, run
from support.serving import CLICKS, PAGE, serving

import weblica

_SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(100_000))"


@contextmanager
def busy(processes: int) -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-c", _SPIN]) for _ in range(processes)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


async def replay(snapshot: str, episodes: int, envs: int) -> tuple[Counter[tuple[str, ...]], Counter[str]]:
    """How often each run of observations was seen, and how often each thing went wrong."""
    waiting, runs, faults = iter(range(episodes)), Counter[tuple[str, ...]](), Counter[str]()

    def note(observation: weblica.Observation, info: dict) -> str:
        faults.update(misses=len(info["misses"]), errors=bool(info["error"] or info["env_error"]))
        return hashlib.sha256(observation.screenshot + f"{observation.url} {observation.text}".encode()).hexdigest()

    async def work() -> None:
        async with weblica.make_async(snapshot, mode="exact") as env:
            for _ in waiting:
                seen = [note(*await env.reset(seed=0))]
                for click in CLICKS:
                    observation, _, _, truncated, info = await env.step(click)
                    seen.append(note(observation, info))
                    if truncated:
                        break
                runs[tuple(seen)] += 1

    await asyncio.gather(*(work() for _ in range(envs)))
    return runs, faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", nargs="?", type=Path, default=PAGE, help="with controls at (80, 40) and (280, 40)")
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--envs", type=int, default=8)
    parser.add_argument("--busy", type=int, default=os.cpu_count(), help="processes that spin; one a core if unset")
    options = parser.parse_args()
    with serving(options.page) as origin, tempfile.TemporaryDirectory() as folder:
        recorded = weblica.record(origin.url, Path(folder, "page.wacz"), flows=[{"steps": CLICKS}])
        before, began = origin.connections, time.perf_counter()
        with busy(options.busy):
            runs, faults = asyncio.run(replay(recorded.path, options.episodes, options.envs))
        seconds, connections = time.perf_counter() - began, origin.connections - before

    (usual, alike), *others = runs.most_common()
    give(
        "Identical episodes",
        f"{alike} of {options.episodes}",
        method=f"{options.envs} environments at once beside {options.busy} spinning processes, in {seconds:.0f} s."
        f" Distinct screens in each: {len(set(usual))}. Origin connections: {connections} ({before} while recording)",
    )
    for screens, count in others:
        steps = [step for step, (one, other) in enumerate(zip(usual, screens, strict=False)) if one != other]
        print(f"{count} differed at steps {steps}")
    if others or connections or faults.total():
        fail("Identical episodes", f"Distinct: {len(runs)}. Misses: {faults['misses']}. Errors: {faults['errors']}")


if __name__ == "__main__":
    run(main)
