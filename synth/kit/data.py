"""Reads the kit's own data files, by their paths in this folder."""

import json
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

FOLDER = files("weblica.synth.kit")


@cache
def read_text(path: str) -> str:
    return (FOLDER / path).read_text(encoding="utf-8")


def read_table(path: str) -> dict[str, Any]:
    """The content of a JSON or TOML file."""
    return dict(json.loads(read_text(path))) if path.endswith(".json") else tomllib.loads(read_text(path))
