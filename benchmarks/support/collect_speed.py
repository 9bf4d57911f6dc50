"""Steps a second with an instant policy: the collector, bare Chromium and BrowserGym, with the same clicks.

Resets take time, and count as no step. Nor does `stop`. The other two get the sites' files from memory, over plain HTTP.
"""

import asyncio
import json
from contextlib import AsyncExitStack
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from playwright.async_api import async_playwright
from support.bare import BareEnv, launch, mirroring
from support.figures import give, skip
from support.usage import Meter, parts

import weblica
from weblica.agent.policy import Decision, Policy, View
from weblica.browser.process.find import find_browser
from weblica.core.actions import Click, Stop, action_json
from weblica.core.parallel import each
from weblica.env.runtime import cores
from weblica.rollout.collector import Collector
from weblica.rollout.episode import Job, Played

STEPS = 13
"""As in WebGym's workload."""
BROWSERGYMS_A_CORE = 5
"""It sleeps through much of each step, so it takes this many to fill a core."""


class Clicker(Policy):
    """It clicks a random control, until `learn` has given it an episode's clicks to repeat."""

    marks = True

    def __init__(self) -> None:
        self.clicks: dict[int, list[Click]] = {}

    def learn(self, job: Job, played: Played) -> None:
        self.clicks[job.policy_seed] = [turn.actions[0] for turn in played.episode.turns[:-1]]

    async def act(self, view: View) -> Decision:
        if view.steps_left == 1:
            return Decision((Stop(),))
        if clicks := self.clicks.get(view.seed):
            return Decision((clicks[len(view.history)],))
        marks = [mark for mark in view.observation.marks if mark.role != "combobox"]  # each draws its list its own way
        mark = view.chance.choice(marks or view.observation.marks)
        return Decision((Click(x=mark.x + mark.width // 2, y=mark.y + mark.height // 2),))


async def in_bare(episodes: list[tuple[str, list[dict]]], idle: list) -> list[str]:
    """Each episode has a browser to itself, so none waits to draw. Returns the paths on which they ended."""
    ends = [""] * len(episodes)

    async def one(place: int) -> None:
        url, clicks = episodes[place]
        await (env := BareEnv(browser := idle.pop(), url)).reset()
        for click in clicks:
            await env.step(click)
        ends[place] = urlsplit(env.url).path
        await env.close_episode()
        idle.append(browser)

    await each(range(len(episodes)), one, len(idle))
    return ends


async def in_browsergym(python: str, episodes: list[tuple[str, list[dict]]]) -> float:
    """All at once, a process each. Returns steps a second, without the time that the processes take to load."""

    async def one(url: str, clicks: list[dict]) -> float | None:
        script = Path(__file__).parent / "browsergym_step.py"
        command = [python, script, url, find_browser(headed=True), "1", json.dumps(clicks)]
        process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        if not (said := (await process.communicate())[0]):
            return None
        times = json.loads(said.splitlines()[-1])
        return len(times["step"]) / sum(times["step"] + times["reset"])

    # All must have ended before a failure is raised, or the rest would count in the next part's figures.
    if None in (rates := await asyncio.gather(*(one(*episode) for episode in episodes))):
        raise RuntimeError("BrowserGym failed.")
    return sum(rates)


async def beside_browsergym(python: str | None, episodes: list[tuple[str, list[dict]]], ours: float) -> None:
    what, count = "The collector, beside BrowserGym", min(len(episodes), BROWSERGYMS_A_CORE * cores())
    if not python:
        return skip(what, "No environment with BrowserGym was given")
    psutil.cpu_percent()  # of the whole machine, since nobody waits for BrowserGym's browsers to count theirs
    rate = await in_browsergym(python, [episodes[n * len(episodes) // count] for n in range(count)])
    give(
        what,
        f"{ours:.1f} steps/s",
        f"BrowserGym: {rate:.2f}",
        f"{ours / rate:.1f} times as fast (aim: 10)",
        method=f"{count} of those episodes at once, which keep the machine {psutil.cpu_percent():.0f}% busy",
    )


async def speed(
    tasks: list[weblica.Task], count: int, rounds: int, workers: int | None, browsergym: str | None
) -> None:
    envs = 2 * cores()
    jobs = [Job(tasks[n * len(tasks) // count], STEPS + 1, attempt=n) for n in range(count)]
    meters: dict[str, list[Meter]] = {"bare Chromium": [], "Weblica": [], "Weblica, with marks": []}
    async with AsyncExitStack() as stack:
        collector = await stack.enter_async_context(Collector(policy := Clicker(), envs=envs, workers=workers))
        first = await collector.group(jobs)
        sites = {job.task.snapshot.path for job in jobs}
        origins = {path: (await stack.enter_async_context(mirroring(path))).url for path in sites}
        episodes = []
        for job, played in zip(jobs, first, strict=True):
            policy.learn(job, played)
            url = origins[job.task.snapshot.path] + urlsplit(played.episode.start.url).path
            episodes.append((url, [action_json(click) for click in policy.clicks[job.policy_seed]]))
        playwright = await stack.enter_async_context(async_playwright())
        browsers = [await launch(playwright) for _ in range(envs)]
        await in_bare([(url, clicks[:1]) for url, clicks in episodes[:envs]], browsers)
        for _ in range(rounds):
            with Meter() as meter:
                ends = await in_bare(episodes, browsers)
            meters["bare Chromium"].append(meter)
            for name, policy.marks in (("Weblica", False), ("Weblica, with marks", True)):
                with Meter() as meter:
                    again = await collector.group(jobs)
                meters[name].append(meter)
                assert [one.episode for one in again] == [one.episode for one in first]
        steps, rates = count * STEPS * rounds, {}
        same = sum(end == urlsplit(one.seen[-1].url).path for end, one in zip(ends, first, strict=True))
        moves = sum(a.url != b.url for one in first for a, b in zip(one.seen, one.seen[1:], strict=False))
        for name, some in meters.items():
            wall, cpu = sum(meter.wall for meter in some), sum(meter.cpu for meter in some)
            rates[name], kinds = steps / wall, parts(some[-1].kinds, 1000 * rounds / steps)
            print(f"{name}: {rates[name]:.1f} steps/s, cores {cpu / wall / cores():.0%} busy")
            print(f"  {1000 * cpu / steps:.0f} ms of CPU a step ({kinds})")
        png = sum(len(seen.screenshot) for one in first for seen in one.seen) / count / STEPS
        core_minutes = 1800 * STEPS / rates["Weblica"] * cores() / 60
        print(f"1,800 such episodes take {core_minutes:.0f} core-minutes, and send {png / 1000:.0f} kB of PNG a step")
        give(
            "The collector, with an instant policy",
            f"{rates['Weblica']:.1f} steps/s; {rates['Weblica, with marks']:.1f} with marks",
            f"bare Chromium: {rates['bare Chromium']:.1f}",
            f"{rates['Weblica'] / rates['bare Chromium']:.0%} (aim: 70%)",
            method=f"{count * rounds} episodes of {STEPS} clicks, {envs} at once. {moves / count / STEPS:.0%} of the"
            f" clicks change the URL, and {same} of {count} episodes end on the same page in both",
        )
        await beside_browsergym(browsergym, episodes, rates["Weblica"])
