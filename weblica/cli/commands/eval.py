"""`weblica eval`, `rerun`, `judge` and `envs`."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.options.agent import AgentFlags, agent_options
from weblica.cli.options.episodes import app_options, guard_options, tool_options, worker_options
from weblica.cli.options.judge import JudgeFlags, judge_options
from weblica.cli.output import count, percent, progress, report, reports, rest_line, run, usage_line

if TYPE_CHECKING:
    from weblica.llm import Usage
    from weblica.rollout.runs.evaluate import Evaluated
    from weblica.rollout.runs.rejudge import Rejudged
    from weblica.rollout.runs.rerun import Rerun
    from weblica.rollout.runs.scores import Breakdown, Score

_DIFFERENCES_SHOWN = 10
_MOST_ROWS = 16


def _step_caps(_: click.Context, __: click.Parameter, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(cap) for cap in text.replace("/", ",").split(",")]
    except ValueError:
        raise click.BadParameter("write one number, or three as in 10,20,30.") from None


@click.command("eval")
@click.argument("tasks", nargs=-1, required=True)
@click.option("-o", "--output", metavar="RUN", help="The run's folder. Name it again to go on after a stop.")
@click.option(
    "--policy", metavar="NAME", help="Instead of a model: solution, random, overlap, idle, or your own module:name."
)
@click.option(
    "--attempts",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Episodes for each task, for pass@k. Default: 1.",
)
@click.option(
    "--max-steps",
    metavar="N",
    callback=_step_caps,
    help="The step limit, or three for easy, medium and hard tasks. Default: 30,50,70.",
)
@click.option(
    "--limit", type=click.IntRange(min=1), metavar="N", help="Only N tasks of each benchmark, drawn by the seed."
)
@click.option(
    "--seed", type=int, default=0, metavar="N", help="The pages' and the policy's seed. Default: 0, each recording's."
)
@worker_options
@agent_options
@judge_options
@guard_options
@app_options
@tool_options
@reports
def evaluate(tasks: tuple[str, ...], policy: str | None, agent: AgentFlags, judge: JudgeFlags, **options: Any) -> None:
    """Run an agent on task files or text environments, each a benchmark, and score it.

    `weblica envs` lists the text environments, such as game:Wordle-v0-easy and math:FILE.jsonl.
    """
    from weblica.env.registry import is_env_id
    from weblica.rollout.runs.evaluate import evaluate_async

    served = None if agent.is_local and not policy else agent.unless_policy(policy)
    chosen_judge = judge.for_agent(served) if served else judge.configured()
    with progress() as say:
        actor = served or policy or agent.local(say)
        result = run(evaluate_async(tasks, actor, judge=chosen_judge, progress=say, **options))
    is_web = any(not is_env_id(name) for name in tasks)
    if served and is_web and 2 * result.format_errors > result.mean_steps * result.episodes:
        result.notes.append("Most replies could not be parsed. Check that --dialect is the one that the model knows.")
    if served and result.judged and not judge.model.given:
        result.notes.append(f"{result.judge} judged its own episodes where checks could not. See --judge-model.")
    usage = served.model.usage if served else None
    judge_usage = None
    if chosen_judge and result.judge and chosen_judge.model.usage is not usage:
        judge_usage = chosen_judge.model.usage
    printed = asdict(result) | {"usage": usage and asdict(usage), "judge_usage": judge_usage and asdict(judge_usage)}
    report(printed, _evaluated_lines(result, {"The model": usage, "The judge": judge_usage}), result.ok)


@click.command()
@click.argument("folder", metavar="RUN")
@click.option("--task", "task_ids", metavar="ID", multiple=True, help="Only this task's episodes. Repeatable.")
@click.option("--envs", type=click.IntRange(min=1), metavar="N", help="Episodes at once. Default: cores + 1.")
@reports
def rerun(folder: str, task_ids: tuple[str, ...], envs: int | None) -> None:
    """Play a run's episodes again, and compare the pixels or the text."""
    from weblica.rollout.runs.rerun import rerun_async

    with progress() as say:
        result = run(rerun_async(folder, task_ids, envs=envs, progress=say))
    report(result, _rerun_lines(result), result.identical)


