"""Which tasks two runs share, and how each went in one against the other."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean

from weblica.core.episode import Episode
from weblica.core.task import Task

Key = tuple[str, str]
"""A benchmark and a task's id."""

_BLANK = "\0"


def shared_tasks(
    ours: Mapping[Key, Task], theirs: Mapping[Key, Task], stand_ins: Collection[str] = ()
) -> dict[Key, Key]:
    """Their key for each of ours. A task is the same if its id and instruction are, but for its passwords' stand-ins.

    A benchmark is only named after its file, so the name matters only where a task is in several.
    """

    def is_same(our_key: Key, their_key: Key) -> bool:
        return _reads_alike(ours[our_key].instruction, theirs[their_key].instruction, stand_ins)

    pairs = {key: key for key in ours if key in theirs and is_same(key, key)}
    unpaired = defaultdict(list)
    for key, task in theirs.items():
        if key not in pairs:
            unpaired[task.id].append(key)
    for key, task in ours.items():
        if key not in pairs and (match := next((other for other in unpaired[task.id] if is_same(key, other)), None)):
            unpaired[task.id].remove(match)
            pairs[key] = match
    return {key: pairs[key] for key in ours if key in pairs}


def _reads_alike(ours: str, theirs: str, stand_ins: Collection[str]) -> bool:
    """Each run draws its own stand-ins, which are as long as their passwords."""
    if ours == theirs or len(ours) != len(theirs):
        return ours == theirs
    for stand_in in stand_ins:
        blank = _BLANK * len(stand_in)
        ours, theirs = ours.replace(stand_in, blank), theirs.replace(stand_in, blank)
    return all(one == other or _BLANK in (one, other) for one, other in zip(ours, theirs, strict=True))


def compare_attempts(ours: Sequence[Episode], theirs: Sequence[Episode]) -> str:
    """By the share of scored attempts that succeeded. An error is no loss."""
    our_rate, their_rate = _rate(ours), _rate(theirs)
    if our_rate is None or their_rate is None:
        return "no verdict"
    if our_rate == their_rate:
        return "tied" if our_rate else "both failed"
    return "won" if our_rate > their_rate else "lost"


def _rate(episodes: Sequence[Episode]) -> float | None:
    rewards = [episode.verdict.reward for episode in episodes if episode.verdict.reward is not None]
    return fmean(rewards) if rewards else None
