"""`weblica view` of the folder that `weblica synth` wrote, or of any task file."""

from collections import defaultdict
from pathlib import Path

from weblica.core.io.files import StrPath
from weblica.report.gallery import GallerySite, write_gallery
from weblica.report.pages import page_path
from weblica.synth.folder import SiteFolder
from weblica.tasks.files import load_tasks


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
