"""How often the judge agrees with exact checks, on solutions and near misses of synthesized tasks.

The judge is a served model, or else whoever answers the prompts that this writes to FOLDER/prompts: put the reply to
NAME/prompt.txt in FOLDER/replies/NAME.json, and run it again. A prompt's name says nothing of its episode.
"""

import argparse
import asyncio
import hashlib
import json
import random
import re
from base64 import b64decode
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from support.figures import fail, give, run

import weblica
from weblica.agent.baselines import Script
from weblica.agent.demonstrations import Demonstration
from weblica.agent.policy import View
from weblica.agent.prompt import Prompting
from weblica.core.actions import Action, Fill, Stop
from weblica.core.checks import AnswerCheck, singles
from weblica.core.errors import ActionError
from weblica.core.task import Task
from weblica.env.make import make_async
from weblica.env.runtime import Runtime
from weblica.env.web.env import AsyncWebEnv
from weblica.llm import CallFailed, Model
from weblica.llm.messages import Completion
from weblica.rollout.episode import NO_LIMIT, Job, Played, play
from weblica.rollout.runs.store import RunSettings, WritableRun
from weblica.synth.kit.generate import describe
from weblica.synth.kit.render import build
from weblica.synth.site import TaskDraft, draw_spec
from weblica.synth.skills import choose_skills, known_skills

Variant = Callable[[Task, TaskDraft, random.Random], Sequence[Action] | None]
"""The actions of an episode, with its stop. None if the task has no episode of this kind."""


def solution(task: Task, _draft: TaskDraft, _rng: random.Random) -> Sequence[Action] | None:
    return task.solution


def wrong_answer(task: Task, _draft: TaskDraft, rng: random.Random) -> Sequence[Action] | None:
    """The right steps, and then the value of another item."""
    rivals = [rival for check in singles(task.checks) if isinstance(check, AnswerCheck) for rival in check.rivals]
    return [*task.solution[:-1], Stop(answer=rng.choice(rivals))] if task.solution and rivals else None


def another_item(_task: Task, draft: TaskDraft, _rng: random.Random) -> Sequence[Action] | None:
    return [*draft.near_miss, Stop(answer=draft.answer)] if draft.near_miss else None


def last_step_left_out(_task: Task, draft: TaskDraft, _rng: random.Random) -> Sequence[Action] | None:
    return [*draft.steps[:-1], Stop(answer=draft.answer)] if len(draft.steps) > 2 else None


def earlier_step_left_out(_task: Task, draft: TaskDraft, rng: random.Random) -> Sequence[Action] | None:
    if len(draft.steps) < 4:
        return None
    place = rng.randrange(1, len(draft.steps) - 1)
    return [*draft.steps[:place], *draft.steps[place + 1 :], Stop(answer=draft.answer)]


def last_step_twice(_task: Task, draft: TaskDraft, _rng: random.Random) -> Sequence[Action] | None:
    return [*draft.steps, draft.steps[-1], Stop(answer=draft.answer)] if draft.steps else None


def mistyped(_task: Task, draft: TaskDraft, rng: random.Random) -> Sequence[Action] | None:
    """One character is lost from a text that the solution types."""
    typed = [(place, step) for place, step in enumerate(draft.steps) if isinstance(step, Fill) and len(step.text) > 3]
    if not typed:
        return None
    place, step = rng.choice(typed)
    lost = rng.choice([letter.start() for letter in re.finditer(r"\w", step.text)])
    slip = step.model_copy(update={"text": step.text[:lost] + step.text[lost + 1 :]})
    return [*draft.steps[:place], slip, *draft.steps[place + 1 :], Stop(answer=draft.answer)]


NEAR_MISSES = (wrong_answer, another_item, last_step_left_out, earlier_step_left_out, last_step_twice, mistyped)


async def as_an_agent_would(task: Task, actions: Sequence[Action]) -> Played | None:
    """Plays the actions by position, since a selector would tell the judge what was clicked. None if they are stuck."""
    async with make_async(task, marks=True, max_steps=NO_LIMIT) as env:
        assert isinstance(env, AsyncWebEnv)
        first, _ = await env.reset(seed=0)
        shown = Demonstration(env, Prompting(), View(task.instruction, first, (), NO_LIMIT, 0))
        try:
            for action in actions:
                await shown.do(action)
        except ActionError:
            return None
    taken = [past.decision.actions[0] for past in shown.view.history]
    return await play(Job(task, len(taken)), Script(taken))


