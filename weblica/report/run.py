"""The report of a run, or of two that are compared: a page with the summary and the list, and its annex."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import fields
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from weblica.core.episode import Episode, Screen, Turn
from weblica.core.errors import InputError
from weblica.core.io.files import StrPath
from weblica.core.io.job_folder import lock_folder
from weblica.core.progress import Progress, quiet
from weblica.core.task import Task
from weblica.report.annex import Annex
from weblica.report.failure import failed_check
from weblica.report.film import Drawing, Picture, drawings
from weblica.report.pages import fragment, page_path, write_page
from weblica.rollout.runs.scores import Breakdown, Score, agreement, break_down, score, success_rate
from weblica.rollout.runs.store import DamagedEpisode, Run, is_private, keep_private

Key = tuple[str, str]
"""A benchmark and a task's id."""

OUTCOMES = {"success": "success", "failure": "failure", "env_error": "environment error", "unjudged": "unjudged"}
_PROGRESS_EVERY = 1000
_ANSWER_IN_LIST = 100
_PROBLEM_IN_LIST = 140
_REASON_IN_LIST = 200
_MAX_GROUPS = 100
_MAX_BARS = 24
_BLANK = "\0"


class _Frame(NamedTuple):
    """One screen of an episode, with the turn that was decided on it."""

    number: int
    screen: Screen
    url: str
    picture: Picture | None
    turn: Turn | None
    drawn: list[Drawing]


class _Side:
    """One of the report's runs. A comparison cuts `episodes` down to the shared tasks."""

    def __init__(self, run: Run, name: str) -> None:
        self.run, self.name = run, name
        self.episodes: dict[Key, list[Episode]] = defaultdict(list)
        for episode in run.episodes():
            self.episodes[episode.key[:2]].append(episode)
        self.tasks = {key: run.task_of(episodes[0]) for key, episodes in self.episodes.items()}
        self.stored_as: dict[Key, Key] = {}
        self.played = sum(map(len, self.episodes.values()))
        self.planned = len(run.tasks) * run.settings.attempts

    @property
    def shown(self) -> list[Episode]:
        return [episode for episodes in self.episodes.values() for episode in episodes]


def write_report(sources: Sequence[StrPath], output: StrPath | None, progress: Progress = quiet) -> tuple[Path, str]:
    """Writes the report of one run or two. Returns the page, and a sentence on how it can be moved."""
    with ExitStack() as stack:
        runs = [stack.enter_context(Run(source)) for source in sources]
        names = _names([run.path.resolve() for run in runs])
        default = f"versus-{runs[1].path.resolve().name}.html" if runs[1:] else "report.html"
        page = page_path(runs[0].path / default if output is None else output, "")
        progress("Reading the episodes")
        sides = [_Side(run, name) for run, name in zip(runs, names, strict=True)]
        if sides[1:]:
            _keep_shared(*sides)
        annex = Annex(page)
        private = any(map(is_private, runs))
        stack.enter_context(lock_folder(annex.path, private=private))
        listed = _task_list(sides, annex, progress)
        write_page(
            page,
            "run.html",
            private=private,
            sides=sides,
            outcomes=OUTCOMES,
            caps=_unequal_caps(sides),
            standings=Counter(task.get("standing") for task in listed),
            index={"names": names, "tasks": listed, "scripts": annex.finish()},
            **_summarize([side.shown for side in sides], sides[0].tasks),
        )
        annex.prune()
        if private:
            keep_private(annex.path)
    if home := next((run.path for run in runs if annex.lies_in(run.path)), None):
        return page, f"To move it, move all of {home}, or write it elsewhere with -o."
    return page, f"To move it, take {annex.path} along. It needs nothing else."


def _names(folders: Sequence[Path]) -> list[str]:
    """The runs' names: those of their folders, or as much of their paths as tells them apart."""
    if len(set(folders)) < len(folders):
        raise InputError(f"Both runs are {folders[0]}. Give another to compare it with, or only the one.")
    names = [folder.name for folder in folders]
    if len(set(names)) == len(names):
        return names
    return [os.path.relpath(folder, os.path.commonpath(folders)) for folder in folders]


def _keep_shared(ours: _Side, theirs: _Side) -> None:
    stand_ins = [*ours.run.settings.stand_ins, *theirs.run.settings.stand_ins]
    if not shared_tasks(ours.run.tasks, theirs.run.tasks, stand_ins):
        raise InputError(
            f"{ours.run.path} and {theirs.run.path} share no task with the same id and instruction. View each alone."
        )
    keys = theirs.stored_as = shared_tasks(ours.tasks, theirs.tasks, stand_ins)
    ours.episodes = {key: ours.episodes[key] for key in keys}
    theirs.episodes = {  # under our benchmarks' names, so that the tables line up
        key: [episode.model_copy(update={"benchmark": key[0]}) for episode in theirs.episodes[their_key]]
        for key, their_key in keys.items()
    }


