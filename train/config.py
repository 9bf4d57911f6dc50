"""Everything that decides a training run, and its TOML form. A field's docstring is its comment in `training.toml`."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from importlib.resources import files
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from weblica.core.errors import InputError, first_problem
from weblica.core.io.files import StrPath, read_text
from weblica.core.io.versions import read_version
from weblica.env.registry import is_env_id
from weblica.llm.endpoint import Endpoint

Share = Annotated[float, Field(ge=0, le=1)]
GROUP_METHODS = ("grpo", "dr-grpo", "rloo")


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class TaskSettings(_Section):
    """The `[tasks]` table: what to train on, and in which mix."""

    sources: tuple[str, ...] = ()
    """Task files, or ids of text environments. With none, sites are synthesized."""
    weights: tuple[PositiveFloat, ...] = ()
    """One for each source. With none, a source weighs as much as it has tasks."""
    bands: tuple[()] | tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = ()
    """Weights of easy, medium and hard tasks, such as [2, 5, 3]. With none, a source's tasks are drawn evenly."""
    max_steps: tuple[PositiveInt, PositiveInt, PositiveInt] = (10, 20, 30)
    """Step caps of easy, medium and hard tasks on the web. A task of unknown difficulty counts as medium."""
    sites: PositiveInt = 200
    """How many nav and search sites to synthesize if there are no sources."""


class AgentSettings(_Section):
    """The `[agent]` table: how the model is prompted, and how it replies."""

    choose: bool = False
    """The model picks one of the valid actions by its label, instead of writing freely. For small models."""
    text: bool = False
    """The model gets no screenshots. This is set for a model without vision."""
    dialect: Literal["weblica", "qwen3-vl", "qwen3.5"] = "weblica"
    """How a model that writes freely spells its actions."""
    window: NonNegativeInt = 4
    """Earlier steps that the model sees in full."""
    memory: bool = False
    """Ask the model to keep notes in its replies."""
    context: Annotated[int, Field(ge=64)] = 8192
    """The most tokens of a prompt and its reply. Older steps are dropped whole to fit."""
    max_tokens: PositiveInt = 512
    """The most tokens of a reply."""

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if self.max_tokens >= self.context:
            raise ValueError("max_tokens must be less than context, which holds the prompt too")
        return self


class SamplerSettings(_Section):
    """The `[sampler]` table: where and how replies are generated."""

    url: str = ""
    """A vLLM server, such as "http://localhost:8000". Without one, sampling runs in this process."""
    device: str = ""
    """Such as "cuda:1". By default it is the learner's, and the two share the frozen weights."""
    batch: PositiveInt = 16
    """Replies at once. Each has a KV cache as long as the context."""
    temperature: PositiveFloat = 1.0
    """The learner computes its log-probabilities at the same temperature."""
    top_k: NonNegativeInt = 0
    """0 keeps every token. This and top_p are for free writing."""
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    """1 keeps every token."""


class AlgorithmSettings(_Section):
    """The `[algorithm]` table: the batch, the advantage estimator and the loss."""

    name: Literal["dr-grpo", "grpo", "rloo", "rebn", "reinforce", "ppo", "filtered-reinforce"] = "dr-grpo"
    """dr-grpo, grpo, rloo, rebn, reinforce, ppo or filtered-reinforce."""
    groups: PositiveInt = 16
    """Tasks in a step. For the first three methods, only groups with mixed rewards count."""
    group_size: PositiveInt = 8
    """Episodes on each of those tasks."""
    staleness: NonNegativeInt = 2
    """By how many steps a sample may be out of date. 0 is synchronous."""
    outcome_only: bool = False
    """Learn from 1 for a success and 0 for all else, and not from a text environment's own rewards."""
    gamma: Share = 1.0
    """The discount, for rebn, reinforce and ppo."""
    gae_lambda: Share = 0.95
    """The lambda of generalised advantage estimation, for ppo."""
    value_weight: NonNegativeFloat = 0.5
    """The weight of the critic's squared error, for ppo."""
    clip: PositiveFloat = 0.2
    """PPO's epsilon: the probability ratio is clipped this far from 1."""
    dual_clip: Annotated[float, Field(gt=1)] = 3.0
    """The most that the ratio may multiply a negative advantage by."""
    weight_cap: Annotated[float, Field(gt=1)] = 5.0
    """The largest importance weight. A token that is this many times likelier now than when sampled is dropped."""
    kl: NonNegativeFloat = 0.0
    """The weight of the KL divergence from the reference policy, which is the one that RL began with."""
    normaliser: PositiveFloat = 10.0
    """An episode's summed loss is divided by this, and never by its length."""
    replay_steps: PositiveInt = 4
    """filtered-reinforce draws from the successes of this many steps."""
    replay_turns: PositiveInt = 1800
    """filtered-reinforce draws this many turns for an update."""

    @model_validator(mode="after")
    def _can_compare(self) -> Self:
        if self.name in GROUP_METHODS and self.group_size < 2:
            raise ValueError(f"{self.name} compares the episodes of a group, so group_size must be at least 2")
        return self


