"""The page of a training run: its learning curves, its evaluations and its settings."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from weblica.report.charts import Chart, Point, Series, drawn
from weblica.report.pages import write_page

Row = Mapping[str, Any]


def write_training_page(
    page: Path, name: str, settings: Mapping[str, Any], rows: Sequence[Row], reports: Mapping[str, str]
) -> None:
    """`settings` go by dotted names. `reports` are the addresses of the evaluations' pages, by `evaluation_name`."""
    tables: dict[str, dict[str, Any]] = {}
    for dotted, value in settings.items():
        table, _, key = dotted.rpartition(".")
        tables.setdefault(table or "run", {})[key] = value
    evaluations = {evaluation_name(row): _figures(row) for row in rows if row["kind"] == "evaluation"}
    steps = [_figures(row) for row in rows if row["kind"] == "step"]
    write_page(
        page,
        "training.html",
        name=name,
        settings=settings,
        tables=tables,
        last=steps[-1] if steps else {},
        evaluations=evaluations,
        reports=reports,
        charts=[drawn([chart]) for chart in _charts(rows) if any(line.points for line in chart.lines)],
    )


def evaluation_name(row: Row) -> str:
    return "untrained" if row.get("untrained") else f"step-{row['step']}"


def curve(rows: Sequence[Row], kind: str, measure: str, across: str = "step") -> list[Point]:
    """Of the rows that have it. An evaluation from before the warm start is not on it."""
    found = (_figures(row) for row in rows if row["kind"] == kind and not row.get("untrained"))
    return [(row[across], row[measure]) for row in found if measure in row and across in row]


def _charts(rows: Sequence[Row]) -> Iterator[Chart]:
    def of_steps(title: str, *measures: str | tuple[str, str], percent: bool = False) -> Chart:
        named = (("", one) if isinstance(one, str) else one for one in measures)
        return Chart(title, [Series(name, curve(rows, "step", measure)) for name, measure in named], percent=percent)

    def both(title: str, measure: str, **options: Any) -> Chart:
        kinds = (("training", "step"), ("held out", "evaluation"))  # so that training has one colour in all charts
        return Chart(title, [Series(name, curve(rows, kind, measure)) for name, kind in kinds], **options)

    untrained = next((_figures(row) for row in rows if row.get("untrained")), {})
    levels = {"held out, untrained": untrained["success_rate"]} if "success_rate" in untrained else {}
    yield both("Success", "success_rate", percent=True, span=(0, 1), levels=levels)
    yield of_steps("Reward of an episode", "mean_reward")
    yield both("Turns of an episode", "mean_steps")
    yield of_steps("Surprise, in nats a token", "surprise")
    yield of_steps("Log-probability gap of sampler and learner", "gap")
    yield of_steps("Tokens clipped", "clipped", percent=True)
    yield of_steps("Gradient norm", "gradient_norm")
    yield of_steps("Divergence from the first policy", "kl")
    yield of_steps("The critic's squared error", "value_error")
    yield of_steps("Staleness, in steps", "staleness")
    yield of_steps("Groups not trained on", ("nothing to learn", "rejected_groups"), ("too stale", "stale_groups"))
    errors = ("environment", "env_error"), ("unjudged", "unjudged"), ("blocked", "blocked"), ("format", "format_errors")
    yield of_steps("Errors", *errors)
    yield Chart("Episodes a minute", [Series("", _throughput(rows))])
    yield of_steps("Seconds of a step", ("waiting for episodes", "waiting_seconds"), ("updating", "update_seconds"))


def _throughput(rows: Sequence[Row]) -> list[Point]:
    seconds, episodes = (dict([(0, 0), *curve(rows, "step", total)]) for total in ("seconds", "episodes"))
    return [
        (step, 60 * (episodes[step] - episodes[before]) / (seconds[step] - seconds[before]))
        for before, step in pairwise(sorted(seconds.keys() & episodes.keys()))
        if seconds[step] > seconds[before]
    ]


def _figures(row: Row) -> dict[str, float]:
    return {name: value for name, value in row.items() if type(value) in (int, float) and abs(value) < 1e100}
