"""`weblica tasks`: make, mine, prove and describe task sets."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.options.agent import AgentFlags, agent_options
from weblica.cli.options.judge import JudgeFlags, judge_options
from weblica.cli.options.model import ModelFlags, model_options
from weblica.cli.output import count, progress, report, reports, rest_line, run, usage_line

if TYPE_CHECKING:
    from weblica.agent.model_agent import ModelAgent
    from weblica.judge import Judge
    from weblica.rollout.task_jobs.job import TaskJobResult
    from weblica.synth.skill_mining import NamedSkills
    from weblica.tasksets.importer import ImportedTasks
    from weblica.tasksets.proving import Proven
    from weblica.tasksets.rubrics import RubricJobResult
    from weblica.tasksets.stats import TaskSetStats

_MOST_SHOWN = 10

_file = click.argument("file", metavar="T.jsonl")
_output = click.option("-o", "--output", metavar="NEW.jsonl", help="Where to save. Default: a fresh name.")


@click.group()
def tasks() -> None:
    """Mine, prove, import, describe, split and grow task sets."""


def _addresses(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = [text.partition("=") for text in given]
    if not all(name.strip() and url.strip() and "/" not in name for name, _, url in pairs):
        raise click.BadParameter("write a name and an address, as in SHOPPING=http://localhost:7770.")
    addresses: dict[str, str] = {}
    for name, _equals, url in pairs:
        if addresses.setdefault(name.strip().upper(), url) != url:
            raise click.BadParameter(f"{name} has two addresses. Give one.")
    return addresses


@tasks.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@_output
@click.option(
    "--site",
    "sites",
    metavar="NAME=URL",
    multiple=True,
    callback=_addresses,
    help="Where one of WebArena's sites is. Repeatable. Default: the variable of that name.",
)
@click.option("--archives", metavar="DIR", help="The folder with WARC-Bench's archives.")
@click.option(
    "--encoding", metavar="NAME", help="The encoding of tables that are not Unicode, such as windows-1252 or cp932."
)
@reports
def _import(
    files: tuple[str, ...], output: str | None, sites: dict[str, str], archives: str | None, encoding: str | None
) -> None:
    """Make one task file from other sets.

    Reads WebGym, WebVoyager, Online-Mind2Web, WebArena, WARC-Bench, task files, and CSV of instruction and URL.
    """
    from weblica.core.io.files import fresh_path
    from weblica.tasksets.importer import import_tasks

    path = output or fresh_path("tasks", ".jsonl")
    with progress() as say:
        imported = import_tasks(files, path, sites=sites, archives=archives, encoding=encoding, progress=say)
    report(imported, _import_lines(imported))


@tasks.command("stats")
@_file
@reports
def _stats(file: str) -> None:
    """Count tasks by difficulty, skill, domain, site, source and scoring."""
    from weblica.tasks.files import load_tasks
    from weblica.tasksets.stats import describe

    stats = describe(load_tasks(file))
    report(stats, _stats_lines(stats))


@tasks.command("split")
@_file
@click.option("-o", "--output", metavar="DIR", help="Where to save train.jsonl and test.jsonl. Default: a fresh name.")
@click.option("--test", default=0.1, metavar="N", help="The sites to hold out: a share or a count. Default: 0.1.")
@click.option("--seed", default=0, metavar="N", help="Another seed holds out other sites. Default: 0.")
@reports
def _split(file: str, output: str | None, test: float, seed: int) -> None:
    """Hold out whole sites for testing."""
    from weblica.tasksets.stats import split_tasks

    split = split_tasks(file, output or _named_after(file, "split", ""), test, seed)
    lines = [
        f"Saved {split.train_path}: {count(split.train, 'task')} on {count(split.train_sites, 'site')}.",
        f"Saved {split.test_path}: {count(split.test, 'task')} on {count(split.test_sites, 'site')}.",
    ]
    report(split, lines)


@tasks.command("rubric")
@_file
@_output
@model_options()
@reports
def _rubric(file: str, output: str | None, model: ModelFlags) -> None:
    """Have a model write a rubric and a domain for each task that has no rubric."""
    from weblica.tasksets.rubrics import write_rubrics

    with progress() as say:
        done = run(write_rubrics(file, output or _named_after(file, "rubrics"), model.required(), say))
    _report_written(done, "rubric", "Every task had one.")


@tasks.command("decompose")
@_file
@_output
@model_options()
@reports
def _decompose(file: str, output: str | None, model: ModelFlags) -> None:
    """Add easier tasks, each of which asks for a part of a hard task's rubric."""
    from weblica.tasksets.rubrics import decompose_tasks

    with progress() as say:
        done = run(decompose_tasks(file, output or _named_after(file, "decomposed"), model.required(), say))
    _report_written(done, "child task", "Only a rubric of several groups, one with 3 facts or more, gives any.")


