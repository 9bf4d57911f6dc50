"""Which preset and model suit this machine. It imports only torch, to be quick."""

import torch

_PRESET_GIB = 70
"""The GPU memory that the presets need as they are."""
_SMALLER_GPUS = ((38, "Qwen/Qwen3-VL-4B-Instruct", 16), (22, "Qwen/Qwen3-VL-2B-Instruct", 8))
"""The least GiB of a GPU, its model for the web, and its sampler's batch."""


def suitable_preset(is_text: bool, device: object) -> tuple[str, dict[str, object]]:
    """Returns a preset's name, and the settings to change in it. A small GPU gets the CPU's preset."""
    if device != "cpu" and torch.cuda.is_available():
        gib = torch.cuda.get_device_properties(0).total_memory / 2**30
        if gib >= _PRESET_GIB:
            return "gem" if is_text else "weblica", {}
        for least, model, batch in _SMALLER_GPUS:
            if gib >= least:
                changes: dict[str, object] = {"sampler.batch": batch}
                return ("gem", changes) if is_text else ("weblica", changes | {"model": model})
    return "cpu-text" if is_text else "cpu", {}
