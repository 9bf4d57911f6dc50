"""Replies for a scripted judge, and runs that are made without a browser."""

import io

from PIL import Image

from tests.support.scripted_model import prompt_of
from weblica.core.episode import Episode, Screen, Turn, Verdict, screen_hash
from weblica.core.observation import Observation
from weblica.core.task import Task
from weblica.rollout.runs.store import RunSettings, WritableRun

QUESTIONS = {
    "could this screen matter?": "keypoint",
    "did the site block the agent?": "blocked",
    "do the screens support the answer?": "supported",
    "can this task be complete without an answer in words?": "unanswered",
    "do the screens show that this fact holds?": "fact",
    "does the agent's answer agree with the reference?": "reference",
    "could the task need the request that was lost?": "unsent",
    "does the task only ask for information, all of which is on the screens that you were shown?": "false_end",
}


def kind_of(body):
    return QUESTIONS[prompt_of(body).rpartition("Question: ")[2].partition("\n")[0]]


def ruling(holds):
    return {"reasoning": "So it looks.", "verdict": "yes" if holds else "no"}


def judging(**replies):
    """A script that passes everything, but for these kinds of question: a truth value, a reply, or a function."""

    def script(body):
        reply = replies.get(kind := kind_of(body), kind != "blocked")
        reply = reply(body) if callable(reply) else reply
        return ruling(reply) if isinstance(reply, bool) else reply

    return script


def screen(number, text=None, title="Teas"):
    Image.new("L", (32, 32), number).save(png := io.BytesIO(), "PNG")
    return Observation(png.getvalue(), f"https://teas.example/{number}", title, text or f"Page {number}.")


def live_task(**fields):
    return Task(**{"id": "t", "instruction": "What does Sencha cost?", "url": "https://www.teas.example/"} | fields)


def episode_on(seen, **fields):
    start, *later = [Screen(hash=screen_hash(one.screenshot), url=one.url, title=one.title) for one in seen]
    fields = {"benchmark": "b", "task_id": "t", "attempt": 0, "digest": None, "answer": "twelve dollars"} | fields
    actions = [{"do": "click", "x": 1, "y": 2}] * (len(later) - 1) + [{"do": "stop", "answer": fields["answer"]}]
    turns = [
        Turn(actions=[action], reply="my reply", reasoning="my reasoning", screen=after)
        for action, after in zip(actions, later, strict=True)
    ]
    unjudged = {"ending": "stopped", "verdict": Verdict(outcome="unjudged")}
    return Episode(seed=0, start=start, turns=turns, **unjudged | fields)


def stored_run(folder, answers, truths=None, **fields):
    """One live episode for each answer. With `truths`, the task has a check, and these are its verdicts."""
    task, seen = live_task(checks=[{"kind": "url", "url": "/2"}] if truths else []), [screen(1), screen(2)]
    folder.mkdir()
    settings = RunSettings(benchmarks=["b"], policy={"name": "made"}, attempts=len(answers))
    with WritableRun.create(folder, settings, {"b": [task]}) as run:
        for attempt, answer in enumerate(answers):
            checked = {"verdict": Verdict(outcome=truths[attempt], by="checks")} if truths else {}
            run.add(episode_on(seen, attempt=attempt, answer=answer, **checked | fields), seen)
    return folder
