"""A training run's output: its folder of settings, metrics, checkpoints and evaluations, and its trackers.

Importing it does not load torch.
"""

import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from weblica.core.errors import InputError
from weblica.core.extras import require
from weblica.core.io.files import read_text, write_whole, writing
from weblica.core.io.job_folder import JobFolder
from weblica.train.config import Flat, Settings, as_toml, flattened, read_config, validate_settings, without_secrets

Row = dict[str, Any]
"""A line of metrics.jsonl. It has a `kind` (warm_start, step or evaluation) and a `step`."""

_FREE_TO_CHANGE = re.compile(
    r"steps|minutes|envs|output\..*|evaluation\.(every|temperature)|sampler\.(url|device|batch)|tasks\.sources"
    r"|learner\.(device|pass_tokens|checkpointing|compile|image_cache_mb)"
)
"""The settings that a resumed run may change. Task files may move: a checkpoint has the digest of their tasks."""


class TrainingFolder(JobFolder):
    """The output folder of `weblica train`."""

    kind = "a training run"
    settings_name = "training.toml"

    @property
    def _metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    def stored(self) -> Flat:
        """The settings in its `training.toml`."""
        return read_config(self.settings_file)

    def require_usable(self, settings: Settings) -> None:
        """Refuses a foreign folder, and a run that has a checkpoint from other settings than these."""
        self.require_ours()
        if not self.checkpoints():
            return
        original = flattened(validate_settings(self.stored()).model_dump())
        for name, value in flattened(settings.model_dump()).items():
            if original[name] != value and not _FREE_TO_CHANGE.fullmatch(name):
                self.refuse_change(f"with {name} = {json.dumps(original[name])}")

    def store(self, settings: Settings) -> None:
        write_whole(self.settings_file, as_toml(without_secrets(settings)))

    def rows(self) -> list[Row]:
        """The rows of the metrics, without a last line that a kill cut short."""
        lines = read_text(self._metrics, "metrics", sys.maxsize).split("\n")[:-1] if self._metrics.exists() else []
        try:
            rows = [json.loads(line) for line in lines if line.strip()]
            if all(isinstance(row["kind"], str) and isinstance(row["step"], int) for row in rows):
                return rows
        except (ValueError, KeyError, TypeError):
            pass
        raise InputError(f"{self._metrics} is damaged. Copy it again, or delete it.")

    def add(self, row: Row) -> None:
        with writing(self._metrics), self._metrics.open("a", encoding="utf-8") as lines:
            lines.write(json.dumps(row) + "\n")

    def rewind(self, step: int | None) -> None:
        """Drops the metrics after that step, or all with None, since those steps will be done again."""
        kept = [row for row in self.rows() if step is not None and row["step"] <= step]
        write_whole(self._metrics, "".join(json.dumps(row) + "\n" for row in kept))

    def checkpoints(self) -> dict[int, Path]:
        """The checkpoints' folders by step, oldest first."""
        matches = (re.fullmatch(r"step-(\d+)", path.name) for path in (self.path / "checkpoints").glob("step-*"))
        return {step: self._checkpoint(step) for step in sorted(int(match[1]) for match in matches if match)}

    @contextmanager
    def new_checkpoint(self, step: int, keep: int) -> Iterator[Path]:
        """Yields a folder to fill. Once that is whole and on the disk, it gets its name, and old checkpoints go."""
        draft = self.path / "checkpoints" / ".draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        with writing(draft):
            yield draft
            for path in filter(Path.is_file, draft.iterdir()):
                with path.open("rb") as file:
                    os.fsync(file.fileno())
        draft.rename(self._checkpoint(step))
        for old in [path for number, path in self.checkpoints().items() if number][:-keep]:
            shutil.rmtree(old.rename(draft))  # renamed first, so that no half-deleted checkpoint is ever found

    def evaluation(self, name: str) -> Path:
        return self.path / "evaluations" / name

    def _checkpoint(self, step: int) -> Path:
        return self.path / "checkpoints" / f"step-{step}"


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
