"""Advantage estimators: from the rewards of episodes to an advantage for each turn.

An episode is its list of rewards, one for each turn. A group is the episodes that began in one state.
"""

import random
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean, pstdev
from typing import TypeVar

T = TypeVar("T")
Rewards = Sequence[float]
Advantages = list[list[float]]
"""[episodes][turns]"""

_EPSILON = 1e-9


def returns(rewards: Rewards, gamma: float) -> list[float]:
    """Discounted returns: G_t = r_t + gamma G_t+1."""
    backwards = accumulate(reversed(rewards), lambda later, reward: reward + gamma * later, initial=0.0)
    return list(backwards)[:0:-1]


def reinforce(batch: Sequence[Rewards], gamma: float) -> Advantages:
    """REINFORCE, with no baseline: A_t = G_t."""
    return [returns(rewards, gamma) for rewards in batch]


def rebn(batch: Sequence[Rewards], gamma: float) -> Advantages:
    """Return batch normalisation: A_t = (G_t - mean) / std, over all turns of the batch."""
    return standardised(reinforce(batch, gamma))


def dr_grpo(group: Sequence[Rewards]) -> Advantages:
    """Dr. GRPO: A = R - mean(R), where R is an episode's total reward. All of its turns get the same."""
    mean = fmean(map(sum, group))
    return [[sum(rewards) - mean if is_mixed(group) else 0.0] * len(rewards) for rewards in group]


def grpo(group: Sequence[Rewards]) -> Advantages:
    """GRPO: A = (R - mean(R)) / std(R)."""
    return _scaled(dr_grpo(group), 1 / (pstdev(map(sum, group)) + _EPSILON))


def rloo(group: Sequence[Rewards]) -> Advantages:
    """REINFORCE leave-one-out: A = R - the mean R of the other episodes, which is (R - mean(R)) n / (n - 1)."""
    return _scaled(dr_grpo(group), len(group) / max(len(group) - 1, 1))


def gae(rewards: Rewards, values: Sequence[float], final: float, gamma: float, lam: float) -> list[float]:
    """Generalised advantage estimation: A_t = delta_t + gamma lam A_t+1, for delta_t = r_t + gamma V_t+1 - V_t.

    `final` is the value of the last observation, or 0 if the episode terminated.
    """
    steps = zip(rewards, values, [*values[1:], final], strict=True)
    deltas = [reward + gamma * next_value - value for reward, value, next_value in steps]
    return returns(deltas, gamma * lam)


def standardised(batch: Advantages) -> Advantages:
    """Whitening: (A - mean) / std, over all turns of the batch."""
    turns = [value for episode in batch for value in episode]
    mean, std = fmean(turns), pstdev(turns)
    return [[(value - mean) / (std + _EPSILON) if std > _EPSILON else 0.0 for value in episode] for episode in batch]


def is_mixed(group: Sequence[Rewards]) -> bool:
    """Whether the episodes' total rewards differ. If not, every group-relative advantage is 0."""
    totals = list(map(sum, group))
    return bool(totals) and max(totals) - min(totals) > _EPSILON


def recency_weights(count: int) -> list[float]:
    """WebGym's replay weights, oldest first: item i has (i + 1)^2, normalised to sum to 1."""
    total = sum(rank**2 for rank in range(1, count + 1))
    return [rank**2 / total for rank in range(1, count + 1)]


def sample_by_recency(items: Sequence[T], count: int, rng: random.Random) -> list[T]:
    """Weighted sampling without replacement, by exponential keys, with the recency weights."""
    keys = [rng.expovariate(weight) for weight in recency_weights(len(items))]
    return [items[index] for index in sorted(range(len(items)), key=keys.__getitem__)[:count]]


def _scaled(batch: Advantages, factor: float) -> Advantages:
    return [[value * factor for value in episode] for episode in batch]
