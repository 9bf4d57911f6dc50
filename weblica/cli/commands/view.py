"""`weblica view`."""

import os
import sys
from pathlib import Path

import click

from weblica.cli.output import progress, report, reports, run


@click.command()
@click.argument("source")
@click.argument("other_run", required=False)
@click.option("-o", "--output", metavar="X.html", help="Where to save. Default: in the run's folder, or a fresh name.")
@reports
def view(source: str, other_run: str | None, output: str | None) -> None:
    """Write a page that shows a run, a snapshot or a folder of synthesized sites.

    \b
    A run       Its scores and each episode. With OTHER_RUN, the two compared.
    Training    What `weblica train` wrote: learning curves, evaluations and settings.
    A snapshot  Its flows, requests, rules, misses and coverage.
    Sites       What `weblica synth` wrote, or a task file: each site, with its tasks.
    """
    from weblica.rollout.runs.store import is_run
    from weblica.workflows.view import view, view_runs

    with progress() as say:
        if other_run or is_run(Path(source)):
            viewed = view_runs([source, other_run] if other_run else [source], output, say)
        else:
            viewed = run(view(source, output, say))
    report(viewed, filter(None, [f"Wrote {viewed.path}", viewed.note]))
    has_display = sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if has_display and sys.stdout.isatty() and not click.get_current_context().meta["json"]:
        import webbrowser

        webbrowser.open(Path(viewed.path).resolve().as_uri())
