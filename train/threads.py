"""Torch's work, off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from weblica.env.runtime import cores

T = TypeVar("T")

_THREAD = ThreadPoolExecutor(1, "learner")
"""One for good, since the allocator keeps each new thread's freed activations to itself."""


async def on_learner_thread(work: Callable[[], T], beside_rollouts: bool, stop: threading.Event | None = None) -> T:
    """If it is cancelled, it sets `stop` and waits for the work, so that nothing changes weights or files afterwards."""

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
    """For this thread. Torch's threads spin while they wait for each other, which is ruinous on shared cores."""
    # On CUDA the number stays the same, since compiled layers are compiled again whenever it changes.
    half = half or torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
    torch.get_num_threads()  # or its first use would undo this
    torch.set_num_threads(max(cores() // 2, 1) if half else cores())
