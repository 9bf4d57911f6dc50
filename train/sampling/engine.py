"""Takes a batch of replies a little further each round. Replies join and leave between rounds."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from weblica.train.config import SamplerSettings
from weblica.train.models.network import Layers, Network
from weblica.train.samples import Ids, Prompt, SampleRequest, allowed_tokens
from weblica.train.sampling.kv_cache import KVCache

_NARROWEST = 1024


class DecodeState(NamedTuple):
    """Where a reply stands: its last token, which is not yet in the cache, and that token's place and position."""

    token: int
    at: int
    position: int
    temperature: float
    noise: list[float]
    """Its own numbers from 0 to 1, one for each token of a burst, so that it does not depend on its neighbours."""


def sample_tokens(
    logits: Tensor, temperature: Tensor, noise: Tensor, top_k: int = 0, top_p: float = 1
) -> tuple[Tensor, Tensor]:
    """A column of each row, and its log-probability before top-k and top-p. At temperature 0 it is the likeliest."""
    greedy = temperature == 0
    scores = (logits / torch.where(greedy, 1.0, temperature)[:, None]).log_softmax(-1)
    odds, order = scores.exp(), None
    if top_k or top_p < 1:
        odds, order = odds.topk(min(top_k or odds.shape[1], odds.shape[1]))
        odds = odds * (odds.cumsum(-1) - odds < top_p * odds.sum(-1, keepdim=True))
    edges = odds.cumsum(-1)
    drawn = torch.searchsorted(edges, (noise[:, None] * edges[:, -1:]).clamp(min=1e-30)).clamp(max=odds.shape[1] - 1)
    drawn = drawn if order is None else order.gather(1, drawn)
    impossible = scores.gather(1, drawn).isinf()  # a parallel sum may round its edges out of order
    drawn = torch.where(greedy[:, None] | impossible, scores.argmax(-1, keepdim=True), drawn)
    return drawn[:, 0], scores.gather(1, drawn)[:, 0]


class TokenDecoder:
    """The slots must be a burst longer than the context: idle ones write there, where nothing reads."""

    def __init__(
        self, network: Network, layers: Layers, kv_cache: KVCache, burst: int, axes: int, top_k: int, top_p: float
    ) -> None:
        self._network, self._layers, self._kv_cache, self._axes = network, layers, kv_cache, axes
        self._pick = partial(sample_tokens, top_k=top_k, top_p=top_p)
        count, _, self._length, _ = kv_cache.cache[0][0].shape
        self._idle = DecodeState(0, self._length - burst, 0, 1.0, [0.5] * burst)
        self._whole = torch.zeros(3, count, dtype=torch.long, device=network.device)
        self._real = torch.zeros(1 + burst, count, device=network.device)
        self._tokens = torch.zeros(burst, count, dtype=torch.long, device=network.device)
        self._logprobs = torch.zeros(burst, count, device=network.device)
        self._done = torch.zeros(1, dtype=torch.long, device=network.device)
        self._graphs: dict[int, Callable[[], None]] = {}

    def capture(self) -> None:
        """One graph for each width of the cache that is read, from the widest by halves."""
        pool, width = torch.cuda.graph_pool_handle(), self._length
        while not self._graphs or width >= _NARROWEST:
            step = partial(self._step, len(self._kv_cache.tokens), width)
            self._set({})
            step()  # to compile and warm up
            self._set({})
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), pool=pool, capture_error_mode="thread_local"):
                step()
            self._graphs[width], width = graph.replay, width // 2

    def burst(self, cursors: Mapping[int, DecodeState]) -> dict[int, tuple[list[int], list[float]]]:
        """The next tokens and their log-probabilities, by slot. They go on past the end of a reply."""
        self._set(cursors)
        width = max(cursor.at for cursor in cursors.values()) + len(self._tokens)
        wide_enough = [captured for captured in self._graphs if captured >= width]
        step = self._graphs[min(wide_enough)] if wide_enough else partial(self._step, max(cursors) + 1, width)
        for _ in range(len(self._tokens)):
            step()
        tokens, logprobs = self._tokens.T.tolist(), self._logprobs.T.tolist()
        return {slot: (tokens[slot], logprobs[slot]) for slot in cursors}

    def _set(self, cursors: Mapping[int, DecodeState]) -> None:
        rows = [cursors.get(slot, self._idle) for slot in range(len(self._kv_cache.tokens))]
        self._whole.copy_(torch.tensor([row[:3] for row in rows]).T)
        self._real.copy_(torch.tensor([[row.temperature, *row.noise] for row in rows]).T)
        self._done.zero_()

    def _step(self, rows: int, width: int) -> None:
        """It reads and writes only tensors that stay in place, and never waits for the device."""
        network, (token, at, position) = self._network, self._whole[:, :rows]
        mask = (torch.arange(width, device=network.device) <= at[:, None])[:, None, None]
        embedded, positions = network.decoder.embed_tokens(token[:, None]), position[:, None].expand(self._axes, -1, -1)
        hidden = network.forward_layers(
            self._layers, embedded, positions, mask, kv_cache=self._kv_cache.cache, cache_position=at
        )
        noise = self._real[1:, :rows].index_select(0, self._done)[0]
        drawn, logprob = self._pick(network.logits(hidden[:, 0]), self._real[0, :rows], noise)
        self._tokens[:, :rows].index_copy_(0, self._done, drawn[None])
        self._logprobs[:, :rows].index_copy_(0, self._done, logprob[None])
        token.copy_(drawn)
        for counter in (at, position, self._done):
            counter.add_(1)


