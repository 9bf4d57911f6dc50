"""The attention that takes the place of a model's own. Its caller passes any cache, so the model holds no state."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface

NAME = "weblica"

_FEW_QUERIES = 128
_GRAIN = 32


class Segment(NamedTuple):
    """`count` new tokens in a slot of the cache, after `start` that it takes from the slot `source`."""

    slot: int
    source: int
    start: int
    count: int  # type: ignore[assignment]


@dataclass
class Prefill:
    """The segments of one packed row. The compiler does not look inside, so their sizes cause no recompiling."""

    segments: list[Segment]


def rounded(length: int) -> int:
    """cuDNN plans its attention anew for each length that it meets, so lengths are rounded up to few."""
    return length + -length % _GRAIN


def attend(
    module: torch.nn.Module,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    *,
    scaling: float | None = None,
    kv_cache: tuple[Tensor, Tensor] | None = None,
    cache_position: Tensor | Prefill | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """q, k and v are [rows, heads, tokens, size], and the two of `slots` are [slots, key heads, context, size]."""
    if kv_cache is None:
        if mask is None:
            out = scaled_dot_product_attention(q, k, v, is_causal=True, scale=scaling, enable_gqa=True)
        else:
            out = scaled_dot_product_attention(q, k, v, mask, scale=scaling, enable_gqa=True)
        return out.transpose(1, 2), None
    if isinstance(cache_position, Prefill):
        return _prefill(q, k, v, *kv_cache, cache_position, scaling), None
    assert mask is not None
    (keys, values), rows, width = kv_cache, torch.arange(len(q), device=q.device), mask.shape[-1]
    keys[rows, :, cache_position], values[rows, :, cache_position] = k[:, :, 0], v[:, :, 0]
    # Heads that share a key head go in as positions, so that the cache is never copied.
    grouped = q.reshape(*k.shape[:2], -1, q.shape[3])
    keys, values = keys[: len(q), :, :width], values[: len(q), :, :width]
    return scaled_dot_product_attention(grouped, keys, values, mask, scale=scaling), None


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _prefill(
    q: Tensor, k: Tensor, v: Tensor, keys: Tensor, values: Tensor, cache_position: Prefill, scale: float | None
) -> Tensor:
    """In order, so that a segment can take its beginning from one before it in the same pass."""
    outs, sizes = [], [segment.count for segment in cache_position.segments]
    parts = zip(cache_position.segments, *(torch.split(whole, sizes, -2) for whole in (q, k[0], v[0])), strict=True)
    for (slot, source, start, count), queries, new_keys, new_values in parts:
        end = start + count
        if source != slot:
            keys[slot, :, :start], values[slot, :, :start] = keys[source, :, :start], values[source, :, :start]
        keys[slot, :, start:end], values[slot, :, start:end] = new_keys, new_values
        if count <= _FEW_QUERIES and not q.is_cuda:
            seen = keys[None, slot, :, :end], values[None, slot, :, :end]
            mask = torch.ones(count, end, dtype=torch.bool, device=q.device).tril(start) if count > 1 else None
            outs.append(scaled_dot_product_attention(queries, *seen, mask, scale=scale, enable_gqa=True))
        else:  # padded over the cached beginning, they suit the plain causal kernel, which is the fastest
            width = min(rounded(end), keys.shape[2])
            seen = keys[None, slot, :, :width], values[None, slot, :, :width]
            padded = pad(queries, (0, 0, start, width - end))
            out = scaled_dot_product_attention(padded, *seen, is_causal=True, scale=scale, enable_gqa=True)
            outs.append(out[:, :, start:end])
    return torch.cat(outs, 2).transpose(1, 2)


AttentionInterface.register(NAME, attend)
