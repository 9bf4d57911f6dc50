"""`weblica synth`."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.options.model import ModelFlags, model_options
from weblica.cli.output import count, progress, report, reports, rest_line, run, usage_line

if TYPE_CHECKING:
    from weblica.synth.run import Synthesized

_FAILURES_SHOWN = 5


@click.command()
@click.option("--skills", multiple=True, metavar="A,B", help="What the tasks practise, as in nav,search. Default: all.")
@click.option("--sites", type=click.IntRange(min=1), default=3, metavar="N", help="How many sites. Default: 3.")
@click.option("--seed", type=int, default=0, metavar="N", help="Another seed gives other sites. Default: 0.")
@click.option("-o", "--output", metavar="DIR", help="The folder. Name it again to go on after a stop.")
@click.option("--like", metavar="X.wacz", help="Take structure, vocabulary and look from this recorded site.")
@click.option(
    "--writer",
    type=click.Choice(["code", "description", "generator"], case_sensitive=False),
    help="The model writes the code (the default with a model), or a description for the kit; or no model is used.",
)
@click.option("--skills-file", "skill_files", metavar="FILE", multiple=True, help="More skills, as JSON. Repeatable.")
@click.option(
    "--envs", type=click.IntRange(min=1), metavar="N", help="Sites that are proven at once. Default: cores + 1."
)
@model_options()
@reports
def synth(skills: tuple[str, ...], model: ModelFlags, **options: Any) -> None:
    """Write interactive sites, with tasks that are proven solvable."""
    from weblica.synth.run import synthesize_async

    with progress() as say:
        result = run(synthesize_async(skills or "all", model=model.configured(), progress=say, **options))
    report(result, _lines(result), result.ok)


def _lines(result: "Synthesized") -> Iterator[str]:
    resumed = f" ({result.resumed} from before)" if result.resumed else ""
    yield f"{count(result.sites, 'site')}{resumed} and {count(result.tasks, 'proven task')} are in {result.folder}."
    if result.writer == "generator":
        yield "No model was used: a seeded generator described the sites, and the kit built them."
    if result.rejected:
        reasons = ", ".join(f"{reason} ({number})" for reason, number in result.rejections.items())
        yield f"Proof rejected {count(result.rejected, 'task')}: {reasons}."
    yield from (f"Given up: {failure}" for failure in result.given_up[:_FAILURES_SHOWN])
    yield from rest_line(result.given_up, _FAILURES_SHOWN)
    if result.usage:
        yield usage_line(result.usage)
    folder = shlex.quote(result.folder)
    if result.stopped:
        yield f"Stopped early. {result.stopped}"
    if result.stopped or result.given_up:
        yield f"To make the rest, run the same command with -o {folder}."
    if result.sites:
        yield f"See them with `weblica view {folder}`."
