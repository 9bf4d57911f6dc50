"""What a step and a reset cost in Weblica, beside bare Chromium on the same page. Their episodes take turns.

Bare Chromium's reset leaves out closing the last episode; Weblica's includes it.
"""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable
from pathlib import Path
from typing import TypeVar

from bare import FLAGS, BareEnv
from playwright.async_api import async_playwright
from serving import CLICKS, PAGE, serving

import weblica
from weblica.browser.find import find_browser

T = TypeVar("T")
Times = dict[str, list[float]]


async def timed(work: Awaitable[T], seconds: list[float]) -> T:
    began = time.perf_counter()
    result = await work
    seconds.append(time.perf_counter() - began)
    return result


async def bare_episode(env: BareEnv, times: Times) -> None:
    screens = [await timed(env.reset(), times["reset"])]
    screens += [await timed(env.step(click), times["step"]) for click in CLICKS]
    await env.close_episode()
    if len(set(screens)) < len(screens):
        sys.exit("The page stood still in bare Chromium, so its times mean nothing.")


async def weblica_episode(env: weblica.AsyncWebEnv, times: Times) -> None:
    screens = {(await timed(env.reset(), times["reset"]))[0].screenshot}
    for click in CLICKS:
        observation, _, _, _, info = await timed(env.step(click), times["step"])
        screens.add(observation.screenshot)
        if problem := info["error"] or info["env_error"] or info["misses"]:
            sys.exit(f"The replay went wrong, so its times mean nothing: {problem}")
    if len(screens) <= len(CLICKS):
        sys.exit("The page stood still in Weblica, so its times mean nothing.")


async def compare(url: str, snapshot: str, episodes: int) -> dict[str, Times]:
    async with async_playwright() as playwright, weblica.make_async(snapshot, mode="exact") as env:
        bare = BareEnv(await playwright.chromium.launch(executable_path=find_browser(), args=FLAGS), url)
        for count in (1, episodes):  # the first round only warms both up
            times: dict[str, Times] = {name: {"reset": [], "step": []} for name in ("bare Chromium", "Weblica")}
            for _ in range(count):
                await bare_episode(bare, times["bare Chromium"])
                await weblica_episode(env, times["Weblica"])
    return times


def time_browsergym(python: str, url: str, episodes: int) -> Times:
    script = Path(__file__).with_name("browsergym_step.py")
    command = [python, script, url, find_browser(headed=True), str(episodes), json.dumps(CLICKS)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])


def show(times: dict[str, Times]) -> None:
    ms = {name: {kind: 1000 * statistics.median(each[kind]) for kind in each} for name, each in times.items()}
    print(f"{'':14}{'steps':>6}{'median step':>14}{'mean step':>12}{'median reset':>14}")
    for name, each in times.items():
        mean = 1000 * statistics.mean(each["step"])
        print(f"{name:14}{len(each['step']):6}{ms[name]['step']:11.1f} ms{mean:9.1f} ms{ms[name]['reset']:11.1f} ms")
    for slow, fast in (("Weblica", "bare Chromium"), ("BrowserGym", "Weblica")):
        if slow in ms:
            step, reset = (ms[slow][kind] / ms[fast][kind] for kind in ("step", "reset"))
            print(f"{slow} / {fast}, by medians: step {step:.2f}x, reset {reset:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--page", type=Path, default=PAGE, help="a page with controls at (80, 40) and (280, 40)")
    parser.add_argument("--browsergym", metavar="PYTHON", help="the Python of an environment with browsergym-core")
    parser.add_argument("--browsergym-episodes", type=int, default=3)
    options = parser.parse_args()
    with serving(options.page) as origin, tempfile.TemporaryDirectory() as folder:
        recorded = weblica.record(origin.url, Path(folder, "page.wacz"), flows=[{"steps": CLICKS}])
        times = asyncio.run(compare(origin.url, recorded.path, options.episodes))
        if options.browsergym:
            times["BrowserGym"] = time_browsergym(options.browsergym, origin.url, options.browsergym_episodes)
    show(times)


if __name__ == "__main__":
    main()
