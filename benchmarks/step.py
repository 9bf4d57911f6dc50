"""What a step and a reset cost in Weblica, beside bare Chromium with the same clicks. Their episodes take turns.

Bare Chromium gets the snapshot's responses from memory, and draws as few frames as will show Weblica's screens.
Its reset leaves out closing the last episode; Weblica's includes it.
"""

import argparse
import asyncio
import base64
import io
import json
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median
from typing import TypeVar

from PIL import Image
from playwright.async_api import Browser, Playwright, async_playwright
from support.apps import INSTALLED
from support.bare import BareEnv, Mirror, launch, mirroring
from support.figures import give, ms, reporting_failure, run, skip
from support.pages import HEAVY, LIGHT, Page
from support.serving import CLICKS, PAGE, serving
from support.usage import Meter, parts

import weblica
from weblica.browser.process.find import find_browser
from weblica.core.flow import shows
from weblica.recorder.check import MOST_CHANGED, changed_share
from weblica.snapshots.format.reader import Snapshot

T = TypeVar("T")

FRAMES = (1, 2, 3, 4, 6, 8, 12)
COLD_STARTS = 3


class Times:
    """One side's seconds. Place 0 is the reset, and the others are the steps."""

    def __init__(self) -> None:
        self.seconds: dict[int | str, list[float]] = defaultdict(list)
        self.cpu = Counter[str]()
        """Of the steps, by kind of process."""

    async def of(self, place: int | str, work: Awaitable[T]) -> T:
        began = time.perf_counter()
        result = await work
        self.seconds[place].append(time.perf_counter() - began)
        return result

    def __getitem__(self, place: int | str) -> float:
        return median(self.seconds[place])

    @property
    def step(self) -> float:
        """The mean of the clicks' medians, so that a click that loads a page counts in full."""
        return fmean(self[place] for place in self.seconds if place not in (0, "cold"))


class Comparison:
    def __init__(self, page: Page, snapshot: Path) -> None:
        self.page, self.snapshot = page, snapshot
        self.ours, self.bare = Times(), Times()
        with Snapshot(snapshot) as opened:
            self._url, self._clock = opened.manifest.start_url, opened.manifest.started.timestamp()

    async def run(self, episodes: int, screens: Path | None) -> None:
        async with (
            mirroring(self.snapshot) as mirror,
            async_playwright() as playwright,
            weblica.make_async(self.snapshot, mode="exact") as env,
        ):
            await self._aim(env)
            bare = await self._fewest_frames(await launch(playwright, mirror), screens)
            for number in range(episodes):
                self._require_alike(await self._bare_episode(bare, self.bare))
                await self._our_episode(env)
                if number < COLD_STARTS:
                    await self._cold_starts(playwright, mirror)

    async def _aim(self, env: weblica.AsyncWebEnv) -> None:
        """Turns selectors into points, and keeps the screens. This also warms Weblica up."""
        self.clicks, self._screens = [], [(await env.reset())[0].screenshot]
        for step in self.page.steps:
            observation, *_, info = await env.step({name: step[name] for name in step.keys() - {"expect"}})
            missed = [miss["url"] for miss in info["misses"] if miss["same_site"] and miss["url"] == observation.url]
            if info["error"] or info["env_error"] or missed or not shows(observation.text, step.get("expect", "")):
                raise RuntimeError(f"The replay went wrong at {step}: {info['error'] or info['env_error'] or missed}")
            [(x, y)] = info["points"]
            self.clicks.append({"do": "click", "x": x, "y": y, "count": step.get("count", 1)})
            self._screens.append(observation.screenshot)

    async def _fewest_frames(self, browser: Browser, folder: Path | None) -> BareEnv:
        """With too few, a page stops halfway through its work, and bare Chromium would be timed on less."""
        for self.frames in FRAMES:
            seen = await self._bare_episode(env := BareEnv(browser, self._url, self.frames, self._clock), Times())
            for side, screens in {"weblica": self._screens, "bare": seen}.items() if folder else ():
                for place, screen in enumerate(screens):
                    (folder / f"{self.snapshot.stem}-{place}-{side}.png").write_bytes(screen)
            unlike = self._unlike(seen)
            print(f"Bare Chromium with {self.frames} frames a step: screens {unlike} are unlike ours", flush=True)
            if not unlike:
                break
        self._require_alike(seen)
        return env

    def _unlike(self, screens: list[bytes]) -> list[int]:
        def blanked(png: bytes) -> bytes:
            (image := Image.open(io.BytesIO(png)).convert("RGB")).paste("white", self.page.advert)
            image.save(file := io.BytesIO(), "BMP")
            return file.getvalue()

        shares = map(changed_share, map(blanked, self._screens), map(blanked, screens))
        return [place for place, share in enumerate(shares) if share > MOST_CHANGED]

    def _require_alike(self, screens: list[bytes]) -> None:
        if unlike := self._unlike(screens):
            raise RuntimeError(f"Screens {unlike} differ between the two, so their times cannot be compared.")
        if any(before == after for before, after in pairwise(screens)):
            raise RuntimeError("A click changed nothing, so its time means nothing.")

    async def _bare_episode(self, env: BareEnv, times: Times) -> list[bytes]:
        screens = [await times.of(0, env.reset())]
        with Meter() as meter:
            screens += [await times.of(place, env.step(click)) for place, click in enumerate(self.clicks, 1)]
        times.cpu += meter.kinds
        await env.close_episode()
        return list(map(base64.b64decode, screens))

    async def _our_episode(self, env: weblica.AsyncWebEnv) -> None:
        seen = [await self.ours.of(0, env.reset())]
        with Meter() as meter:
            seen += [await self.ours.of(place, env.step(click)) for place, click in enumerate(self.clicks, 1)]
        self.ours.cpu += meter.kinds
        self._require_alike([observation.screenshot for observation, *_ in seen])

    async def _cold_starts(self, playwright: Playwright, mirror: Mirror) -> None:
        async def start_bare() -> Browser:
            await BareEnv(browser := await launch(playwright, mirror), self._url, self.frames, self._clock).reset()
            return browser

        await (await self.bare.of("cold", start_bare())).close()
        env = weblica.make(self.snapshot, mode="exact")  # on a loop of its own, so it shares no process with ours
        try:
            await self.ours.of("cold", asyncio.to_thread(env.reset))
        finally:
            await asyncio.to_thread(env.close)

    def show(self) -> None:
        ours, bare, title, episodes = self.ours, self.bare, self.page.title, len(self.ours.seconds[0])
        names = ["reset", *(step.get("selector") or f"({step['x']}, {step['y']})" for step in self.page.steps)]
        print(f"{'Weblica':>10}{'bare':>10}")
        for place, name in enumerate(names):
            print(f"{ms(ours[place]):>10}{ms(bare[place]):>10}  {name}")
        for side, times in (("Weblica", ours), ("Bare Chromium", bare)):
            print(f"{side}, ms of CPU a step: {parts(times.cpu, 1000 / episodes / len(self.clicks))}")
        give(
            f"A step on {title}",
            ms(ours.step),
            f"bare Chromium: {ms(bare.step)}",
            f"{ours.step / bare.step:.2f} (aim: 1.3)",
            method=f"Episodes: {episodes}, of {len(self.clicks)} clicks. Frames a bare step: {self.frames}",
        )
        give(
            f"A warm reset on {title}",
            ms(ours[0]),
            f"bare Chromium's cold start: {ms(bare['cold'])}",
            f"{ours[0] / bare['cold']:.2f} (aim: 0.5)",
            method=f"Cold starts: {len(bare.seconds['cold'])}."
            f" It is {ours[0] / ours['cold']:.2f} of Weblica's own cold start ({ms(ours['cold'])}),"
            f" and {ours[0] / bare[0]:.2f} times a warm bare reset ({ms(bare[0])})",
        )


