"""What a run's scores do not tell: why episodes failed or have no verdict, and why replies were of no use."""

from collections import Counter
from collections.abc import Iterable, Sequence

from weblica.core.episode import Episode
from weblica.core.urls import origin_of
from weblica.judge import Blocklist
from weblica.rollout.runs.store import Run

_HOSTS_NAMED = 5


def environment_errors(episodes: Sequence[Episode]) -> list[str]:
    return _commonest(
        "Environment error", (one.verdict.reason for one in episodes if one.verdict.outcome == "env_error")
    )


def failures(episodes: Sequence[Episode]) -> list[str]:
    verdicts = (one.verdict for one in episodes if one.verdict.outcome == "failure")
    return _commonest("The commonest failure", (verdict.reason[:300] for verdict in verdicts if verdict.reason))


def unjudged(episodes: Sequence[Episode]) -> list[str]:
    return _commonest("Unjudged", (one.verdict.reason for one in episodes if one.verdict.outcome == "unjudged"))


def format_errors(episodes: Sequence[Episode]) -> list[str]:
    errors = Counter(turn.error or "" for episode in episodes for turn in episode.turns if turn.is_unparsed)
    label = f"Replies that could not be parsed: {errors.total():,}. The commonest error"
    return [f"{label} ({number:,}): {error[:300]}" for error, number in errors.most_common(1)]


def blocklisted_hosts(run: Run, episodes: Sequence[Episode]) -> list[str]:
    blocklist = Blocklist()
    listed = [origin for origin in blocking_origins(run, episodes) if blocklist.rests(origin)]
    more = len(listed) - _HOSTS_NAMED
    return [*map(blocklist.explain, listed[:_HOSTS_NAMED]), *[f"The same holds for {more:,} more."] * (more > 0)]


def blocking_origins(run: Run, episodes: Sequence[Episode]) -> list[str]:
    """The live sites that, by a verdict or a second opinion, blocked one of these episodes."""
    blocked = (one for one in episodes if one.verdict.blocked or (one.second_opinion and one.second_opinion.blocked))
    return sorted({origin_of(url) for one in blocked if not one.digest and (url := run.task_of(one).url)})


def _commonest(label: str, reasons: Iterable[str]) -> list[str]:
    return [f"{label} ({number}): {reason}" for reason, number in Counter(reasons).most_common(1)]