class LearnerSettings(_Section):
    """The `[learner]` table: which weights are trained, the optimiser, and memory."""

    device: str = ""
    """Such as "cpu". By default it is a CUDA GPU, if there is one."""
    lora_rank: NonNegativeInt = 16
    """0 trains all of the language model's weights. A vision tower stays frozen."""
    lora_targets: tuple[str, ...] = ()
    """Such as ["q_proj", "v_proj"]. With none, it is all of the decoder's linear layers."""
    learning_rate: NonNegativeFloat = 1e-5
    """AdamW's learning rate."""
    warmup: NonNegativeInt = 0
    """Optimiser steps over which the learning rate rises."""
    schedule: Literal["constant", "cosine"] = "constant"
    """constant, or cosine, which falls to 0 over the run."""
    weight_decay: NonNegativeFloat = 0.0
    """AdamW's weight decay."""
    gradient_clip: PositiveFloat = 1.0
    """The largest norm of the gradient."""
    epochs: PositiveInt = 1
    """Passes over a step's turns."""
    mini_batch: NonNegativeInt = 0
    """Turns in an optimiser step. 0 is all of them."""
    pass_tokens: PositiveInt = 10_000
    """Tokens in a micro-batch. It sets the memory needed, and does not change the gradient."""
    checkpointing: bool = False
    """Gradient checkpointing: slower, in much less memory."""
    compile: bool = True
    """Compile the layers, on CUDA. The first step is then slow."""
    image_cache_mb: NonNegativeInt = 4000
    """The size of the cache of screenshots' features."""


class WarmStartSettings(_Section):
    """The `[warm_start]` table: supervised fine-tuning before RL."""

    episodes: NonNegativeInt = 0
    """Successful episodes to imitate before RL. They are the tasks' own solutions, unless there is a run."""
    run: str = ""
    """An evaluation whose successes to imitate."""
    epochs: PositiveInt = 2
    """Passes over those episodes."""
    batch: PositiveInt = 2
    """Episodes in an optimiser step."""
    learning_rate: NonNegativeFloat = 1e-5
    """The learning rate, in place of the learner's."""


class EvaluationSettings(_Section):
    """The `[evaluation]` table: when and on what the policy is tested."""

    every: NonNegativeInt = 10
    """Steps between evaluations, besides those at the start and the end. 0 is none at all."""
    sources: tuple[str, ...] = ()
    """With none, a fifth of the training sites are held out, up to what the limit needs."""
    limit: PositiveInt = 100
    """The most tasks from each source."""
    temperature: NonNegativeFloat = 0.0
    """The temperature of evaluations. It is also the default of `weblica eval` for the run's checkpoints."""


class OutputSettings(_Section):
    """The `[output]` table: checkpoints and trackers."""

    checkpoint_every: PositiveInt = 1
    """Steps between checkpoints."""
    keep: PositiveInt = 2
    """How many of the latest checkpoints to keep. That of step 0, from before RL, is kept besides."""
    tensorboard: bool = False
    """Write the metrics to the run's `tensorboard` folder too."""
    wandb: str = ""
    """Send the metrics to this Weights & Biases project too."""


class Settings(_Section):
    """All the settings of a training run."""

    model: str = Field(min_length=1)
    """A hub id or a folder."""
    seed: int = 0
    """It seeds the sites, the draws of tasks, the adapter's first weights and the sampling."""
    steps: NonNegativeInt = 100
    """Rounds of collecting and updating."""
    minutes: NonNegativeFloat = 0.0
    """RL ends with the step in which it has run this long. 0 is no limit."""
    envs: NonNegativeInt = 0
    """Episodes at once. 0 is twice the sampler's batch."""
    tasks: TaskSettings = TaskSettings()
    agent: AgentSettings = AgentSettings()
    sampler: SamplerSettings = SamplerSettings()
    algorithm: AlgorithmSettings = AlgorithmSettings()
    learner: LearnerSettings = LearnerSettings()
    warm_start: WarmStartSettings = WarmStartSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    output: OutputSettings = OutputSettings()

    def with_changes(self, table: str, **values: object) -> Self:
        """A copy with other values in one table. They are not validated."""
        return self.model_copy(update={table: getattr(self, table).model_copy(update=values)})


