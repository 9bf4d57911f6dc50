"""Finds a model, checks that it suits and fits, and loads it with its adapter."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from transformers.utils.hub import cached_file

from weblica.core.errors import InputError
from weblica.train.config import LearnerSettings
from weblica.train.models import attention
from weblica.train.models.chat_template import Encoder
from weblica.train.models.network import Network, decoder_of
from weblica.train.models.vision import VISION_ADAPTERS
from weblica.train.samples import Prompt

_FAMILIES = "Give a model of the Llama, Qwen2, Qwen3, Qwen3-VL or SmolVLM kind."


@dataclass(frozen=True)
class ModelSpec:
    """What is known of a model before its weights are fetched."""

    name: str
    config: Any

    @property
    def has_vision(self) -> bool:
        return hasattr(self.config, "vision_config")

    @property
    def auto_class(self) -> Any:
        return transformers.AutoModelForImageTextToText if self.has_vision else transformers.AutoModelForCausalLM


def find_model(name: str) -> ModelSpec:
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    with _explained(name):
        found = ModelSpec(name, transformers.AutoConfig.from_pretrained(name))
    text = found.config.get_text_config()
    kinds = set(getattr(text, "layer_types", None) or ["sliding"] * bool(getattr(text, "sliding_window", None)))
    if (found.has_vision and found.config.model_type not in VISION_ADAPTERS) or kinds - {"full_attention"}:
        raise InputError(f"{name} is a {found.config.model_type} model, which Weblica cannot run. {_FAMILIES}")
    return found


def load_encoder(spec: ModelSpec) -> Encoder:
    name, config, vision = spec.name, spec.config, None
    with _explained(name):
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
        if spec.has_vision:
            processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")  # type: ignore[no-untyped-call, unused-ignore]
            vision = VISION_ADAPTERS[config.model_type](config, processor, tokenizer)
            with suppress(OSError):  # where a vision model may keep its template
                template = Path(cached_file(name, "chat_template.json") or "")
                tokenizer.chat_template = json.loads(template.read_bytes())["chat_template"]
    if not tokenizer.chat_template:
        raise InputError(f"{name} has no chat template. Give its instruction-tuned variant.")
    eos_token_ids = [tokenizer.eos_token_id]
    with suppress(OSError):
        more = transformers.GenerationConfig.from_pretrained(name).eos_token_id
        eos_token_ids += more if isinstance(more, list) else [more]
    return Encoder(tokenizer, vision, [end for end in dict.fromkeys(eos_token_ids) if end is not None])


def load_network(
    spec: ModelSpec, encoder: Encoder, device: torch.device, learner: LearnerSettings | Path | None
) -> Network:
    """With a new adapter or all its weights to train, with the adapter in a folder, or as it is."""
    whole = isinstance(learner, LearnerSettings) and not learner.lora_rank
    dtype = torch.float32 if whole else compute_dtype(device)  # small updates would round away in bf16
    with _explained(spec.name):
        model = spec.auto_class.from_pretrained(spec.name, dtype=dtype, device_map=device)
    patch_and_verify(model, spec.name)
    if isinstance(learner, Path):
        with _explained(str(learner)):
            model = peft.PeftModel.from_pretrained(model, learner, autocast_adapter_dtype=False)
    elif learner:
        model = make_trainable(model, learner)
    cache_mb = (learner if isinstance(learner, LearnerSettings) else LearnerSettings()).image_cache_mb
    return Network(
        model.eval(), encoder.vision, encoder.banned_ids(spec.config.get_text_config().vocab_size), cache_mb << 20
    )


@torch.no_grad()
def patch_and_verify(model: Any, name: str) -> None:
    """Freezes it, puts in our attention, and checks that running its layers ourselves gives what it gave before."""
    ids = tuple(range(20, 36))
    expected = model.eval().requires_grad_(False)(torch.tensor([ids], device=model.device), use_cache=False).logits[0]
    try:
        decoder_of(model).config._attn_implementation = attention.NAME
        network = Network(model, None, (), 0)
        tokens, positions = network.tokens_and_positions(Prompt(ids))
        axes = 3 if "mrope_section" in (getattr(network.decoder.config, "rope_parameters", None) or {}) else 1
        error = network.logits(network.hidden_states([tokens], positions.expand(axes, 1, -1))[0]) - expected
        alike = error.norm() <= (0.1 if network.dtype == torch.bfloat16 else 1e-3) * expected.float().norm()
    except (AttributeError, TypeError, IndexError):
        alike = False
    if not alike:
        raise InputError(f"{name} is a {model.config.model_type} model, which Weblica cannot run. {_FAMILIES}")


def make_trainable(model: Any, settings: LearnerSettings) -> Any:
    decoder = decoder_of(model)
    if not settings.lora_rank:
        decoder.requires_grad_(True)
        model.get_output_embeddings().requires_grad_(True)
        return model
    linear = {name.split(".")[-1] for name, part in decoder.layers.named_modules() if isinstance(part, torch.nn.Linear)}
    if unknown := sorted(set(settings.lora_targets) - linear):
        raise InputError(f"learner.lora_targets names {unknown[0]}, but the model has {', '.join(sorted(linear))}.")
    path = next(name for name, part in model.named_modules() if part is decoder)
    targets = rf"{path}\.layers\..*\.({'|'.join(sorted(settings.lora_targets or linear))})"
    lora = peft.LoraConfig(r=settings.lora_rank, lora_alpha=2 * settings.lora_rank, target_modules=targets)
    return peft.get_peft_model(model, lora)


def find_device(name: str) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        device = torch.device("meta")
    if device.type == "cpu":
        return torch.device("cpu")
    if device.type != "cuda" or (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"There is no device {name!r} here. Give cpu, or a card that is present, such as cuda:0.")
    return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)


def compute_dtype(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if device.type == "cuda" else torch.float32


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0].rstrip(".")[:300]
        raise InputError(f"Cannot load the model {name}: {cause}. Give a hub id, or a model's folder.") from None
