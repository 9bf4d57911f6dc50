"""Builds the batch of an update: from groups of episodes to one training example for each turn."""

import random
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from weblica.train.algorithms import advantages
from weblica.train.config import AlgorithmSettings
from weblica.train.samples import Sample

_GROUP_ESTIMATORS = {"grpo": advantages.grpo, "dr-grpo": advantages.dr_grpo, "rloo": advantages.rloo}


@dataclass(frozen=True)
class TrainingExample:
    """One turn to learn from. Its log-probabilities have one number for each of the sample's loss positions."""

    sample: Sample
    advantage: float = 1.0
    imitate: bool = False
    """Use the likelihood loss, with no ratio and no clipping."""
    off_policy: bool = True
    """Correct by an importance weight for the mismatch between the sampler's log-probabilities and the learner's."""
    proximal_logprobs: Sequence[float] | None = None
    """From before the update. None if the update has one optimiser step, so that they equal the current ones."""
    ref_logprobs: Sequence[float] | None = None
    """The reference policy's. None if there is no KL term."""
    value_target: float | None = None
    """What PPO's critic should predict."""


class ForwardOutput(NamedTuple):
    """What the learner computes for a sample: a log-probability at each loss position, and the critic's value."""

    logprobs: list[float]
    value: float


@dataclass(frozen=True)
class Trajectory:
    """What training keeps of an episode that has a verdict: a sample and a reward for each turn."""

    samples: tuple[Sample, ...]
    rewards: tuple[float, ...]
    success: bool
    kept: tuple[int, ...] = ()
    """The turns that filtered-reinforce imitates: those that changed something, and the last."""
    final: Sample | None = None
    """The prompt of the last observation, if the episode was truncated and PPO bootstraps from its value."""


Group = Sequence[Trajectory]


class BatchBuilder:
    """Gives each turn its advantage, by the algorithm that the settings name. `forward` supplies PPO's values."""

    def __init__(self, settings: AlgorithmSettings, forward: Callable[[Sequence[Sample]], list[ForwardOutput]]) -> None:
        self._settings = settings
        self._forward = forward
        self.replay: deque[list[Sample]] = deque(maxlen=settings.replay_steps)
        """The replay buffer of filtered-reinforce: the successful turns of each recent step."""

    def accepts(self, group: Group) -> bool:
        """Dynamic sampling: a group-relative method has no use for a group whose rewards are all equal."""
        if self._settings.name in _GROUP_ESTIMATORS:
            return advantages.is_mixed([episode.rewards for episode in group])
        return bool(group)

    def build(self, groups: Sequence[Group], rng: random.Random) -> tuple[list[TrainingExample], float]:
        """Returns the examples, and the factor by which to scale their summed loss."""
        settings = self._settings
        episodes = [episode for group in groups for episode in group]
        if settings.name == "filtered-reinforce":
            self.replay.append([one.samples[turn] for one in episodes if one.success for turn in one.kept])
            buffer = [sample for step in self.replay for sample in step]
            drawn = advantages.sample_by_recency(buffer, settings.replay_turns, rng)
            return [TrainingExample(sample, imitate=True) for sample in drawn], 1 / max(len(drawn), 1)
        if settings.name == "ppo":
            estimates, targets = self._gae(episodes)
        else:
            estimates, targets = self._advantages(groups), None
        examples = [
            TrainingExample(
                sample,
                advantage,
                off_policy=settings.staleness > 0,
                value_target=targets[index][turn] if targets else None,
            )
            for index, episode in enumerate(episodes)
            for turn, (sample, advantage) in enumerate(zip(episode.samples, estimates[index], strict=True))
            if advantage or targets or settings.kl  # any other turn has no gradient
        ]
        return examples, 1 / (len(episodes) * settings.normaliser)

    def _advantages(self, groups: Sequence[Group]) -> advantages.Advantages:
        rewards = [[episode.rewards for episode in group] for group in groups]
        if group_estimator := _GROUP_ESTIMATORS.get(self._settings.name):
            return [episode for group in rewards for episode in group_estimator(group)]
        batch_estimator = advantages.rebn if self._settings.name == "rebn" else advantages.reinforce
        return batch_estimator([episode for group in rewards for episode in group], self._settings.gamma)

    def _gae(self, episodes: list[Trajectory]) -> tuple[advantages.Advantages, list[list[float]]]:
        """Returns PPO's whitened advantages, and its value targets A_t + V_t."""
        samples = [sample for episode in episodes for sample in (*episode.samples, episode.final) if sample]
        all_values = (output.value for output in self._forward(samples))
        estimates, targets = [], []
        for episode in episodes:
            values = [next(all_values) for _ in episode.samples]
            final = next(all_values) if episode.final else 0.0
            estimates.append(
                advantages.gae(episode.rewards, values, final, self._settings.gamma, self._settings.gae_lambda)
            )
            targets.append([advantage + value for advantage, value in zip(estimates[-1], values, strict=True)])
        return advantages.standardised(estimates), targets
