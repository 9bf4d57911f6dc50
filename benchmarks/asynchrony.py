"""The asynchronous loop beside the synchronous one, with rollouts that mostly wait, as live ones do.

Both are whole training runs of a tiny random model, in a text environment that sleeps. Both play one batch of episodes
at a time, so the only gain is from overlap. A first short run sets the epochs so that the two halves are about as long.

The synchronous run overstates both halves, which would flatter the ratio. So playing counts as the environments' sleep
alone, and updating as the lesser of the two runs' own.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from support.figures import give, run

import weblica
from weblica.env.text.base import TextTransition
from weblica.train.folder import TrainingFolder

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support import tiny_models

EPISODES, TURNS, WAIT_S, TRIAL_EPOCHS = 4, 3, 0.3, 20
BATCH_S = TURNS * WAIT_S
CHOICES = ("left", "right")


class Waiting(weblica.TextEnv):
    """A game of chance in which every turn sleeps."""

    max_turns = TURNS

    def begin(self) -> tuple[str, dict[str, Any]]:
        self.turns = 0
        return f"Room {self.chance.randrange(1000)}. Left or right?", {"choices": CHOICES}

    def respond(self, reply: str) -> TextTransition:
        time.sleep(WAIT_S)
        self.turns += 1
        is_right = reply == self.chance.choice(CHOICES)
        is_over = self.turns == TURNS
        info = {"success": is_right} if is_over else {"choices": CHOICES}
        return "Left or right?", float(is_right), is_over, False, info


def timed(folder: Path, model: Path, staleness: int, steps: int, epochs: int) -> list[dict[str, Any]]:
    """The metrics of each step."""
    settings = {"preset": "cpu-text", "model": str(model), "steps": steps, "envs": EPISODES, "evaluation.every": 0}
    settings |= {"algorithm.groups": EPISODES, "algorithm.staleness": staleness, "sampler.batch": EPISODES}
    settings |= {"learner.device": "cpu", "learner.epochs": epochs, "output.checkpoint_every": steps}
    weblica.train_policy("benchmark:Waiting", folder, settings=settings)
    return [row for row in TrainingFolder(folder).rows() if row["kind"] == "step"]


def updating_seconds(rows: list[dict[str, Any]]) -> float:
    return sum(row["update_seconds"] for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=18)
    steps = parser.parse_args().steps
    weblica.register("benchmark:Waiting", Waiting)
    with tempfile.TemporaryDirectory() as scratch:
        model = tiny_models.llama(Path(scratch, "model"))
        trial = timed(Path(scratch, "trial"), model, 2, 3, TRIAL_EPOCHS)[1:]
        epochs = max(round(TRIAL_EPOCHS * len(trial) * BATCH_S / updating_seconds(trial)), 1)
        in_turn, overlapped = (timed(Path(scratch, f"run-{bound}"), model, bound, steps, epochs) for bound in (0, 2))
    playing, updating = steps * BATCH_S, min(map(updating_seconds, (in_turn, overlapped)))
    longer = max(playing, updating)
    whole = overlapped[-1]["seconds"]
    floor = 1 + min(playing, updating) / steps / longer  # nothing overlaps the first batch, or the last update
    give(
        "The asynchronous training loop",
        f"{whole:.1f} s",
        f"the longer of its halves: {playing:.1f} s of waiting, {updating:.1f} s of updating",
        f"{whole / longer:.2f} (aim: 1.15)",
        method=f"{steps} steps of {EPISODES} episodes, {epochs} epochs each. Perfect overlap gives {floor:.2f}."
        f" The synchronous loop takes {in_turn[-1]['seconds']:.1f} s",
    )


if __name__ == "__main__":
    run(main)
