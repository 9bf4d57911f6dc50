"""Loads a model in this process as a policy, for evaluation: from the hub, a folder, a checkpoint or a training run."""

from pathlib import Path
from typing import Any

from weblica.core.errors import InputError
from weblica.train.agent import Renderer, SampledAgent
from weblica.train.checkpoints import CARD, CheckpointCard, read_card
from weblica.train.config import Settings, checked, read_preset
from weblica.train.folder import TrainingFolder
from weblica.train.models.load import ModelSpec, find_device, find_model, load_encoder, load_network
from weblica.train.models.memory import batch_that_fits, num_parameters, require_fit
from weblica.train.sampling.local import LocalSampler

SMALL = 10**9
"""A model with fewer parameters cannot write an action, and chooses one instead."""


def local_policy(model: str, temperature: float | None, prompting: dict[str, Any]) -> SampledAgent:
    """`prompting` holds `[agent]` settings. Of a training run, it loads the latest checkpoint."""
    folder = Path(model)
    if (run := TrainingFolder(model)).is_begun:
        if not (saved := run.checkpoints()):
            raise InputError(f"{model} has no checkpoint yet. Go on with `weblica train -o {model}`.")
        folder = saved[max(saved)]
    card = read_card(folder) if (folder / CARD).is_file() else None
    base = find_model(card.model if card else model)
    device = find_device("")
    settings = batch_that_fits(base, _settings(base, card, prompting), device)
    require_fit(base, settings, None, device)
    encoder = load_encoder(base)
    if card and (folder / "adapter_config.json").is_file():
        network = load_network(base, encoder, device, folder)
    else:
        network = load_network(find_model(str(folder)) if card else base, encoder, device, None)
    sampler = LocalSampler(
        network, encoder.eos_token_ids, settings.sampler, settings.agent.context, settings.learner.compile
    )
    if temperature is None:
        temperature = card.temperature if card else settings.evaluation.temperature
    name = str(folder.absolute()) if card else model
    return SampledAgent(name, Renderer(encoder, settings.agent), sampler, temperature, settings.sampler.batch)


def _settings(spec: ModelSpec, card: CheckpointCard | None, prompting: dict[str, Any]) -> Settings:
    """Those of the preset for a model of this size, overridden by the checkpoint's and then by the caller's."""
    preset = read_preset("cpu" if num_parameters(spec) < SMALL else "weblica")
    flat = {name: value for name, value in preset.items() if name.startswith(("agent.", "sampler."))}
    if card:
        flat |= {f"agent.{name}": value for name, value in card.agent}
    if max_tokens := prompting.get("max_tokens"):  # the prompt keeps its room
        flat["agent.context"] += max(max_tokens - flat["agent.max_tokens"], 0)
    flat |= {f"agent.{name}": value for name, value in prompting.items()}
    if not spec.has_vision:
        flat["agent.text"] = True
    return checked(flat | {"model": spec.name})
