"""The asynchronous loop beside the synchronous one, with rollouts that mostly wait, as live ones do.

Both are whole training runs of a tiny random model, in a text environment that sleeps. Both play one batch of episodes
at a time, so the only gain is from overlap. A first short run sets the epochs so that the two halves are about as long.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import weblica
from weblica.env.text.base import TextTransition
from weblica.train.folder import TrainingFolder

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import tiny_models

EPISODES, TURNS, WAIT_S, TRIAL_EPOCHS = 4, 3, 0.3, 20
CHOICES = ("left", "right")


class Waiting(weblica.TextEnv):
    max_turns = TURNS

    def begin(self) -> tuple[str, dict[str, Any]]:
        self.turns = 0
        return f"Room {self.chance.randrange(1000)}. Left or right?", {"choices": CHOICES}

    def respond(self, reply: str) -> TextTransition:
        time.sleep(WAIT_S)
        self.turns += 1
        is_right, is_over = reply == self.chance.choice(CHOICES), self.turns == TURNS
        info = {"success": is_right} if is_over else {"choices": CHOICES}
        return "Left or right?", float(is_right), is_over, False, info


def timed(folder: Path, model: Path, staleness: int, steps: int, epochs: int) -> list[dict[str, Any]]:
    """The metrics of each step."""
    settings = {"preset": "cpu-text", "model": str(model), "steps": steps, "envs": EPISODES, "evaluation.every": 0}
    settings |= {"algorithm.groups": EPISODES, "algorithm.staleness": staleness, "sampler.batch": EPISODES}
    settings |= {"learner.device": "cpu", "learner.epochs": epochs, "output.checkpoint_every": steps}
    weblica.train_policy("benchmark:Waiting", folder, settings=settings)
    return [row for row in TrainingFolder(folder).rows() if row["kind"] == "step"]


def halves(rows: list[dict[str, Any]]) -> tuple[float, float]:
    return sum(row["waiting_seconds"] for row in rows), sum(row["update_seconds"] for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=18)
    steps = parser.parse_args().steps
    weblica.register("benchmark:Waiting", Waiting)
    with tempfile.TemporaryDirectory() as scratch:
        model = tiny_models.llama(Path(scratch, "model"))
        playing, updating = halves(timed(Path(scratch, "trial"), model, 0, 3, TRIAL_EPOCHS)[1:])
        epochs = max(round(TRIAL_EPOCHS * playing / updating), 1)
        in_turn, overlapped = (timed(Path(scratch, f"run-{bound}"), model, bound, steps, epochs) for bound in (0, 2))
    playing, updating = halves(in_turn)
    longer, whole = max(playing, updating), overlapped[-1]["seconds"]
    print(f"{steps} steps of {EPISODES} episodes, each of which waits {TURNS * WAIT_S:.1f} s; {epochs} epochs a step")
    print(f"Synchronous: {in_turn[-1]['seconds']:.1f} s, of which {playing:.1f} playing and {updating:.1f} updating")
    waited, updated = halves(overlapped)
    print(f"Asynchronous: {whole:.1f} s, of which the learner waited {waited:.1f} and updated {updated:.1f}")
    floor = 1 + min(playing, updating) / steps / longer  # nothing overlaps the first batch, or the last update
    print(f"It takes {whole / longer:.2f} times the longer half (target: at most 1.15; perfect overlap: {floor:.2f})")


if __name__ == "__main__":
    main()
