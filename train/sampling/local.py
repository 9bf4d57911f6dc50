"""The sampler in this process: continuous batching with prefix caching, and on CUDA captured graphs.

`LocalSampler` schedules the episodes' requests, `Engine` takes each batch a step further, and `TokenDecoder` decodes.
"""

import asyncio
import random
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from weblica.core.errors import WeblicaError
from weblica.train.config import SamplerSettings
from weblica.train.models.network import Layers, Network
from weblica.train.samples import Ids, Prompt, Sample, Sampler, SampleRequest, allowed_tokens
from weblica.train.sampling.kv_cache import KVCache
from weblica.train.threads import use_cores

_CUDA_BURST = 8
_LINGER_S = {"cpu": 0.25, "cuda": 0.005}
"""A small batch waits while requests keep coming this fast. On a CPU, running it would waste the browsers' cores."""
_MIN_GRAPH_WIDTH = 1024


@dataclass(eq=False)
class PendingReply:
    """A request, and its reply so far."""

    request: SampleRequest
    rng: random.Random
    reply: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    allowed: list[Ids] = field(default_factory=list)
    done: bool = False
    slot: int | None = None
    """Its slot in the KV cache, once it is being decoded. A constrained reply holds none."""
    position: int = 0
    """The position id of its first token."""

    def add_choice(self, allowed: Ids, index: int, logprob: float) -> None:
        self.reply.append(allowed[index])
        self.logprobs.append(logprob)
        self.allowed.append(allowed)

    def jump_forward(self) -> None:
        """Adds the tokens that the options force, without asking the model, up to the next choice or the end."""
        while len(allowed := allowed_tokens(self.request.options, tuple(self.reply))) == 1:
            self.add_choice(allowed, 0, 0.0)
        self.done = not allowed


_Futures = dict[PendingReply, asyncio.Future[Sample]]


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


class Engine:
    """Takes a batch of replies further, one `step` at a time. Replies join and leave between steps.

    A step decodes `burst` tokens of each free-form reply before it waits for the device. `layers` are for decoding.
    """

    def __init__(
        self, network: Network, layers: Layers, eos_token_ids: Ids, settings: SamplerSettings, context: int, burst: int
    ) -> None:
        self.network = network
        self._eos_token_ids = eos_token_ids
        self.kv_cache = KVCache(network, settings.batch, context + burst)
        self.decoder = TokenDecoder(network, layers, self.kv_cache, settings, context, burst)

    @torch.no_grad()
    def step(self, batch: Sequence[PendingReply]) -> None:
        """Advances every reply. The batch must be no larger than the cache's number of slots."""
        busy = [pending.slot for pending in batch if pending.slot is not None]
        for pending in batch:
            if pending.request.options:
                pending.jump_forward()
        if constrained := [pending for pending in batch if pending.request.options and not pending.done]:
            self._choose(constrained, busy)
        if new := [pending for pending in batch if not pending.request.options and pending.slot is None]:
            self._prefill(new, busy)
        if decoding := {pending.slot: pending for pending in batch if pending.slot is not None and not pending.done}:
            self._decode(decoding)

    def _choose(self, batch: list[PendingReply], busy: list[int]) -> None:
        """Makes the next choice of each constrained reply. Its tokens so far are a prefill, most of it cached."""
        sequences = [self.network.tokens_and_positions(one.request.prompt, tuple(one.reply)) for one in batch]
        allowed = [allowed_tokens(one.request.options, tuple(one.reply)) for one in batch]
        _, hidden = self.kv_cache.prefill(sequences, busy, exclusive=False)
        sampled = _sample_for(batch, self.network.logits_among(hidden, allowed))
        for pending, tokens, (index, logprob) in zip(batch, allowed, sampled, strict=True):
            pending.add_choice(tokens, index, logprob)
            pending.jump_forward()

    def _prefill(self, batch: list[PendingReply], busy: list[int]) -> None:
        """Gives each new free-form reply a slot and its first token."""
        sequences = [self.network.tokens_and_positions(pending.request.prompt) for pending in batch]
        slots, hidden = self.kv_cache.prefill(sequences, busy, exclusive=True)
        settings = self.decoder.settings
        sampled = _sample_for(batch, self.network.logits(hidden), settings.top_k, settings.top_p)
        for pending, slot, sequence, (token, logprob) in zip(batch, slots, sequences, sampled, strict=True):
            pending.slot = slot
            pending.position = int(sequence.positions.max()) + 1
            self._add_token(pending, token, logprob)

    def _decode(self, by_slot: dict[int, PendingReply]) -> None:
        states = {
            slot: DecodeState(
                token=pending.reply[-1],
                cache_index=len(pending.request.prompt.ids) + len(pending.reply) - 1,
                position=pending.position + len(pending.reply) - 1,
                temperature=pending.request.temperature,
                noise=[pending.rng.random() for _ in range(self.decoder.burst)],
            )
            for slot, pending in by_slot.items()
        }
        for slot, (tokens, logprobs) in self.decoder.decode(states).items():
            for token, logprob in zip(tokens, logprobs, strict=True):
                if not by_slot[slot].done:
                    self.kv_cache.tokens[slot].append(by_slot[slot].reply[-1])
                    self._add_token(by_slot[slot], token, logprob)

    def _add_token(self, pending: PendingReply, token: int, logprob: float) -> None:
        pending.reply.append(token)
        pending.logprobs.append(logprob)
        pending.done = token in self._eos_token_ids or len(pending.reply) >= pending.request.max_tokens


