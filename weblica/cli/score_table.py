"""Prints scores as a table."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from weblica.cli.output import count, percent

if TYPE_CHECKING:
    from weblica.rollout.runs.scores import Breakdown, Score

_MOST_ROWS = 16


def score_lines(total: "Score", by: "Breakdown") -> Iterator[str]:
    """The table and its footnotes. A grouping with one member is left out, since it would repeat the total."""
    groups = {name: scores for name, scores in vars(by).items() if len(scores) > 1}
    if by.site.keys() == by.benchmark.keys():  # as with text environments, whose ids are both
        groups.pop("site", None)
    shown = {name: scores for name, scores in groups.items() if len(scores) <= _MOST_ROWS or name != "site"}
    width = max((min(40, len(label)) + 2 for scores in shown.values() for label in scores), default=3)
    yield f"{'':{width}}  success  95% interval  episodes  env errors  unjudged  steps"
    yield _row("All", total, width)
    for name, scores in shown.items():
        yield f"By {name}"
        yield from (_row(f"  {label[:40]}", score, width) for label, score in scores.items())
    if "site" in groups.keys() - shown.keys():
        yield f"--json and the report have each of the {len(by.site):,} sites."
    if len(total.pass_at) > 1:
        yield ", ".join(f"pass@{k} {rate:.1%}" for k, rate in total.pass_at.items())
    if total.left_snapshot:
        yield f"{count(total.left_snapshot, 'episode')} left the snapshot. {_others(total.success_rate_inside)}"
    if total.write_refused:
        yield (
            f"The guards refused a write in {count(total.write_refused, 'episode')}, scored like any other. "
            f"{_others(total.success_rate_unrefused)} "
            "If the site is yours to change, begin a new run with --allow-writes."
        )
    if total.tokens_in or total.tokens_out:
        yield f"{total.tokens_in:,} tokens in and {total.tokens_out:,} out."


def _others(rate: float | None) -> str:
    return "No other was scored." if rate is None else f"The others' success is {percent(rate)}."


def _row(label: str, score: "Score", width: int) -> str:
    interval = f"{100 * score.interval[0]:.1f}-{score.interval[1]:.1%}" if score.interval else "-"
    counts = f"{score.episodes:8,}  {score.env_error:10,}  {score.unjudged:8,}"
    return f"{label:{width}}  {percent(score.success_rate):>7}  {interval:>12}  {counts}  {score.mean_steps:5.1f}"
