"""A checkpoint: the weights as peft or transformers saves them, how to prompt them, and the state to resume from."""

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

CARD = "weblica.json"
_STATE = "state.pt"


class CheckpointCard(BaseModel):
    """A checkpoint's `weblica.json`: what it takes to run the weights as a policy."""

    version: int = TRAINING_VERSION
    model: str
    """The model that training began with."""
    step: int
    agent: AgentSettings
    temperature: float


@dataclass
class TrainState:
    """Where a run stands, besides its learner. Checkpoints store these fields by name."""

    position: DispatcherState
    tasks: str
    """The digest of the training tasks."""
    replay: list[list[Sample]]
    """The replay buffer of filtered-reinforce."""
    seconds: float = 0
    """Time spent in RL steps."""
    episodes: int = 0


def save(folder: Path, settings: Settings, learner: Learner, encoder: Encoder, state: TrainState) -> None:
    learner.network.save(folder)
    if not settings.learner.lora_rank:
        encoder.save(folder)
    card = CheckpointCard(
        model=settings.model,
        step=state.position.version,
        agent=settings.agent,
        temperature=settings.evaluation.temperature,
    )
    (folder / CARD).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")
    replayed = [sample for samples in state.replay for sample in samples]
    stored = vars(state) | {
        "position": asdict(state.position),
        "replay": [[_as_tuple(sample) for sample in samples] for samples in state.replay],
        "images": {image.key: image.png for sample in replayed for image in sample.prompt.images},
        "weights": learner.network.weights(),
        "learner": learner.state_dict(),
    }
    torch.save(stored, folder / _STATE)


def restore(folder: Path, learner: Learner, encoder: Encoder) -> TrainState:
    """Loads a checkpoint into the learner. It holds only tensors and plain data, so loading it runs no code."""
    read_card(folder)
    try:
        stored = torch.load(folder / _STATE, "cpu", weights_only=True)
        learner.network.load_weights(stored["weights"])
        learner.load_state_dict(stored["learner"])
        images = {key: encoder.vision.image(png) for key, png in stored["images"].items() if encoder.vision}
        replay = [
            [Sample(Prompt(ids, tuple(images[key] for key in keys)), *rest) for ids, keys, *rest in samples]
            for samples in stored["replay"]
        ]
        return TrainState(
            DispatcherState(**stored["position"]), stored["tasks"], replay, stored["seconds"], stored["episodes"]
        )
    except (OSError, RuntimeError, KeyError, ValueError, TypeError, EOFError, pickle.UnpicklingError):
        raise InputError(f"{folder} is damaged. Delete it, to go on from the checkpoint before.") from None


def read_card(folder: Path) -> CheckpointCard:
    return read_versioned(folder / CARD, CheckpointCard, TRAINING_VERSION, "checkpoint's card", "Copy it again.")


def _as_tuple(sample: Sample) -> tuple[Any, ...]:
    keys = [image.key for image in sample.prompt.images]
    return sample.prompt.ids, keys, sample.reply, sample.logprobs, sample.version, sample.allowed