class DecodeState(NamedTuple):
    """One slot's input to a burst of decoding."""

    token: int
    """The reply's last token, which is not yet in the cache."""
    cache_index: int
    position: int
    """The token's position id. After an image, M-RoPE's differs from the cache index."""
    temperature: float
    noise: list[float]
    """A uniform random number for each token. They are the reply's own, so it does not depend on its batch."""


@dataclass
class TokenDecoder:
    """Decodes `burst` tokens in all slots at once, in static buffers, so that a CUDA graph can replay each step.

    The slots must be a burst longer than the context: idle ones write there, where nothing reads.
    """

    network: Network
    layers: Layers
    kv_cache: KVCache
    settings: SamplerSettings
    context: int
    burst: int

    def __post_init__(self) -> None:
        zeros = partial(torch.zeros, device=self.network.device)
        self._axes = len(self.network.tokens_and_positions(Prompt((0,))).positions)
        self._int_inputs = zeros(3, self.settings.batch, dtype=torch.long)  # token, cache index, position
        self._float_inputs = zeros(1 + self.burst, self.settings.batch)  # temperature, then noise
        self._tokens = zeros(self.burst, self.settings.batch, dtype=torch.long)
        self._logprobs = zeros(self.burst, self.settings.batch)
        self._steps_done = zeros(1, dtype=torch.long)
        self._graphs: dict[int, Callable[[], None]] = {}

    def capture(self) -> None:
        """Captures a CUDA graph for each width of the cache that attention reads: the whole, a half, and so on."""
        pool = torch.cuda.graph_pool_handle()
        width = self.context + self.burst
        while not self._graphs or width >= _MIN_GRAPH_WIDTH:
            self._set_inputs({})
            self._step(self.settings.batch, width)  # to compile and warm up
            self._set_inputs({})
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, pool=pool, capture_error_mode="thread_local"):
                self._step(self.settings.batch, width)
            self._graphs[width] = graph.replay
            width //= 2

    def decode(self, states: Mapping[int, DecodeState]) -> dict[int, tuple[list[int], list[float]]]:
        """The next tokens and their log-probabilities, by slot. They go on past the end of a reply."""
        self._set_inputs(states)
        width = max(state.cache_index for state in states.values()) + self.burst
        wide_enough = [captured for captured in self._graphs if captured >= width]
        step = self._graphs[min(wide_enough)] if wide_enough else partial(self._step, max(states) + 1, width)
        for _ in range(self.burst):
            step()
        tokens, logprobs = self._tokens.T.tolist(), self._logprobs.T.tolist()
        return {slot: (tokens[slot], logprobs[slot]) for slot in states}

    def _set_inputs(self, states: Mapping[int, DecodeState]) -> None:
        idle = DecodeState(0, self.context, 0, 1.0, [0.5] * self.burst)
        rows = [states.get(slot, idle) for slot in range(self.settings.batch)]
        self._int_inputs.copy_(torch.tensor([[row.token, row.cache_index, row.position] for row in rows]).T)
        self._float_inputs.copy_(torch.tensor([[row.temperature, *row.noise] for row in rows]).T)
        self._steps_done.zero_()

    def _step(self, rows: int, width: int) -> None:
        """Decodes one token in the first `rows` slots. It touches only the buffers, and never waits for the device."""
        token, cache_index, position = self._int_inputs[:, :rows]
        hidden = self.network.forward_layers(
            self.layers,
            self.network.decoder.embed_tokens(token[:, None]),
            positions=position[:, None].expand(self._axes, -1, -1),
            mask=(torch.arange(width, device=self.network.device) <= cache_index[:, None])[:, None, None],
            kv_cache=self.kv_cache.layers,
            cache_index=cache_index,
        )
        sampled, logprob = sample_tokens(
            self.network.logits(hidden[:, 0]),
            temperature=self._float_inputs[0, :rows],
            noise=self._float_inputs[1:, :rows].index_select(0, self._steps_done)[0],
            top_k=self.settings.top_k,
            top_p=self.settings.top_p,
        )
        self._tokens[:, :rows].index_copy_(0, self._steps_done, sampled[None])
        self._logprobs[:, :rows].index_copy_(0, self._steps_done, logprob[None])
        token.copy_(sampled)
        for counter in (cache_index, position, self._steps_done):
            counter.add_(1)


