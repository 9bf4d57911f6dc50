"""Puts a training run together. Whatever can be refused is refused before any long work."""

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
from weblica.rollout.collector import Collector, Guest
from weblica.rollout.runs.evaluate import Evaluated, evaluate_with
from weblica.train import sft
from weblica.train.agent import Renderer, SampledAgent
from weblica.train.config import Settings
from weblica.train.curriculum import Curriculum, load_curriculum
from weblica.train.folder import Row, TrainingFolder
from weblica.train.learner.data_parallel import DataParallel, broadcast_settings, init_distributed
from weblica.train.learner.gradients import Gradients
from weblica.train.learner.learner import Learner
from weblica.train.loop import TrainingLoop
from weblica.train.models.chat_template import Encoder
from weblica.train.models.load import ModelSpec, compute_dtype, find_device, find_model, load_encoder, load_network
from weblica.train.models.memory import require_fit
from weblica.train.models.network import Network
from weblica.train.rollouts import Rollouts
from weblica.train.samples import Sampler
from weblica.train.sampling.local import LocalSampler
from weblica.train.sampling.vllm import VllmSampler, require_vllm
from weblica.train.threads import on_learner_thread
from weblica.train.trackers import require_trackers, trackers

_NOTHING_LEARNED = (
    "RL had nothing to learn from, since no turn earned more than another. Give it more episodes, or other tasks."
)


@dataclass
class Trained:
    run: str
    checkpoint: str
    model: str
    steps: int
    episodes: int
    untrained: float | None
    """Success on the held-out tasks before the warm start, if there was one."""
    before: float | None
    after: float | None
    """Before and after RL."""
    notes: list[str]


