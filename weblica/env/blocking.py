"""The blocking API: a thin wrapper whose event loop has its own thread, so it works in notebooks and any thread."""

import asyncio
import atexit
import os
import threading
from collections.abc import Callable, Coroutine, Mapping
from contextlib import AbstractContextManager
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from weblica.core.actions import Action
from weblica.core.observation import Observation
from weblica.core.step_info import StepInfo, Transition
from weblica.env.text.tasks import TextTaskEnv
from weblica.env.web.env import AsyncWebEnv

P = ParamSpec("P")
T = TypeVar("T")

TIDYING_S = 60

_starting = threading.Lock()
UNCLOSED: set[Any] = set()
"""The blocking environments to close when Python exits."""


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="weblica", daemon=True).start()
    return loop


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine on the loop's thread. After Ctrl-C it is cancelled, and tidies up before this raises."""
    over = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            over.set()

    with _starting:
        future = asyncio.run_coroutine_threadsafe(watched(), _loop())
    try:
        return future.result()
    finally:
        if future.cancel():
            over.wait(TIDYING_S)


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        return run_blocking(function(*arguments, **options))

    return call


class WebEnv(AbstractContextManager["WebEnv"]):
    """A web environment, made by `weblica.make`. Each method is that of `AsyncWebEnv`, and blocks."""

    def __init__(self, inner: AsyncWebEnv | TextTaskEnv) -> None:
        self._inner = inner
        self.task = inner.task
        UNCLOSED.add(self)

    def __exit__(self, *_: object) -> None:
        self.close()

    def reset(self, *, seed: int | None = None) -> tuple[Observation, StepInfo]:
        return run_blocking(self._inner.reset(seed=seed))

    def step(self, action: Action | Mapping[str, Any] | str) -> Transition:
        return run_blocking(self._inner.step(action))

    def fork(self) -> "WebEnv":
        return WebEnv(run_blocking(self._inner.fork()))

    def close(self) -> None:
        run_blocking(self._inner.close())
        UNCLOSED.discard(self)


@atexit.register
def _close_all() -> None:
    for env in list(UNCLOSED):
        env.close()


def _forget_parent() -> None:
    """A forked child has no loop thread, and the parent's environments are not its to close."""
    _loop.cache_clear()
    UNCLOSED.clear()


os.register_at_fork(after_in_child=_forget_parent)