def shared_tasks(
    ours: Mapping[Key, Task], theirs: Mapping[Key, Task], stand_ins: Collection[str] = ()
) -> dict[Key, Key]:
    """Pairs our tasks with theirs that have the same id and instruction, apart from the stand-ins of passwords.

    A benchmark is only named after its file, so the name matters only where a task is in several.
    """

    def is_same(our_key: Key, their_key: Key) -> bool:
        return _reads_alike(ours[our_key].instruction, theirs[their_key].instruction, stand_ins)

    pairs = {key: key for key in ours if key in theirs and is_same(key, key)}
    unpaired = defaultdict(list)
    for key, task in theirs.items():
        if key not in pairs:
            unpaired[task.id].append(key)
    for key, task in ours.items():
        if key not in pairs and (match := next((other for other in unpaired[task.id] if is_same(key, other)), None)):
            unpaired[task.id].remove(match)
            pairs[key] = match
    return {key: pairs[key] for key in ours if key in pairs}


def _reads_alike(ours: str, theirs: str, stand_ins: Collection[str]) -> bool:
    """Whether two instructions differ only in stand-ins. Each run draws its own, as long as their passwords."""
    if ours == theirs or len(ours) != len(theirs):
        return ours == theirs
    for stand_in in stand_ins:
        blank = _BLANK * len(stand_in)
        ours, theirs = ours.replace(stand_in, blank), theirs.replace(stand_in, blank)
    return all(one == other or _BLANK in (one, other) for one, other in zip(ours, theirs, strict=True))


def _compare_attempts(ours: Sequence[Episode], theirs: Sequence[Episode]) -> str:
    """Whether we won a task, by the share of scored attempts that succeeded. An error is no loss."""
    our_rate, their_rate = success_rate(ours), success_rate(theirs)
    if our_rate is None or their_rate is None:
        return "no verdict"
    if our_rate == their_rate:
        return "tied" if our_rate else "both failed"
    return "won" if our_rate > their_rate else "lost"


def _unequal_caps(sides: Sequence[_Side]) -> list[tuple[int, int]]:
    """Each run's step cap, for every shared task on which they differ."""
    ours, theirs = sides[0], sides[-1]
    caps = (
        (ours.run.settings.step_cap(ours.tasks[key]), theirs.run.settings.step_cap(theirs.tasks[their_key]))
        for key, their_key in theirs.stored_as.items()
    )
    return [pair for pair in caps if pair[0] != pair[1]]


def _summarize(sides: Sequence[Sequence[Episode]], tasks: Mapping[Key, Task]) -> dict[str, Any]:
    """The figures of the page's summary. Every side has episodes of the same tasks."""
    breakdowns = [break_down(episodes, tasks) for episodes in sides]
    longest = max((len(episode.turns) for episodes in sides for episode in episodes), default=0)
    bar_steps = math.ceil((longest + 1) / _MAX_BARS)
    is_text = all(task.env for task in tasks.values())
    left_out = ("difficulty", "site") if is_text else ()
    return {
        "is_text": is_text,
        "scores": [score(episodes) for episodes in sides],
        "rates": [_rates(field.name, breakdowns) for field in fields(Breakdown) if field.name not in left_out],
        "bar_steps": bar_steps,
        "histograms": [_histogram(episodes, bar_steps, max(longest, 5)) for episodes in sides],
        "endings": [Counter(episode.ending for episode in episodes) for episodes in sides],
        "agreements": [agreement(episodes) for episodes in sides],
    }


def _rates(name: str, breakdowns: Sequence[Breakdown]) -> dict[str, Any]:
    """The table of one breakdown: for each of its largest groups, the score of each run."""
    groups: list[dict[str, Score]] = [getattr(breakdown, name) for breakdown in breakdowns]
    largest = set(sorted(groups[0], key=lambda label: -groups[0][label].episodes)[:_MAX_GROUPS])
    rows = {label: [side[label] for side in groups] for label in groups[0] if label in largest}
    return {"name": name, "rows": rows, "left_out": len(groups[0]) - len(rows)}


