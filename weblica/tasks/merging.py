"""Makes one set of several. Two tasks are the same if they ask the same in the same place, whatever their ids."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from weblica.core.task import Task


def merge(sets: Iterable[Sequence[Task]]) -> list[Task]:
    """Of duplicates, the first stays, unless a later one says better how it is scored. Children follow their parents.

    Tasks whose checks differ are no duplicates: there the same words stand for different things.
    """
    kept: list[Task] = []
    twins: dict[bytes, list[int]] = {}
    parents: dict[int, int] = {}
    for tasks in sets:
        places, children = dict[str, int](), dict[int, str]()
        for task in tasks:
            alike = twins.setdefault(_essence(task), [])
            place = next((place for place in alike if _agree(kept[place], task)), len(kept))
            places.setdefault(task.id, place)
            if place == len(kept):
                alike.append(place)
                kept.append(task)
            elif _detail(task) > _detail(kept[place]):
                kept[place] = task
            if task.parent and kept[place] is task:
                children[place] = task.parent
        parents |= {place: places[parent] for place, parent in children.items() if parent in places}

    ids = list(unique_ids([task.id for task in kept]))
    for place, task in enumerate(kept):
        parent = ids[parents[place]] if place in parents else task.parent
        if (ids[place], parent) != (task.id, task.parent):
            kept[place] = task.model_copy(update={"id": ids[place], "parent": parent})
    return kept


def unique_ids(ids: Sequence[str]) -> Iterator[str]:
    """The first with an id keeps it. Later ones get `-2`, `-3` and so on."""
    taken, numbers = set(ids), dict[str, int]()
    for name in ids:
        if name not in numbers:
            numbers[name] = 1
            yield name
            continue
        numbers[name] = next(number for number in count(numbers[name] + 1) if f"{name}-{number}" not in taken)
        taken.add(fresh := f"{name}-{numbers[name]}")
        yield fresh


def _essence(task: Task) -> bytes:
    asked = " ".join(unicodedata.normalize("NFC", task.instruction).casefold().split())
    page = re.sub(r"^https?://[^/]*|/$", "", task.url or "")
    place = task.snapshot and (task.snapshot.digest or task.snapshot.path)
    parts = asked, task.site if task.url and task.url[0] != "/" else "", page, place, task.clock, task.env
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).digest()


def _agree(one: Task, other: Task) -> bool:
    return not one.checks or not other.checks or one.checks == other.checks


def _detail(task: Task) -> tuple[bool, ...]:
    return bool(task.checks), bool(task.solution), bool(task.rubric), bool(task.reference)
