"""`weblica check` and `weblica replay`, which replay a snapshot and show its misses."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from weblica.cli.output import count, echo_err, progress, report, reports, rest_line, run

if TYPE_CHECKING:
    from weblica.core.traffic import Miss
    from weblica.recorder.check import Check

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
