"""The optimiser's side of training: epochs, mini-batches, gradient clipping and the learning rate's schedule."""

import math
import random
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from weblica.core.errors import WeblicaError
from weblica.train.algorithms.batch import ForwardOutput, TrainingExample
from weblica.train.config import Settings
from weblica.train.learner.data_parallel import DataParallel
from weblica.train.learner.gradients import Gradients
from weblica.train.models.network import Network
from weblica.train.samples import Sample

Metrics = dict[str, float]

_VALUE_STEP = 0.05
"""The most that an optimiser step moves the critic's values. At a policy's learning rate it would learn nothing."""


class Learner:
    """Updates the network's trainable weights with AdamW, and holds the reference policy of the KL term."""

    def __init__(self, network: Network, settings: Settings) -> None:
        self.network = network
        self._settings = settings
        self.gradients = Gradients(network, settings)
        self.data_parallel = DataParallel(self.gradients)
        self.reset()

    def reset(self) -> None:
        """Starts a new optimiser, and makes the current weights the reference policy."""
        policy, value_head = self.network.trainable_parameters, self.gradients.value_head
        groups: list[dict[str, Any]] = [
            {"params": list(policy.values()), "weight_decay": self._settings.learner.weight_decay},
            {"params": list(value_head.parameters()), "lr": _VALUE_STEP / (value_head.in_features**0.5 + 1)},
        ]
        self._optimiser = torch.optim.AdamW(groups, lr=0, weight_decay=0, fused=True)
        self._optimiser_steps = 0
        self._reference = self.network.weights() if self._settings.algorithm.kl else None

    def forward(self, samples: Sequence[Sample]) -> list[ForwardOutput]:
        """Log-probabilities and values under the current weights, with no gradient."""
        return self.data_parallel.forward(samples)

    def update(
        self, examples: Sequence[TrainingExample], scale: float, step: int, stop: threading.Event | None = None
    ) -> Metrics:
        """Trains on one batch: for each epoch, an optimiser step on each mini-batch.

        `scale` multiplies the loss of the whole batch. Once `stop` is set, it ends after the next optimiser step.
        """
        if not examples:
            return {}
        settings = self._settings.learner
        mini_batches = math.ceil(len(examples) / (settings.mini_batch or len(examples)))
        if not examples[0].imitate and settings.epochs * mini_batches > 1:
            examples = [replace(example, proximal_logprobs=logp) for example, logp in self._with_logprobs(examples)]
        if self._reference:
            with self.network.with_weights(self._reference):
                examples = [replace(example, ref_logprobs=logp) for example, logp in self._with_logprobs(examples)]
        sums = Counter[str]()
        rng = random.Random(f"{self._settings.seed} {step}")
        for _ in range(settings.epochs):
            shuffled = rng.sample(examples, len(examples)) if mini_batches > 1 else examples
            for index in range(mini_batches):
                learning_rate = self._learning_rate(step)
                sums.update(self.step(shuffled[index::mini_batches], scale * mini_batches, learning_rate))
                if stop and stop.is_set():
                    return {}
        return mean_metrics(sums) | {"learning_rate": learning_rate}

    def step(self, examples: Sequence[TrainingExample], scale: float, learning_rate: float) -> Counter[str]:
        """Takes one optimiser step, and returns the summed metrics."""
        self._optimiser.zero_grad()
        sums = self.data_parallel.accumulate(examples, scale)
        norm = float(torch.nn.utils.clip_grad_norm_(self.gradients.parameters, self._settings.learner.gradient_clip))
        if not math.isfinite(norm):
            raise WeblicaError("The gradient is not finite, so it was not applied. Lower learner.learning_rate.")
        self._optimiser.param_groups[0]["lr"] = learning_rate
        self._optimiser.step()
        self._optimiser_steps += 1
        sums.update({"gradient_norm": norm, "steps": 1, "turns": len(examples)})
        return sums

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint stores of the learner, besides the network's weights."""
        return {
            "critic": self.gradients.value_head.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "steps": self._optimiser_steps,
            "reference": self._reference,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.gradients.value_head.load_state_dict(state["critic"])
        self._optimiser.load_state_dict(state["optimiser"])
        self._optimiser_steps = state["steps"]
        self._reference = state["reference"]

    def _with_logprobs(self, examples: Sequence[TrainingExample]) -> list[tuple[TrainingExample, list[float]]]:
        outputs = self.forward([example.sample for example in examples])
        return [(example, output.logprobs) for example, output in zip(examples, outputs, strict=True)]

    def _learning_rate(self, step: int) -> float:
        """Linear warm-up by optimiser step, times cosine decay by training step."""
        settings = self._settings.learner
        warmup = min((self._optimiser_steps + 1) / (settings.warmup + 1), 1)
        decay = (1 + math.cos(math.pi * step / self._settings.steps)) / 2 if settings.schedule == "cosine" else 1
        return settings.learning_rate * warmup * decay


def mean_metrics(sums: Counter[str]) -> Metrics:
    """Averages each summed metric over tokens, turns or optimiser steps. The names are those of metrics.jsonl.

    "surprise" is the mean of -log pi, which for fresh samples estimates the entropy. "gap" is the log-probability
    mismatch: the mean absolute difference between the sampler's and the learner's.
    """
    divisors = dict.fromkeys(("surprise", "gap", "clipped", "kl"), "tokens")
    divisors |= {"value_error": "turns", "loss": "steps", "gradient_norm": "steps"}
    means = {name: sums[name] / max(sums[divisor], 1) for name, divisor in divisors.items() if name in sums}
    return means | {"turns": sums["turns"], "tokens_computed": sums["computed"]}
