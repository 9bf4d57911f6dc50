"""Finds a model, checks before fetching its weights that it can run and fits in memory, and loads it."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peft
import psutil
import torch
import transformers
from transformers.utils.hub import cached_file

from weblica.core.errors import InputError
from weblica.train.config import LearnerSettings, Settings
from weblica.train.models.chat_template import Encoder
from weblica.train.models.network import ATTENTION_NAME, Network, decoder_of
from weblica.train.models.vision import VISION_ADAPTERS
from weblica.train.samples import Prompt

_GIB = 1 << 30
_ACTIVATIONS_PER_WIDTH = 4.3
"""Activations that a token keeps in a layer, for each unit of its hidden and intermediate sizes: 43 GiB for 9,648
tokens of Qwen3-VL-8B in bf16."""
_BYTES_PER_LOGIT = 16
"""A logit, its log-probability, and their gradients."""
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
    """Reads the configuration of a hub id or a folder, and refuses a family that Weblica cannot run."""
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    with _explain_load_errors(name):
        spec = ModelSpec(name, transformers.AutoConfig.from_pretrained(name))
    if (spec.has_vision and spec.config.model_type not in VISION_ADAPTERS) or not _has_full_attention(
        spec.config.get_text_config()
    ):
        raise InputError(f"{name} is a {spec.config.model_type} model, which Weblica cannot run. {_FAMILIES}")
    return spec


def _has_full_attention(config: Any) -> bool:
    layer_types = set(getattr(config, "layer_types", None) or ())
    return layer_types == {"full_attention"} if layer_types else not getattr(config, "sliding_window", None)


def load_encoder(spec: ModelSpec) -> Encoder:
    vision = None
    with _explain_load_errors(spec.name):
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(spec.name)
        if spec.has_vision:
            processor = transformers.AutoImageProcessor.from_pretrained(spec.name, backend="pil")  # type: ignore[no-untyped-call, unused-ignore]
            vision = VISION_ADAPTERS[spec.config.model_type](spec.config, processor, tokenizer)
            with suppress(OSError):  # where a vision model may keep its template
                template = Path(cached_file(spec.name, "chat_template.json") or "")
                tokenizer.chat_template = json.loads(template.read_bytes())["chat_template"]
    if not tokenizer.chat_template:
        raise InputError(f"{spec.name} has no chat template. Give its instruction-tuned variant.")
    eos_token_ids = [tokenizer.eos_token_id]
    with suppress(OSError):
        more = transformers.GenerationConfig.from_pretrained(spec.name).eos_token_id
        eos_token_ids += more if isinstance(more, list) else [more]
    return Encoder(tokenizer, vision, [token for token in dict.fromkeys(eos_token_ids) if token is not None])


def load_network(
    spec: ModelSpec, encoder: Encoder, device: torch.device, learner: LearnerSettings | Path | None
) -> Network:
    """Loads the weights. `learner` is the settings to train under, an adapter's folder, or None for the plain model."""
    full_fine_tuning = isinstance(learner, LearnerSettings) and not learner.lora_rank
    dtype = torch.float32 if full_fine_tuning else compute_dtype(device)  # small updates would round away in bf16
    with _explain_load_errors(spec.name):
        model = spec.auto_class.from_pretrained(spec.name, dtype=dtype, device_map=device)
    patch_and_verify(model, spec.name)
    if isinstance(learner, Path):
        with _explain_load_errors(str(learner)):
            model = peft.PeftModel.from_pretrained(model, learner, autocast_adapter_dtype=False)
    elif learner:
        model = make_trainable(model, learner)
    cache_mb = (learner if isinstance(learner, LearnerSettings) else LearnerSettings()).image_cache_mb
    return Network(
        model.eval(), encoder.vision, encoder.banned_ids(spec.config.get_text_config().vocab_size), cache_mb << 20
    )


@torch.no_grad()
def patch_and_verify(model: Any, name: str) -> None:
    """Freezes the model, installs our attention, and checks that `Network` gives the logits of its own forward pass."""
    ids = tuple(range(20, 36))
    expected = model.eval().requires_grad_(False)(torch.tensor([ids], device=model.device), use_cache=False).logits[0]
    try:
        decoder_of(model).config._attn_implementation = ATTENTION_NAME
        network = Network(model, None, (), 0)
        tokens, positions = network.tokens_and_positions(Prompt(ids))
        axes = 3 if "mrope_section" in (getattr(network.decoder.config, "rope_parameters", None) or {}) else 1
        error = network.logits(network.hidden_states([tokens], positions.expand(axes, 1, -1))[0]) - expected
        agrees = error.norm() <= (0.1 if network.dtype == torch.bfloat16 else 1e-3) * expected.float().norm()
    except (AttributeError, TypeError, IndexError):
        agrees = False
    if not agrees:
        raise InputError(f"{name} is a {model.config.model_type} model, which Weblica cannot run. {_FAMILIES}")


