"""`weblica judge`: new verdicts for a run's episodes. They wait in a journal, and enter the run all at once."""

import asyncio
import hashlib
import json
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from weblica.core.episode import Episode, Verdict
from weblica.core.errors import EnvError, InputError
from weblica.core.io.files import StrPath, writing
from weblica.core.io.job_folder import lock_folder
from weblica.core.io.versions import read_version
from weblica.core.parallel import each
from weblica.core.progress import Progress, quiet
from weblica.env.runtime import Runtime, cores
from weblica.judge import Blocklist, Judge
from weblica.llm import ModelUnusable, Usage
from weblica.rollout.circuit_breaker import CircuitBreaker, TooManyErrors
from weblica.rollout.runs.rerun import observations
from weblica.rollout.runs.scores import (
    Agreement,
    Breakdown,
    Score,
    agreement,
    blocking_origins,
    blocklisted_hosts,
    break_down,
    commonest_reason,
    score,
    without_verdict,
)
from weblica.rollout.runs.store import DamagedEpisode, Run, WritableRun

JOURNAL = "judging.jsonl"
JOURNAL_VERSION = 1


@dataclass
class Rejudged(Score):
    """The result of judging a run again: its new score, and what changed."""

    ok: bool
    """The new verdicts are in the run. Otherwise it is as it was."""
    run: str
    judge: str
    judged: int
    """How many episodes of tasks without checks were judged."""
    changed: int
    """How many of those have another outcome now."""
    agreement: Agreement | None
    by: Breakdown
    usage: Usage
    stopped: str | None
    notes: list[str]


async def rejudge_async(path: StrPath, judge: Judge, *, progress: Progress = quiet) -> Rejudged:
    """Judges a run's episodes again. The new verdict replaces the old, or beside the checks' is a `second_opinion`."""
    async with AsyncExitStack() as stack:
        run = stack.enter_context(WritableRun(path))
        stack.enter_context(lock_folder(run.path))
        before = [episode for episode in run.episodes() if _can_be_judged(run, episode)]
        if all(task.env for task in run.tasks.values()):
            raise InputError(f"{path} is of text environments, which need no judge. See `weblica view {path}`.")
        if not before:
            raise InputError(f"{path} has no finished episode to judge. Go on with `weblica eval` and -o {path}.")
        await stack.enter_async_context(judge)
        if judge.reads_text:  # episodes on snapshots are played again for their text
            await stack.enter_async_context(Runtime.shared())
        journal = _Journal(run.path / JOURNAL, judge.name)
        stopped = None
        try:
            after, notes = _revised(before, await _verdicts(run, before, judge, journal, progress))
        except (ModelUnusable, TooManyErrors) as error:
            stopped = str(error)
            after, notes = before, []
        else:
            run.revise(after)
            if any(episode.verdict.by == "judge" for episode in after):
                run.change_settings(judge=judge.name)
            journal.path.unlink(missing_ok=True)
        episodes = run.episodes()
        notes += commonest_reason(episodes, "env_error") + blocklisted_hosts(run, episodes)
        notes += _unlist_hosts(run, before, after, episodes)
        pairs = [(old, new) for old, new in zip(before, after, strict=True) if not stopped and not _is_checked(old)]
        return Rejudged(
            **vars(score(episodes)),
            ok=not stopped,
            run=str(run.path),
            judge=judge.name,
            judged=len(pairs),
            changed=sum(old.verdict.outcome != new.verdict.outcome for old, new in pairs),
            agreement=None if stopped else agreement(episodes),
            by=break_down(episodes, run.tasks),
            usage=judge.model.usage,
            stopped=stopped,
            notes=notes,
        )


class _Entry(BaseModel):
    version: int = JOURNAL_VERSION
    episode: str
    """A hash, so that a verdict never goes to an episode that was played again since."""
    verdict: Verdict


class _Journal:
    """One line for each verdict that is not in the run yet. A line that a kill cut short is judged again."""

    def __init__(self, path: Path, judge: str) -> None:
        self.path = path
        self._verdicts: dict[str, Verdict] = {}
        for line in path.read_bytes().splitlines() if path.exists() else ():
            try:
                content = json.loads(line)
                read_version(content["version"], JOURNAL_VERSION, str(path))
                entry = _Entry.model_validate(content)
            except InputError:
                raise
            except (ValueError, KeyError, TypeError):  # a line that a kill cut short
                continue
            if entry.verdict.judge == judge:
                self._verdicts[entry.episode] = entry.verdict

    def get(self, episode: Episode) -> Verdict | None:
        return self._verdicts.get(self._hash(episode))

    def add(self, episode: Episode, verdict: Verdict) -> None:
        entry = _Entry(episode=self._hash(episode), verdict=verdict)
        with writing(self.path), self.path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps(entry.model_dump(mode="json")))

    @staticmethod
    def _hash(episode: Episode) -> str:
        played = episode.key, episode.answer, [screen.hash for screen in episode.screens]
        return hashlib.sha256(json.dumps(played).encode()).hexdigest()[:32]