def _named_after(file: str, word: str, suffix: str = ".jsonl") -> Path:
    from weblica.core.io.files import fresh_path

    return fresh_path(f"{Path(file).stem or 'tasks'}-{word}", suffix)


def _import_lines(done: "ImportedTasks") -> Iterator[str]:
    yield f"Read {count(done.read, 'task')}: {count(done.duplicates, 'duplicate')}, {done.unsupported:,} unsupported."
    for reason, places in done.reasons.items():
        yield f"Left out {count(len(places), 'task')}, since {reason}:"
        yield from (f"  {place}" for place in places[:_MOST_SHOWN])
        yield from rest_line(places, _MOST_SHOWN, "  ")
    yield from (f"Note: {warning}" for warning in done.warnings)
    for name, number in done.unresolved_sites.items():
        yield f"Note: {count(number, 'task')} cannot run until you import again with --site {name}=URL."
    yield f"Saved {done.path}: {count(done.written, 'task')}, {done.checked:,} with checks, {done.judged:,} for the judge."


def _stats_lines(stats: "TaskSetStats") -> Iterator[str]:
    yield (
        f"{count(stats.tasks, 'task')} on {count(stats.sites, 'site')}: {stats.on_snapshots:,} on snapshots, "
        f"{stats.with_solution:,} with a solution, {stats.children:,} made by decomposing."
    )
    for title, counts in asdict(stats).items():
        if isinstance(counts, dict) and counts.keys() - {"unknown"}:
            yield f"\nBy {title}"
            for name, number in islice(counts.items(), _MOST_SHOWN):
                yield f"{number:>9,}  {number / stats.tasks:>4.0%}  {' '.join(name.split())}"
            yield from rest_line(counts, _MOST_SHOWN, " " * 17)


def _report_written(done: "RubricJobResult", thing: str, why_none: str) -> None:
    lines = [f"Failed on {name}: {why}" for name, why in islice(done.failures.items(), _MOST_SHOWN)]
    if done.too_large:
        lines.append(f"Left {count(done.too_large, 'task')} whole, which would have too many children.")
    remark = f"{done.failed:,} failed." if done.written or done.failed else why_none
    lines += [
        f"Wrote {count(done.written, thing)}. {remark}",
        usage_line(done.usage),
        f"Saved {done.path}: {count(done.tasks, 'task')}.",
    ]
    report(done, lines, ok=bool(done.written or not done.failed))


@tasks.command("mine")
@click.argument("source", metavar="SNAPSHOT_OR_DIR")
@click.option("-o", "--output", metavar="T.jsonl", help="The task file. Name it again to go on after a stop.")
@click.option("--count", type=int, default=50, metavar="N", help="At most this many for each snapshot. Default: 50.")
@click.option("--envs", type=click.IntRange(min=1), metavar="N", help="Episodes at once.")
@model_options()
@reports
def _mine(source: str, model: ModelFlags, **options: Any) -> None:
    """Derive proven tasks from the pages, lists, searches and writes of snapshots.

    It needs no model. One that is named with --model only rewords the instructions.
    """
    from weblica.synth.mine.job import mine_tasks_async

    writer = model.required() if model.given else None
    with progress() as say:
        result = run(mine_tasks_async(source, model=writer, progress=say, **options))
    report(result, _task_job_lines(result, [usage_line(writer.usage)] if writer else []), result.ok)


@tasks.command("prove")
@_file
@click.option("-o", "--output", metavar="NEW.jsonl", help="Where to save the proven tasks. Default: a fresh name.")
@click.option("--envs", type=click.IntRange(min=1), metavar="N", help="Episodes at once. Default: cores + 1.")
@reports
def _prove(file: str, **options: Any) -> None:
    """Play each task's solution and the cheats, and keep the tasks that pay only the right outcome."""
    from weblica.tasksets.proving import prove_tasks_async

    with progress() as say:
        result = run(prove_tasks_async(file, progress=say, **options))
    report(result, _proven_lines(result), result.ok)


