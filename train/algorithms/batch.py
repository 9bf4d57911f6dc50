"""From groups of episodes to what the learner is taught, by each algorithm."""

import random
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from weblica.train.algorithms import advantages
from weblica.train.algorithms.advantages import Advantages
from weblica.train.config import GROUP_METHODS, AlgorithmSettings
from weblica.train.samples import Sample

Floats = Sequence[float]


@dataclass(frozen=True)
class TrainingExample:
    """One turn to learn from. Each sequence has a number for each of the sample's decided tokens."""

    sample: Sample
    advantage: float = 1.0
    imitate: bool = False
    """Raise its likelihood, with no ratio and no clipping."""
    off_policy: bool = True
    """Correct for the gap between the sampler's log-probabilities and the learner's."""
    proximal_logprobs: Floats | None = None
    """None if the weights have not changed since the update began."""
    ref_logprobs: Floats | None = None
    value_target: float | None = None
    """The critic's."""


class ForwardOutput(NamedTuple):
    logprobs: list[float]
    value: float


@dataclass(frozen=True)
class Trajectory:
    """An episode with a verdict, without its screens."""

    samples: tuple[Sample, ...]
    rewards: tuple[float, ...]
    success: bool
    kept: tuple[int, ...] = ()
    """The turns that changed something, and the last."""
    final: Sample | None = None
    """The prompt of its last observation, if it was cut off and a critic needs that."""


Group = Sequence[Trajectory]


class BatchBuilder:
    def __init__(self, settings: AlgorithmSettings, read: Callable[[Sequence[Sample]], list[ForwardOutput]]) -> None:
        self._settings, self._read = settings, read
        self.replay: deque[list[Sample]] = deque(maxlen=settings.replay_steps)

    def accepts(self, group: Group) -> bool:
        if self._settings.name in GROUP_METHODS:
            return advantages.is_mixed([episode.rewards for episode in group])
        return bool(group)

    def build(self, groups: Sequence[Group], rng: random.Random) -> tuple[list[TrainingExample], float]:
        """And the factor of their summed loss."""
        settings, episodes = self._settings, [episode for group in groups for episode in group]
        if settings.name == "filtered-reinforce":
            self.replay.append([one.samples[turn] for one in episodes if one.success for turn in one.kept])
            drawn = advantages.sample_by_recency(
                [one for step in self.replay for one in step], settings.replay_turns, rng
            )
            return [TrainingExample(sample, imitate=True) for sample in drawn], 1 / max(len(drawn), 1)
        weights, targets = self._with_critic(episodes) if settings.name == "ppo" else (self._advantages(groups), None)
        examples = [
            TrainingExample(
                sample,
                weight,
                off_policy=settings.staleness > 0,
                value_target=targets[place][turn] if targets else None,
            )
            for place, episode in enumerate(episodes)
            for turn, (sample, weight) in enumerate(zip(episode.samples, weights[place], strict=True))
            if weight or targets or settings.kl
        ]
        return examples, 1 / (len(episodes) * settings.normaliser)

    def _advantages(self, groups: Sequence[Group]) -> Advantages:
        name, rewards = self._settings.name, [[episode.rewards for episode in group] for group in groups]
        if name in GROUP_METHODS:
            method = {"grpo": advantages.grpo, "dr-grpo": advantages.dr_grpo, "rloo": advantages.rloo}[name]
            return [episode for group in rewards for episode in method(group)]
        over_the_batch = advantages.rebn if name == "rebn" else advantages.reinforce
        return over_the_batch([episode for group in rewards for episode in group], self._settings.gamma)

    def _with_critic(self, episodes: list[Trajectory]) -> tuple[Advantages, Advantages]:
        """The advantages, and the critic's targets."""
        asked = [sample for episode in episodes for sample in (*episode.samples, episode.final) if sample]
        estimates, weights, targets = (output.value for output in self._read(asked)), [], []
        for episode in episodes:
            values, final = [next(estimates) for _ in episode.samples], next(estimates) if episode.final else 0.0
            weights.append(
                advantages.gae(episode.rewards, values, final, self._settings.gamma, self._settings.gae_lambda)
            )
            targets.append([weight + value for weight, value in zip(weights[-1], values, strict=True)])
        return advantages.standardised(weights), targets
