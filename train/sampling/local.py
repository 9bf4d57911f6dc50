"""The sampler in this process. It batches the episodes' requests, and runs the engine on a thread of its own."""

import asyncio
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

import torch

from weblica.core.errors import WeblicaError
from weblica.train.config import SamplerSettings
from weblica.train.models.network import Network
from weblica.train.samples import Ids, Sample, Sampler, SampleRequest
from weblica.train.sampling.engine import Engine, PendingReply
from weblica.train.threads import use_cores

_Futures = dict[PendingReply, asyncio.Future[Sample]]

_CUDA_BURST = 8
_LINGER_S = {"cpu": 0.25, "cuda": 0.005}
"""A small batch waits while requests keep coming this fast. On a CPU, running it would waste the browsers' cores."""


class LocalSampler(Sampler):
    """Schedules requests onto an `Engine`. It takes the network over, so give it an `inference_copy` of a learner's."""

    def __init__(
        self, network: Network, eos_token_ids: Ids, settings: SamplerSettings, context: int, compiled: bool
    ) -> None:
        decode_layers = network.layers
        if compiled and network.on_cuda:
            network.layers, decode_layers = network.compile_layers(dynamic=True), network.compile_layers(dynamic=False)
        burst = _CUDA_BURST if network.on_cuda else 1
        self.engine = Engine(network, decode_layers, eos_token_ids, settings, context, burst)
        self._batch_size = settings.batch
        self._version = 0
        self._waiting: _Futures = {}
        self._running: _Futures = {}
        self._new_request = asyncio.Event()
        self._weights_lock = asyncio.Lock()
        self._updates_waiting = 0
        self._failure: Exception | None = None

    async def _open(self) -> None:
        self._thread = ThreadPoolExecutor(1, "sampler", use_cores, (True,))
        self._serving = asyncio.create_task(self._serve())
        if self.engine.network.on_cuda:  # now, while no learner is at work on the GPU
            await self._on_thread(self.engine.decoder.capture)

    async def _close(self) -> None:
        self._serving.cancel()
        await asyncio.wait([self._serving])
        self._running = {}
        await asyncio.to_thread(self._thread.shutdown)

    async def sample(self, request: SampleRequest) -> Sample:
        if self._failure:
            raise self._failure
        self.engine.network.tokens_and_positions(request.prompt)  # a bad prompt fails here, and not its whole batch
        future = asyncio.Future[Sample]()
        self._waiting[PendingReply(request, random.Random(request.seed))] = future
        self._new_request.set()
        return await future

    async def update_weights(self, network: Network, version: int) -> None:
        """Lets the replies that are under way end first, so that each comes from one version."""
        self._updates_waiting += 1
        try:
            async with self._weights_lock:
                await self._on_thread(lambda: self.engine.network.load_weights(network.trainable_parameters))
                self.engine.kv_cache.clear()
                self._version = version
        finally:
            self._updates_waiting -= 1

    async def _serve(self) -> None:
        """The scheduler's loop. It holds the lock on the weights while any reply is under way."""
        try:
            while True:
                while not self._waiting:
                    self._new_request.clear()
                    await self._new_request.wait()
                await self._linger(0)
                async with self._weights_lock:
                    while batch := self._schedule():
                        await self._on_thread(lambda: self.engine.step(batch))
                        self._deliver()
                        if not (unfinished := [pending for pending in batch if not pending.done]):
                            break
                        if not self._updates_waiting and all(pending.request.options for pending in unfinished):
                            await self._linger(len(unfinished))
        except Exception as error:  # noqa: BLE001 - every episode that waits must hear of it
            self._failure = error
            for future in (*self._running.values(), *self._waiting.values()):
                if not future.done():
                    future.set_exception(error)

    async def _linger(self, running: int) -> None:
        """Waits for more requests, until a third of a batch is there or they stop coming."""
        with suppress(TimeoutError):
            while 3 * (running + len(self._waiting)) < self._batch_size:
                self._new_request.clear()
                await asyncio.wait_for(self._new_request.wait(), _LINGER_S[self.engine.network.device.type])

    def _schedule(self) -> list[PendingReply]:
        """The next batch: the unfinished replies, topped up with waiting ones unless new weights are waiting."""
        self._running = {pending: future for pending, future in self._running.items() if not future.done()}
        free = 0 if self._updates_waiting else self._batch_size - len(self._running)
        self._running |= {pending: self._waiting.pop(pending) for pending in list(self._waiting)[:free]}
        return list(self._running)

    def _deliver(self) -> None:
        for pending, future in self._running.items():
            if pending.done and not future.done():
                reply, logprobs, allowed = tuple(pending.reply), tuple(pending.logprobs), tuple(pending.allowed)
                future.set_result(Sample(pending.request.prompt, reply, logprobs, self._version, allowed))

    async def _on_thread(self, work: Callable[[], None]) -> None:
        network = self.engine.network

        def on_device() -> None:
            with torch.no_grad(), torch.cuda.device(network.device) if network.on_cuda else nullcontext():
                work()

        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, on_device)
        except torch.OutOfMemoryError:
            raise WeblicaError("The sampler ran out of memory. Lower sampler.batch or agent.context.") from None
