"""The job of `tasks prove`: puts anybody's tasks through the proof, and writes those that pass."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from weblica.core.errors import InputError
from weblica.core.io.files import StrPath, fresh_path
from weblica.core.parallel import each
from weblica.core.progress import Progress, quiet
from weblica.core.task import Task
from weblica.env.blocking import blocking
from weblica.env.runtime import Runtime, cores
from weblica.rollout.proof.proof import Proof, Rejection
from weblica.rollout.redaction.snapshot_passwords import hold_passwords, known_passwords
from weblica.snapshots.redaction import Given, Mask
from weblica.tasks.files import load_tasks, new_file, save_tasks


@dataclass(frozen=True)
class RejectedTask:
    """A task that is not proven, and why."""

    id: str
    reason: str
    detail: str


@dataclass
class Proven:
    """The result of `tasks prove`."""

    ok: bool
    """Every task is proven."""
    proven: int
    rejected: int
    rejections: list[RejectedTask]
    path: str | None
    """The file with the proven tasks, if there are any."""


async def prove_tasks_async(
    file: StrPath, output: StrPath | None = None, *, envs: int | None = None, progress: Progress = quiet
) -> Proven:
    """Leaves `file` as it is. After Ctrl-C, `output` has the tasks that were proven until then."""
    if envs is not None and envs < 1:
        raise InputError("The number of environments must be at least 1.")
    tasks = await asyncio.to_thread(load_tasks, file)
    path = new_file(output or fresh_path(f"{Path(file).stem or 'tasks'}-proven", ".jsonl"))
    results: dict[str, Task | RejectedTask] = {}

    async def prove(task: Task) -> None:
        try:
            results[task.id] = await Proof(task).run()
        except Rejection as rejection:
            detail = Mask(Given(passwords=tuple(known_passwords(task)))).text(rejection.detail)
            results[task.id] = RejectedTask(task.id, rejection.reason, detail)
        progress(f"{len(results):,} of {len(tasks):,} tasks")

    try:
        async with Runtime.shared() as runtime:
            await runtime.fingerprint()  # a missing browser fails the job here, instead of rejecting every task
            await each(tasks, prove, envs or cores() + 1)
    finally:
        in_order = [results[task.id] for task in tasks if task.id in results]
        if proven := [result for result in in_order if isinstance(result, Task)]:
            save_tasks(path, proven, private=hold_passwords(proven))
    rejections = [result for result in in_order if isinstance(result, RejectedTask)]
    return Proven(
        bool(proven) and not rejections, len(proven), len(rejections), rejections, str(path) if proven else None
    )


prove_tasks = blocking(prove_tasks_async)
