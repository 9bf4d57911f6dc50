"""What a model is asked to write about, and in which style. Left to choose, it makes the same site every time."""

from functools import cache
from importlib.resources import files

from weblica.synth.site import SiteSpec


def draw_topic(spec: SiteSpec) -> tuple[str, str]:
    """A category, and the description of a visual style."""
    return spec.deal(_listed("categories"), "topic"), spec.deal(_listed("styles"), "topic's style")


@cache
def _listed(name: str) -> list[str]:
    return (files(__package__) / "subjects" / f"{name}.txt").read_text(encoding="utf-8").splitlines()
