"""Replies for a scripted judge, and runs that are made without a browser."""

import io
import re

from PIL import Image

from tests.support.scripted_model import prompt_of
from weblica.core.episode import Episode, Screen, Turn, Verdict, screen_hash
from weblica.core.observation import Observation
from weblica.core.task import Task
from weblica.rollout.runs.store import RunSettings, WritableRun

QUESTIONS = {
    "Could this screen matter": "keypoint",
    "Did the site block the agent": "blocked",
    "Do the screens support the answer": "supported",
    "Can this task be complete without an answer in words": "unanswered",
    "Does this fact hold": "fact",
    "Did the agent leave a change that the task does not call for": "other_changes",
    "Does the agent's answer agree with the reference": "reference",
    "Could the task need the request that was lost": "unsent",
    "Does the task only ask for information, all of which is on the screens that you were shown": "false_end",
}


def kinds_of(body):
    """The kinds of question that a request asks, in order."""
    return [QUESTIONS[text] for text in re.findall(r"(?m)^Question \d+: (.*?)\?", prompt_of(body))]


def ruling(holds, screens=()):
    return {"reasoning": "So it looks.", "screens": list(screens), "verdict": "yes" if holds else "no"}


def rulings(*each):
    return {f"question_{number}": ruling(one) if isinstance(one, bool) else one for number, one in enumerate(each, 1)}


def judging(**replies):
    """A script that passes everything, but for these kinds of question.

    Each is a truth value, a ruling, a reply that stands for the whole call's, or a function that gives one of those.
    """

    def script(body):
        given = [replies.get(kind, kind not in ("blocked", "other_changes")) for kind in kinds_of(body)]
        given = [reply(body) if callable(reply) else reply for reply in given]
        return next((reply for reply in given if not isinstance(reply, bool | dict)), rulings(*given))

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
