"""Which preset and model suit this machine. It loads torch alone, to answer quickly."""

import torch

_BY_MEMORY = ((38, "Qwen/Qwen3-VL-4B-Instruct", 16), (22, "Qwen/Qwen3-VL-2B-Instruct", 8))
"""The least GiB of a card, the model for the web, and the sampler's batch."""
_FOR_THE_PRESETS = 70


def suitable_preset(is_text: bool, device: object) -> tuple[str, dict[str, object]]:
    """And what to change in it. A small card gets the CPU's preset, and runs it faster."""
    if device != "cpu" and torch.cuda.is_available():
        memory = torch.cuda.get_device_properties(0).total_memory / 2**30
        if memory >= _FOR_THE_PRESETS:
            return "gem" if is_text else "weblica", {}
        for least, model, batch in _BY_MEMORY:
            if memory >= least:
                changes: dict[str, object] = {"sampler.batch": batch}
                return ("gem", changes) if is_text else ("weblica", changes | {"model": model})
    return "cpu-text" if is_text else "cpu", {}