def sample_tokens(
    logits: Tensor, temperature: Tensor, noise: Tensor, top_k: int = 0, top_p: float = 1
) -> tuple[Tensor, Tensor]:
    """Inverse-CDF sampling: a column of each row of `logits`, and its log-probability before top-k and top-p.

    `logits` is [rows, vocabulary], and the rest are [rows]. `noise` is uniform in [0, 1). Temperature 0 is greedy.
    """
    greedy = temperature == 0
    logprobs = (logits / torch.where(greedy, 1.0, temperature)[:, None]).log_softmax(-1)
    probs = logprobs.exp()
    order = None
    if top_k or top_p < 1:
        probs, order = probs.topk(min(top_k or probs.shape[1], probs.shape[1]))
        probs = probs * (probs.cumsum(-1) - probs < top_p * probs.sum(-1, keepdim=True))
    cdf = probs.cumsum(-1)
    index = torch.searchsorted(cdf, (noise[:, None] * cdf[:, -1:]).clamp(min=1e-30)).clamp(max=probs.shape[1] - 1)
    sampled = index if order is None else order.gather(1, index)
    impossible = logprobs.gather(1, sampled).isinf()  # a parallel cumsum may round the CDF out of order
    sampled = torch.where(greedy[:, None] | impossible, logprobs.argmax(-1, keepdim=True), sampled)
    return sampled[:, 0], logprobs.gather(1, sampled)[:, 0]


def _sample_for(batch: list[PendingReply], logits: Tensor, top_k: int = 0, top_p: float = 1) -> list[tuple[int, float]]:
    """`sample_tokens`, with each reply's own temperature and random generator."""
    temperature, noise = logits.new_tensor([[pending.request.temperature, pending.rng.random()] for pending in batch]).T
    columns, logprobs = sample_tokens(logits, temperature, noise, top_k, top_p)
    return list(zip(columns.tolist(), logprobs.tolist(), strict=True))