def _evaluated_lines(result: "Evaluated", usages: dict[str, "Usage | None"]) -> Iterator[str]:
    folder = shlex.quote(result.run)
    if result.episodes:
        yield from score_lines(result, result.by)
    yield from (usage_line(usage, who) for who, usage in usages.items() if usage)
    yield from result.notes
    if result.used_app:
        yield f"{count(result.used_app, 'episode')} went on in the app."
    if result.resumed:
        yield f"The run had {count(result.resumed, 'episode')} already, which count without being played again."
    if result.retried:
        yield f"{count(result.retried, 'time')}, an episode lost its browser or its worker and was begun again."
    if result.stopped:
        yield f"Stopped after {result.episodes} of {count(result.planned, 'episode')}. {result.stopped}"
        yield f"To go on, run the same command with -o {folder}."
    if result.episodes:
        yield f"See the episodes with `weblica view {folder}`."


def _rerun_lines(result: "Rerun") -> Iterator[str]:
    for difference in result.differences[:_DIFFERENCES_SHOWN]:
        yield f"{difference.task_id}, attempt {difference.attempt + 1}, differs at step {difference.step}: {difference.what}"
        if difference.now:
            yield f"  then {difference.stored}\n  now  {difference.now}"
    yield from rest_line(result.differences, _DIFFERENCES_SHOWN)
    yield from result.notes
    skipped = f" {result.skipped} that were live, ran code or never began are not run again." if result.skipped else ""
    yield f"{result.identical_episodes} of {count(result.episodes, 'episode')} repeat exactly.{skipped}"


@click.command("judge")
@click.argument("folder", metavar="RUN")
@judge_options
@reports
def judge_run(folder: str, judge: JudgeFlags) -> None:
    """Judge a run's episodes again, or measure a judge against exact checks."""
    from weblica.rollout.runs.rejudge import rejudge_async

    with progress() as say:
        result = run(rejudge_async(folder, judge.required(), progress=say))
    report(result, _rejudged_lines(result), result.ok)


def _rejudged_lines(result: "Rejudged") -> Iterator[str]:
    if result.stopped:
        yield f"Stopped. {result.stopped}"
        yield "The run's verdicts are as they were. The same command goes on from here."
        return
    yield from score_lines(result, result.by)
    if result.judged:
        yield f"{result.judge} judged {count(result.judged, 'episode')} without checks; {result.changed:,} changed."
    if found := result.agreement:
        rates = (
            f"precision {percent(found.precision)}, recall {percent(found.recall)}, accuracy {percent(found.accuracy)}"
        )
        yield f"{result.judge} against the checks of {count(found.episodes, 'episode')}: {rates}."
        yield (
            f"  It passed {found.false_positives:,} that failed, and failed {found.false_negatives:,} that passed."
            f" Not in these rates: {found.unjudged:,} unjudged, {found.blocked:,} blocked."
        )
    yield from result.notes
    yield usage_line(result.usage, "The judge")
    yield f"See the verdicts with `weblica view {shlex.quote(result.run)}`."


@click.command()
@click.argument("family", required=False)
@reports
def envs(family: str | None) -> None:
    """List the text environments, or those of one family, such as game."""
    from weblica.env.text.listing import list_envs

    listed = list_envs(family)
    width = max(len(env["id"]) for env in listed)
    lines = [f"{env['id']:{width}}  {env['about']}".rstrip() for env in listed]
    hint = "`weblica eval` and `weblica train` take an id in place of a task file. Options follow it, as in ID,max_turns=9."
    report({"envs": listed}, [*lines, hint])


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
