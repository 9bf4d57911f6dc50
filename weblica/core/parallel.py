"""Works through many items, a few at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


async def each(items: Iterable[T], work: Callable[[T], Awaitable[object]], at_once: int) -> None:
    """Runs `work` on each item, drawing them lazily. The first error cancels the rest, and is then raised unwrapped."""
    waiting = iter(items)

    async def worker() -> None:
        for item in waiting:
            await work(item)

    workers = [asyncio.ensure_future(worker()) for _ in range(at_once)]
    try:
        await asyncio.gather(*workers)
    except Exception:
        for running in workers:
            running.cancel()
        raise
    finally:
        await asyncio.wait(workers)


async def to_its_end(work: Awaitable[object]) -> None:
    """Awaits work that tidies up. A cancellation, such as Ctrl-C, is raised only once that is done."""
    running = asyncio.ensure_future(work)
    try:
        await asyncio.shield(running)
    except asyncio.CancelledError:
        await running
        raise


async def off_the_loop(work: Callable[[], None]) -> None:
    """Runs blocking work in a thread."""
    try:
        done = asyncio.get_running_loop().run_in_executor(None, work)
    except RuntimeError:  # the interpreter is exiting, and starts no more threads
        return work()
    await done
