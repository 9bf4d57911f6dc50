"""The attention function that replaces a model's own. The caller passes any KV cache, so the model holds no state."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface

NAME = "weblica"
"""Its name as an `attn_implementation` of transformers."""

_FEW_QUERIES = 128
_LENGTH_MULTIPLE = 32


class Segment(NamedTuple):
    """One sequence of a prefill: `count` new tokens for `slot`, after a prefix of `start` that slot `source` holds."""

    slot: int
    source: int
    start: int
    count: int  # type: ignore[assignment]


@dataclass
class Prefill:
    """The segments of one packed row. The compiler does not look inside, so their sizes cause no recompiling."""

    segments: list[Segment]


def padded_length(length: int) -> int:
    """Rounds a length up, so that there are few different ones: cuDNN plans its attention anew for each."""
    return length + -length % _LENGTH_MULTIPLE


def attend(
    module: torch.nn.Module,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    *,
    scaling: float | None = None,
    kv_cache: tuple[Tensor, Tensor] | None = None,
    cache_index: Tensor | Prefill | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Attention for training (no cache), for a prefill, or for decoding one token in each slot.

    q, k and v are [rows, heads, tokens, head_dim]. The cache's keys and values are [slots, kv heads, context, head_dim].
    In decoding, `cache_index` is [rows]: where each slot's new token goes. It cannot be called `cache_position`,
    which the layers of some releases of transformers keep for themselves.
    """
    if kv_cache is None:
        out = scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None, scale=scaling, enable_gqa=True)
        return out.transpose(1, 2), None
    if isinstance(cache_index, Prefill):
        return _prefill(q, k, v, *kv_cache, cache_index, scaling), None
    assert mask is not None
    keys, values = kv_cache
    rows = torch.arange(len(q), device=q.device)
    keys[rows, :, cache_index], values[rows, :, cache_index] = k[:, :, 0], v[:, :, 0]
    # Query heads that share a kv head go in as positions, so that the cache is never copied.
    grouped = q.reshape(*k.shape[:2], -1, q.shape[3])
    keys, values = keys[: len(q), :, : mask.shape[-1]], values[: len(q), :, : mask.shape[-1]]
    return scaled_dot_product_attention(grouped, keys, values, mask, scale=scaling), None


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _prefill(
    q: Tensor, k: Tensor, v: Tensor, keys: Tensor, values: Tensor, prefill: Prefill, scale: float | None
) -> Tensor:
    """Writes each segment to the cache and attends. It goes in order, since a segment's prefix may be an earlier one."""
    outputs = []
    sizes = [segment.count for segment in prefill.segments]
    parts = zip(prefill.segments, *(torch.split(whole, sizes, -2) for whole in (q, k[0], v[0])), strict=True)
    for (slot, source, start, count), queries, new_keys, new_values in parts:
        end = start + count
        if source != slot:
            keys[slot, :, :start], values[slot, :, :start] = keys[source, :, :start], values[source, :, :start]
        keys[slot, :, start:end], values[slot, :, start:end] = new_keys, new_values
        if count <= _FEW_QUERIES and not q.is_cuda:
            cached = keys[None, slot, :, :end], values[None, slot, :, :end]
            mask = torch.ones(count, end, dtype=torch.bool, device=q.device).tril(start) if count > 1 else None
            outputs.append(scaled_dot_product_attention(queries, *cached, mask, scale=scale, enable_gqa=True))
        else:  # queries that are padded over the cached prefix suit the plain causal kernel, which is the fastest
            width = min(padded_length(end), keys.shape[2])
            cached = keys[None, slot, :, :width], values[None, slot, :, :width]
            padded = pad(queries, (0, 0, start, width - end))
            out = scaled_dot_product_attention(padded, *cached, is_causal=True, scale=scale, enable_gqa=True)
            outputs.append(out[:, :, start:end])
    return torch.cat(outputs, 2).transpose(1, 2)


AttentionInterface.register(NAME, attend)
