"""The local sampler's KV cache, with prefix caching."""

from collections.abc import Collection, Sequence
from itertools import accumulate

import torch
from torch import Tensor

from weblica.train.models.network import Network, PositionedTokens, Prefill, Segment, Token

PREFILL_TOKENS = 8192
"""A prefill pass takes no more sequences once it has this many new tokens."""


class KVCache:
    """A fixed number of slots, each for one sequence. A new sequence reuses the longest prefix that any slot holds."""

    def __init__(self, network: Network, slots: int, length: int) -> None:
        config = network.decoder.config
        head_dim = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        shape = slots, config.num_key_value_heads, length, head_dim
        self.layers = [
            (
                torch.zeros(shape, device=network.device, dtype=network.dtype),
                torch.zeros(shape, device=network.device, dtype=network.dtype),
            )
            for _ in network.layers
        ]
        """The keys and the values of each layer."""
        self.tokens: dict[int, list[Token]] = {slot: [] for slot in range(slots)}
        """What each slot holds. The least recently used comes first."""
        self.tokens_prefilled = 0
        self._network = network

    def clear(self) -> None:
        self.tokens = {slot: [] for slot in sorted(self.tokens)}

    def prefill(
        self, sequences: Sequence[PositionedTokens], busy: Collection[int], exclusive: bool
    ) -> tuple[list[int], Tensor]:
        """Puts the sequences into slots that are not busy. With `exclusive`, none overwrites or extends another.

        Returns their slots, and the hidden state of each one's last token, [sequences, hidden].
        """
        taken = set(busy)
        passes: list[list[tuple[PositionedTokens, Segment]]] = []
        for sequence in sequences:
            segment = self._allocate(sequence.tokens, taken)
            if exclusive:
                taken.add(segment.slot)
            if not passes or sum(other.count for _, other in passes[-1]) >= PREFILL_TOKENS:
                passes.append([])
            passes[-1].append((sequence, segment))
        return [segment.slot for batch in passes for _, segment in batch], torch.cat(list(map(self._forward, passes)))

    def _allocate(self, tokens: list[Token], taken: set[int]) -> Segment:
        """Chooses the slot whose tokens these continue, or else the least recently used."""
        shared, source = max((_common_prefix(tokens, cached), slot) for slot, cached in self.tokens.items())
        continues = shared and shared == len(self.tokens[source]) and source not in taken
        slot = source if continues else next(slot for slot in self.tokens if slot not in taken)
        del self.tokens[slot]
        self.tokens[slot] = list(tokens)
        start = min(shared, len(tokens) - 1)  # the last token is always computed, since no hidden state is cached
        return Segment(slot, source, start, len(tokens) - start)

    def _forward(self, batch: list[tuple[PositionedTokens, Segment]]) -> Tensor:
        """Computes the sequences' uncached tokens, packed into one row."""
        tokens = [token for sequence, segment in batch for token in sequence.tokens[segment.start :]]
        positions = torch.cat([sequence.positions[:, segment.start :] for sequence, segment in batch], 1)
        prefill = Prefill([segment for _, segment in batch])
        self.tokens_prefilled += len(tokens)
        hidden = self._network.hidden_states([tokens], positions[:, None], kv_cache=self.layers, cache_index=prefill)
        return hidden[0, [end - 1 for end in accumulate(segment.count for segment in prefill.segments)]]


def _common_prefix(one: list[Token], other: list[Token]) -> int:
    """The length of their common prefix, by bisection."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low
