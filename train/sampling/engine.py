"""Takes a batch of replies a little further each round. Replies join and leave between rounds."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from weblica.train.config import SamplerSettings
from weblica.train.models.network import Layers, Network
from weblica.train.samples import Ids, Prompt, SampleRequest, next_tokens
from weblica.train.sampling.decode import Cursor, TokenDecoder, pick
from weblica.train.sampling.kv_cache import KVCache


@dataclass(eq=False)
class PendingReply:
    request: SampleRequest
    chance: random.Random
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
        self, network: Network, layers: Layers, ends: Ids, settings: SamplerSettings, context: int, burst: int
    ) -> None:
        self.network, self._ends, self._settings, self._burst = network, ends, settings, burst
        self.slots = KVCache(network, settings.batch, context + burst)
        axes = len(network.spell(Prompt((0,))).positions)
        self.decoder = TokenDecoder(network, layers, self.slots, burst, axes, settings.top_k, settings.top_p)

    @torch.no_grad()
    def advance(self, drafts: Sequence[PendingReply]) -> None:
        """There are no more of them than slots."""
        busy = [draft.slot for draft in drafts if draft.slot is not None]
        if choosing := [draft for draft in drafts if draft.request.options and _to_next_fork(draft)]:
            self._choose(choosing, busy)
        if new := [draft for draft in drafts if not draft.request.options and draft.slot is None]:
            self._begin(new, busy)
        if writing := {draft.slot: draft for draft in drafts if draft.slot is not None and not draft.done}:
            self._write(writing)

    def _choose(self, drafts: list[PendingReply], busy: list[int]) -> None:
        sequences = [self.network.spell(draft.request.prompt, tuple(draft.reply)) for draft in drafts]
        allowed = [next_tokens(draft.request.options, tuple(draft.reply)) for draft in drafts]
        _, hidden = self.slots.fill(sequences, busy, own=False)
        picked = _picked(drafts, self.network.logits_among(hidden, allowed))
        for draft, tokens, (column, logprob) in zip(drafts, allowed, picked, strict=True):
            _add_choice(draft, tokens, column, logprob)
            _to_next_fork(draft)

    def _begin(self, drafts: list[PendingReply], busy: list[int]) -> None:
        sequences = [self.network.spell(draft.request.prompt) for draft in drafts]
        slots, hidden = self.slots.fill(sequences, busy, own=True)
        picked = _picked(drafts, self.network.logits(hidden), self._settings.top_k, self._settings.top_p)
        for draft, slot, sequence, (token, logprob) in zip(drafts, slots, sequences, picked, strict=True):
            draft.slot, draft.position = slot, int(sequence.positions.max()) + 1
            self._add(draft, token, logprob)

    def _write(self, drafts: dict[int, PendingReply]) -> None:
        def cursor(draft: PendingReply) -> Cursor:
            written, noise = len(draft.reply) - 1, [draft.chance.random() for _ in range(self._burst)]
            at = len(draft.request.prompt.ids) + written
            return Cursor(draft.reply[-1], at, draft.position + written, draft.request.temperature, noise)

        for slot, drawn in self.decoder.burst({slot: cursor(draft) for slot, draft in drafts.items()}).items():
            for token, logprob in zip(*drawn, strict=True):
                if not (draft := drafts[slot]).done:
                    self.slots.held[slot].append(draft.reply[-1])
                    self._add(draft, token, logprob)

    def _add(self, draft: PendingReply, token: int, logprob: float) -> None:
        draft.reply.append(token)
        draft.logprobs.append(logprob)
        draft.done = token in self._ends or len(draft.reply) >= draft.request.max_tokens


def _to_next_fork(draft: PendingReply) -> bool:
    """Adds the tokens that leave no choice, for which the model is not asked. False if the reply is then complete."""
    while len(tokens := next_tokens(draft.request.options, tuple(draft.reply))) == 1:
        _add_choice(draft, tokens, 0, 0.0)
    draft.done = not tokens
    return bool(tokens)


def _add_choice(draft: PendingReply, tokens: Ids, column: int, logprob: float) -> None:
    draft.reply.append(tokens[column])
    draft.logprobs.append(logprob)
    draft.allowed.append(tokens)


def _picked(drafts: list[PendingReply], logits: Tensor, top_k: int = 0, top_p: float = 1) -> list[tuple[int, float]]:
    temperature, noise = logits.new_tensor([[draft.request.temperature, draft.chance.random()] for draft in drafts]).T
    columns, logprobs = pick(logits, temperature, noise, top_k, top_p)
    return list(zip(columns.tolist(), logprobs.tolist(), strict=True))
