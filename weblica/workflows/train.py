"""`weblica train`: picks settings to suit the hardware and the tasks, and synthesizes sites if there are no tasks."""

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weblica.agent.policy import Policy
from weblica.core.errors import InputError
from weblica.core.extras import require
from weblica.core.io.files import StrPath, fresh_path
from weblica.core.progress import Progress, quiet
from weblica.env.blocking import blocking
from weblica.env.make import Options, has_app, options_for_tasks, require_one_app
from weblica.env.registry import is_env_id
from weblica.env.tools.toolbox import check_tools
from weblica.judge import Judge
from weblica.tasks.files import FILE_NAME
from weblica.train.config import (
    Settings,
    flattened,
    read_config,
    read_preset,
    require_known,
    resolve_paths,
    validate_settings,
)
from weblica.train.curriculum import load_curriculum
from weblica.train.folder import Row, TrainingFolder

if TYPE_CHECKING:
    from weblica.train.run import Trained

SKILLS = "nav,search"
SITE_SEEDS = 1_000_000
"""Added to a run's seed, so that the sites of `weblica synth --seed N` are never those that it trained on."""

_TRAIN_MODULES = ("torch", "transformers", "peft", "accelerate")


def choose_settings(
    tasks: StrPath | Iterable[StrPath] = (),
    output: StrPath | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
) -> tuple[Settings, str]:
    """Returns the settings, and what they are based on, in words: a preset, or the run in `output`."""
    sources = [tasks] if isinstance(tasks, str | os.PathLike) else list(tasks)
    given = flattened(settings or {}) | ({"tasks.sources": sources} if sources else {})
    given = (read_config(config) if config else {}) | resolve_paths(given, ".")
    preset = given.pop("preset", None)
    if not preset and output and (folder := TrainingFolder(output)).is_begun:
        return validate_settings(folder.stored() | given), f"the settings in {output}"
    if not preset:
        require_known(given)  # before torch loads
        require("train", "Training", *_TRAIN_MODULES)
        from weblica.train.models.hardware import suitable_preset

        is_text = bool(given.get("tasks.sources")) and all(map(is_env_id, given["tasks.sources"]))
        preset, changes = suitable_preset(is_text, given.get("learner.device"))
        given = changes | given
    return validate_settings(read_preset(preset) | given), f"the preset {preset}"


async def train_async(
    tasks: StrPath | Iterable[StrPath] = (),
    output: StrPath | None = None,
    *,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    judge: Judge | None = None,
    ray: str | None = None,
    workers: int | None = None,
    options: Options | None = None,
    progress: Progress = quiet,
    announce: Progress = quiet,
    watch: Callable[[Row], None] = lambda row: None,
) -> "Trained | None":
    """Trains a model by RL on task files or text environments, or with none on synthesized sites.

    `settings` are by dotted name or by table, and override those of `config`. If `output` is a run, it resumes.
    `announce` gets what was chosen, once at the start, and `watch` each line of the metrics.
    Under `accelerate launch`, all processes but the first return None.
    """
    require("train", "Training", *_TRAIN_MODULES)
    if int(os.environ.get("RANK", "0")):
        from weblica.train.run import run_worker

        await asyncio.to_thread(run_worker)
        return None
    chosen, origin = choose_settings(tasks, output, config, settings)
    folder = TrainingFolder(output or fresh_path("training"))
    options = options_for_tasks(options)
    await asyncio.to_thread(check_tools, options)
    curriculum = await asyncio.to_thread(load_curriculum, chosen, bool(judge)) if chosen.tasks.sources else None
    if curriculum:
        require_one_app([*curriculum.tasks, *curriculum.held_out], options)
    elif has_app(options):
        raise InputError("Synthesized sites have no app. Give a task file for the app's snapshot.")
    task_names = ", ".join(chosen.tasks.sources) or f"{chosen.tasks.sites} synthesized sites ({SKILLS})"
    world_size = int(os.environ.get("WORLD_SIZE", "1"))
    processes = f", in {world_size} processes" if world_size > 1 else ""
    announce(f"Training {chosen.model} by {chosen.algorithm.name} on {task_names}, with {origin}{processes}.")
    announce(f"The run's folder is {folder.path}.")
    for note in curriculum.notes if curriculum else ():
        announce(note)
    from weblica.synth.run import synthesize_async
    from weblica.train.run import Training

    async def make_tasks() -> Path:
        sites = folder.path / "sites"
        await synthesize_async(
            SKILLS,
            sites,
            sites=chosen.tasks.sites,
            seed=chosen.seed + SITE_SEEDS,
            writer="generator",
            progress=progress,
        )
        return sites / FILE_NAME

    return await Training(folder, chosen, judge, options, ray, workers, progress, watch).run(curriculum, make_tasks)


train_policy = blocking(train_async)


def load_policy(model: StrPath, *, temperature: float | None = None, **prompting: Any) -> Policy:
    """Loads a hub id, a model's folder, a checkpoint or a training run as a policy in this process.

    Keywords are `[agent]` settings.
    """
    require("train", "A model without a server", *_TRAIN_MODULES)
    from weblica.train.agent import local_policy

    return local_policy(str(model), temperature, prompting)
