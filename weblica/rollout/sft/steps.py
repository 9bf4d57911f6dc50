"""An episode's steps as a model would have had them: each observation, and the reply that gives its actions."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any

from weblica.agent.demonstrations import Demonstration, reply_for
from weblica.agent.policy import Decision, Past, View
from weblica.agent.prompt import Prompting
from weblica.core.actions import Action, Say
from weblica.core.episode import Episode, Turn
from weblica.core.errors import ActionError
from weblica.core.observation import Observation
from weblica.core.task import Task
from weblica.env.make import Options, make_async
from weblica.env.web.env import AsyncWebEnv, accept_passwords
from weblica.rollout.episode import NO_LIMIT
from weblica.rollout.redaction.snapshot_passwords import RestoredEpisode
from weblica.rollout.runs.rerun import observations, replay_options
from weblica.rollout.runs.store import LONGEST_URL, Run


def has_usable_replies(policy: dict[str, Any], prompting: Prompting) -> bool:
    """Whether a run's own replies fit this prompting. Otherwise they are written anew from the actions."""
    return policy.get("dialect") == prompting.dialect and policy.get("text", False) == prompting.text


async def steps_of(run: Run, episode: Episode, prompting: Prompting) -> Sequence[Past]:
    """A stored episode's steps under this prompting. Raises ActionError if its dialect cannot express them."""
    anew = not has_usable_replies(run.settings.policy, prompting)
    if anew and episode.digest:
        return await _demonstrated_again(run, episode, prompting)
    seen = await observations(run, episode, text=prompting.text, marks=prompting.text)
    steps = zip(seen, episode.turns, strict=False)
    return [Past(before, _decision(turn, before, prompting if anew else None), turn.error) for before, turn in steps]


async def demonstrated(
    task: Task,
    seed: int,
    actions: Iterable[Action],
    prompting: Prompting,
    last_url: str | None = None,
    options: Options | None = None,
    passwords: Iterable[str] | None = (),
) -> Sequence[Past]:
    """Plays the actions as a model would give them, and returns the steps. `passwords` sign in beside the task's.

    Raises ActionError unless they solve the task or, if it has no checks, end at `last_url`.
    """
    async with make_async(task, **(options or Options()) | Options(marks=True, max_steps=NO_LIMIT)) as env:
        assert isinstance(env, AsyncWebEnv)
        accept_passwords(env, passwords)
        first, _ = await env.reset(seed=seed)
        shown = Demonstration(env, prompting, View(task.instruction, first, (), NO_LIMIT, 0))
        for action in actions:
            await shown.do(action)
    if not (shown.info.get("success") if task.checks else last_url in (None, shown.view.observation.url[:LONGEST_URL])):
        raise ActionError("done as a model would do them, its actions do not solve the task")
    return shown.view.history


async def _demonstrated_again(run: Run, episode: Episode, prompting: Prompting) -> Sequence[Past]:
    restored = await asyncio.to_thread(RestoredEpisode, run, episode)
    if restored.passwords and any(screen.withheld for screen in episode.screens):
        raise ActionError("played again, it would show a password")
    turns = zip(episode.turns, restored.turns, strict=True)
    actions = [action for turn, taken in turns for action in (taken[:-1] if turn.error else taken)]
    last_url = restored.reveal(episode.screens[-1].url)
    options = replay_options(run)
    steps = await demonstrated(restored.task, episode.seed, actions, prompting, last_url, options, restored.accepted)
    return _redacted(steps, restored, prompting) if restored.passwords else steps


def _redacted(steps: Sequence[Past], restored: RestoredEpisode, prompting: Prompting) -> list[Past]:
    """The steps with stand-ins for the restored passwords. Each has one action; if that changes, so does its reply."""
    actions = restored.hide_actions([past.decision.actions[0] for past in steps])
    hidden = []
    for past, action in zip(steps, actions, strict=True):
        seen = restored.hide_in(past.observation)
        reply = past.decision.reply if (action,) == past.decision.actions else reply_for(prompting, action, seen)
        hidden.append(Past(seen, Decision((action,), restored.hide(reply)), None))
    return hidden


def _decision(turn: Turn, before: Observation, anew: Prompting | None) -> Decision:
    if before.is_text:
        return Decision(turn.actions, "".join(action.text for action in turn.actions if isinstance(action, Say)))
    if not anew:
        return Decision(turn.actions, turn.reply)
    if len(turn.actions) > 1:
        raise ActionError("a step on a live site has several actions, and a reply holds one")
    return Decision(turn.actions, reply_for(anew, turn.actions[0], before) if turn.actions else "")
