"""How often a seeded random clicker stays within a snapshot: with the flow alone, explored, and grown from misses.

The figure is, of the steps that send a same-site read, the share with no same-site miss.
"""

import argparse
import random
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from support.apps import INSTALLED, RECIPES, running
from support.figures import give, run, skip

import weblica

STEPS = 10


def click_around(snapshot: Path, seeds: range, miss_log: Path) -> str:
    """On a screen without controls, such as the "not recorded" page, the step is `back`, and is not counted."""
    reading = whole = 0
    with weblica.make(snapshot, marks=True, miss_log=miss_log) as env:
        for seed in seeds:
            chance, (observation, _) = random.Random(seed), env.reset(seed=seed)
            for _ in range(STEPS):
                marks = observation.marks
                action = {"do": "click", "element": chance.choice(marks).number} if marks else {"do": "back"}
                observation, _, _, _, info = env.step(action)
                if info["env_error"]:
                    raise RuntimeError(f"Seed {seed}: {info['env_error']}")
                if marks and info["site_reads"]:
                    reading += 1
                    whole += not any(miss["same_site"] for miss in info["misses"])
    return f"{whole / reading:.0%} ({whole}/{reading})" if reading else "no reads"


def measure(name: str, folder: Path, work: Path, pages: int, episodes: int) -> None:
    """The app is started anew for each recording, on one port, and is stopped during the episodes."""
    plain, explored, log = work / "plain.wacz", work / "explored.wacz", work / "misses.jsonl"
    flows, seeds, new_seeds = [RECIPES / f"{name}.json"], range(episodes), range(episodes, 2 * episodes)
    log.touch()
    with running(name, folder) as url:
        weblica.record(url, plain, flows=flows)
    before = click_around(plain, seeds, work / "unused.jsonl")
    with running(name, folder) as url:
        began = time.monotonic()
        recorded = weblica.record(url, explored, flows=flows, explore=pages)
        took = f"{recorded.explored} in {time.monotonic() - began:.0f} s"
    after = click_around(explored, seeds, log)
    with running(name, folder, [urlsplit(url).port]):
        weblica.record(into=explored, misses=log)
    grown = click_around(explored, new_seeds, work / "unused.jsonl")
    give(
        f"Random clicks that stay in the snapshot: {name}",
        f"explored: {after}; after `--into`, with new seeds: {grown}",
        f"the flow alone: {before}",
        method=f"Episodes: {episodes}, of {STEPS} steps. Pages explored: {took}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["mkdocs", "dokuwiki", "datasette"])
    parser.add_argument("--apps", type=Path, default=INSTALLED, help="where the apps are installed")
    parser.add_argument("--explore", type=int, default=200)
    parser.add_argument("--episodes", type=int, default=20, help="for each figure")
    options = parser.parse_args()
    if not RECIPES.is_dir():
        return skip("Random clicks", "The recipes of the applications are absent; they are not part of this repository")
    for name in options.names:
        with tempfile.TemporaryDirectory() as work:
            measure(name, options.apps / name, Path(work), options.explore, options.episodes)


if __name__ == "__main__":
    run(main)
