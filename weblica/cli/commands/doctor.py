"""`weblica doctor` and `weblica demo`."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from weblica.cli.output import count, progress, report, reports, run

if TYPE_CHECKING:
    from weblica.workflows.demo import Demo
    from weblica.workflows.doctor import Diagnosis


@click.command()
@reports
def doctor() -> None:
    """Test the browser, fonts and proxy, and say how to fix what fails."""
    from weblica.workflows.doctor import diagnose

    diagnosis = run(diagnose())
    report(diagnosis, _diagnosis_lines(diagnosis), diagnosis.ok)


@click.command()
@click.option("-o", "--output", metavar="DIR", help="Where to save. Default: a fresh name.")
@reports
def demo(output: str | None) -> None:
    """Record a built-in shop, close it, replay it offline, and mine tasks from it."""
    from weblica.workflows.demo import run_demo

    with progress() as say:
        result = run(run_demo(output, say))
    report(result, _demo_lines(result), result.ok)


def _diagnosis_lines(diagnosis: "Diagnosis") -> Iterator[str]:
    for finding in diagnosis.findings:
        problem = "FAIL" if finding.needed else "note"
        yield f"{'ok' if finding.ok else problem:5}{finding.name:11}{finding.detail}"
    yield "Weblica is ready. Try `weblica demo`." if diagnosis.ok else "Mend what failed, and run this again."


def _demo_lines(result: "Demo") -> Iterator[str]:
    yield f"Recorded the shop into {result.snapshot} ({count(result.responses, 'response')}) and stopped its server."
    yield f"Replayed {count(result.episodes, 'episode')} of {count(result.steps, 'step')} offline:"
    yield f"  identical episodes  {result.identical_episodes} of {result.episodes}, to the pixel"
    yield f"  as recorded         {'yes' if result.as_recorded else 'NO'}"
    yield f"  misses              {result.misses}"
    yield f"  median time         {result.step_ms:.0f} ms a step, {result.reset_ms:.0f} ms a reset"
    if not result.exact:
        yield "This browser has no exact mode, so episodes need not be identical. Run `weblica doctor`."
    yield f"Recorded it again from its address alone, and mined {count(len(result.tasks), 'proven task')} into {result.task_file}:"
    yield from (f"  {instruction}" for instruction in result.tasks[:3])
    yield f"The screenshots are in {result.folder}. Next, try `weblica inspect {shlex.quote(result.snapshot)}`."
