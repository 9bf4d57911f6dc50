"""How long the report of a large run takes to write, to load, to filter and to open an episode."""

import argparse
import io
import random
import statistics
import tempfile
import time
from pathlib import Path

from PIL import Image, ImageDraw
from playwright.sync_api import sync_playwright
from support.figures import give

from weblica.browser.process.find import find_browser
from weblica.core.episode import Episode, Screen, Turn, Verdict, screen_hash
from weblica.core.task import Task
from weblica.report.run import write_report
from weblica.rollout.runs.store import Run, RunSettings, WritableRun

ATTEMPTS, REPEATS = 4, 5
WORDS = ["page", "price", "cart", "search", "list", "next", "open", "find", "review", "order", "the", "shows", "filter"]
PAINTED = "await new Promise(done => requestAnimationFrame(() => setTimeout(done)));"
FILTER = f"""async words => {{
    const input = Object.assign(document.querySelector("[name=words]"), {{ value: words }}), start = performance.now();
    input.dispatchEvent(new Event("input"));
    {PAINTED}
    return performance.now() - start;
}}"""
SORT = f"""async () => {{
    const start = performance.now();
    document.querySelector("[data-column=instruction]").click();
    {PAINTED}
    return performance.now() - start;
}}"""
OPEN = f"""async () => {{
    const start = performance.now();
    document.querySelector("#rows a").click();
    while (!document.querySelector(".frame img")?.naturalWidth) {{ {PAINTED} }}
    return performance.now() - start;
}}"""


def stored_screen(run: Run, number: int) -> Screen:
    ImageDraw.Draw(image := Image.new("1", (1280, 720), 1)).text((40, 40), f"Screen {number}")
    image.save(png := io.BytesIO(), "PNG", compress_level=1)
    screen = Screen(hash=screen_hash(png.getvalue()), url=f"https://shop.test/items/{number}")
    run.screen_path(screen.hash).parent.mkdir(parents=True, exist_ok=True)
    run.screen_path(screen.hash).write_bytes(png.getvalue())
    return screen


def build(folder: Path, episodes: int) -> None:
    """Episodes have 10 steps on average, each with 50 words of reasoning. There is one screenshot for each episode."""
    chance = random.Random(0)

    def prose(words: int) -> str:
        return " ".join(chance.choices(WORDS, k=words))

    def turn() -> Turn:
        click = {"do": "click", "x": chance.randrange(1280), "y": chance.randrange(720)}
        said = {"reasoning": prose(50), "reply": prose(15), "tokens_in": 2000, "tokens_out": 80}
        return Turn(actions=[click], screen=chance.choice(screens), **said)

    def episode(task: Task, attempt: int) -> Episode:
        outcome = chance.choices(["success", "failure", "env_error", "unjudged"], [45, 50, 3, 2])[0]
        played = {"start": chance.choice(screens), "turns": [turn() for _ in range(chance.randint(1, 19))]}
        key = {"benchmark": "made", "task_id": task.id, "attempt": attempt}
        return Episode(**key, **played, digest=None, seed=0, ending="stopped", verdict=Verdict(outcome=outcome))

    tasks = [
        Task(
            id=f"task-{number}-of-many",
            instruction=prose(16),
            url=f"https://site-{number % 500}.test/",
            skills=chance.sample(WORDS, 2),
            difficulty=chance.randint(1, 9),
        )
        for number in range(episodes // ATTEMPTS)
    ]
    settings = RunSettings(benchmarks=["made"], policy={"name": "made"}, attempts=ATTEMPTS)
    with WritableRun.create(folder, settings, {"made": tasks}) as run:
        screens = [stored_screen(run, number) for number in range(episodes)]
        run.revise([episode(task, attempt) for task in tasks for attempt in range(ATTEMPTS)])


def in_browser(path: Path, tasks: int) -> dict[str, list[float]]:
    """Milliseconds until it is painted, each time in a new tab."""
    times: dict[str, list[float]] = {"load": [], "sort": [], "filter": [], "open an episode": []}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_browser())
        for repeat in range(REPEATS):
            (page := browser.new_page()).goto(path.as_uri())
            times["load"].append(page.evaluate(f"async () => {{ {PAINTED} return performance.now(); }}"))
            page.click("#to-list")
            page.wait_for_selector("#rows a")
            times["sort"].append(page.evaluate(SORT))
            times["filter"].append(page.evaluate(FILTER, "price -review"))
            page.evaluate(FILTER, f"task-{tasks * repeat // REPEATS}-of")
            times["open an episode"].append(page.evaluate(OPEN))
            page.close()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=10_000)
    episodes = max(1, parser.parse_args().episodes // ATTEMPTS) * ATTEMPTS
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder), episodes)
        start = time.perf_counter()
        page, _ = write_report([folder], None)
        seconds = time.perf_counter() - start
        annex = sum(file.stat().st_size for file in page.with_suffix(".files").iterdir())
        print(
            f"{episodes:,} episodes: the page has {page.stat().st_size / 1e6:.1f} MB, its folder {annex / 1e6:.1f} MB"
        )
        times = in_browser(page, episodes // ATTEMPTS)
    give(
        f"The report of {episodes:,} episodes",
        f"written in {seconds:.1f} s",
        method=", ".join(f"{name} {statistics.median(each):.0f} ms" for name, each in times.items()).capitalize()
        + f" (medians of {REPEATS}), on a made-up run",
    )


if __name__ == "__main__":
    main()
