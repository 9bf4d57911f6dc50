"""`weblica judge`."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from weblica.cli.common import count, progress, report, reports, run, usage_line
from weblica.cli.judges import JudgeChoice, judge_options
from weblica.cli.scores import percent, score_lines

if TYPE_CHECKING:
    from weblica.rollout.rejudging import Rejudged


@click.command("judge")
@click.argument("folder", metavar="RUN")
@judge_options
@reports
def judge_run(folder: str, judge: JudgeChoice) -> None:
    """Judge a run's episodes again, or measure a judge against exact checks."""
    from weblica.rollout.rejudging import rejudge_async

    with progress() as say:
        result = run(rejudge_async(folder, judge.required(), progress=say))
    report(result, _lines, result.ok)


def _lines(result: "Rejudged") -> Iterator[str]:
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
