"""Copies a run's metrics to TensorBoard or Weights & Biases."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path

from weblica.core.extras import require
from weblica.train.config import Settings, without_secrets
from weblica.train.folder import Row


def require_trackers(settings: Settings) -> None:
    if settings.output.tensorboard:
        require("tensorboard", "output.tensorboard", "tensorboard")
    if settings.output.wandb:
        require("wandb", "output.wandb", "wandb")


@contextmanager
def trackers(folder: Path, settings: Settings) -> Iterator[Callable[[Row], None]]:
    with ExitStack() as stack:
        board = remote = None
        if settings.output.tensorboard:
            board = stack.enter_context(import_module("torch.utils.tensorboard").SummaryWriter(folder / "tensorboard"))
        if project := settings.output.wandb:
            same_on_resume = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]
            named = {"project": project, "name": folder.name, "id": same_on_resume, "resume": "allow"}
            remote = import_module("wandb").init(**named, dir=folder, config=without_secrets(settings).model_dump())
            stack.callback(remote.finish)
            remote.define_metric("*", step_metric="step")

        def track(row: Row) -> None:
            kind = "untrained" if row.get("untrained") else row["kind"]
            numbers = {f"{kind}/{name}": value for name, value in row.items() if type(value) in (int, float)}
            del numbers[f"{kind}/step"]
            if board:
                for name, value in numbers.items():
                    board.add_scalar(name, value, row["step"])
            if remote:
                remote.log(numbers | {"step": row["step"]})

        yield track
