"""`weblica record` and `weblica recover`."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.commands.check import check_lines
from weblica.cli.commands.tasks import report_task_job
from weblica.cli.options.agent import AgentFlags, agent_options
from weblica.cli.options.episodes import allow_private, storage_state
from weblica.cli.options.judge import JudgeFlags, judge_options
from weblica.cli.options.policy import own_judge, served_agent
from weblica.cli.output import count, progress, report, reports, run

if TYPE_CHECKING:
    from weblica.recorder.batch import Batch
    from weblica.recorder.record import Recorded

_FOR_ONE_SITE = ("flows", "headed", "listen", "into", "misses", "allow_writes")
_NOT_FOR_TASKS = ("urls", "flows", "headed", "listen", "explore", "into", "misses", "deadline")

_output = click.option("-o", "--output", metavar="X.wacz", help="Where to save. Default: a fresh name.")
_force = click.option(
    "--force", is_flag=True, help="Replace the output if it exists, once the recording has succeeded."
)
_keep_secrets = click.option("--keep-secrets", is_flag=True, help="Keep passwords, cookies and tokens in clear.")


def _viewport(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"\s*(\d{1,6})\s*[x,×]\s*(\d{1,6})\s*", text, re.IGNORECASE)):
        raise click.BadParameter("give it as 1280x720.")
    return int(found[1]), int(found[2])


def _headers(_context: click.Context, _option: click.Parameter, lines: tuple[str, ...]) -> dict[str, str] | None:
    if not all(":" in line for line in lines):
        raise click.BadParameter("give it as 'Name: value'.")
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)} or None


@click.command()
@click.argument("url", required=False)
@_output
@click.option("--flow", "flows", metavar="FILE", multiple=True, help="Play this flow as a fresh visitor. Repeatable.")
@click.option("--headed", is_flag=True, help="Record what you do in a browser window, until you close it.")
@click.option(
    "--listen",
    metavar="PORT",
    type=click.IntRange(0, 65535),
    help="Record any client that uses this port as its proxy, until Ctrl-C.",
)
@click.option("--explore", metavar="N", type=click.IntRange(min=0), help="Also go through up to N pages, as a visitor.")
@click.option(
    "--rate",
    type=float,
    metavar="R",
    help="Actions a second, or inf. Default: 4 with --explore, 2 with --tasks.",
)
@click.option("--allow-writes", is_flag=True, help="Let the explorer or the agent change the site.")
@allow_private
@click.option("--into", metavar="X.wacz", help="Add to this snapshot. With -o, the result is a new file.")
@click.option("--misses", metavar="FILE", help="With --into, fetch the reads in this miss log.")
@click.option("--urls", metavar="FILE", help="Record each address of this list into the folder given by -o.")
@click.option("--tasks", metavar="T.jsonl", help="Record a model doing each live task, into the folder given by -o.")
@click.option("--policy", metavar="NAME", help="With --tasks, instead of a model: solution, or your own module:name.")
@click.option(
    "--envs", type=click.IntRange(min=1), metavar="N", help="With --urls or --tasks, the sites or episodes at once."
)
@click.option(
    "--deadline",
    metavar="SECONDS",
    type=float,
    help="With --urls, the time a site may take. Default: 300, and 5 a page explored.",
)
@storage_state
@click.option(
    "--header",
    "headers",
    metavar="'NAME: VALUE'",
    multiple=True,
    callback=_headers,
    help="Send this to the site with every request. Repeatable; never stored.",
)
@click.option("--viewport", metavar="WxH", callback=_viewport, help="The screen's size. Default: 1280x720.")
@click.option("--locale", metavar="TAG", help="The browser's language. Default: en-US.")
@click.option("--timezone", metavar="ZONE", help="The browser's time zone. Default: UTC.")
@click.option("--proxy", metavar="URL", help="Reach the site through this HTTP proxy.")
@click.option("--ca", metavar="FILE", help="Also trust this certificate for the origin.")
@_keep_secrets
@_force
@agent_options
@judge_options
@reports
def record(url: str | None, output: str | None, agent: AgentFlags, judge: JudgeFlags, **given: Any) -> None:
    """Record a live site into a snapshot, and check that it replays."""
    from weblica.core.errors import InputError
    from weblica.recorder.batch import record_many
    from weblica.recorder.record import record_async

    options = {name: value for name, value in given.items() if value is not None and value is not False and value != ()}
    if "tasks" in options:
        if odd := ["An address"] * bool(url) + [_flag(name) for name in _NOT_FOR_TASKS if name in options]:
            raise InputError(f"{odd[0]} cannot be combined with --tasks, where the agent decides what is recorded.")
        return _record_tasks(output, agent, judge, options)
    odd = ["A model"] * (agent.given or judge.model.given) + [
        _flag(n) for n in ("policy", "allow_private") if n in options
    ]
    if odd:
        raise InputError(f"{odd[0]} is for recording by an agent. Give --tasks T.jsonl, or leave it out.")
    if (urls := options.pop("urls", None)) is None:
        if odd := sorted(options.keys() & {"envs", "deadline"}):
            raise InputError(f"--{odd[0]} is for a list of sites. Give --urls FILE, or leave it out.")
        with progress() as say:
            result = run(record_async(url, output, progress=say, **options))
        return report(result, recorded_lines)
    if odd := ["An address"] * bool(url) + [_flag(name) for name in _FOR_ONE_SITE if name in options]:
        raise InputError(f"{odd[0]} is for one site, and cannot be combined with --urls.")
    with progress() as say:
        batch = run(record_many(urls, output, progress=say, **options))
    report(batch, _batch_lines, batch.ok)


def _record_tasks(output: str | None, agent: AgentFlags, judge: JudgeFlags, options: Any) -> None:
    from weblica.recorder.drivers.agent import record_tasks

    tasks, policy = options.pop("tasks"), options.pop("policy", None)
    own = {name: options.pop(name) for name in ("envs", "keep_secrets", "force") if name in options}
    served = served_agent(policy, agent)
    judging = own_judge(served, judge) if served else judge.configured()
    with progress() as say:
        result = run(record_tasks(tasks, served or policy, output, judge=judging, options=options, progress=say, **own))
    report_task_job(result, served, judging)


def _flag(name: str) -> str:
    return next(option.opts[-1] for option in record.params if option.name == name)


@click.command()
@click.argument("folder")
@_output
@_keep_secrets
@_force
@reports
def recover(folder: str, output: str | None, keep_secrets: bool, force: bool) -> None:
    """Save what a killed recording, or on_miss="record", left in its .partial folder."""
    from weblica.recorder.record import recover

    report(recover(folder, output, keep_secrets=keep_secrets, force=force), recorded_lines)


def recorded_lines(result: "Recorded") -> Iterator[str]:
    explored = f", {count(result.explored, 'page')} explored" if result.explored else ""
    yield f"Saved {result.path}: {count(result.responses, 'response')}, {count(result.rules, 'rule')}{explored}."
    yield from (f"Warning: {warning}" for warning in result.warnings)
    yield from check_lines(result.check) if result.check else [f"It is unchecked. Run `weblica check {result.path}`."]


def _batch_lines(batch: "Batch") -> Iterator[str]:
    yield from (f"Note: {warning}" for warning in batch.warnings)
    for site in batch.sites:
        if site.outcome != "recorded":
            yield f"{site.outcome}: {site.url}\n  {site.reason}"
    earlier = f", {batch.resumed} of them earlier" if batch.resumed else ""
    yield f"Recorded {batch.recorded} of {count(len(batch.sites), 'site')} ({batch.yield_rate:.0%}{earlier}) in {batch.folder}."
    if batch.failures:
        yield f"Failed: {', '.join(f'{number} {reason}' for reason, number in batch.failures.items())}."
