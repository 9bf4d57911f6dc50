"""Runs the examples in the docs."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def example(page, heading, number=0):
    section = (DOCS / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```python\n(.*?)```", section, re.DOTALL)[number]


def run(code):
    """Returns its variables."""
    exec(code, variables := {})  # noqa: S102 - our own docs
    return variables
