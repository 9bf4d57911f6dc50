"""Data parallelism: shards the learner's passes across the processes of `accelerate launch`.

Rank 0 runs everything else. The other ranks keep no state: each call brings them the weights and a shard of the work.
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

_TIMEOUT = timedelta(days=1)
"""The other ranks wait for rank 0 through a step's rollouts and evaluation."""


def init_distributed() -> int:
    """Returns the world size. Under a launcher, it also joins the process group and gives this process its GPU."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return 1
    return int(PartialState(cpu=not torch.cuda.is_available(), timeout=_TIMEOUT).num_processes)


def broadcast_settings(settings: Settings | None) -> Settings:
    """Returns rank 0's settings on every rank. The other ranks pass None."""
    shared = broadcast_object_list([settings])[0] if init_distributed() > 1 else settings
    assert shared
    return shared


class DataParallel:
    """`Gradients` on all ranks at once. Rank 0 calls `forward` and `accumulate`, while the others `run_worker`."""

    def __init__(self, gradients: Gradients) -> None:
        self.gradients = gradients
        self.size = init_distributed()
        self._in_sync = True

    def forward(self, samples: Sequence[Sample]) -> list[ForwardOutput]:
        return [output for shard in self._on_all_ranks("forward", samples) for output in shard]

    def accumulate(self, examples: Sequence[TrainingExample], scale: float) -> Counter[str]:
        sums = Counter[str]()
        for shard in self._on_all_ranks("accumulate", examples, scale):
            sums.update(shard)
        return sums

    def run_worker(self) -> None:
        """Serves rank 0's calls until it shuts down."""
        while call := broadcast_object_list([None])[0]:
            self._run_shard(*call)
        torch.distributed.destroy_process_group()

    def shutdown(self) -> None:
        """Ends the other ranks. After a failed call they are not listening, and the launcher ends them instead."""
        if self.size > 1 and self._in_sync:
            broadcast_object_list([None])
            torch.distributed.destroy_process_group()

    def _on_all_ranks(self, method: str, items: Sequence[object], *args: object) -> Any:
        """Calls a method of `Gradients` with a shard of the items on each rank, and returns the list of results."""
        if self.size == 1:
            return [getattr(self.gradients, method)(items, *args)]
        if self.gradients.network.on_cuda:
            torch.cuda.set_device(self.gradients.network.device)  # torch keeps it by thread
        self._in_sync = False
        broadcast_object_list([(method, items, args)])
        results = self._run_shard(method, items, args)
        self._in_sync = True
        return results

    def _run_shard(self, method: str, items: Sequence[object], args: tuple[object, ...]) -> Any:
        for parameter in self.gradients.parameters:
            broadcast(parameter.data)
            parameter.grad = None
        rank = PartialState().process_index
        shard = items[len(items) * rank // self.size : len(items) * (rank + 1) // self.size]
        result = getattr(self.gradients, method)(shard, *args)
        if method == "accumulate":
            for parameter in self.gradients.parameters:
                parameter.grad = reduce(
                    torch.zeros_like(parameter) if parameter.grad is None else parameter.grad, "sum"
                )
        return gather_object([result])
