"""How each family of vision-language models takes a picture. Sampler and learner share one preprocessing."""

import io
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import PIL.Image
import torch
from torch import Tensor

from weblica.core.episode import screen_hash
from weblica.train.samples import Ids, Image


class VisionAdapter(ABC):
    def __init__(self, config: Any, processor: Any, tokenizer: Any) -> None:
        self.image_token_id: int = config.image_token_id
        self._config, self._processor, self._tokenizer = config, processor, tokenizer
        self._images: WeakValueDictionary[str, Image] = WeakValueDictionary()
        self._shapes: dict[tuple[int, int], tuple[int, tuple[int, ...]]] = {}

    def image(self, png: bytes) -> Image:
        if not (image := self._images.get(key := screen_hash(png))):
            if (size := PIL.Image.open(io.BytesIO(png)).size) not in self._shapes:
                self._shapes[size] = self._shape(png)
            image = self._images[key] = Image(key, png, *self._shapes[size])
        return image

    def save(self, folder: Path) -> None:
        self._processor.save_pretrained(folder)

    def placeholder_ids(self, image: Image) -> list[int]:
        """What takes the place of the one placeholder that a chat template writes."""
        return [self.image_token_id] * image.num_tokens

    def positions(self, model: Any, ids: Ids, images: tuple[Image, ...]) -> Tensor:
        """[axes, tokens]"""
        return torch.arange(len(ids))[None]

    @abstractmethod
    def features(self, model: Any, image: Image) -> Tensor:
        """[levels, tokens, hidden]. Level 0 takes the placeholders' place, and level n is added after layer n."""

    @abstractmethod
    def _shape(self, png: bytes) -> tuple[int, tuple[int, ...]]: ...

    def _pixels(self, png: bytes, **options: Any) -> Any:
        return self._processor(images=[PIL.Image.open(io.BytesIO(png)).convert("RGB")], return_tensors="pt", **options)


class QwenVision(VisionAdapter):
    def positions(self, model: Any, ids: Ids, images: tuple[Image, ...]) -> Tensor:
        row, grids = torch.tensor([ids]), torch.tensor([image.grid_thw for image in images]) if images else None
        found: Tensor = model.get_rope_index(
            row, mm_token_type_ids=(row == self.image_token_id).int(), image_grid_thw=grids
        )[0]
        return found[:, 0]

    def features(self, model: Any, image: Image) -> Tensor:
        pixels = self._pixels(image.png).to(model.device)
        seen = model.visual(pixels["pixel_values"].to(model.visual.dtype), grid_thw=pixels["image_grid_thw"])
        return torch.stack([seen.pooler_output, *seen.deepstack_features])

    def _shape(self, png: bytes) -> tuple[int, tuple[int, ...]]:
        [grid] = self._pixels(png)["image_grid_thw"]
        return int(grid.prod()) // self._config.vision_config.spatial_merge_size**2, tuple(grid.tolist())


class SmolVision(VisionAdapter):
    """The screenshot goes in whole, as one tile."""

    def placeholder_ids(self, image: Image) -> list[int]:
        edge, whole = "<fake_token_around_image>", "<global-img>"
        before, after = (self._tokenizer.encode(text, add_special_tokens=False) for text in (edge + whole, edge))
        return [*before, *super().placeholder_ids(image), *after]

    def features(self, model: Any, image: Image) -> Tensor:
        pixels = self._pixels(image.png, do_image_splitting=False).to(model.device)
        seen = model.get_image_features(pixels["pixel_values"], pixels["pixel_attention_mask"])
        return torch.stack([seen.pooler_output[0]])

    def _shape(self, png: bytes) -> tuple[int, tuple[int, ...]]:
        vision = self._config.vision_config
        return (vision.image_size // vision.patch_size) ** 2 // self._config.scale_factor**2, ()


VISION_ADAPTERS: dict[str, type[VisionAdapter]] = {
    "qwen3_vl": QwenVision,
    "idefics3": SmolVision,
    "smolvlm": SmolVision,
}


class FeatureCache:
    """The vision tower is frozen, so a picture's features last. Those used longest ago go when it is full."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes, self.bytes = max_bytes, 0
        self._features: OrderedDict[str, Tensor] = OrderedDict()
        self._turn = threading.Lock()

    def get(self, key: str, compute: Callable[[], Tensor]) -> Tensor:
        with self._turn:
            if (found := self._features.pop(key, None)) is None:
                found = compute()
                self.bytes += found.nbytes
            self._features[key] = found
            while self.bytes > self.max_bytes:
                self.bytes -= self._features.popitem(last=False)[1].nbytes
            return found
