"""The model's forward pass, run layer by layer with our own attention function.

The caller passes the positions and any KV cache, so the model holds no state, and no call can disturb another.
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface

from weblica.core.errors import WeblicaError
from weblica.train.models.vision import FeatureCache, VisionAdapter
from weblica.train.samples import Ids, Image, Prompt

ATTENTION_NAME = "weblica"
"""The name of `attend` as an `attn_implementation` of transformers."""

_FEW_QUERIES = 128
_LENGTH_MULTIPLE = 32
Token = int | tuple[Image, int]
"""A token id, or an image and an index into its features. So equal prefixes of tokens have equal activations."""
Layers = Sequence[Callable[..., Tensor]]


class BadSample(WeblicaError):
    """A prompt or a reply that cannot be trained on. It costs its episode, and not the run."""


class PositionedTokens(NamedTuple):
    """A sequence as the model takes it."""

    tokens: list[Token]
    positions: Tensor
    """Position ids, [axes, tokens]."""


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


class Network:
    """A transformers model, or peft's wrapper of one, as the learner and the local sampler both run it.

    The tokens in `banned_ids` have no probability.
    """

    def __init__(self, model: Any, vision: VisionAdapter | None, banned_ids: Sequence[int], cache_bytes: float) -> None:
        self.model = model
        self.vision = vision
        self.banned_ids = list(banned_ids)
        self._base_model = model.get_base_model() if hasattr(model, "peft_config") else model
        self.decoder = decoder_of(self._base_model)
        self._lm_head = self._base_model.get_output_embeddings()
        self.device: torch.device = self._lm_head.weight.device
        self.dtype: torch.dtype = self._lm_head.weight.dtype
        self.on_cuda = self.device.type == "cuda"
        self.feature_cache = FeatureCache(cache_bytes)
        self.layers: Layers = list(self.decoder.layers)
        self.checkpointing = False
        self._logit_bias = torch.zeros(len(self._lm_head.weight), device=self.device)
        self._logit_bias[self.banned_ids] = -torch.inf

    @property
    def trainable_parameters(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}

    def weights(self) -> dict[str, Tensor]:
        """A copy of the trainable parameters, on the CPU."""
        return {name: weight.detach().to("cpu", copy=True) for name, weight in self.trainable_parameters.items()}

    @torch.no_grad()
    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Copies them in place, so that a captured CUDA graph sees them."""
        for name, weight in self.trainable_parameters.items():
            weight.copy_(weights[name])

    @contextmanager
    def with_weights(self, weights: Mapping[str, Tensor]) -> Iterator[None]:
        """Swaps in other weights, such as the reference policy's, until the block ends."""
        own = self.weights()
        self.load_weights(weights)
        try:
            yield
        finally:
            self.load_weights(own)

    def save(self, folder: Path) -> None:
        """Saves an adapter as peft does, or the whole model as transformers does."""
        if self.model is self._base_model:
            self.model.save_pretrained(folder)
        else:  # without the flag, peft would ask the hub whether the vocabulary has grown
            self.model.save_pretrained(folder, save_embedding_layers=False)

    def inference_copy(self, device: torch.device, dtype: torch.dtype) -> "Network":
        """A copy with its own trainable weights. On one device, it shares frozen weights and image features."""
        memo = {}
        for weight in self.model.parameters():
            moved = weight.detach().to(device, dtype, copy=weight.requires_grad)
            memo[id(weight)] = torch.nn.Parameter(moved, weight.requires_grad)
        model = copy.deepcopy(self.model, memo).to(device)  # with no dtype, which would round the rotary frequencies
        network = Network(model, self.vision, self.banned_ids, self.feature_cache.tensors.maxsize)
        if device == self.device:
            network.feature_cache = self.feature_cache
        return network

    def compile_layers(self, dynamic: bool, backend: str = "inductor") -> Layers:
        """The layers under `torch.compile`. Each call applies the settings, since torch keeps them by thread."""
        settings = {
            "recompile_limit": 64,  # the learner, the prefill and each graph share the layers' code
            "error_on_nested_fx_trace": False,  # it is another thread that is tracing
        }
        layers = (torch.compile(layer.forward, dynamic=dynamic, backend=backend) for layer in self.decoder.layers)
        return [torch._dynamo.config.patch(settings)(layer) for layer in layers]

    def tokens_and_positions(self, prompt: Prompt, reply: Ids = ()) -> PositionedTokens:
        """The model's input for a prompt and a reply. Raises BadSample unless placeholders match image features."""
        ids = prompt.ids + reply
        if not self.vision:
            return PositionedTokens(list(ids), torch.arange(len(ids))[None])
        image_tokens = [(image, index) for image in prompt.images for index in range(image.num_tokens)]
        if (placeholders := ids.count(self.vision.image_token_id)) != len(image_tokens):
            raise BadSample(f"A sample has {placeholders} image placeholders for {len(image_tokens)} image features.")
        remaining = iter(image_tokens)
        tokens: list[Token] = [next(remaining) if token == self.vision.image_token_id else token for token in ids]
        return PositionedTokens(tokens, self.vision.positions(self._base_model.model, ids, prompt.images))

    def hidden_states(
        self, rows: Sequence[Sequence[Token]], positions: Tensor, mask: Tensor | None = None, **cache: Any
    ) -> Tensor:
        """The last hidden states of equally long rows, [rows, tokens, hidden]. Positions are [axes, rows, tokens]."""
        ids = torch.tensor([[token if isinstance(token, int) else -1 for token in row] for row in rows])
        embeddings = self.decoder.embed_tokens(ids.clamp(min=0).to(self.device))
        image_inputs = None
        if images := [token[0] for row in rows for token in row if not isinstance(token, int) and token[1] == 0]:
            features = [self.feature_cache.get(image.key, partial(self._image_features, image)) for image in images]
            offsets = (ids.flatten() < 0).nonzero()[:, 0]
            image_inputs = offsets.to(self.device), torch.cat(features, 1).to(embeddings.dtype)
        mask = None if mask is None else mask.to(self.device)
        return self.forward_layers(self.layers, embeddings, positions.to(self.device), mask, image_inputs, **cache)

    def forward_layers(
        self,
        layers: Layers,
        hidden: Tensor,
        positions: Tensor,
        mask: Tensor | None,
        image_inputs: tuple[Tensor, Tensor] | None = None,
        *,
        kv_cache: Sequence[tuple[Tensor, Tensor]] = (),
        cache_index: Tensor | Prefill | None = None,
    ) -> Tensor:
        """From embeddings to the last hidden states, both [rows, tokens, hidden]. Nothing here waits for the device.

        `image_inputs` are the image tokens' offsets in the flattened rows, and their features [levels, tokens, hidden].
        """
        position_embeddings = self.decoder.rotary_emb(hidden, positions if len(positions) > 1 else positions[0])
        # Every layer gets the same kind of input, never a view, since each kind would be compiled on its own.
        hidden.requires_grad_(torch.is_grad_enabled())
        for depth, layer in enumerate(layers):
            if image_inputs and depth < len(image_inputs[1]):
                hidden = hidden.clone()
                put = Tensor.index_add_ if depth else Tensor.index_copy_
                put(hidden.view(-1, hidden.shape[2]), 0, image_inputs[0], image_inputs[1][depth])
            call = partial(layer, position_embeddings=position_embeddings, attention_mask=mask)
            if kv_cache:
                hidden = call(hidden, kv_cache=kv_cache[depth], cache_index=cache_index)
            elif self.checkpointing and torch.is_grad_enabled():
                hidden = checkpoint(call, hidden, use_reentrant=False, preserve_rng_state=False)
            else:
                hidden = call(hidden)
        return cast(Tensor, self.decoder.norm(hidden))

    def logits(self, hidden: Tensor) -> Tensor:
        """[tokens, hidden] to [tokens, vocabulary], in fp32."""
        return cast(Tensor, self._lm_head(hidden)).float() + self._logit_bias

    def logits_among(self, hidden: Tensor, allowed: Sequence[Ids]) -> Tensor:
        """The logits of each row's allowed tokens only, in their order and padded with -inf: [tokens, most allowed]."""
        ids = list({token for tokens in allowed for token in tokens})
        columns = {token: column for column, token in enumerate(ids)}
        bias = None if self._lm_head.bias is None else self._lm_head.bias[ids]
        logits = torch.nn.functional.linear(hidden, self._lm_head.weight[ids], bias)
        width = max(map(len, allowed))
        padded = [[columns[token] for token in tokens] + [-1] * (width - len(tokens)) for tokens in allowed]
        index = torch.tensor(padded, device=self.device)
        return logits.float().gather(1, index.clamp(min=0)).masked_fill(index < 0, -torch.inf)

    @torch.no_grad()
    def _image_features(self, image: Image) -> Tensor:
        assert self.vision
        features = self.vision.features(self._base_model.model, image)
        if features.shape[1] != image.num_tokens:
            raise BadSample(f"A picture has {features.shape[1]} features for {image.num_tokens} placeholders.")
        return features


def decoder_of(model: Any) -> Any:
    """The stack of text layers inside a language or vision-language model."""
    inner = model.base_model
    return getattr(inner, "language_model", None) or getattr(inner, "text_model", None) or inner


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

    q, k and v are [rows, heads, tokens, head_dim]. Cached keys and values are [slots, kv heads, context, head_dim].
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
    """Writes each segment to the cache and attends. In order, since a segment's prefix may be an earlier one."""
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


AttentionInterface.register(ATTENTION_NAME, attend)