async def make_episodes(folder: Path, task_file: str, options: argparse.Namespace) -> None:
    """Stores a run whose benchmarks are the kinds of episode. Each episode has a task of its own."""
    skills = choose_skills("all", known_skills(()))
    specs = [draw_spec(options.seed, number, skills) for number in range(options.sites)]
    drafts = {draft.instruction: draft for spec in specs for draft in build(describe(spec, None), spec).drafts}
    rng = random.Random(options.seed)
    unused = list(weblica.load_tasks(task_file))
    rng.shuffle(unused)

    async def episode_of(variant: Variant, near_miss: Variant) -> Played | None:
        """Takes only a task that has this near miss, or the kind of task would give the label away."""
        for task in unused:
            draft = drafts[task.instruction]
            if not near_miss(task, draft, rng) or not (actions := variant(task, draft, rng)):
                continue
            *steps, stop = actions
            if stop == Stop() and rng.random() < 0.5:  # agents often claim success, rightly or not
                stop = Stop(answer="Done.")
            played = await as_an_agent_would(task, [*steps, stop])
            if played and played.episode.verdict.outcome == ("success" if variant is solution else "failure"):
                unused.remove(task)
                return played
        return None

    kinds: dict[str, list[Played]] = {}
    near_misses = deque(NEAR_MISSES)
    async with Runtime.shared():
        while near_misses and 2 * len(kinds.get("solution", ())) < options.episodes:
            near_miss = near_misses.popleft()
            if (wrong := await episode_of(near_miss, near_miss)) and (right := await episode_of(solution, near_miss)):
                kinds.setdefault("solution", []).append(right)
                kinds.setdefault(near_miss.__name__, []).append(wrong)
                near_misses.append(near_miss)
    settings = RunSettings(benchmarks=list(kinds), policy={"name": "scripted"})
    folder.mkdir()
    with WritableRun.create(folder, settings, {kind: [one.task for one in kinds[kind]] for kind in kinds}) as stored:
        for kind, episodes in kinds.items():
            for played in episodes:
                stored.add(played.episode.model_copy(update={"benchmark": kind}), played.seen)


class Counting(Model):
    """A served model, whose calls and images are counted."""

    calls = images = 0

    async def _complete(self, request: dict[str, Any]) -> Completion:
        self.calls += 1
        self.images += sum(isinstance(part, bytes) for part in parts_of(request))
        return await self.reply_to(request)

    async def reply_to(self, request: dict[str, Any]) -> Completion:
        return await super()._complete(request)


class FromFiles(Counting):
    """Takes each reply from a file. If there is none yet, it writes out the prompt, and the call fails."""

    def __init__(self, folder: Path) -> None:
        super().__init__("replies from files", "http://localhost/v1", cache=False)
        self.folder = folder

    async def reply_to(self, request: dict[str, Any]) -> Completion:
        name = hashlib.sha256(json.dumps(request).encode()).hexdigest()[:8]
        if (reply := self.folder / "replies" / f"{name}.json").exists():
            return Completion(reply.read_text())
        reply.parent.mkdir(exist_ok=True)
        (prompt := self.folder / "prompts" / name).mkdir(parents=True, exist_ok=True)
        pictures = (f"{number}.png" for number in count(1))
        lines = []
        for part in parts_of(request):
            if isinstance(part, bytes):
                (prompt / (picture := next(pictures))).write_bytes(part)
            lines.append(f"[{picture}]" if isinstance(part, bytes) else part)
        (prompt / "prompt.txt").write_text("\n".join(lines) + "\n")
        raise CallFailed(f"There is no {reply}.")


def parts_of(request: dict[str, Any]) -> Iterator[str | bytes]:
    """The texts and images of a chat request."""
    for message in request["messages"]:
        content = message["content"]
        for part in [{"text": content}] if isinstance(content, str) else content:
            yield part["text"] if "text" in part else b64decode(part["image_url"]["url"].partition(",")[2])


async def measure(folder: Path, model: Counting) -> None:
    with weblica.Run(folder) as stored:
        episodes = stored.episodes()
        async with weblica.Judge(model) as judge:
            verdicts = [
                await judge.verdict(stored.task_of(one), one, stored.stored_observations(one)) for one in episodes
            ]
    what = "The judge agrees with exact checks"
    if unjudged := [verdict for verdict in verdicts if verdict.reward is None]:
        # No figure for a part of them, which would tell whoever writes the replies how it is going.
        return fail(what, f"{len(unjudged)} of {len(episodes)} episodes have no verdict. {unjudged[0].reason}")
    wrong = [(one, its) for one, its in zip(episodes, verdicts, strict=True) if one.verdict.outcome != its.outcome]
    for episode, verdict in wrong:
        print(f"{episode.benchmark}, {episode.task_id}: judged a {verdict.outcome}. {verdict.reason}")
    kinds = Counter(episode.benchmark for episode in episodes)
    false_passes = sum(verdict.outcome == "success" for _, verdict in wrong)
    total = len(episodes)
    give(
        what,
        f"{total - len(wrong)} of {total}",
        method=f"{model.name}. False passes: {false_passes}. False failures: {len(wrong) - false_passes}."
        f" An episode has {sum(len(episode.turns) for episode in episodes) / total:.1f} steps,"
        f" and takes {model.calls / total:.1f} calls and {model.images / total:.1f} images."
        f" Episodes: {', '.join(f'{number} {kind}' for kind, number in kinds.items())}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the episodes, which are made only once")
    parser.add_argument("--base-url", help="the judge's server; without it, replies are taken from files")
    parser.add_argument("--model", help="the judge's name on that server")
    parser.add_argument("--episodes", type=int, default=48)
    parser.add_argument("--sites", type=int, default=8)
    parser.add_argument("--seed", type=int, default=21)
    options = parser.parse_args()
    if not (episodes := options.folder / "run").exists():
        made = weblica.synthesize("all", options.folder / "sites", sites=options.sites, seed=options.seed)
        asyncio.run(make_episodes(episodes, made.task_file, options))
    model = Counting(options.model, options.base_url, cache=False) if options.base_url else FromFiles(options.folder)
    asyncio.run(measure(episodes, model))


if __name__ == "__main__":
    run(main)
