"""A long job that keeps the tasks which can be completed offline. It runs in parallel, resumes and counts drops."""

import errno
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from weblica.agent.baselines import Script
from weblica.agent.policy import Policy
from weblica.core.actions import Action
from weblica.core.episode import Episode
from weblica.core.errors import InputError, WeblicaError
from weblica.core.io.files import StrPath
from weblica.core.parallel import each
from weblica.core.progress import Progress
from weblica.core.task import SnapshotRef, Task
from weblica.env.runtime import Runtime, cores
from weblica.judge import Judge
from weblica.llm import ModelUnusable
from weblica.rollout.circuit_breaker import CircuitBreaker, TooManyErrors
from weblica.rollout.collector import judged
from weblica.rollout.episode import Job, Played, play
from weblica.rollout.proof.proof import Proof, Rejection
from weblica.rollout.proof.write_checks import with_write_checks
from weblica.rollout.task_jobs.progress_store import Drop, ProgressEntry, ProgressStore, stamp_of
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.library.find import find_snapshot
from weblica.snapshots.redaction import Mask

NO_REPLY = "no reply"
"""The reason for a drop where a model gave nothing usable."""


@dataclass
class Dropped(Exception):
    """Raised by a work item to drop its task, with the reason."""

    reason: str
    detail: str = ""
    final: bool = True
    """False if the failure says nothing about the task, so that the next run tries it again."""


@dataclass(frozen=True)
class WorkItem:
    """One unit of a job's work, such as a task to solve. `name` is its key in the progress store."""

    name: str
    label: str
    """What messages call it."""
    stamp: str
    """A hash of its inputs. The work is done again when that changes."""
    work: Callable[[], Awaitable[ProgressEntry]]


@dataclass
class TaskJobResult:
    """What a job kept and dropped."""

    ok: bool
    """The job reached its end, and the file has a task."""
    path: str
    tasks: int
    """How many tasks the file has, with those of earlier runs."""
    without_checks: int
    """How many of them only a judge can score."""
    resumed: int
    """How many work items an earlier run had finished."""
    dropped: dict[str, int]
    drops: list[Drop]
    to_retry: int
    """How many of the drops the next run tries again."""
    stopped: str | None
    warnings: list[str] = field(default_factory=list)


@dataclass
class TaskJob:
    """Runs work items, and notes the result of each in a `ProgressStore`. Make one with `opened`."""

    _store: ProgressStore
    _settings: object
    _at_once: int
    _progress: Progress
    _mask: Mask = field(default_factory=Mask)
    _drops: list[Drop] = field(default_factory=list)
    _resumed: int = 0
    _to_retry: int = 0
    _stopped: str | None = None

    @classmethod
    @asynccontextmanager
    async def opened(
        cls,
        file: Path,
        policy: Policy | None,
        judge: Judge | None,
        settings: object,
        envs: int | None,
        progress: Progress,
        private: bool = False,
    ) -> AsyncIterator[Self]:
        """Enters the policy and the judge. What was dropped under other ones, or other `settings`, is tried again.

        With `private`, the task file is for its owner alone.
        """
        if envs is not None and envs < 1:
            raise InputError("The number of environments must be at least 1.")
        async with AsyncExitStack() as stack:
            if policy:
                await stack.enter_async_context(policy)
            if judge:
                await stack.enter_async_context(judge)
            runtime = await stack.enter_async_context(Runtime.shared())
            await runtime.fingerprint()  # a missing browser fails the job here, instead of dropping every task
            store = stack.enter_context(ProgressStore.opened(file, private))
            at_once = envs or max(policy.at_once if policy else 1, cores() + 1)
            yield cls(store, (policy and policy.settings, judge and judge.name, settings), at_once, progress)

    @property
    def tasks(self) -> list[Task]:
        """Those that are kept so far."""
        return self._store.tasks

    @property
    def is_stopped(self) -> bool:
        return self._stopped is not None

    def note_drop(self, what: str, reason: str, detail: str) -> None:
        self._drops.append(Drop(what, reason, detail))

    async def gather(self, items: Sequence[WorkItem], what: str, again: bool = False) -> list[ProgressEntry]:
        """Runs the items that are not finished, or with `again` all of them. `what` names them, in the plural."""
        done = {} if again else {item.name: entry for item in items if (entry := self._finished(item))}
        self._resumed += len(done)
        breaker = CircuitBreaker("in a row got no usable reply")
        tally = sum(map(_tally, done.values()), Counter[str]())

        async def do(item: WorkItem) -> None:
            if item.name in done:  # a success too, or on resuming the earlier failures would all come in a row
                return breaker.reset()
            done[item.name] = entry = await self._do(item)
            tally.update(_tally(entry))
            counts = ", ".join(f"{number} {word}" for word, number in tally.items() if number)
            self._progress(f"{len(done)} of {len(items)} {what}: {counts or 'nothing yet'}")
            if entry.drops and entry.drops[-1].reason == NO_REPLY:
                breaker.add_error(item.name, entry.drops[-1].detail)
            else:
                breaker.reset()

        if not self._stopped:
            try:
                await each(items, do, self._at_once)
            except (ModelUnusable, TooManyErrors) as error:
                self._stopped = self._mask.text(str(error))
        entries = [done[item.name] for item in items if item.name in done]
        self._drops += [drop for entry in entries for drop in entry.drops]
        return entries

    def result(self) -> TaskJobResult:
        tasks = self._store.tasks
        return TaskJobResult(
            ok=bool(tasks) and not self._stopped,
            path=str(self._store.file),
            tasks=len(tasks),
            without_checks=sum(not task.checks for task in tasks),
            resumed=self._resumed,
            dropped=dict(Counter(drop.reason for drop in self._drops).most_common()),
            drops=self._drops,
            to_retry=self._to_retry,
            stopped=self._stopped,
        )

    def _finished(self, item: WorkItem) -> ProgressEntry | None:
        entry = self._store.entries.get(item.name)
        return entry if entry and entry.stamp == self._stamp(item, entry) else None

    def _stamp(self, item: WorkItem, entry: ProgressEntry) -> str:
        """A kept task holds under any settings. A drop holds only under those that caused it."""
        return item.stamp if entry.kept or entry.drafts else stamp_of(item.stamp, self._settings)

    async def _do(self, item: WorkItem) -> ProgressEntry:
        dropped = None
        try:
            entry = await item.work()
        except Dropped as why:
            dropped = why
        except Exception as error:  # an error on one site must not stop the work on the others
            if isinstance(error, ModelUnusable) or (isinstance(error, OSError) and error.errno == errno.ENOSPC):
                raise
            dropped = Dropped("error", str(error) if isinstance(error, WeblicaError) else repr(error), final=False)
        if dropped:
            entry = ProgressEntry(drops=(Drop(item.label, dropped.reason, dropped.detail),))
        drops = (Drop(self._mask.text(drop.what), drop.reason, self._mask.text(drop.detail)) for drop in entry.drops)
        entry = replace(entry, drops=tuple(drops))
        earlier = self._store.entries.get(item.name)
        if dropped and not dropped.final:
            self._to_retry += 1
        elif not (dropped and earlier and earlier.kept and earlier.stamp == item.stamp):  # a kept task is never lost
            self._store.add(item.name, replace(entry, stamp=self._stamp(item, entry)))
        return entry