@dataclass
class Training:
    folder: TrainingFolder
    settings: Settings
    judge: Judge | None
    options: Options
    ray: str | None
    workers: int | None
    progress: Progress
    watch: Callable[[Row], None]

    async def run(self, curriculum: Curriculum | None, make_tasks: Callable[[], Awaitable[Path]]) -> Trained:
        """`make_tasks` is called if there is no curriculum yet."""
        init_distributed()
        require_trackers(self.settings)
        if curriculum:
            self._require_examples(curriculum)
        spec = await asyncio.to_thread(self._checked_model)
        renderer = Renderer(await asyncio.to_thread(load_encoder, spec), self.settings.agent)
        if self.settings.sampler.url:
            await require_vllm(spec, renderer.encoder, self.settings)
        with self.folder.claim():
            try:
                return await self._in_folder(spec, renderer, curriculum, make_tasks)
            except asyncio.CancelledError as stop:
                stop.add_note(f"To go on, run the same command with -o {shlex.quote(str(self.folder.path))}.")
                raise

    async def _in_folder(
        self,
        spec: ModelSpec,
        renderer: Renderer,
        curriculum: Curriculum | None,
        make_tasks: Callable[[], Awaitable[Path]],
    ) -> Trained:
        settings, own = self.settings, self.settings.sampler
        self.progress(f"Loading {settings.model}")
        network = await on_learner_thread(
            partial(_network, spec, renderer.encoder, broadcast_settings(settings)), False
        )
        learner, sampler = Learner(network, settings), self._sampler(network, renderer.encoder)
        agent = partial(SampledAgent, settings.model, renderer, sampler, at_once=settings.envs or 2 * own.batch)
        async with AsyncExitStack() as stack:
            stack.callback(learner.data_parallel.shutdown)
            policy = await stack.enter_async_context(agent(own.temperature))
            if self.judge:
                await stack.enter_async_context(self.judge)
            collector = Collector(policy, self.judge, envs=policy.at_once, ray=self.ray, workers=self.workers)
            await stack.enter_async_context(collector)
            if not self.folder.checkpoints():
                self.folder.store(settings)
            if not curriculum:
                tasks = settings.tasks.model_copy(update={"sources": (str(await make_tasks()),)})
                with_tasks = settings.model_copy(update={"tasks": tasks})
                curriculum = await asyncio.to_thread(load_curriculum, with_tasks, bool(self.judge))
                self._require_examples(curriculum)
            track = stack.enter_context(trackers(self.folder.path, settings))

            def watch(row: Row) -> None:
                self.folder.store(settings)  # by now a checkpoint has vouched for the tasks
                track(row)
                self.watch(row)

            is_seen = not settings.agent.text or bool(self.judge)
            rollouts = Rollouts(collector, curriculum, renderer, self.options | Options(screenshots=is_seen))
            evaluate = partial(self._evaluate, curriculum, agent(settings.evaluation.temperature), collector)
            loop = TrainingLoop(
                self.folder, curriculum, renderer, learner, sampler, rollouts, evaluate, self.progress, watch
            )
            await loop.run()
        return self._result(loop)

    def _checked_model(self) -> ModelSpec:
        settings, spec = self.settings, find_model(self.settings.model)
        if not spec.has_vision:
            self.settings = settings.model_copy(update={"agent": settings.agent.model_copy(update={"text": True})})
        self.folder.require_usable(self.settings)
        device = find_device(settings.learner.device)
        sampler = None if settings.sampler.url else find_device(settings.sampler.device or str(device))
        require_fit(spec, settings, device, sampler)
        return spec

    def _require_examples(self, curriculum: Curriculum) -> None:
        if not self.folder.checkpoints():
            sft.require_examples(curriculum)

    def _sampler(self, network: Network, encoder: Encoder) -> Sampler:
        if self.settings.sampler.url:
            return VllmSampler(network, encoder, self.settings.sampler, self.folder.path / "adapters")
        settings, device = self.settings, find_device(self.settings.sampler.device or str(network.device))
        sampler_network = network.inference_copy(device, compute_dtype(device))
        return LocalSampler(
            sampler_network, encoder.eos_token_ids, settings.sampler, settings.agent.context, settings.learner.compile
        )

    async def _evaluate(self, curriculum: Curriculum, agent: Policy, collector: Collector, place: Path) -> Evaluated:
        caps = self.settings.tasks.max_steps if any(not task.env for task in curriculum.held_out) else None
        # On Ray, the actors of the training's own collector may hold every CPU.
        return await evaluate_with(
            partial(Collector, workers=self.workers) if self.ray is None else partial(Guest, collector),
            curriculum.held_out,
            agent,
            place,
            judge=self.judge,
            max_steps=caps,
            options=self.options,
            progress=lambda line: self.progress(f"Held out: {line}"),
        )

    def _result(self, loop: TrainingLoop) -> Trained:
        rows = [row for row in self.folder.rows() if row["kind"] == "evaluation"]
        rates = {"untrained" if row["untrained"] else row["step"]: row["success_rate"] for row in rows}
        steps = [row for row in self.folder.rows() if row["kind"] == "step"]
        is_idle = bool(steps) and not any(row.get("gradient_norm") for row in steps)
        return Trained(
            run=str(self.folder.path),
            checkpoint=str(self.folder.checkpoints()[loop.step]),
            model=self.settings.model,
            steps=loop.step,
            episodes=loop.state.episodes,
            untrained=rates.get("untrained"),
            before=rates.get(0),
            after=rates.get(loop.step),
            notes=[*loop.curriculum.notes, *loop.notes, *[_NOTHING_LEARNED] * is_idle],
        )


def run_worker() -> None:
    """The whole work of a process that is not the first of its launch."""
    init_distributed()
    spec = find_model((settings := broadcast_settings(None)).model)
    DataParallel(Gradients(_network(spec, load_encoder(spec), settings, ""), settings)).run_worker()


def _network(spec: ModelSpec, encoder: Encoder, settings: Settings, device: str | None = None) -> Network:
    named = settings.learner.device if device is None else device
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        return load_network(spec, encoder, find_device(named), settings.learner)