TRAINING_VERSION = 1
"""The format version of a run's folder and of its settings."""
PRESETS = ("cpu", "cpu-text", "weblica", "webgym", "gem")

Flat = dict[str, Any]
"""Settings by their dotted names, such as `learner.epochs`."""


def flattened(tables: Mapping[str, Any], prefix: str = "") -> Flat:
    """From tables to dotted names, in lower case and with underscores."""
    flat: Flat = {}
    for name, value in tables.items():
        if isinstance(value, Mapping) and not prefix:
            entries = flattened(value, f"{name}.")
        else:
            entries = {f"{prefix}{name}".lower().replace("-", "_"): value}
        if twice := entries.keys() & flat.keys():
            raise InputError(f"The setting {min(twice)} is given twice. Keep one of them.")
        flat |= entries
    return flat


def read_config(path: StrPath) -> Flat:
    """Reads a TOML file of settings. Paths in it are relative to the file."""
    try:
        flat = flattened(tomllib.loads(read_text(path, "configuration")))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. See `weblica train --show` for an example.") from None
    read_version(flat.pop("version", None), TRAINING_VERSION, str(path))
    return resolve_paths(flat, os.path.dirname(path))


def read_preset(name: object) -> Flat:
    name = str(name).lower()
    if name not in PRESETS:
        raise InputError(f"There is no preset {name!r}. The presets are {', '.join(PRESETS)}.")
    return flattened(tomllib.loads((files("weblica.train") / "presets" / f"{name}.toml").read_text("utf-8")))


def read_change(text: str) -> Flat:
    """Reads the `NAME=VALUE` of `--set`. A value that is not TOML is taken as a string."""
    name, is_pair, value = (part.strip() for part in text.partition("="))
    if not is_pair:
        raise InputError(f"{text!r} sets nothing. Write it as NAME=VALUE, such as learner.learning_rate=1e-4.")
    try:
        return {name: tomllib.loads(f"value = {value}")["value"]}
    except (tomllib.TOMLDecodeError, RecursionError):
        return {name: value}


def resolve_paths(flat: Flat, folder: StrPath) -> Flat:
    """Makes the paths among the settings absolute, so that a run can resume from any working directory."""

    def resolve(name: object, must_exist: bool = False) -> object:
        if not isinstance(name, str | os.PathLike) or not name or is_env_id(name):
            return name
        path = os.path.abspath(os.path.join(folder, os.path.expanduser(name)))
        return str(name) if must_exist and not os.path.isdir(path) else path

    resolved = dict(flat)
    for name, value in flat.items():
        if name in ("tasks.sources", "evaluation.sources"):
            resolved[name] = [resolve(source) for source in (value if isinstance(value, list | tuple) else [value])]
        elif name in ("model", "warm_start.run"):
            resolved[name] = resolve(value, must_exist=name == "model")
    return resolved


def require_known(flat: Flat) -> None:
    known = flattened(Settings(model="any").model_dump())
    for name in flat:
        if name not in known:
            same_end = [other for other in known if other.endswith(f".{name.rpartition('.')[2]}")]
            near = same_end or get_close_matches(name, known, 1)
            hint = f"Did you mean {' or '.join(near)}?" if near else "`weblica train --show` lists them."
            raise InputError(f"There is no setting {name}. {hint}")


def validate_settings(flat: Flat) -> Settings:
    """Validates the settings, and names the first mistake."""
    require_known(flat)
    tables = dict[str, Any]()
    for name, value in flat.items():
        table, _, key = name.rpartition(".")
        (tables.setdefault(table, {}) if table else tables)[key] = value
    try:
        return Settings.model_validate(tables)
    except ValidationError as error:
        raise InputError(f"The setting {first_problem(error)}. `weblica train --show` explains each.") from None


def without_secrets(settings: Settings) -> Settings:
    """The settings as files and trackers may have them: without a login or key in the sampler's address."""
    url = settings.sampler.url
    if not url or ("@" not in url and Endpoint(url, "", "").hide(url) == url):
        return settings
    return settings.with_changes("sampler", url=Endpoint(url, "", "").shown)


def as_toml(settings: Settings) -> str:
    return "\n".join([f"version = {TRAINING_VERSION}", *_toml_lines(settings)]) + "\n"


def _toml_lines(table: BaseModel) -> Iterator[str]:
    for name, field in type(table).model_fields.items():
        value = getattr(table, name)
        if isinstance(value, BaseModel):
            yield from ("", f"[{name}]", *_toml_lines(value))
        else:
            yield f"{name} = {json.dumps(value, ensure_ascii=False)}  # {field.description}"
