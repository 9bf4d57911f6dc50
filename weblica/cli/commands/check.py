"""`weblica check`, `audit` and `replay`, which replay a snapshot and show where it falls short."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from weblica.cli.options.episodes import allow_reset_writes, app_options, storage_state
from weblica.cli.output import count, echo_err, progress, report, reports, rest_line, run

if TYPE_CHECKING:
    from weblica.core.traffic import Miss
    from weblica.recorder.check import Check
    from weblica.workflows.audit import Audit

_MISSES_SHOWN = 10
_PAGES_SHOWN = 5
_LINKS_SHOWN = 3


@click.command()
@click.argument("snapshot")
@click.option(
    "--flow", "flows", metavar="FILE", multiple=True, help="Replay this flow instead of the stored ones. Repeatable."
)
@click.option("--runs", type=click.IntRange(min=1), default=2, metavar="N", help="Replays of each flow. Default: 2.")
@click.option("--seed", type=int, default=0, metavar="N", help="The pages' seed. Default: 0, the recording's.")
@click.option("--waits", is_flag=True, help="Put uneven pauses between the steps.")
@reports
def check(snapshot: str, flows: tuple[str, ...], runs: int, seed: int, waits: bool) -> None:
    """Replay a snapshot's flows offline and compare the pixels."""
    from weblica.recorder.check import check_async

    with progress() as say:
        result = run(check_async(snapshot, flows, runs=runs, seed=seed, waits=waits, progress=say))
    report(result, check_lines(result), result.ok)


@click.command()
@click.argument("snapshot")
@app_options
@click.option("-o", "--output", metavar="FILE", help="The report. Default: NAME-audit.html.")
@click.option("--tasks", metavar="FILE", help="Play these tasks' solutions, instead of random visitors.")
@click.option("--episodes", type=click.IntRange(min=1), metavar="N", help="Default: 30 visitors, or all the tasks.")
@click.option("--steps", type=click.IntRange(min=1), default=10, metavar="N", help="For each visitor. Default: 10.")
@click.option("--seed", type=int, default=0, metavar="N", help="Draws the episodes. Default: 0.")
@storage_state
@allow_reset_writes
@reports
def audit(snapshot: str, options: dict[str, Any], **arguments: Any) -> None:
    """Play the same episodes on a snapshot and on its app, and compare the screens."""
    from weblica.workflows.audit import audit_async

    with progress() as say:
        result = run(audit_async(snapshot, progress=say, **arguments, **options))
    report(result, _audit_lines(result), result.ok)


@click.command()
@click.argument("snapshot")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="Open no window: serve it as a proxy on this port. 0 takes any.",
)
@reports
def replay(snapshot: str, port: int | None) -> None:
    """Browse a snapshot in a window, or serve it to any client."""
    from weblica.workflows.replay import replay

    result = run(replay(snapshot, port, echo_err, lambda miss: echo_err("\n".join(_miss_lines(miss)))))
    report(result, [f"Stopped after {count(result.misses, 'miss')}."])


def _audit_lines(result: "Audit") -> Iterator[str]:
    for screen in result.wrong_screens[:_MISSES_SHOWN]:
        yield f"{screen['start']}, step {screen['step']}, {screen['url']}: {screen['difference']}."
        yield from (f"  {each['says']} To withdraw that: {each['withdraw']}" for each in screen["rests_on"])
    yield from rest_line(result.wrong_screens, _MISSES_SHOWN)
    yield from (f"An episode broke off, and is not counted. {error}" for error in dict.fromkeys(result.errors))
    yield from result.notes
    share = f" ({result.missed / result.steps:.0%})" if result.steps else ""
    played = f"{count(result.steps, 'step')} in {count(result.episodes, 'episode')}"
    yield f"{played}: {count(result.wrong, 'wrong screen')}, {result.missed} missed{share}. The report is {result.report}."


def check_lines(result: "Check") -> Iterator[str]:
    for flow in result.flows:
        verdict = "identical" if flow.identical else "DIFFER"
        pixels = "one run" if result.runs == 1 else f"{result.runs} runs {verdict}"
        analytics = f", {count(flow.analytics, 'analytics request')} set aside" if flow.analytics else ""
        yield f"{flow.name}: {flow.passed} of {count(flow.steps, 'step')}, {pixels}, {count(len(flow.misses), 'miss')}{analytics}"
        if flow.error:
            yield "  " + flow.error.replace("\n", "\n  ")
        if flow.unlike_recording:
            yield f"  The screen is not the recorded one at step {', '.join(map(str, flow.unlike_recording))}."
        for miss in flow.misses[:_MISSES_SHOWN]:
            yield from _miss_lines(miss)
        yield from rest_line(flow.misses, _MISSES_SHOWN, "  ")
    yield from _coverage_lines(result)
    yield from result.notes
    yield "The snapshot replays." if result.ok else "The snapshot does not replay as it should."


def _coverage_lines(result: "Check") -> Iterator[str]:
    links = sum(page.links for page in result.pages)
    actions = sum(page.actions for page in result.pages)
    if not links and not actions:
        return
    held_links = links - sum(len(page.missing_links) for page in result.pages)
    held_actions = actions - sum(len(page.missing_actions) for page in result.pages)
    yield (
        f"Coverage: about {int(100 * result.coverage)}% of short tasks would meet no miss. On these screens,"
        f" {held_links} of {count(links, 'link')} and {held_actions} of {count(actions, 'other action')} are recorded."
    )
    lacking = [page for page in result.pages if page.reasons]
    for page in lacking[:_PAGES_SHOWN]:
        missing = [*page.missing_links, *page.missing_actions]
        rest = f" and {len(missing) - _LINKS_SHOWN} more" if missing[_LINKS_SHOWN:] else ""
        yield f"  {page.url} lacks {', '.join(missing[:_LINKS_SHOWN])}{rest}"
    yield from rest_line(lacking, _PAGES_SHOWN, "  ")


def _miss_lines(miss: "Miss") -> Iterator[str]:
    yield f"  miss: {miss['method']} {miss['url']} ({miss['reason']})"
    if miss["nearest"]:
        yield f"    nearest: {miss['nearest']}"
    for change in miss["differences"][:5]:
        recorded, asked = (
            "absent" if value is None else repr(value) for value in (change["recorded"], change["asked"])
        )
        yield f"    {change['field']}: recorded {recorded}, asked {asked}"
