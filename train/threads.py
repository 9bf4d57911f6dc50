"""Runs torch's work off the event loop, and shares the cores between it and the rollouts."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from weblica.env.runtime import cores

T = TypeVar("T")

_THREAD = ThreadPoolExecutor(1, "learner")
"""Always the same thread, since the allocator keeps each new thread's freed activations to itself."""


async def on_learner_thread(work: Callable[[], T], beside_rollouts: bool, stop: threading.Event | None = None) -> T:
    """Runs `work` on the learner's thread, with half of the cores if rollouts are running beside it.

    If cancelled, it sets `stop` and waits for the work, so that nothing changes weights or files afterwards.
    """

    def on_its_cores() -> T:
        use_cores(beside_rollouts)
        return work()

    future = asyncio.get_running_loop().run_in_executor(_THREAD, on_its_cores)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        if stop:
            stop.set()
        await asyncio.gather(future, return_exceptions=True)
        raise


def use_cores(half: bool) -> None:
    """Sets how many threads torch uses from this one. They spin while they wait, which is ruinous on shared cores."""
    # On CUDA the number stays the same, since compiled layers are compiled again whenever it changes.
    half = half or torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
    torch.get_num_threads()  # initialises this thread's count, or its first use would undo the next line
    torch.set_num_threads(max(cores() // 2, 1) if half else cores())
