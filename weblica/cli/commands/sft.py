"""`weblica sft`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.options.agent import CHAT_DIALECTS
from weblica.cli.output import count, progress, report, reports, rest_line, run

if TYPE_CHECKING:
    from weblica.rollout.sft.export import SftExport

_SKIPPED_SHOWN = 5


@click.command()
@click.argument("folder", metavar="RUN")
@click.option("-o", "--output", metavar="OUT.jsonl", help="Where to save. The images go into OUT-images beside it.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["llama-factory", "trl"], case_sensitive=False),
    default="llama-factory",
    help="Messages with <image> tags, or TRL's prompt and completion. Default: llama-factory.",
)
@click.option(
    "--dialect",
    type=click.Choice(CHAT_DIALECTS, case_sensitive=False),
    help="How the model spells actions. Default: the run's, or weblica.",
)
@click.option("--text/--screenshots", default=None, help="What the model is to see. Default: the run's.")
@click.option(
    "--window", type=click.IntRange(min=0), metavar="N", help="Earlier screens in the prompt. Default: the run's, or 4."
)
@reports
def sft(folder: str, output: str | None, **options: Any) -> None:
    """Export a run's successful episodes as chat data for fine-tuning."""
    from weblica.rollout.sft.export import export_sft_async

    with progress() as say:
        result = run(export_sft_async(folder, output, progress=say, **options))
    report(result, _lines(result))


def _lines(result: "SftExport") -> Iterator[str]:
    images = f", and {count(result.images, 'image')} to {result.images_folder}" if result.images else ""
    yield f"Wrote {count(result.rows, 'row')} from {count(result.episodes, 'episode')} to {result.output}{images}."
    if result.repeated_steps or result.failed_steps:
        yield f"Left out {count(result.repeated_steps, 'step')} that changed nothing, and {result.failed_steps} with errors."
    if result.withheld_steps:
        yield f"Left out {count(result.withheld_steps, 'step')} whose screen showed a secret. --text keeps those."
    for skipped in result.skipped[:_SKIPPED_SHOWN]:
        yield f"Left out {skipped['task_id']}, attempt {skipped['attempt'] + 1}: {skipped['reason']}."
    yield from rest_line(result.skipped, _SKIPPED_SHOWN)
    prompting = result.prompting
    flags = f"--dialect {prompting['dialect']} --window {prompting['window']}"
    if prompting["text"]:
        flags += " --text"
    if not prompting["memory"]:
        flags += " --no-memory"
    if not prompting["step_budget"]:
        flags += " --no-step-budget"
    yield f"Train on each row's last reply only, and run the model with {flags}."
