"""Whether a model fits, told from its shape before its weights are fetched."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from weblica.core.errors import InputError
from weblica.train.config import Settings
from weblica.train.models.load import ModelSpec, compute_dtype

_GIB = 1 << 30
_VALUES_A_WIDTH = 4.3
"""Activations that a token keeps in a layer, for each unit of its hidden and inner widths: 43 GiB for 9,648 tokens of
Qwen3-VL-8B in bf16."""
_BYTES_A_LOGIT = 16
"""It, its log-probability, and their gradients."""


def num_parameters(spec: ModelSpec) -> int:
    with torch.device("meta"):
        weights: int = spec.auto_class.from_config(spec.config).num_parameters()
    return weights


def estimate_memory(
    spec: ModelSpec, settings: Settings, learner: torch.device | None, sampler: torch.device | None
) -> Counter[torch.device]:
    """Bytes, roughly, by device."""
    weights = num_parameters(spec)
    text, whole, found = spec.config.get_text_config(), not settings.learner.lora_rank, Counter[torch.device]()
    agent = settings.agent
    if learner:
        size, tokens = compute_dtype(learner).itemsize, max(settings.learner.pass_tokens, agent.context)
        layers = 3 if settings.learner.checkpointing else text.num_hidden_layers
        width = text.hidden_size + getattr(text, "intermediate_size", 4 * text.hidden_size)
        found[learner] += weights * (16 if whole else size)  # with gradients and Adam's two moments
        found[learner] += round(tokens * layers * width * _VALUES_A_WIDTH * size)
        if not agent.choose:
            found[learner] += tokens * agent.max_tokens // agent.context * text.vocab_size * _BYTES_A_LOGIT
    if sampler:
        size = compute_dtype(sampler).itemsize
        head = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
        token = 2 * text.num_hidden_layers * getattr(text, "num_key_value_heads", text.num_attention_heads) * head
        found[sampler] += size * (token * settings.sampler.batch * agent.context)
        found[sampler] += size * weights * (whole or sampler != learner)
    for device in found:
        if device.type == "cuda" and spec.has_vision and not agent.text:  # a CPU is too slow to fill it
            found[device] += settings.learner.image_cache_mb << 20
    return found


def batch_that_fits(spec: ModelSpec, settings: Settings, device: torch.device) -> Settings:
    """For a sampler alone. Its batch is halved as often as needed, down to 1."""
    while (batch := settings.sampler.batch // 2) and estimate_memory(spec, settings, None, device)[device] > _room(
        device
    ):
        settings = settings.model_copy(update={"sampler": settings.sampler.model_copy(update={"batch": batch})})
    return settings


def _room(device: torch.device) -> float:
    """The rest is for activations and browsers."""
    return 0.8 * free_memory(device)


def require_fit(
    spec: ModelSpec, settings: Settings, learner: torch.device | None, sampler: torch.device | None
) -> None:
    for device, needed in estimate_memory(spec, settings, learner, sampler).items():
        if needed > (free := free_memory(device)):
            remedies = ["choose a smaller model"]
            if learner:
                remedies += ["set learner.lora_rank above 0"] * (not settings.learner.lora_rank)
                remedies += ["set learner.checkpointing"] * (not settings.learner.checkpointing)
                remedies += ["lower learner.pass_tokens, sampler.batch or agent.context"]
            else:
                remedies += ["serve it elsewhere and give --base-url"]
            raise InputError(
                f"{spec.name} needs about {needed / _GIB:.1f} GiB on {device}, which has {free / _GIB:.1f} free. "
                f"{', or '.join(remedies).capitalize()}."
            )


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free: int = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's limit, if it has one
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return free
