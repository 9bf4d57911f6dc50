"""WebGym's decomposition: makes easier tasks from subsets of the fact groups in a hard task's rubric."""

from collections.abc import Sequence
from itertools import combinations

from weblica.core.task import Task

LARGE_GROUP = 3
"""A child task needs at least one group with this many facts."""
MOST_CHILDREN = 254
"""The number that eight large groups give. A task that would have more children is left whole."""


def child_count(sizes: Sequence[int]) -> int:
    """How many children a task has whose groups have these numbers of facts."""
    small = sum(size < LARGE_GROUP for size in sizes)
    return max(0, (1 << len(sizes)) - (1 << small) - 1)


def subsets(sizes: Sequence[int]) -> list[tuple[int, ...]]:
    """The indices of each proper subset of the groups that includes a large group, smallest subsets first."""
    if not 0 < child_count(sizes) <= MOST_CHILDREN:
        return []
    every = (subset for length in range(1, len(sizes)) for subset in combinations(range(len(sizes)), length))
    return [subset for subset in every if any(sizes[index] >= LARGE_GROUP for index in subset)]


def children(task: Task) -> list[Task]:
    """One task for each subset of the rubric. They keep the parent's instruction, for the caller to rewrite."""
    return [_child(task, subset) for subset in subsets([len(group.facts) for group in task.rubric])]


def _child(task: Task, subset: tuple[int, ...]) -> Task:
    rubric = tuple(task.rubric[index] for index in subset)
    changes = {
        "id": f"{task.id}-{'+'.join(str(index + 1) for index in subset)}",
        "parent": task.id,
        "rubric": rubric,
        "difficulty": sum(len(group.facts) for group in rubric),
        "reference": None,
        "checks": (),
        "solution": None,
        "proof": None,
    }
    return task.model_copy(update=changes)
