"""The training loop. While the learner updates on one batch, the next ones are being played."""

import random
import shutil
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from weblica.core.errors import InputError, WeblicaError
from weblica.core.progress import Progress
from weblica.rollout.runs.evaluate import Evaluated
from weblica.train import checkpoints, sft
from weblica.train.agent import Renderer
from weblica.train.algorithms.batch import BatchBuilder, Group
from weblica.train.checkpoints import TrainState
from weblica.train.curriculum import Curriculum
from weblica.train.dispatcher import Dispatcher, DispatcherState
from weblica.train.folder import Row, TrainingFolder
from weblica.train.learner.learner import Learner, Metrics
from weblica.train.rollouts import Rollouts
from weblica.train.samples import Sampler
from weblica.train.threads import on_learner_thread

_OUTCOMES = ("success", "failure", "env_error", "unjudged", "blocked")


@dataclass
class TrainingLoop:
    folder: TrainingFolder
    curriculum: Curriculum
    renderer: Renderer
    learner: Learner
    sampler: Sampler
    rollouts: Rollouts
    evaluate: Callable[[Path], Awaitable[Evaluated]]
    """The held-out tasks, with the sampler's present weights, into that folder."""
    progress: Progress
    watch: Callable[[Row], None]
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.settings = self.curriculum.settings
        self.state = TrainState(DispatcherState(), self.curriculum.digest, [])
        self._batch_builder = BatchBuilder(self.settings.algorithm, self.learner.forward)

    @property
    def step(self) -> int:
        return self.state.position.version

    async def run(self) -> None:
        if found := self.folder.checkpoints():
            await self._resume(found[max(found)])
        else:
            await self._begin()
        await self._evaluate_if_due()
        if self._is_over():
            return
        algorithm, position = self.settings.algorithm, self.state.position
        dispatcher = Dispatcher(self.rollouts.group, self._batch_builder.accepts, algorithm, position, self.progress)
        async with dispatcher:
            while not self._is_over():
                await self._step(dispatcher)
                if not self._is_over():
                    await self._evaluate_if_due()
        await self._evaluate_if_due()

    async def _begin(self) -> None:
        self.folder.rewind(None)
        await self.sampler.update_weights(self.learner.network, 0)
        if wanted := self.settings.warm_start.episodes:
            await self._evaluate(untrained=True)
            episodes = await sft.collect_episodes(self.curriculum, self.renderer, self.progress)
            if len(episodes) < wanted:
                self.notes.append(f"The warm start found {len(episodes)} of {wanted} solved episodes to imitate.")
            if episodes:
                metrics = await sft.fine_tune(self.learner, episodes, self.settings, self.progress)
                self._log({"kind": "warm_start", "step": 0, "episodes": len(episodes), **metrics})
                await self.sampler.update_weights(self.learner.network, 0)
        await self._save()

    async def _resume(self, checkpoint: Path) -> None:
        self.state = checkpoints.restore(checkpoint, self.learner, self.renderer.encoder)
        if self.state.tasks != self.curriculum.digest:
            raise InputError(f"{self.folder.path} was begun with other tasks. Give the same, or choose another folder.")
        self._batch_builder.replay.extend(self.state.replay)
        self.folder.rewind(self.step)
        self.progress(f"Going on after step {self.step}.")
        await self.sampler.update_weights(self.learner.network, self.step)

    async def _step(self, dispatcher: Dispatcher) -> None:
        self.progress(f"Step {self.step + 1} of {self.settings.steps}")
        began, groups = time.monotonic(), await dispatcher.next_batch()
        collected, ages, stop = time.monotonic(), list(map(dispatcher.staleness, groups)), threading.Event()
        metrics = await on_learner_thread(lambda: self._update(groups, stop), beside_rollouts=self._overlaps, stop=stop)
        await self.sampler.update_weights(self.learner.network, self.step + 1)
        dispatcher.advance()
        state, played, ended = self.state, _taken(self.rollouts.counts), time.monotonic()
        state.position, state.replay = dispatcher.position, list(self._batch_builder.replay)
        state.seconds += ended - began
        state.episodes += sum(played[outcome] for outcome in _OUTCOMES)
        dropped = _taken(dispatcher.counts)
        row: Row = {"kind": "step", "step": self.step, "seconds": state.seconds, "episodes": state.episodes}
        row |= _of_episodes(played) | {"rejected_groups": dropped["rejected"], "stale_groups": dropped["stale"]}
        row |= {"staleness": fmean(ages), "waiting_seconds": collected - began, "update_seconds": ended - collected}
        self._log(row | metrics)
        if self._is_over() or self.step % self.settings.output.checkpoint_every == 0:
            await self._save()

    def _update(self, groups: list[Group], stop: threading.Event) -> Metrics:
        examples, scale = self._batch_builder.build(groups, random.Random(f"{self.settings.seed} replay {self.step}"))
        return self.learner.update(examples, scale, self.step, stop)

    @property
    def _overlaps(self) -> bool:
        return self.settings.algorithm.staleness > 0

    def _is_over(self) -> bool:
        return self.step >= self.settings.steps or 0 < 60 * self.settings.minutes <= self.state.seconds

    async def _save(self) -> None:
        def write() -> None:
            with self.folder.new_checkpoint(self.step, self.settings.output.keep) as draft:
                checkpoints.save(draft, self.settings, self.learner, self.renderer.encoder, self.state)

        await on_learner_thread(write, beside_rollouts=True)

    async def _evaluate_if_due(self) -> None:
        every = self.settings.evaluation.every
        done = {row["step"] for row in self.folder.rows() if row["kind"] == "evaluation" and not row["untrained"]}
        if every and self.step not in done and (self.step % every == 0 or self._is_over()):
            await self._evaluate(untrained=False)

    async def _evaluate(self, untrained: bool) -> None:
        if not self.curriculum.held_out:
            return
        shutil.rmtree(place := self.folder.evaluation("untrained" if untrained else f"step-{self.step}"), True)
        if (result := await self.evaluate(place)).stopped:
            raise WeblicaError(f"The evaluation in {place} stopped. {result.stopped}")
        row: Row = {"kind": "evaluation", "step": self.step, "untrained": untrained, "episodes": self.state.episodes}
        scores = ("success_rate", "success", "failure", "env_error", "unjudged", "mean_steps")
        self._log(row | {name: getattr(result, name) for name in scores})

    def _log(self, row: Row) -> None:
        self.folder.add(row)
        self.watch(row)


def _taken(counts: Counter[str]) -> Counter[str]:
    found = counts.copy()
    counts.clear()
    return found


def _of_episodes(played: Counter[str]) -> Row:
    """Of all that ended during a step, those of rejected groups too."""
    counts: Row = {
        name: played[name] for name in (*_OUTCOMES, "replayed", "live", "text", "format_errors", "write_refused")
    }
    if not (judged := played["success"] + played["failure"]):
        return counts
    means = {"success_rate": "success", "mean_reward": "reward", "mean_steps": "turns"}
    return counts | {name: played[total] / judged for name, total in means.items()}
