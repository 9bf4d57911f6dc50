"""The sampler's cache: one slot for each sequence, which a new one reuses for as far as the two are equal."""

from collections.abc import Collection, Sequence
from itertools import accumulate

import torch
from torch import Tensor

from weblica.train.models.attention import Prefill, Segment
from weblica.train.models.network import Network, PositionedTokens, Token

PASS_TOKENS = 8192


class KVCache:
    def __init__(self, network: Network, count: int, length: int) -> None:
        config = network.decoder.config
        size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        empty = torch.empty(count, config.num_key_value_heads, length, size, device="meta", dtype=network.dtype)
        self.cache = [
            (torch.zeros_like(empty, device=network.device), torch.zeros_like(empty, device=network.device))
            for _ in network.layers
        ]
        self.tokens: dict[int, list[Token]] = {slot: [] for slot in range(count)}
        """The one used longest ago comes first."""
        self.tokens_prefilled = 0
        self._network = network

    def clear(self) -> None:
        self.tokens = {slot: [] for slot in sorted(self.tokens)}

    def prefill(
        self, sequences: Sequence[PositionedTokens], busy: Collection[int], own: bool
    ) -> tuple[list[int], Tensor]:
        """Their slots, and the hidden state of each one's last token. With `own`, no two end up in one slot."""
        taken, segments = set(busy), []
        for tokens, _ in sequences:
            segments.append(self._place(tokens, taken))
            taken |= {segments[-1].slot} if own else set()
        lasts, first, tokens_planned = [], 0, 0
        for end, segment in enumerate(segments, 1):
            if (tokens_planned := tokens_planned + segment.count) >= PASS_TOKENS or end == len(segments):
                lasts.append(self._read(sequences[first:end], segments[first:end]))
                first, tokens_planned = end, 0
        return [segment.slot for segment in segments], torch.cat(lasts)

    def _place(self, tokens: list[Token], taken: set[int]) -> Segment:
        shared, source = max((_common(tokens, held), slot) for slot, held in self.tokens.items())
        goes_on = shared and shared == len(self.tokens[source]) and source not in taken
        slot = source if goes_on else next(slot for slot in self.tokens if slot not in taken)
        del self.tokens[slot]
        self.tokens[slot] = list(tokens)
        start = min(shared, len(tokens) - 1)  # the last is read again, since only its keys and values were kept
        return Segment(slot, source, start, len(tokens) - start)

    def _read(self, sequences: Sequence[PositionedTokens], segments: list[Segment]) -> Tensor:
        new = list(zip(sequences, (segment.start for segment in segments), strict=True))
        tokens = [token for sequence, start in new for token in sequence.tokens[start:]]
        positions = torch.cat([sequence.positions[:, start:] for sequence, start in new], 1)
        self.tokens_prefilled += len(tokens)
        hidden = self._network.hidden_states(
            [tokens], positions[:, None], kv_cache=self.cache, cache_position=Prefill(segments)
        )
        return hidden[0, [end - 1 for end in accumulate(segment.count for segment in segments)]]


def _common(one: list[Token], other: list[Token]) -> int:
    """How long their equal beginning is."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low
