"""WebGym's rule for making easier tasks of a hard one."""

from collections.abc import Sequence
from itertools import combinations

from weblica.core.task import Task

LARGE_GROUP = 3
MOST_CHILDREN = 254
"""Eight large groups have so many. A task that would have more is left whole."""


def child_count(sizes: Sequence[int]) -> int:
    """`sizes` has the number of facts of each group."""
    small = sum(size < LARGE_GROUP for size in sizes)
    return max(0, (1 << len(sizes)) - (1 << small) - 1)


def subsets(sizes: Sequence[int]) -> list[tuple[int, ...]]:
    """Each proper subset of the groups that holds a large one, by their places, the smallest first."""
    if not 0 < child_count(sizes) <= MOST_CHILDREN:
        return []
    every = (subset for length in range(1, len(sizes)) for subset in combinations(range(len(sizes)), length))
    return [subset for subset in every if any(sizes[index] >= LARGE_GROUP for index in subset)]


def children(task: Task) -> list[Task]:
    """They still have their parent's instruction."""
    found = []
    for subset in subsets([len(group.facts) for group in task.rubric]):
        rubric = tuple(task.rubric[index] for index in subset)
        own = {"id": f"{task.id}-{'+'.join(str(index + 1) for index in subset)}", "parent": task.id, "rubric": rubric}
        dropped = {"reference": None, "checks": (), "solution": None}
        found.append(task.model_copy(update=own | dropped | {"difficulty": sum(len(each.facts) for each in rubric)}))
    return found
