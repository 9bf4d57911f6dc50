"""How each family of vision-language models takes an image. Sampler and learner share one preprocessing."""

import io
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import PIL.Image
import torch
from cachetools import LRUCache, cachedmethod
from torch import Tensor

from weblica.core.episode import screen_hash
from weblica.train.samples import Ids, Image


class VisionAdapter(ABC):
    """One family's image placeholders, position ids and vision tower."""

    def __init__(self, config: Any, processor: Any, tokenizer: Any) -> None:
        self.config = config
        self.processor = processor
        self.tokenizer = tokenizer
        self.image_token_id: int = config.image_token_id
        self._images: WeakValueDictionary[str, Image] = WeakValueDictionary()
        self._shapes: dict[tuple[int, int], tuple[int, tuple[int, ...]]] = {}

    def image(self, png: bytes) -> Image:
        """The one `Image` for these bytes."""
        key = screen_hash(png)
        if not (image := self._images.get(key)):
            size = PIL.Image.open(io.BytesIO(png)).size
            if size not in self._shapes:
                self._shapes[size] = self._shape(png)
            image = self._images[key] = Image(key, png, *self._shapes[size])
        return image

    def placeholder_ids(self, image: Image) -> list[int]:
        """The ids that replace the single placeholder which a chat template writes."""
        return [self.image_token_id] * image.num_tokens

    def positions(self, model: Any, ids: Ids, images: tuple[Image, ...]) -> Tensor:
        """Position ids, [axes, tokens]. There are three axes for M-RoPE, and otherwise one."""
        return torch.arange(len(ids))[None]

    @abstractmethod
    def features(self, model: Any, image: Image) -> Tensor:
        """Runs the vision tower: [levels, tokens, hidden].

        Level 0 replaces the placeholders' embeddings, and level n is added after layer n (DeepStack).
        """

    @abstractmethod
    def _shape(self, png: bytes) -> tuple[int, tuple[int, ...]]:
        """The `num_tokens` and `grid_thw` of an image of this size."""

    def _preprocess(self, png: bytes, **options: Any) -> Any:
        return self.processor(images=[PIL.Image.open(io.BytesIO(png)).convert("RGB")], return_tensors="pt", **options)


class QwenVision(VisionAdapter):
    """Qwen3-VL: an image keeps its proportions, and its positions are M-RoPE's."""

    def positions(self, model: Any, ids: Ids, images: tuple[Image, ...]) -> Tensor:
        input_ids = torch.tensor([ids])
        position_ids: Tensor = model.get_rope_index(
            input_ids,
            mm_token_type_ids=(input_ids == self.image_token_id).int(),
            image_grid_thw=torch.tensor([image.grid_thw for image in images]) if images else None,
        )[0]
        return position_ids[:, 0]

    def features(self, model: Any, image: Image) -> Tensor:
        inputs = self._preprocess(image.png).to(model.device)
        output = model.visual(inputs["pixel_values"].to(model.visual.dtype), grid_thw=inputs["image_grid_thw"])
        return torch.stack([output.pooler_output, *output.deepstack_features])

    def _shape(self, png: bytes) -> tuple[int, tuple[int, ...]]:
        [grid] = self._preprocess(png)["image_grid_thw"]
        return int(grid.prod()) // self.config.vision_config.spatial_merge_size**2, tuple(grid.tolist())


class SmolVision(VisionAdapter):
    """SmolVLM and Idefics3: an image goes in whole, as one tile."""

    def placeholder_ids(self, image: Image) -> list[int]:
        before = self.tokenizer.encode("<fake_token_around_image><global-img>", add_special_tokens=False)
        after = self.tokenizer.encode("<fake_token_around_image>", add_special_tokens=False)
        return [*before, *super().placeholder_ids(image), *after]

    def features(self, model: Any, image: Image) -> Tensor:
        inputs = self._preprocess(image.png, do_image_splitting=False).to(model.device)
        output = model.get_image_features(inputs["pixel_values"], inputs["pixel_attention_mask"])
        return torch.stack([output.pooler_output[0]])

    def _shape(self, png: bytes) -> tuple[int, tuple[int, ...]]:
        vision = self.config.vision_config
        return (vision.image_size // vision.patch_size) ** 2 // self.config.scale_factor**2, ()


VISION_ADAPTERS: dict[str, type[VisionAdapter]] = {
    "qwen3_vl": QwenVision,
    "idefics3": SmolVision,
    "smolvlm": SmolVision,
}
"""By the `model_type` of transformers."""


class FeatureCache:
    """An LRU cache of image features, bounded in bytes. They stay valid, since the vision tower is frozen."""

    def __init__(self, max_bytes: float) -> None:
        self.tensors = LRUCache[str, Tensor](max_bytes, getsizeof=lambda features: features.nbytes)
        self._lock = threading.Lock()

    def get(self, key: str, compute: Callable[[], Tensor]) -> Tensor:
        """The features of an image. Learner and sampler take turns, so the vision tower's memory is needed once."""
        with self._lock:
            return self._cached(key, compute)

    @cachedmethod(lambda self: self.tensors, key=lambda self, key, compute: key)
    def _cached(self, key: str, compute: Callable[[], Tensor]) -> Tensor:
        return compute()
