"""A model in this process as a policy, for evaluation: a hub's, a folder's, or a training run's."""

from pathlib import Path
from typing import Any

from weblica.agent.policy import Policy
from weblica.core.errors import InputError
from weblica.train.agent import Renderer, SampledAgent
from weblica.train.checkpoints import CARD, read_card
from weblica.train.config import Settings, checked, read_preset
from weblica.train.folder import TrainingFolder
from weblica.train.models.load import ModelSpec, find_device, find_model, load_encoder, load_network
from weblica.train.models.memory import batch_that_fits, num_parameters, require_fit
from weblica.train.sampling.local import LocalSampler

SMALL = 10**9
"""A model with fewer weights cannot write an action, and chooses one instead."""


def local_policy(model: str, temperature: float | None, prompting: dict[str, Any]) -> Policy:
    folder, run = Path(model), TrainingFolder(model)
    if run.is_begun:
        if not (found := run.checkpoints()):
            raise InputError(f"{model} has no checkpoint yet. Go on with `weblica train -o {model}`.")
        folder = found[max(found)]
    card = read_card(folder) if (folder / CARD).is_file() else None
    is_adapter = bool(card) and (folder / "adapter_config.json").is_file()
    base = find_model(card.model if card else model)
    flat = _usual(base) | ({f"agent.{name}": value for name, value in card.agent} if card else {})
    if longest := prompting.get("max_tokens"):  # the prompt keeps its room
        flat["agent.context"] += max(longest - flat["agent.max_tokens"], 0)
    flat |= {f"agent.{name}": value for name, value in prompting.items()} | (
        {} if base.has_vision else {"agent.text": True}
    )
    settings = batch_that_fits(base, checked(flat | {"model": base.name}), device := find_device(""))
    require_fit(base, settings, None, device)
    encoder, weights = load_encoder(base), find_model(str(folder)) if card and not is_adapter else base
    network = load_network(weights, encoder, device, folder if is_adapter else None)
    sampler = LocalSampler(
        network, encoder.eos_token_ids, settings.sampler, settings.agent.context, settings.learner.compile
    )
    usual = card.temperature if card else Settings(model=model).evaluation.temperature
    renderer, name = Renderer(encoder, settings.agent), str(folder.absolute()) if card else model
    return SampledAgent(name, renderer, sampler, usual if temperature is None else temperature, settings.sampler.batch)


def _usual(spec: ModelSpec) -> dict[str, Any]:
    preset = read_preset("cpu" if num_parameters(spec) < SMALL else "weblica")
    return {name: value for name, value in preset.items() if name.startswith(("agent.", "sampler."))}
