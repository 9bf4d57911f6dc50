"""The warm start: supervised fine-tuning on the tasks' own solutions, or on the successes of an evaluation."""

import asyncio
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from weblica.agent.baselines import Solution
from weblica.agent.constrained import as_choice
from weblica.agent.policy import Decision, Past, View
from weblica.agent.prompt import Prompting
from weblica.core.actions import Say
from weblica.core.errors import ActionError, EnvError, InputError
from weblica.core.progress import Progress
from weblica.core.task import Task
from weblica.env.runtime import Runtime, cores
from weblica.llm import CallFailed
from weblica.rollout.episode import NO_LIMIT, Job, play
from weblica.rollout.runs.store import Run
from weblica.rollout.sft.steps import demonstrated, steps_of
from weblica.train.agent import Renderer
from weblica.train.algorithms.batch import TrainingExample
from weblica.train.config import Settings
from weblica.train.curriculum import Curriculum
from weblica.train.learner.learner import Learner, Metrics, mean_metrics
from weblica.train.rollouts import kept_turns
from weblica.train.samples import Sample
from weblica.train.threads import on_learner_thread

StepLoader = Callable[[Prompting], Awaitable[Sequence[Past]]]
"""Plays or reads a solved episode, and returns its steps with replies written for that prompting."""


def require_examples(curriculum: Curriculum) -> None:
    """Refuses a `warm_start.run` that has nothing to imitate."""
    if folder := curriculum.settings.warm_start.run:
        with Run(folder) as run:
            if not _successes(run, curriculum):
                raise InputError(f"{folder} has no success to imitate, off the held-out sites. Give another run.")


async def collect_episodes(curriculum: Curriculum, renderer: Renderer, progress: Progress) -> list[list[Sample]]:
    """The samples of each episode to imitate. There may be fewer episodes than the settings ask for."""
    if folder := curriculum.settings.warm_start.run:
        with Run(folder) as run:
            return await _collect(_successes(run, curriculum), curriculum.settings, renderer, progress)
    solvable = [task for task in curriculum.tasks if task.env or (task.solution and task.snapshot)]
    return await _collect([(task, partial(_solve, task)) for task in solvable], curriculum.settings, renderer, progress)


async def fine_tune(learner: Learner, episodes: list[list[Sample]], settings: Settings, progress: Progress) -> Metrics:
    """Maximises the likelihood of the replies, and resets the learner for RL. Returns the last epoch's metrics."""
    warm_start = settings.warm_start
    rng = random.Random(settings.seed)
    for epoch in range(warm_start.epochs):
        shuffled = rng.sample(episodes, len(episodes))
        sums = Counter[str]()
        for first in range(0, len(episodes), warm_start.batch):
            done = epoch * len(episodes) + first
            progress(f"Warm start: {done} of {warm_start.epochs * len(episodes)} episodes imitated")
            batch = shuffled[first : first + warm_start.batch]
            examples = [TrainingExample(sample, imitate=True) for episode in batch for sample in episode]
            step = partial(learner.step, examples, 1 / len(examples), warm_start.learning_rate)
            sums.update(await on_learner_thread(step, beside_rollouts=False))
    learner.reset()
    return mean_metrics(sums)


def _successes(run: Run, curriculum: Curriculum) -> list[tuple[Task, StepLoader]]:
    """The run's successful episodes, except those on a held-out site."""
    held_out = {task.site for task in curriculum.held_out if not task.env}
    successes = [(run.task_of(episode), episode) for episode in run.episodes() if episode.verdict.outcome == "success"]
    return [(task, partial(steps_of, run, episode)) for task, episode in successes if task.site not in held_out]


async def _solve(task: Task, prompting: Prompting) -> Sequence[Past]:
    """Plays a web task's solution, or a text environment's solver."""
    if not task.env:
        return await demonstrated(task, 0, task.solution or (), prompting)
    played = await play(Job(task, task.step_cap), Solution())
    if played.episode.verdict.outcome != "success":
        raise ActionError("it has no solver")
    replies = [action for decision in played.decisions for action in decision.actions if isinstance(action, Say)]
    return [Past(seen, Decision((say,), say.text), None) for seen, say in zip(played.seen, replies, strict=False)]


async def _collect(
    candidates: list[tuple[Task, StepLoader]], settings: Settings, renderer: Renderer, progress: Progress
) -> list[list[Sample]]:
    """Tries the candidates in a seeded order, in waves, so that the same ones are taken however fast each is."""
    wanted = settings.warm_start.episodes
    waiting = random.Random(settings.seed).sample(candidates, len(candidates))
    limit = asyncio.Semaphore(cores() + 1)

    async def samples_of(task: Task, load_steps: StepLoader) -> list[Sample]:
        try:
            async with limit:
                steps = await load_steps(Prompting(text=True) if renderer.settings.choose else renderer.free_form)
            return _samples(task, steps, renderer)
        except (ActionError, EnvError, CallFailed):
            return []

    episodes: list[list[Sample]] = []
    async with Runtime.shared():
        while waiting and len(episodes) < wanted:
            progress(f"Warm start: {len(episodes)} of {wanted} episodes gathered")
            size = min(wanted - len(episodes), 8 * cores())
            wave, waiting = waiting[:size], waiting[size:]
            episodes += filter(None, await asyncio.gather(*(samples_of(*candidate) for candidate in wave)))
    return episodes


def _samples(task: Task, steps: Sequence[Past], renderer: Renderer) -> list[Sample]:
    """One sample for each step that changed the screen and that the model could have made."""
    kept = kept_turns([past.observation for past in steps], [past.decision for past in steps])
    history: list[Past] = []
    samples = []
    for step, past in enumerate(steps):
        view = View(task.instruction, past.observation, tuple(history), NO_LIMIT, 0)
        if renderer.is_constrained(view) and past.decision.actions:
            past = replace(past, decision=as_choice(view, past.decision.actions[0]))
        if step in kept and not past.error and (sample := renderer.as_sample(view, past.decision)):
            samples.append(sample)
        history.append(past)
    return samples
