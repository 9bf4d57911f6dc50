"""From rewards to the weight of each turn. An episode is its list of rewards, and a group shares one start."""

import random
from collections.abc import Sequence
from statistics import fmean, pstdev
from typing import TypeVar

T = TypeVar("T")
Rewards = Sequence[float]
Advantages = list[list[float]]

_TINY = 1e-9


def returns(rewards: Rewards, gamma: float) -> list[float]:
    """G_t = r_t + gamma G_t+1"""
    found = [0.0]
    for reward in reversed(rewards):
        found.append(reward + gamma * found[-1])
    return found[:0:-1]


def reinforce(batch: Sequence[Rewards], gamma: float) -> Advantages:
    return [returns(rewards, gamma) for rewards in batch]


def rebn(batch: Sequence[Rewards], gamma: float) -> Advantages:
    """Return batch normalisation: (G_t - mean) / std, over all turns of the batch."""
    return standardised(reinforce(batch, gamma))


def dr_grpo(group: Sequence[Rewards]) -> Advantages:
    """R - mean, where R is an episode's total, for each of its turns."""
    mean = fmean(map(sum, group))
    return [[sum(rewards) - mean if is_mixed(group) else 0.0] * len(rewards) for rewards in group]


def grpo(group: Sequence[Rewards]) -> Advantages:
    """(R - mean) / std"""
    return _scaled(dr_grpo(group), 1 / (pstdev(map(sum, group)) + _TINY))


def rloo(group: Sequence[Rewards]) -> Advantages:
    """R - the mean of the others"""
    return _scaled(dr_grpo(group), len(group) / max(len(group) - 1, 1))


def gae(rewards: Rewards, values: Sequence[float], final: float, gamma: float, lam: float) -> list[float]:
    """A_t = delta_t + gamma lam A_t+1. `final` is the last observation's value, or 0 if the episode terminated."""
    following = [*values[1:], final]
    deltas = [reward + gamma * after - value for reward, value, after in zip(rewards, values, following, strict=True)]
    return returns(deltas, gamma * lam)


def standardised(batch: Advantages) -> Advantages:
    turns = [value for episode in batch for value in episode]
    mean, std = fmean(turns), pstdev(turns)
    return [[(value - mean) / (std + _TINY) if std > _TINY else 0.0 for value in episode] for episode in batch]


def is_mixed(group: Sequence[Rewards]) -> bool:
    totals = list(map(sum, group))
    return bool(totals) and max(totals) - min(totals) > _TINY


def recency_weights(count: int) -> list[float]:
    """WebGym's: (i + 1)^2 for step i, oldest first."""
    total = sum(place**2 for place in range(1, count + 1))
    return [place**2 / total for place in range(1, count + 1)]


def sample_by_recency(steps: Sequence[T], count: int, rng: random.Random) -> list[T]:
    """Drawn without replacement by their recency weights: the first to ring of clocks that have those rates."""
    rings = [rng.expovariate(weight) for weight in recency_weights(len(steps))]
    return [steps[place] for place in sorted(range(len(steps)), key=rings.__getitem__)[:count]]


def _scaled(batch: Advantages, factor: float) -> Advantages:
    return [[value * factor for value in episode] for episode in batch]
