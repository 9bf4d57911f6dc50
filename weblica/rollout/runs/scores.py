"""From episodes to rates, and notes on what the rates do not tell.

Environment errors and unjudged episodes are counted beside a rate, and never in it.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from weblica.core.episode import Episode, Outcome
from weblica.core.task import Task
from weblica.core.urls import origin_of
from weblica.judge import Blocklist
from weblica.rollout.runs.store import Run
from weblica.tasks.merge import folded

Z_95 = 1.959964
_HOSTS_NAMED = 5
_LABELS = {"env_error": "Environment error", "failure": "The commonest failure", "unjudged": "Unjudged"}


@dataclass
class Agreement:
    """A confusion matrix of the judge's second opinions against the checks' verdicts. Success is positive."""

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


@dataclass
class Score:
    """Counts and success rates over a set of episodes."""

    episodes: int
    success: int
    failure: int
    env_error: int
    unjudged: int
    success_rate: float | None
    """Successes as a share of successes and failures. None if there is neither."""
    interval: tuple[float, float] | None
    """The 95% confidence interval of that rate."""
    pass_at: dict[int, float]
    left_snapshot: int
    success_rate_inside: float | None
    """The rate without the episodes that left their snapshot."""
    write_refused: int
    """Episodes in which the guards refused a write. They are scored like any other."""
    success_rate_unrefused: float | None
    """The rate without those episodes."""
    mean_steps: float
    format_errors: int
    tokens_in: int
    tokens_out: int


@dataclass
class Breakdown:
    """A score for each benchmark, skill, band of difficulty and site."""

    benchmark: dict[str, Score]
    skill: dict[str, Score]
    difficulty: dict[str, Score]
    site: dict[str, Score]


def pass_at_k(attempts: int, successes: int, k: int) -> float:
    """The chance that k of these attempts, drawn without replacement, hold a success."""
    return 1 - math.comb(attempts - successes, k) / math.comb(attempts, k)


def wilson(rate: float, n: float) -> tuple[float, float]:
    """Wilson's 95% score interval for a rate over `n` trials."""
    centre = rate + Z_95**2 / (2 * n)
    spread = Z_95 * math.sqrt(rate * (1 - rate) / n + Z_95**2 / (4 * n**2))
    scale = 1 + Z_95**2 / n
    return 0.0 if rate == 0 else (centre - spread) / scale, 1.0 if rate == 1 else (centre + spread) / scale


def interval(tasks: Sequence[tuple[int, int]]) -> tuple[float, float]:
    """Wilson's interval with an effective sample size, from each task's attempts and successes.

    Attempts at one task tend to agree, so they count only for as many independent ones as their variance shows.
    """
    n, successes = (sum(column) for column in zip(*tasks, strict=True))
    rate = successes / n
    variance = sum((won - rate * tried) ** 2 for tried, won in tasks) / n**2
    without_variance = n if 0 < rate < 1 and len(tasks) > 1 else len(tasks)
    independent = rate * (1 - rate) / variance if variance else without_variance
    return wilson(rate, min(n, max(len(tasks), independent)))


def score(episodes: Sequence[Episode]) -> Score:
    outcomes = Counter(episode.verdict.outcome for episode in episodes)
    rewards: dict[tuple[str, str], list[float]] = defaultdict(list)
    for episode in episodes:
        if episode.verdict.reward is not None:
            rewards[episode.key[:2]].append(episode.verdict.reward)
    tasks = [(len(each), round(sum(each))) for each in rewards.values()]
    most = max((tried for tried, _ in tasks), default=0)
    ks = sorted({2**power for power in range(most.bit_length())} | {most} - {0})
    turns = [turn for episode in episodes for turn in episode.turns]
    return Score(
        episodes=len(episodes),
        success=outcomes["success"],
        failure=outcomes["failure"],
        env_error=outcomes["env_error"],
        unjudged=outcomes["unjudged"],
        success_rate=success_rate(episodes),
        interval=interval(tasks) if tasks else None,
        pass_at={k: fmean(pass_at_k(tried, won, k) for tried, won in tasks if tried >= k) for k in ks},
        left_snapshot=sum(episode.left_snapshot for episode in episodes),
        success_rate_inside=success_rate(episode for episode in episodes if not episode.left_snapshot),
        write_refused=sum(episode.write_refused for episode in episodes),
        success_rate_unrefused=success_rate(episode for episode in episodes if not episode.write_refused),
        mean_steps=len(turns) / max(1, len(episodes)),
        format_errors=sum(episode.format_errors for episode in episodes),
        tokens_in=sum(turn.tokens_in for turn in turns),
        tokens_out=sum(turn.tokens_out for turn in turns),
    )


def success_rate(episodes: Iterable[Episode]) -> float | None:
    rewards = [episode.verdict.reward for episode in episodes if episode.verdict.reward is not None]
    return fmean(rewards) if rewards else None


def break_down(episodes: Sequence[Episode], tasks: Mapping[tuple[str, str], Task]) -> Breakdown:
    """Scores the episodes by group. One counts under each skill of its task, in the first spelling seen."""
    names: dict[str, str] = {}

    def by(labels: Callable[[Episode, Task], Iterable[str]], order: Sequence[str] = ()) -> dict[str, Score]:
        groups = defaultdict(list)
        for episode in episodes:
            for label in labels(episode, tasks[episode.key[:2]]):
                groups[label].append(episode)
        return {label: score(groups[label]) for label in order or sorted(groups) if label in groups}

    return Breakdown(
        benchmark=by(lambda episode, _: [episode.benchmark]),
        skill=by(lambda _, task: {names.setdefault(folded(skill), skill) for skill in task.skills}),
        difficulty=by(lambda _, task: [task.band or "unknown"], ("easy", "medium", "hard", "unknown")),
        site=by(lambda _, task: [task.site]),
    )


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
    listed = [origin for origin in blocking_origins(run, episodes) if blocklist.is_listed(origin)]
    notes = [blocklist.explain(origin) for origin in listed[:_HOSTS_NAMED]]
    if len(listed) > _HOSTS_NAMED:
        notes.append(f"The same holds for {len(listed) - _HOSTS_NAMED:,} more.")
    return notes


def blocking_origins(run: Run, episodes: Sequence[Episode]) -> list[str]:
    """The live sites that, by a verdict or a second opinion, blocked one of these episodes."""
    blocked = (one for one in episodes if one.verdict.blocked or (one.second_opinion and one.second_opinion.blocked))
    return sorted({origin_of(url) for one in blocked if not one.digest and (url := run.task_of(one).url)})
