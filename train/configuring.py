"""Settings from a preset, a TOML file and single changes, in that order, and back to commented TOML."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from importlib.resources import files
from typing import Any

from pydantic import BaseModel, ValidationError

from weblica.core.documents import read_version
from weblica.core.errors import InputError, first_problem
from weblica.core.files import StrPath, read_text
from weblica.env.registry import is_env_id
from weblica.llm.endpoint import Endpoint
from weblica.train.settings import Settings

TRAINING_VERSION = 1
"""Of a run's folder, and of its settings."""
PRESETS = ("cpu", "cpu-text", "weblica", "webgym", "gem")

Flat = dict[str, Any]
"""By dotted names, such as `learner.epochs`."""


def flattened(tables: Mapping[str, Any], prefix: str = "") -> Flat:
    flat: Flat = {}
    for name, value in tables.items():
        if isinstance(value, Mapping) and not prefix:
            found = flattened(value, f"{name}.")
        else:
            found = {f"{prefix}{name}".lower().replace("-", "_"): value}
        if twice := found.keys() & flat.keys():
            raise InputError(f"The setting {min(twice)} is given twice. Keep one of them.")
        flat |= found
    return flat


def read_config(path: StrPath) -> Flat:
    """Paths in it are relative to it."""
    try:
        flat = flattened(tomllib.loads(read_text(path, "configuration")))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. See `weblica train --show` for an example.") from None
    read_version(flat.pop("version", None), TRAINING_VERSION, str(path))
    return anchored(flat, os.path.dirname(path))


def read_preset(name: object) -> Flat:
    if (name := str(name).lower()) not in PRESETS:
        raise InputError(f"There is no preset {name!r}. The presets are {', '.join(PRESETS)}.")
    return flattened(tomllib.loads((files("weblica.train") / "presets" / f"{name}.toml").read_text("utf-8")))


def read_change(text: str) -> Flat:
    """`NAME=VALUE`, where a value that is not TOML is a text."""
    name, is_pair, value = (part.strip() for part in text.partition("="))
    if not is_pair:
        raise InputError(f"{text!r} sets nothing. Write it as NAME=VALUE, such as learner.learning_rate=1e-4.")
    try:
        return {name: tomllib.loads(f"value = {value}")["value"]}
    except (tomllib.TOMLDecodeError, RecursionError):
        return {name: value}


def anchored(flat: Flat, folder: StrPath) -> Flat:
    """With its paths absolute, so that a run can go on from anywhere."""

    def place(name: object, must_exist: bool = False) -> object:
        if not isinstance(name, str | os.PathLike) or not name or is_env_id(name):
            return name
        path = os.path.abspath(os.path.join(folder, os.path.expanduser(name)))
        return str(name) if must_exist and not os.path.isdir(path) else path

    found = dict(flat)
    for name, value in flat.items():
        if name in ("tasks.sources", "evaluation.sources"):
            found[name] = [place(source) for source in (value if isinstance(value, list | tuple) else [value])]
        elif name in ("model", "warm_start.run"):
            found[name] = place(value, must_exist=name == "model")
    return found


def require_known(flat: Flat) -> None:
    known = flattened(Settings(model="any").model_dump())
    for name in flat:
        if name not in known:
            same_end = [other for other in known if other.endswith(f".{name.rpartition('.')[2]}")]
            near = same_end or get_close_matches(name, known, 1)
            hint = f"Did you mean {' or '.join(near)}?" if near else "`weblica train --show` lists them."
            raise InputError(f"There is no setting {name}. {hint}")


def checked(flat: Flat) -> Settings:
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
    """For files and trackers. The sampler's address may have a login, or a key."""
    url = settings.sampler.url
    if not url or ("@" not in url and Endpoint(url, "", "").hide(url) == url):
        return settings
    sampler = settings.sampler.model_copy(update={"url": Endpoint(url, "", "").shown})
    return settings.model_copy(update={"sampler": sampler})


def as_toml(settings: Settings) -> str:
    return "\n".join([f"version = {TRAINING_VERSION}", *_lines(settings)]) + "\n"


def _lines(table: BaseModel) -> Iterator[str]:
    for name, field in type(table).model_fields.items():
        if isinstance(value := getattr(table, name), BaseModel):
            yield from ("", f"[{name}]", *_lines(value))
        else:
            yield f"{name} = {json.dumps(value, ensure_ascii=False)}  # {field.description}"
