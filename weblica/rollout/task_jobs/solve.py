"""Whether a task can be completed offline, and by which actions."""

from collections.abc import Sequence

from weblica.agent.baselines import Script
from weblica.agent.policy import Policy
from weblica.core.actions import Action
from weblica.core.episode import Episode
from weblica.core.task import Task
from weblica.judge import Judge
from weblica.rollout.collector import judged
from weblica.rollout.episode import Job, Played, play
from weblica.rollout.task_jobs.job import NO_REPLY, Dropped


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


def why_failed(episode: Episode) -> str:
    if episode.ending == "step_limit":
        return "The agent ran out of steps."
    reason = episode.verdict.reason or f"Its checks do not hold. The answer was {episode.answer!r:.200}."
    errors = (f" Step {number} failed: {turn.error}" for number, turn in enumerate(episode.turns, 1) if turn.error)
    return reason + next(errors, "")
