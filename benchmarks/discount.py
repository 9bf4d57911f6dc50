"""GEM's discount experiment: which algorithms learn to bisect in GuessTheNumber, when the turn cap does not force it?

The policy is a table of 11 numbers. It reads the hints into the interval that is still open, and scores each guess by
where it lies: below the interval, above it, or in which ninth of it. All begin at 0, so it starts by guessing blindly
among all 50 numbers, and the middle is no easier to prefer than an end. PPO's critic has a value for each width.
"""

import argparse
import random
import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import torch

from weblica.core.io.files import write_whole
from weblica.env.registry import make_text
from weblica.env.text.answers import boxed
from weblica.report.charts import Chart, Series, draw_charts
from weblica.train.algorithms import advantages
from weblica.train.algorithms.losses import clipped_loss

GAME, NUMBERS, BISECTION = "game:GuessTheNumber-v0-hard,max_turns=50", 50, 4.86
METHODS = {
    "ReBN, gamma 0.9": ("rebn", 0.9),
    "ReBN, gamma 0.999": ("rebn", 0.999),
    "REINFORCE, gamma 0.9": ("reinforce", 0.9),
    "GRPO": ("grpo", 1.0),
    "PPO, gamma 0.9": ("ppo", 0.9),
}
STEPS, EPISODES, GROUP, EPOCHS, RATE, GAE_LAMBDA = 120, 64, 8, 2, 0.05, 0.95
PARTS, TRIALS, SMOOTHING = 9, 20, 5

Interval = tuple[int, int]


@dataclass
class Episode:
    """One game."""

    intervals: list[Interval] = field(default_factory=lambda: [(1, NUMBERS)])
    """Before each turn, and after the last."""
    guesses: list[int] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    won: bool = False


class Player:
    """The tabular policy and critic, with the game that they play."""

    def __init__(self, seed: int) -> None:
        self.scores, self.values = torch.zeros(PARTS + 2, requires_grad=True), torch.zeros(NUMBERS, requires_grad=True)
        self.rng = random.Random(seed)
        self.env = make_text(GAME)

    def logprobs(self, intervals: list[Interval]) -> torch.Tensor:
        """[intervals, guesses]"""
        low, high = torch.tensor(intervals).T[:, :, None]
        place = (torch.arange(1, NUMBERS + 1) - low + 0.5) / (high - low + 1)
        return self.scores[(PARTS * place).floor().clamp(-1, PARTS).long() + 1].log_softmax(-1)

    def value(self, intervals: list[Interval]) -> torch.Tensor:
        return self.values[[high - low for low, high in intervals]]

    @torch.no_grad()
    def play(self, seeds: list[int]) -> list[Episode]:
        intervals = [(low, high) for high in range(1, NUMBERS + 1) for low in range(1, high + 1)]
        cdfs = dict(zip(intervals, self.logprobs(intervals).exp().cumsum(-1).tolist(), strict=True))
        return [self._episode(seed, cdfs) for seed in seeds]

    def _episode(self, seed: int, cdfs: dict[Interval, list[float]]) -> Episode:
        episode = Episode()
        _, info = self.env.reset(seed=seed)
        while "success" not in info:
            low, high = episode.intervals[-1]
            [guess] = self.rng.choices(range(1, NUMBERS + 1), cum_weights=cdfs[low, high])
            hint, reward, _, _, info = self.env.step(boxed(guess))
            if said := re.search("higher|lower", hint):
                low, high = (max(low, guess + 1), high) if said[0] == "higher" else (low, min(high, guess - 1))
            episode.intervals.append((low, high))
            episode.guesses.append(guess)
            episode.rewards.append(reward)
        episode.won = info["success"]
        return episode


def estimate_advantages(
    player: Player, episodes: list[Episode], method: str, gamma: float
) -> tuple[list[float], list[float]]:
    """Each turn's advantage, and for PPO the critic's target."""
    rewards = [episode.rewards for episode in episodes]
    targets = []
    if method == "grpo":
        found = [one for start in range(0, EPISODES, GROUP) for one in advantages.grpo(rewards[start : start + GROUP])]
    elif method == "ppo":
        found = []
        for episode in episodes:
            *values, final = player.value(episode.intervals).tolist()
            found.append(advantages.gae(episode.rewards, values, 0 if episode.won else final, gamma, GAE_LAMBDA))
            targets += map(sum, zip(found[-1], values, strict=True))
        found = advantages.standardised(found)
    else:
        found = {"rebn": advantages.rebn, "reinforce": advantages.reinforce}[method](rewards, gamma)
    return [advantage for episode in found for advantage in episode], targets


