"""Measures the app behind the snapshot, on real applications.

`lists` plays each off-path task with the app behind a snapshot of the flow alone, and then again with no app. `eight`
has eight episodes buy at once. `growth` follows a random visitor, and compares its speed with a restart for each
episode. `audit` runs `weblica audit` on the snapshots that `off_path.py --keep` has left.
"""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from urllib.parse import urljoin

from support.apps import INSTALLED, PASSWORD, RECIPES, installed, running, serve_command
from support.figures import fail, give, reporting_failure, run, skip
from support.off_path import LISTS, first_miss, take_step

import weblica
from weblica.env.apps.commands import StartedApp
from weblica.env.blocking import run_blocking
from weblica.report.charts import Chart, Series, draw_charts

PARTS = ("lists", "eight", "growth", "audit")
STEPS = 5
WINDOW = 30
TOOLS = [f"{make} {thing}" for thing in ("Trowel", "Rake") for make in ("Oak", "Steel", "Bamboo", "Slate")]


def flow_of(name: str) -> dict:
    return json.loads((RECIPES / f"{name}.json").read_text())


def record_flow(name: str, options: argparse.Namespace, path: Path) -> str:
    """Records the flow alone, and returns the app's address."""
    with running(name, options.apps / name) as url:
        weblica.record(url, path, flows=[RECIPES / f"{name}.json"], force=True)
    return url


def command(name: str, options: argparse.Namespace) -> str:
    """The recipes for DokuWiki and Next.js work only in their own folders, so those run once at a time."""
    return serve_command(name, options.apps / name) + " {dir}" * (name not in ("dokuwiki", "nextjs"))


def play(env, steps: list[dict]) -> tuple[list[weblica.Observation], bool]:
    """The screens, and whether the app answered anything. Raises RuntimeError unless the task finishes."""
    observation, info = env.reset(seed=0)
    screens, infos = [observation], [info]
    for number, step in enumerate(steps, 1):
        observation, more, problem = take_step(env, step)
        screens.append(observation)
        infos += more
        if problem := first_miss(infos) or problem:
            raise RuntimeError(f"step {number}: {problem}")
    return screens, any(info["fetched"] for info in infos)


def lists(name: str, options: argparse.Namespace, folder: Path) -> None:
    what, path, tasks = (
        f"The app behind the flow alone: {name}",
        folder / "flow.wacz",
        json.loads(LISTS[name].read_text()),
    )
    record_flow(name, options, path)
    first, used, repeated = {}, 0, 0
    with installed(name, options.apps / name), weblica.make(path, app=command(name, options)) as env:
        for task in tasks:
            try:
                first[task["name"]], has_used = play(env, task["steps"])
                used += has_used
            except RuntimeError as error:
                fail(what, f"{task['name']} fails with the app, at {error}")
    with weblica.make(path) as env:
        for task in (task for task in tasks if task["name"] in first):
            try:
                if play(env, task["steps"])[0] != first[task["name"]]:
                    raise RuntimeError("other pixels")
                repeated += 1
            except RuntimeError as error:
                fail(what, f"{task['name']} fails without the app: {error}")
    figure = f"{len(first)}/{len(tasks)} finish, and {repeated} repeat to the pixel with no app"
    give(what, figure, method=f"{used} of them moved to the app")


def eight(options: argparse.Namespace, folder: Path) -> None:
    what, path, steps = "Eight purchases at once", folder / "flow.wacz", flow_of("oscar")["steps"]
    record_flow("oscar", options, path)

    def buy(env, tool: str) -> bool:
        found = [
            steps[4] | {"text": tool},
            steps[5] | {"expect": tool},
            {"do": "click", "selector": f"h3 a:text-is('{tool}')"},
        ]
        orders = {"do": "goto", "path": "/accounts/orders/", "expect": "100001"}
        screens, _ = play(env, [*steps[:4], *found, *steps[7:], orders])
        cart, order, history = screens[9].text, screens[-2].text, screens[-1].text
        is_alone = all([other for other in TOOLS if other in text] == [tool] for text in (cart, order))
        return is_alone and "100002" not in history

    envs = [weblica.make(path, app=command("oscar", options)) for _ in TOOLS]
    try:
        began = time.monotonic()
        with ThreadPoolExecutor(len(TOOLS)) as threads:
            alone = sum(threads.map(buy, envs, TOOLS))
        took = time.monotonic() - began
    finally:
        for env in envs:
            env.close()
    if alone < len(TOOLS):
        return fail(what, f"{len(TOOLS) - alone} saw another's cart or order")
    give(what, f"{alone} of {len(TOOLS)} see only their own cart and order", method=f"On Oscar, in {took:.0f} s")


