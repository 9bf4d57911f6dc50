"""The look's tables."""

import tomllib
from importlib.resources import files
from typing import Any

_STYLE_FILES = ("any", "shop", "directory", "booking", "media", "institution", "app")
"""Their order decides which style a seed draws."""


def read_table(name: str) -> dict[str, Any]:
    return tomllib.loads((files("weblica.synth.kit.look") / f"{name}.toml").read_text(encoding="utf-8"))


def read_styles() -> dict[str, Any]:
    return {name: traits for file in _STYLE_FILES for name, traits in read_table(f"styles/{file}").items()}