def _histogram(episodes: Sequence[Episode], bar_steps: int, longest: int) -> list[Counter[str]]:
    """The outcomes of the episodes of each length."""
    bars = [Counter[str]() for _ in range(longest // bar_steps + 1)]
    for episode in episodes:
        bars[len(episode.turns) // bar_steps][episode.verdict.outcome] += 1
    return bars


def _task_list(sides: Sequence[_Side], annex: Annex, progress: Progress) -> list[dict[str, Any]]:
    """What the page's script knows of each task. The HTML of tasks and episodes goes to the annex."""
    listed = []
    in_place = {side: annex.lies_in(side.run.path) for side in sides}
    total, numbers = sum(len(side.shown) for side in sides), count(1)

    def add_episode(side: _Side, task: Task, episode: Episode) -> dict[str, Any]:
        if (number := next(numbers)) % _PROGRESS_EVERY == 0:
            progress(f"{number:,} of {total:,} episodes")
        html = _dialogue(side, episode) if task.env else _film(side.run, task, episode, annex, in_place[side])
        return _episode_entry(episode) | {"part": annex.add(html)}

    for key in sides[0].episodes:
        task = sides[0].tasks[key]
        entry = _task_entry(key[0], task) | {"part": annex.add(fragment("task.html", task=task))}
        entry["sides"] = [[add_episode(side, task, episode) for episode in side.episodes[key]] for side in sides]
        if sides[1:]:
            entry["standing"] = _compare_attempts(*(side.episodes[key] for side in sides))
        listed.append(entry)
    return listed


def _task_entry(benchmark: str, task: Task) -> dict[str, Any]:
    """A task's row. A text environment's instruction is cut: it is the first observation, which each episode shows."""
    is_cut = task.env and len(task.instruction) > _PROBLEM_IN_LIST
    return {
        "benchmark": benchmark,
        "id": task.id,
        "instruction": f"{task.instruction[:_PROBLEM_IN_LIST]}…" if is_cut else task.instruction,
        "skill": task.skills,
        "difficulty": task.band or "unknown",
        "site": task.site,
    }


def _episode_entry(episode: Episode) -> dict[str, Any]:
    opinion = episode.second_opinion.reward if episode.second_opinion else None
    inexact = {response.kind for screen in episode.screens for response in screen.inexact}
    flags = {
        "left the snapshot": episode.left_snapshot,
        "write refused": episode.write_refused,
        "stale answer": any(screen.stale for screen in episode.screens),
        "inferred response": "inferred" in inexact,
        "approximate response": "approximate" in inexact,
        "out of steps": episode.ending == "step_limit",
        "format error": episode.format_errors,
        "action failed": any(turn.error and not turn.is_unparsed for turn in episode.turns),
        "blocked": episode.verdict.blocked,
        "judge disagrees": opinion not in (None, episode.verdict.reward),
    }
    return {
        "attempt": episode.attempt + 1,
        "outcome": OUTCOMES[episode.verdict.outcome],
        "steps": len(episode.turns),
        "tokens": sum(turn.tokens_in + turn.tokens_out for turn in episode.turns),
        "answer": (episode.answer or "")[:_ANSWER_IN_LIST],
        "reason": episode.verdict.reason[:_REASON_IN_LIST],
        "flag": [name for name, holds in flags.items() if holds],
    }


def _dialogue(side: _Side, episode: Episode) -> str:
    benchmark, _ = side.stored_as.get(episode.key[:2], episode.key[:2])
    try:
        texts = [
            seen.text for seen in side.run.stored_observations(episode.model_copy(update={"benchmark": benchmark}))
        ]
    except DamagedEpisode as error:
        texts = [str(error)] * len(episode.screens)
    return fragment("episode.html", episode=episode, failed=None, frames=[], texts=texts, outcomes=OUTCOMES)


def _film(run: Run, task: Task, episode: Episode, annex: Annex, in_place: bool) -> str:
    """A web episode's HTML. After the first screen, a URL on the same site is cut to its path, to fit the frame."""
    frames = []
    site = "/".join(episode.start.url.split("/")[:3]) if episode.start else ""
    for place, (screen, turn) in enumerate(zip(episode.screens, [*episode.turns, None], strict=False)):
        picture = annex.picture(run.screen_path(screen.hash), in_place)
        url = screen.url.removeprefix(site) if place and screen.url.startswith(f"{site}/") else screen.url
        drawn = drawings(turn.actions, turn.points, picture) if turn and picture else []
        frames.append(_Frame(place + 1, screen, url, picture, turn, drawn))
    failed = failed_check(task, episode)
    return fragment("episode.html", episode=episode, failed=failed, frames=frames, texts=[], outcomes=OUTCOMES)
