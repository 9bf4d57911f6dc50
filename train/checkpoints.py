"""A checkpoint: the weights as peft or transformers saves them, how to prompt them, and what it takes to go on."""

import pickle
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel

from weblica.core.errors import InputError
from weblica.core.io.versions import read_versioned
from weblica.train.config import TRAINING_VERSION, AgentSettings, Settings
from weblica.train.dispatcher import DispatcherState
from weblica.train.learner.learner import Learner
from weblica.train.models.chat_template import Encoder
from weblica.train.samples import Prompt, Sample

CARD, _STATE = "weblica.json", "state.pt"


class CheckpointCard(BaseModel):
    version: int = TRAINING_VERSION
    model: str
    """The one that training began with."""
    step: int
    agent: AgentSettings
    temperature: float


@dataclass
class TrainState:
    """Where a run stands, besides its learner."""

    position: DispatcherState
    tasks: str
    """Their digest."""
    replay: list[list[Sample]]
    seconds: float = 0
    """Of RL."""
    episodes: int = 0


def save(folder: Path, settings: Settings, learner: Learner, encoder: Encoder, train_state: TrainState) -> None:
    learner.network.save(folder)
    if not settings.learner.lora_rank:
        encoder.save(folder)
    step, temperature = train_state.position.version, settings.evaluation.temperature
    card = CheckpointCard(model=settings.model, step=step, agent=settings.agent, temperature=temperature)
    (folder / CARD).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")
    samples = [sample for samples in train_state.replay for sample in samples]
    state = vars(train_state) | {
        "position": asdict(train_state.position),
        "replay": [[_plain(sample) for sample in samples] for samples in train_state.replay],
        "images": {image.key: image.png for sample in samples for image in sample.prompt.images},
        "weights": learner.network.weights(),
        "learner": learner.state(),
    }
    torch.save(state, folder / _STATE)


def restore(folder: Path, learner: Learner, encoder: Encoder) -> TrainState:
    """The state holds only tensors and plain data, so loading it runs nothing."""
    read_card(folder)
    try:
        state = torch.load(folder / _STATE, "cpu", weights_only=True)
        learner.restore(state["weights"], state["learner"])
        images = {key: encoder.vision.image(png) for key, png in state["images"].items() if encoder.vision}
        replay = [
            [Sample(Prompt(ids, tuple(images[key] for key in keys)), *rest) for ids, keys, *rest in samples]
            for samples in state["replay"]
        ]
        return TrainState(
            DispatcherState(**state["position"]), state["tasks"], replay, state["seconds"], state["episodes"]
        )
    except (OSError, RuntimeError, KeyError, ValueError, TypeError, EOFError, pickle.UnpicklingError):
        raise InputError(f"{folder} is damaged. Delete it, to go on from the checkpoint before.") from None


def read_card(folder: Path) -> CheckpointCard:
    return read_versioned(folder / CARD, CheckpointCard, TRAINING_VERSION, "checkpoint's card", "Copy it again.")


def _plain(sample: Sample) -> tuple[Any, ...]:
    keys = [image.key for image in sample.prompt.images]
    return sample.prompt.ids, keys, sample.reply, sample.logprobs, sample.version, sample.allowed
