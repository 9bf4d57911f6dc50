"""Plays a group, and keeps of its episodes what the learner needs."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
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

_ATTEMPTS_A_SEED = 10**9


class Rollouts:
    """`counts` is of every episode, trained on or not."""

    def __init__(self, collector: Collector, curriculum: Curriculum, renderer: Renderer, options: Options) -> None:
        self._collector, self._curriculum, self._renderer, self._options = collector, curriculum, renderer, options
        self._settings, self._breaker = curriculum.settings, CircuitBreaker("groups in a row got no verdict")
        self.counts = Counter[str]()

    async def group(self, number: int) -> Group:
        """An episode without a verdict is counted and left out. It never becomes a reward."""
        task, size = self._curriculum.draw(number, Blocklist().rests), self._settings.algorithm.group_size
        first = self._settings.seed * _ATTEMPTS_A_SEED + number * size  # an attempt's number seeds its sampling
        options, cap = self._options if task.is_live else for_snapshots(self._options), self._curriculum.step_cap(task)
        played = await self._collector.group([Job(task, cap, attempt=first + k, options=options) for k in range(size)])
        if group := list(filter(None, map(self._trajectory, played))):
            self._breaker.end()
        else:
            self._breaker.add(number, played[-1].episode.verdict.reason)
        return group

    def _trajectory(self, played: Played) -> Trajectory | None:
        episode, verdict = played.episode, played.episode.verdict
        self.counts["blocked" if verdict.blocked else verdict.outcome] += 1
        if verdict.blocked or not (rewards := episode.rewards):
            return None
        self.counts.update({"turns": len(rewards), "reward": sum(rewards)})
        self.counts.update({"format_errors": episode.format_errors, _kind(played): 1})
        self.counts["write_refused"] += episode.write_refused
        samples = tuple(decision.state for decision in played.decisions)
        kept = kept_turns(played.seen[:-1], played.decisions)
        success = verdict.outcome == "success"
        if self._settings.algorithm.outcome_only:
            rewards = [*[0.0] * (len(rewards) - 1), float(success)]
        return Trajectory(samples, tuple(rewards), success, tuple(kept), self._final(played))

    def _final(self, played: Played) -> Sample | None:
        if self._settings.algorithm.name == "ppo" and played.episode.ending == "step_limit":
            turns = zip(played.seen, played.decisions, played.episode.turns, strict=False)
            history = [Past(seen, decision, turn.error) for seen, decision, turn in turns]
            with suppress(CallFailed):
                return Sample(self._renderer.prompt(View(played.task.instruction, played.seen[-1], history, 0, 0)), ())
        return None


def kept_turns(seen: Sequence[Observation], decisions: Sequence[Decision]) -> list[int]:
    """WebGym's filter. Where there are no screenshots, it goes by the page's words and controls, and by what was typed."""
    typed = accumulate((any(isinstance(action, Fill | Type) for action in one.actions) for one in decisions), initial=0)
    return kept_steps(
        [one.screenshot or (one.url, one.text, one.marks, count) for one, count in zip(seen, typed, strict=False)]
    )


def _kind(played: Played) -> str:
    return "text" if played.task.env else "live" if played.task.is_live else "replayed"