def make_trainable(model: Any, settings: LearnerSettings) -> Any:
    """Adds a LoRA adapter to the decoder, or at rank 0 unfreezes the whole language model."""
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
    """The device of that name, with its index. With no name, it is a GPU if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        device = torch.device("meta")
    if device.type == "cpu":
        return torch.device("cpu")
    if device.type != "cuda" or (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"There is no device {name!r} here. Give cpu, or a GPU that is present, such as cuda:0.")
    return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)


def compute_dtype(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if device.type == "cuda" else torch.float32


@contextmanager
def _explain_load_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0].rstrip(".")[:300]
        raise InputError(f"Cannot load the model {name}: {cause}. Give a hub id, or a model's folder.") from None


def num_parameters(spec: ModelSpec) -> int:
    with torch.device("meta"):
        return int(spec.auto_class.from_config(spec.config).num_parameters())


def estimate_memory(
    spec: ModelSpec, settings: Settings, learner: torch.device | None, sampler: torch.device | None
) -> Counter[torch.device]:
    """Roughly the bytes that a learner and a sampler need on their devices."""
    parameters = num_parameters(spec)
    config, agent = spec.config.get_text_config(), settings.agent
    needed = Counter[torch.device]()
    if learner:
        itemsize = compute_dtype(learner).itemsize
        tokens = max(settings.learner.pass_tokens, agent.context)
        layers = 3 if settings.learner.checkpointing else config.num_hidden_layers
        width = config.hidden_size + getattr(config, "intermediate_size", 4 * config.hidden_size)
        # A trained parameter is fp32, and has a gradient and Adam's two moments.
        needed[learner] += parameters * (itemsize if settings.learner.lora_rank else 16)
        needed[learner] += round(tokens * layers * width * _ACTIVATIONS_PER_WIDTH * itemsize)
        if not agent.choose:
            needed[learner] += tokens * agent.max_tokens // agent.context * config.vocab_size * _BYTES_PER_LOGIT
    if sampler:
        head_dim = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        kv_heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        kv_cache = 2 * config.num_hidden_layers * kv_heads * head_dim * settings.sampler.batch * agent.context
        shares_weights = settings.learner.lora_rank and sampler == learner
        needed[sampler] += compute_dtype(sampler).itemsize * (kv_cache + (0 if shares_weights else parameters))
    for device in needed:
        if device.type == "cuda" and spec.has_vision and not agent.text:  # a CPU is too slow to fill the cache
            needed[device] += settings.learner.image_cache_mb << 20
    return needed


def batch_that_fits(spec: ModelSpec, settings: Settings, device: torch.device) -> Settings:
    """For a sampler with no learner: halves its batch until it fits, down to 1."""
    available = 0.8 * free_memory(device)  # the rest is for activations and browsers
    while settings.sampler.batch > 1 and estimate_memory(spec, settings, None, device)[device] > available:
        settings = settings.with_changes("sampler", batch=settings.sampler.batch // 2)
    return settings


def require_fit(
    spec: ModelSpec, settings: Settings, learner: torch.device | None, sampler: torch.device | None
) -> None:
    for device, needed in estimate_memory(spec, settings, learner, sampler).items():
        if needed > (free := free_memory(device)):
            applies = {
                "Choose a smaller model": True,
                "set learner.lora_rank above 0": learner and not settings.learner.lora_rank,
                "set learner.checkpointing": learner and not settings.learner.checkpointing,
                "lower learner.pass_tokens, sampler.batch or agent.context": learner,
                "serve it elsewhere and give --base-url": not learner,
            }
            raise InputError(
                f"{spec.name} needs about {needed / _GIB:.1f} GiB on {device}, which has {free / _GIB:.1f} free. "
                f"{', or '.join(remedy for remedy in applies if applies[remedy])}."
            )


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free: int = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's limit, if it has one
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return free
