"""What every skill's tasks are made with: a builder of steps and checks, and helpers for moving, forms and lists."""

from weblica.synth.kit.tasks.builder import (
    WORDINGS,
    BadDraw,
    Finder,
    FirstPage,
    Found,
    Goal,
    Recipe,
    TaskBuilder,
    Wording,
    require,
)

__all__ = ["WORDINGS", "BadDraw", "Finder", "FirstPage", "Found", "Goal", "Recipe", "TaskBuilder", "Wording", "require"]
