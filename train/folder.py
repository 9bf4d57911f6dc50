"""A training run's folder: its settings, metrics, checkpoints and evaluations. Nothing here needs torch."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from weblica.core.errors import InputError
from weblica.core.io.files import StrPath, read_text, write_whole, writing
from weblica.train.config import Flat, Settings, as_toml, checked, flattened, read_config, without_secrets

Row = dict[str, Any]
"""A line of the metrics. It has a `kind` (warm_start, step or evaluation) and a `step`."""

_FREE_TO_CHANGE = re.compile(
    r"steps|minutes|envs|output\..*|evaluation\.(every|temperature)|sampler\.(url|device|batch)|tasks\.sources"
    r"|learner\.(device|pass_tokens|checkpointing|compile|image_cache_mb)"
)
"""Tasks may move. A checkpoint tells by their digest whether they have changed."""


class TrainingFolder:
    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self._config, self._metrics = self.path / "training.toml", self.path / "metrics.jsonl"

    @property
    def exists(self) -> bool:
        return self._config.is_file()

    def stored(self) -> Flat:
        return read_config(self._config)

    def require_usable(self, settings: Settings) -> None:
        """A run that has a checkpoint goes on only as it began."""
        if not self.exists and (self.path.is_file() or (self.path.is_dir() and set(os.listdir(self.path)) - {".lock"})):
            raise InputError(f"{self.path} exists, and is not a training run. Choose another folder with -o.")
        if not self.checkpoints():
            return
        then, now = flattened(checked(self.stored()).model_dump()), flattened(settings.model_dump())
        if name := next(
            (name for name in now if then[name] != now[name] and not _FREE_TO_CHANGE.fullmatch(name)), None
        ):
            raise InputError(
                f"{self.path} was begun with {name} = {json.dumps(then[name])}. Keep that to go on, or choose another folder."
            )

    def store(self, settings: Settings) -> None:
        write_whole(self._config, as_toml(without_secrets(settings)))

    def rows(self) -> list[Row]:
        """A last line that a kill cut short is left out."""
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
        """Forgets what was measured after that step's checkpoint, since it will be done again."""
        kept = [row for row in self.rows() if step is not None and row["step"] <= step]
        write_whole(self._metrics, "".join(json.dumps(row) + "\n" for row in kept))

    def checkpoints(self) -> dict[int, Path]:
        """By step, in order."""
        named = (re.fullmatch(r"step-(\d+)", path.name) for path in (self.path / "checkpoints").glob("step-*"))
        return {step: self._checkpoint(step) for step in sorted(int(found[1]) for found in named if found)}

    @contextmanager
    def new_checkpoint(self, step: int, keep: int) -> Iterator[Path]:
        """A folder to fill. It gets its name once it is whole and on the disk, and only then do old ones go."""
        shutil.rmtree(draft := self.path / "checkpoints" / ".draft", ignore_errors=True)
        draft.mkdir(parents=True)
        with writing(draft):
            yield draft
            for path in filter(Path.is_file, draft.iterdir()):
                with path.open("rb") as file:
                    os.fsync(file.fileno())
        draft.rename(self._checkpoint(step))
        for old in [path for number, path in self.checkpoints().items() if number][:-keep]:
            shutil.rmtree(old.rename(draft))

    def evaluation(self, name: str) -> Path:
        return self.path / "evaluations" / name

    def _checkpoint(self, step: int) -> Path:
        return self.path / "checkpoints" / f"step-{step}"
