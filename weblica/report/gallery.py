"""The page of a `synth` run: its sites, their tasks, and what proof rejected."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from weblica.core.task import Task
from weblica.report.checks import in_words
from weblica.report.film import caption
from weblica.report.pages import write_page

_LARGE_PICTURES = 200  # with more sites they are small, so that the page stays light
_MAX_PIXELS = 4_000_000


@dataclass(frozen=True)
class GallerySite:
    """One site of a gallery, with its tasks."""

    name: str
    category: str
    skills: Sequence[str]
    snapshot: str | None
    tasks: Sequence[Task]
    style: str = ""
    picture: Path | None = None
    failure: str | None = None
    rejected: Sequence[tuple[str, str, str]] = ()
    """The instruction, reason and detail of each task that proof rejected."""
    faults: Sequence[str] = ()


def write_gallery(path: Path, name: str, made_by: str, sites: Sequence[GallerySite]) -> None:
    width = 640 if len(sites) <= _LARGE_PICTURES else 320
    tasks = [task for site in sites for task in site.tasks]
    write_page(
        path,
        "gallery.html",
        name=name,
        made_by=made_by,
        kept=sum(not site.failure for site in sites),
        tasks=len(tasks),
        skills=dict(Counter(skill for task in tasks for skill in task.skills).most_common()),
        bands=dict(Counter(task.band for task in tasks if task.band).most_common()),
        reasons=dict(Counter(reason for site in sites for _, reason, _ in site.rejected).most_common()),
        sites=[
            vars(site)
            | {
                "picture": site.picture and _thumbnail(site.picture, width),
                "tasks": [_task(task) for task in site.tasks],
            }
            for site in sites
        ],
    )


def _task(task: Task) -> dict[str, Any]:
    return {
        "id": task.id,
        "instruction": task.instruction,
        "skills": task.skills,
        "difficulty": task.difficulty,
        "band": task.band,
        "proven": task.is_proven,
        "setup": [caption(action) for action in task.setup],
        "checks": [in_words(check) for check in task.checks],
        "solution": [caption(action) for action in task.solution or ()],
    }


def _thumbnail(path: Path, width: int) -> str | None:
    """A small JPEG as a data URI, or None. It is encoded anew, so no byte of a stranger's file reaches the page."""
    try:
        with Image.open(path, formats=["JPEG"]) as image:
            if image.width * image.height > _MAX_PIXELS:
                return None
            image.thumbnail((width, width), reducing_gap=1)
            encoded = io.BytesIO()
            image.convert("RGB").save(encoded, "JPEG", quality=70, optimize=True)
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
