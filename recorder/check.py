"""Replays a snapshot's flows offline, and says how well that goes."""

import hashlib
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from weblica.core.errors import EnvError, InputError
from weblica.core.flow import Flow, load_flow
from weblica.core.io.files import StrPath
from weblica.core.observation import Mark
from weblica.core.profile import Fingerprint
from weblica.core.progress import Progress, quiet
from weblica.core.traffic import Miss
from weblica.env.runtime import Runtime
from weblica.env.session import Session, SessionConfig, StepResult
from weblica.recorder.coverage import Coverage, PageCoverage
from weblica.recorder.drivers.flow import StepFailed, play
from weblica.recorder.rules.trials import visit_config
from weblica.recorder.screens import MOST_CHANGED, changed_share
from weblica.snapshots.format.manifest import Manifest, screen_name
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_snapshot

FlowSource = Flow | Mapping[str, Any] | StrPath
Watcher = Callable[[int, Session, StepResult], Awaitable[None]]
"""Is shown each screen of a flow's first run, with the flow's place in `Check.flows`."""

_MOST_REDRAWS = 4


@dataclass
class FlowCheck:
    """How one flow fared over all its runs."""

    name: str
    steps: int
    passed: int = 0
    """The steps that passed, in the first run that failed."""
    error: str | None = None
    identical: bool = True
    misses: list[Miss] = field(default_factory=list)
    analytics: int = 0
    unlike_recording: list[int] = field(default_factory=list)
    """The steps whose screens are not the recorded ones. Step 0 is the start."""


@dataclass
class Check:
    """The verdict on a snapshot, with each flow's result and the links that lead off the recording."""

    ok: bool
    identical: bool
    misses: int
    """Different requests that got no response, analytics apart. Only the site's own make the check fail."""
    runs: int
    exact: bool
    flows: list[FlowCheck]
    notes: list[str]
    coverage: float
    """The share of the links on the flows' screens that lead to a recorded page. 1 if there are none."""
    pages: list[PageCoverage]


@dataclass
class _FlowRun:
    results: list[StepResult] = field(default_factory=list)
    marks: list[tuple[Mark, ...]] = field(default_factory=list)
    """The marks of each screen, if they were asked for."""
    error: str | None = None
    exact: bool = True
    fingerprint: Fingerprint | None = None


async def check_async(
    source: StrPath,
    flows: Iterable[FlowSource] = (),
    *,
    runs: int = 2,
    seed: int = 0,
    waits: bool = False,
    progress: Progress = quiet,
) -> Check:
    """Replays `flows`, or else the stored ones. With a `seed` or `waits`, recorded screens are not compared."""
    if runs < 1:
        raise InputError("The number of runs must be at least 1.")
    loaded = [load_flow(flow) for flow in flows]
    with Snapshot(find_snapshot(source)) as snapshot:
        return await check_snapshot(snapshot, loaded, runs=runs, seed=seed, waits=waits, progress=progress)


async def check_snapshot(
    snapshot: Snapshot,
    flows: Iterable[Flow] = (),
    *,
    runs: int,
    progress: Progress,
    seed: int = 0,
    waits: bool = False,
    watch: Watcher | None = None,
) -> Check:
    stored = [(number, visit.flow) for number, visit in enumerate(snapshot.manifest.visits) if visit.flow]
    chosen = [(None, flow) for flow in flows] or stored or [(None, Flow(name="start page", steps=()))]
    checks = []
    coverage = Coverage(snapshot)
    last = _FlowRun()
    pixels_differ = False
    async with Runtime.shared():
        for place, (visit, flow) in enumerate(chosen, 1):
            checked = FlowCheck(flow.name or f"flow {place}", len(flow.steps), len(flow.steps))
            config = visit_config(snapshot, visit, seed)
            pixels = set()
            for number in range(runs):
                progress(f"Checking {checked.name}, run {number + 1} of {runs}")
                shown = partial(watch, place - 1) if watch and number == 0 else None
                last = await _run(config, flow, waits, marks=number == 0, watch=shown)
                coverage.add(visit, last.results, last.marks)
                pixels.add(hashlib.sha256(b"".join(r.observation.screenshot for r in last.results)).digest())
                _add(checked, last)
                if number == 0 and visit is not None and seed == 0 and not waits:
                    changed = _changed_screens(snapshot, visit, last)
                    checked.unlike_recording = await _unlike_recording(config, flow, changed)
                    pixels_differ |= bool(changed)
            checked.identical = len(pixels) == 1
            checks.append(checked)
    return _verdict(checks, runs, last, snapshot.manifest, pixels_differ, coverage)


