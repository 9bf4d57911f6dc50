"""`weblica record` and `weblica recover`."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.commands.check import check_lines
from weblica.cli.commands.tasks import report_task_job
from weblica.cli.options import given_flags
from weblica.cli.options.agent import AgentFlags, agent_options
from weblica.cli.options.episodes import allow_private, storage_state
from weblica.cli.options.judge import JudgeFlags, judge_options
from weblica.cli.output import count, progress, report, reports, run

if TYPE_CHECKING:
    from weblica.recorder.batch import BatchResult
    from weblica.recorder.result import RecordResult

_FOR_ONE_SITE = ("url", "flows", "headed", "listen", "into", "misses", "allow_writes", "app", "reset")
_NOT_FOR_TASKS = ("url", "urls", "flows", "headed", "listen", "explore", "into", "misses", "deadline")

_output = click.option("-o", "--output", metavar="X.wacz", help="Where to save. Default: a fresh name.")
_force = click.option(
    "--force", is_flag=True, help="Replace the output if it exists, once the recording has succeeded."
)
_keep_secrets = click.option("--keep-secrets", is_flag=True, help="Keep passwords, cookies and tokens in clear.")


def _viewport(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    found = re.fullmatch(r"\s*(\d{1,6})\s*[x,×]\s*(\d{1,6})\s*", text, re.IGNORECASE)
    if not found:
        raise click.BadParameter("give it as 1280x720.")
    return int(found[1]), int(found[2])


def _headers(_context: click.Context, _option: click.Parameter, lines: tuple[str, ...]) -> dict[str, str] | None:
    if not all(":" in line for line in lines):
        raise click.BadParameter("give it as 'Name: value'.")
    pairs = (line.split(":", 1) for line in lines)
    return {name.strip(): value.strip() for name, value in pairs} or None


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
@click.option(
    "--explore", metavar="N", type=click.IntRange(min=0), help="Also explore up to N pages, as a visitor would."
)
@click.option(
    "--app",
    metavar="'COMMAND'",
    help="Start the site with this, in its seed state, for each flow and experiment. {port} and {dir} are filled in.",
)
@click.option("--reset", metavar="'COMMAND'", help="The same for a site that runs by itself: this puts it back.")
@click.option(
    "--rate",
    type=float,
    metavar="R",
    help="Actions a second, or inf. Default: 4 with --explore, 2 with --tasks, inf with an app.",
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
def record(url: str | None, output: str | None, agent: AgentFlags, judge: JudgeFlags, **flags: Any) -> None:
    """Record a live site into a snapshot, and check that it replays."""
    from weblica.core.errors import InputError
    from weblica.recorder.batch import record_many
    from weblica.recorder.record import record_async

    options = given_flags(flags)
    given = {*options, "url"} if url else set(options)
    if "tasks" in given:
        _refuse(_NOT_FOR_TASKS, given, "cannot be combined with --tasks, where the agent decides what is recorded.")
        return _record_tasks(output, agent, judge, options)
    only_for_tasks = "is for recording by an agent. Give --tasks T.jsonl, or leave it out."
    if agent.given or judge.model.given:
        raise InputError(f"A model {only_for_tasks}")
    _refuse(("policy", "allow_private"), given, only_for_tasks)
    if "urls" in given:
        _refuse(_FOR_ONE_SITE, given, "is for one site, and cannot be combined with --urls.")
        urls = options.pop("urls")
        with progress() as say:
            batch = run(record_many(urls, output, progress=say, **options))
        return report(batch, _batch_lines(batch), batch.ok)
    _refuse(("deadline", "envs"), given, "is for a list of sites. Give --urls FILE, or leave it out.")
    with progress() as say:
        result = run(record_async(url, output, progress=say, **options))
    report(result, _recorded_lines(result))


def _refuse(names: tuple[str, ...], given: set[str], reason: str) -> None:
    """Raises InputError for the first of these parameters of `record` that was given."""
    from weblica.core.errors import InputError

    spellings = {parameter.name: parameter.opts[-1] for parameter in record.params} | {"url": "An address"}
    for name in names:
        if name in given:
            raise InputError(f"{spellings[name]} {reason}")


def _record_tasks(output: str | None, agent: AgentFlags, judge: JudgeFlags, options: Any) -> None:
    from weblica.recorder.drivers.agent import record_tasks

    tasks = options.pop("tasks")
    policy = options.pop("policy", None)
    own = {name: options.pop(name) for name in ("app", "reset", "envs", "keep_secrets", "force") if name in options}
    served = agent.unless_policy(policy)
    chosen_judge = judge.for_agent(served) if served else judge.configured()
    with progress() as say:
        result = run(
            record_tasks(tasks, served or policy, output, judge=chosen_judge, options=options, progress=say, **own)
        )
    report_task_job(result, served, chosen_judge)


@click.command()
@click.argument("folder")
@_output
@_keep_secrets
@_force
@reports
def recover(folder: str, output: str | None, keep_secrets: bool, force: bool) -> None:
    """Save what a killed recording, or a snapshot that was growing, left in a .partial folder."""
    from weblica.recorder.recover import recover

    result = recover(folder, output, keep_secrets=keep_secrets, force=force)
    report(result, _recorded_lines(result))


def _recorded_lines(result: "RecordResult") -> Iterator[str]:
    explored = f", {count(result.explored, 'page')} explored" if result.explored else ""
    yield f"Saved {result.path}: {count(result.responses, 'response')}, {count(result.rules, 'rule')}{explored}."
    yield from (f"Warning: {warning}" for warning in result.warnings)
    yield from check_lines(result.check) if result.check else [f"It is unchecked. Run `weblica check {result.path}`."]


def _batch_lines(batch: "BatchResult") -> Iterator[str]:
    yield from (f"Note: {warning}" for warning in batch.warnings)
    for site in batch.sites:
        if site.outcome != "recorded":
            yield f"{site.outcome}: {site.url}\n  {site.reason}"
    earlier = f", {batch.resumed} of them earlier" if batch.resumed else ""
    yield f"Recorded {batch.recorded} of {count(len(batch.sites), 'site')} ({batch.yield_rate:.0%}{earlier}) in {batch.folder}."
    if batch.failures:
        yield f"Failed: {', '.join(f'{number} {reason}' for reason, number in batch.failures.items())}."
