"""Merges task sets. Two tasks are duplicates if they have the same instruction and start, whatever their ids."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, islice

from weblica.core.task import Task

_INHERITED_FIELDS = (
    "checks",
    "solution",
    "rubric",
    "reference",
    "difficulty",
    "skills",
    "domain",
    "subdomain",
    "timezone",
)
"""What a task takes over from its duplicate, if it has none itself."""
_MOST_NAMED = 10


def merge(sets: Iterable[Sequence[Task]], warn: Callable[[str], None]) -> list[Task]:
    """The tasks of all sets, without duplicates and with unique ids. `parent` follows a parent's new id.

    Of two duplicates the first is kept, unless the later has more to be scored by. Tasks whose scoring conflicts are
    not duplicates, since the same words must mean different things in them.
    """
    kept: list[Task] = []
    firsts: dict[bytes, int] = {}
    conflicts: dict[tuple[bytes, str], int] = {}
    """The tasks that repeat an earlier instruction with other scoring."""
    parents: dict[int, int] = {}
    for tasks in sets:
        indices: dict[str, int] = {}
        children: dict[int, str] = {}
        for task in tasks:
            identity = _identity(task)
            index = firsts.setdefault(identity, len(kept))
            if index < len(kept) and not _agree(kept[index], task):
                index = conflicts.setdefault((identity, ascii(_scoring(task))), len(kept))
            indices.setdefault(task.id, index)
            is_preferred = index == len(kept) or _detail(task) > _detail(kept[index])
            if index == len(kept):
                kept.append(task)
            elif is_preferred:
                kept[index] = _joined(task, kept[index])
            else:
                kept[index] = _joined(kept[index], task)
            if task.parent and is_preferred:
                children[index] = task.parent
        parents |= {index: indices[parent] for index, parent in children.items() if parent in indices}

    ids = list(unique_ids([task.id for task in kept]))
    for index, task in enumerate(kept):
        parent = ids[parents[index]] if index in parents else task.parent
        if (ids[index], parent) != (task.id, task.parent):
            kept[index] = task.model_copy(update={"id": ids[index], "parent": parent})
    if conflicts:
        named = ", ".join(ids[index] for index in islice(conflicts.values(), _MOST_NAMED))
        warn(
            f"Some tasks ask what an earlier one asks, but have another answer, rubric or checks. "
            f"All {len(conflicts):,} were kept: {named}{', ...' if len(conflicts) > _MOST_NAMED else '.'}"
        )
    return kept


def unique_ids(ids: Sequence[str]) -> Iterator[str]:
    """The ids without repeats: the first use of an id keeps it, and later ones get `-2`, `-3` and so on."""
    taken = set(ids)
    numbers: dict[str, int] = {}
    for name in ids:
        if name in numbers:
            numbers[name] = next(number for number in count(numbers[name] + 1) if f"{name}-{number}" not in taken)
            name = f"{name}-{numbers[name]}"
            taken.add(name)
        else:
            numbers[name] = 1
        yield name


def folded(words: str) -> str:
    """The text without differences of case, spacing and Unicode composition."""
    return " ".join(unicodedata.normalize("NFC", words).casefold().split())


def _identity(task: Task) -> bytes:
    """A hash of what the task asks and where it starts."""
    site = task.site if task.url and task.url[0] != "/" else ""
    page = re.sub(r"^https?://[^/]*|/$", "", task.url or "")
    snapshot = (task.snapshot.digest or task.snapshot.path) if task.snapshot else None
    parts = folded(task.instruction), site, page, snapshot, task.clock, task.env, task.setup
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).digest()


def _scoring(task: Task) -> tuple[object, ...]:
    return task.checks, folded(task.reference or ""), [folded(fact) for fact in task.facts], task.timezone


def _agree(one: Task, other: Task) -> bool:
    """Whether the two are scored alike in every respect that both of them state."""
    pairs = zip(_scoring(one), _scoring(other), strict=True)
    return all(not ours or not theirs or ours == theirs for ours, theirs in pairs)


def _joined(task: Task, duplicate: Task) -> Task:
    lacking = [name for name in _INHERITED_FIELDS if not getattr(task, name)]
    return task.model_copy(update={name: getattr(duplicate, name) for name in lacking})


def _detail(task: Task) -> tuple[bool, ...]:
    """How exactly a task can be scored, as a key to compare by."""
    return bool(task.checks), bool(task.solution), bool(task.rubric), bool(task.reference)
