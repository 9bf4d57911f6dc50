"""The warm start: supervised fine-tuning on proven solutions, or on the successes of a run."""

import asyncio
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from weblica.agent.baselines import Solution
from weblica.agent.constrained.prompt import as_choice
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

Source = tuple[Task, Callable[[Prompting], Awaitable[Sequence[Past]]]]


def require_examples(curriculum: Curriculum) -> None:
    if (settings := curriculum.settings.warm_start).run:
        with Run(settings.run) as run:
            if not _successes(run, curriculum):
                raise InputError(f"{settings.run} has no success to imitate, off the held-out sites. Give another run.")


async def collect_episodes(curriculum: Curriculum, renderer: Renderer, progress: Progress) -> list[list[Sample]]:
    """One list for each episode. There may be fewer than were asked for."""
    if not (folder := curriculum.settings.warm_start.run):
        tasks = [task for task in curriculum.tasks if task.env or (task.solution and task.snapshot)]
        return await _gathered(
            [(task, partial(_solved, task)) for task in tasks], curriculum.settings, renderer, progress
        )
    with Run(folder) as run:
        return await _gathered(_successes(run, curriculum), curriculum.settings, renderer, progress)


async def fine_tune(learner: Learner, episodes: list[list[Sample]], settings: Settings, progress: Progress) -> Metrics:
    own, rng, sums = settings.warm_start, random.Random(settings.seed), Counter[str]()
    for epoch in range(own.epochs):
        order, sums = rng.sample(episodes, len(episodes)), Counter()
        for first in range(0, len(order), own.batch):
            progress(f"Warm start: {epoch * len(order) + first} of {own.epochs * len(order)} episodes imitated")
            examples = [
                TrainingExample(sample, imitate=True) for one in order[first : first + own.batch] for sample in one
            ]
            sums.update(
                await on_learner_thread(partial(learner.step, examples, 1 / len(examples), own.learning_rate), False)
            )
    learner.begin()
    return mean_metrics(sums)


def _successes(run: Run, curriculum: Curriculum) -> list[Source]:
    tested = {task.site for task in curriculum.held_out if not task.env}
    won = [episode for episode in run.episodes() if episode.verdict.outcome == "success"]
    return [(run.task_of(one), partial(steps_of, run, one)) for one in won if run.task_of(one).site not in tested]


async def _solved(task: Task, prompting: Prompting) -> Sequence[Past]:
    if not task.env:
        return await demonstrated(task, 0, task.solution or (), prompting)
    played = await play(Job(task, task.step_cap), Solution())
    if played.episode.verdict.outcome != "success":
        raise ActionError("it has no solver")
    said = [action for decision in played.decisions for action in decision.actions if isinstance(action, Say)]
    return [Past(seen, Decision((one,), one.text), None) for seen, one in zip(played.seen, said, strict=False)]


async def _gathered(
    sources: list[Source], settings: Settings, renderer: Renderer, progress: Progress
) -> list[list[Sample]]:
    """In waves, so that the same ones are taken however fast each is."""
    wanted, found, room = settings.warm_start.episodes, list[list[Sample]](), asyncio.Semaphore(cores() + 1)
    waiting = random.Random(settings.seed).sample(sources, len(sources))

    async def one(source: Source) -> list[Sample]:
        try:
            async with room:
                steps = await source[1](Prompting(text=True) if renderer.settings.choose else renderer.writing)
            return _samples(source[0], steps, renderer)
        except (ActionError, EnvError, CallFailed):
            return []

    async with Runtime.shared():
        while waiting and len(found) < wanted:
            progress(f"Warm start: {len(found)} of {wanted} episodes gathered")
            wave, waiting = waiting[: (size := min(wanted - len(found), 8 * cores()))], waiting[size:]
            found += filter(None, await asyncio.gather(*map(one, wave)))
    return found


def _samples(task: Task, steps: Sequence[Past], renderer: Renderer) -> list[Sample]:
    kept = kept_turns([past.observation for past in steps], [past.decision for past in steps])
    history, samples = list[Past](), list[Sample]()
    for step, past in enumerate(steps):
        view = View(task.instruction, past.observation, tuple(history), NO_LIMIT, 0)
        if renderer.is_constrained(view) and past.decision.actions:
            past = replace(past, decision=as_choice(view, past.decision.actions[0]))
        if step in kept and not past.error and (sample := renderer.as_sample(view, past.decision)):
            samples.append(sample)
        history.append(past)
    return samples
