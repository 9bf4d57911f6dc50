"""Which preset and model suit this machine. It loads torch alone, to answer quickly."""

import torch

_BY_MEMORY = ((70, None), (38, "Qwen/Qwen3-VL-4B-Instruct"), (22, "Qwen/Qwen3-VL-2B-Instruct"))
"""The least GiB of a card for each. None is the preset's own."""


def suitable_preset(is_text: bool, device: object) -> tuple[str, str | None]:
    """And the model to take in place of the preset's. A small card gets the CPU's preset, and runs it faster."""
    if device != "cpu" and torch.cuda.is_available():
        memory = torch.cuda.get_device_properties(0).total_memory / 2**30
        for least, model in _BY_MEMORY:
            if memory >= least:
                return ("gem", None) if is_text else ("weblica", model)
    return "cpu-text" if is_text else "cpu", None
