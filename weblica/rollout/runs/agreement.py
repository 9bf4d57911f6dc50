"""How far a judge agrees with exact checks. A success is the positive case."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from weblica.core.episode import Episode


@dataclass
class Agreement:
    """A confusion matrix of the judge's second opinions against the checks' verdicts, and its rates."""

    episodes: int
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int
    unjudged: int
    blocked: int
    """Blocked and unjudged episodes are in no rate."""
    precision: float | None
    recall: float | None
    accuracy: float | None


def agreement(episodes: Iterable[Episode]) -> Agreement | None:
    """Compares the episodes that have both the checks' verdict and a second opinion. None if there is no such one."""
    pairs = Counter(
        (episode.second_opinion.outcome, episode.verdict.outcome == "success")
        for episode in episodes
        if episode.second_opinion and episode.verdict.by == "checks"
    )
    if not pairs:
        return None
    passed, overrated = pairs["success", True], pairs["success", False]
    underrated, failed = pairs["failure", True], pairs["failure", False]
    return Agreement(
        episodes=pairs.total(),
        true_positives=passed,
        false_positives=overrated,
        false_negatives=underrated,
        true_negatives=failed,
        unjudged=pairs["unjudged", True] + pairs["unjudged", False],
        blocked=pairs["env_error", True] + pairs["env_error", False],
        precision=_share(passed, overrated),
        recall=_share(passed, underrated),
        accuracy=_share(passed + failed, overrated + underrated),
    )


def _share(right: int, wrong: int) -> float | None:
    return right / (right + wrong) if right + wrong else None