@dataclass(eq=False)
class PendingReply:
    request: SampleRequest
    rng: random.Random
    reply: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    allowed: list[Ids] = field(default_factory=list)
    done: bool = False
    slot: int | None = None
    """That of a reply which is being written freely."""
    position: int = 0
    """That of its first token."""


class Engine:
    """`burst` is how many tokens are written between two looks at the device. `layers` are those that write them."""

    def __init__(
        self, network: Network, layers: Layers, eos_token_ids: Ids, settings: SamplerSettings, context: int, burst: int
    ) -> None:
        self.network, self._eos_token_ids, self._settings, self._burst = network, eos_token_ids, settings, burst
        self.kv_cache = KVCache(network, settings.batch, context + burst)
        axes = len(network.tokens_and_positions(Prompt((0,))).positions)
        self.decoder = TokenDecoder(network, layers, self.kv_cache, burst, axes, settings.top_k, settings.top_p)

    @torch.no_grad()
    def step(self, pending_replies: Sequence[PendingReply]) -> None:
        """There are no more of them than slots."""
        busy = [pending.slot for pending in pending_replies if pending.slot is not None]
        if choosing := [pending for pending in pending_replies if pending.request.options and _to_next_fork(pending)]:
            self._choose(choosing, busy)
        if new := [pending for pending in pending_replies if not pending.request.options and pending.slot is None]:
            self._begin(new, busy)
        if writing := {
            pending.slot: pending for pending in pending_replies if pending.slot is not None and not pending.done
        }:
            self._write(writing)

    def _choose(self, pending_replies: list[PendingReply], busy: list[int]) -> None:
        sequences = [
            self.network.tokens_and_positions(pending.request.prompt, tuple(pending.reply))
            for pending in pending_replies
        ]
        allowed = [allowed_tokens(pending.request.options, tuple(pending.reply)) for pending in pending_replies]
        _, hidden = self.kv_cache.prefill(sequences, busy, own=False)
        picked = _picked(pending_replies, self.network.logits_among(hidden, allowed))
        for pending, tokens, (column, logprob) in zip(pending_replies, allowed, picked, strict=True):
            _add_choice(pending, tokens, column, logprob)
            _to_next_fork(pending)

    def _begin(self, pending_replies: list[PendingReply], busy: list[int]) -> None:
        sequences = [self.network.tokens_and_positions(pending.request.prompt) for pending in pending_replies]
        slots, hidden = self.kv_cache.prefill(sequences, busy, own=True)
        picked = _picked(pending_replies, self.network.logits(hidden), self._settings.top_k, self._settings.top_p)
        for pending, slot, sequence, (token, logprob) in zip(pending_replies, slots, sequences, picked, strict=True):
            pending.slot, pending.position = slot, int(sequence.positions.max()) + 1
            self._add(pending, token, logprob)

    def _write(self, pending_replies: dict[int, PendingReply]) -> None:
        def cursor(pending: PendingReply) -> DecodeState:
            written, noise = len(pending.reply) - 1, [pending.rng.random() for _ in range(self._burst)]
            at = len(pending.request.prompt.ids) + written
            return DecodeState(pending.reply[-1], at, pending.position + written, pending.request.temperature, noise)

        for slot, drawn in self.decoder.burst(
            {slot: cursor(pending) for slot, pending in pending_replies.items()}
        ).items():
            for token, logprob in zip(*drawn, strict=True):
                if not (pending := pending_replies[slot]).done:
                    self.kv_cache.tokens[slot].append(pending.reply[-1])
                    self._add(pending, token, logprob)

    def _add(self, pending: PendingReply, token: int, logprob: float) -> None:
        pending.reply.append(token)
        pending.logprobs.append(logprob)
        pending.done = token in self._eos_token_ids or len(pending.reply) >= pending.request.max_tokens


def _to_next_fork(pending: PendingReply) -> bool:
    """Adds the tokens that leave no choice, for which the model is not asked. False if the reply is then complete."""
    while len(tokens := allowed_tokens(pending.request.options, tuple(pending.reply))) == 1:
        _add_choice(pending, tokens, 0, 0.0)
    pending.done = not tokens
    return bool(tokens)


def _add_choice(pending: PendingReply, tokens: Ids, column: int, logprob: float) -> None:
    pending.reply.append(tokens[column])
    pending.logprobs.append(logprob)
    pending.allowed.append(tokens)


def _picked(
    pending_replies: list[PendingReply], logits: Tensor, top_k: int = 0, top_p: float = 1
) -> list[tuple[int, float]]:
    temperature, noise = logits.new_tensor(
        [[pending.request.temperature, pending.rng.random()] for pending in pending_replies]
    ).T
    columns, logprobs = sample_tokens(logits, temperature, noise, top_k, top_p)
    return list(zip(columns.tolist(), logprobs.tolist(), strict=True))
