"""A model's decoder, run layer by layer with explicit positions, so that no call can disturb another."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.utils.checkpoint import checkpoint

from weblica.core.errors import WeblicaError
from weblica.train.models.attention import Prefill
from weblica.train.models.vision import FeatureCache, VisionAdapter
from weblica.train.samples import Ids, Image, Prompt

Token = int | tuple[Image, int]
"""An id, or a place in a picture. Sequences that begin with equal tokens begin with equal activations."""
Layers = Sequence[Callable[..., Tensor]]


class BadSample(WeblicaError):
    pass


class PositionedTokens(NamedTuple):
    tokens: list[Token]
    positions: Tensor
    """[axes, tokens]"""


class Network:
    """`model` is a transformers model, or peft's wrapper of one. Its `banned` tokens have no probability."""

    def __init__(self, model: Any, vision: VisionAdapter | None, banned_ids: Sequence[int], cache_bytes: int) -> None:
        self.model, self.vision, self.banned_ids = model, vision, list(banned_ids)
        self._plain = model.get_base_model() if hasattr(model, "peft_config") else model
        self.decoder, self._head = decoder_of(self._plain), self._plain.get_output_embeddings()
        self.device: torch.device = self._head.weight.device
        self.dtype: torch.dtype = self._head.weight.dtype
        self.features = FeatureCache(cache_bytes)
        self.layers: Layers = list(self.decoder.layers)
        self.checkpointing = False
        self._bias = torch.zeros(len(self._head.weight), device=self.device)
        self._bias[self.banned_ids] = -torch.inf

    @property
    def trainable_parameters(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}

    def weights(self) -> dict[str, Tensor]:
        return {name: weight.detach().to("cpu", copy=True) for name, weight in self.trainable_parameters.items()}

    @torch.no_grad()
    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        """In place, so that a captured graph sees them."""
        for name, weight in self.trainable_parameters.items():
            weight.copy_(weights[name])

    @contextmanager
    def with_weights(self, weights: Mapping[str, Tensor]) -> Iterator[None]:
        own = self.weights()
        self.load_weights(weights)
        try:
            yield
        finally:
            self.load_weights(own)

    def save(self, folder: Path) -> None:
        """An adapter as peft saves it, or the whole model as transformers does."""
        if self.model is self._plain:
            self.model.save_pretrained(folder)
        else:  # or peft would ask the hub whether the vocabulary has grown
            self.model.save_pretrained(folder, save_embedding_layers=False)

    def inference_copy(self, device: torch.device, dtype: torch.dtype) -> "Network":
        """With trained weights of its own. On one device, the frozen ones and the image features are shared."""
        shared = {}
        for weight in self.model.parameters():
            moved = weight.detach().to(device, dtype, copy=weight.requires_grad)
            shared[id(weight)] = torch.nn.Parameter(moved, weight.requires_grad)
        model = copy.deepcopy(self.model, shared).to(device)  # with no dtype, which would round the rotary frequencies
        sampler_network = Network(model, self.vision, self.banned_ids, self.features.max_bytes)
        sampler_network.features = self.features if device == self.device else sampler_network.features
        return sampler_network

    def compile_layers(self, dynamic: bool, backend: str = "inductor") -> Layers:
        """The settings go with each call, since torch keeps them by thread."""
        settings = {
            "recompile_limit": 64,  # the learner, the prefill and each graph share the layers' code
            "error_on_nested_fx_trace": False,  # it is another thread that is tracing
        }
        layers = (torch.compile(layer.forward, dynamic=dynamic, backend=backend) for layer in self.decoder.layers)
        return [torch._dynamo.config.patch(settings)(layer) for layer in layers]

    def tokens_and_positions(self, prompt: Prompt, reply: Ids = ()) -> PositionedTokens:
        """Raises BadSample unless the placeholders are just as many as the pictures have features."""
        ids = prompt.ids + reply
        if not self.vision:
            return PositionedTokens(list(ids), torch.arange(len(ids))[None])
        places = [(image, place) for image in prompt.images for place in range(image.num_tokens)]
        if (found := ids.count(self.vision.image_token_id)) != len(places):
            raise BadSample(f"A sample has {found} image placeholders for {len(places)} image features.")
        filling = iter(places)
        tokens: list[Token] = [next(filling) if token == self.vision.image_token_id else token for token in ids]
        return PositionedTokens(tokens, self.vision.positions(self._plain.model, ids, prompt.images))

    def hidden_states(
        self, rows: Sequence[Sequence[Token]], positions: Tensor, mask: Tensor | None = None, **cache: Any
    ) -> Tensor:
        """The last hidden states of rows of equal length, [rows, tokens, hidden]. Positions are [axes, rows, tokens]."""
        ids = torch.tensor([[token if isinstance(token, int) else -1 for token in row] for row in rows])
        images = [token[0] for row in rows for token in row if not isinstance(token, int) and not token[1]]
        hidden, seen = self.decoder.embed_tokens(ids.clamp(min=0).to(self.device)), None
        if images:
            features = torch.cat([self.features.get(one.key, partial(self._see, one)) for one in images], 1)
            seen = (ids.flatten() < 0).nonzero()[:, 0].to(self.device), features.to(hidden.dtype)
        mask = None if mask is None else mask.to(self.device)
        return self.forward_layers(self.layers, hidden, positions.to(self.device), mask, seen=seen, **cache)

    def forward_layers(
        self,
        layers: Layers,
        hidden: Tensor,
        positions: Tensor,
        mask: Tensor | None,
        *,
        seen: tuple[Tensor, Tensor] | None = None,
        kv_cache: Sequence[tuple[Tensor, Tensor]] = (),
        cache_position: Tensor | Prefill | None = None,
    ) -> Tensor:
        """`seen` is where the image tokens are, and their features. Nothing here waits for the device."""
        position_embeddings = self.decoder.rotary_emb(hidden, positions if len(positions) > 1 else positions[0])
        # Every layer gets the same kind of input, never a view, since each kind would be compiled on its own.
        hidden.requires_grad_(torch.is_grad_enabled())
        for depth, layer in enumerate(layers):
            if seen and depth < len(seen[1]):
                hidden, put = hidden.clone(), Tensor.index_add_ if depth else Tensor.index_copy_
                put(hidden.view(-1, hidden.shape[2]), 0, seen[0], seen[1][depth])
            call = partial(layer, position_embeddings=position_embeddings, attention_mask=mask)
            if kv_cache:
                hidden = call(hidden, kv_cache=kv_cache[depth], cache_position=cache_position)
            elif self.checkpointing and torch.is_grad_enabled():
                hidden = checkpoint(call, hidden, use_reentrant=False, preserve_rng_state=False)
            else:
                hidden = call(hidden)
        normed: Tensor = self.decoder.norm(hidden)
        return normed

    def logits(self, hidden: Tensor) -> Tensor:
        """[places, vocabulary], in fp32."""
        scores: Tensor = self._head(hidden).float() + self._bias
        return scores

    def logits_among(self, hidden: Tensor, allowed: Sequence[Ids]) -> Tensor:
        """[places, the most allowed at any], in the order of `allowed`. The rest of the vocabulary costs nothing."""
        columns = {token: column for column, token in enumerate({token for tokens in allowed for token in tokens})}
        rows, width = list(columns), max(map(len, allowed))
        scores = linear(hidden, self._head.weight[rows], None if self._head.bias is None else self._head.bias[rows])
        places = [[columns[token] for token in tokens] + [-1] * (width - len(tokens)) for tokens in allowed]
        index = torch.tensor(places, device=self.device)
        return scores.float().gather(1, index.clamp(min=0)).masked_fill(index < 0, -torch.inf)

    @torch.no_grad()
    def _see(self, image: Image) -> Tensor:
        assert self.vision
        if (features := self.vision.features(self._plain.model, image)).shape[1] != image.num_tokens:
            raise BadSample(f"A picture has {features.shape[1]} features for {image.num_tokens} placeholders.")
        return features


def decoder_of(model: Any) -> Any:
    inner = model.base_model
    return getattr(inner, "language_model", None) or getattr(inner, "text_model", None) or inner
