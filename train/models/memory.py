"""Estimates whether a model fits in memory, from its configuration, before its weights are fetched."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from weblica.core.errors import InputError
from weblica.train.config import Settings
from weblica.train.models.load import ModelSpec, compute_dtype

_GIB = 1 << 30
_ACTIVATIONS_PER_WIDTH = 4.3
"""Activations that a token keeps in a layer, for each unit of its hidden and intermediate sizes: 43 GiB for 9,648
tokens of Qwen3-VL-8B in bf16."""
_BYTES_PER_LOGIT = 16
"""A logit, its log-probability, and their gradients."""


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
