"""`weblica tasks propose`, and the report that it shares with `weblica record --tasks`."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.agents import AgentChoice, agent_options
from weblica.cli.casting import own_judge
from weblica.cli.common import count, progress, report, reports, run, usage_line
from weblica.cli.judges import JudgeChoice, judge_options
from weblica.cli.tasks import tasks

if TYPE_CHECKING:
    from weblica.agent import ModelAgent
    from weblica.judge import Judge
    from weblica.rollout.harvest import Harvested


@tasks.command("propose")
@click.argument("source", metavar="SNAPSHOT_OR_DIR")
@click.option("-o", "--output", metavar="T.jsonl", help="The task file. Name it again to go on after a stop.")
@click.option("--count", type=int, default=5, metavar="N", help="Tasks to ask for, for each snapshot. Default: 5.")
@click.option("--envs", type=click.IntRange(min=1), metavar="N", help="Episodes at once.")
@agent_options
@judge_options
@reports
def _propose(source: str, agent: AgentChoice, judge: JudgeChoice, **options: Any) -> None:
    """Have a model write tasks for snapshots, and keep those that can be completed offline."""
    from weblica.synth.proposing.proposing import propose_tasks

    served = agent.required()
    judging = own_judge(served, judge)
    text = served.settings["text"]
    with progress() as say:
        result = run(propose_tasks(source, served.model, served, judging, text=text, progress=say, **options))
    report_harvest(result, served, judging)


def report_harvest(result: "Harvested", agent: "ModelAgent | None", judge: "Judge | None") -> None:
    used = [usage_line(agent.model.usage)] if agent and agent.model.usage.calls else []
    if judge and judge.model.usage.calls and not (agent and agent.model is judge.model):
        used.append(usage_line(judge.model.usage, "The judge"))
    report(result, lambda _: _lines(result, used), result.ok)


def _lines(result: "Harvested", used: list[str]) -> Iterator[str]:
    for reason, number in result.dropped.items():
        first = next(drop for drop in result.drops if drop.reason == reason)
        yield f"Dropped {number}, {reason}{', such as' if number > 1 else ':'} {first.what}\n  {first.detail}"
    yield from used
    yield f"{result.path} has {count(result.tasks, 'task')} that can be completed offline."
    if result.to_retry:
        yield f"The same command, with the same -o, tries {result.to_retry} of the dropped again."
    if result.stopped:
        yield f"Stopped early. {result.stopped}"
    elif result.tasks:
        yield f"Try them with `weblica eval {shlex.quote(result.path)} --policy solution`."
        if result.without_checks:
            yield f"Add --judge-model and --judge-base-url, for the {result.without_checks:,} without checks."
