"""`weblica view`: gathers what the page of a snapshot, a task file or a training run shows, and has it written."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from urllib.parse import quote

from weblica.core.actions import Target
from weblica.core.errors import EnvError, InputError
from weblica.core.flow import Flow
from weblica.core.io.files import StrPath
from weblica.core.progress import Progress, quiet
from weblica.env.session import Session, StepResult
from weblica.llm.endpoint import Endpoint
from weblica.recorder.check import Check, FlowCheck, check_snapshot
from weblica.report.annex import Annex
from weblica.report.film import Box, Frame, Strip
from weblica.report.gallery import GallerySite, write_gallery
from weblica.report.pages import page_path
from weblica.report.run import write_report
from weblica.report.snapshot import write_snapshot_page
from weblica.report.training import evaluation_name, write_training_page
from weblica.rollout.runs.store import is_run
from weblica.snapshots.format.manifest import screen_name
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_listing, find_snapshot
from weblica.snapshots.library.library import name_of
from weblica.synth.folder import SiteFolder
from weblica.tasks.files import load_tasks
from weblica.train.config import flattened, validate_settings
from weblica.train.folder import TrainingFolder


@dataclass
class Viewed:
    """Where the page was written."""

    path: str
    note: str | None = None
    """What must go with the page when it is moved."""


def view_runs(sources: Sequence[StrPath], output: StrPath | None = None, progress: Progress = quiet) -> Viewed:
    """Writes the report of one run, or of two side by side."""
    page, note = write_report(sources, output, progress)
    return Viewed(str(page), note)


async def view(source: StrPath, output: StrPath | None = None, progress: Progress = quiet) -> Viewed:
    """Writes a page for a snapshot, a task file, a training run, or the folder that `weblica synth` wrote."""
    if (training := TrainingFolder(source)).is_begun:
        return Viewed(*view_training(training, output, progress))
    if (folder := SiteFolder(Path(source))).is_begun:
        progress("Writing the gallery")
        return Viewed(str(view_sites(folder, output)))
    if folder.task_file.is_file() or folder.path.suffix.lower() == ".jsonl":
        return Viewed(str(view_tasks(folder.path, output)))
    if folder.path.is_dir() and not find_listing(str(source)):
        raise InputError(f"{source} is a folder that neither `weblica eval` nor `weblica synth` made. Check the path.")
    return Viewed(str(await view_snapshot(source, output, progress)))


@dataclass
class _Seen:
    result: StepResult
    target: Box | None
    """Where the next step's target is on this screen."""


async def view_snapshot(source: StrPath, output: StrPath | None, progress: Progress) -> Path:
    """Replays each flow once. Without a browser, the page has what is stored and says what it lacks."""
    seen: dict[int, list[_Seen]] = defaultdict(list)
    with Snapshot(find_snapshot(source)) as snapshot:
        name = name_of(snapshot.path, preferred=str(source))
        page = page_path(output, name)
        flows = [(visit, each.flow) for visit, each in enumerate(snapshot.manifest.visits) if each.flow]

        async def watch(place: int, session: Session, result: StepResult) -> None:
            coming = flows[place][1].steps[len(seen[place]) :] if flows else ()
            target = coming[0].action if coming else None
            box = await session.page.box_of(target) if isinstance(target, Target) else None
            seen[place].append(_Seen(result, box))

        check: Check | None = None
        try:
            check = await check_snapshot(snapshot, runs=1, progress=progress, watch=watch)
            notes = check.notes
        except EnvError as error:
            notes = [f"It could not be replayed, so misses and coverage are unknown. {error}"]
            progress(notes[0])
        comparable = bool(check and check.comparable)
        strips = [
            _strip(snapshot, visit, flow, seen[place], check.flows[place] if check else None, comparable)
            for place, (visit, flow) in enumerate(flows or [(None, Flow(name="start page", steps=()))])
        ]
        progress("Writing the page")
        write_snapshot_page(page, name, snapshot, strips, asdict(check) if check else None, notes)
    return page


def _strip(
    snapshot: Snapshot, visit: int | None, flow: Flow, seen: list[_Seen], checked: FlowCheck | None, comparable: bool
) -> Strip:
    """A screen that replays differently is shown as replayed, since its target was located there."""
    frames = []
    for step, action in enumerate([*(each.action for each in flow.steps), None]):
        stored = None if visit is None else snapshot.screen(screen_name(visit, step))
        if step >= len(seen):
            frames.append(Frame(stored, action, flags=("not replayed",) if checked else ()))
            continue
        observation = seen[step].result.observation
        misses = len(seen[step].result.report.misses)
        flags: tuple[str, ...] = (f"{misses} missed",) if misses else ()
        differs = checked is not None and step in checked.unlike_recording
        screen = stored if stored and not differs else observation.screenshot
        frame = Frame(screen, action, seen[step].target, observation.url, flags)
        if differs and comparable:
            frame = replace(frame, flags=(*flags, "replays differently"), recorded=stored)
        frames.append(frame)
    return Strip(checked.name if checked else flow.name or "flow", frames, checked.error if checked else None)


def view_training(folder: TrainingFolder, output: StrPath | None, progress: Progress) -> tuple[str, str | None]:
    """Writes the page of a run, which may still be going. Returns its path, and a sentence on how to move it."""
    settings = flattened(validate_settings(folder.stored()).model_dump())
    rows = folder.rows()
    if url := settings["sampler.url"]:
        with suppress(InputError):
            settings["sampler.url"] = Endpoint(url, "", "").shown  # without its password
    page = page_path(folder.path / "report.html" if output is None else output, "")
    names = [evaluation_name(row) for row in rows if row["kind"] == "evaluation"]
    reports = {}
    note = None
    for name in names:
        if is_run(folder.evaluation(name)):
            progress(f"Writing the report of {name}")
            annex = Annex(page).path
            report, _ = write_report([folder.evaluation(name)], annex / f"{name}.html")
            reports[name] = quote(f"{annex.name}/{report.name}")
            note = f"To move it, take {annex} along."
    write_training_page(page, folder.path.resolve().name, settings, rows, reports)
    return str(page), note


def view_sites(folder: SiteFolder, output: StrPath | None) -> Path:
    name = folder.path.resolve().name
    page = page_path(output, name)
    sites = [
        GallerySite(
            name=note.name or f"Site {note.number}",
            category=note.category,
            style=note.style,
            skills=note.skills,
            picture=folder.picture_of(note),
            snapshot=note.snapshot,
            failure=note.failure,
            tasks=folder.tasks_of(note),
            rejected=[(each.instruction, each.reason, each.detail) for each in note.rejected],
            faults=note.faults,
        )
        for note in folder.notes()
    ]
    write_gallery(page, name, f"{folder.settings.method}. The seed is {folder.settings.seed}.", sites)
    return page


def view_tasks(source: Path, output: StrPath | None) -> Path:
    by_site = defaultdict(list)
    for task in load_tasks(source):
        by_site[task.snapshot.path.name if task.snapshot else None, task.site].append(task)
    sites = [
        GallerySite(
            name=site,
            category=tasks[0].domain or "",
            skills=sorted({skill for task in tasks for skill in task.skills}),
            snapshot=snapshot,
            tasks=tasks,
        )
        for (snapshot, site), tasks in by_site.items()
    ]
    name = source.resolve().stem
    page = page_path(output, name)
    write_gallery(page, name, f"The tasks of {source.name}, by site.", sites)
    return page
