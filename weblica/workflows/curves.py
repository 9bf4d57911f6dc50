"""`weblica view` of a training run: its page, and a report of each of its evaluations."""

from contextlib import suppress
from urllib.parse import quote

from weblica.core.errors import InputError
from weblica.core.io.files import StrPath
from weblica.core.progress import Progress
from weblica.llm.endpoint import Endpoint
from weblica.report.annex import Annex
from weblica.report.pages import page_path
from weblica.report.run import write_report
from weblica.report.training import evaluation_name, write_training_page
from weblica.rollout.runs.store import is_run
from weblica.train.config import flattened, validate_settings
from weblica.train.folder import TrainingFolder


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