def find_snapshots(source: StrPath) -> tuple[dict[str | None, SnapshotRef], bool]:
    """The snapshots by digest, and whether any was recorded with its secrets, which a task may then quote."""
    if not Path(source).is_dir():
        paths = [find_snapshot(source)]
    elif not (paths := sorted(path for path in Path(source).iterdir() if path.suffix.lower() == ".wacz")):
        raise InputError(f"{source} has no snapshots. Record some with `weblica record --urls FILE -o {source}`.")
    found: dict[str | None, SnapshotRef] = {}
    has_secrets = False
    for path in paths:
        with Snapshot(path) as snapshot:
            if snapshot.digest not in found:
                found[snapshot.digest] = SnapshotRef(path=path.resolve(), digest=snapshot.digest)
                has_secrets |= not snapshot.manifest.redacted
    return found, has_secrets


def _tally(entry: ProgressEntry) -> Counter[str]:
    return Counter(kept=int(entry.kept is not None), proposed=len(entry.drafts), dropped=len(entry.drops))


async def attempt(task: Task, policy: Policy, judge: Judge | None, max_steps: int | None = None) -> Played:
    return await with_verdict(await play(Job(task, max_steps or task.step_cap), policy), judge)


async def attempt_actions(task: Task, actions: Sequence[Action], judge: Judge | None) -> Played:
    return await attempt(task, Script(actions), judge, len(actions))


async def with_verdict(played: Played, judge: Judge | None) -> Played:
    """The episode as a success or a failure. Any other outcome drops the task, for this run only."""
    played = await judged(played, judge) if judge else played
    verdict = played.episode.verdict
    if verdict.reward is None:
        reason = "environment error" if verdict.outcome == "env_error" else NO_REPLY
        raise Dropped("blocked" if verdict.blocked else reason, verdict.reason, final=False)
    return played


def is_solved(episode: Episode) -> bool:
    return episode.verdict.outcome == "success" and not episode.left_snapshot


def solved(played: Played) -> Task:
    """The task, with this offline episode as its solution. Actions that failed stay, since they took page time."""
    episode = played.episode
    if episode.left_snapshot:
        missed = next((miss for screen in episode.screens for miss in screen.misses), "")
        raise Dropped("leaves the snapshot", f"It lacks {missed}.")
    if not is_solved(episode):
        raise Dropped("failed offline", why_failed(episode))
    actions = tuple(action for turn in episode.turns for action in turn.actions)
    return played.task.model_copy(update={"solution": actions})


async def proven(task: Task, is_proposed: bool = False) -> Task:
    """The solved task with checks on its solution's writes, once it has passed the proof.

    One that has no checks is left to the judge.
    """
    try:
        checked = await with_write_checks(task, is_proposed)
        return await Proof(checked).run() if checked.checks else checked
    except Rejection as rejection:
        raise Dropped(rejection.reason, rejection.detail) from None


def why_failed(episode: Episode) -> str:
    if episode.ending == "step_limit":
        return "The agent ran out of steps."
    reason = episode.verdict.reason or f"Its checks do not hold. The answer was {episode.answer!r:.200}."
    errors = (f" Step {number} failed: {turn.error}" for number, turn in enumerate(episode.turns, 1) if turn.error)
    return reason + next(errors, "")
