"""Assembles a training run from its parts. Whatever can be refused is refused before any long work."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from weblica.agent.policy import Policy
from weblica.core.progress import Progress
from weblica.env.make import Options
from weblica.judge import Judge
from weblica.rollout.collector import Collector, GuestCollector
from weblica.rollout.runs.evaluate import Evaluated, evaluate_with
from weblica.train import sft
from weblica.train.agent import Renderer, SampledAgent
from weblica.train.config import Settings
from weblica.train.curriculum import Curriculum, load_curriculum
from weblica.train.folder import Row, TrainingFolder, require_trackers, trackers
from weblica.train.learner.data_parallel import DataParallel, broadcast_settings, init_distributed
from weblica.train.learner.gradients import Gradients
from weblica.train.learner.learner import Learner
from weblica.train.loop import TrainingLoop
from weblica.train.models.chat_template import Encoder
from weblica.train.models.load import (
    ModelSpec,
    compute_dtype,
    find_device,
    find_model,
    load_encoder,
    load_network,
    require_fit,
)
from weblica.train.models.network import Network
from weblica.train.rollouts import Rollouts
from weblica.train.samples import Sampler
from weblica.train.sampling.local import LocalSampler
from weblica.train.sampling.vllm import VllmSampler, require_vllm
from weblica.train.threads import on_learner_thread


@dataclass
class Trained:
    """The result of a training run."""

    run: str
    checkpoint: str
    model: str
    steps: int
    episodes: int
    untrained: float | None
    """Success on the held-out tasks before the warm start, if there was one."""
    before: float | None
    """The same before RL."""
    after: float | None
    """The same after RL."""
    notes: list[str]


@dataclass
class Training:
    """One run: checks its settings, loads the model, starts the sampler and the collector, and runs the loop."""

    folder: TrainingFolder
    settings: Settings
    judge: Judge | None
    options: Options
    ray: str | None
    workers: int | None
    progress: Progress
    watch: Callable[[Row], None]

    async def run(self, curriculum: Curriculum | None, make_tasks: Callable[[], Awaitable[Path]]) -> Trained:
        """Trains to the end. Without a curriculum, it trains on the task file that `make_tasks` writes."""
        init_distributed()
        require_trackers(self.settings)
        if curriculum:
            self._require_warm_start(curriculum)
        spec = await asyncio.to_thread(self._check_model)
        encoder = await asyncio.to_thread(load_encoder, spec)
        if self.settings.sampler.url:
            await require_vllm(spec, encoder, self.settings)
        with self.folder.claim():
            try:
                return await self._train(spec, encoder, curriculum, make_tasks)
            except asyncio.CancelledError as stop:
                stop.add_note(f"To go on, run the same command with -o {shlex.quote(str(self.folder.path))}.")
                raise

    async def _train(
        self,
        spec: ModelSpec,
        encoder: Encoder,
        curriculum: Curriculum | None,
        make_tasks: Callable[[], Awaitable[Path]],
    ) -> Trained:
        settings = self.settings
        self.progress(f"Loading {settings.model}")
        load = partial(_load_seeded, spec, encoder, broadcast_settings(settings), settings.learner.device)
        learner = Learner(await on_learner_thread(load, beside_rollouts=False), settings)
        sampler = self._sampler(learner.network, encoder)
        renderer = Renderer(encoder, settings.agent)
        agent = partial(
            SampledAgent, settings.model, renderer, sampler, at_once=settings.envs or 2 * settings.sampler.batch
        )
        async with AsyncExitStack() as stack:
            stack.callback(learner.data_parallel.shutdown)
            policy = await stack.enter_async_context(agent(settings.sampler.temperature))
            if self.judge:
                await stack.enter_async_context(self.judge)
            collector = Collector(policy, self.judge, envs=policy.at_once, ray=self.ray, workers=self.workers)
            await stack.enter_async_context(collector)
            if not self.folder.checkpoints():
                self.folder.store(settings)
            if not curriculum:
                with_tasks = settings.with_changes("tasks", sources=(str(await make_tasks()),))
                curriculum = await asyncio.to_thread(load_curriculum, with_tasks, bool(self.judge))
                self._require_warm_start(curriculum)
            track = stack.enter_context(trackers(self.folder.path, settings))

            def watch(row: Row) -> None:
                self.folder.store(settings)  # not before: a resumed run first checks its tasks against the checkpoint
                track(row)
                self.watch(row)

            screenshots = not settings.agent.text or bool(self.judge)
            rollouts = Rollouts(collector, curriculum, renderer, self.options | Options(screenshots=screenshots))
            evaluate = partial(self._evaluate, curriculum, agent(settings.evaluation.temperature), collector)
            loop = TrainingLoop(
                self.folder, curriculum, renderer, learner, sampler, rollouts, evaluate, self.progress, watch
            )
            await loop.run()
        return self._result(loop)

    def _check_model(self) -> ModelSpec:
        """Finds the model, and checks that it fits in memory and that the folder can take these settings."""
        spec = find_model(self.settings.model)
        if not spec.has_vision:
            self.settings = self.settings.with_changes("agent", text=True)
        settings = self.settings
        self.folder.require_usable(settings)
        learner_device = find_device(settings.learner.device)
        sampler_device = None if settings.sampler.url else find_device(settings.sampler.device or str(learner_device))
        require_fit(spec, settings, learner_device, sampler_device)
        return spec

    def _require_warm_start(self, curriculum: Curriculum) -> None:
        if not self.folder.checkpoints():
            sft.require_examples(curriculum)

    def _sampler(self, network: Network, encoder: Encoder) -> Sampler:
        settings = self.settings
        if settings.sampler.url:
            return VllmSampler(network, encoder, settings.sampler, self.folder.path / "adapters")
        device = find_device(settings.sampler.device or str(network.device))
        copy = network.inference_copy(device, compute_dtype(device))
        return LocalSampler(
            copy, encoder.eos_token_ids, settings.sampler, settings.agent.context, settings.learner.compile
        )

    async def _evaluate(self, curriculum: Curriculum, agent: Policy, collector: Collector, output: Path) -> Evaluated:
        has_web_tasks = any(not task.env for task in curriculum.held_out)
        # On Ray, the actors of the training's own collector may hold every CPU.
        return await evaluate_with(
            partial(Collector, workers=self.workers) if self.ray is None else partial(GuestCollector, collector),
            curriculum.held_out,
            agent,
            output,
            judge=self.judge,
            max_steps=self.settings.tasks.max_steps if has_web_tasks else None,
            options=self.options,
            progress=lambda line: self.progress(f"Held out: {line}"),
        )

    def _result(self, loop: TrainingLoop) -> Trained:
        evaluations = [row for row in self.folder.rows() if row["kind"] == "evaluation"]
        rates = {"untrained" if row["untrained"] else row["step"]: row["success_rate"] for row in evaluations}
        norms = [row.get("gradient_norm") for row in self.folder.rows() if row["kind"] == "step"]
        if norms and not any(norms):
            loop.notes.append(
                "RL had nothing to learn from, since no turn earned more than another. "
                "Give it more episodes, or other tasks."
            )
        return Trained(
            run=str(self.folder.path),
            checkpoint=str(self.folder.checkpoints()[loop.step]),
            model=self.settings.model,
            steps=loop.step,
            episodes=loop.state.episodes,
            untrained=rates.get("untrained"),
            before=rates.get(0),
            after=rates.get(loop.step),
            notes=[*loop.curriculum.notes, *loop.notes],
        )


def run_worker() -> None:
    """All that a process other than rank 0 does: loads the model, and serves the learner's calls."""
    settings = broadcast_settings(None)
    spec = find_model(settings.model)
    network = _load_seeded(spec, load_encoder(spec), settings, device="")
    DataParallel(Gradients(network, settings)).run_worker()


def _load_seeded(spec: ModelSpec, encoder: Encoder, settings: Settings, device: str) -> Network:
    """Loads the network for training. The run's seed decides the adapter's first weights."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        return load_network(spec, encoder, find_device(device), settings.learner)
