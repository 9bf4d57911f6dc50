"""`weblica train`."""

import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.options import given_flags
from weblica.cli.options.episodes import app_options, guard_options, tool_options, worker_options
from weblica.cli.options.judge import JudgeFlags, judge_options
from weblica.cli.output import count, percent, plain, progress, report, reports, run

if TYPE_CHECKING:
    from weblica.train.run import Trained

_COLUMNS = (
    ("step", "step", "d"),
    ("minutes", "minutes", ".1f"),
    ("episodes", "episodes", ",d"),
    ("success", "success_rate", ".0%"),
    ("reward", "mean_reward", ".2f"),
    ("turns", "mean_steps", ".1f"),
    ("errors", "errors", "d"),
    ("entropy", "surprise", ".2f"),
    ("stale", "staleness", ".1f"),
)
"""The progress table's columns: each one's title, its key in a row of metrics, and its format."""


@click.command()
@click.argument("tasks", nargs=-1)
@click.option("-o", "--output", metavar="RUN", help="The run's folder. Name it again to go on after a stop.")
@click.option("--config", metavar="FILE", help="Settings, in TOML.")
@click.option(
    "--preset",
    metavar="NAME",
    help="cpu, cpu-text, weblica, webgym or gem. Default: one that suits the tasks and the machine.",
)
@click.option("--model", metavar="NAME", help="A hub id or a folder. Default: the preset's.")
@click.option(
    "--steps", type=click.IntRange(min=0), metavar="N", help="Rounds of collecting and updating. Default: the preset's."
)
@click.option("--seed", type=int, metavar="N", help="The run's seed. Default: 0.")
@click.option("--set", "changes", metavar="NAME=VALUE", multiple=True, help="Change one setting. Repeatable.")
@click.option("--show", is_flag=True, help="Print all the settings as commented TOML, and do not train.")
@worker_options
@judge_options
@guard_options
@app_options
@tool_options
@reports
def train(
    tasks: tuple[str, ...],
    output: str | None,
    config: str | None,
    changes: tuple[str, ...],
    show: bool,
    judge: JudgeFlags,
    **options: Any,
) -> None:
    """Train a model by RL on task files or text environments. With none, on synthesized sites."""
    from weblica.train.config import as_toml, read_change
    from weblica.workflows.train import choose_settings, train_async

    flags = {name: options.pop(name) for name in ("preset", "model", "steps", "seed", "envs")}
    settings = {name: value for change in changes for name, value in read_change(change).items()}
    settings |= given_flags(flags)
    if show:
        chosen, _ = choose_settings(tasks, output, config, settings)
        return report(chosen.model_dump(), as_toml(chosen).splitlines())
    options |= {"config": config, "settings": settings, "judge": judge.configured()}
    with progress() as say:
        result = run(train_async(tasks, output, progress=say, announce=_print, watch=_ProgressTable().add, **options))
    if result:
        report(result, _trained_lines(result))


@dataclass
class _ProgressTable:
    """Prints a line for each row of metrics, above the status line, and repeats its titles now and then."""

    steps_printed: int = 0

    def add(self, row: dict[str, Any]) -> None:
        if row["kind"] == "warm_start":
            return _print(f"Imitated {count(row['episodes'], 'solved episode')}.")
        if row["kind"] == "evaluation":
            stage = f"after step {row['step']}" if row["step"] else "before RL"
            when = "untrained" if row["untrained"] else stage
            judged = row["success"] + row["failure"]
            return _print(f"Held out, {when}: {percent(row['success_rate'])} of {count(judged, 'task')}.")
        if self.steps_printed % 25 == 0:
            _print("".join(f"{title:>9}" for title, _, _ in _COLUMNS))
        row = row | {"minutes": row["seconds"] / 60, "errors": row["env_error"] + row["unjudged"] + row["blocked"]}
        _print("".join(f"{format(row[name], form) if name in row else '-':>9}" for _, name, form in _COLUMNS))
        self.steps_printed += 1


def _print(line: str) -> None:
    print(plain(line), file=sys.stderr, flush=True)  # on a terminal, the status line has redirected this


def _trained_lines(result: "Trained") -> Iterator[str]:
    folder = shlex.quote(result.run)
    yield f"Trained for {count(result.steps, 'step')} on {count(result.episodes, 'episode')}. The weights are in {result.checkpoint}."
    stages = {"untrained": result.untrained, "before RL": result.before, "now": result.after}
    if rates := [f"{percent(rate)} {stage}" for stage, rate in stages.items() if rate is not None]:
        yield f"Success on the held-out tasks: {', '.join(rates)}."
    yield from result.notes
    yield f"See the curves with `weblica view {folder}`, and test it with `weblica eval TASKS --model {folder}`."
