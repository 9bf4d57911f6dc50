"""Plays stored episodes again from their digests, seeds and actions."""

import asyncio
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import cast

from weblica.core.episode import Episode, Screen, observation_hash
from weblica.core.errors import EnvError, InputError
from weblica.core.io.files import StrPath, write_whole
from weblica.core.observation import Observation
from weblica.core.parallel import each
from weblica.core.progress import Progress, quiet
from weblica.env.make import Options, make_async
from weblica.env.registry import find_entry
from weblica.env.runtime import Runtime, cores
from weblica.env.web.env import AsyncWebEnv, accept_passwords, repeat_route
from weblica.rollout.episode import NO_LIMIT, take_actions
from weblica.rollout.redaction.snapshot_passwords import RestoredEpisode
from weblica.rollout.runs.store import LONGEST_URL, Run
from weblica.snapshots.redaction.secrecy import is_drawn
from weblica.snapshots.redaction.standins import is_stand_in
from weblica.tasks.files import require_harmless


@dataclass
class Divergence:
    """Where an episode that was played again first differs from the stored one."""

    benchmark: str
    task_id: str
    attempt: int
    step: int
    """Step 0 is the start."""
    what: str
    stored: str | None = None
    now: str | None = None
    """`stored` and `now` are the files of the two screenshots."""


@dataclass
class Rerun:
    """The result of playing a run's episodes again."""

    identical: bool
    episodes: int
    identical_episodes: int
    skipped: int
    """Episodes that are live, would run code, or never reached their start page; and altered ones that differ."""
    differences: list[Divergence]
    notes: list[str]


@dataclass
class _Replay:
    seen: list[Observation]
    rewards: list[float] = field(default_factory=list)
    success: bool | None = None
    reason: str = ""
    crash: str | None = None
    fingerprint: dict[str, str] | None = None


async def rerun_async(
    path: StrPath, task_ids: Iterable[str] = (), *, envs: int | None = None, progress: Progress = quiet
) -> Rerun:
    """Replays episodes, and compares each screen and the checks' verdict. A differing screen is saved in `rerun/`."""
    with Run(path) as run:
        wanted = set(task_ids)
        every = run.episodes()
        if unknown := wanted - {episode.task_id for episode in every}:
            raise InputError(f"{path} has no episode of the task {min(unknown)}. See `weblica view {path}` for ids.")
        chosen = [episode for episode in every if not wanted or episode.task_id in wanted]
        episodes = [episode for episode in chosen if _can_rerun(run, episode)]
        if not episodes:
            raise InputError(
                f"{path} has no episode on a snapshot or in text without tools or code, and only those can be run again."
            )
        found: dict[tuple[str, str, int], Divergence | None] = {}
        notes = set[str]()

        async def compare(episode: Episode) -> None:
            replay = await _replay(run, episode)
            found[episode.key] = await asyncio.to_thread(_first_difference, run, episode, replay)
            if any(screen.withheld for screen in episode.screens):
                notes.add("A screen that showed a secret is not in the run, so it was not compared.")
            if any(_shows_app_token(episode, seen) for seen in replay.seen):
                notes.add("A screen that showed one of the app's tokens has a stand-in now, so it was not compared.")
            then, now = run.settings.fingerprint, replay.fingerprint
            if found[episode.key] and then and now:
                notes.update(
                    f"The run had the {part} {then[part]}, and here it is {now[part]}."
                    for part in now
                    if then.get(part) != now[part]
                )
            progress(f"{len(found)} of {len(episodes)} episodes, {sum(map(bool, found.values()))} differ")

        async with Runtime.shared():
            await each(episodes, compare, envs or cores() + 1)
    if excused := {episode.key for episode in episodes if episode.altered and found[episode.key]}:
        notes.add(
            f"Left out, since the run does not have their actions as they were: {len(excused)}. "
            "One was too long, or typed a secret into a plain field."
        )
        episodes = [episode for episode in episodes if episode.key not in excused]
    differences = [difference for episode in episodes if (difference := found[episode.key])]
    return Rerun(
        identical=not differences,
        episodes=len(episodes),
        identical_episodes=len(episodes) - len(differences),
        skipped=len(chosen) - len(episodes),
        differences=differences,
        notes=sorted(notes),
    )


def _can_rerun(run: Run, episode: Episode) -> bool:
    """No tool and no code of a stored run is ever started. A page is the same without its tools."""
    if not (text_env := run.task_of(episode).env):
        return bool(episode.start and episode.digest)
    runs_code = run.settings.options.get("tools") or getattr(find_entry(text_env.id).load(), "runs_code", False)
    return bool(episode.start) and not runs_code


