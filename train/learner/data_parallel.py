"""Shares the learner's passes among the processes of `accelerate launch`.

The first process runs everything else. The others keep nothing: each call brings them the weights and a share of the work.
"""

import os
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import broadcast, broadcast_object_list, gather_object, reduce

from weblica.train.algorithms.batch import ForwardOutput, TrainingExample
from weblica.train.config import Settings
from weblica.train.learner.gradients import Gradients
from weblica.train.samples import Sample

_LONGEST_WAIT = timedelta(days=1)
"""The others wait for the first through a step's rollouts and evaluation."""


def init_distributed() -> int:
    """Returns the number of processes. Under a launcher, it also gives each its card."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return 1
    size: int = PartialState(cpu=not torch.cuda.is_available(), timeout=_LONGEST_WAIT).num_processes
    return size


def broadcast_settings(settings: Settings | None) -> Settings:
    """The first process gives them, and every one gets them."""
    shared = broadcast_object_list([settings])[0] if init_distributed() > 1 else settings
    assert shared
    return shared


class DataParallel:
    def __init__(self, gradients: Gradients) -> None:
        self.gradients, self.size = gradients, init_distributed()
        self._in_step = True

    def forward(self, samples: Sequence[Sample]) -> list[ForwardOutput]:
        return [output for share in self._everywhere("forward", samples) for output in share]

    def accumulate(self, examples: Sequence[TrainingExample], scale: float) -> Counter[str]:
        sums = Counter[str]()
        for share in self._everywhere("accumulate", examples, scale):
            sums.update(share)
        return sums

    def run_worker(self) -> None:
        while call := broadcast_object_list([None])[0]:
            self._do_share(*call)
        torch.distributed.destroy_process_group()

    def shutdown(self) -> None:
        """After a call that failed, the others are not listening. The launcher ends them once this process has failed."""
        if self.size > 1 and self._in_step:
            broadcast_object_list([None])
            torch.distributed.destroy_process_group()

    def _everywhere(self, method: str, work: Sequence[object], *more: object) -> list[Any]:
        if self.size == 1:
            return [getattr(self.gradients, method)(work, *more)]
        if (device := self.gradients.network.device).type == "cuda":
            torch.cuda.set_device(device)  # it is set for each thread
        self._in_step = False
        broadcast_object_list([(method, work, more)])
        results = self._do_share(method, work, more)
        self._in_step = True
        return results

    def _do_share(self, method: str, work: Sequence[object], more: tuple[object, ...]) -> list[Any]:
        rank, parameters = PartialState().process_index, self.gradients.parameters
        for weight in parameters:
            broadcast(weight.data)
            weight.grad = None
        share = work[len(work) * rank // self.size : len(work) * (rank + 1) // self.size]
        result = getattr(self.gradients, method)(share, *more)
        if method == "accumulate":
            for weight in parameters:
                weight.grad = reduce(torch.zeros_like(weight) if weight.grad is None else weight.grad, "sum")
        results: list[Any] = gather_object([result])
        return results
