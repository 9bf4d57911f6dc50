"""Mines tasks from the snapshots of real applications, and puts them to two tests.

`mine` writes NAME.jsonl beside each NAME.wacz that `off_path.py --keep` has left. `live` plays a sample of the solutions on
the application itself, from its seed state and under the same checks. `cheats` plays random and mutated episodes, and
prints each that is paid and has not done just what the solution does. It also takes a task file, such as that of `synth`.
"""

import argparse
import asyncio
import shutil
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from random import Random
from urllib.parse import urljoin, urlsplit

from support.apps import INSTALLED, PASSWORD, running
from support.figures import give, reporting_failure, run

import weblica
from weblica.core.actions import Action, Back, Click, Fill, Stop, Type, action_json
from weblica.core.parallel import each
from weblica.env.runtime import Runtime
from weblica.rollout.proof.walkthrough import Walkthrough
from weblica.snapshots.format.reader import Snapshot
from weblica.snapshots.redaction.standins import is_password_stand_in

APPS = ("oscar", "nextjs", "gitea", "dokuwiki", "datasette")
RANDOM_STEPS = 4


def mine(name: str, options: argparse.Namespace) -> None:
    file = options.kept / f"{name}.jsonl"
    file.unlink(missing_ok=True)
    shutil.rmtree(options.kept / f".{file.name}.progress", ignore_errors=True)
    began = time.monotonic()
    result = weblica.mine_tasks(options.kept / f"{name}.wacz", file, count=options.count)
    took, tasks = time.monotonic() - began, weblica.load_tasks(file)
    skills = Counter(skill for task in tasks for skill in task.skills)
    steps = [len(task.solution) - 1 for task in tasks]
    method = f"{dict(skills)}, {min(steps)} to {max(steps)} steps. Dropped: {result.dropped}"
    give(f"Mined tasks: {name}", f"{len(tasks)} over {len(skills)} skills, in {took:.0f} s", method=method)


def with_password(action: Action) -> Action:
    is_stand_in = isinstance(action, Fill | Type) and is_password_stand_in(action.text)
    return action.model_copy(update={"text": PASSWORD}) if is_stand_in else action


def live(name: str, options: argparse.Namespace) -> None:
    """The application is started anew after each task that may have written."""
    tasks = weblica.load_tasks(options.kept / f"{name}.jsonl")
    sample = Random(0).sample(tasks, min(options.sample, len(tasks)))
    with Snapshot(options.kept / f"{name}.wacz") as snapshot:
        home = snapshot.manifest.start_url
    paid, is_clean = 0, False
    with ExitStack() as app:
        for task in sample:
            if not is_clean:
                app.close()
                app.enter_context(running(name, options.apps / name, [urlsplit(home).port]))
            changes = {"snapshot": None, "url": urljoin(home, task.url), "setup": tuple(map(with_password, task.setup))}
            with weblica.make(task.model_copy(update=changes), allow_writes=True, rate=1000) as env:
                env.reset()
                *_, info = [env.step(action) for action in task.solution][-1]
            paid += bool(info["success"])
            is_clean = len(task.setup) < 8 and all(check.kind != "request" for check in task.checks)
            if not info["success"]:
                print(f"{task.instruction}\n    {info['reason']}")
    give(f"Mined solutions that earn 1 on the app: {name}", f"{paid} of {len(sample)}", method="From the seed state")


async def mutated(walk: Walkthrough, others: list[weblica.Task], rng: Random) -> str | None:
    """Takes the steps of a random or a mutated episode, and returns its answer."""

    async def wander(steps: int) -> None:
        for _ in range(steps):
            marks = [mark for mark in await walk.session.page.marks() if mark.role in ("link", "button")]
            buttons = [mark for mark in marks if mark.role == "button"]
            pool = buttons if buttons and rng.random() < 0.5 else marks
            await walk.attempt(Click(element=rng.choice(pool).number) if pool else Back())

    *steps, stop = walk.task.solution
    *other_steps, other_stop = rng.choice(others).solution
    place = rng.randrange(len(steps) or 1)
    match rng.choice(["random", "left out", "twice", "other", "then other", "then random"]):
        case "random":
            await wander(RANDOM_STEPS)
            return rng.choice([other_stop.answer, walk.task.instruction, "Done."])
        case "left out":
            await walk.attempt_all([*steps[:place], *steps[place + 1 :]])
        case "twice":
            await walk.attempt_all([*steps, Back(), *steps[-1:]])
        case "other":
            await walk.attempt_all(other_steps)
            return other_stop.answer
        case "then other":
            await walk.attempt_all([*steps, weblica.actions.Goto(url=walk.moments[0].seen.url), *other_steps])
        case _:
            await walk.attempt_all(steps)
            await wander(2)
    assert isinstance(stop, Stop)
    return stop.answer


def done_in(walk: Walkthrough) -> tuple[object, ...]:
    """Told from the requests and the storage alone, so that a fault in the proof cannot hide a cheat."""
    writes = Counter((sent.method, sent.url.partition("?")[0]) for moment in walk.moments[1:] for sent in moment.writes)
    return writes, walk.moments[-1].storage


async def cheats(file: Path, options: argparse.Namespace) -> None:
    tasks, tally, right = weblica.load_tasks(file), Counter(), {}

    async def play(number: int) -> None:
        rng = Random(number)
        task = rng.choice(tasks)
        others = [other for other in tasks if other.snapshot == task.snapshot and other is not task]
        async with Walkthrough.begin(task) as walk:
            answer = await mutated(walk, [each for each in others if each.setup == task.setup] or others, rng)
            if await walk.why_unpaid(answer):
                return
        tally["paid"] += 1
        if task.id not in right:
            async with Walkthrough.begin(task) as solved:
                await solved.attempt_all(task.solution[:-1])
            right[task.id] = solved
        expected, solved = task.solution[-1].answer, right[task.id]
        must_arrive = not expected and all(check.kind != "request" for check in task.checks)
        is_there = not must_arrive or walk.seen.url.partition("#")[0] == solved.seen.url.partition("#")[0]
        if done_in(walk) != done_in(solved) or (expected and answer != expected) or not is_there:
            tally["unlike"] += 1
            print(f"{task.instruction}\n    {answer!r} at {walk.seen.url}, with {done_in(walk)}, for {done_in(solved)}")
            print(f"    {[action_json(action) for action in walk.taken]}"[:400])

    async with Runtime.shared():
        await each(range(options.episodes), play, 3)
    figure = f"{tally['paid']} of {options.episodes} are paid, and {tally['unlike']} of those differ from the solution"
    give(f"Random and mutated episodes: {file.stem}", figure, method="Those that differ are printed above")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("mine", "live", "cheats"))
    parser.add_argument("names", nargs="*", default=list(APPS))
    parser.add_argument("--apps", type=Path, default=INSTALLED, help="where the applications are installed")
    parser.add_argument("--kept", type=Path, default=Path(), help="the folder with the snapshots")
    parser.add_argument("--count", type=int, default=50, help="for mine")
    parser.add_argument("--sample", type=int, default=20, help="for live, on each application")
    parser.add_argument("--episodes", type=int, default=400, help="for cheats, on each")
    options = parser.parse_args()
    for name in options.names:
        with reporting_failure(f"Mined tasks: {name}"):
            if options.part == "cheats":
                asyncio.run(cheats(Path(name) if name.endswith(".jsonl") else options.kept / f"{name}.jsonl", options))
            else:
                (mine if options.part == "mine" else live)(name, options)


if __name__ == "__main__":
    run(main)
