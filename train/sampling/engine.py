"""Takes a batch of replies a little further each round. Replies join and leave between rounds."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from weblica.train.config import SamplerSettings
from weblica.train.models.network import Layers, Network
from weblica.train.samples import Ids, Prompt, SampleRequest, allowed_tokens
from weblica.train.sampling.decode import DecodeState, TokenDecoder, sample_tokens
from weblica.train.sampling.kv_cache import KVCache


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
