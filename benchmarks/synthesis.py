"""How long sites take to synthesize with no model, and how the three baseline policies do on their tasks."""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path

from support.figures import give, run

import weblica
from weblica.rollout.runs.rerun import rerun_async


def baselines(task_file: str, limit: int, folder: Path) -> None:
    scores = {
        policy: weblica.evaluate(task_file, policy, folder / policy, limit=limit)
        for policy in ("solution", "idle", "random")
    }
    solved = {policy: f"`{policy}`: {score.success} of {score.episodes}" for policy, score in scores.items()}
    again = asyncio.run(rerun_async(folder / "solution"))
    give(
        "Synthesized tasks solved",
        solved.pop("solution"),
        "; ".join(solved.values()),
        method=f"`weblica rerun` repeats {again.identical_episodes} of the {again.episodes} solutions to the pixel",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=100)
    parser.add_argument("--tasks", type=int, default=100, help="how many each policy plays")
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the sites")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists, and sites that are there would not be timed. Choose another folder.")
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        made = weblica.synthesize(
            "all", options.keep or Path(scratch, "sites"), sites=options.sites, writer="generator"
        )
        give(
            "Synthesizing a site",
            f"{(time.perf_counter() - began) / made.sites:.1f} s",
            method=f"Sites: {made.sites} of {options.sites}, with all skills, start-up and proof included."
            f" {made.tasks:,} of {made.tasks + made.rejected:,} tasks passed",
        )
        baselines(made.task_file, options.tasks, Path(scratch))


if __name__ == "__main__":
    run(main)
