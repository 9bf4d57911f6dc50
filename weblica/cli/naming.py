"""`weblica tasks skills`."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.common import count, progress, report, reports, run, usage_line
from weblica.cli.models import ModelChoice, model_options
from weblica.cli.tasks import tasks

if TYPE_CHECKING:
    from weblica.synth.naming import NamedSkills


@tasks.command("skills")
@click.argument("folder", metavar="RUN")
@click.option("-o", "--output", metavar="FILE", help="The file for the new skills. Default: skills.json.")
@click.option("--skills-file", "skill_files", metavar="FILE", multiple=True, help="More skills, as JSON. Repeatable.")
@click.option("--text", is_flag=True, help="For a model without vision: the steps without screenshots.")
@model_options()
@reports
def _skills(folder: str, model: ModelChoice, **options: Any) -> None:
    """Have a model name the skills that a run's episodes used."""
    from weblica.synth.naming import name_skills_async

    with progress() as say:
        result = run(name_skills_async(folder, model.required(), progress=say, **options))
    report(result, _lines)


def _lines(result: "NamedSkills") -> Iterator[str]:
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
