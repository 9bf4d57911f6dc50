"""The page of an audit."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from PIL import Image, ImageChops

from weblica.core.actions import Action, parse_action
from weblica.env.apps.screens import Change
from weblica.report.film import Box
from weblica.report.pages import write_page

MOST_CHANGES = 12
_BAND = 12
"""Rows of pixels that differ are marked together in bands of this height."""


@dataclass(frozen=True)
class WrongScreen:
    """`facts` is what `--json` gives of it, and `real` and `replayed` are PNGs."""

    facts: dict[str, Any]
    real: bytes
    replayed: bytes
    changes: Sequence[Change]

    @property
    def actions(self) -> list[Action]:
        return [parse_action(action) for action in self.facts["actions"]]

    @property
    def boxes(self) -> list[Box]:
        return list(_differing(self.real, self.replayed))


def write_audit_page(
    path: Path, name: str, facts: Mapping[str, Any], wrong: Sequence[WrongScreen], private: bool
) -> None:
    write_page(path, "audit.html", private, name=name, facts=facts, wrong=wrong, most_changes=MOST_CHANGES)


def _differing(one: bytes, other: bytes) -> Iterator[Box]:
    """A box around each stretch of rows in which two screens differ."""
    difference = ImageChops.difference(*(Image.open(io.BytesIO(png)).convert("RGB") for png in (one, other)))
    tops = range(0, difference.height, _BAND)
    bands = [(top, difference.crop((0, top, difference.width, top + _BAND)).getbbox()) for top in tops]
    for _, stretch in groupby(bands, lambda band: band[1] is None):
        if boxes := [(box[0], top + box[1], box[2], top + box[3]) for top, box in stretch if box]:
            left, right = min(box[0] for box in boxes), max(box[2] for box in boxes)
            yield left - 4, boxes[0][1] - 4, right - left + 8, boxes[-1][3] - boxes[0][1] + 8