async def _verdicts(
    run: Run, episodes: list[Episode], judge: Judge, journal: _Journal, progress: Progress
) -> list[Verdict]:
    """A verdict for each episode, from the journal or else from the judge.

    Those from the journal reset the circuit breaker too, or on resuming the earlier failures would all come in a row.
    """
    found: dict[tuple[str, str, int], Verdict] = {}
    browsers = asyncio.Semaphore(cores() + 1)
    breaker = CircuitBreaker("episodes in a row got no verdict")
    unjudged = 0

    async def ask_judge(episode: Episode) -> Verdict:
        try:
            async with browsers:
                seen = await observations(run, episode, text=judge.reads_text)
        except (EnvError, DamagedEpisode) as error:
            return Verdict(outcome="unjudged", by="judge", judge=judge.name, reason=str(error))
        verdict = await judge.verdict(run.task_of(episode), episode, seen)
        if verdict.outcome != "unjudged":
            journal.add(episode, verdict)
        return verdict

    async def judge_one(episode: Episode) -> None:
        nonlocal unjudged
        found[episode.key] = verdict = journal.get(episode) or await ask_judge(episode)
        if verdict.outcome == "unjudged":
            unjudged += 1
            breaker.add_error(episode.key, verdict.reason)
        else:
            breaker.reset()
        progress(f"{len(found)} of {len(episodes)} episodes{without_verdict(unjudged)}")

    progress(f"{judge.name} judges {run.path}. If it is stopped, the same command goes on.")
    await each(episodes, judge_one, judge.model.concurrency)
    return [found[episode.key] for episode in episodes]


def _revised(episodes: list[Episode], verdicts: list[Verdict]) -> tuple[list[Episode], list[str]]:
    """The episodes with their new verdicts, and what the user must know about the calls that failed.

    An earlier verdict outlasts a failed call only if it is the same judge's, so that a run never has two judges.
    """
    revised = []
    earlier_judges = Counter[str | None]()  # of the episodes that had a verdict, and got no new one
    for episode, verdict in zip(episodes, verdicts, strict=True):
        field = "second_opinion" if _is_checked(episode) else "verdict"
        earlier: Verdict | None = getattr(episode, field)
        if verdict.outcome == "unjudged" and earlier and earlier.outcome != "unjudged":
            earlier_judges[earlier.judge] += 1
            if earlier.judge == verdict.judge:
                verdict = earlier
        revised.append(episode.model_copy(update={field: verdict}))
    reasons = Counter(verdict.reason for verdict in verdicts if verdict.outcome == "unjudged")
    kept = earlier_judges.pop(verdicts[0].judge, 0)
    if earlier_judges and reasons.total() == len(verdicts):
        raise TooManyErrors(f"No episode got a verdict. {reasons.most_common(1)[0][0]}")
    notes = [f"No new verdict ({reasons.total()}): {reason}" for reason, _ in reasons.most_common(1)]
    if kept:
        notes.append(f"Of those, {kept} kept this judge's earlier verdict.")
    notes += [
        f"Of those, {number} lost the verdict of {name or 'another judge'}, so that two judges are not mixed."
        for name, number in earlier_judges.items()
    ]
    return revised, notes


def _unlist_hosts(run: Run, before: list[Episode], after: list[Episode], every: list[Episode]) -> list[str]:
    """Takes a host off the blocklist if the judge has taken back all its blocks in this run. Returns a note on that."""
    cleared = [old for old, new in zip(before, after, strict=True) if _found_no_block(new)]
    lifted = Blocklist().remove(blocking_origins(run, cleared), but=blocking_origins(run, every))
    return [f"Taken off the blocklist, as the judge finds no block now: {', '.join(lifted)}."] if lifted else []


def _found_no_block(episode: Episode) -> bool:
    findings = (episode.second_opinion or episode.verdict).findings
    return any(finding.kind == "blocked" and finding.holds is False for finding in findings)


def _is_checked(episode: Episode) -> bool:
    return episode.verdict.by == "checks"


def _can_be_judged(run: Run, episode: Episode) -> bool:
    """False also for a blocked episode of a task with checks: it has no verdict of theirs, and its score must stay."""
    task = run.task_of(episode)
    return episode.is_finished and not task.env and (_is_checked(episode) or not task.checks)
