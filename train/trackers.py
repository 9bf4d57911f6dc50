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
    for tracker in ("tensorboard", "wandb"):
        if getattr(settings.output, tracker):
            require(tracker, f"output.{tracker}", tracker)


@contextmanager
def trackers(folder: Path, settings: Settings) -> Iterator[Callable[[Row], None]]:
    """Opens the trackers that the settings name, and yields a function that sends them a row of the metrics."""
    with ExitStack() as stack:
        writer = wandb_run = None
        if settings.output.tensorboard:
            writer = stack.enter_context(import_module("torch.utils.tensorboard").SummaryWriter(folder / "tensorboard"))
        if project := settings.output.wandb:
            wandb_run = import_module("wandb").init(
                project=project,
                name=folder.name,
                id=hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16],  # the same when the run resumes
                resume="allow",
                dir=folder,
                config=without_secrets(settings).model_dump(),
            )
            stack.callback(wandb_run.finish)
            wandb_run.define_metric("*", step_metric="step")

        def track(row: Row) -> None:
            kind = "untrained" if row.get("untrained") else row["kind"]
            numbers = {f"{kind}/{name}": value for name, value in row.items() if type(value) in (int, float)}
            del numbers[f"{kind}/step"]
            if writer:
                for name, value in numbers.items():
                    writer.add_scalar(name, value, row["step"])
            if wandb_run:
                wandb_run.log(numbers | {"step": row["step"]})

        yield track
