"""Tells whoever evaluates or trains how many of the tasks have not been proven."""

from collections.abc import Collection

from weblica.core.task import Task


def count_unproven(tasks: Collection[Task]) -> int:
    """A text environment needs no proof."""
    return sum(not task.env and not task.is_proven for task in tasks)


def unproven_note(tasks: Collection[Task]) -> list[str]:
    if not (unproven := count_unproven(tasks)):
        return []
    return [f"Unproven tasks, which a cheat may pass: {unproven:,} of {len(tasks):,}. See `weblica tasks prove`."]