def _proven_lines(result: "Proven") -> Iterator[str]:
    for rejected in result.rejections[:_MOST_SHOWN]:
        yield f"Rejected {rejected.id}, {rejected.reason}:\n  {rejected.detail.removesuffix('.')}."
    yield from rest_line(result.rejections, _MOST_SHOWN, "")
    yield f"{count(result.proven, 'task')} proven, and {result.rejected:,} rejected."
    if result.path:
        yield f"Saved the proven ones as {result.path}."


@tasks.command("propose")
@click.argument("source", metavar="SNAPSHOT_OR_DIR")
@click.option("-o", "--output", metavar="T.jsonl", help="The task file. Name it again to go on after a stop.")
@click.option("--count", type=int, default=5, metavar="N", help="Tasks to ask for, for each snapshot. Default: 5.")
@click.option("--envs", type=click.IntRange(min=1), metavar="N", help="Episodes at once.")
@agent_options
@judge_options
@reports
def _propose(source: str, agent: AgentFlags, judge: JudgeFlags, **options: Any) -> None:
    """Have a model write tasks for snapshots, and keep those that can be completed offline."""
    from weblica.synth.propose.job import propose_tasks

    served = agent.required()
    chosen_judge = judge.for_agent(served)
    text = served.settings["text"]
    with progress() as say:
        result = run(propose_tasks(source, served.model, served, chosen_judge, text=text, progress=say, **options))
    report_task_job(result, served, chosen_judge)


def report_task_job(result: "TaskJobResult", agent: "ModelAgent | None", judge: "Judge | None") -> None:
    """Prints the result of `tasks propose` or `record --tasks`, with what each model used."""
    used = [usage_line(agent.model.usage)] if agent and agent.model.usage.calls else []
    if judge and judge.model.usage.calls and not (agent and agent.model is judge.model):
        used.append(usage_line(judge.model.usage, "The judge"))
    report(result, _task_job_lines(result, used), result.ok)


def _task_job_lines(result: "TaskJobResult", used: list[str]) -> Iterator[str]:
    for reason, number in result.dropped.items():
        first = next(drop for drop in result.drops if drop.reason == reason)
        yield f"Dropped {number}, {reason}{', such as' if number > 1 else ':'} {first.what}\n  {first.detail}"
    yield from (f"Warning: {warning}" for warning in result.warnings)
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


@tasks.command("skills")
@click.argument("folder", metavar="RUN")
@click.option("-o", "--output", metavar="FILE", help="The file for the new skills. Default: skills.json.")
@click.option("--skills-file", "skill_files", metavar="FILE", multiple=True, help="More skills, as JSON. Repeatable.")
@click.option("--text", is_flag=True, help="For a model without vision: the steps without screenshots.")
@model_options()
@reports
def _skills(folder: str, model: ModelFlags, **options: Any) -> None:
    """Have a model name the skills that a run's episodes used."""
    from weblica.synth.skill_mining import name_skills_async

    with progress() as say:
        result = run(name_skills_async(folder, model.required(), progress=say, **options))
    report(result, _skills_lines(result))


def _skills_lines(result: "NamedSkills") -> Iterator[str]:
    yield f"{count(result.episodes, 'episode')} gave {count(result.names, 'fine name')}."
    for label, skills in (("Known", result.known), ("New", result.new)):
        yield f"{label} skills, by episodes: {', '.join(f'{name} {n:,}' for name, n in skills.items()) or 'none'}"
    if result.unnamed or result.unmerged:
        lost = f"{count(result.unnamed, 'episode')} and {count(result.unmerged, 'name')}"
        yield f"The model gave no usable reply for {lost}."
    yield usage_line(result.usage)
    yield f"Wrote {count(len(result.new), 'new skill')} to {result.output}."
    if result.new:
        flags = f"--skills-file {shlex.quote(result.output)} --skills {next(iter(result.new))}"
        yield f"Read them, then write sites with `weblica synth {flags} --model NAME`."