def train(player: Player, method: str, gamma: float, steps: int = STEPS) -> list[tuple[float, float]]:
    """The mean turns and the share of wins at each step."""
    optimiser = torch.optim.Adam([player.scores, player.values], RATE)
    history = []
    for _ in range(steps):
        group = GROUP if method == "grpo" else 1
        seeds = [player.rng.getrandbits(31) for _ in range(EPISODES // group)]
        episodes = player.play([seed for seed in seeds for _ in range(group)])
        history.append(measured(episodes))
        weights, targets = map(torch.tensor, estimate_advantages(player, episodes, method, gamma))
        if not weights.any():  # as the trainer drops groups whose rewards are equal
            continue
        seen = [interval for episode in episodes for interval in episode.intervals[:-1]]
        taken = torch.tensor([[guess - 1] for episode in episodes for guess in episode.guesses])
        old_logprobs = player.logprobs(seen).gather(1, taken)[:, 0].detach()
        for _ in range(EPOCHS):
            loss = clipped_loss(player.logprobs(seen).gather(1, taken)[:, 0], old_logprobs, old_logprobs, weights).sum()
            if method == "ppo":
                loss = loss + (player.value(seen) - targets).square().sum() / 2
            optimiser.zero_grad()
            (loss / EPISODES).backward()
            optimiser.step()
    return history


def measured(episodes: list[Episode]) -> tuple[float, float]:
    return fmean(len(episode.guesses) for episode in episodes), fmean(episode.won for episode in episodes)


def examined(player: Player) -> tuple[float, float]:
    """The mean turns and the share of wins over all targets equally, as in bisection's figure. It still samples."""
    seeds: dict[int, int] = {}
    for seed in range(20 * NUMBERS):
        player.env.reset(seed=seed)
        seeds[player.env.target] = seed
    assert len(seeds) == NUMBERS
    return measured(player.play([*seeds.values()] * TRIALS))


def lines(name: str, seeds: list[list[float]]) -> list[Series]:
    """Each seed faintly, and their mean. A point is the mean of a few steps."""

    def points(values: list[float]) -> list[tuple[float, float]]:
        return [(step, fmean(values[max(step - SMOOTHING + 1, 0) : step + 1])) for step in range(len(values))]

    mean = list(map(fmean, zip(*seeds, strict=True)))
    return [*(Series(name, points(values), faint=True) for values in seeds), Series(name, points(mean))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path(__file__).parents[1] / "docs/images/discount.svg")
    output = parser.parse_args().output
    turns, wins, finals = [], [], {}
    torch.set_num_threads(1)
    print("Untrained: {:.2f} turns, {:.1%} won".format(*examined(Player(0))), f"\nBisection: {BISECTION} turns")
    for name, (method, gamma) in METHODS.items():
        players = [Player(seed) for seed in range(3)]
        histories = [train(player, method, gamma) for player in players]
        finals[name], won = zip(*map(examined, players), strict=True)
        print(f"{name}: {', '.join(f'{mean:.2f}' for mean in finals[name])} turns, {fmean(won):.1%} won", flush=True)
        turns += lines(name, [[mean for mean, _ in history] for history in histories])
        wins += lines(name, [[share for _, share in history] for history in histories])
    late = [Series(line.name, line.points[STEPS // 4 :], line.faint) for line in turns]
    charts = [
        Chart("Turns of a game", turns, levels={"bisection": BISECTION}),
        Chart(f"The same, from step {STEPS // 4}", late, levels={"bisection": BISECTION}, span=(4,)),
        Chart("Games won", wins, percent=True, span=(1,)),
    ]
    write_whole(output, draw_charts(charts, 320, 280) + "\n")
    gap = max(finals["ReBN, gamma 0.9"]) - BISECTION
    print(f"ReBN at 0.9 is within {gap:.2f} turns of bisection (target: 1). {time.process_time():.0f} s of CPU.")
    print(f"Wrote {output}")


if __name__ == "__main__":
    main()
