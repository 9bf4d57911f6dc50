"""Plays a group of episodes on one task, and turns each into a trajectory for the learner."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate

from weblica.agent.policy import Decision, Past, View
from weblica.core.actions import Fill, Type
from weblica.core.observation import Observation
from weblica.env.make import Options, for_snapshots
from weblica.judge import Blocklist
from weblica.llm import CallFailed
from weblica.rollout.circuit_breaker import CircuitBreaker
from weblica.rollout.collector import Collector
from weblica.rollout.episode import Job, Played
from weblica.rollout.sft.export import kept_steps
from weblica.train.agent import Renderer
from weblica.train.algorithms.batch import Group, Trajectory
from weblica.train.curriculum import Curriculum
from weblica.train.samples import Sample

_ATTEMPTS_PER_SEED = 10**9
"""An attempt's number seeds its sampling, so each seed of a run has its own range of them."""


@dataclass
class Rollouts:
    """Draws each group's task from the curriculum, and has the collector play it."""

    collector: Collector
    curriculum: Curriculum
    renderer: Renderer
    options: Options
    counts: Counter[str] = field(default_factory=Counter)
    """Totals over every episode, whether it is trained on or not."""
    _breaker: CircuitBreaker = field(default_factory=lambda: CircuitBreaker("groups in a row got no verdict"))

    async def play_group(self, number: int) -> Group:
        """Plays the group that has this number. An episode without a verdict is left out, and never gets a reward."""
        settings = self.curriculum.settings
        task = self.curriculum.draw(number, Blocklist().is_listed)
        first = settings.seed * _ATTEMPTS_PER_SEED + number * settings.algorithm.group_size
        options = self.options if task.is_live else for_snapshots(self.options)
        played = await self.collector.group(
            [
                Job(task, self.curriculum.step_cap(task), attempt=attempt, options=options)
                for attempt in range(first, first + settings.algorithm.group_size)
            ]
        )
        if group := list(filter(None, map(self._trajectory, played))):
            self._breaker.reset()
        else:
            self._breaker.add_error(number, played[-1].episode.verdict.reason)
        return group

    def _trajectory(self, played: Played) -> Trajectory | None:
        """Counts the episode, and returns its trajectory if it has a verdict."""
        episode = played.episode
        self.counts["blocked" if episode.verdict.blocked else episode.verdict.outcome] += 1
        if episode.verdict.blocked or not (rewards := episode.rewards):
            return None
        web_kind = "live" if played.task.is_live else "replayed"
        self.counts["text" if played.task.env else web_kind] += 1
        self.counts.update(
            {
                "turns": len(rewards),
                "reward": sum(rewards),
                "format_errors": episode.format_errors,
                "write_refused": episode.write_refused,
            }
        )
        success = episode.verdict.outcome == "success"
        if self.curriculum.settings.algorithm.outcome_only:
            rewards = [0.0] * (len(rewards) - 1) + [float(success)]
        return Trajectory(
            samples=tuple(decision.state for decision in played.decisions),
            rewards=tuple(rewards),
            success=success,
            kept=tuple(kept_turns(played.seen[:-1], played.decisions)),
            final=self._final_prompt(played),
        )

    def _final_prompt(self, played: Played) -> Sample | None:
        """The last observation of a truncated episode, from whose value PPO bootstraps."""
        if self.curriculum.settings.algorithm.name == "ppo" and played.episode.ending == "step_limit":
            turns = zip(played.seen, played.decisions, played.episode.turns, strict=False)
            history = [Past(observation, decision, turn.error) for observation, decision, turn in turns]
            with suppress(CallFailed):
                return Sample(self.renderer.prompt(View(played.task.instruction, played.seen[-1], history, 0, 0)), ())
        return None


def kept_turns(observations: Sequence[Observation], decisions: Sequence[Decision]) -> list[int]:
    """WebGym's filter: the turns that changed the screen, and the last.

    Without screenshots, a screen is the page's address, text and controls, and how many turns have typed so far.
    """
    typed = (any(isinstance(action, Fill | Type) for action in decision.actions) for decision in decisions)
    screens = zip(observations, accumulate(typed, initial=0), strict=False)
    return kept_steps([page.screenshot or (page.url, page.text, page.marks, count) for page, count in screens])