async def _run(
    config: SessionConfig,
    flow: Flow,
    waits: bool,
    marks: bool,
    watch: Callable[[Session, StepResult], Awaitable[None]] | None,
) -> _FlowRun:
    async with await Session.open(config) as session:
        run = _FlowRun(exact=session.exact, fingerprint=session.fingerprint)
        try:
            async for result in play(session, flow, waits=waits):
                run.results.append(result)
                if marks:
                    run.marks.append(await session.page.marks())
                if watch:
                    await watch(session, result)
        except StepFailed as failure:
            run.results.append(failure.result)
            run.error = str(failure)
            if watch:
                await watch(session, failure.result)
        except EnvError as error:
            run.error = str(error)
    return run


def _add(checked: FlowCheck, run: _FlowRun) -> None:
    if run.error and not checked.error:
        checked.error = run.error
        checked.passed = max(0, len(run.results) - 2)  # without the start and the step that failed
    for miss in (miss for result in run.results for miss in result.report.misses):
        if miss not in checked.misses:
            checked.misses.append(miss)
    checked.analytics = max(checked.analytics, sum(result.report.analytics for result in run.results))


def _changed_screens(snapshot: Snapshot, visit: int, run: _FlowRun) -> dict[int, tuple[bytes, bytes]]:
    """The recorded and the replayed screen of each step at which they are not the same to the pixel."""
    return {
        step: (recorded, replayed)
        for step, replayed in enumerate(result.observation.screenshot for result in run.results)
        if (recorded := snapshot.screen(screen_name(visit, step))) and recorded != replayed
    }


async def _unlike_recording(config: SessionConfig, flow: Flow, screens: dict[int, tuple[bytes, bytes]]) -> list[int]:
    """The steps whose screens differ from the recorded ones, apart from what depends on `crypto`.

    What `crypto` gave while recording cannot be drawn again. Replays with other draws show where on a screen it is.
    """
    unlike = [step for step, pair in screens.items() if changed_share(*pair) > MOST_CHANGED]
    redrawn: dict[int, list[bytes]] = {step: [] for step in unlike}
    for salt in range(1, _MOST_REDRAWS + 1):
        if not unlike:
            break
        so_far = flow.model_copy(update={"steps": flow.steps[: unlike[-1]]})
        run = await _run(replace(config, crypto_salt=salt), so_far, waits=False, marks=False, watch=None)
        passed = run.results[:-1] if run.error else run.results
        for step, result in enumerate(passed):
            if step in redrawn:
                redrawn[step].append(result.observation.screenshot)
        unlike = [step for step in unlike if changed_share(*screens[step], redrawn[step]) > MOST_CHANGED]
    return unlike


def _machine_changes(recorded: Fingerprint | None, here: Fingerprint | None) -> list[str]:
    changes = []
    if recorded and here and recorded.browser != here.browser:
        changes.append(f"the browser is {here.browser}, not the recording's {recorded.browser}")
    if recorded and here and recorded.fonts != here.fonts:
        changes.append("the installed fonts are not the recording's")
    return changes


def _verdict(
    checks: list[FlowCheck], runs: int, last: _FlowRun, manifest: Manifest, pixels_differ: bool, coverage: Coverage
) -> Check:
    identical = all(checked.identical for checked in checks)
    unlike = any(checked.unlike_recording for checked in checks)
    misses = [miss for checked in checks for miss in checked.misses]
    machine = _machine_changes(manifest.fingerprint, last.fingerprint)
    comparable = manifest.exact and last.exact and not machine
    notes = []
    if not last.exact:
        notes.append("This browser has no exact mode, so runs need not repeat to the pixel. Run `weblica doctor`.")
    if pixels_differ and machine:
        notes.append(f"Pixels differ from the recorded ones, which is to be expected: {', and '.join(machine)}.")
    elif unlike and not comparable:
        notes.append("The recording or this replay ran on real time, so their screens need not match.")
    if any(miss["same_site"] for miss in misses):
        notes.append("The site's own misses fail the check, though episodes still run. `record --into` can add them.")
    broken = any(checked.error for checked in checks) or any(miss["same_site"] for miss in misses)
    ok = not broken and (identical or not last.exact) and not (unlike and comparable)
    return Check(ok, identical, len(misses), runs, last.exact, checks, notes, coverage.share, coverage.pages)
