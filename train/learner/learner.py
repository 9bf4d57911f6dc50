"""The optimiser's side of learning: an update is some passes over a batch of lessons."""

import math
import random
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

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
    def __init__(self, network: Network, settings: Settings) -> None:
        self.network, self._settings = network, settings
        self.gradients = Gradients(network, settings)
        self.data_parallel = DataParallel(self.gradients)
        self.begin()

    def begin(self) -> None:
        """A new optimiser, and the present policy as the one to stay near."""
        self._steps, value_head = 0, self.gradients.value_head
        groups: list[dict[str, Any]] = [
            {
                "params": list(self.network.trainable_parameters.values()),
                "weight_decay": self._settings.learner.weight_decay,
            },
            {"params": list(value_head.parameters()), "lr": _VALUE_STEP / (value_head.in_features**0.5 + 1)},
        ]
        self._optimiser = torch.optim.AdamW(groups, lr=0, weight_decay=0, fused=True)
        self._reference = self.network.weights() if self._settings.algorithm.kl else None

    def forward(self, samples: Sequence[Sample]) -> list[ForwardOutput]:
        return self.data_parallel.forward(samples)

    def update(
        self, examples: Sequence[TrainingExample], scale: float, step: int, stop: threading.Event | None = None
    ) -> Metrics:
        """`scale` multiplies the loss of the whole batch. With `stop` set, it ends after the next optimiser step."""
        settings, samples = self._settings.learner, [example.sample for example in examples]
        if not examples:
            return {}
        size = settings.mini_batch or len(examples)
        if not examples[0].imitate and (settings.epochs > 1 or size < len(examples)):
            examples = [
                replace(one, proximal_logprobs=read.logprobs)
                for one, read in zip(examples, self.forward(samples), strict=True)
            ]
        if self._reference:
            with self.network.with_weights(self._reference):
                outputs = self.forward(samples)
            examples = [replace(one, ref_logprobs=read.logprobs) for one, read in zip(examples, outputs, strict=True)]
        sums, rng, parts = Counter[str](), random.Random(f"{self._settings.seed} {step}"), -(-len(examples) // size)
        for _ in range(settings.epochs):
            order = rng.sample(examples, len(examples)) if parts > 1 else examples
            for part in range(parts):
                rate = self._rate(step)
                sums.update(self.step(order[part::parts], scale * parts, rate))
                if stop and stop.is_set():
                    return {}
        return mean_metrics(sums) | {"learning_rate": rate}

    def step(self, examples: Sequence[TrainingExample], scale: float, rate: float) -> Counter[str]:
        self._optimiser.zero_grad()
        sums = self.data_parallel.accumulate(examples, scale)
        norm = float(torch.nn.utils.clip_grad_norm_(self.gradients.parameters, self._settings.learner.gradient_clip))
        if not math.isfinite(norm):
            raise WeblicaError("The gradient is not finite, so it was not applied. Lower learner.learning_rate.")
        self._optimiser.param_groups[0]["lr"] = rate
        self._optimiser.step()
        self._steps += 1
        sums.update({"gradient_norm": norm, "steps": 1, "turns": len(examples)})
        return sums

    def state(self) -> dict[str, Any]:
        """All but the network's weights."""
        value_head, optimiser = self.gradients.value_head.state_dict(), self._optimiser.state_dict()
        return {"critic": value_head, "optimiser": optimiser, "steps": self._steps, "reference": self._reference}

    def restore(self, weights: dict[str, Tensor], state: dict[str, Any]) -> None:
        self.network.load_weights(weights)
        self.gradients.value_head.load_state_dict(state["critic"])
        self._optimiser.load_state_dict(state["optimiser"])
        self._steps, self._reference = state["steps"], state["reference"]

    def _rate(self, step: int) -> float:
        settings = self._settings.learner
        rising = min((self._steps + 1) / (settings.warmup + 1), 1)
        falling = (1 + math.cos(math.pi * step / self._settings.steps)) / 2 if settings.schedule == "cosine" else 1
        return settings.learning_rate * rising * falling


def mean_metrics(sums: Counter[str]) -> Metrics:
    """`surprise` is the mean of -log pi, which for fresh samples estimates the entropy."""
    over = dict.fromkeys(("surprise", "gap", "clipped", "kl"), "tokens")
    over |= {"value_error": "turns", "loss": "steps", "gradient_norm": "steps"}
    means = {name: sums[name] / max(sums[count], 1) for name, count in over.items() if name in sums}
    return means | {"turns": sums["turns"], "tokens_computed": sums["computed"]}