def compare(page: Page, snapshot: Path, episodes: int, screens: Path | None) -> Times:
    asyncio.run((comparison := Comparison(page, snapshot)).run(episodes, screens))
    comparison.show()
    return comparison.ours


def beside_browsergym(python: str, url: str, episodes: int, ours: Times) -> None:
    script = Path(__file__).parent / "support" / "browsergym_step.py"
    command = [python, script, url, find_browser(headed=True), str(episodes), json.dumps(CLICKS)]
    times = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])
    step, reset = fmean(times["step"]), median(times["reset"])
    give(
        f"A step on {LIGHT.title}, beside BrowserGym",
        ms(ours.step),
        f"BrowserGym {times['version']}: {ms(step)}",
        f"{step / ours.step:.0f} times as fast",
        method=f"{len(times['step'])} steps, with its defaults. Its reset takes {ms(reset)}",
    )


def light(options: argparse.Namespace, folder: Path) -> None:
    with serving(options.page) as origin:
        weblica.record(origin.url, snapshot := folder / "light.wacz", flows=[{"steps": CLICKS}], force=True)
        ours = compare(LIGHT, snapshot, options.episodes or 20, options.screens)
        if options.browsergym:
            beside_browsergym(options.browsergym, origin.url, options.browsergym_episodes, ours)
        else:
            skip(f"A step on {LIGHT.title}, beside BrowserGym", "No environment with BrowserGym was given")


def heavy(name: str, options: argparse.Namespace, folder: Path) -> None:
    page, snapshot = HEAVY[name], folder / f"step-{name}.wacz"
    if not snapshot.exists():
        if not page.source.exists():
            return skip(f"A step on {page.title}", f"{page.source.name} is absent; it is not part of this repository")
        page.record(snapshot, options.apps)
    compare(page, snapshot, options.episodes or 5, options.screens)


def main() -> None:
    names = ["light", *HEAVY]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--on", nargs="+", choices=names, default=names, help="the pages")
    parser.add_argument("--episodes", type=int, help="of each side; 20 on the light page and 5 on the others")
    parser.add_argument("--keep", type=Path, help="a folder for the recordings; those that it has are used again")
    parser.add_argument("--screens", type=Path, help="a folder for both sides' screenshots")
    parser.add_argument("--apps", type=Path, default=INSTALLED, help="where the applications are installed")
    parser.add_argument("--page", type=Path, default=PAGE, help="a light page with controls at (80, 40) and (280, 40)")
    parser.add_argument("--browsergym", metavar="PYTHON", help="the Python of an environment with browsergym-core")
    parser.add_argument("--browsergym-episodes", type=int, default=3)
    options = parser.parse_args()
    for folder in filter(None, (options.keep, options.screens)):
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        for name in options.on:
            with reporting_failure(f"A step on {HEAVY.get(name, LIGHT).title}"):
                light(options, folder) if name == "light" else heavy(name, options, folder)


if __name__ == "__main__":
    run(main)
