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

from weblica.core.errors import WeblicaError
from weblica.core.progress import Progress
from weblica.rollout.runs.evaluate import Evaluated
from weblica.train import checkpoints, sft
from weblica.train.agent import Renderer
from weblica.train.algorithms.batch import BatchBuilder, Group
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
    """The warm start or a resume, then the RL steps, with their metrics, checkpoints and evaluations."""

    folder: TrainingFolder
    curriculum: Curriculum
    renderer: Renderer
    learner: Learner
    sampler: Sampler
    rollouts: Rollouts
    evaluate: Callable[[Path], Awaitable[Evaluated]]
    """Plays the held-out tasks with the sampler's current weights, and stores them in that folder."""
    progress: Progress
    watch: Callable[[Row], None]
    """Gets each row of the metrics."""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.settings = self.curriculum.settings
        self.state = checkpoints.TrainState(DispatcherState(), self.curriculum.digest, [])
        self._batch_builder = BatchBuilder(self.settings.algorithm, self.learner.forward)

    @property
    def step(self) -> int:
        """The number of steps done, which is also the policy version."""
        return self.state.position.version

    async def run(self) -> None:
        if saved := self.folder.checkpoints():
            await self._resume(saved[max(saved)])
        else:
            await self._begin()
        if not self._is_over():
            await self._evaluate_if_due()
            async with Dispatcher(
                play=self.rollouts.play_group,
                accepts=self._batch_builder.accepts,
                settings=self.settings.algorithm,
                initial=self.state.position,
                progress=self.progress,
            ) as dispatcher:
                while not self._is_over():
                    await self._train_step(dispatcher)
                    if not self._is_over():
                        await self._evaluate_if_due()
        await self._evaluate_if_due()  # the last one has no rollouts running beside it

    async def _train_step(self, dispatcher: Dispatcher) -> None:
        """Takes a batch, updates the learner, and gives the sampler the new weights."""
        self.progress(f"Step {self.step + 1} of {self.settings.steps}")
        began = time.monotonic()
        groups = await dispatcher.next_batch()
        collected = time.monotonic()
        staleness = fmean(map(dispatcher.staleness, groups))
        metrics = await self._update(groups)
        await self.sampler.update_weights(self.learner.network, self.step + 1)
        dispatcher.advance()
        ended = time.monotonic()

        self.state.position = dispatcher.position
        self.state.replay = list(self._batch_builder.replay)
        self.state.seconds += ended - began
        self.state.episodes += sum(self.rollouts.counts[outcome] for outcome in _OUTCOMES)
        self._log(
            {
                "kind": "step",
                "step": self.step,
                "seconds": self.state.seconds,
                "episodes": self.state.episodes,
                **_episode_metrics(self.rollouts.counts),
                "rejected_groups": dispatcher.counts["rejected"],
                "stale_groups": dispatcher.counts["stale"],
                "staleness": staleness,
                "waiting_seconds": collected - began,
                "update_seconds": ended - collected,
                **metrics,
            }
        )
        self.rollouts.counts.clear()
        dispatcher.counts.clear()
        if self._is_over() or self.step % self.settings.output.checkpoint_every == 0:
            await self._save()

    async def _update(self, groups: list[Group]) -> Metrics:
        stop = threading.Event()

        def update() -> Metrics:
            rng = random.Random(f"{self.settings.seed} replay {self.step}")
            examples, scale = self._batch_builder.build(groups, rng)
            return self.learner.update(examples, scale, self.step, stop)

        return await on_learner_thread(update, beside_rollouts=self.settings.algorithm.staleness > 0, stop=stop)

    async def _begin(self) -> None:
        """Does the warm start, if there is one, and saves the checkpoint of step 0."""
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
            self.folder.refuse_change("with other tasks")
        self._batch_builder.replay.extend(self.state.replay)
        self.folder.rewind(self.step)
        self.progress(f"Going on after step {self.step}.")
        await self.sampler.update_weights(self.learner.network, self.step)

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
        output = self.folder.evaluation("untrained" if untrained else f"step-{self.step}")
        shutil.rmtree(output, ignore_errors=True)
        result = await self.evaluate(output)
        if result.stopped:
            raise WeblicaError(f"The evaluation in {output} stopped. {result.stopped}")
        row: Row = {"kind": "evaluation", "step": self.step, "untrained": untrained, "episodes": self.state.episodes}
        scores = ("success_rate", "success", "failure", "env_error", "unjudged", "mean_steps")
        self._log(row | {name: getattr(result, name) for name in scores})

    def _log(self, row: Row) -> None:
        self.folder.add(row)
        self.watch(row)


def _episode_metrics(counts: Counter[str]) -> Row:
    """Counts and means over all episodes that ended during a step, those of rejected groups too."""
    row: Row = {
        name: counts[name] for name in (*_OUTCOMES, "replayed", "live", "text", "format_errors", "write_refused")
    }
    if judged := counts["success"] + counts["failure"]:
        row |= {
            "success_rate": counts["success"] / judged,
            "mean_reward": counts["reward"] / judged,
            "mean_steps": counts["turns"] / judged,
        }
    return row
