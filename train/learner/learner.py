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

Measures = dict[str, float]

_VALUE_STEP = 0.05
"""The most that an optimiser step moves the critic's values. At a policy's learning rate it would learn nothing."""


class Learner:
    def __init__(self, network: Network, settings: Settings) -> None:
        self.network, self._settings = network, settings
        self.gradients = Gradients(network, settings)
        self.crew = DataParallel(self.gradients)
        self.begin()

    def begin(self) -> None:
        """A new optimiser, and the present policy as the one to stay near."""
        self._steps, critic = 0, self.gradients.critic
        groups: list[dict[str, Any]] = [
            {"params": list(self.network.trained.values()), "weight_decay": self._settings.learner.weight_decay},
            {"params": list(critic.parameters()), "lr": _VALUE_STEP / (critic.in_features**0.5 + 1)},
        ]
        self._optimiser = torch.optim.AdamW(groups, lr=0, weight_decay=0, fused=True)
        self._reference = self.network.weights() if self._settings.algorithm.kl else None

    def read(self, samples: Sequence[Sample]) -> list[ForwardOutput]:
        return self.crew.read(samples)

    def update(
        self, lessons: Sequence[TrainingExample], scale: float, step: int, stop: threading.Event | None = None
    ) -> Measures:
        """`scale` multiplies the loss of the whole batch. With `stop` set, it ends after the next optimiser step."""
        settings, samples = self._settings.learner, [lesson.sample for lesson in lessons]
        if not lessons:
            return {}
        size = settings.mini_batch or len(lessons)
        if not lessons[0].imitate and (settings.epochs > 1 or size < len(lessons)):
            lessons = [
                replace(one, proximal=read.logprobs) for one, read in zip(lessons, self.read(samples), strict=True)
            ]
        if self._reference:
            with self.network.holding(self._reference):
                readings = self.read(samples)
            lessons = [replace(one, reference=read.logprobs) for one, read in zip(lessons, readings, strict=True)]
        sums, chance, parts = Counter[str](), random.Random(f"{self._settings.seed} {step}"), -(-len(lessons) // size)
        for _ in range(settings.epochs):
            order = chance.sample(lessons, len(lessons)) if parts > 1 else lessons
            for part in range(parts):
                rate = self._rate(step)
                sums.update(self.step(order[part::parts], scale * parts, rate))
                if stop and stop.is_set():
                    return {}
        return averaged(sums) | {"learning_rate": rate}

    def step(self, lessons: Sequence[TrainingExample], scale: float, rate: float) -> Counter[str]:
        self._optimiser.zero_grad()
        sums = self.crew.accumulate(lessons, scale)
        norm = float(torch.nn.utils.clip_grad_norm_(self.gradients.parameters, self._settings.learner.gradient_clip))
        if not math.isfinite(norm):
            raise WeblicaError("The gradient is not finite, so it was not applied. Lower learner.learning_rate.")
        self._optimiser.param_groups[0]["lr"] = rate
        self._optimiser.step()
        self._steps += 1
        sums.update({"gradient_norm": norm, "steps": 1, "turns": len(lessons)})
        return sums

    def state(self) -> dict[str, Any]:
        """All but the network's weights."""
        critic, optimiser = self.gradients.critic.state_dict(), self._optimiser.state_dict()
        return {"critic": critic, "optimiser": optimiser, "steps": self._steps, "reference": self._reference}

    def restore(self, weights: dict[str, Tensor], state: dict[str, Any]) -> None:
        self.network.load(weights)
        self.gradients.critic.load_state_dict(state["critic"])
        self._optimiser.load_state_dict(state["optimiser"])
        self._steps, self._reference = state["steps"], state["reference"]

    def _rate(self, step: int) -> float:
        settings = self._settings.learner
        rising = min((self._steps + 1) / (settings.warmup + 1), 1)
        falling = (1 + math.cos(math.pi * step / self._settings.steps)) / 2 if settings.schedule == "cosine" else 1
        return settings.learning_rate * rising * falling


def averaged(sums: Counter[str]) -> Measures:
    """`surprise` is the mean of -log pi, which for fresh samples estimates the entropy."""
    over = dict.fromkeys(("surprise", "gap", "clipped", "kl"), "tokens")
    over |= {"value_error": "turns", "loss": "steps", "gradient_norm": "steps"}
    means = {name: sums[name] / max(sums[count], 1) for name, count in over.items() if name in sums}
    return means | {"turns": sums["turns"], "tokens_computed": sums["computed"]}
