"""The sampler in this process. It batches whatever the episodes ask, and computes on a thread of its own."""

import asyncio
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from typing import TypeVar

import torch

from weblica.core.errors import WeblicaError
from weblica.train.config import SamplerSettings
from weblica.train.models.network import Network
from weblica.train.samples import Ids, Sample, Sampler, SampleRequest
from weblica.train.sampling.engine import Engine, PendingReply
from weblica.train.threads import use_cores

T = TypeVar("T")

_CUDA_BURST = 8
_LINGER_S = {"cpu": 0.25, "cuda": 0.005}
"""A small batch waits while requests keep coming this fast. On a CPU, it would waste the browsers' cores."""


class LocalSampler(Sampler):
    """The network is its own: give it a twin of the learner's."""

    def __init__(
        self, network: Network, eos_token_ids: Ids, settings: SamplerSettings, context: int, compiled: bool
    ) -> None:
        self._on_cuda = network.device.type == "cuda"
        layers = network.layers
        if compiled and self._on_cuda:
            network.layers, layers = network.compile_layers(dynamic=True), network.compile_layers(dynamic=False)
        self.engine = Engine(network, layers, eos_token_ids, settings, context, _CUDA_BURST if self._on_cuda else 1)
        self._batch, self._version = settings.batch, 0
        self._waiting: dict[PendingReply, asyncio.Future[Sample]] = {}
        self._asked, self._no_replies = asyncio.Event(), asyncio.Lock()
        self._refreshing = 0
        self._failure: Exception | None = None

    async def _open(self) -> None:
        self._thread = ThreadPoolExecutor(1, "sampler", use_cores, (True,))
        self._serving = asyncio.create_task(self._serve())
        if self._on_cuda:  # now, while no learner is at work on the card
            await self._compute(self.engine.decoder.capture)

    async def _close(self) -> None:
        self._serving.cancel()
        await asyncio.wait([self._serving])
        await asyncio.to_thread(self._thread.shutdown)

    async def sample(self, request: SampleRequest) -> Sample:
        if self._failure:
            raise self._failure
        self.engine.network.tokens_and_positions(request.prompt)  # a bad one fails here, alone
        future = self._waiting[PendingReply(request, random.Random(request.seed))] = (
            asyncio.get_running_loop().create_future()
        )
        self._asked.set()
        return await future  # type: ignore[no-any-return]

    async def update_weights(self, network: Network, version: int) -> None:
        """Replies that are under way end first, so that each comes from one version."""
        self._refreshing += 1
        try:
            async with self._no_replies:
                await self._compute(lambda: self.engine.network.load_weights(network.trainable_parameters))
                self.engine.kv_cache.clear()
                self._version = version
        finally:
            self._refreshing -= 1

    async def _serve(self) -> None:
        running: dict[PendingReply, asyncio.Future[Sample]] = {}
        try:
            while True:
                while not self._waiting:
                    self._asked.clear()
                    await self._asked.wait()
                await self._linger(0)
                async with self._no_replies:
                    while running := self._topped_up(running):
                        await self._compute(lambda: self.engine.step(list(running)))
                        self._hand_out(running)
                        if not (unfinished := [pending for pending in running if not pending.done]):
                            break
                        if not self._refreshing and all(pending.request.options for pending in unfinished):
                            await self._linger(len(unfinished))
        except Exception as error:  # noqa: BLE001 - every episode that waits must hear of it
            self._failure = error
            for future in (*running.values(), *self._waiting.values()):
                if not future.done():
                    future.set_exception(self._failure)

    async def _linger(self, running: int) -> None:
        with suppress(TimeoutError):
            while 3 * (running + len(self._waiting)) < self._batch:
                self._asked.clear()
                await asyncio.wait_for(self._asked.wait(), _LINGER_S[self.engine.network.device.type])

    def _topped_up(
        self, running: dict[PendingReply, asyncio.Future[Sample]]
    ) -> dict[PendingReply, asyncio.Future[Sample]]:
        running = {pending: future for pending, future in running.items() if not future.done()}
        room = 0 if self._refreshing else self._batch - len(running)
        return running | {pending: self._waiting.pop(pending) for pending in list(self._waiting)[:room]}

    def _hand_out(self, running: dict[PendingReply, asyncio.Future[Sample]]) -> None:
        for pending, future in running.items():
            if pending.done and not future.done():
                reply, logprobs, allowed = tuple(pending.reply), tuple(pending.logprobs), tuple(pending.allowed)
                future.set_result(Sample(pending.request.prompt, reply, logprobs, self._version, allowed))

    async def _compute(self, work: Callable[[], T]) -> T:
        def on_device() -> T:
            with torch.no_grad(), torch.cuda.device(self.engine.network.device) if self._on_cuda else nullcontext():
                return work()

        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, on_device)
        except torch.OutOfMemoryError:
            raise WeblicaError("The sampler ran out of memory. Lower sampler.batch or agent.context.") from None
