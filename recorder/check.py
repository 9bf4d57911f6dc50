"""`weblica check`: replays flows offline, compares their screens with the recorded ones, and estimates coverage."""

import hashlib
import io
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

from PIL import Image, ImageChops

from weblica.core.errors import EnvError, InputError
from weblica.core.flow import Flow, load_flow
from weblica.core.io.files import StrPath
from weblica.core.profile import Fingerprint
from weblica.core.progress import Progress, quiet
from weblica.core.traffic import Miss
from weblica.env.blocking import blocking
from weblica.env.runtime import Runtime
from weblica.env.session import Session, SessionConfig, StepResult
from weblica.recorder.coverage.measure import Coverage, PageCoverage, Screen
from weblica.recorder.drivers.flow import StepFailed, play
from weblica.recorder.rules.trials import visit_config
from weblica.snapshots.format.manifest import Manifest, screen_name
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_snapshot

_TILE = 16
_FAINT = 24
"""A change of a colour by less than this, out of 255, is not counted."""
_FEW_TILES = 8
"""Room for a caret, a spinner, or the dots of a password's stand-in."""
_WIDER_TILES = 3
"""How many tiles wider, to either side, another random value may be drawn."""
MOST_CHANGED = 0.1
"""The largest `changed_share` at which a screen still counts as the recorded one."""

FlowSource = Flow | Mapping[str, Any] | StrPath
Watcher = Callable[[int, Session, StepResult], Awaitable[None]]
"""Is shown each screen of a flow's first run, with the flow's place in `Check.flows`."""

_MOST_REDRAWS = 4


def changed_share(recorded: bytes, replayed: bytes, redrawn: Iterable[bytes] = ()) -> float:
    """The share of 16-pixel tiles that differ. Tiles that are blank in both screens do not count.

    `redrawn` are replays of the screen with other random values. The tiles that differ among them are left out.
    """
    if recorded == replayed:
        return 0
    first, second = _picture(recorded), _picture(replayed)
    if first.size != second.size:
        return 1
    random_tiles = {tile for other in redrawn for tile in _differing_tiles(second, _picture(other))}
    ignored = {tile + offset for tile in random_tiles for offset in range(-_WIDER_TILES, _WIDER_TILES + 1)}
    changed = _differing_tiles(first, second) - ignored
    drawn = (changed | _drawn_tiles(first) | _drawn_tiles(second)) - ignored
    return len(changed) / len(drawn) if len(changed) > _FEW_TILES else 0


def _picture(png: bytes) -> Image.Image:
    return Image.open(io.BytesIO(png)).convert("RGB")


def _drawn_tiles(picture: Image.Image) -> set[int]:
    """The tiles that are not blank: they change when the picture is shifted by a pixel."""
    return _differing_tiles(picture, ImageChops.offset(picture, 1, 1))


def _differing_tiles(one: Image.Image, other: Image.Image) -> set[int]:
    largest_change = reduce(ImageChops.lighter, ImageChops.difference(one, other).split())
    strong = largest_change.point(lambda level: 255 if level >= _FAINT else 0)
    return {tile for tile, level in enumerate(strong.reduce(_TILE).tobytes()) if level}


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
    """The verdict on a snapshot, with each flow's result and what leads off the recording."""

    ok: bool
    identical: bool
    misses: int
    """Different requests that got no response, analytics apart. Only the site's own make the check fail."""
    runs: int
    exact: bool
    flows: list[FlowCheck]
    notes: list[str]
    coverage: float
    """The estimated share of short tasks, begun on the flows' screens, that meet no miss."""
    pages: list[PageCoverage]
    comparable: bool = True
    """Whether screens should be the recorded ones: both ran in exact mode, with the same browser and fonts."""


@dataclass
class _FlowRun:
    results: list[StepResult] = field(default_factory=list)
    screens: list[Screen] = field(default_factory=list)
    """What each screen offers, if that was asked for."""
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
                last = await _run(config, flow, waits, survey=number == 0, watch=shown)
                coverage.add(visit, last.screens)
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
    survey: bool,
    watch: Callable[[Session, StepResult], Awaitable[None]] | None,
) -> _FlowRun:
    async with await Session.open(config) as session:
        run = _FlowRun(exact=session.exact, fingerprint=session.fingerprint)
        try:
            async for result in play(session, flow, waits=waits):
                run.results.append(result)
                if survey:
                    run.screens.append(await _survey(session, result))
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


async def _survey(session: Session, result: StepResult) -> Screen:
    html = await session.page.html()
    return Screen(result.observation.url, html, await session.page.marks(), result.report.misses)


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
        run = await _run(replace(config, crypto_salt=salt), so_far, waits=False, survey=False, watch=None)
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
    own = [miss for miss in misses if miss["same_site"]]
    if own:
        notes.append("The site's own misses fail the check, though episodes still run. `record --into` can add them.")
    broken = any(checked.error for checked in checks) or bool(own)
    ok = not broken and (identical or not last.exact) and not (unlike and comparable)
    return Check(
        ok, identical, len(misses), runs, last.exact, checks, notes, coverage.share, coverage.pages, comparable
    )


check = blocking(check_async)