def visit(env, seed: int, errors: dict[int, str]) -> bool:
    """Clicks links and buttons at random. Returns whether that needed the app, and notes an environment error."""
    chance, (observation, info) = random.Random(seed), env.reset(seed=0)
    infos = [info]
    for _ in range(STEPS):
        marks = [mark for mark in observation.marks if mark.role in ("link", "button")]
        action = {"do": "click", "element": chance.choice(marks).number} if marks else {"do": "back"}
        observation, *_, info = env.step(action)
        if info["env_error"]:
            errors[seed] = info["env_error"]
            print(f"Seed {seed}: {errors[seed]}", file=sys.stderr)
            return True
        infos.append(info)
    return any(info["fetched"] for info in infos)


def growth(options: argparse.Namespace, folder: Path) -> None:
    """The three speeds are of the same episodes: the first that needed the app."""
    path = folder / "flow.wacz"
    url = record_flow("oscar", options, path)
    needed, seconds, errors = [], [], {}
    with weblica.make(path, app=command("oscar", options), marks=True) as env:
        for seed in range(options.episodes):
            began = time.monotonic()
            needed.append(visit(env, seed, errors))
            seconds.append(time.monotonic() - began)
        sample = [seed for seed, is_new in enumerate(needed) if is_new and seed not in errors][:WINDOW]
        began = time.monotonic()
        if sum(visit(env, seed, errors) for seed in sample):
            fail("A growing snapshot", "An episode that was seen before needed the app")
        seen = len(sample) / (time.monotonic() - began)
    new = 1 / fmean(seconds[seed] for seed in sample)
    with weblica.make(urljoin(url, flow_of("oscar")["start"]), marks=True) as env:
        app = StartedApp(command("oscar", options), url)
        try:
            run_blocking(app.clean())
            env.reset()  # starts the browser
            began = time.monotonic()
            for seed in sample:
                run_blocking(app.clean())
                visit(env, seed, errors)
            restarted = len(sample) / (time.monotonic() - began)
        finally:
            run_blocking(app.__aexit__())
    shares = [
        (end, fmean(needed[max(0, end - WINDOW) : end])) for end in range(min(WINDOW, len(needed)), len(needed) + 1)
    ]
    if options.plot:
        title = f"Share of the last {WINDOW} episodes that needed the app"
        chart = Chart(title, [Series("Oscar", shares)], "episodes", percent=True, span=(0, 1))
        options.plot.write_text(draw_charts([chart], width=640, height=280) + "\n")
    method = f"{options.episodes} episodes of {STEPS} random clicks on Oscar, from a snapshot of the flow alone"
    give(
        "Episodes that need the app",
        f"{shares[0][1]:.0%} of the first {WINDOW}, {shares[-1][1]:.0%} of the last",
        method=method,
    )
    give("Episodes that end in an environment error", f"{len(errors)} of {options.episodes}", method=method)
    baseline, method = f"a restart for each: {restarted:.2f}", f"The same {len(sample)} episodes, one at a time"
    give("Episodes a second, seen before", f"{seen:.2f}", baseline, f"{seen / restarted:.1f} (aim: 5)", method=method)
    give("Episodes a second, new", f"{new:.2f}", baseline, f"{new / restarted:.2f} (aim: 0.7)", method=method)


def audit(name: str, options: argparse.Namespace) -> None:
    os.environ["WEBLICA_PASSWORD"] = PASSWORD
    with installed(name, options.apps / name):
        page = options.kept / f"{name}-audit.html"
        found = weblica.audit(
            options.kept / f"{name}.wacz", page, app=command(name, options), episodes=options.visitors
        )
    figure = f"{found.wrong} wrong and {found.missed} missed ({found.missed / found.steps:.0%}) in {found.steps} steps"
    give(
        f"Audit: {name}",
        figure,
        method=f"{found.episodes} episodes, and {len(found.errors)} that broke off. See {page}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("names", nargs="*", default=list(LISTS), help="for lists and audit")
    parser.add_argument("--apps", type=Path, default=INSTALLED, help="where the applications are installed")
    parser.add_argument("--episodes", type=int, default=300, help="for growth")
    parser.add_argument("--plot", type=Path, help="for growth, an SVG to write")
    parser.add_argument("--kept", type=Path, default=Path(), help="for audit, the folder with the snapshots")
    parser.add_argument("--visitors", type=int, default=40, help="for audit")
    options = parser.parse_args()
    what = "The app behind the snapshot"
    if not RECIPES.is_dir():
        return skip(what, "The applications' recipes are not part of this repository, and are absent")
    if unknown := set(options.names) - set(LISTS):
        parser.error(f"There is no list of tasks for {', '.join(unknown)}. Choose from {', '.join(LISTS)}.")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names if options.part in ("lists", "audit") else ["oscar"]:
            with reporting_failure(f"{what}: {name}"):
                match options.part:
                    case "lists":
                        lists(name, options, Path(scratch))
                    case "eight":
                        eight(options, Path(scratch))
                    case "growth":
                        growth(options, Path(scratch))
                    case "audit":
                        audit(name, options)


if __name__ == "__main__":
    run(main)
