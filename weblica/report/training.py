"""The page of a training run: its learning curves, its evaluations and its settings."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from weblica.report.charts import Chart, Point, Series, draw_charts
from weblica.report.pages import write_page

Row = Mapping[str, Any]


def write_training_page(
    page: Path, name: str, settings: Mapping[str, Any], rows: Sequence[Row], reports: Mapping[str, str]
) -> None:
    """Writes the page. `settings` go by dotted names. `reports` are the evaluations' URLs, by `evaluation_name`."""
    tables: dict[str, dict[str, Any]] = {}
    for dotted, value in settings.items():
        table, _, key = dotted.rpartition(".")
        tables.setdefault(table or "run", {})[key] = value
    evaluations = {evaluation_name(row): _numbers(row) for row in rows if row["kind"] == "evaluation"}
    steps = [_numbers(row) for row in rows if row["kind"] == "step"]
    write_page(
        page,
        "training.html",
        name=name,
        settings=settings,
        tables=tables,
        last=steps[-1] if steps else {},
        evaluations=evaluations,
        reports=reports,
        charts=[draw_charts([chart]) for chart in _charts(rows) if any(line.points for line in chart.lines)],
    )


def evaluation_name(row: Row) -> str:
    return "untrained" if row.get("untrained") else f"step-{row['step']}"


def curve(rows: Sequence[Row], kind: str, metric: str, across: str = "step") -> list[Point]:
    """The points of one metric, from the rows of a kind that have it. The untrained evaluation is left out."""
    numbers = (_numbers(row) for row in rows if row["kind"] == kind and not row.get("untrained"))
    return [(row[across], row[metric]) for row in numbers if metric in row and across in row]


def _charts(rows: Sequence[Row]) -> Iterator[Chart]:
    def by_step(title: str, *metrics: str | tuple[str, str], percent: bool = False) -> Chart:
        named = (("", one) if isinstance(one, str) else one for one in metrics)
        return Chart(title, [Series(name, curve(rows, "step", metric)) for name, metric in named], percent=percent)

    def with_held_out(title: str, metric: str, **options: Any) -> Chart:
        kinds = (("training", "step"), ("held out", "evaluation"))  # so that training has one colour in all charts
        return Chart(title, [Series(name, curve(rows, kind, metric)) for name, kind in kinds], **options)

    untrained = next((_numbers(row) for row in rows if row.get("untrained")), {})
    levels = {"held out, untrained": untrained["success_rate"]} if "success_rate" in untrained else {}
    yield with_held_out("Success", "success_rate", percent=True, span=(0, 1), levels=levels)
    yield by_step("Reward of an episode", "mean_reward")
    yield with_held_out("Turns of an episode", "mean_steps")
    yield by_step("Entropy, in nats a token", "surprise")
    yield by_step("Log-probability mismatch of sampler and learner", "gap")
    yield by_step("Tokens clipped", "clipped", percent=True)
    yield by_step("Gradient norm", "gradient_norm")
    yield by_step("KL divergence from the reference policy", "kl")
    yield by_step("The critic's squared error", "value_error")
    yield by_step("Staleness, in steps", "staleness")
    yield by_step("Groups not trained on", ("nothing to learn", "rejected_groups"), ("too stale", "stale_groups"))
    errors = ("environment", "env_error"), ("unjudged", "unjudged"), ("blocked", "blocked"), ("format", "format_errors")
    yield by_step("Errors", *errors)
    yield Chart("Episodes a minute", [Series("", _throughput(rows))])
    yield by_step("Seconds of a step", ("waiting for episodes", "waiting_seconds"), ("updating", "update_seconds"))


def _throughput(rows: Sequence[Row]) -> list[Point]:
    seconds, episodes = (dict([(0, 0), *curve(rows, "step", total)]) for total in ("seconds", "episodes"))
    return [
        (step, 60 * (episodes[step] - episodes[before]) / (seconds[step] - seconds[before]))
        for before, step in pairwise(sorted(seconds.keys() & episodes.keys()))
        if seconds[step] > seconds[before]
    ]


def _numbers(row: Row) -> dict[str, float]:
    """The values that can be charted: no text, flag, NaN or infinity."""
    return {name: value for name, value in row.items() if type(value) in (int, float) and abs(value) < 1e100}
