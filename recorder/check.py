"""Replays a snapshot's flows offline, and says how well that goes."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from weblica.browser.reading import read_marks
from weblica.core.errors import EnvError, InputError
from weblica.core.files import StrPath
from weblica.core.flow import Flow, load_flow
from weblica.core.observation import Mark
from weblica.core.traffic import Miss
from weblica.env.making import replay_plan
from weblica.env.runtime import Runtime
from weblica.env.session import Plan, Result, Session
from weblica.env.web import episode_seed
from weblica.recorder.coverage import Coverage, PageCoverage
from weblica.recorder.play import StepFailed, play
from weblica.recorder.screens import MOST_CHANGED, changed_share
from weblica.snapshots.manifest import screen_name
from weblica.snapshots.reader import Snapshot

Progress = Callable[[str], None]
FlowSource = Flow | Mapping[str, Any] | StrPath


def quiet(message: str) -> None:
    pass


@dataclass
class FlowCheck:
    name: str
    steps: int
    passed: int = 0
    """In its worst run."""
    error: str | None = None
    identical: bool = True
    misses: list[Miss] = field(default_factory=list)
    analytics: int = 0
    unlike_recording: list[int] = field(default_factory=list)
    """The steps whose screens are not the recorded ones. Step 0 is the start."""


@dataclass
class Check:
    ok: bool
    identical: bool
    misses: int
    """Different requests that got no answer, analytics apart. Only the site's own make the check fail."""
    runs: int
    exact: bool
    flows: list[FlowCheck]
    notes: list[str]
    coverage: float
    """Of the links on the flows' screens, the share that lead to a recorded page. 1 if there are none."""
    pages: list[PageCoverage]


@dataclass
class _Run:
    results: list[Result] = field(default_factory=list)
    marks: list[tuple[Mark, ...]] = field(default_factory=list)
    """Those of each screen, if they were asked for."""
    error: str | None = None
    exact: bool = True
    same_machine: bool = True


async def check_async(
    path: StrPath,
    flows: Iterable[FlowSource] = (),
    *,
    runs: int = 2,
    seed: int = 0,
    waits: bool = False,
    progress: Progress = quiet,
) -> Check:
    """Replays `flows`, or else the stored ones. With another `seed` or with `waits`, recorded screens are not compared."""
    if runs < 1:
        raise InputError("The number of runs must be at least 1.")
    given = [(None, load_flow(flow)) for flow in flows]
    with Snapshot(path) as snapshot:
        stored = [(number, visit.flow) for number, visit in enumerate(snapshot.manifest.visits) if visit.flow]
        plan = replace(replay_plan(snapshot), seed=episode_seed(snapshot.manifest.seed, seed))
        checks, last, coverage = [], _Run(), Coverage(snapshot)
        async with Runtime.shared():
            for place, (visit, flow) in enumerate(given or stored or [(None, Flow(name="start page", steps=()))], 1):
                checked = FlowCheck(flow.name or f"flow {place}", len(flow.steps), len(flow.steps))
                pixels = set()
                for number in range(runs):
                    progress(f"Checking {checked.name}, run {number + 1} of {runs}")
                    last = await _run(plan, flow, waits, snapshot, marks=number == 0)
                    coverage.add(visit, last.results, last.marks)
                    pixels.add(hashlib.sha256(b"".join(r.observation.screenshot for r in last.results)).digest())
                    _add(checked, last)
                    if number == 0 and visit is not None and seed == 0 and not waits:
                        checked.unlike_recording = _unlike_recording(snapshot, visit, last)
                checked.identical = len(pixels) == 1
                checks.append(checked)
        comparable = snapshot.manifest.exact and last.exact and last.same_machine
        return _verdict(checks, runs, last, comparable, coverage)


async def _run(plan: Plan, flow: Flow, waits: bool, snapshot: Snapshot, marks: bool) -> _Run:
    async with await Session.open(plan) as session:
        same_machine = snapshot.manifest.fingerprint in (None, session.window.chromium.fingerprint)
        run = _Run(exact=session.exact, same_machine=same_machine)
        try:
            async for result in play(session, flow, waits=waits):
                run.results.append(result)
                if marks:
                    run.marks.append(await session.window.guard(read_marks(session.window)))
        except StepFailed as failure:
            run.results.append(failure.result)
            run.error = str(failure)
        except EnvError as error:
            run.error = str(error)
    return run


def _add(checked: FlowCheck, run: _Run) -> None:
    if run.error and not checked.error:
        checked.error, checked.passed = run.error, max(0, len(run.results) - 2)
    for miss in (miss for result in run.results for miss in result.report.misses):
        if miss not in checked.misses:
            checked.misses.append(miss)
    checked.analytics = max(checked.analytics, sum(result.report.analytics for result in run.results))


def _unlike_recording(snapshot: Snapshot, visit: int, run: _Run) -> list[int]:
    return [
        step
        for step, result in enumerate(run.results)
        if (recorded := snapshot.screen(screen_name(visit, step)))
        and changed_share(recorded, result.observation.screenshot) > MOST_CHANGED
    ]


def _verdict(checks: list[FlowCheck], runs: int, last: _Run, comparable: bool, coverage: Coverage) -> Check:
    identical, unlike = all(c.identical for c in checks), any(c.unlike_recording for c in checks)
    misses = [miss for checked in checks for miss in checked.misses]
    notes = []
    if not last.exact:
        notes.append("This browser has no exact mode, so runs need not repeat to the pixel. Run `weblica doctor`.")
    if unlike and not last.same_machine:
        notes.append("The browser build or the fonts are not those of the recording, so its screens need not match.")
    elif unlike and not comparable:
        notes.append("The recording or this replay ran on real time, so their screens need not match.")
    broken = any(checked.error for checked in checks) or any(miss["same_site"] for miss in misses)
    ok = not broken and (identical or not last.exact) and not (unlike and comparable)
    return Check(ok, identical, len(misses), runs, last.exact, checks, notes, coverage.share, coverage.pages)