async def observations(run: Run, episode: Episode, *, text: bool = False, marks: bool = False) -> list[Observation]:
    """What the episode saw. If more than screenshots is asked for, an episode on a snapshot is played again for it."""
    if not episode.digest or not episode.start or not (text or marks):
        return await asyncio.to_thread(run.stored_observations, episode)
    replay = await _replay(run, episode, marks)
    if [seen.url[:LONGEST_URL] for seen in replay.seen] != [screen.url for screen in episode.screens]:
        raise EnvError(f"The episode of {episode.task_id} does not repeat here. See `weblica rerun {run.path}`.")
    return [_as_stored(run, *pair) for pair in zip(episode.screens, replay.seen, strict=True)]


def _as_stored(run: Run, screen: Screen, seen: Observation) -> Observation:
    return replace(seen, screenshot=run.screen_path(screen.hash).read_bytes()) if screen.withheld else seen


def replay_options(run: Run) -> Options:
    """The run's options that decide what a page shows. A replay has no app, and never fetches a miss."""
    stored = run.settings.options
    on_miss = "stay" if stored.get("on_miss") == "stay" else "page"
    return cast(
        Options, {"mode": stored.get("mode"), "on_miss": on_miss, "screenshots": "no_screenshots" not in stored}
    )


async def _replay(run: Run, episode: Episode, marks: bool = False) -> _Replay:
    if (task := run.task_of(episode)).env:
        require_harmless(task.env)
    restored = await asyncio.to_thread(RestoredEpisode, run, episode)
    async with make_async(restored.task, **replay_options(run) | Options(marks=marks, max_steps=NO_LIMIT)) as env:
        if isinstance(env, AsyncWebEnv):
            accept_passwords(env, restored.accepted)
            repeat_route(env, episode.route)
        try:
            first, info = await env.reset(seed=episode.seed)
        except EnvError as error:
            return _Replay([], crash=str(error))
        replay = _Replay([restored.hide_in(first)], fingerprint=info["fingerprint"])
        for actions in restored.turns[:-1] if episode.ending == "crash" else restored.turns:
            result = await take_actions(env, actions, replay.seen[-1])
            replay.success = result.last_info.get("success")
            replay.crash = result.last_info.get("env_error")
            replay.reason = restored.hide(str(result.last_info.get("reason") or ""))
            if replay.crash:
                return replay
            replay.seen.append(restored.hide_in(result.observation))
            replay.rewards.append(result.reward)
            if result.stopped or result.truncated:
                break
    if episode.ending == "crash":  # the turn that crashed showed nothing new
        replay.seen.append(replay.seen[-1])
    return replay


def _shows_app_token(episode: Episode, seen: Observation) -> bool:
    words = re.findall(r"[\w-]{16,}", seen.text, re.ASCII) if episode.route.used_app else ()
    return any(is_drawn(word) and is_stand_in(word) for word in words)


def _first_difference(run: Run, episode: Episode, replay: _Replay) -> Divergence | None:
    for step, (screen, seen) in enumerate(zip(episode.screens, replay.seen, strict=False)):
        if observation_hash(seen) != screen.hash and not screen.withheld and not _shows_app_token(episode, seen):
            if seen.is_text:
                return Divergence(*episode.key, step, f"the text is now {seen.text!r:.200}")
            saved = run.path / "rerun" / f"{observation_hash(seen)}.png"
            saved.parent.mkdir(exist_ok=True)
            write_whole(saved, seen.screenshot)
            what = "other pixels" if seen.url[:LONGEST_URL] == screen.url else f"{seen.url} instead of {screen.url}"
            return Divergence(*episode.key, step, what, str(run.screen_path(screen.hash)), str(saved))
    if replay.crash:
        return Divergence(*episode.key, len(replay.seen), replay.crash)
    for step, (turn, reward) in enumerate(zip(episode.turns, replay.rewards, strict=False), 1):
        if turn.reward not in (None, reward) and turn.tool_output is None:
            return Divergence(*episode.key, step, f"the reward is now {reward:g}, not {turn.reward:g}")
    if episode.verdict.by == "checks" and bool(replay.success) != (episode.verdict.outcome == "success"):
        what = f"the checks no longer give {episode.verdict.outcome}"
        return Divergence(*episode.key, len(episode.turns), f"{what}. {replay.reason}" if replay.reason else what)
    return None
