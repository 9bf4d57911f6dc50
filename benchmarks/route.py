"""Both routes from a list of loopback sites to a task file, with a scripted model, through an interruption."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from support.figures import give, run

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.recorder.routes import by_agent, by_proposal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=50)
    sites = max(parser.parse_args().sites, 2)
    for name, walk in (("`record --tasks`", by_agent), ("`record --urls`, `tasks propose`", by_proposal)):
        with tempfile.TemporaryDirectory(prefix="weblica-") as folder:
            os.environ["WEBLICA_HOME"], began = f"{folder}/home", time.monotonic()
            made, score = walk(Path(folder), sites)
        give(
            f"From sites to tasks: {name}",
            f"{made['tasks']} tasks, of which {score['success']} succeed offline",
            method=f"{sites} small sites and a scripted model, interrupted and resumed, in {time.monotonic() - began:.0f} s",
        )


if __name__ == "__main__":
    run(main)
