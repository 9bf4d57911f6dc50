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
from weblica.env.blocking import blocking
from weblica.env.runtime import Runtime, cores
from weblica.llm import CallFailed, Model, ModelUnusable, Usage
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_snapshot
from weblica.synth.folder import Rejected, SiteFolder, SiteNote, SynthSettings, WriterName
from weblica.synth.kit.generate import describe
from weblica.synth.kit.render import KIT_SKILLS, build
from weblica.synth.proof import Attempt, SiteValidator
from weblica.synth.site import LEAST_TASKS, SiteSpec, draw_spec, slug
from weblica.synth.site_profile import SiteProfile, profile_site
from weblica.synth.skills import Skill, choose_skills, known_skills
from weblica.synth.writers.code.write import write_code
from weblica.synth.writers.description.write import write_description
from weblica.tasks.files import task_json

SITES = 3


@dataclass
class Synthesized:
    """What `synthesize` made."""

    ok: bool
    """There is a site, and nothing stopped the run early."""
    folder: str
    task_file: str
    writer: WriterName
    sites: int
    resumed: int
    """How many of the sites an earlier run had finished."""
    tasks: int
    rejected: int
    rejections: dict[str, int]
    pass_rate: float
    """The share of drafts that became tasks, over all sites, kept or not."""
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
    writer = _choose_writer(writer, model, chosen)
    envs = envs or cores() + 1
    model = None if writer == "generator" else model
    original = None if like is None else find_snapshot(like)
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
        folder = stack.enter_context(SiteFolder.claimed_for_run(Path(output or fresh_path("sites")), settings))
        await stack.enter_async_context(Runtime.shared())
        notes = folder.notes()
        finished = {note.number for note in notes if note.snapshot}
        restarts = Counter({note.number: note.restarts + 1 for note in notes if not note.snapshot})
        resumed = f" Finished before: {len(finished)}." if finished else ""
        progress(f"{settings.method}, in {folder.path}.{resumed}")
        specs = [draw_spec(seed, number, chosen) for number in range(sites) if number not in finished]
        profile = await profile_site(original) if original and specs else None
        run = _Run(
            folder, writer, model, profile, asyncio.Semaphore(envs), restarts, progress, sites, sites - len(specs)
        )
        await each(specs, run.make, max(envs, model.concurrency if model else 0))
        return run.summary(resumed=len(finished))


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
        """Writes, proves and stores one site. Once the run is stopped, only sites that have begun may still finish."""
        if self.stopped:
            return
        validator = SiteValidator(spec, self.folder.scratch, self.browsers, self.restarts[spec.number])
        failure = None
        try:
            await self._write(spec, validator)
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

    def summary(self, resumed: int) -> Synthesized:
        notes = self.folder.notes()
        reasons = Counter(rejected.reason for note in notes for rejected in note.rejected)
        sites = sum(bool(note.snapshot) for note in notes)
        tasks = sum(len(note.tasks) for note in notes)
        return Synthesized(
            ok=sites > 0 and not self.stopped,
            folder=str(self.folder.path),
            task_file=str(self.folder.task_file),
            writer=self.writer,
            sites=sites,
            resumed=resumed,
            tasks=tasks,
            rejected=reasons.total(),
            rejections=dict(reasons.most_common()),
            pass_rate=tasks / max(1, tasks + reasons.total()),
            given_up=[f"{_title(note)}: {note.failure}" for note in notes if not note.snapshot],
            stopped=self.stopped,
            usage=self.model.usage if self.model else None,
        )

    async def _write(self, spec: SiteSpec, validator: SiteValidator) -> None:
        """Runs the chosen writer, which leaves its attempts with the validator."""
        if self.model and self.writer == "code":
            return await write_code(self.model, spec, validator, self.like)
        if self.model:
            description = await write_description(self.model, spec, self.like, validator.restarts)
        else:
            description = await asyncio.to_thread(describe, spec, self.like)
        await validator.validate(await asyncio.to_thread(build, description, spec))

    def _keep(self, spec: SiteSpec, validator: SiteValidator, failure: str | None) -> SiteNote:
        """Stores the best attempt, or a note of why the site is given up."""
        skills = [skill.name for skill in spec.skills]
        note = SiteNote(number=spec.number, skills=skills, tries=len(validator.attempts), restarts=validator.restarts)
        if not (best := validator.best):
            note.failure = failure
            self.folder.store(note)
            return note
        note.name, note.category, note.style = best.site.name, best.site.category, best.site.style
        note.faults = best.proof.faults
        note.rejected = [Rejected.model_validate(one, from_attributes=True) for one in best.proof.rejections]
        if best.is_enough:
            note.snapshot = self.folder.name_for(best.snapshot, f"{spec.number:04}-{slug(best.site.name) or 'site'}")
            note.tasks = self._final_tasks(best, spec.number, self.folder.path / note.snapshot)
        else:
            note.failure = (
                failure or f"{len(best.proof.tasks)} of its tasks passed proof, and a site needs {LEAST_TASKS}."
            )
        self.folder.store(note, best.snapshot, best.proof.first_screen)
        for attempt in validator.attempts:
            attempt.snapshot.unlink(missing_ok=True)
        return note

    def _final_tasks(self, attempt: Attempt, number: int, path: Path) -> list[dict[str, object]]:
        """The attempt's tasks as JSON, with ids that no other site's have, and bound to the snapshot at `path`."""
        with Snapshot(attempt.snapshot) as snapshot:
            digest = snapshot.digest
        name = f"{slug(attempt.site.name) or 'site'}-{number}-{digest[:6]}"
        common = {"snapshot": SnapshotRef(path=path, digest=digest), "domain": attempt.site.category, "source": "synth"}
        tasks = (task.model_copy(update=common | {"id": f"{name}-{task.id}"}) for task in attempt.proof.tasks)
        return [task_json(task, self.folder.path) for task in tasks]


def _title(note: SiteNote) -> str:
    return f"{note.name} ({note.category})" if note.name else f"site {note.number}"


def _choose_writer(asked: WriterName | None, model: Model | None, skills: tuple[Skill, ...]) -> WriterName:
    writer = asked or ("code" if model else "generator")
    if writer != "generator" and not model:
        raise InputError(f"A model must write the {writer}. Give --model and --base-url, or set OPENAI_API_KEY.")
    foreign = [skill.name for skill in skills if skill.name not in KIT_SKILLS]
    if writer != "code" and foreign:
        raise InputError(f"The kit has no widget for the skill {foreign[0]}. Give a model, and let it write the code.")
    return writer


synthesize = blocking(synthesize_async)
