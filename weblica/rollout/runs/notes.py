"""Notes that go with a run's scores: why episodes failed or have no verdict, and why replies could not be parsed."""

from collections import Counter
from collections.abc import Sequence

from weblica.core.episode import Episode, Outcome
from weblica.core.urls import origin_of
from weblica.judge import Blocklist
from weblica.rollout.runs.store import Run

_HOSTS_NAMED = 5
_LABELS = {"env_error": "Environment error", "failure": "The commonest failure", "unjudged": "Unjudged"}


def commonest_reason(episodes: Sequence[Episode], outcome: Outcome) -> list[str]:
    """A note on the commonest reason for this outcome, if any episode has it."""
    reasons = [episode.verdict.reason for episode in episodes if episode.verdict.outcome == outcome]
    if outcome == "failure":
        reasons = [reason[:300] for reason in reasons if reason]
    return [f"{_LABELS[outcome]} ({number}): {reason}" for reason, number in Counter(reasons).most_common(1)]


def without_verdict(number: int) -> str:
    """The end of a line of progress."""
    return f", {number} without a verdict" if number else ""


def format_errors(episodes: Sequence[Episode]) -> list[str]:
    errors = Counter(turn.error or "" for episode in episodes for turn in episode.turns if turn.is_unparsed)
    label = f"Replies that could not be parsed: {errors.total():,}. The commonest error"
    return [f"{label} ({number:,}): {error[:300]}" for error, number in errors.most_common(1)]


def blocklisted_hosts(run: Run, episodes: Sequence[Episode]) -> list[str]:
    blocklist = Blocklist()
    listed = [origin for origin in blocking_origins(run, episodes) if blocklist.rests(origin)]
    notes = [blocklist.explain(origin) for origin in listed[:_HOSTS_NAMED]]
    if len(listed) > _HOSTS_NAMED:
        notes.append(f"The same holds for {len(listed) - _HOSTS_NAMED:,} more.")
    return notes


def blocking_origins(run: Run, episodes: Sequence[Episode]) -> list[str]:
    """The live sites that, by a verdict or a second opinion, blocked one of these episodes."""
    blocked = (one for one in episodes if one.verdict.blocked or (one.second_opinion and one.second_opinion.blocked))
    return sorted({origin_of(url) for one in blocked if not one.digest and (url := run.task_of(one).url)})
