"""`weblica synth`: writes and proves many sites at once, and goes on where it was stopped."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from weblica.core.errors import EnvError, InputError
from weblica.core.io.files import StrPath, fresh_path
from weblica.core.parallel import each
from weblica.core.progress import Progress, quiet
from weblica.core.task import SnapshotRef
from weblica.env.runtime import Runtime, cores
from weblica.llm import CallFailed, Model, ModelUnusable, Usage
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_snapshot
from weblica.synth.folder import Rejected, SiteFolder, SiteNote, SynthSettings, WriterName
from weblica.synth.site import LEAST_TASKS, SiteSpec, draw_brief, slug
from weblica.synth.site_profile import SiteProfile, profile_site
from weblica.synth.skills import choose_skills, known_skills
from weblica.synth.validator import Attempt, SiteValidator
from weblica.synth.writers.choose import choose_writer, write
from weblica.tasks.files import task_json

SITES = 3


@dataclass
class Synthesized:
    ok: bool
    """There is a site, and nothing stopped the run early."""
    folder: str
    task_file: str
    writer: WriterName
    sites: int
    resumed: int
    """How many of them an earlier run had finished."""
    tasks: int
    rejected: int
    rejections: dict[str, int]
    pass_rate: float
    """Of the drafts of all sites, kept or not."""
    given_up: list[str]
    stopped: str | None
    usage: Usage | None


async def synthesize_async(
    skills: str | Iterable[str] = "all",
    output: StrPath | None = None,
    *,
    sites: int = SITES,
    seed: int = 0,
    model: Model | None = None,
    writer: WriterName | None = None,
    like: StrPath | None = None,
    skill_files: Iterable[StrPath] = (),
    envs: int | None = None,
    progress: Progress = quiet,
) -> Synthesized:
    """Writes `output/*.wacz` and `output/tasks.jsonl`. Sites that `output` already has are not made again."""
    if sites < 1 or (envs is not None and envs < 1):
        raise InputError("The numbers of sites and of environments must be at least 1.")
    chosen = choose_skills(skills, known_skills(skill_files))
    writer, envs = choose_writer(writer, model, chosen), envs or cores() + 1
    model, original = None if writer == "generator" else model, None if like is None else find_snapshot(like)
    async with AsyncExitStack() as stack:
        if model:
            await stack.enter_async_context(model)
        settings = SynthSettings(
            skills=[skill.name for skill in chosen],
            seed=seed,
            writer=writer,
            model=model and model.name,
            like=original and stack.enter_context(Snapshot(original)).digest,
        )
        folder = stack.enter_context(SiteFolder.working(Path(output or fresh_path("sites")), settings))
        await stack.enter_async_context(Runtime.shared())
        notes = folder.notes()
        finished = {note.number for note in notes if note.snapshot}
        restarts = Counter({note.number: note.restarts + 1 for note in notes if not note.snapshot})
        progress(f"{settings.method}, in {folder.path}." + f" Finished before: {len(finished)}." * bool(finished))
        specs = [draw_brief(seed, number, chosen) for number in range(sites) if number not in finished]
        like, browsers = await profile_site(original) if original and specs else None, asyncio.Semaphore(envs)
        run = _Run(folder, writer, model, like, browsers, restarts, progress, sites, sites - len(specs))
        await each(specs, run.make, max(envs, model.concurrency if model else 0))
        return _summary(folder, writer, len(finished), run.stopped, model)


@dataclass
class _Run:
    folder: SiteFolder
    writer: WriterName
    model: Model | None
    like: SiteProfile | None
    browsers: asyncio.Semaphore
    restarts: Counter[int]
    progress: Progress
    total: int
    done: int
    stopped: str | None = None

    async def make(self, spec: SiteSpec) -> None:
        """Once the run is stopped, sites that have begun may still finish."""
        if self.stopped:
            return
        validator, failure = SiteValidator(spec, self.folder.scratch, self.browsers, self.restarts[spec.number]), None
        try:
            await write(self.writer, spec, validator, self.model, self.like)
        except (ModelUnusable, EnvError) as error:
            self.stopped = self.stopped or str(error)
            if not (validator.best and validator.best.is_enough):
                return
        except CallFailed as error:
            failure = str(error)
        note = self._keep(spec, validator, failure)  # not in a thread, which Ctrl-C would leave racing the clean-up
        self.done += 1
        outcome = f"{len(note.tasks)} tasks" if note.snapshot else f"given up. {note.failure}"
        self.progress(f"{self.done} of {self.total}: {_title(note)}, {outcome}")

    def _keep(self, spec: SiteSpec, validator: SiteValidator, failure: str | None) -> SiteNote:
        skills = [skill.name for skill in spec.skills]
        note = SiteNote(number=spec.number, skills=skills, tries=len(validator.attempts), restarts=validator.restarts)
        if not (best := validator.best):
            note.failure = failure
            self.folder.keep(note)
            return note
        site, proof = best.site, best.proof
        note.name, note.category, note.style, note.faults = site.name, site.category, site.style, proof.faults
        note.rejected = [
            Rejected(instruction=r.instruction, reason=r.reason, detail=r.detail) for r in proof.rejections
        ]
        if best.is_enough:
            note.snapshot = self.folder.name_for(best.snapshot, f"{spec.number:04}-{slug(site.name) or 'site'}")
            note.tasks = self._final_tasks(best, spec.number, self.folder.path / note.snapshot)
        else:
            shortfall = f"{len(proof.tasks)} of its tasks passed proof, and a site needs {LEAST_TASKS}."
            note.failure = failure or shortfall
        self.folder.keep(note, best.snapshot, proof.first_screen)
        for attempt in validator.attempts:
            attempt.snapshot.unlink(missing_ok=True)
        return note

    def _final_tasks(self, attempt: Attempt, number: int, path: Path) -> list[dict[str, object]]:
        with Snapshot(attempt.snapshot) as snapshot:
            digest = snapshot.digest
        name = f"{slug(attempt.site.name) or 'site'}-{number}-{digest[:6]}"
        common = {"snapshot": SnapshotRef(path=path, digest=digest), "domain": attempt.site.category, "source": "synth"}
        tasks = (task.model_copy(update=common | {"id": f"{name}-{task.id}"}) for task in attempt.proof.tasks)
        return [task_json(task, self.folder.path) for task in tasks]


def _title(note: SiteNote) -> str:
    return f"{note.name} ({note.category})" if note.name else f"site {note.number}"


def _summary(
    folder: SiteFolder, writer: WriterName, resumed: int, stopped: str | None, model: Model | None
) -> Synthesized:
    notes = folder.notes()
    reasons = Counter(rejected.reason for note in notes for rejected in note.rejected)
    sites, tasks = sum(bool(note.snapshot) for note in notes), sum(len(note.tasks) for note in notes)
    return Synthesized(
        ok=sites > 0 and not stopped,
        folder=str(folder.path),
        task_file=str(folder.task_file),
        writer=writer,
        sites=sites,
        resumed=resumed,
        tasks=tasks,
        rejected=reasons.total(),
        rejections=dict(reasons.most_common()),
        pass_rate=tasks / max(1, tasks + reasons.total()),
        given_up=[f"{_title(note)}: {note.failure}" for note in notes if not note.snapshot],
        stopped=stopped,
        usage=model.usage if model else None,
    )
